//! The newest time that the job has read anywhere, and how far that lets a partition move without records.

use std::collections::VecDeque;

use super::{PartitionClock, Role, Rules};

/// The job's newest event time, as one worker has seen it grow.
#[derive(Clone, Debug)]
pub struct Front {
    rules: Rules,
    /// Each step, with the wall clock when it was first seen. At most the first is older than the idle time.
    steps: VecDeque<Step>,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    seen: i64,
    time: i64,
}

impl Front {
    /// A front of which nothing has been seen.
    pub fn new(rules: Rules) -> Self {
        Self { rules, steps: VecDeque::new() }
    }

    /// Notes the newest time that is known at a time by the wall clock.
    pub fn observe(&mut self, time: Option<i64>, now: i64) {
        if let Some(time) = time.filter(|time| self.steps.back().is_none_or(|last| last.time < *time)) {
            self.steps.push_back(Step { seen: now, time });
        }
        let cutoff = now.saturating_sub(self.rules.idle_after.unwrap_or(0));
        while self.steps.get(1).is_some_and(|second| second.seen <= cutoff) {
            self.steps.pop_front();
        }
    }

    /// How far a partition may be moved, if its leader confirms afterwards that nothing lies beyond what was read.
    pub fn target(&self, partition: &PartitionClock, now: i64) -> Option<i64> {
        let target = match partition.role() {
            Role::Follows => self.idle_target(now).max(self.steps.back().map(|step| step.time)),
            Role::Leads if partition.is_idle(&self.rules, now) => self.idle_target(now),
            _ => None,
        };
        target.filter(|target| partition.is_before(*target))
    }

    /// Where the front was one idle time ago. After a lull, every partition so has that long to bring its share.
    fn idle_target(&self, now: i64) -> Option<i64> {
        let cutoff = now.saturating_sub(self.rules.idle_after?);
        let step = self.steps.iter().rfind(|step| step.seen <= cutoff)?;
        let run_on = if self.rules.follows_clock { cutoff - step.seen } else { 0 };
        Some(step.time.saturating_add(run_on))
    }
}
