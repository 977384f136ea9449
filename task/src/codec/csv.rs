//! CSV rows through serde, by the names of their columns.

use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;

use csv::{ByteRecord, DeserializeErrorKind};
use grete_core::format::{CSV_COLUMNS, MISSING_CELLS, plain_column_name};
use grete_core::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::numbers::{doubt, plain_digits, whole_number};
use super::shape::Shape;
use super::{Codec, Field, Framing};

/// A serde struct as one CSV row.
///
/// Each field is read from the column of its name, whatever the letter case, spaces and punctuation; other columns
/// are skipped. Names come from a file's header row or [`Input::columns`](crate::Input::columns). Without names, the
/// row must hold exactly the fields, in order. Cells are trimmed. Where a number or the like is optional, an empty
/// cell, `NA`, `NaN` or `NULL` is `None`; text stays text. A whole number may be written as `7.0` or `1e+05`.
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
        let fields = Shape::of::<T>().fields();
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
    let missing = MISSING_CELLS.iter().any(|missing| missing.eq_ignore_ascii_case(&cell)).then_some("");
    let doubt = doubt(&cell);
    let number = plain_digits(&cell).or_else(|| whole_number(&cell)).filter(|_| doubt.is_none());
    if let Some(plain) = missing.or(number.as_deref()) {
        let mended = cells.iter().enumerate().map(|(at, cell)| if at == place { plain.as_bytes() } else { cell });
        return read_cells(&mended.collect(), fields);
    }
    let column = fields.get(place).map_or_else(|| (place + 1).to_string(), |name| (*name).to_owned());
    let is_number_wanted =
        matches!(err.kind(), DeserializeErrorKind::ParseInt(_) | DeserializeErrorKind::ParseFloat(_));
    Err(match doubt.filter(|_| is_number_wanted) {
        Some(doubt) => Error::permanent(format!("column {column} holds {cell:?}, {doubt}"))
            .remedy("save the column as plain numbers, such as -1234.5, or read it as text and convert it in the job"),
        None => Error::permanent(format!("column {column} holds {cell:?}: {}", err.kind())),
    })
}

impl Layout {
    fn new(header: &[u8], fields: &[&str]) -> Result<Self> {
        let names = Vec::from_iter(Row::default().split(header).cells().map(plain_column_name));
        let place = |field: &&str| {
            let mut matches =
                names.iter().enumerate().filter(|(_, name)| **name == plain_column_name(field.as_bytes()));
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
