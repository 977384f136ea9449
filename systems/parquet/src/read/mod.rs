//! Reads a file's rows as lines of JSON.

mod calendar;
mod column;
mod tree;
mod values;
mod window;

use std::io::{self, Read, Write};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use grete_core::schema::{Column as Wanted, DataType, Schema};
use grete_core::{Error, Result, ResultExt};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use self::calendar::Calendars;
use self::column::{Column, Leaf};
use self::tree::{Node, Tree};
pub use self::window::Fetch;
use self::window::Window;

const BATCH_ROWS: usize = 256;
/// Narrow rows are read until they make so much text, since each piece is handed to another thread.
const TEXT_BYTES: usize = 256 << 10;

/// What is to be read of a file.
pub struct Selection {
    /// The row groups that start within these bytes.
    pub bytes: Range<u64>,
    /// The columns that are used, if that is known. Their types settle what a file leaves open, such as a time's zone.
    pub columns: Option<Schema>,
    /// Columns that have one value in all rows, as text. Those that the file has itself are left out.
    pub constants: Vec<(String, Option<String>)>,
}

/// The rows of a file, each a JSON object on a line.
pub struct JsonLines {
    fetch: Fetch,
    metadata: ParquetMetaData,
    leaves: Vec<Leaf>,
    /// Each with its name as JSON, and a colon.
    fields: Vec<(String, Node)>,
    /// What each row starts with.
    start: Vec<u8>,
    groups: std::vec::IntoIter<usize>,
    columns: Vec<Column>,
    rows_left: usize,
    text: io::Cursor<Vec<u8>>,
}

/// The library trusts some of what a file says.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> io::Result<T> {
    let done = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(damaged()));
    done.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error.message()))
}

fn damaged() -> Error {
    Error::permanent("it is a damaged Parquet file")
}

impl JsonLines {
    /// Reads the footer of a file of so many bytes.
    pub fn open(fetch: Fetch, size: u64, selection: &Selection) -> io::Result<Self> {
        guarded(|| {
            let metadata = ParquetMetaDataReader::new().parse_and_finish(&Window::new(&fetch, size));
            let metadata = metadata.context(|| "it begins as Parquet, but its footer cannot be read")?;
            let schema = metadata.file_metadata().schema_descr();
            let mut tree = Tree::new(Calendars::of(metadata.file_metadata()));
            let fields = tree.fields(schema.root_schema(), selection.columns.as_ref(), Default::default())?;
            let mut start = b"{".to_vec();
            for (name, value) in &selection.constants {
                let is_stored = schema.root_schema().get_fields().iter().any(|it| it.name().eq_ignore_ascii_case(name));
                let wanted = selection.columns.as_ref().map(|wanted| tree::find(wanted, name));
                if !is_stored && wanted != Some(None) {
                    write_constant(name, value.as_deref(), wanted.flatten(), &mut start)?;
                }
            }
            let first_byte =
                |group: usize| metadata.row_group(group).columns().iter().map(|it| it.byte_range().0).min();
            let is_ours = |group: &usize| selection.bytes.contains(&first_byte(*group).unwrap_or(0).min(size - 1));
            let groups = Vec::from_iter((0..metadata.num_row_groups()).filter(is_ours)).into_iter();
            let text = io::Cursor::default();
            Ok(Self {
                fetch,
                metadata,
                leaves: tree.leaves,
                fields,
                start,
                groups,
                columns: Vec::new(),
                rows_left: 0,
                text,
            })
        })
    }

    /// The stored columns that are read, with the types that the footer gives them.
    pub fn schema(&self) -> io::Result<Schema> {
        let stored = self.metadata.file_metadata().schema_descr();
        let type_of = |leaf: &Leaf| leaf.meaning.data_type(stored.column(leaf.number).self_type());
        guarded(|| tree::schema(&self.fields, &Vec::from_iter(self.leaves.iter().map(type_of))))
    }

    fn fill(&mut self) -> Result<()> {
        self.text.set_position(0);
        self.text.get_mut().clear();
        while self.text.get_ref().len() < TEXT_BYTES && self.add_rows()? {}
        Ok(())
    }

    /// Turns some more rows into text, and says whether there were any.
    fn add_rows(&mut self) -> Result<bool> {
        while self.rows_left == 0 {
            let Some(group) = self.groups.next() else { return Ok(false) };
            let group = self.metadata.row_group(group);
            self.rows_left = usize::try_from(group.num_rows())?;
            self.columns =
                self.leaves.iter().map(|leaf| Column::open(&self.fetch, group, leaf)).collect::<Result<_>>()?;
        }
        let rows = self.rows_left.min(BATCH_ROWS);
        self.rows_left -= rows;
        self.columns.iter_mut().try_for_each(|column| column.load(rows))?;
        let text = self.text.get_mut();
        for _ in 0..rows {
            text.extend_from_slice(&self.start);
            tree::write_fields(&self.fields, &mut self.columns, text)?;
            text.push(b'\n');
        }
        Ok(true)
    }
}

fn write_constant(name: &str, value: Option<&str>, wanted: Option<&Wanted>, into: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(&mut *into, wanted.map_or(name, |wanted| &wanted.name))?;
    into.push(b':');
    let is_json = |text: &&str| text.parse::<serde_json::Number>().is_ok() || text.parse::<bool>().is_ok();
    let bare = value.and_then(|text| match wanted.map(|wanted| &wanted.data_type) {
        None => text.parse::<i64>().ok().map(|number| number.to_string()).filter(|digits| digits == text),
        Some(DataType::Boolean | DataType::Integer(_) | DataType::Float(_) | DataType::Decimal(..)) => {
            text.parse::<i64>().ok().map(|number| number.to_string()).or(Some(text).filter(is_json).map(String::from))
        }
        Some(_) => None,
    });
    match bare {
        Some(bare) => into.write_all(bare.as_bytes())?,
        None => serde_json::to_writer(&mut *into, &value)?,
    }
    into.push(b',');
    Ok(())
}

impl Read for JsonLines {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.text.position() == self.text.get_ref().len() as u64 {
            guarded(|| self.fill())?;
        }
        self.text.read(into)
    }
}
