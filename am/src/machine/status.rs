//! Says how the job is doing.

use std::collections::BTreeSet;

use grete_control::coordinator::Goal;
use grete_control::messages::{InputReport, Phase};
use grete_control::{AllocationId, ContainerStatus, Counters, Load, Role, State, Status, Totals};
use grete_core::query::StateQuery;
use grete_core::{Error, Result, TaskId};

use super::containers::{Container, Worker};
use super::{Machine, Time};

impl Machine {
    /// How the job is doing.
    pub fn status(&self, now: Time) -> Status {
        let candidates = self.candidates();
        let describe = |container: &Container| {
            let seat = candidates.get(&container.seat).map_or(&[][..], Vec::as_slice);
            let role = match seat.iter().position(|other| other.allocation == container.allocation) {
                Some(0) => Role::Active,
                Some(rank) if rank < self.policy.replicas as usize => Role::Standby,
                _ => Role::Leaving,
            };
            ContainerStatus {
                seat: container.seat,
                allocation: container.allocation.clone(),
                host: container.host.clone(),
                logs: container.logs.clone(),
                usage: container.usage,
                role,
                workers: container.workers.iter().map(|worker| worker.report.clone()).collect(),
                stall: container.stall.clone(),
            }
        };
        let mut containers: Vec<_> = self.live_containers().map(describe).collect();
        containers.sort_by_key(|container| (container.seat, container.role as u8));
        let status = Status {
            state: self.state(),
            trouble: None,
            other_troubles: Vec::new(),
            wanted_containers: self.seat_count(),
            uptime: now,
            model: self.model.clone(),
            containers,
            departures: self.history.departures.iter().cloned().collect(),
            failures: self.history.failures,
            departed: self.history.departed.clone(),
            timeline: self.history.timeline.iter().cloned().collect(),
            counters: self.history.counters.clone(),
        };
        status.diagnosed(self.troubles(now))
    }

    /// What the job has counted by its end.
    pub fn last_counters(&self) -> &Counters {
        if self.intent.counters.is_empty() { &self.history.counters } else { &self.intent.counters }
    }

    /// What has become of the run's records.
    pub fn totals(&self) -> Totals {
        self.counts().totals()
    }

    /// The counts of all containers, running or ended.
    pub(super) fn counts(&self) -> Load {
        let mut counts = self.history.departed.clone();
        self.workers().for_each(|worker| counts.count(&worker.report));
        counts
    }

    /// Brings the counters of the next status up to date.
    pub fn read_counters(&mut self) {
        // Counters move with their tasks, so their sum is too high while two reports name the same task.
        let mut seen = BTreeSet::new();
        if self.workers().flat_map(|worker| worker.report.active_tasks()).all(|task| seen.insert(&task.id)) {
            let counters = Load::of(self.workers().map(|worker| &worker.report)).counters();
            self.history.raise_counters(counters);
        }
    }

    pub(super) fn state(&self) -> State {
        let running = self.active_phases().filter(|phase| matches!(phase, Phase::Running | Phase::Finished)).count();
        let is_home = |worker: &Worker| {
            let home = self.homes.tasks.get(&worker.owner.slot).map_or(&[][..], Vec::as_slice);
            worker.orders.as_ref().is_some_and(|orders| home.iter().all(|task| orders.active.contains(task)))
        };
        let settled = self.candidates().values().filter(|seat| seat[0].workers.iter().all(is_home)).count();
        match self.intent.goal {
            Goal::End(_) => State::Stopping,
            Goal::Drain => State::Draining,
            Goal::Run if running < self.task_count() as usize => State::Starting,
            Goal::Run if settled < self.seat_count() as usize => State::Rebalancing,
            Goal::Run => State::Running,
        }
    }

    /// The partition numbers of the tasks that a query is for, and the containers that run them.
    pub fn holders(&self, query: &StateQuery) -> Result<(BTreeSet<u32>, Vec<AllocationId>)> {
        let stores =
            self.model.stages.iter().flat_map(|stage| stage.stores.iter().map(move |store| (&store.name, stage)));
        let (_, stage) = stores.clone().find(|(name, _)| **name == query.store).ok_or_else(|| {
            let names: Vec<&str> = stores.map(|(name, _)| name.as_str()).collect();
            Error::config(format!("the job has no store {}", query.store))
                .remedy(format!("its stores are: {}", names.join(", ")))
        })?;
        let tasks: BTreeSet<u32> =
            (0..stage.tasks).filter(|task| query.task.is_none_or(|only| only == *task)).collect();
        if tasks.is_empty() {
            return Err(Error::config(format!("store {} has no such task", query.store))
                .remedy(format!("choose one from 0 to {}", stage.tasks - 1)));
        }
        let is_wanted = |task: &TaskId| task.stage == stage.name && tasks.contains(&task.partition);
        let has_one = |worker: &Worker| worker.orders.iter().flat_map(|orders| &orders.active).any(is_wanted);
        let holders = self.live_containers().filter(|container| container.workers.iter().any(has_one));
        let holders = holders.map(|container| container.allocation.clone()).collect();
        Ok((tasks, holders))
    }

    pub(super) fn live_containers(&self) -> impl Iterator<Item = &Container> + Clone {
        self.containers.values().filter(|container| !container.is_retired())
    }

    pub(super) fn workers(&self) -> impl Iterator<Item = &Worker> + Clone {
        self.live_containers().flat_map(|container| &container.workers)
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &InputReport> + Clone {
        self.workers().flat_map(|worker| worker.report.active_tasks()).flat_map(|task| &task.inputs)
    }

    pub(super) fn active_phases(&self) -> impl Iterator<Item = Phase> {
        self.workers().flat_map(Worker::active_phases)
    }
}
