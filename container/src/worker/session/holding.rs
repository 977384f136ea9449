//! Holds tasks back on a backlog, so that the next stages keep up and their state stays small. It changes no result.
//!
//! A task waits for a receiver that is catching up with the log, and for tasks that are far behind it in event time.
//! It waits only for those that move.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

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

impl Holding {
    /// After a task's turn.
    pub fn note(&mut self, task_key: TaskKey, task: &Task) {
        let Some(watermark) = task.scope.watermark.filter(|_| task.leads_time() && task.lag() > STRIDE) else {
            self.trails.remove(&task_key);
            return;
        };
        let stride = task.records / STRIDE;
        let new = || Trail { watermarks: [watermark; 3], stride, moved: Instant::now() };
        let trail = self.trails.entry(task_key).or_insert_with(new);
        if std::mem::replace(&mut trail.watermarks[0], watermark) != watermark {
            trail.moved = Instant::now();
        }
        if std::mem::replace(&mut trail.stride, stride) != stride {
            trail.watermarks = [watermark, watermark, trail.watermarks[1]];
        }
    }

    fn must_wait(&self, task_key: TaskKey, task: &Task) -> bool {
        let is_ahead = |trail: &Trail| self.slowest.is_some_and(|slowest| trail.watermarks[2] > slowest);
        self.trails.get(&task_key).is_some_and(is_ahead)
            || task.stage.outputs.iter().any(|output| self.congested.contains(&output.id))
    }

    /// Says whether a task must go without its turn.
    pub fn hold(&mut self, task_key: TaskKey, task: &Task) -> bool {
        let must_wait = self.must_wait(task_key, task);
        self.held.extend(must_wait.then_some(task_key));
        must_wait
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
        let now = Instant::now();
        let counts =
            |(task_key, trail): &(&TaskKey, &Trail)| holding.held.contains(task_key) || now < trail.moved + PATIENCE;
        let slowest = holding.trails.iter().filter(counts).map(|(_, trail)| trail.watermarks[0]).min();
        holding.slowest = slowest.filter(|_| self.shared.manual_time.get().is_none());
        for task_key in std::mem::take(&mut holding.held) {
            if self.tasks.get(&task_key).is_some_and(|task| !holding.hold(task_key, task)) {
                self.ready.insert(task_key);
            }
        }
    }
}
