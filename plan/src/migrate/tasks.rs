//! What belongs to tasks themselves: their numbers and promises, their counters, and their progress.

use std::collections::{BTreeMap, BTreeSet};

use grete_core::{StreamName, TaskId};

use super::{Promise, Work};
use crate::StageModel;
use crate::checkpoint::Checkpoint;
use crate::graph::Stage;

impl<'a> Work<'a> {
    pub(super) fn carry_tasks(&mut self) {
        let mut numbers = BTreeMap::new();
        for old_stage in &self.old.model.stages {
            let heir = self.heir_of(&old_stage.name).and_then(|name| self.plan.graph.stage(name));
            for partition in 0..old_stage.tasks {
                self.carry_task(&TaskId { stage: old_stage.name.clone(), partition }, heir, &mut numbers);
            }
        }
        let mut next = self.old.model.next_task_number();
        for stage in &mut self.migration.after.model.stages {
            for (number, partition) in stage.numbers.iter_mut().zip(0..) {
                *number = numbers.get(&TaskId { stage: stage.name.clone(), partition }).copied().unwrap_or_else(|| {
                    next += 1;
                    next - 1
                });
            }
        }
        self.migration.after.model.numbers_used = next;

        let mut unchanged = BTreeSet::new();
        for stage in &self.plan.graph.stages {
            self.carry_watermarks(stage);
            self.set_time_back(stage);
            if self.carry_ending(stage, &unchanged) {
                unchanged.insert(stage.name.as_str());
            }
        }
    }

    fn carry_task(&mut self, task: &TaskId, heir: Option<&'a Stage>, numbers: &mut BTreeMap<TaskId, u32>) {
        let empty = Checkpoint::default();
        let checkpoint = self.old.checkpoints.get(task).unwrap_or(&empty);
        // A counter is the job's, whichever task holds a share of it.
        let holder = heir.unwrap_or(&self.plan.graph.stages[0]);
        let tasks = self.model().stage(&holder.name).expect("the new model has the stage").tasks;
        let counts = &mut self.checkpoint(&holder.name, task.partition % tasks).counts;
        for (name, count) in &checkpoint.counts {
            let sum = counts.entry(name.clone()).or_default();
            *sum = sum.saturating_add(*count);
        }
        // The outputs of the job that a savepoint was taken from are that job's.
        if self.circumstances.is_import {
            return;
        }

        let number = self.old.model.number_of(task);
        let successor = TaskId { stage: holder.name.as_str().into(), partition: task.partition };
        let writes_on = |id: &String| {
            holder.outputs.iter().any(|output| output.id == *id) && self.old_output(id) == self.plan.streams.get(id)
        };
        let goes_on = heir.is_some() && task.partition < tasks && !numbers.contains_key(&successor);
        // A delivery promises under its stage's name. That says which receipts are its own, and hides nothing.
        let delivers = checkpoint.promises.contains_key(&*task.stage);
        if goes_on && (delivers || checkpoint.promises.keys().all(writes_on)) {
            self.checkpoint(&holder.name, task.partition).promises = checkpoint.promises.clone();
            numbers.insert(successor, number);
            return;
        }
        for (id, promise) in checkpoint.promises.iter().filter(|_| !delivers) {
            match self.old_output(id).cloned() {
                Some(stream) => {
                    self.migration.promises.push(Promise { stream, task: number, promise: promise.clone() })
                }
                None if task.partition > 0 => {}
                None => self.abandon(
                    ("output", id),
                    "may have parts that are not published, and where it was is not recorded",
                    "run the job once with that output before you remove it",
                ),
            }
        }
    }

    /// Where an output was. Models of version 1 do not say, and it is taken to be where it is now.
    fn old_output(&self, id: &str) -> Option<&'a StreamName> {
        self.old.model.outputs.get(id).or(self.plan.streams.get(id))
    }

    /// No record that is still to come may be behind a task's watermark, so that of mixed heritage is the oldest.
    fn carry_watermarks(&mut self, stage: &Stage) {
        let sources = self.heritage.get(&stage.name).into_iter().flatten();
        let sources = Vec::from_iter(sources.filter_map(|name| self.old.model.stage(name)));
        let tasks = self.model().stage(&stage.name).expect("the new model has the stage").tasks;
        // Later stages keep their time when an input is rebound. What is late for them is best set aside here, as it came.
        let namesake = self.old.model.stage(&stage.name).filter(|_| sources.is_empty() && stage.stores.is_empty());
        let shared = sources.iter().copied().chain(namesake).map(|old| self.watermark_of(old)).min().flatten();
        for partition in 0..tasks {
            let own = match sources[..] {
                [only] if only.tasks == tasks && *only.name == *stage.name => {
                    self.old.checkpoints.get(&TaskId { stage: only.name.clone(), partition })
                }
                _ => None,
            };
            self.checkpoint(&stage.name, partition).progress.watermark =
                own.map_or(shared, |own| own.progress.watermark);
        }
    }

    /// The stages before it soon bring its time up again, after what they have sent meanwhile.
    fn set_time_back(&mut self, stage: &Stage) {
        let setback = self.setback(stage);
        let repartitions = stage.inputs.iter().filter(|input| input.stream.repartition);
        let streams = Vec::from_iter(repartitions.map(|input| self.model().streams[&input.stream.id].name.clone()));
        for partition in 0..self.model().stage(&stage.name).map_or(0, |stage| stage.tasks) {
            let Checkpoint { inputs, progress, .. } = self.checkpoint(&stage.name, partition);
            let marks = inputs.iter_mut().filter(|mark| streams.contains(&mark.stream));
            for time in marks.flat_map(|mark| &mut mark.time).chain(&mut progress.watermark) {
                *time = time.saturating_sub(setback);
            }
        }
    }

    /// A time that nothing which is still to come to an old stage is behind.
    fn watermark_of(&self, stage: &StageModel) -> Option<i64> {
        let is_emptied = |id: &String| {
            let is_read = self.circumstances.unread.as_ref().is_some_and(|unread| !unread.contains(id));
            is_read && self.old.model.streams.get(id).is_some_and(|stream| stream.is_repartition())
        };
        let watermarks = self.old_checkpoints(stage).map(|(_, checkpoint)| checkpoint.progress.watermark);
        // Each task's watermark is one that all its writers had reached.
        if stage.inputs.iter().all(is_emptied) { watermarks.max().flatten() } else { watermarks.min().flatten() }
    }

    /// Lets a stage's tasks stay ended, or go on ending, if neither they nor those before them have anything new to
    /// read. Says whether that is so.
    fn carry_ending(&mut self, stage: &Stage, unchanged: &BTreeSet<&str>) -> bool {
        let new = self.model().stage(&stage.name).expect("the new model has the stage");
        let Some(old) = self.old.model.stage(&stage.name).filter(|old| old.inputs == new.inputs) else { return false };
        let is_as_it_was = |id: &String| {
            let (then, now) = (&self.old.model.streams[id], &self.model().streams[id]);
            let mut writers = self.plan.graph.writers(id);
            let is_fed_as_it_was = writers.all(|writer| writer.name == stage.name || unchanged.contains(&*writer.name));
            is_fed_as_it_was && (now.is_repartition() || (&then.name, then.partitions) == (&now.name, now.partitions))
        };
        if !new.inputs.iter().all(is_as_it_was) {
            return false;
        }
        if old.tasks == new.tasks {
            for (partition, old) in self.old_checkpoints(old) {
                let checkpoint = self.checkpoint(&stage.name, partition);
                checkpoint.scans = old.scans.clone();
                checkpoint.progress.ended = old.progress.ended;
                checkpoint.progress.busy_until = old.progress.busy_until;
            }
        }
        true
    }
}
