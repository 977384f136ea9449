//! How rows are written in records. To add a format, add it to [`FORMATS`].

mod avro;
mod csv;
mod debezium;
pub mod json;
mod raw;
pub mod results;

use std::rc::Rc;

use bumpalo::Bump;
use grete_core::Result;
use grete_core::format::Framing;
use grete_task::codec::Field;

use crate::data::{Type, Value};
use crate::need::Need;
use crate::options::Options;
use crate::problem::Checked;

pub use self::csv::{Cells, by_header};

type Open = fn(&FormatOptions) -> Checked<Rc<dyn Format>>;

const FORMATS: [(&str, Open); 5] = [
    ("avro-confluent", avro::open),
    ("csv", csv::open),
    ("debezium-json", debezium::open),
    ("json", json::open),
    ("raw", raw::open),
];

/// What a change does to its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sign {
    /// How many times the row is added, or taken back if it is negative.
    pub weight: i64,
    /// Whether it is one half of an update.
    pub is_update: bool,
}

impl Sign {
    pub const INSERT: Self = Self::of(1);

    pub const fn of(weight: i64) -> Self {
        Self { weight, is_update: false }
    }
}

pub type Rows<'a> = bumpalo::collections::Vec<'a, (&'a [Value<'a>], Sign)>;

pub trait Format {
    fn name(&self) -> &'static str;

    /// How a file of it is cut into records.
    fn framing(&self) -> Framing {
        Framing::Lines
    }

    /// Whether it can take rows back.
    fn has_changes(&self) -> bool {
        false
    }

    /// Adds the rows in a key or a value, which is not null. Columns that are not needed may be left null.
    fn read<'a>(&self, field: Field<'a>, need: &Need, arena: &'a Bump, rows: &mut Rows<'a>) -> Result<()>;

    /// Appends one copy of a row.
    fn write(&self, row: &[Value<'_>], sign: Sign, into: &mut Vec<u8>) -> Result<()>;

    /// The path to a piece of metadata in a JSON record, if it has one of that name.
    fn metadata(&self, _key: &str) -> Option<&'static [&'static str]> {
        None
    }
}

/// What a format is made from.
pub struct FormatOptions<'a> {
    pub all: &'a Options,
    /// What its own options start with.
    pub prefix: String,
    pub columns: Vec<(String, Type)>,
}

impl FormatOptions<'_> {
    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn flag(&self, name: &str) -> Checked<bool> {
        self.all.flag(&self.key(name))
    }
}

/// The format that an option such as `value.format` names.
pub fn open(options: &Options, key: &str, columns: Vec<(String, Type)>) -> Checked<Rc<dyn Format>> {
    let name = options.required(key)?;
    let known = || FORMATS.map(|(name, _)| name).join(", ");
    let (_, open) = FORMATS.iter().find(|(known, _)| *known == name).ok_or_else(|| {
        crate::problem::unsupported(
            options.place(key),
            format!("the format '{name}'"),
            format!("use one of {}", known()),
        )
    })?;
    let prefix = key.strip_suffix("format").map_or("format.".into(), |side| format!("{side}{name}."));
    open(&FormatOptions { all: options, prefix, columns })
}
