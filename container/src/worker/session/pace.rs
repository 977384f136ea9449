//! When a worker commits, and when it looks for input in between.

use std::time::{Duration, Instant};

use grete_core::settings::ReadUntil;

use super::Session;
use crate::worker::task::{Input, Task, TaskState};

/// A worker that has caught up commits early, but no more often than this.
const LEAST_SPACING: Duration = Duration::from_millis(25);
/// Each partition in a transaction costs the broker a marker. So beyond a few, each that the worker writes puts the next
/// early commit off.
const SPACING_PER_PARTITION: Duration = Duration::from_millis(5);
const FREE_PARTITIONS: usize = 5;
const MOST_SPACING: Duration = Duration::from_millis(400);
/// A sleep may last this much longer than it was asked to.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// What decides when the next commit is due.
#[derive(Default)]
pub struct Pace {
    /// When the first thing happened that is not committed.
    touched_at: Option<Instant>,
    rest: Option<Rest>,
    /// A task has asked for a commit.
    asked: bool,
    /// A task has finished, and the next stage is waiting to hear of it.
    finishing: bool,
    /// How long the worker has had nothing to do since the last commit.
    pub waited: Duration,
}

/// The time after a commit in which having caught up is no reason for another.
#[derive(Clone, Copy)]
struct Rest {
    from: Instant,
    /// Nobody sees a record's results before the commit, so until this time input is left to pile up for one fetch.
    fetch_at: Instant,
    until: Instant,
}

impl Pace {
    pub fn note(&mut self, task: &Task) {
        if task.touched || task.time_has_moved {
            self.touch();
        }
        self.asked |= task.scope.wants_commit || task.scope.wants_stop;
        self.finishing |= task.life == TaskState::Finishing;
    }

    /// Notes that there may be something to commit.
    pub fn touch(&mut self) {
        self.touched_at.get_or_insert_with(Instant::now);
    }

    pub fn is_clean(&self) -> bool {
        self.touched_at.is_none()
    }

    /// After a commit that began at that time, by a worker that writes so many partitions.
    pub(super) fn committed(&mut self, began: Instant, partitions: usize) {
        let now = Instant::now();
        let took = now - began;
        let markers = SPACING_PER_PARTITION * partitions.saturating_sub(FREE_PARTITIONS) as u32;
        let spacing = markers.clamp(LEAST_SPACING, MOST_SPACING).max(took);
        let worked = self.rest.map_or(spacing, |last| began.duration_since(last.from).saturating_sub(self.waited));
        // A commit has at least four round trips. Two are needed here, since the fetch that is under way goes stale.
        let catching_up = took / 2 + 2 * worked + TIMER_SLACK;
        let rest = Rest { from: now, fetch_at: now + spacing.saturating_sub(catching_up), until: now + spacing };
        *self = Self { rest: Some(rest), ..Self::default() };
    }
}

impl Session<'_> {
    /// Whether a commit cannot wait for the other tasks to have their turn.
    pub fn must_commit(&self) -> bool {
        let overdue = self.commit_overdue_at() < Instant::now();
        self.pace.asked || overdue || self.writers.is_full() || self.is_over_budget()
    }

    /// When work must give way to a commit.
    pub fn commit_overdue_at(&self) -> Instant {
        self.pace.touched_at.unwrap_or_else(Instant::now) + self.shared.tuning.commit_interval
    }

    /// When the next commit is due, if there is anything to commit.
    pub fn commit_due(&self) -> Option<Instant> {
        let latest = self.pace.touched_at? + self.shared.tuning.commit_interval;
        if !self.has_caught_up() {
            return Some(latest);
        }
        let rest = self.pace.rest.filter(|_| !self.pace.finishing).map(|rest| rest.until);
        Some(rest.or(self.pace.touched_at)?.min(latest))
    }

    /// Until when the worker need not look for input. A run that is on its way to an end has no time to lose.
    pub fn next_fetch(&self) -> Option<Instant> {
        let plan = &self.shared.plan;
        let is_endless = !plan.bounded && plan.read_until == ReadUntil::Stopped && !self.draining;
        let rest = self.pace.rest.filter(|_| is_endless)?;
        let fetch_at = rest.fetch_at.min(rest.from + self.shared.tuning.commit_interval / 2);
        let is_restoring = || self.tasks.values().any(|task| task.life == TaskState::Restoring);
        (Instant::now() < fetch_at && self.has_caught_up() && !is_restoring()).then_some(fetch_at)
    }

    fn has_caught_up(&self) -> bool {
        let is_behind = |task: &Task| task.life == TaskState::Running && task.inputs.iter().any(Input::is_behind);
        self.shared.manual_time.get().is_none() && self.ready.is_empty() && !self.tasks.values().any(is_behind)
    }
}
