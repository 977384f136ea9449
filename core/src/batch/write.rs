//! Appends records straight into a batch, in buffers that are used again.

use std::cell::RefCell;

use bytes::Bytes;

use super::{Batch, BatchHeader, HEADER_BYTES, RawRecord, varint};
use crate::{Error, Result};

/// The size at which a batch is handed on. A single record may be larger.
pub const BATCH_BYTES: usize = 512 << 10;
const SPARE_BUFFERS: usize = 24;

thread_local! {
    /// The allocator would return buffers of this size to the kernel, and each reuse would fault them in again.
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// A batch that records are being added to. It holds no memory while it is empty.
#[derive(Debug, Default)]
pub struct BatchBuilder {
    buffer: Vec<u8>,
    records: i32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl BatchBuilder {
    /// The batch's size so far, with its header; 0 while it is empty.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Appends a record. If the batch would grow past `limit` bytes, it is finished first, and returned.
    #[inline(always)]
    #[must_use]
    pub fn push(&mut self, record: &RawRecord<'_>, limit: usize) -> Option<OutBatch> {
        /// A record's length, attributes and two deltas take no more.
        const PREFIX_BYTES: usize = 21;
        let content = varint::bytes_size(record.key)
            + varint::bytes_size(record.value)
            + varint::size(record.headers.count as i64)
            + record.headers.encoded.len();
        let mut full = None;
        if self.records == 0 || self.buffer.len() + PREFIX_BYTES + content > limit {
            full = self.restart(record.timestamp);
        }
        let time_delta = record.timestamp.wrapping_sub(self.base_timestamp);
        let offset_delta = i64::from(self.records);
        let length = 1 + varint::size(time_delta) + varint::size(offset_delta) + content;
        let into = &mut self.buffer;
        varint::put(length as i64, into);
        into.push(0);
        varint::put(time_delta, into);
        varint::put(offset_delta, into);
        varint::put_bytes(record.key, into);
        varint::put_bytes(record.value, into);
        varint::put(record.headers.count as i64, into);
        if !record.headers.is_empty() {
            into.extend_from_slice(record.headers.encoded);
        }
        self.records += 1;
        self.max_timestamp = self.max_timestamp.max(record.timestamp);
        full
    }

    #[cold]
    fn restart(&mut self, timestamp: i64) -> Option<OutBatch> {
        let full = self.finish();
        self.buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        // A power of two, so that doubling ends at the usual limit exactly.
        self.buffer.reserve(256);
        self.buffer.resize(HEADER_BYTES, 0);
        (self.base_timestamp, self.max_timestamp) = (timestamp, timestamp);
        full
    }

    /// Takes the batch, if it has records, and starts anew.
    pub fn finish(&mut self) -> Option<OutBatch> {
        let Self { buffer, records, base_timestamp, max_timestamp } = std::mem::take(self);
        let header = BatchHeader {
            base_offset: 0,
            length: buffer.len().checked_sub(BatchHeader::UNCOUNTED_BYTES)? as i32,
            leader_epoch: -1,
            magic: 2,
            crc: 0,
            attributes: 0,
            last_offset_delta: records - 1,
            base_timestamp,
            max_timestamp,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            records,
        };
        let mut batch = OutBatch { header, buffer };
        batch.set_header(header);
        Some(batch)
    }
}

/// A finished batch with at least one record. Its offset, producer and checksum are left for the system to set.
///
/// `as_ref` gives the whole batch. Dropping it, also inside [`Bytes::from_owner`], frees its buffer for reuse.
#[derive(Debug)]
pub struct OutBatch {
    header: BatchHeader,
    buffer: Vec<u8>,
}

impl OutBatch {
    /// A batch of one record.
    pub fn of(record: &RawRecord<'_>) -> Self {
        let mut builder = BatchBuilder::default();
        let _empty = builder.push(record, usize::MAX);
        builder.finish().expect("a record was pushed")
    }

    /// A batch from what `as_ref` gave.
    pub fn from_bytes(buffer: Vec<u8>) -> Result<Self> {
        let header = BatchHeader::parse(&buffer).ok_or_else(|| Error::permanent("a batch lacks its header"))?;
        Ok(Self { header, buffer })
    }

    /// The header.
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// Rewrites the header.
    pub fn set_header(&mut self, header: BatchHeader) {
        self.header = header;
        self.buffer[..HEADER_BYTES].copy_from_slice(&header.to_bytes());
    }

    /// The batch as a reader would get it at an offset.
    pub fn into_batch(self, base_offset: i64) -> Batch {
        Batch::new(&BatchHeader { base_offset, ..self.header }, Bytes::from_owner(self).slice(HEADER_BYTES..))
    }
}

impl AsRef<[u8]> for OutBatch {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for OutBatch {
    fn drop(&mut self) {
        if (BATCH_BYTES / 8..=BATCH_BYTES).contains(&self.buffer.capacity()) {
            // While the thread ends, its spare buffers may be gone already.
            let _ = SPARE.try_with(|spare| {
                if spare.borrow().len() < SPARE_BUFFERS {
                    spare.borrow_mut().push(std::mem::take(&mut self.buffer));
                }
            });
        }
    }
}
