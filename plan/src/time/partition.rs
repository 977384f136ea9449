//! The event time of one partition that a task reads, and the watermark of several.

use std::collections::{BTreeMap, VecDeque};

use super::{Over, Progress, Rules, oldest_live};

/// Beyond so many steps that wait for their offsets, a new one replaces the last. That only delays the watermark.
const MOST_PENDING: usize = 256;

/// What a partition has to do with its task's watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Nothing.
    Untimed,
    /// Its records move it.
    Leads,
    /// It ends, and holds the watermark back until then, so that its records may come in any order.
    Ends,
    /// It is a table, which holds the watermark back only while it has changes to read.
    Follows,
    /// It belongs to a repartition stream, and has the watermark of the tasks that write it.
    Relays,
}

/// How far one partition has got in event time.
#[derive(Clone, Debug)]
pub struct PartitionClock {
    role: Role,
    /// The newest sound time among its records; in a repartition stream, its writers' watermark.
    time: Option<i64>,
    /// How far it has been moved without records.
    floor: Option<i64>,
    /// When it last had records, by the wall clock.
    quiet_since: i64,
    /// Progress that will hold once the partition has been read up to an offset.
    pending: VecDeque<(i64, Progress)>,
    reached: Progress,
    /// By writing task, the watermark that it has announced among its records.
    announced: BTreeMap<u32, i64>,
}

impl PartitionClock {
    /// A clock that goes on from a stored time. `now` is the wall clock.
    pub fn new(role: Role, time: Option<i64>, now: i64) -> Self {
        Self {
            role,
            time,
            floor: None,
            quiet_since: now,
            pending: VecDeque::new(),
            reached: Progress::default(),
            announced: BTreeMap::new(),
        }
    }

    /// What it has to do with the watermark.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The time that data has moved it to, which is what a checkpoint keeps.
    pub fn time(&self) -> Option<i64> {
        self.time
    }

    /// Notes that it had records at a time by the wall clock, and the newest sound time among them.
    pub fn advance(&mut self, time: Option<i64>, now: i64) {
        self.time = self.time.max(time);
        self.quiet_since = now;
    }

    /// For how many milliseconds it has had no records.
    pub fn quiet_for(&self, now: i64) -> i64 {
        now.saturating_sub(self.quiet_since).max(0)
    }

    /// Whether it has been quiet for as long as the job is willing to wait.
    pub fn is_idle(&self, rules: &Rules, now: i64) -> bool {
        rules.idle_after.is_some_and(|idle_after| self.quiet_for(now) >= idle_after)
    }

    /// Whether moving it to a time would change anything.
    pub fn is_before(&self, time: i64) -> bool {
        let promised = self.pending.back().and_then(|(_, progress)| progress.watermark);
        self.time.max(self.floor).max(promised) < Some(time)
    }

    /// Whether it has not been told of this progress yet.
    pub fn is_news(&self, progress: &Progress) -> bool {
        progress != self.pending.back().map_or(&self.reached, |(_, last)| last)
    }

    /// Notes progress that will hold once the partition has been [read up to](Self::reach) an offset.
    pub fn expect(&mut self, offset: i64, progress: Progress) {
        let last = self.pending.back().map(|(last, _)| *last);
        let offset = offset.max(last.unwrap_or(offset));
        if last == Some(offset) || self.pending.len() == MOST_PENDING {
            self.pending.pop_back();
        }
        self.pending.push_back((offset, progress));
    }

    /// Notes that all records before an offset are processed. Gives the progress that holds now, if it is new.
    pub fn reach(&mut self, offset: i64) -> Option<&Progress> {
        let due = self.pending.partition_point(|(needed, _)| *needed <= offset);
        (_, self.reached) = self.pending.drain(..due).next_back()?;
        let moved = if self.role == Role::Relays { &mut self.time } else { &mut self.floor };
        *moved = (*moved).max(self.reached.watermark);
        Some(&self.reached)
    }

    /// Takes in a watermark that one of so many writing tasks has announced among its records.
    pub fn hear(&mut self, task: u32, watermark: i64, writers: usize) {
        self.announced.insert(task, watermark);
        if self.announced.len() == writers && self.role == Role::Relays {
            self.time = self.time.max(self.announced.values().copied().min());
        }
    }

    /// What it adds to the [front](super::Front).
    pub fn newest(&self, over: Option<Over>) -> Option<i64> {
        self.time.filter(|_| self.role == Role::Leads || self.role == Role::Ends && over == Some(Over::Ended))
    }
}

/// The event time that all of a task's partitions have reached, each given with whether it is over.
pub fn watermark<'a>(partitions: impl Iterator<Item = (&'a PartitionClock, Option<Over>)> + Clone) -> Option<i64> {
    oldest_live(partitions.filter(|(clock, _)| clock.role != Role::Untimed).map(|(clock, over)| {
        let ended = over == Some(Over::Ended);
        (clock.time.max(clock.floor).filter(|_| ended || clock.role != Role::Ends), ended)
    }))
}
