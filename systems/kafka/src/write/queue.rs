//! One partition's batches, from being numbered until they are acknowledged.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use grete_connector::refusals;
use grete_core::batch::{BatchHeader, OutBatch};
use grete_core::{Result, Split};
use uuid::Uuid;

use super::producer::Producer;
use crate::cluster::Node;
use crate::cluster::metadata::Route;
use crate::compression::Codec;
use crate::format::{self, TRANSACTIONAL};
use crate::retention::Shelter;

/// Far less than the day for which a broker remembers a producer.
const SURELY_REMEMBERED: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Queue {
    /// It changes only while nothing is in flight. `None` until the metadata is refreshed.
    pub leader: Option<Node>,
    /// Whether the coordinator has been told that the open transaction writes here.
    pub added: bool,
    /// The number of the last transaction that wrote here.
    pub written_in: u64,
    pub end_offset: Option<i64>,
    /// The leader's epoch at a time before the open transaction wrote here.
    pub leader_epoch: Option<i32>,
    pub shelter: Shelter,
    topic_id: Uuid,
    /// Sealed batches and their record counts, the oldest first. They are sent again byte for byte.
    queue: VecDeque<(Bytes, i32)>,
    in_flight: usize,
    /// Whether a batch has failed, which makes the answers to those behind it meaningless.
    failed: bool,
    sequence: i32,
    acknowledged_at: Option<Instant>,
}

impl Queue {
    /// Gives the size of the batch as it is sent.
    pub fn push(&mut self, batch: OutBatch, producer: &Producer, codec: Codec) -> Result<usize> {
        let header = BatchHeader {
            attributes: if producer.transactional_id().is_some() { TRANSACTIONAL } else { 0 },
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            base_sequence: if producer.id < 0 { -1 } else { self.sequence },
            ..*batch.header()
        };
        self.sequence = self.sequence.wrapping_add(header.records) & i32::MAX;
        let sealed = format::seal(batch, header, codec)?;
        Ok(self.queue.push_back_mut((sealed, header.records)).0.len())
    }

    pub fn follow(&mut self, split: &Split, route: &Route) -> Result<()> {
        if !self.topic_id.is_nil() && self.topic_id != route.topic.id {
            return Err(refusals::recreated(split));
        }
        (self.leader, self.topic_id) = (Some(route.leader.node), route.topic.id);
        self.leader_epoch.get_or_insert(route.leader.epoch);
        Ok(())
    }

    pub fn has_unsent(&self) -> bool {
        self.in_flight < self.queue.len()
    }

    /// Whether the broker has yet to take the first of its batches, since it started or failed.
    pub fn is_retrying(&self) -> bool {
        self.acknowledged_at.is_none() && !self.queue.is_empty()
    }

    /// The next batch to send, if the window has room.
    ///
    /// A broker that does not know the producer takes any sequence as the first, so that the second batch could get
    /// ahead of the first for good. Until it has acknowledged one, and without sequences, the window is one.
    pub fn send(&mut self, window: usize, now: Instant) -> Option<Bytes> {
        let known = self.acknowledged_at.is_some_and(|at| now.duration_since(at) < SURELY_REMEMBERED);
        let (batch, _) = self.queue.get(self.in_flight).filter(|_| self.in_flight < if known { window } else { 1 })?;
        self.in_flight += 1;
        Some(batch.clone())
    }

    /// Takes the answer to the oldest batch in flight, and gives the bytes that it frees.
    pub fn answer(&mut self, base_offset: Result<i64>, now: Instant) -> Result<usize> {
        if self.failed {
            return Ok(0);
        }
        let base_offset = base_offset.inspect_err(|_| self.failed = true)?;
        let Some((batch, records)) = self.queue.pop_front() else { return Ok(0) };
        (self.in_flight, self.acknowledged_at) = (self.in_flight - 1, Some(now));
        self.end_offset = (base_offset >= 0).then(|| base_offset.saturating_add(records.into()));
        Ok(batch.len())
    }

    /// With nothing in flight any more: starts again from the oldest batch, if one has failed.
    pub fn rewind(&mut self) {
        if std::mem::take(&mut self.failed) {
            (self.in_flight, self.leader, self.acknowledged_at) = (0, None, None);
        }
    }

    /// A transaction has ended. Sequences start again with each epoch.
    pub fn end_transaction(&mut self, new_id: bool, new_epoch: bool) {
        self.added = false;
        if new_id || new_epoch {
            self.sequence = 0;
        }
        if new_id {
            self.acknowledged_at = None;
        }
    }
}
