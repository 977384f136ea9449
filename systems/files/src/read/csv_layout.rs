//! Finds a CSV file's separator and header row from its first rows.

use std::io::Read;
use std::num::NonZeroU32;

use csv::ByteRecord;
use grete_core::config::Value;
use grete_core::{Config, Error, Result, setting};

use super::csv_notes::{NOTES, Notes};

/// In order of preference, where two fit equally well.
const SEPARATORS: [u8; 4] = *b",;\t|";
pub const SAMPLE_ROWS: usize = 200;

setting! {
    /// What stands between the cells of a system's CSV files.
    SEPARATOR: Separator = ["systems.*.csv.separator"];
    /// The line of a system's CSV files that names the columns.
    HEADER_LINE: NonZeroU32 = ["systems.*.csv.header.line"];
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
#[derive(Clone, Copy)]
pub struct CsvSettings {
    separator: Option<u8>,
    header_line: Option<NonZeroU32>,
    pub notes: Notes,
}

impl CsvSettings {
    pub fn of(system: &str, config: &Config) -> Result<Self> {
        let separator = config.optional(&SEPARATOR.of(system))?.map(|separator| separator.0);
        Ok(Self {
            separator,
            header_line: config.optional(&HEADER_LINE.of(system))?,
            notes: config.get(&NOTES.of(system))?,
        })
    }
}

pub struct Layout {
    pub separator: u8,
    /// Where the header row starts in the text.
    pub header_at: usize,
}

/// A sampled row that is not blank.
struct Row {
    start: usize,
    cells: usize,
    span: usize,
}

pub fn parser<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// How many cells a row has, without the blank ones at its end.
pub fn span(row: &ByteRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
}

/// The number of the line that starts at an index.
pub fn line_at(text: &[u8], index: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..index]).count()
}

impl Layout {
    pub fn find(sample: &[u8], settings: CsvSettings) -> Result<Self> {
        let (mut separator, mut from) = (settings.separator, 0);
        // Excel's way to name the separator.
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', named, b'\r' | b'\n', ..] = *sample {
            (separator, from) = (separator.or(Some(named)), 5);
        }
        if let Some(line) = settings.header_line {
            let mut starts = [0].into_iter().chain(memchr::memchr_iter(b'\n', sample).map(|end| end + 1));
            from = starts.nth(line.get() as usize - 1).ok_or_else(|| {
                Error::permanent(format!("line {line} is not near its start")).remedy("correct csv.header.line")
            })?;
        }
        let best = || SEPARATORS.into_iter().rev().max_by_key(|&separator| fit(&rows(sample, from, separator)));
        let separator = separator.or_else(best).unwrap_or(b',');
        let rows = rows(sample, from, separator);
        if settings.header_line.is_some() || rows.is_empty() {
            return Ok(Self { separator, header_at: from });
        }
        // A title fills the first cell or two. The header is the first row that is more than half as wide as the table.
        let mut spans: Vec<usize> = rows.iter().map(|row| row.span).collect();
        spans.sort_unstable();
        let usual = spans[spans.len() / 2];
        let header = rows.iter().find(|row| row.span * 2 > usual).unwrap_or(&rows[0]);
        if header.span < usual {
            let line = line_at(sample, header.start);
            return Err(Error::permanent(format!(
                "line {line} names {} columns, but most rows have {usual}",
                header.span
            ))
            .remedy("name every column; if that line is a title, remove it or set systems.files.csv.header.line"));
        }
        Ok(Self { separator, header_at: header.start })
    }
}

fn rows(sample: &[u8], from: usize, separator: u8) -> Vec<Row> {
    let row = |row: ByteRecord| {
        let after_last = from + row.position().map_or(0, |position| position.byte() as usize);
        let line_ends = sample[after_last..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        Row { start: after_last + line_ends, cells: row.len(), span: span(&row) }
    };
    let all = parser(&sample[from..], separator).into_byte_records().map_while(Result::ok).map(row);
    all.filter(|row| row.span > 0).take(SAMPLE_ROWS).collect()
}

/// How many rows a separator cuts into the same number of cells, and that number. Half of them must agree.
fn fit(rows: &[Row]) -> Option<(usize, usize)> {
    let agreeing = |cells| rows.iter().filter(|row| row.cells == cells).count();
    let best = rows.iter().filter(|row| row.cells > 1).map(|row| (agreeing(row.cells), row.cells)).max();
    best.filter(|_| rows.iter().filter(|row| row.cells > 1).count() * 2 >= rows.len())
}
