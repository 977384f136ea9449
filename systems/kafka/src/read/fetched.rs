//! One partition's part of a fetch response, and the committed records in it.

use bytes::{Buf, Bytes};
use grete_core::Result;
use grete_core::batch::{Batch, BatchHeader, HEADER_BYTES};

use crate::format::{self, CONTROL, TRANSACTIONAL};

/// Batches are taken until they pass this size, so that they are still in the CPU's cache when they are used.
pub const CHUNK_BYTES: usize = 256 << 10;
const MAGIC_AT: usize = 16;
/// A marker's key: its version, then its type.
const ABORT_TYPE: [u8; 2] = [0, 0];

/// A transaction that was aborted: the offset where it began, and its producer.
pub type Aborted = (i64, i64);

/// Whole batches, as the broker stores them.
#[derive(Clone)]
pub struct Fetched {
    bytes: Bytes,
    /// Those that have not begun yet, the earliest last.
    aborted: Vec<Aborted>,
    /// The producers whose batches are being skipped.
    aborting: Vec<i64>,
    /// The offset after the last batch, and that batch's leader epoch.
    pub last: Option<(i64, i32)>,
    /// The size of the largest batch, counting one that was cut off.
    pub largest: usize,
    /// Whether the partition has records that an open transaction hides.
    pub hides_more: bool,
}

impl Fetched {
    /// A response may end in the middle of a batch, which is dropped.
    pub fn new(mut bytes: Bytes, mut aborted: Vec<Aborted>) -> Result<Self> {
        let (mut rest, mut last, mut largest) = (&bytes[..], None, 0);
        while let Some(&magic) = rest.get(MAGIC_AT) {
            let mut head = rest;
            let (offset, size) = (head.get_i64(), head.get_u32() as usize + BatchHeader::UNCOUNTED_BYTES);
            let problem = match magic {
                2 if size >= HEADER_BYTES => None,
                0 | 1 => Some("is in a format from before Kafka 0.11, which Grete does not read"),
                _ => Some("is malformed"),
            };
            match problem {
                // What comes before it is delivered first.
                Some(_) if last.is_some() => break,
                Some(problem) => return Err(format::unreadable(offset, problem)),
                None => largest = largest.max(size),
            }
            let Some(header) = rest.split_off(..size).and_then(BatchHeader::parse) else { break };
            last = Some((header.next_offset(), header.leader_epoch));
        }
        bytes.truncate(bytes.len() - rest.len());
        aborted.sort_unstable_by(|a, b| b.cmp(a));
        Ok(Self { bytes, aborted, aborting: Vec::new(), last, largest, hides_more: false })
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Lets go of the rest of the response, which is much larger.
    pub fn detach(&mut self) {
        self.bytes = Bytes::copy_from_slice(&self.bytes);
    }

    /// Takes `enough` bytes of committed records from `next` on, and moves `next` past all that it has looked at.
    ///
    /// `epoch` follows `next`. Where only markers change it, an empty batch tells the caller.
    pub fn take(&mut self, next: &mut i64, epoch: &mut Option<i32>, enough: usize) -> Result<Vec<Batch>> {
        let (mut batches, mut size) = (Vec::new(), 0);
        while size < enough
            && let Some(header) = BatchHeader::parse(&self.bytes)
        {
            let bytes = self.bytes.split_to(header.length as u32 as usize + BatchHeader::UNCOUNTED_BYTES);
            let committed = self.is_committed_data(&header, &bytes)?;
            if header.next_offset() <= *next {
                continue;
            }
            let mut batch = if committed { format::open(&header, bytes)? } else { Batch::new(&header, Bytes::new()) };
            batch.skip_to(*next)?;
            *next = batch.next_offset();
            if std::mem::replace(epoch, batch.epoch()) != batch.epoch() || batch.bytes() > 0 {
                size += batch.bytes() + size_of::<Batch>();
                batches.push(batch);
            }
        }
        Ok(batches)
    }

    fn is_committed_data(&mut self, header: &BatchHeader, bytes: &Bytes) -> Result<bool> {
        while let Some((_, producer)) = self.aborted.pop_if(|(first, _)| *first < header.next_offset()) {
            self.aborting.push(producer);
        }
        let aborting = self.aborting.contains(&header.producer_id);
        if header.attributes & CONTROL == 0 {
            return Ok(!(aborting && header.attributes & TRANSACTIONAL != 0));
        }
        if aborting {
            let marker = format::open(header, bytes.clone())?;
            let key = marker.records().next().transpose()?.and_then(|record| record.key);
            if key.is_some_and(|key| key.get(2..4) == Some(&ABORT_TYPE)) {
                self.aborting.retain(|producer| *producer != header.producer_id);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use grete_core::batch::{OutBatch, RawRecord};
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::compression::Codec;

    /// A batch of one record, as a broker stores it.
    fn stored(offset: i64, producer_id: i64, attributes: u16, key: &[u8], epoch: i32) -> Vec<u8> {
        let batch = OutBatch::of(&RawRecord { key: Some(key), ..RawRecord::default() });
        let header =
            BatchHeader { base_offset: offset, leader_epoch: epoch, producer_id, attributes, ..*batch.header() };
        format::seal(batch, header, Codec::None).unwrap().to_vec()
    }

    /// The offsets that are delivered, the next offset, and the epoch that a caller ends up with.
    fn read(bytes: Vec<u8>, aborted: Vec<Aborted>, from: i64) -> Result<(Vec<i64>, i64, Option<i32>)> {
        let mut next = from;
        let batches = Fetched::new(bytes.into(), aborted)?.take(&mut next, &mut None, CHUNK_BYTES)?;
        let offsets = batches.iter().flat_map(Batch::records).map(|record| record.unwrap().offset);
        Ok((offsets.collect(), next, batches.last().and_then(Batch::epoch)))
    }

    proptest! {
        /// Each step is a producer, and whether it writes (twice as likely), commits, aborts or writes plainly.
        #[test]
        fn only_committed_records_are_delivered(steps in vec((0..3usize, 0..5u8), 1..60), from in 0..60i64, cut in 0..60usize) {
            let (mut log, mut open, mut aborted, mut committed) = (Vec::new(), [const { Vec::new() }; 3], Vec::new(), Vec::new());
            let steps = Vec::from_iter(steps.into_iter().chain((0..3).map(|producer| (producer, 2))));
            for (offset, &(producer, action)) in (0..).zip(&steps) {
                let (attributes, key) = match action {
                    0 | 1 => { open[producer].push(offset); (TRANSACTIONAL, [0; 4]) }
                    2 => { committed.append(&mut open[producer]); (TRANSACTIONAL | CONTROL, [0, 0, 0, 1]) }
                    3 => {
                        aborted.extend(open[producer].drain(..).next().map(|first| (first, producer as i64)));
                        (TRANSACTIONAL | CONTROL, [0; 4])
                    }
                    _ => { committed.push(offset); (0, [0; 4]) }
                };
                log.extend(stored(offset, producer as i64, attributes, &key, offset as i32 / 4));
            }
            let end = steps.len() as i64;
            log.extend(&stored(end, 0, 0, b"cut off", 99)[..cut]);

            let from = from % end;
            committed.retain(|offset| *offset >= from);
            committed.sort();
            prop_assert_eq!(read(log, aborted, from).unwrap(), (committed, end, Some((end as i32 - 1) / 4)));
        }
    }

    #[test]
    fn a_damaged_or_ancient_batch_is_named() {
        for (at, byte, problem) in [(MAGIC_AT, 1, "before Kafka 0.11"), (11, 3, "malformed"), (66, b'x', "checksum")] {
            let mut bytes = stored(7, -1, 0, b"key", 0);
            bytes[at] = byte;
            let message = read(bytes, Vec::new(), 7).unwrap_err().to_string();
            assert!(message.contains("offset 7") && message.contains(problem), "{message}");
        }
    }
}
