//! How a worker commits: outputs, changelog writes and checkpoints in one transaction.

use std::time::Instant;

use grete_core::batch::{BATCH_BYTES, BatchBuilder, RawRecord};
use grete_core::stored::Stored;
use grete_core::{Result, now_ms};
use grete_plan::checkpoint::Checkpoint;
use grete_task::engine::{Hook, OutputsControl, StateControl};

use super::Session;
use crate::worker::readers::{Feeds, TaskKey};
use crate::worker::task::{Task, TaskState};
use crate::worker::writers::Writers;

impl Session<'_> {
    pub async fn commit(&mut self) -> Result<()> {
        self.commit_closing(&[]).await
    }

    /// Commits, as the last time for the tasks in these keys. Then all caches are clean, so it makes room in them.
    pub async fn commit_closing(&mut self, closing: &[TaskKey]) -> Result<()> {
        let started = Instant::now();
        let changed = self.settle_tasks(closing).await?;
        self.writers.out.finish_over(0);
        self.writers.write_full().await?;
        let mut partitions = self.writers.partitions_in_use();
        for key in &changed {
            let task = self.tasks.get_mut(key).expect("no task leaves during a commit");
            partitions += task.state.caches().filter(|cache| cache.is_dirty()).count();
            for replica in &mut task.replicas {
                replica.log_changes(&mut task.state, self.writers.log()).await?;
            }
        }
        if !changed.is_empty() {
            self.writers.flush().await?;
            self.write_checkpoints(&changed).await?;
        }
        if self.report_progress().await? || !changed.is_empty() {
            self.shared.storage.check()?;
            self.writers.commit().await?;
            self.shared.meter.borrow_mut().committed(started.elapsed());
            self.shared.slow_callback.take();
            let is_slow = self.writers.is_throttled() && started.elapsed() > self.shared.plan.transaction_timeout / 3;
            if self.shared.stride.committed(is_slow) > 0 {
                self.shared.service_outage.note_progress();
            }
        }
        changed.iter().try_for_each(|key| self.after_commit(*key))?;

        self.pace.committed(started, partitions);
        self.make_room()
    }

    /// Readies the tasks for a commit, and names those that need a checkpoint. One in which only time has passed does not.
    async fn settle_tasks(&mut self, closing: &[TaskKey]) -> Result<Vec<TaskKey>> {
        let mut changed = Vec::new();
        let deadline = Instant::now() + self.shared.tuning.commit_interval / 2;
        // Stages come after those that write to them.
        for stage in &self.shared.plan.graph.stages {
            self.empty_shortcuts(stage, deadline).await?;
            let is_active = |task: &Task| matches!(task.life, TaskState::Running | TaskState::Finishing);
            for (key, task) in self.tasks.iter_mut().filter(|(_, it)| std::ptr::eq(it.stage, stage) && is_active(it)) {
                let last = task.life == TaskState::Finishing || closing.binary_search(key).is_ok();
                if task.touched || last && !task.promises.is_empty() {
                    settle(task, &mut self.writers, last).await?;
                    for (index, input) in task.inputs.iter_mut().enumerate() {
                        self.readers.bookmark(*key, Feeds::Input(index), &mut input.position)?;
                    }
                    // What its flush did may have set timers.
                    self.ready.insert(*key);
                    changed.push(*key);
                    task.update_progress()?;
                } else if task.time_has_moved {
                    task.update_progress()?;
                }
            }
        }
        Ok(changed)
    }

    async fn write_checkpoints(&mut self, changed: &[TaskKey]) -> Result<()> {
        let mut batch = BatchBuilder::default();
        let timestamp = now_ms();
        for key in changed {
            let task = self.tasks.get_mut(key).expect("no task leaves during a commit");
            for replayed in std::mem::take(&mut task.replays.done) {
                self.checkpoints.delete(self.writers.log(), &replayed).await?;
            }
            let (key, value) = (Checkpoint::key(&task.id), checkpoint(task, &mut self.writers).to_stored()?);
            let record =
                RawRecord { timestamp, key: Some(key.as_bytes()), value: Some(&value), ..RawRecord::default() };
            if let Some(full) = batch.push(&record, BATCH_BYTES) {
                self.writers.log().write(self.checkpoints.split(), full).await?;
            }
        }
        match batch.finish() {
            Some(last) => self.writers.log().write(self.checkpoints.split(), last).await,
            None => Ok(()),
        }
    }

    fn after_commit(&mut self, key: TaskKey) -> Result<()> {
        let task = self.tasks.get_mut(&key).expect("no task leaves during a commit");
        task.note_commit();
        self.maintenance.committed(self.shared, task);
        self.shared.meter.borrow_mut().totals.records_late += std::mem::take(&mut task.scope.late_records);
        for input in task.inputs.iter().filter(|_| !self.shared.condemned.is_empty()) {
            self.shared.condemned.forget_before(&task.id, &input.split, input.position.offset);
        }
        task.touched = false;
        task.scope.wants_commit = false;
        task.scope.wants_stop = false;
        if task.life == TaskState::Finishing {
            task.life = TaskState::Finished;
            task.hook(&mut self.writers.out, Hook::Close)?;
            task.replicas.iter_mut().filter(|_| task.progress.ended).for_each(|replica| replica.discard());
            self.maintenance.report_soon();
        }
        Ok(())
    }
}

/// Waits for the task's calls and has it send what it has buffered.
async fn settle(task: &mut Task<'_>, writers: &mut Writers, last: bool) -> Result<()> {
    loop {
        while task.scope.calls.count() > 0 {
            if !task.scope.calls.has_reply() {
                task.scope.calls.finished.notified().await;
            }
            task.deliver_replies(&mut writers.out)?;
            writers.write_full().await?;
        }
        task.hook(&mut writers.out, Hook::Flush)?;
        writers.write_full().await?;
        if task.scope.calls.count() == 0 {
            break;
        }
    }
    if last {
        writers.out.finish_over(0);
        writers.write_full().await?;
        for output in &task.stage.outputs {
            if let Some((writer, split)) = writers.own_partition(&output.id, task.number) {
                writer.close(&split);
            }
        }
    }
    task.state.check_buffers()
}

/// The task's checkpoint, once its writes are flushed.
fn checkpoint(task: &mut Task<'_>, writers: &mut Writers) -> Checkpoint {
    for output in &task.stage.outputs {
        let promise = writers.own_partition(&output.id, task.number).and_then(|(writer, split)| writer.promise(&split));
        task.promises.extend(promise.map(|promise| (output.id.clone(), promise)));
    }
    Checkpoint {
        inputs: task.inputs.iter().map(|input| input.mark()).collect(),
        changelogs: task
            .replicas
            .iter_mut()
            .map(|replica| (replica.name.clone(), replica.mark(writers.log())))
            .collect(),
        missed_until: task.state.all_missed_until(),
        closed_until: task.state.all_closed_until(),
        promises: task.promises.clone(),
        scans: task.scope.scans.clone(),
        counts: task.counts(),
        progress: task.progress.clone(),
    }
}
