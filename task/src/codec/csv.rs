//! CSV rows through serde, by the names of their columns.

use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;

use csv::ByteRecord;
use grete_core::format::CSV_COLUMNS;
use grete_core::{Error, Result};
use serde::de::{DeserializeOwned, Visitor};
use serde::{Deserializer, Serialize, forward_to_deserialize_any};

use super::{Codec, Field, Framing};

/// How people write "no value", besides leaving the cell empty.
const MISSING: [&str; 5] = ["NA", "N/A", "#N/A", "NULL", "\\N"];

/// A serde struct as one CSV row.
///
/// Each field is read from the column of its name, whatever the letter case, spaces and punctuation; other columns
/// are skipped. Names come from a file's header row or [`Input::columns`](crate::Input::columns). Without names, the
/// row must hold exactly the fields, in order. Cells are trimmed. Where a number or the like is optional, an empty
/// cell, `NA`, `N/A` or `NULL` is `None`. A whole number may be written as `7.0`.
pub struct Csv<T>(PhantomData<T>);

impl<T: Serialize + DeserializeOwned + 'static> Codec for Csv<T> {
    type View<'a> = T;

    const FRAMING: Framing = Framing::CsvRows;

    fn name() -> String {
        "csv".into()
    }

    fn decode(field: Field<'_>) -> Result<T> {
        thread_local!(static DECODER: RefCell<Decoder> = RefCell::default());
        DECODER.with_borrow_mut(|decoder| decoder.decode(field.required()?, field.headers.get(CSV_COLUMNS)))
    }

    fn encode(view: &T, into: &mut Vec<u8>) -> Result<()> {
        let mut builder = csv::WriterBuilder::new();
        let mut writer = builder.has_headers(false).buffer_capacity(256).from_writer(&mut *into);
        writer.serialize(view)?;
        writer.flush()?;
        drop(writer);
        into.pop_if(|last| *last == b'\n');
        Ok(())
    }
}

#[derive(Default)]
struct Decoder {
    row: Row,
    /// The cells that the struct wants, in its order.
    wanted: ByteRecord,
    /// By the struct's fields, where they were in the last row of that kind.
    layouts: HashMap<&'static [&'static str], Layout, foldhash::fast::RandomState>,
}

#[derive(Default)]
struct Layout {
    header: Vec<u8>,
    columns: usize,
    places: Vec<usize>,
}

impl Decoder {
    fn decode<T: DeserializeOwned>(&mut self, text: &[u8], header: Option<&[u8]>) -> Result<T> {
        let fields = fields_of::<T>();
        self.wanted.clear();
        if let Some(header) = header.filter(|_| !fields.is_empty()) {
            let layout = self.layouts.entry(fields).or_default();
            if layout.header != header || layout.places.is_empty() {
                *layout = Layout::new(header, fields)?;
            }
            self.row.split(text).expect_cells(layout.columns, "the header")?;
            self.wanted.extend(layout.places.iter().map(|&place| self.row.cell(place)));
        } else {
            self.row.split(text);
            if !fields.is_empty() {
                self.row.expect_cells(fields.len(), "the struct, and no header names the columns")?;
            }
            self.wanted.extend(self.row.cells());
        }
        read_cells(&self.wanted, fields)
    }
}

/// Only a cell that the type refuses is tried in another form, so that "NA" stays Namibia where text is wanted.
fn read_cells<T: DeserializeOwned>(cells: &ByteRecord, fields: &[&str]) -> Result<T> {
    let error = match cells.deserialize(None) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    let csv::ErrorKind::Deserialize { err, .. } = error.kind() else { return Err(error.into()) };
    let Some(place) = err.field().map(|place| place as usize) else { return Err(Error::permanent(err.kind())) };
    let cell = String::from_utf8_lossy(cells.get(place).unwrap_or_default());
    let missing = MISSING.iter().any(|missing| missing.eq_ignore_ascii_case(&cell)).then_some("");
    // Three zeros could be thousands.
    let whole =
        [".0", ".00"].iter().find_map(|zeros| cell.strip_suffix(zeros)).filter(|whole| whole.parse::<i128>().is_ok());
    if let Some(plain) = missing.or(whole) {
        let mended = cells.iter().enumerate().map(|(at, cell)| if at == place { plain.as_bytes() } else { cell });
        return read_cells(&mended.collect(), fields);
    }
    let column = fields.get(place).map_or_else(|| (place + 1).to_string(), |name| (*name).to_owned());
    Err(Error::permanent(format!("column {column} holds {cell:?}: {}", err.kind())))
}

impl Layout {
    fn new(header: &[u8], fields: &[&str]) -> Result<Self> {
        let plain = |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        let names: Vec<String> =
            Row::default().split(header).cells().map(|name| plain(&String::from_utf8_lossy(name))).collect();
        let place = |field: &&str| {
            let mut matches = names.iter().enumerate().filter(|(_, name)| **name == plain(field));
            let problem = match (matches.next(), matches.next()) {
                (Some((place, _)), None) => return Ok(place),
                (None, _) => "no column",
                _ => "more than one column",
            };
            Err(Error::permanent(format!(
                "the header {:?} has {problem} named {field}",
                String::from_utf8_lossy(header)
            ))
            .remedy("rename the column in the file, or the field in the job"))
        };
        Ok(Self {
            header: header.to_vec(),
            columns: names.len(),
            places: fields.iter().map(place).collect::<Result<_>>()?,
        })
    }
}

/// One row, cut into cells.
struct Row {
    reader: csv_core::Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
    cells: usize,
}

impl Default for Row {
    fn default() -> Self {
        Self { reader: csv_core::Reader::new(), text: Vec::new(), ends: Vec::new(), cells: 0 }
    }
}

impl Row {
    fn split(&mut self, row: &[u8]) -> &Self {
        self.text.resize(self.text.len().max(row.len() + 1), 0);
        self.ends.resize(self.ends.len().max(row.len() + 2), 0);
        self.reader.reset();
        let (result, _, written, cells) = self.reader.read_record(row, &mut self.text, &mut self.ends);
        self.cells = cells;
        if result == csv_core::ReadRecordResult::InputEmpty {
            self.cells += self.reader.read_record(&[], &mut self.text[written..], &mut self.ends[cells..]).3;
        }
        self
    }

    fn cell(&self, place: usize) -> &[u8] {
        self.text[place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]].trim_ascii()
    }

    fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.cells).map(|place| self.cell(place))
    }

    fn expect_cells(&self, expected: usize, whose: &str) -> Result<()> {
        match self.cells {
            cells if cells == expected => Ok(()),
            cells => Err(Error::permanent(format!("the row has {cells} cells, but there are {expected} in {whose}"))),
        }
    }
}

/// The names of a struct's fields, which serde publishes only to a deserializer. Other types have none.
fn fields_of<T: DeserializeOwned>() -> &'static [&'static str] {
    struct Spy<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Spy<'_> {
        type Error = serde::de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(serde::de::Error::custom(""))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields: &'static [&'static str] = &[];
    let _never_a_value = T::deserialize(Spy(&mut fields));
    fields
}
