//! A worker's loop between two recoveries: take input, step tasks, write, commit.

mod assignment;
mod commit;
mod delivery;
mod holding;
mod maintenance;
mod pace;
mod receivers;
mod relay;
mod silence;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use grete_connector::Compacted;
use grete_connector::system::Chunk;
use grete_control::messages::{Mode, Orders};
use grete_control::{PendingQuery, QueryAnswer};
use grete_core::query::Findings;
use grete_core::{Owner, Result};
use grete_plan::JobModel;
use grete_plan::time::Over;
use grete_task::engine::{OutputsControl, tick};

use self::delivery::Deliveries;
pub use self::delivery::last_receipt;
use self::holding::{Holding, Reached};
use self::maintenance::Maintenance;
use self::pace::Pace;
use self::receivers::Receivers;
use self::relay::{PROGRESS, Relay};
use self::silence::Silence;
use crate::worker::readers::{Feeds, Readers, TaskKey};
use crate::worker::shared::Shared;
use crate::worker::task::{Next, Task, TaskState};
use crate::worker::writers::Writers;

/// How much is taken from the readers before tasks get to work on it.
const INTAKE_BYTES: usize = 1 << 20;
const INTAKE_CHUNKS: usize = 1024;
/// An input that holds more than this is not fetched until its task has caught up.
const QUEUE_BYTES: usize = 2 << 20;

pub struct Session<'w> {
    pub shared: &'w Shared,
    pub owner: Owner,
    pub model: Arc<JobModel>,
    pub coordinator: Compacted,
    pub checkpoints: Compacted,
    pub readers: Readers,
    pub writers: Writers,
    pub receivers: Receivers,
    pub holding: Holding,
    pub relay: Relay,
    pub silence: Silence,
    pub deliveries: Deliveries,
    pub tasks: BTreeMap<TaskKey, Task<'w>>,
    pub task_keys_used: TaskKey,
    /// The tasks that may have something to do.
    pub ready: BTreeSet<TaskKey>,
    pub pace: Pace,
    pub maintenance: Maintenance,
    pub draining: bool,
    /// No task has a timer or the like before this time.
    pub wake_at: Option<i64>,
    /// The memory that all stores' caches take.
    pub cache_bytes: usize,
}

impl<'w> Session<'w> {
    /// A session without tasks. Opening it ends the owner's earlier transaction.
    pub async fn open(shared: &'w Shared, orders: &Orders) -> Result<Self> {
        grete_control::discovery::keep_listings(&orders.model, &shared.systems)?;
        let mut readers = Readers::default();
        Ok(Self {
            shared,
            owner: orders.owner.clone(),
            model: orders.model.clone(),
            writers: Writers::open(shared, &orders.owner, &orders.model).await?,
            coordinator: Compacted::new(shared.log.clone(), &shared.plan.coordinator_stream()),
            checkpoints: Compacted::new(shared.log.clone(), &shared.plan.checkpoint_stream()),
            relay: Relay::open(shared, &orders.model, &orders.owner.run, &mut readers).await?,
            receivers: Receivers::default(),
            holding: Holding::default(),
            silence: Silence::new(shared),
            deliveries: Deliveries::default(),
            readers,
            tasks: BTreeMap::new(),
            task_keys_used: 0,
            ready: BTreeSet::new(),
            pace: Pace::default(),
            maintenance: Maintenance::default(),
            draining: false,
            wake_at: None,
            cache_bytes: 0,
        })
    }

    pub fn is_for(&self, model: &Arc<JobModel>) -> bool {
        self.model == *model
    }

    pub async fn obey(&mut self, orders: &Orders) -> Result<()> {
        self.shared.careful.set(orders.careful);
        self.draining = orders.mode == Mode::Drain;
        self.follow_assignment(orders).await?;
        if orders.mode == Mode::Pause {
            self.commit().await?;
        }
        self.ready.extend(self.tasks.keys());
        self.report(|report| report.obeyed = Some(orders.version));
        Ok(())
    }

    /// Commits and lets go of all tasks.
    pub async fn close(mut self) -> Result<()> {
        let last = self.tasks.values().map(Task::report).collect();
        self.release(self.tasks.keys().copied().collect()).await?;
        self.finish_maintenance().await;
        self.report(|report| report.tasks = last);
        Ok(())
    }

    /// Commits, so that all that the stores hold is committed, and searches them.
    pub async fn look_up(&mut self, PendingQuery { id, query }: PendingQuery) -> Result<QueryAnswer> {
        self.commit().await?;
        let (mut tasks, mut findings) = (Vec::new(), Ok(Findings::default()));
        for task in self.tasks.values_mut() {
            let Some(found) = task.search(&query) else { continue };
            tasks.push(task.id.partition);
            findings = findings.and_then(|earlier| earlier.merge(found?, &query));
        }
        Ok(QueryAnswer { id, tasks, findings })
    }

    /// Gives each ready task a turn, then commits and tidies up if that is due.
    pub async fn work(&mut self) -> Result<()> {
        self.relay_progress().await?;
        self.attend_to_deliveries().await?;
        self.attend_to_silence().await?;
        if self.wake_at.take_if(|time| *time <= self.shared.now()).is_some() {
            self.ready.extend(self.tasks.keys());
        }
        self.take_shortcuts().await?;
        for task_key in self.ready.clone() {
            self.give_turn(task_key).await?;
            self.take_shortcuts().await?;
            if self.must_commit() {
                self.commit().await?;
            }
        }
        if self.commit_due().is_some_and(|due| due <= Instant::now()) {
            self.commit().await?;
        }
        self.keep_up().await?;
        self.stop_holding();
        Ok(())
    }

    async fn give_turn(&mut self, task_key: TaskKey) -> Result<Next> {
        let share = (4 * QUEUE_BYTES / self.tasks.len().max(1)).min(QUEUE_BYTES);
        let Some(task) = self.tasks.get_mut(&task_key) else {
            self.ready.remove(&task_key);
            return Ok(Next::Wait(None));
        };
        if self.draining {
            // A bootstrap goes on, because what is left in the repartition streams needs all of it.
            let stoppable = |input: &&mut crate::worker::task::Input| {
                (!input.declaration.stream.repartition || input.declaration.feedback) && !input.is_bootstrapping()
            };
            task.inputs.iter_mut().filter(stoppable).for_each(|input| input.stop(Over::Drained));
        }
        if self.holding.hold(task_key, &task.stage.outputs) {
            self.ready.remove(&task_key);
            return steer_readers(&mut self.readers, task_key, task, share).map(|()| Next::Wait(None));
        }
        let (started, cache_before) = (tick(), task.cache_bytes());
        let waiting = self.writers.shortcuts.bytes();
        let next = loop {
            let next = task.work(&mut self.writers.out)?;
            if std::mem::take(&mut task.has_announced) {
                self.writers.finish_shortcut_batches(task.stage);
            }
            self.writers.write_full().await?;
            let grown = task.cache_bytes() > cache_before + INTAKE_BYTES || self.writers.shortcuts.bytes() > waiting;
            if next != Next::Again || grown || task.scope.wants_commit || self.writers.is_full() || tick() != started {
                break next;
            }
        };
        self.cache_bytes = self.cache_bytes + task.cache_bytes() - cache_before;
        self.pace.note(task);
        self.holding.note(task_key, Reached::by(task));

        if let Next::Wait(until) = next {
            self.ready.remove(&task_key);
            self.wake_at = self.wake_at.into_iter().chain(until).min();
        }
        steer_readers(&mut self.readers, task_key, task, if next == Next::Again { QUEUE_BYTES } else { 0 })?;
        Ok(next)
    }

    /// Takes what the readers have. With nothing to do it first waits for input, a deadline or the `interruption`.
    pub async fn take_input(&mut self, interruption: impl Future<Output = ()>) -> Result<()> {
        self.writers.out.finish_over(self.shared.tuning.open_batch_bytes);
        self.writers.write_full().await?;
        // Connections and calls advance only while this task yields.
        tokio::task::yield_now().await;
        let mut replied = self.shared.call_finished.notified().now_or_never().is_some();
        let mut first = None;
        if self.ready.is_empty() && !replied {
            let since = Instant::now();
            let next_fetch = self.next_fetch();
            let deadline = next_fetch.into_iter().fold(self.deadline(), Instant::min);
            tokio::select! {
                biased;
                chunk = self.readers.next(), if next_fetch.is_none() => first = Some(chunk?),
                () = self.shared.call_finished.notified() => replied = true,
                () = tokio::time::sleep_until(deadline.into()) => {}
                () = interruption => {}
            }
            self.shared.meter.borrow_mut().totals.waited += since.elapsed();
            self.pace.waited += since.elapsed();
        }
        if replied {
            self.ready.extend(
                self.tasks.iter().filter(|(_, task)| task.scope.calls.has_reply()).map(|(task_key, _)| task_key),
            );
        }
        if first.is_none() && self.next_fetch().is_some() {
            return Ok(());
        }

        let ready_tasks = self.ready.iter().filter_map(|task_key| self.tasks.get(task_key));
        let mut bytes: usize = ready_tasks.flat_map(|task| &task.inputs).map(|input| input.flow.queued_bytes).sum();
        for _ in 0..INTAKE_CHUNKS {
            if first.is_none() && bytes >= INTAKE_BYTES {
                break;
            }
            let Some(chunk) = first.take().map(Ok).or_else(|| self.readers.next().now_or_never()).transpose()? else {
                break;
            };
            bytes += chunk.batches.iter().map(|batch| batch.bytes()).sum::<usize>();
            self.deliver(chunk)?;
        }
        Ok(())
    }

    fn deadline(&self) -> Instant {
        let until_wake = self.wake_at.filter(|_| self.shared.manual_time.get().is_none());
        let until_wake =
            until_wake.map(|time| Duration::from_millis(time.saturating_sub(self.shared.now()).clamp(0, 1000) as u64));
        let wake_at = until_wake.map(|wait| Instant::now() + wait);
        let soonest = [self.commit_due(), self.silence.due(), self.holding.due(), wake_at];
        soonest.into_iter().flatten().fold(self.maintenance.due(), Instant::min)
    }

    fn deliver(&mut self, chunk: Chunk) -> Result<()> {
        let (task_key, feeds) = Feeds::of(chunk.subscription);
        if task_key == PROGRESS {
            return self.relay.receive(&chunk);
        }
        let Some(task) = self.tasks.get_mut(&task_key) else { return Ok(()) };
        match feeds {
            Feeds::Input(index) => {
                let input = &mut task.inputs[index];
                let before = input.position.offset;
                input.receive(chunk);
                task.touched |= input.position.offset != before;
                self.ready.insert(task_key);
            }
            Feeds::Store(index) => {
                let before = task.cache_bytes();
                task.replicas[index].replay(&mut task.state, &chunk, task.life == TaskState::Standby)?;
                self.cache_bytes = self.cache_bytes + task.cache_bytes() - before;
                self.start_if_restored(task_key)?;
            }
        }
        Ok(())
    }
}

/// Stops fetching a task's inputs that are over, and pauses those that hold more than so many bytes.
fn steer_readers(readers: &mut Readers, task_key: TaskKey, task: &mut Task, most_bytes: usize) -> Result<()> {
    for (index, input) in task.inputs.iter_mut().enumerate() {
        let is_full = input.flow.queued_bytes > most_bytes;
        if input.flow.over.is_some() {
            readers.bookmark(task_key, Feeds::Input(index), &mut input.position)?;
            readers.unsubscribe(task_key, Feeds::Input(index));
        } else if std::mem::replace(&mut input.flow.paused, is_full) != is_full {
            readers.pause(task_key, Feeds::Input(index), is_full);
        }
    }
    Ok(())
}
