//! How bytes are cut into records, and what they hold.

use serde::{Deserialize, Serialize};

use crate::schema::Schema;

/// How one kind of key or value is framed and encoded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Format {
    /// Names the encoding, such as `json`.
    pub name: String,
    /// How a text file is cut into such values.
    pub framing: Framing,
    /// Their columns, where those are known.
    pub schema: Option<Schema>,
}

/// The formats of a stream's or a store's keys and values. It displays as `KEY to VALUE`, which is what a job records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordFormat {
    /// That of keys.
    pub key: Format,
    /// That of values.
    pub value: Format,
}

impl std::fmt::Display for RecordFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", self.key.name, self.value.name)
    }
}

/// How a system that holds plain text cuts it into records. The job's codec decides, not the file's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Framing {
    /// Each line is a value, without its line ending.
    #[default]
    Lines,
    /// What lies between line feeds is a value, with any carriage return.
    ExactLines,
    /// Like [`Lines`](Self::Lines), but a very long line is cut into several values, at white space.
    Words,
    /// Each line but blank ones and comments is a value. So is each object of an array, or one that spreads over several lines.
    JsonLines,
    /// The same lines are values, each whole, although it may be an array of objects.
    JsonArrayLines,
    /// Each row below the header row is a value, written with commas as in RFC 4180, without its line ending.
    /// The header row, written the same way, is in each record's [`CSV_COLUMNS`] header.
    CsvRows,
}

impl Framing {
    /// Whether its values are JSON.
    pub fn is_json(self) -> bool {
        matches!(self, Self::JsonLines | Self::JsonArrayLines)
    }
}

/// How programs write "no value" in a CSV column that holds no text, besides leaving the cell empty.
pub const MISSING_CELLS: [&str; 8] = ["NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "None", "\\N"];

/// A column's name as it is compared: without letter case, spaces and punctuation.
pub fn plain_column_name(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "")
}

/// The record header that names a CSV row's columns.
pub const CSV_COLUMNS: &str = "csv.columns";
