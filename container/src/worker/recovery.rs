//! What a worker remembers when it goes back to its last commit, so that the next attempt gets further.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use grete_connector::system::{Holdup, HoldupKind};
use grete_core::{Error, Split, TaskId};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A service that has not failed for so long is back.
const OUTAGE_OVER: Duration = Duration::from_secs(30);

/// Limits the records in a transaction after one has failed, or while a quota makes commits slow.
#[derive(Default)]
pub(super) struct Stride {
    limit: Cell<Option<u64>>,
    /// The records since the last commit.
    taken: Cell<u64>,
}

impl Stride {
    pub fn is_limited(&self) -> bool {
        self.limit.get().is_some()
    }

    /// Counts records, and says whether a commit is due.
    pub fn take(&self, records: u64) -> bool {
        self.taken.update(|taken| taken + records);
        self.limit.get().is_some_and(|limit| self.taken.get() >= limit)
    }

    pub fn failed(&self) {
        self.limit.set(Some((self.taken.take() / 4).max(1)));
    }

    /// Gives the number of records that were committed.
    pub fn committed(&self, was_slow: bool) -> u64 {
        let taken = self.taken.take();
        if taken > 0 {
            let doubled = self.limit.get().filter(|limit| taken >= *limit).map(|limit| 2 * limit);
            self.limit.set(if was_slow { Some((taken / 2).max(1)) } else { doubled });
        }
        taken
    }
}

/// The failures of a service that tasks call.
#[derive(Default)]
pub(super) struct ServiceOutage(RefCell<Option<Failures>>);

struct Failures {
    first: Instant,
    last: Instant,
    pause: Duration,
    /// `None` once records have been committed since.
    cause: Option<Error>,
}

impl ServiceOutage {
    /// Gives the pause before the next attempt.
    pub fn failed(&self, error: Error) -> Duration {
        let now = Instant::now();
        let (first, pause) = match self.0.take().filter(|before| before.last.elapsed() < OUTAGE_OVER) {
            None => (now, SHORTEST_PAUSE),
            Some(before) if before.cause.is_some() => (before.first, before.pause * 2),
            Some(before) => (now, before.pause / 2),
        };
        let pause = pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.0.replace(Some(Failures { first, last: now, pause, cause: Some(error) }));
        pause
    }

    pub fn note_progress(&self) {
        self.0.borrow_mut().iter_mut().for_each(|failures| failures.cause = None);
    }

    pub fn holdup(&self) -> Option<Holdup> {
        let failures = self.0.borrow();
        let Failures { first, cause, .. } = failures.as_ref().filter(|it| it.last.elapsed() < OUTAGE_OVER)?;
        let error = cause.clone()?.context(format!("waiting for a service for {} s", first.elapsed().as_secs()));
        Some(Holdup { kind: HoldupKind::ServiceAway, error })
    }
}

/// Records whose calls have failed after they had had other effects. The next attempt passes them over.
#[derive(Default)]
pub(super) struct Condemned(RefCell<BTreeMap<(TaskId, Split, i64), Error>>);

impl Condemned {
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn add(&self, task: &TaskId, split: &Split, offset: i64, reason: Error) {
        self.0.borrow_mut().insert((task.clone(), split.clone(), offset), reason);
    }

    pub fn reason(&self, task: &TaskId, split: &Split, offset: i64) -> Option<Error> {
        self.0.borrow().get(&(task.clone(), split.clone(), offset)).cloned()
    }

    /// Forgets those that a task has committed its way past.
    pub fn forget_before(&self, task: &TaskId, split: &Split, next: i64) {
        self.0
            .borrow_mut()
            .retain(|(its_task, its_split, offset), _| (its_task, its_split) != (task, split) || *offset >= next);
    }
}
