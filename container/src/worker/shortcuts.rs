//! Records for a task on the same worker need not go through the log: sender and receiver commit together.
//!
//! A batch for such a partition of a repartition stream waits here. The receiver takes it once it has read all that the
//! worker's tasks have ever logged there, so each sender's records keep their order. What still waits at the commit is
//! logged after all. Nothing about a shortcut is stored.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use grete_core::batch::{Batch, OutBatch};

/// A lane and a partition.
pub type Place = (usize, u32);

/// Offsets in a log are never negative.
const NOWHERE: i64 = i64::MIN;

/// Whether a batch has taken a shortcut.
pub fn is_taken(batch: &Batch) -> bool {
    batch.next_offset() < 0
}

#[derive(Default)]
pub struct Shortcuts {
    /// For each partition that has one, the offset up to which its receiver must first read the log.
    logged_until: BTreeMap<Place, i64>,
    waiting: BTreeMap<Place, VecDeque<Batch>>,
    bytes: usize,
    most_bytes: usize,
}

impl Shortcuts {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_bytes, ..Self::default() }
    }

    /// Between commits: names the partitions that have one from now on, each with its end.
    pub fn lay(&mut self, ends: BTreeMap<Place, i64>) {
        assert!(self.waiting.is_empty(), "a commit leaves nothing waiting");
        self.logged_until = ends;
    }

    pub fn close(&mut self, place: Place) {
        assert!(!self.waiting.contains_key(&place), "a commit leaves nothing waiting");
        self.logged_until.remove(&place);
    }

    /// Notes where a partition ends now that the worker has logged records in it.
    pub fn note_end(&mut self, place: Place, end: i64) {
        self.logged_until.entry(place).and_modify(|known| *known = end.max(*known));
    }

    /// Whether a batch may wait, given that nothing has been logged in its partition since the last commit.
    pub fn has_room(&self, place: Place) -> bool {
        self.bytes < self.most_bytes && self.logged_until.contains_key(&place)
    }

    pub fn push(&mut self, place: Place, batch: OutBatch) {
        let batch = batch.into_batch(NOWHERE);
        self.bytes += batch.bytes();
        self.waiting.entry(place).or_default().push_back(batch);
    }

    /// Where batches wait.
    pub fn places(&self) -> BTreeSet<Place> {
        self.waiting.keys().copied().collect()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether a receiver that has read the log up to an offset may take what waits.
    pub fn is_open(&self, place: Place, offset: i64) -> bool {
        self.logged_until.get(&place).is_some_and(|end| offset >= *end)
    }

    pub fn pop(&mut self, place: Place) -> Option<Batch> {
        let queue = self.waiting.get_mut(&place)?;
        let batch = queue.pop_front()?;
        if queue.is_empty() {
            self.waiting.remove(&place);
        }
        self.bytes -= batch.bytes();
        Some(batch)
    }

    /// Takes back what is left of the last batch.
    pub fn put_back(&mut self, place: Place, rest: Batch) {
        self.bytes += rest.bytes();
        self.waiting.entry(place).or_default().push_front(rest);
    }
}
