//! Rows that look like a spreadsheet's notes on its table: units below the header, and totals and footnotes at the end.

use csv::ByteRecord;
use grete_core::format::MISSING_CELLS;
use grete_core::{Error, Result, choices, setting};

use super::csv_cells::span;

const TOTALS: [&str; 5] = ["total", "totals", "grand total", "sum", "subtotal"];
const FOOTNOTES: [&str; 4] = ["source", "sources", "note", "notes"];

setting! {
    /// What becomes of such rows in a system's CSV files.
    pub NOTES: Notes = ["systems.*.csv.notes"], default "stop";
}

choices! {
    pub enum Notes {
        Stop = "stop",
        Skip = "skip",
        Keep = "keep",
    }
}

impl Notes {
    /// Whether a row that looks like `what` is a record.
    pub fn keeps(self, line: usize, what: &str) -> Result<bool> {
        if self != Self::Stop {
            return Ok(self == Self::Keep);
        }
        Err(Error::permanent(format!("line {line} looks like {what}, and not like a record"))
            .remedy("remove it, or set systems.files.csv.notes (on HDFS, systems.hdfs.csv.notes) to skip or keep"))
    }
}

fn is_one_of(words: &[&str], cell: &[u8]) -> bool {
    words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(cell))
}

/// What a row looks like if it may belong to a table's footer. Any lone cell goes on with one that has begun.
pub fn footer_kind(row: &ByteRecord, has_begun: bool) -> Option<&'static str> {
    let label = row.iter().map(<[u8]>::trim_ascii).find(|cell| !cell.is_empty()).unwrap_or_default();
    if is_one_of(&TOTALS, label.strip_suffix(b":").unwrap_or(label)) {
        return Some("the table's totals");
    }
    let is_labelled = || memchr::memchr(b':', label).is_some_and(|colon| is_one_of(&FOOTNOTES, &label[..colon]));
    (span(row) == 1 && (has_begun || label.starts_with(b"* ") || is_labelled())).then_some("a footnote")
}

pub fn is_number(cell: &[u8]) -> bool {
    cell.iter().any(u8::is_ascii_digit) && cell.iter().all(|byte| b"0123456789+-., ".contains(byte))
}

pub fn is_word(cell: &[u8]) -> bool {
    let cell = cell.trim_ascii();
    !cell.is_empty() && !is_number(cell) && !is_one_of(&MISSING_CELLS, cell)
}

/// Whether the first of the rows has no number, and words in two columns where the others have only numbers.
pub fn starts_with_units(rows: &[ByteRecord]) -> bool {
    let Some((first, others)) = rows.split_first() else { return false };
    let is_numeric = |column| {
        let cells = others.iter().filter_map(|row| row.get(column));
        cells.clone().filter(|cell| is_number(cell)).count() > 2 && !cells.clone().any(is_word)
    };
    !first.iter().any(is_number)
        && first.iter().enumerate().filter(|(column, cell)| is_word(cell) && is_numeric(*column)).count() > 1
}
