//! One open file: from its bytes, through decompression and framing, to numbered records in batches.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use encoding_rs_io::DecodeReaderBytesBuilder;
use grete_connector::system::{Chunk, Framing, Subscription};
use grete_core::batch::{BATCH_BYTES, Batch, BatchBuilder, Headers, OutBatch, RawRecord};
use grete_core::{Error, ErrorKind, Result, now_ms};

use super::csv_rows::CsvRows;
use super::lines::Lines;
use super::{CsvSettings, Input};
use crate::file_system::hdfs::HDFS_AT;

/// The longest line or row.
pub const LONGEST_RECORD: usize = 64 << 20;
/// About how much text makes one chunk.
pub const CHUNK_BYTES: usize = 256 << 10;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

pub type Text = Box<dyn Read + Send>;

/// Cuts text into records.
pub trait Framer: Send {
    /// Cuts about a chunk's worth, or what has arrived. It gives false at the end.
    fn cut(&mut self, into: &mut Records) -> Result<bool>;
}

/// Numbers records, and collects those from an offset on.
#[derive(Default)]
pub struct Records {
    from: i64,
    next: i64,
    /// When they were read. A file's own time could be so old that a topic drops them at once.
    timestamp: i64,
    builder: BatchBuilder,
    batches: Vec<Batch>,
}

impl Records {
    #[inline]
    pub fn push(&mut self, value: &[u8], headers: Headers<'_>) {
        if self.next >= self.from {
            let record = RawRecord { timestamp: self.timestamp, value: Some(value), headers, ..RawRecord::default() };
            let full = self.builder.push(&record, BATCH_BYTES);
            self.place(full);
        }
        self.next += 1;
    }

    #[inline]
    fn place(&mut self, batch: Option<OutBatch>) {
        if let Some(batch) = batch {
            let base = self.next - i64::from(batch.header().records);
            self.batches.push(batch.into_batch(base));
        }
    }
}

pub struct Cursor {
    subscription: Subscription,
    name: String,
    framer: Box<dyn Framer>,
    records: Records,
}

impl Cursor {
    /// Records are numbered from the start of `skipped`, and given from its end.
    pub fn open(
        subscription: Subscription,
        input: Input,
        skipped: Range<i64>,
        framing: Framing,
        csv: CsvSettings,
    ) -> Result<Self> {
        let Input { name, starts_file, open } = input;
        let framer = || -> Result<Box<dyn Framer>> {
            let text = if starts_file { text_of(open()?)? } else { open()? };
            Ok(match framing {
                Framing::Lines | Framing::JsonLines => Box::new(Lines::new(text, framing == Framing::JsonLines)),
                Framing::CsvRows => Box::new(CsvRows::new(text, csv, &name)?),
            })
        };
        let framer = framer().map_err(|error| unreadable(&name, error))?;
        Ok(Self {
            subscription,
            name,
            framer,
            records: Records { next: skipped.start, from: skipped.end, ..Records::default() },
        })
    }

    pub fn read(&mut self) -> Result<Chunk> {
        let records = &mut self.records;
        let start = records.next.max(records.from);
        let mut more = true;
        while more && records.next <= start {
            records.timestamp = now_ms();
            more = self.framer.cut(records).map_err(|error| unreadable(&self.name, error))?;
        }
        let (next, rest) = (records.next, records.builder.finish());
        if next < start {
            return Err(Error::permanent(format!(
                "{} has {next} records, but is to be read from record {start}",
                self.name
            ))
            .remedy("choose where to go on with `grete checkpoint`"));
        }
        records.place(rest);
        let batches = std::mem::take(&mut records.batches);
        Ok(Chunk { subscription: self.subscription, batches, next, end: (!more).then_some(next), last: !more })
    }
}

/// A network may do better next time, and a damaged file will not.
fn unreadable(name: &str, error: Error) -> Error {
    let kind = if error.message().contains(HDFS_AT) { error.kind() } else { ErrorKind::Permanent };
    error
        .context(format!("cannot read {name}"))
        .with_kind(kind)
        .remedy("check that the file is whole, and that you may read it")
}

/// Whether a file that starts like this is neither compressed nor in UTF-16.
pub fn is_plain(start: &[u8]) -> bool {
    [GZIP, ZSTD, b"\xfe\xff", b"\xff\xfe"].iter().all(|mark| !start.starts_with(mark))
}

/// Undoes compression, which is known by its first bytes, and drops a byte order mark. UTF-16 becomes UTF-8.
fn text_of(file: Text) -> io::Result<Text> {
    let mut file = BufReader::new(file);
    let plain: Text = match file.fill_buf()? {
        start if start.starts_with(GZIP) => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        start if start.starts_with(ZSTD) => Box::new(zstd::Decoder::with_buffer(file)?),
        _ => Box::new(file),
    };
    // The decoder would hold back a pipe's first line until it has three bytes.
    let mut plain = BufReader::new(plain);
    Ok(match plain.fill_buf()? {
        [0xef | 0xfe | 0xff, ..] => {
            Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain))
        }
        _ => Box::new(plain),
    })
}
