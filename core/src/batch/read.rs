//! Walks a batch's records in place.

use bytes::{Buf, Bytes};

use super::{BatchHeader, HEADER_BYTES, Headers, RawRecord, varint};
use crate::{Error, Result};

/// Records that were read from one partition and are not yet consumed.
#[derive(Clone, Debug)]
pub struct Batch {
    base: Base,
    next_offset: i64,
    epoch: Option<i32>,
    max_timestamp: i64,
    records: Bytes,
}

/// What the records' deltas are relative to.
#[derive(Clone, Copy, Debug)]
struct Base {
    offset: i64,
    timestamp: i64,
    /// Under log-append time the records' own timestamps do not count.
    same_timestamp: bool,
}

impl Batch {
    /// A batch from its header and its uncompressed records.
    #[inline]
    pub fn new(header: &BatchHeader, records: Bytes) -> Self {
        let same_timestamp = header.attributes & BatchHeader::LOG_APPEND_TIME != 0;
        let timestamp = if same_timestamp { header.max_timestamp } else { header.base_timestamp };
        Self {
            base: Base { offset: header.base_offset, timestamp, same_timestamp },
            next_offset: header.next_offset(),
            epoch: (header.leader_epoch >= 0).then_some(header.leader_epoch),
            max_timestamp: header.max_timestamp,
            records,
        }
    }

    /// The bytes of an [`OutBatch`](super::OutBatch), placed at an offset.
    pub fn placed(base_offset: i64, bytes: Bytes) -> Result<Self> {
        let header = BatchHeader::parse(&bytes).ok_or_else(|| malformed(base_offset))?;
        Ok(Self::new(&BatchHeader { base_offset, ..header }, bytes.slice(HEADER_BYTES..)))
    }

    /// The offset after the batch, which may lie beyond its last record.
    pub fn next_offset(&self) -> i64 {
        self.next_offset
    }

    /// The epoch of the leader that took the batch.
    pub fn epoch(&self) -> Option<i32> {
        self.epoch
    }

    /// The newest timestamp in the whole batch.
    pub fn max_timestamp(&self) -> i64 {
        self.max_timestamp
    }

    /// The size of the records that remain.
    pub fn bytes(&self) -> usize {
        self.records.len()
    }

    /// The records that remain.
    #[inline]
    pub fn records(&self) -> Records<'_> {
        Records { base: self.base, rest: &self.records }
    }

    /// Drops all but the last `bytes`, as [`Records::remaining`] gave them.
    pub fn keep(&mut self, bytes: usize) {
        self.records.advance(self.records.len() - bytes);
    }

    /// Takes its first records, until they pass a size.
    pub fn split_front(&mut self, bytes: usize) -> Result<Self> {
        let mut records = self.records();
        let mut next_offset = self.next_offset;
        while self.bytes() - records.remaining() < bytes
            && let Some(record) = records.next().transpose()?
        {
            next_offset = if records.remaining() > 0 { record.offset.saturating_add(1) } else { self.next_offset };
        }
        let taken = self.bytes() - records.remaining();
        Ok(Self { records: self.records.split_to(taken), next_offset, ..*self })
    }

    /// Swaps the bytes of the records that remain.
    pub fn replace_records(&mut self, records: Bytes) -> Bytes {
        std::mem::replace(&mut self.records, records)
    }

    /// Copies its records, and so lets go of the larger buffer that they may lie in.
    pub fn detach(&mut self) {
        self.records = Bytes::copy_from_slice(&self.records);
    }

    /// Drops the records before an offset.
    pub fn skip_to(&mut self, offset: i64) -> Result<()> {
        if offset > self.base.offset {
            let mut records = self.records();
            let mut remaining = records.remaining();
            while records.next().transpose()?.is_some_and(|record| record.offset < offset) {
                remaining = records.remaining();
            }
            self.keep(remaining);
        }
        Ok(())
    }
}

/// An iterator over a batch. It ends after its first error.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    base: Base,
    rest: &'a [u8],
}

impl<'a> Records<'a> {
    /// The size of the records that remain.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline(always)]
    fn take_record(&mut self) -> Option<RawRecord<'a>> {
        let (_attributes, mut body) = varint::take_bytes(&mut self.rest)??.split_first()?;
        let time_delta = varint::take(&mut body)?;
        Some(RawRecord {
            timestamp: self.base.timestamp.wrapping_add(if self.base.same_timestamp { 0 } else { time_delta }),
            offset: self.base.offset.wrapping_add(varint::take(&mut body)?),
            key: varint::take_bytes(&mut body)?,
            value: varint::take_bytes(&mut body)?,
            headers: Headers::parse(body)?,
        })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<RawRecord<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        Some(self.take_record().ok_or_else(|| {
            self.rest = &[];
            malformed(self.base.offset)
        }))
    }
}

#[cold]
fn malformed(base_offset: i64) -> Error {
    Error::permanent(format!("the record batch at offset {base_offset} is malformed"))
        .remedy("move the job past it with `grete checkpoint`")
}
