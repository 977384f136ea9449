//! Rows that look like a spreadsheet's notes on its table: units below the header, and totals at the end.

use csv::ByteRecord;
use grete_core::{Error, Result, choices, setting};

const TOTALS: [&str; 5] = ["total", "totals", "grand total", "sum", "subtotal"];
const MISSING: [&str; 5] = ["", "na", "n/a", "null", "\\n"];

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
    pub fn keeps(self, line: u64, what: &str) -> Result<bool> {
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

pub fn is_totals(row: &ByteRecord) -> bool {
    let label = row.iter().map(<[u8]>::trim_ascii).find(|cell| !cell.is_empty()).unwrap_or_default();
    is_one_of(&TOTALS, label.strip_suffix(b":").unwrap_or(label))
}

/// Whether the first of the rows has no number, and words in two columns where the others have only numbers.
pub fn starts_with_units(rows: &[ByteRecord]) -> bool {
    let is_number =
        |cell: &[u8]| cell.iter().any(u8::is_ascii_digit) && cell.iter().all(|byte| b"0123456789+-., ".contains(byte));
    let is_word = |cell: &[u8]| !is_number(cell) && !is_one_of(&MISSING, cell.trim_ascii());
    let Some((first, others)) = rows.split_first() else { return false };
    let is_numeric = |column| {
        let cells = others.iter().filter_map(|row| row.get(column));
        cells.clone().filter(|cell| is_number(cell)).count() > 2 && !cells.clone().any(is_word)
    };
    !first.iter().any(is_number)
        && first.iter().enumerate().filter(|(column, cell)| is_word(cell) && is_numeric(*column)).count() > 1
}
