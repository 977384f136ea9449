//! Finds a CSV file's separator and header row from its first rows.

use csv::ByteRecord;
use grete_core::config::Value;
use grete_core::format::plain_column_name;
use grete_core::{Config, Error, Result, setting};

use super::csv_cells::{cut_row, span};
use super::csv_notes::{NOTES, Notes, is_number, is_word};

/// In order of preference, where two fit equally well.
const SEPARATORS: [u8; 4] = *b",;\t|";
const SAMPLE_ROWS: usize = 200;
const HEADER_LINE_KEY: &str = "systems.files.csv.header.line";

setting! {
    /// What stands between the cells of a system's CSV files.
    SEPARATOR: Separator = ["systems.*.csv.separator"];
    /// The line of a system's CSV files that names the columns, or 0 if none does.
    HEADER_LINE: u32 = ["systems.*.csv.header.line"];
    /// The cells that stand for no value, whatever their column holds.
    NULLS: Vec<String> = ["systems.*.csv.null"], default "";
    /// The header row for those of an input's CSV files that have none.
    pub COLUMNS: String = ["streams.*.csv.columns"];
}

struct Separator(u8);

impl Value for Separator {
    fn parse(text: &str) -> Result<Self, String> {
        match text.as_bytes() {
            b"tab" => Ok(Self(b'\t')),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(Self(byte)),
            _ => Err("one ASCII character, or tab".into()),
        }
    }
}

/// What the user has said about the layout. The rest is found out.
#[derive(Clone)]
pub struct CsvSettings {
    pub separator: Option<u8>,
    pub header_line: Option<u32>,
    pub notes: Notes,
    pub nulls: Vec<String>,
    pub columns: Option<String>,
}

impl CsvSettings {
    pub fn of(system: &str, config: &Config) -> Result<Self> {
        Ok(Self {
            separator: config.optional(&SEPARATOR.of(system))?.map(|separator| separator.0),
            header_line: config.optional(&HEADER_LINE.of(system))?,
            notes: config.get(&NOTES.of(system))?,
            nulls: config.get(&NULLS.of(system))?,
            columns: None,
        })
    }
}

pub struct Layout {
    pub separator: u8,
    /// Where the first row starts in the text, below any title and comments.
    pub start: usize,
    /// Whether that row names the columns.
    pub has_header: bool,
}

/// A sampled row that is not blank.
pub struct Row {
    start: usize,
    pub cells: ByteRecord,
}

/// The number of the line that starts at an index.
pub fn line_at(text: &[u8], index: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..index]).count()
}

impl Layout {
    pub fn find(sample: &[u8], settings: &CsvSettings) -> Result<Self> {
        let mut separator = settings.separator;
        let mut start = 0;
        // Excel's way to name the separator.
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', named, b'\r' | b'\n', ..] = *sample
            && Separator::parse(&char::from(named).to_string()).is_ok()
        {
            separator = separator.or(Some(named));
            start = 5;
        }
        let mut last_comment = None;
        match settings.header_line {
            Some(line @ 1..) => {
                let mut starts = [0].into_iter().chain(memchr::memchr_iter(b'\n', sample).map(|end| end + 1));
                start = starts.nth(line as usize - 1).ok_or_else(|| {
                    Error::permanent(format!("line {line} is not near its start")).remedy("correct csv.header.line")
                })?;
            }
            _ => {
                for line in sample[start..].split_inclusive(|byte| b"\r\n".contains(byte)) {
                    match line.trim_ascii_end() {
                        [] => {}
                        [b'#'] | [b'#', b' ' | b'#', ..] => last_comment = Some(start),
                        _ => break,
                    }
                    start += line.len();
                }
            }
        }
        let best = || SEPARATORS.into_iter().rev().max_by_key(|&separator| fit(&rows(sample, start, separator)));
        let separator = separator.or_else(best).unwrap_or(b',');
        let layout = Self { separator, start, has_header: settings.header_line != Some(0) };
        match settings.header_line {
            Some(_) => Ok(layout),
            None => layout.find_header(sample, last_comment, settings.columns.as_deref()),
        }
    }

    fn find_header(self, sample: &[u8], last_comment: Option<usize>, columns: Option<&str>) -> Result<Self> {
        let table = rows(sample, self.start, self.separator);
        let mut spans = Vec::from_iter(table.iter().map(|row| span(&row.cells)));
        spans.sort_unstable();
        let Some(&usual) = spans.get(spans.len() / 2) else { return Ok(self) };
        // A title fills the first cell or two. The table begins with the first row that is more than half as wide.
        let place = table.iter().position(|row| span(&row.cells) * 2 > usual).unwrap_or(0);
        let (first, below) = (&table[place], &table[place + 1..]);
        let line = line_at(sample, first.start);
        let names = columns.map(Names::of);
        let is_record = match &names {
            Some(names) => names.fit_below(first, below),
            None if counts_from_zero(&first.cells) => {
                return Err(Error::permanent(format!("line {line} may number the columns, or be a record"))
                    .remedy(format!("set {HEADER_LINE_KEY} to {line}, or to 0 if there is no header")));
            }
            None => is_like_the_rest(&first.cells, below),
        };
        if !is_record && span(&first.cells) < usual {
            let named = span(&first.cells);
            return Err(Error::permanent(format!("line {line} names {named} columns, but most rows have {usual}"))
                .remedy(format!("name every column; if that line is a title, remove it or set {HEADER_LINE_KEY}")));
        } else if let Some(next) =
            below.first().filter(|_| !is_record && may_be_a_title(sample, first, below, names.as_ref()))
        {
            let next = line_at(sample, next.start);
            return Err(Error::permanent(format!("line {line} may name the columns, or be a title above line {next}"))
                .remedy(format!("set {HEADER_LINE_KEY} to the line that names them")));
        } else if !is_record {
            return Ok(Self { start: first.start, ..self });
        }
        // Some programs write the header as a comment.
        let comment = last_comment.and_then(|start| rows(sample, start, self.separator).into_iter().next());
        let is_header = |comment: &Row| {
            comment.cells.len() == first.cells.len() && names.as_ref().is_none_or(|names| names.count_in(comment) > 0)
        };
        if let Some(header) = comment.filter(is_header) {
            return Ok(Self { start: header.start, ..self });
        }
        let record = table.iter().find(|row| row.cells.len() == first.cells.len()).unwrap_or(first);
        Ok(Self { start: record.start, has_header: false, ..self })
    }
}

/// The columns that a job expects.
struct Names(Vec<String>);

impl Names {
    fn of(columns: &str) -> Self {
        Self(header_row(columns).iter().map(plain_column_name).collect())
    }

    fn count_in(&self, row: &Row) -> usize {
        row.cells.iter().filter(|cell| self.0.contains(&plain_column_name(cell))).count()
    }

    /// Whether the rows have these columns, and none of them is a header.
    fn fit_below(&self, first: &Row, below: &[Row]) -> bool {
        (span(&first.cells)..=first.cells.len()).contains(&self.0.len())
            && self.count_in(first) == 0
            && below.iter().all(|row| self.0.len() == 1 || self.count_in(row) * 2 <= self.0.len())
    }
}

/// The cells of a header row that a job or a setting gives.
pub fn header_row(columns: &str) -> ByteRecord {
    rows(format!("{columns}\n").as_bytes(), 0, b',').pop().map(|row| row.cells).unwrap_or_default()
}

/// Whether a row stands apart from one that would make as good a header: words only, one of them above numbers.
fn may_be_a_title(sample: &[u8], first: &Row, below: &[Row], names: Option<&Names>) -> bool {
    let [next, rest @ ..] = below else { return false };
    let gap = |above: &Row, row: &Row| line_at(sample, row.start) - line_at(sample, above.start);
    names.is_none_or(|names| names.count_in(first) == 0)
        && next.cells != first.cells
        && rest.first().is_some_and(|third| gap(first, next) > gap(next, third))
        && next.cells.iter().all(is_word)
        && (0..next.cells.len()).any(|column| is_numeric(rest, column))
}

fn is_numeric(rows: &[Row], column: usize) -> bool {
    let cells = || rows.iter().filter_map(move |row| row.cells.get(column));
    cells().any(is_number) && !cells().any(is_word)
}

/// So pandas heads columns that have no names.
fn counts_from_zero(row: &ByteRecord) -> bool {
    row.len() > 1 && row.iter().enumerate().all(|(place, cell)| cell == place.to_string().as_bytes())
}

/// Whether a row has a number that is no year, and no word above a column of numbers.
fn is_like_the_rest(first: &ByteRecord, below: &[Row]) -> bool {
    let is_year = |cell: &[u8]| matches!(cell.trim_ascii(), [b'1', b'9', _, _] | [b'2', b'0', _, _]);
    first.iter().any(|cell| is_number(cell) && !is_year(cell))
        && !first.iter().enumerate().any(|(column, cell)| is_word(cell) && is_numeric(below, column))
}

/// The first whole rows from an index on.
pub fn rows(sample: &[u8], mut start: usize, separator: u8) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut cells = ByteRecord::new();
    while rows.len() < SAMPLE_ROWS
        && let Ok(length) = cut_row(&sample[start..], separator, &mut cells, &mut Vec::new())
    {
        if span(&cells) > 0 {
            rows.push(Row { start, cells: cells.clone() });
        }
        start += length;
    }
    rows
}

/// How many rows a separator cuts into the same number of cells, and that number. Half of them must agree.
fn fit(rows: &[Row]) -> Option<(usize, usize)> {
    let widths = || rows.iter().map(|row| row.cells.len()).filter(|width| *width > 1);
    let best = widths().map(|width| (widths().filter(|other| *other == width).count(), width)).max();
    best.filter(|_| widths().count() * 2 >= rows.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_as_wide_as_the_table_is_not_taken_for_its_header() {
        let settings = CsvSettings::of("files", &Config::default()).unwrap();
        let find = |text: &str| Layout::find(text.as_bytes(), &settings).map(|layout| layout.start);
        let refusal = find("Sales report, January\n\ncountry,n\nDE,1\nFR,2\n").unwrap_err();
        assert!(refusal.to_string().contains("a title above line 3"), "{refusal}");
        assert_eq!(find("country,n\n\nDE,1\nFR,2\n").unwrap(), 0);
    }
}
