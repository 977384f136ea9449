//! The shape of a row, for formats that have one.

use serde::{Deserialize, Serialize};

/// Named, typed columns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schema {
    /// The columns, in order.
    pub columns: Vec<Column>,
}

/// One column of a row.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// What it holds.
    pub data_type: DataType,
    /// Whether it may be null.
    pub nullable: bool,
}

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DataType {
    /// True or false.
    Boolean,
    /// A signed whole number of so many bits.
    Integer(u8),
    /// A binary fraction of so many bits.
    Float(u8),
    /// A number with so many digits, of which so many follow the point.
    Decimal(u8, u8),
    /// UTF-8 text.
    Text,
    /// Any bytes.
    Bytes,
    /// A day.
    Date,
    /// A time of day.
    Time,
    /// A day and a time of day, in no zone.
    Timestamp,
    /// A moment.
    Instant,
    /// Any number of values of one type.
    Array(Box<DataType>),
    /// Keys and their values.
    Map(Box<DataType>, Box<DataType>),
    /// Nested columns.
    Row(Schema),
}
