//! Which of a table's columns are in a record's key, its value and its metadata.

use std::rc::Rc;

use bumpalo::Bump;
use grete_core::Result;
use grete_core::batch::{HeaderList, RawRecord};
use grete_core::format::{self, RecordFormat};
use grete_task::codec::Field;

use crate::data::calendar::MILLI;
use crate::data::{Type, Value, list, row};
use crate::formats::json::Reading;
use crate::formats::{Format, Rows, Sign};
use crate::json::Scanner;
use crate::need::Need;

pub struct Part {
    pub format: Rc<dyn Format>,
    pub columns: Vec<usize>,
}

pub struct Layout {
    pub key: Option<Part>,
    pub value: Part,
    /// How many physical columns there are. In a row, those of the metadata follow.
    pub width: usize,
    pub metadata: Vec<Metadata>,
    /// Whether a null value deletes its key.
    pub has_tombstones: bool,
    /// Records with earlier timestamps are passed over.
    pub since: i64,
}

pub enum Metadata {
    Timestamp,
    Headers,
    Text(String),
    /// What is at a path in the value's JSON.
    InValue(&'static [&'static str]),
}

/// Room for a record that is being written.
#[derive(Default)]
pub struct Written {
    key: Vec<u8>,
    value: Vec<u8>,
    headers: HeaderList,
}

impl Metadata {
    pub fn of(&self) -> Type {
        match self {
            Self::Timestamp | Self::InValue([.., "ts_ms"]) => Type::Instant(3),
            Self::Headers => Type::Map(Type::Text.into(), Type::Bytes.into()),
            Self::InValue([.., "source"]) => Type::Map(Type::Text.into(), Type::Text.into()),
            Self::Text(_) | Self::InValue(_) => Type::Text,
        }
    }

    fn read<'a>(&'a self, record: &RawRecord<'a>, arena: &'a Bump) -> Result<Value<'a>> {
        Ok(match self {
            Self::Timestamp => {
                (record.timestamp != -1).then(|| Value::Timestamp(record.timestamp.saturating_mul(MILLI))).into()
            }
            Self::Text(text) => Value::Text(text),
            Self::Headers => {
                let name = |name| crate::data::text(arena, String::from_utf8_lossy(name));
                list(arena, record.headers.flat_map(|(key, value)| [name(key), value.map(Value::Bytes).into()]))
            }
            Self::InValue(path) => {
                let mut json = Field::of(record.value.unwrap_or(b"{}")).text()?;
                for wanted in *path {
                    let mut found = "null";
                    if json != "null" {
                        Scanner::new(json).members(arena, |scanner, name| {
                            scanner.skip().map(|it| found = if name == *wanted { it } else { found })
                        })?;
                    }
                    json = found;
                }
                let of = if self.of() == Type::Instant(3) { Type::BIGINT } else { self.of() };
                match Reading::default().converted(&mut Scanner::new(json), &of, &Need::All, arena)? {
                    Value::Int(millis) => Value::Timestamp(millis.saturating_mul(MILLI)),
                    other => other,
                }
            }
        })
    }
}

impl Part {
    fn write<'a>(
        &self,
        row: &[Value<'_>],
        sign: Sign,
        arena: &Bump,
        into: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        let values = match self.columns.iter().copied().eq(0..self.columns.len()) {
            true => &row[..self.columns.len()],
            false => arena.alloc_slice_fill_iter(self.columns.iter().map(|at| row[*at])),
        };
        into.clear();
        self.format.write(values, sign, into)?;
        Ok(Some(&into[..]).filter(|_| !matches!(values, [Value::Null]) || self.format.name() != "raw"))
    }

    fn describe(&self, columns: &[(String, Type)]) -> format::Format {
        let schema = Type::schema(&Vec::from_iter(self.columns.iter().map(|at| columns[*at].clone())));
        format::Format { name: self.format.name().into(), framing: self.format.framing(), schema: Some(schema) }
    }
}

impl Layout {
    /// All columns in the value.
    pub fn of_values(format: Rc<dyn Format>, width: usize) -> Self {
        Self::of_part(Part { format, columns: (0..width).collect() }, width)
    }

    pub fn of_part(value: Part, width: usize) -> Self {
        Self { key: None, value, width, metadata: Vec::new(), has_tombstones: false, since: i64::MIN }
    }

    pub fn describe(&self, columns: &[(String, Type)]) -> RecordFormat {
        RecordFormat {
            key: self.key.as_ref().map(|key| key.describe(columns)).unwrap_or_default(),
            value: self.value.describe(columns),
        }
    }

    /// Splits what is needed of a row among the key, the value and the metadata.
    pub fn needs(&self, need: &Need) -> [Need; 3] {
        let of_key = self.key.as_ref().filter(|key| key.columns.iter().any(|at| need.of(*at).is_any()));
        let of_key = of_key.map_or(Need::Nothing, |key| need.picked(key.columns.iter().copied()));
        [
            of_key,
            need.picked(self.value.columns.iter().copied()),
            need.picked(self.width..self.width + self.metadata.len()),
        ]
    }

    #[inline(always)]
    pub fn read<'a>(
        &'a self,
        record: &RawRecord<'a>,
        [of_key, of_value, of_metadata]: &[Need; 3],
        arena: &'a Bump,
    ) -> Result<Rows<'a>> {
        let field = |bytes| Field { bytes, headers: record.headers };
        let mut rows = Rows::new_in(arena);
        match record.value {
            _ if record.timestamp < self.since => {}
            Some(_) => self.value.format.read(field(record.value), of_value, arena, &mut rows)?,
            None if self.has_tombstones => rows.push((&[], Sign::of(-1))),
            None if self.value.format.name() == "raw" => rows.push((&[Value::Null], Sign::INSERT)),
            None => {}
        }
        if self.key.is_none() && self.metadata.is_empty() && self.value.columns.len() == self.width {
            return Ok(rows);
        }
        let mut keys = Rows::new_in(arena);
        if let Some(key) = self.key.as_ref().filter(|_| of_key.is_any() && record.key.is_some()) {
            key.format.read(field(record.key), of_key, arena, &mut keys).map_err(|error| error.context("its key"))?;
        }
        if self.has_tombstones && keys.is_empty() {
            return Err(grete_core::Error::permanent("it has no key, which an upsert needs"));
        }
        for (values, _) in &mut rows {
            let row = row::blank(self.width + self.metadata.len(), arena);
            let of_key = self.key.iter().zip(&keys).flat_map(|(key, (values, _))| key.columns.iter().zip(*values));
            // A value may leave out what its key has.
            of_key
                .chain(self.value.columns.iter().zip(*values))
                .filter(|(_, value)| !value.is_null())
                .for_each(|(at, value)| row[*at] = *value);
            for (at, metadata) in self.metadata.iter().enumerate().filter(|(at, _)| of_metadata.of(*at).is_any()) {
                row[self.width + at] = metadata.read(record, arena)?;
            }
            *values = row;
        }
        Ok(rows)
    }

    /// The record for a row. Its timestamp is -1 unless the row gives one.
    #[inline]
    pub fn write<'a>(
        &self,
        row: &[Value<'_>],
        sign: Sign,
        arena: &Bump,
        into: &'a mut Written,
    ) -> Result<RawRecord<'a>> {
        let mut record = RawRecord { timestamp: -1, ..RawRecord::default() };
        if let Some(key) = &self.key {
            record.key = key.write(row, Sign::INSERT, arena, &mut into.key)?;
        }
        if sign.weight > 0 || !self.has_tombstones {
            record.value = self.value.write(row, sign, arena, &mut into.value)?;
        }
        into.headers.clear();
        for (metadata, value) in self.metadata.iter().zip(&row[self.width..]).filter(|(_, value)| !value.is_null()) {
            match metadata {
                Metadata::Timestamp => record.timestamp = value.int().div_euclid(MILLI),
                _ => value
                    .list()
                    .chunks(2)
                    .for_each(|it| into.headers.push(it[0].text(), Some(it[1].bytes()).filter(|_| !it[1].is_null()))),
            }
        }
        record.headers = into.headers.as_headers();
        Ok(record)
    }
}
