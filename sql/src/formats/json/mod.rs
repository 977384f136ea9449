//! Rows as JSON objects.

mod read;

use std::rc::Rc;

use bumpalo::Bump;
use grete_core::Result;
use grete_core::format::Framing;
use grete_task::codec::Field;

use super::{Format, FormatOptions, Rows, Sign};
use crate::data::{Type, Value};
use crate::json::{Scanner, Writing, label};
use crate::need::Need;
use crate::problem::Checked;
pub use read::Reading;

pub struct Json {
    pub row: Type,
    pub reading: Reading,
    writing: Writing,
    /// The columns, with their names as they are written.
    labelled: Vec<(Vec<u8>, Type)>,
}

impl Json {
    pub fn new(options: &FormatOptions) -> Checked<Self> {
        let standard = options.all.choice(&options.key("timestamp-format.standard"), &["SQL", "ISO-8601"])?;
        let literal = options.all.text(&options.key("map-null-key.literal")).unwrap_or("null");
        let mode = options.all.choice(&options.key("map-null-key.mode"), &["FAIL", "DROP", "LITERAL"])?;
        let writing = Writing {
            is_iso: standard != "SQL",
            plain_decimals: options.flag("encode.decimal-as-plain-number")?,
            omits_nulls: options.flag("encode.ignore-null-fields")?,
            drops_null_keys: mode == "DROP",
            null_key: (mode == "LITERAL").then(|| literal.into()),
        };
        let reading = Reading {
            ignores_errors: options.flag("ignore-parse-errors")?,
            needs_all_fields: options.flag("fail-on-missing-field")?,
            is_exact: options.flag("exact")?,
        };
        Ok(Self::of(Type::Row(options.columns.clone().into()), reading, writing))
    }

    pub fn of(row: Type, reading: Reading, writing: Writing) -> Self {
        let mut labelled = Vec::new();
        for (name, of) in if let Type::Row(columns) = &row { &columns[..] } else { &[] } {
            label(name, &mut labelled.push_mut((Vec::new(), of.clone())).0);
        }
        Self { row, reading, writing, labelled }
    }

    /// Has `read` add the rows of each object in a record, which is one object or an array of them.
    pub fn objects<'a>(
        &self,
        field: Field<'a>,
        rows: &mut Rows<'a>,
        read: impl Fn(&mut Scanner<'a>, &mut Rows<'a>) -> Result<()>,
    ) -> Result<()> {
        let known = rows.len();
        let outcome = field.text().and_then(|text| {
            let mut scanner = Scanner::new(text);
            match scanner.peek() {
                None => Ok(()),
                Some(b'[') => scanner.elements(|scanner| read(scanner, rows)),
                Some(_) => read(&mut scanner, rows),
            }?;
            scanner.end()
        });
        if outcome.is_err() && self.reading.ignores_errors {
            rows.truncate(known);
            return Ok(());
        }
        outcome
    }
}

pub fn open(options: &FormatOptions) -> Checked<Rc<dyn Format>> {
    Ok(Rc::new(Json::new(options)?))
}

impl Format for Json {
    fn name(&self) -> &'static str {
        "json"
    }

    fn framing(&self) -> Framing {
        Framing::JsonLines
    }

    fn read<'a>(&self, field: Field<'a>, need: &Need, arena: &'a Bump, rows: &mut Rows<'a>) -> Result<()> {
        self.objects(field, rows, |scanner, rows| {
            rows.push((self.reading.row(scanner, &self.row, need, arena)?, Sign::INSERT));
            Ok(())
        })
    }

    fn write(&self, row: &[Value<'_>], _: Sign, into: &mut Vec<u8>) -> Result<()> {
        self.writing.row(row, &self.labelled, into)
    }
}
