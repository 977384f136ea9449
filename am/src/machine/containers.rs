//! A container's life: launched, heard from, retired, fenced.

use std::collections::BTreeSet;

use grete_control::coordinator::Placement;
use grete_control::messages::{Orders, Phase, Stall, WorkerReport};
use grete_control::{AllocationId, Heartbeat, Reply, Usage};
use grete_core::{Error, Owner, TaskId};

use super::trends::Trends;
use super::{Action, Exit, Machine, News, Request, Time};

pub struct Container {
    pub allocation: AllocationId,
    pub host: String,
    pub logs: Option<String>,
    pub seat: u32,
    pub incarnation: u32,
    pub life: Life,
    pub workers: Vec<Worker>,
    pub stall: Option<Stall>,
    pub usage: Option<Usage>,
    pub started: Time,
    /// Whether it has ever run, for this attempt or an earlier one.
    pub has_run: bool,
    /// The sequence number of its latest heartbeat.
    pub heard: Option<u64>,
    /// When that came.
    pub heard_at: Time,
    /// It is given up unless it is heard from by then.
    silent_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Life {
    Serving,
    /// The cluster wants it back, so it serves only until it has a successor.
    Evicted,
    /// It has been told to stop, and is given up at this time.
    Stopping(Time),
    /// Given up. Its grants are to be revoked.
    Retired,
    Fencing,
    Fenced,
}

pub struct Worker {
    pub owner: Owner,
    pub orders: Option<Orders>,
    pub report: WorkerReport,
    pub trends: Trends,
}

impl Worker {
    /// Whether it has let go of every task that its orders leave out.
    pub fn has_obeyed(&self) -> bool {
        self.orders.as_ref().is_some_and(|orders| self.report.obeyed == Some(orders.version))
    }

    /// The tasks whose state it has nearly up to date.
    pub fn warm_tasks(&self) -> BTreeSet<&TaskId> {
        self.report.tasks.iter().filter(|task| task.phase.is_warm()).map(|task| &task.id).collect()
    }

    /// The phases of the tasks that it has been told to run, as far as it has reported them.
    pub fn active_phases(&self) -> impl Iterator<Item = Phase> {
        let is_active = |task| self.orders.as_ref().is_some_and(|orders| orders.active.contains(task));
        self.report.tasks.iter().filter(move |task| is_active(&task.id)).map(|task| task.phase)
    }
}

impl Container {
    pub fn is_retired(&self) -> bool {
        self.life >= Life::Retired
    }

    pub fn placement(&self) -> Placement {
        Placement {
            allocation: self.allocation.clone(),
            host: self.host.clone(),
            logs: self.logs.clone(),
            seat: self.seat,
            incarnation: self.incarnation,
            retired: self.is_retired(),
        }
    }

    pub fn owners(&self) -> Vec<Owner> {
        self.workers.iter().map(|worker| worker.owner.clone()).collect()
    }

    pub fn finished_tasks(&self) -> usize {
        self.workers.iter().flat_map(Worker::active_phases).filter(|phase| *phase == Phase::Finished).count()
    }

    pub fn reply(&self) -> Option<Reply> {
        self.workers.iter().map(|worker| worker.orders.clone()).collect::<Option<_>>().map(Reply::Orders)
    }
}

impl Machine {
    pub(super) fn adopt(&mut self) {
        for placement in self.recorded.placements.clone().into_values() {
            let (allocation, retired) = (placement.allocation.clone(), placement.retired);
            self.add_container(placement, true, Time::ZERO);
            if retired {
                self.retire(&allocation);
            }
        }
    }

    pub(super) fn add_container(&mut self, placement: Placement, has_run: bool, now: Time) {
        let Placement { allocation, host, logs, seat, incarnation, .. } = placement;
        let worker = |index| Worker {
            owner: Owner { run: self.run.clone(), slot: seat * self.policy.workers + index, incarnation },
            orders: None,
            report: WorkerReport::default(),
            trends: Trends::default(),
        };
        let container = Container {
            allocation: allocation.clone(),
            host,
            seat,
            incarnation,
            life: Life::Serving,
            workers: (0..self.policy.workers).map(worker).collect(),
            stall: None,
            logs,
            usage: None,
            started: now,
            has_run,
            heard: None,
            heard_at: now,
            silent_at: now + if has_run { self.policy.heartbeat_timeout } else { self.policy.launch_timeout },
        };
        self.containers.insert(allocation, container);
    }

    pub(super) fn handle_heartbeat(&mut self, heartbeat: Heartbeat, now: Time) {
        let Heartbeat { allocation, sequence, received, workers: reports, stall, usage, exit } = heartbeat;
        let Some(container) = self.containers.get_mut(&allocation).filter(|container| !container.is_retired()) else {
            return self.actions.push(Action::Tell(allocation, Reply::Dismissed));
        };
        if container.heard >= Some(sequence) {
            // It was overtaken, and holding it would keep the container from asking again.
            return self.actions.push(Action::Tell(allocation, Reply::Unchanged));
        }
        let is_adopted = container.has_run && container.heard.is_none();
        let mut matters = exit.is_some() || container.heard.replace(sequence).is_none();
        if !std::mem::replace(&mut container.has_run, true) {
            self.hosts.launch_succeeded(&container.host);
        }
        container.heard_at = now;
        container.silent_at = now + self.policy.heartbeat_timeout;
        (container.stall, container.usage) = (stall, usage);
        for (worker, mut report) in container.workers.iter_mut().zip(reports) {
            matters |= worker.report.gist() != report.gist();
            self.ends.correct(&mut report, now);
            worker.trends.observe(&worker.report, &report, now);
            // What it lost under an earlier AM may be long past.
            if !is_adopted {
                self.history.note_losses(now, &worker.report, &report);
            }
            worker.report = report;
        }
        if matters {
            self.next_look = now;
        }
        let is_newer = |worker: &Worker| worker.orders.as_ref().is_some_and(|orders| orders.version > received);
        if let Some(exit) = exit {
            self.lose(&allocation, exit.map_or_else(Exit::Failed, |()| Exit::Clean), now);
        } else if container.workers.iter().any(is_newer) {
            self.actions.extend(container.reply().map(|reply| Action::Tell(allocation, reply)));
        }
    }

    pub(super) fn handle_news(&mut self, news: News, now: Time) {
        match news {
            News::Allocated { allocation, .. } | News::Inherited(allocation)
                if self.containers.contains_key(&allocation) => {}
            News::Allocated { ask, allocation, host, logs } => self.handle_allocated(ask, allocation, host, logs, now),
            // Its AM died before recording it, so it was never granted anything.
            News::Inherited(allocation) => self.request(Request::Release(allocation)),
            News::Exited(allocation, exit) => self.lose(&allocation, exit, now),
            News::Preempted(allocation) => {
                self.evict(|it| it.allocation == allocation, "it is about to be preempted", now)
            }
            News::HostUnusable(host) => {
                self.evict(|container| container.host == host, "its node is going away", now);
                self.hosts.suspect(&host, now);
            }
            News::Hosts(hosts) => self.hosts.learn(hosts),
        }
    }

    pub(super) fn handle_fenced(&mut self, allocation: &AllocationId) {
        if let Some(container) = self.containers.get_mut(allocation).filter(|container| container.life == Life::Fencing)
        {
            container.life = Life::Fenced;
        }
    }

    pub(super) fn check_deadlines(&mut self, now: Time) {
        let mut overdue = Vec::new();
        for container in self.containers.values().filter(|container| !container.is_retired()) {
            let is_stuck = |stall: &&Stall| self.policy.callback_timeout.is_some_and(|limit| stall.duration > limit);
            let cause = if let Some(Stall { place, duration }) = container.stall.as_ref().filter(is_stuck) {
                Error::transient(format!("{place}: the callback has not returned after {} s", duration.as_secs())).remedy(
                    "if it needs that long, raise task.transaction.timeout.ms, and task.callback.timeout.ms if it is set",
                )
            } else if now >= container.silent_at && container.has_run {
                self.hosts.suspect(&container.host, now);
                Error::transient(format!("no heartbeat for {} s", self.policy.heartbeat_timeout.as_secs()))
            } else if now >= container.silent_at {
                Error::transient(format!(
                    "no heartbeat within {} s of its launch",
                    self.policy.launch_timeout.as_secs()
                ))
                .remedy("see its log, and check that the nodes can reach the AM's port")
            } else if matches!(container.life, Life::Stopping(deadline) if now >= deadline) {
                Error::transient("it did not stop within task.shutdown.ms")
            } else {
                continue;
            };
            overdue.push((container.allocation.clone(), cause));
        }
        for (allocation, cause) in overdue {
            self.lose(&allocation, Exit::Failed(cause), now);
        }
    }

    fn evict(&mut self, is_affected: impl Fn(&Container) -> bool, why: &str, now: Time) {
        for container in self.containers.values_mut().filter(|it| it.life == Life::Serving && is_affected(it)) {
            container.life = Life::Evicted;
            self.history.note(now, format!("moving container {} off {}, as {why}", container.seat, container.host));
        }
    }

    /// Gives a container up, and lets its seat decide what follows.
    fn lose(&mut self, allocation: &AllocationId, exit: Exit, now: Time) {
        if self.containers.get(allocation).is_some_and(|container| !container.is_retired()) {
            let cause = self.judge(allocation, exit, now);
            if self.is_ending() && cause.is_none() {
                self.history.note_last_counts(&self.containers[allocation]);
            }
            self.history.note_departure(now, &self.containers[allocation], cause);
            self.retire(allocation);
        }
    }

    pub(super) fn retire(&mut self, allocation: &AllocationId) {
        let Some(container) = self.containers.get_mut(allocation) else { return };
        container.life = Life::Retired;
        container.workers.iter_mut().for_each(|worker| worker.orders = None);
        self.actions.push(Action::Tell(allocation.clone(), Reply::Dismissed));
        self.request(Request::Release(allocation.clone()));
    }
}
