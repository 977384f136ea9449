//! One open file: from its bytes, through decompression and framing, to numbered records in batches.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use grete_model::batch::{BATCH_BYTES, Batch, BatchBuilder, Headers, OutBatch, RawRecord};
use grete_model::system::{Chunk, Framing, Subscription};
use grete_model::{Error, ErrorKind, Result, now_ms};

use super::csv_rows::CsvRows;
use super::lines::Lines;
use super::{CsvSettings, Input};

/// The longest line or row.
pub const LONGEST_RECORD: usize = 64 << 20;
/// About how much text makes one chunk.
pub const CHUNK_BYTES: usize = 256 << 10;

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
    pub fn open(
        subscription: Subscription,
        input: Input,
        from: i64,
        framing: Framing,
        csv: CsvSettings,
    ) -> Result<Self> {
        let Input { name, open } = input;
        let framer = || -> Result<Box<dyn Framer>> {
            let text = text_of(open()?)?;
            Ok(match framing {
                Framing::Lines | Framing::JsonLines => Box::new(Lines::new(text, framing == Framing::JsonLines)),
                Framing::CsvRows => Box::new(CsvRows::new(text, csv, &name)?),
            })
        };
        let framer = framer().map_err(|error| unreadable(&name, error))?;
        Ok(Self { subscription, name, framer, records: Records { from, ..Records::default() } })
    }

    pub fn read(mut self) -> Result<(Self, Chunk)> {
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
        let chunk = Chunk { subscription: self.subscription, batches, next, end: (!more).then_some(next), last: !more };
        Ok((self, chunk))
    }
}

fn unreadable(name: &str, error: Error) -> Error {
    let error = error.context(format!("cannot read {name}")).with_kind(ErrorKind::Permanent);
    error.remedy("check that the file is whole, and that you may read it")
}

/// Undoes compression, which is known by its first bytes, and drops a byte order mark. UTF-16 becomes UTF-8.
fn text_of(file: Text) -> io::Result<Text> {
    let mut file = BufReader::new(file);
    let plain: Text = match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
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
