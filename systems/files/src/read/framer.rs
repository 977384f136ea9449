//! What cuts text into records, and what collects those.

use std::io::Read;

use grete_core::Result;
use grete_core::batch::{BATCH_BYTES, Batch, BatchBuilder, Headers, OutBatch, RawRecord};

/// The longest line or row.
pub const LONGEST_RECORD: usize = 64 << 20;

/// About how much text makes one chunk.
pub const CHUNK_BYTES: usize = 256 << 10;

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub type Text = Box<dyn Read + Send>;

/// Cuts text into records.
pub trait Framer: Send {
    /// Cuts about a chunk's worth, or what has arrived. It gives false at the end.
    fn cut(&mut self, into: &mut Records) -> Result<bool>;
}

/// Numbers records, and collects those from an offset on.
#[derive(Default)]
pub struct Records {
    pub from: i64,
    pub next: i64,
    /// When they were read. A file's own time could be so old that a topic drops them at once.
    pub timestamp: i64,
    pub builder: BatchBuilder,
    pub batches: Vec<Batch>,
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
    pub fn place(&mut self, batch: Option<OutBatch>) {
        if let Some(batch) = batch {
            let base = self.next - i64::from(batch.header().records);
            self.batches.push(batch.into_batch(base));
        }
    }
}
