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
    /// The same, without blank lines.
    JsonLines,
    /// Each row below the header row is a value, written with commas as in RFC 4180, without its line ending.
    /// The header row, written the same way, is in each record's [`CSV_COLUMNS`] header.
    CsvRows,
}

/// The record header that names a CSV row's columns.
pub const CSV_COLUMNS: &str = "csv.columns";
