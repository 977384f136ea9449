//! The fixed header of a batch.

use bytes::{Buf, BufMut};

/// The size of a batch's header.
pub const HEADER_BYTES: usize = 61;

/// A batch's header, field by field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    /// The offset that the records' deltas count from.
    pub base_offset: i64,
    /// The bytes that follow this field.
    pub length: i32,
    /// The epoch of the leader that took the batch, or -1.
    pub leader_epoch: i32,
    /// The format. All fields after this one hold for 2 only.
    pub magic: u8,
    /// CRC-32C of everything after this field.
    pub crc: u32,
    /// The codec and the flags.
    pub attributes: u16,
    /// The last offset that the batch covers, even if compaction has removed that record.
    pub last_offset_delta: i32,
    /// The time that the records' deltas count from.
    pub base_timestamp: i64,
    /// The newest record's time, or the broker's.
    pub max_timestamp: i64,
    /// The producer, or -1.
    pub producer_id: i64,
    /// The producer's epoch, or -1.
    pub producer_epoch: i16,
    /// The first record's sequence number, or -1.
    pub base_sequence: i32,
    /// How many records follow.
    pub records: i32,
}

impl BatchHeader {
    /// The attribute which says that every record's time is [`max_timestamp`](Self::max_timestamp).
    pub const LOG_APPEND_TIME: u16 = 1 << 3;
    /// The bytes before those that [`length`](Self::length) counts.
    pub const UNCOUNTED_BYTES: usize = 12;

    /// Reads the header at the start of the bytes, if there are enough.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut bytes = bytes.first_chunk::<HEADER_BYTES>()?.as_slice();
        Some(Self {
            base_offset: bytes.get_i64(),
            length: bytes.get_i32(),
            leader_epoch: bytes.get_i32(),
            magic: bytes.get_u8(),
            crc: bytes.get_u32(),
            attributes: bytes.get_u16(),
            last_offset_delta: bytes.get_i32(),
            base_timestamp: bytes.get_i64(),
            max_timestamp: bytes.get_i64(),
            producer_id: bytes.get_i64(),
            producer_epoch: bytes.get_i16(),
            base_sequence: bytes.get_i32(),
            records: bytes.get_i32(),
        })
    }

    /// The header as it is sent.
    pub fn to_bytes(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut into = bytes.as_mut_slice();
        into.put_i64(self.base_offset);
        into.put_i32(self.length);
        into.put_i32(self.leader_epoch);
        into.put_u8(self.magic);
        into.put_u32(self.crc);
        into.put_u16(self.attributes);
        into.put_i32(self.last_offset_delta);
        into.put_i64(self.base_timestamp);
        into.put_i64(self.max_timestamp);
        into.put_i64(self.producer_id);
        into.put_i16(self.producer_epoch);
        into.put_i32(self.base_sequence);
        into.put_i32(self.records);
        bytes
    }

    /// The offset after the batch.
    #[inline]
    pub fn next_offset(&self) -> i64 {
        self.base_offset.saturating_add(i64::from(self.last_offset_delta) + 1)
    }
}
