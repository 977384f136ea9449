//! One leaf column of a row group, some rows at a time.

use std::sync::Arc;

use grete_core::{Error, Result};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::damaged;
use super::values::{Meaning, Value};
use super::window::{Fetch, Window};

pub struct Column {
    values: Box<dyn Values>,
    meaning: Meaning,
    name: String,
    /// Each is empty if its level is always 0.
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    next: usize,
}

trait Values: Send {
    fn load(&mut self, rows: usize, definitions: &mut Vec<i16>, repetitions: &mut Vec<i16>) -> Result<()>;
    fn write_next(&mut self, meaning: Meaning, into: &mut Vec<u8>) -> Result<()>;
}

struct Typed<T: DataType> {
    reader: ColumnReaderImpl<T>,
    values: Vec<T::T>,
    next: usize,
}

fn typed<T: DataType<T: Value>>(reader: ColumnReaderImpl<T>) -> Box<dyn Values> {
    Box::new(Typed { reader, values: Vec::new(), next: 0 })
}

impl<T: DataType<T: Value>> Values for Typed<T> {
    fn load(&mut self, rows: usize, definitions: &mut Vec<i16>, repetitions: &mut Vec<i16>) -> Result<()> {
        self.values.clear();
        self.next = 0;
        let (read, ..) = self.reader.read_records(rows, Some(definitions), Some(repetitions), &mut self.values)?;
        if read == rows { Ok(()) } else { Err(damaged()) }
    }

    fn write_next(&mut self, meaning: Meaning, into: &mut Vec<u8>) -> Result<()> {
        self.next += 1;
        self.values.get(self.next - 1).ok_or_else(damaged)?.write(meaning, into)
    }
}

impl Column {
    pub fn open(fetch: &Fetch, group: &RowGroupMetaData, leaf: &Leaf) -> Result<Self> {
        let chunk = group.columns().get(leaf.number).ok_or_else(damaged)?;
        let (start, length) = chunk.byte_range();
        let window = Arc::new(Window::new(fetch, start.saturating_add(length)));
        let pages = SerializedPageReader::new(window, chunk, usize::try_from(group.num_rows())?, None)?;
        let values = match get_column_reader(chunk.column_descr_ptr(), Box::new(pages)) {
            ColumnReader::BoolColumnReader(reader) => typed(reader),
            ColumnReader::Int32ColumnReader(reader) => typed(reader),
            ColumnReader::Int64ColumnReader(reader) => typed(reader),
            ColumnReader::Int96ColumnReader(reader) => typed(reader),
            ColumnReader::FloatColumnReader(reader) => typed(reader),
            ColumnReader::DoubleColumnReader(reader) => typed(reader),
            ColumnReader::ByteArrayColumnReader(reader) => typed(reader),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => typed(reader),
        };
        let name = chunk.column_path().string();
        Ok(Self { values, meaning: leaf.meaning, name, definitions: Vec::new(), repetitions: Vec::new(), next: 0 })
    }

    pub fn load(&mut self, rows: usize) -> Result<()> {
        self.definitions.clear();
        self.repetitions.clear();
        self.next = 0;
        self.values.load(rows, &mut self.definitions, &mut self.repetitions).map_err(|error| self.blame(error))
    }

    pub fn definition(&self) -> i16 {
        self.definitions.get(self.next).copied().unwrap_or(0)
    }

    pub fn repetition(&self) -> i16 {
        self.repetitions.get(self.next).copied().unwrap_or(0)
    }

    /// Passes an entry that has no value.
    pub fn skip(&mut self) {
        self.next += 1;
    }

    pub fn write_next(&mut self, into: &mut Vec<u8>) -> Result<()> {
        self.next += 1;
        self.values.write_next(self.meaning, into).map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format!("column {}", self.name))
    }
}

/// A leaf column that is read.
pub struct Leaf {
    /// Its place among all the file's leaves.
    pub number: usize,
    pub meaning: Meaning,
}
