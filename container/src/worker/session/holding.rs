//! Holds tasks back on a backlog, so that the next stages keep up and their state stays small. It changes no result.
//!
//! A task waits for a receiver that is catching up with the log, and for tasks that are far behind it in event time.
//! It waits only for those that move.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use grete_plan::graph;

use super::Session;
use crate::worker::readers::TaskKey;
use crate::worker::task::Task;

pub const PATIENCE: Duration = Duration::from_millis(100);
/// A task may be one to two times so many records ahead of the slowest. One that lags by fewer never waits.
const STRIDE: u64 = 8192;

#[derive(Default)]
pub struct Holding {
    /// The streams whose writers must wait.
    pub congested: BTreeSet<String>,
    /// Tasks that have work, and are not ready only because they are held back.
    held: BTreeSet<TaskKey>,
    /// Of the tasks on a backlog whose watermarks the next stages wait for.
    trails: BTreeMap<TaskKey, Trail>,
    slowest: Option<i64>,
}

/// A task's watermarks: now, at the beginning of its stride, and at that of the stride before.
struct Trail {
    watermarks: [i64; 3],
    stride: u64,
    moved: Instant,
}

/// How far a task on a backlog has come.
#[derive(Clone, Copy)]
pub struct Reached {
    watermark: i64,
    records: u64,
}

impl Reached {
    /// Nothing, unless the next stages wait for its watermark and it is far behind its input.
    pub fn by(task: &Task) -> Option<Self> {
        let watermark = task.scope.watermark.filter(|_| task.leads_time() && task.lag() > STRIDE)?;
        Some(Self { watermark, records: task.records })
    }
}

impl Holding {
    /// After a task's turn.
    pub fn note(&mut self, task_key: TaskKey, reached: Option<Reached>) {
        let Some(Reached { watermark, records }) = reached else {
            self.trails.remove(&task_key);
            return;
        };
        let stride = records / STRIDE;
        let new = || Trail { watermarks: [watermark; 3], stride, moved: Instant::now() };
        let trail = self.trails.entry(task_key).or_insert_with(new);
        if std::mem::replace(&mut trail.watermarks[0], watermark) != watermark {
            trail.moved = Instant::now();
        }
        if std::mem::replace(&mut trail.stride, stride) != stride {
            trail.watermarks = [watermark, watermark, trail.watermarks[1]];
        }
    }

    /// Says whether a task must go without its turn.
    pub fn hold(&mut self, task_key: TaskKey, outputs: &[graph::Stream]) -> bool {
        let is_ahead = |trail: &Trail| self.slowest.is_some_and(|slowest| trail.watermarks[2] > slowest);
        let must_wait = self.trails.get(&task_key).is_some_and(is_ahead)
            || outputs.iter().any(|output| self.congested.contains(&output.id));
        self.held.extend(must_wait.then_some(task_key));
        must_wait
    }

    /// The least watermark among the tasks that move, or would if they were let.
    fn least_watermark(&self, now: Instant) -> Option<i64> {
        let moving = self.trails.iter().filter(|(key, trail)| self.held.contains(key) || now < trail.moved + PATIENCE);
        moving.map(|(_, trail)| trail.watermarks[0]).min()
    }

    /// When to look again whether those that are waited for still move.
    pub fn due(&self) -> Option<Instant> {
        (!self.held.is_empty()).then(|| Instant::now() + PATIENCE)
    }
}

impl Session<'_> {
    /// After a round of turns: readies the tasks that need wait no longer.
    pub fn stop_holding(&mut self) {
        let holding = &mut self.holding;
        holding.trails.retain(|task_key, _| self.tasks.contains_key(task_key));
        holding.slowest = holding.least_watermark(Instant::now()).filter(|_| self.shared.manual_time.get().is_none());
        for task_key in std::mem::take(&mut holding.held) {
            if self.tasks.get(&task_key).is_some_and(|task| !holding.hold(task_key, &task.stage.outputs)) {
                self.ready.insert(task_key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has a task read up to so many strides, in each of which time moves on by 10.
    fn read(holding: &mut Holding, task_key: TaskKey, strides: u64) {
        holding.note(task_key, Some(Reached { watermark: 10 * strides as i64, records: strides * STRIDE }));
    }

    /// Task 1 is two strides ahead of task 0. Gives a time at which both have only just moved.
    fn two_tasks() -> (Holding, Instant) {
        let (mut holding, began) = (Holding::default(), Instant::now());
        [(0, 0), (1, 0), (1, 1), (1, 2)].into_iter().for_each(|(key, strides)| read(&mut holding, key, strides));
        holding.slowest = holding.least_watermark(began);
        (holding, began)
    }

    #[test]
    fn a_task_that_is_ahead_waits_until_the_slowest_has_come_near() {
        let (mut holding, began) = two_tasks();
        assert_eq!([0, 1].map(|task_key| holding.hold(task_key, &[])), [false, true]);
        read(&mut holding, 0, 1);
        holding.slowest = holding.least_watermark(began);
        assert!(!holding.hold(1, &[]));
    }

    #[test]
    fn nobody_waits_for_a_task_that_stands_still_or_has_caught_up() {
        let (mut holding, began) = two_tasks();
        assert!(holding.hold(1, &[]));
        assert_eq!(holding.least_watermark(Instant::now() + PATIENCE), Some(20));
        holding.note(0, None);
        assert_eq!(holding.least_watermark(began), Some(20));
    }
}
