//! Has tasks take what waits at their [shortcuts](crate::worker::shortcuts).

use std::collections::BTreeMap;
use std::time::Instant;

use grete_core::settings::OnError;
use grete_core::{Result, ResultExt};
use grete_plan::graph;
use grete_task::engine::OutputsControl;

use super::Session;
use super::holding::PATIENCE;
use crate::worker::readers::TaskKey;
use crate::worker::shortcuts::Place;
use crate::worker::task::{Input, Next, Task, TaskState};

pub type Receivers = BTreeMap<Place, Receiver>;

pub struct Receiver {
    task_key: TaskKey,
    input: usize,
    /// Whether all its senders are on this worker, so that they alone can put it behind.
    has_all_senders: bool,
    /// How far it had read the log when last seen, and since when.
    seen: (i64, Instant),
}

/// Bad records are known by their offsets, and rounds and bootstraps go by the log's ends.
fn may_have_shortcut(task: &Task, input: &Input) -> bool {
    let graph::Input { stream, bootstrap, .. } = &input.declaration;
    let is_plain = !bootstrap && !task.stage.has_feedback() && !task.stage.delivers && input.on_error == OnError::Stop;
    stream.repartition && is_plain && input.flow.over.is_none() && input.until.is_none()
}

impl Session<'_> {
    /// After the worker has taken on tasks, whose earlier owners may have logged records for those that it has.
    pub async fn lay_shortcuts(&mut self) -> Result<()> {
        let graph = &self.shared.plan.graph;
        let mut active = BTreeMap::<&str, usize>::new();
        for task in self.tasks.values().filter(|task| task.life != TaskState::Standby) {
            *active.entry(&task.id.stage).or_default() += 1;
        }
        let mut splits = BTreeMap::new();
        self.receivers = Receivers::default();
        for (task_key, task) in self.tasks.iter().filter(|_| self.shared.tuning.takes_shortcuts) {
            for (index, input) in task.inputs.iter().enumerate().filter(|(_, input)| may_have_shortcut(task, input)) {
                let id = &input.declaration.stream.id;
                let senders: usize = graph.writers(id).filter_map(|stage| active.get(&*stage.name)).sum();
                let readers = graph.stages.iter().flat_map(|stage| &stage.inputs).filter(|it| it.stream.id == *id);
                let Some(lane) = self.writers.lane_of(id).filter(|_| senders > 0 && readers.count() == 1) else {
                    continue;
                };
                let place = (lane, input.split.partition);
                let seen = (input.position.offset, Instant::now());
                let receiver =
                    Receiver { task_key: *task_key, input: index, has_all_senders: senders == input.writers, seen };
                assert!(self.receivers.insert(place, receiver).is_none(), "a partition has one reader");
                splits.insert(place, input.split.clone());
            }
        }
        let ends = self.ends_of(&Vec::from_iter(splits.values().cloned())).await;
        let ends = ends.context(|| "cannot find the ends of the repartition streams")?;
        self.writers.shortcuts.lay(splits.into_keys().zip(ends).collect());
        Ok(())
    }

    /// After the commit with which a task leaves.
    pub fn close_shortcuts(&mut self, task_key: TaskKey) {
        let closed = self.receivers.extract_if(.., |_, receiver| receiver.task_key == task_key);
        closed.for_each(|(place, _)| self.writers.shortcuts.close(place));
    }

    /// Between commits: has all tasks take what waits for them, and then what that sends on.
    pub async fn take_shortcuts(&mut self) -> Result<()> {
        // No batch may come to a place while its receiver has one in hand.
        self.writers.write_full().await?;
        let deadline = self.commit_overdue_at();
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for place in self.writers.shortcuts.places() {
                has_moved |= self.take_waiting(place, deadline).await?;
            }
        }
        self.holding.congested.clear();
        for place in self.writers.shortcuts.places() {
            let receiver = self.receivers.get_mut(&place).expect("a shortcut has a receiver");
            let input = &self.tasks[&receiver.task_key].inputs[receiver.input];
            if receiver.seen.0 != input.position.offset {
                receiver.seen = (input.position.offset, Instant::now());
            }
            let is_catching_up = receiver.seen.1.elapsed() < PATIENCE && self.shared.manual_time.get().is_none();
            if receiver.has_all_senders && is_catching_up {
                self.holding.congested.insert(input.declaration.stream.id.clone());
            }
        }
        Ok(())
    }

    /// In a commit, once the stages before it have flushed: has a stage take what it can in time, and logs the rest.
    pub async fn empty_shortcuts(&mut self, stage: &graph::Stage, deadline: Instant) -> Result<()> {
        for input in stage.inputs.iter().filter(|input| input.stream.repartition) {
            let Some(lane) = self.writers.lane_of(&input.stream.id) else { continue };
            self.writers.out.finish_lane(lane, |_| true);
            self.writers.write_full().await?;
            for place in self.writers.shortcuts.places().into_iter().filter(|place| place.0 == lane) {
                self.take_waiting(place, deadline).await?;
                self.writers.log_waiting(place).await?;
            }
        }
        self.holding.congested.clear();
        Ok(())
    }

    /// Says whether the receiver has taken a whole batch.
    async fn take_waiting(&mut self, place: Place, deadline: Instant) -> Result<bool> {
        let Receiver { task_key, input, .. } = self.receivers[&place];
        let mut has_taken = false;
        // A careful or a limited worker counts and names records by the log.
        while !self.shared.is_careful()
            && !self.shared.stride.is_limited()
            && !self.is_over_budget()
            && !self.writers.is_full()
            && Instant::now() < deadline
        {
            let task = self.tasks.get_mut(&task_key).expect("a task leaves with its shortcuts");
            let is_open = self.writers.shortcuts.is_open(place, task.inputs[input].position.offset);
            if !is_open || task.life != TaskState::Running || task.scope.wants_commit {
                break;
            }
            let Some(batch) = self.writers.shortcuts.pop(place) else { break };
            task.inputs[input].lend(batch);
            let next = self.give_turn(task_key).await?;
            match self.tasks.get_mut(&task_key).and_then(|task| task.inputs[input].take_back()) {
                Some(rest) => self.writers.shortcuts.put_back(place, rest),
                None => {
                    has_taken = true;
                    self.ready.extend((next == Next::Again).then_some(task_key));
                    continue;
                }
            }
            // Its fetching may have been paused for the batch.
            self.ready.insert(task_key);
            if next != Next::Again {
                break;
            }
        }
        Ok(has_taken)
    }
}
