//! Says how the job is doing.

use std::time::Duration;

use grete_model::control::{ContainerStatus, Role, State, Status};
use grete_model::coordinator::Goal;
use grete_model::messages::{Phase, Stall};

use super::containers::{Container, Worker};
use super::{Machine, Time};

/// Shorter waits are normal, and not worth a word.
const NOTABLE_WAIT: Duration = Duration::from_secs(3);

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
                role,
                workers: container.workers.iter().map(|worker| worker.report.clone()).collect(),
                stall: container.stall.clone(),
            }
        };
        let mut containers: Vec<_> = self.live_containers().map(describe).collect();
        containers.sort_by_key(|container| (container.seat, container.role as u8));
        Status {
            state: self.state(),
            trouble: self.trouble(now),
            wanted_containers: self.seat_count(),
            tasks: self.task_count() as usize,
            containers,
            failures: self.failures.iter().cloned().collect(),
            turn: self.turn,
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

    /// The most pressing reason why the job is not simply running.
    pub(super) fn trouble(&self, now: Time) -> Option<String> {
        let stall = self.live_containers().find_map(|container| container.stall.as_ref());
        let stall = stall
            .filter(|stall| stall.duration >= NOTABLE_WAIT)
            .map(|Stall { place, .. }| format!("{place}: a callback has not returned"));
        stall
            .or_else(|| self.workers().find_map(|worker| worker.report.trouble.clone()))
            .or_else(|| self.waiting_for_room(now))
            .or_else(|| self.restoring())
            .or_else(|| (!self.holds_job).then(|| "getting ready to take over from the running job".to_owned()))
    }

    fn waiting_for_room(&self, now: Time) -> Option<String> {
        let mut asks =
            self.seats.values().filter_map(|seat| seat.ask.as_ref()).filter(|ask| now >= ask.since + NOTABLE_WAIT);
        Some(match (&asks.next()?.host, asks.count()) {
            (Some(host), 0) => format!("waiting for room on {host}"),
            (_, others) => format!(
                "waiting for the cluster to find room for {} of the job's containers; free capacity in the queue, or ask for fewer or smaller ones",
                others + 1
            ),
        })
    }

    fn restoring(&self) -> Option<String> {
        let progress = |phase| if let Phase::Restoring { done, total } = phase { Some((done, total)) } else { None };
        let (done, total) = self.active_phases().filter_map(progress).reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        Some(format!("restoring state, {}% done", (100 * done).checked_div(total)?))
    }

    fn live_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.values().filter(|container| !container.is_retired())
    }

    fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.live_containers().flat_map(|container| &container.workers)
    }

    fn active_phases(&self) -> impl Iterator<Item = Phase> {
        self.workers().flat_map(Worker::active_phases)
    }
}
