//! Writes files from tapes.
//!
//! A tape holds rows that have been checked and taken apart, and can be set aside until their file is written. It is a
//! run of entries: a leaf column's number as a `u16`, a definition level, a repetition level, and the value if it is
//! not null. Numbers are little-endian, and text follows its length as a `u32`.

mod layout;
mod scalar;

use std::io::Write;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use grete_core::{Error, Result};
use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

pub use self::layout::Layout;
use self::layout::Leaf;

/// How much of a tape makes a row group.
const GROUP_BYTES: usize = 32 << 20;
const BATCH_ENTRIES: usize = 4096;

/// How pages are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// Snappy.
    Snappy,
    /// Zstandard.
    Zstd,
}

/// Writes one file, with dictionaries and statistics. It holds one row group at most.
pub struct FileWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    /// Each leaf's entries, without its number.
    columns: Vec<(Leaf, BytesMut)>,
    bytes: usize,
}

impl<W: Write + Send> FileWriter<W> {
    /// Begins a file.
    pub fn new(layout: &Layout, codec: Codec, into: W) -> Result<Self> {
        let compression = match codec {
            Codec::Snappy => Compression::SNAPPY,
            Codec::Zstd => Compression::ZSTD(ZstdLevel::default()),
        };
        let properties = Arc::new(WriterProperties::builder().set_compression(compression).build());
        let file = SerializedFileWriter::new(into, layout.schema.clone(), properties)?;
        Ok(Self { file, columns: layout.leaves.iter().map(|leaf| (*leaf, BytesMut::new())).collect(), bytes: 0 })
    }

    /// Adds whole rows that its layout has [put on a tape](Layout::record).
    pub fn append(&mut self, mut tape: &[u8]) -> Result<()> {
        self.bytes += tape.len();
        while !tape.is_empty() {
            let (leaf, entries) = &mut self.columns[usize::from(tape.get_u16_le())];
            let value_bytes = match leaf.scalar.width() {
                _ if tape[0] < leaf.defined => 0,
                Some(width) => width,
                None => 4 + (&tape[2..]).get_u32_le() as usize,
            };
            let (entry, rest) = tape.split_at(2 + value_bytes);
            entries.extend_from_slice(entry);
            tape = rest;
        }
        if self.bytes >= GROUP_BYTES { self.write_group() } else { Ok(()) }
    }

    /// Ends the file.
    pub fn finish(&mut self) -> Result<()> {
        if self.bytes > 0 {
            self.write_group()?;
        }
        Ok(self.file.finish().map(drop)?)
    }

    /// What it writes into.
    pub fn inner_mut(&mut self) -> &mut W {
        self.file.inner_mut()
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for (leaf, entries) in &mut self.columns {
            let mut column = group.next_column()?.expect("the schema has a column for each leaf");
            let shared = entries.split().freeze();
            let entries = &shared[..];
            let bytes = |rest: &mut &[u8], length: usize| {
                ByteArray::from(shared.slice_ref(rest.split_off(..length).expect("a tape has whole entries")))
            };
            let text = |rest: &mut &[u8]| {
                let length = rest.get_u32_le() as usize;
                bytes(rest, length)
            };
            match column.untyped() {
                ColumnWriter::BoolColumnWriter(to) => write_column(to, leaf, entries, |rest| rest.get_u8() != 0),
                ColumnWriter::Int32ColumnWriter(to) => write_column(to, leaf, entries, Buf::get_i32_le),
                ColumnWriter::Int64ColumnWriter(to) => write_column(to, leaf, entries, Buf::get_i64_le),
                ColumnWriter::FloatColumnWriter(to) => write_column(to, leaf, entries, Buf::get_f32_le),
                ColumnWriter::DoubleColumnWriter(to) => write_column(to, leaf, entries, Buf::get_f64_le),
                ColumnWriter::ByteArrayColumnWriter(to) => write_column(to, leaf, entries, text),
                ColumnWriter::FixedLenByteArrayColumnWriter(to) => {
                    write_column(to, leaf, entries, |rest| bytes(rest, size_of::<i128>()).into())
                }
                ColumnWriter::Int96ColumnWriter(_) => Err(Error::permanent("no type is written as INT96")),
            }?;
            column.close()?;
        }
        group.close()?;
        self.bytes = 0;
        Ok(())
    }
}

fn write_column<'a, T: DataType>(
    column: &mut ColumnWriterImpl<'_, T>,
    leaf: &Leaf,
    mut entries: &'a [u8],
    take: impl Fn(&mut &'a [u8]) -> T::T,
) -> Result<()> {
    let mut values = Vec::new();
    let mut definitions = Vec::new();
    let mut repetitions = Vec::new();
    while !entries.is_empty() {
        let definition = entries.get_u8();
        definitions.push(i16::from(definition));
        repetitions.push(i16::from(entries.get_u8()));
        if definition == leaf.defined {
            values.push(take(&mut entries));
        }
        // A batch must end where a row does.
        if entries.get(1).is_none_or(|repetition| *repetition == 0 && definitions.len() >= BATCH_ENTRIES) {
            column.write_batch(&values, Some(&definitions), Some(&repetitions))?;
            values.clear();
            definitions.clear();
            repetitions.clear();
        }
    }
    Ok(())
}
