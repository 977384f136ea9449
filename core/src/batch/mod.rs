//! Records in Kafka's batch format (magic 2), in which they travel through every system.
//!
//! Batches here are never compressed and their checksums are not looked at: that is the Kafka system's work.

mod header;
mod read;
mod record;
mod varint;
mod write;

pub use header::{BatchHeader, HEADER_BYTES};
pub use read::{Batch, Records};
pub use record::{HeaderList, Headers, RawRecord};
pub use write::{BATCH_BYTES, BatchBuilder, OutBatch};

/// The partition that Java's producer chooses for a key: its murmur2 hash, made positive, modulo the count.
#[inline]
pub fn partition_for(key: &[u8], partitions: u32) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash.wrapping_mul(MIX) ^ (word ^ (word >> 24)).wrapping_mul(MIX)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(MIX);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MIX);
    ((hash ^ (hash >> 15)) & 0x7fff_ffff) % partitions
}

#[cfg(test)]
mod tests;
