//! Takes tasks on and lets them go, as the orders say.

use std::collections::{BTreeMap, BTreeSet};

use grete_connector::system::{At, Framing, Position};
use grete_control::coordinator::{Grant, SamzaOutputs};
use grete_control::messages::Orders;
use grete_core::{Result, Split, StreamName, TaskId};
use grete_plan::checkpoint::Checkpoint;
use grete_task::engine::Hook;

use super::Session;
use crate::worker::readers::{Feeds, Start, TaskKey};
use crate::worker::storage::{Bounds, Replica};
use crate::worker::task::{Task, TaskState};
use crate::worker::writers::target;

/// Positions by stream and partition.
type Positions = BTreeMap<(StreamName, u32), Position>;

impl Session<'_> {
    pub async fn follow_assignment(&mut self, orders: &Orders) -> Result<()> {
        let stays = |task: &Task| {
            orders.active.contains(&task.id) || task.life == TaskState::Standby && orders.standby.contains(&task.id)
        };
        let leaving = self.tasks.iter().filter(|(_, task)| !stays(task)).map(|(task_key, _)| *task_key).collect();
        self.release(leaving).await?;

        let lives: BTreeMap<&TaskId, TaskState> = self.tasks.values().map(|task| (&task.id, task.life)).collect();
        let is_inactive = |id: &&TaskId| lives.get(id).is_none_or(|life| *life == TaskState::Standby);
        let mut active: BTreeSet<TaskId> = orders.active.iter().filter(is_inactive).cloned().collect();
        let standby: Vec<TaskId> =
            orders.standby.difference(&orders.active).filter(|id| !lives.contains_key(id)).cloned().collect();
        if active.is_empty() && standby.is_empty() {
            return Ok(());
        }

        // The id is ours by now. Only a grant confirmed after that, and a checkpoint read after that, can be trusted.
        self.commit().await?;
        self.confirm(&mut active).await?;
        self.checkpoints.catch_up().await?;
        let has_promises = |id| {
            self.checkpoints
                .get::<Checkpoint>(&Checkpoint::key(id))
                .is_ok_and(|found| found.is_some_and(|found| !found.promises.is_empty()))
        };
        if active.iter().any(has_promises) {
            // No fence stops the keeping of a promise, so it must not be that of a successor who is still writing.
            self.confirm(&mut active).await?;
        }
        self.writers.set_manners(self.shared, &self.coordinator.get(SamzaOutputs::KEY)?.unwrap_or_default())?;
        self.take_on(&active, &standby).await
    }

    /// Keeps the tasks that the coordinator stream grants to this worker now.
    async fn confirm(&mut self, tasks: &mut BTreeSet<TaskId>) -> Result<()> {
        self.coordinator.catch_up().await?;
        let granted =
            self.coordinator.get::<Grant>(&Grant::key(&self.owner))?.map(|grant| grant.tasks).unwrap_or_default();
        tasks.retain(|id| granted.contains(id));
        Ok(())
    }

    /// Commits, and drops the tasks.
    pub async fn release(&mut self, task_keys: Vec<TaskKey>) -> Result<()> {
        if task_keys.is_empty() {
            return Ok(());
        }
        self.commit_closing(&task_keys).await?;
        for task_key in task_keys {
            let Some(mut task) = self.tasks.remove(&task_key) else { continue };
            self.readers.unsubscribe_all(task_key);
            self.close_shortcuts(task_key);
            if task.life == TaskState::Running {
                task.hook(&mut grete_task::Outputs::default(), Hook::Close)?;
            }
            for replica in &mut task.replicas {
                replica.leave(&self.shared.storage, &mut task.state)?;
            }
        }
        self.count_cache_bytes();
        Ok(())
    }

    async fn take_on(&mut self, active: &BTreeSet<TaskId>, standby: &[TaskId]) -> Result<()> {
        let (shared, model) = (self.shared, self.model.clone());
        let promoted = self.tasks.extract_if(.., |_, task| active.contains(&task.id));
        let mut promoted: BTreeMap<TaskId, (TaskKey, Task)> =
            promoted.map(|(task_key, task)| (task.id.clone(), (task_key, task))).collect();
        let changelog = |store: &str| StreamName {
            system: shared.plan.log_system.clone(),
            name: model.store(store).expect("the model has the code's stores").1.changelog(&shared.plan),
        };

        let (mut arrivals, mut inputs, mut changelogs) = (Vec::new(), Vec::new(), Vec::new());
        for id in active.iter().chain(standby) {
            self.task_keys_used += 1;
            let new = || Task::new(shared, &model, id, &self.owner.run).map(|task| (self.task_keys_used, task));
            let (task_key, task) = promoted.remove(id).map_or_else(new, Ok)?;
            let checkpoint: Checkpoint = self.checkpoints.get(&Checkpoint::key(id))?.unwrap_or_default();
            let is_known = |name: &StreamName, partition| {
                checkpoint.inputs.iter().any(|mark| (&mark.stream, mark.partition) == (name, partition))
            };
            let unknown = model
                .partitions_of(task.stage, id)
                .into_iter()
                .filter(|(_, name, partition)| active.contains(id) && !is_known(name, *partition));
            inputs.extend(unknown.map(|(_, name, partition)| (name.clone(), partition)));
            changelogs.extend(task.stage.stores.iter().map(|store| (changelog(&store.name), id.partition)));
            arrivals.push((task_key, task, checkpoint));
        }
        let newest = self.locate(changelogs.clone(), At::Newest).await?;
        let oldest = self.locate([inputs, changelogs].concat(), At::Oldest).await?;

        let mut limits = BTreeMap::new();
        for (task_key, mut task, checkpoint) in arrivals {
            for (index, store) in task.stage.stores.iter().enumerate() {
                let key = (changelog(&store.name), task.id.partition);
                let bounds = Bounds {
                    oldest: &oldest[&key],
                    newest: &newest[&key],
                    mark: checkpoint.changelogs.get(&store.name),
                };
                if task.replicas.len() == index {
                    if !limits.contains_key(&store.name) {
                        limits.insert(&store.name, target(shared, &key.0).await?.max_batch_bytes);
                    }
                    let names = (store.name.as_str(), Split::new(key.0.name.as_str(), key.1));
                    let replica = Replica::open(&shared.storage, &mut task.state, names, limits[&store.name], &bounds)?;
                    let (split, position) = (&replica.changelog, &replica.position());
                    let start = Start { system: &key.0.system, split, position, framing: Framing::Lines };
                    self.readers.subscribe(&shared.systems, task_key, Feeds::Store(index), start)?;
                    task.replicas.push(replica);
                }
                if active.contains(&task.id) {
                    task.replicas[index].aim(&bounds)?;
                }
            }
            if active.contains(&task.id) {
                task.activate(&model, checkpoint, |name, partition| oldest[&(name.clone(), partition)].clone())?;
                task.find_replays(&self.checkpoints)?;
                for output in &task.stage.outputs {
                    if let Some((writer, split)) = self.writers.own_partition(&output.id, task.number) {
                        writer.resume(&split, task.promises.get(&output.id).map(String::as_str)).await?;
                    }
                }
            }
            self.tasks.insert(task_key, task);
            self.start_if_restored(task_key)?;
        }
        if !active.is_empty() {
            self.relay.start_anew();
            self.lay_shortcuts().await?;
            self.pace.touch();
        }
        self.count_cache_bytes();
        Ok(())
    }

    /// Looks up many partitions with one call per system.
    async fn locate(&self, mut wanted: Vec<(StreamName, u32)>, at: At) -> Result<Positions> {
        wanted.sort_unstable();
        wanted.dedup();
        let mut found = Positions::new();
        for group in wanted.chunk_by(|(a, _), (b, _)| a.system == b.system) {
            let splits: Vec<Split> =
                group.iter().map(|(stream, partition)| Split::new(stream.name.as_str(), *partition)).collect();
            found.extend(
                group.iter().cloned().zip(self.shared.systems.source(&group[0].0.system)?.locate(&splits, at).await?),
            );
        }
        Ok(found)
    }

    /// Swaps a task's changelogs for its inputs once its stores are whole.
    pub fn start_if_restored(&mut self, task_key: TaskKey) -> Result<()> {
        let Some(task) = self.tasks.get_mut(&task_key) else { return Ok(()) };
        if task.life == TaskState::Finished {
            self.readers.unsubscribe_all(task_key);
        }
        if task.life != TaskState::Restoring || !task.replicas.iter().all(Replica::is_caught_up) {
            return Ok(());
        }
        self.readers.unsubscribe_all(task_key);
        for replica in &task.replicas {
            tracing::info!(
                "task {}: store {} is restored, by replaying {} offsets",
                task.id,
                replica.name,
                replica.progress().0
            );
        }
        let delivers = self.deliveries.enrol(task_key, task, self.shared);
        for (index, input) in task.inputs.iter().enumerate().filter(|(_, input)| input.flow.over.is_none() && !delivers)
        {
            let (system, position) = (&input.stream.system, &input.position);
            let start = Start { system, split: &input.split, position, framing: input.declaration.framing };
            self.readers.subscribe(&self.shared.systems, task_key, Feeds::Input(index), start)?;
        }
        let before = task.cache_bytes();
        task.start(&mut self.writers.out)?;
        self.cache_bytes = self.cache_bytes + task.cache_bytes() - before;
        self.pace.note(task);
        self.ready.insert(task_key);
        self.maintenance.report_soon();
        Ok(())
    }
}
