//! Reads Parquet files as lines of JSON. They are known by their first bytes, whatever their names.

use std::io::{self, Read};
use std::sync::Arc;

use grete_connector::system::Framing;
use grete_core::config::Value;
use grete_core::schema::Schema;
use grete_core::{Result, setting};

use super::framer::Text;
use super::unpack::HEAD_BYTES;
use crate::StreamSettings;
use crate::file_system::FileSystem;
use crate::pieces::Piece;

setting! {
    /// The columns that a job uses of an input's Parquet files. The command line takes them from the job's types.
    pub USED_COLUMNS: UsedColumns = ["streams.*.parquet.columns"];
}

/// A schema, as JSON.
pub struct UsedColumns(Schema);

impl Value for UsedColumns {
    fn parse(text: &str) -> Result<Self, String> {
        serde_json::from_str(text).map(Self).map_err(|_| "a schema in JSON".into())
    }
}

/// How a stream's Parquet files are read.
#[derive(Clone)]
pub struct ParquetInput {
    disk: Arc<dyn FileSystem>,
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    columns: Option<Schema>,
    pub framing: Framing,
}

impl ParquetInput {
    pub fn new(disk: &Arc<dyn FileSystem>, settings: &StreamSettings, stream: &str, framing: Framing) -> Result<Self> {
        Ok(Self { disk: disk.clone(), columns: settings.of(stream, &USED_COLUMNS)?.map(|used| used.0), framing })
    }

    /// The rows of a piece if its file is Parquet, and else the bytes that were given, which are the file's from its start.
    pub fn or_text(&self, piece: &Piece, mut file: Text) -> io::Result<Text> {
        let mut head = Vec::new();
        // The first read of what is given back must bring enough to tell its compression by.
        file.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        if is_parquet(&head) { self.rows(piece) } else { Ok(Box::new(io::Cursor::new(head).chain(file))) }
    }

    /// The rows of a piece of a file that is split, if that is Parquet.
    pub fn of_split(&self, piece: &Piece) -> io::Result<Option<Text>> {
        self.holds(piece)?.then(|| self.rows(piece)).transpose()
    }

    /// The columns in the footer of a piece's file, if that is Parquet.
    pub fn schema(&self, piece: &Piece) -> io::Result<Option<Schema>> {
        #[cfg(feature = "parquet")]
        if self.holds(piece)? {
            return self.open(piece, None)?.schema().map(Some);
        }
        #[cfg(not(feature = "parquet"))]
        let _ = piece;
        Ok(None)
    }

    fn holds(&self, piece: &Piece) -> io::Result<bool> {
        let (_, head) = self.disk.read(&piece.file.path, &|size| 0..size.min(5))?;
        Ok(is_parquet(&head))
    }

    fn rows(&self, piece: &Piece) -> io::Result<Text> {
        match self.framing {
            Framing::CsvRows => {
                Err(io::Error::other("it is a Parquet file, whose rows are read as Json<T> and not as CSV"))
            }
            Framing::Words | Framing::ExactLines => Err(io::Error::other(
                "it is a Parquet file, and this job reads text; `grete run copy` gives its rows as JSON",
            )),
            Framing::Lines | Framing::JsonLines | Framing::JsonArrayLines => self.decode(piece),
        }
    }

    #[cfg(not(feature = "parquet"))]
    fn decode(&self, _: &Piece) -> io::Result<Text> {
        Err(io::Error::other("it is a Parquet file, and this program was built without grete's feature \"parquet\""))
    }

    #[cfg(feature = "parquet")]
    fn decode(&self, piece: &Piece) -> io::Result<Text> {
        Ok(Box::new(self.open(piece, self.columns.clone())?))
    }

    #[cfg(feature = "parquet")]
    fn open(&self, Piece { file, bytes }: &Piece, columns: Option<Schema>) -> io::Result<grete_parquet::JsonLines> {
        let constants = crate::hive::columns_of(&file.path);
        let selection = grete_parquet::Selection { bytes: bytes.clone(), columns, constants };
        let disk = self.disk.clone();
        let path = file.path.clone();
        let fetch = move |bytes: std::ops::Range<u64>| Ok(disk.read(&path, &|_| bytes.clone())?.1);
        grete_parquet::JsonLines::open(Arc::new(fetch), file.bytes, &selection)
    }
}

/// Text may begin with the same four letters, but not with Thrift's field header after them.
pub fn is_parquet(head: &[u8]) -> bool {
    matches!(head, [b'P', b'A', b'R', b'1', 0x15 | 0x16 | 0x18 | 0x19, ..])
}
