//! The model of a container: its heartbeat, and workers that take their id, confirm their grant, and only then write.

use std::collections::{BTreeMap, BTreeSet};

use grete_control::messages::{Mode, Orders, Phase, TaskReport, WorkerReport};
use grete_control::{AllocationId, Heartbeat, Reply};
use grete_core::TaskId;

use super::{Log, World};
use crate::machine::{Exit, Time};

/// How long a standby takes to catch up.
const WARMING: Time = Time::from_secs(2);

#[derive(Default)]
pub struct Process {
    /// Until then it does nothing at all.
    pub paused_until: Time,
    /// Until then it works, but cannot reach its AM.
    pub cut_off_until: Time,
    workers: Vec<Worker>,
    sequence: u64,
}

struct Worker {
    orders: Orders,
    obeyed: Option<u64>,
    /// Whether it believes that it has its transactional id.
    has_id: bool,
    running: BTreeSet<TaskId>,
    /// Since when it has followed each changelog.
    standby: BTreeMap<TaskId, Time>,
}

impl Process {
    pub fn running_tasks(&self) -> usize {
        self.workers.iter().map(|worker| worker.running.len()).sum()
    }
}

impl Worker {
    /// Takes one step, and says whether another is to follow.
    fn step(&mut self, log: &mut Log, now: Time) -> bool {
        let Orders { owner, active, standby, mode, version, .. } = &self.orders;
        if !self.has_id || !log.taken.contains(owner) {
            // As with Kafka, a worker that was fenced can take its id again.
            log.taken.insert(owner.clone());
            (self.has_id, self.obeyed, self.running) = (true, None, BTreeSet::new());
            return true;
        }
        if self.obeyed == Some(*version) {
            return false;
        }
        let stays = |task: &TaskId| active.contains(task) && *mode != Mode::Stop;
        self.running.extract_if(.., |task| !stays(task)).for_each(|task| drop(log.writers.remove(&task)));
        let granted = log.coordinator.grants.get(owner).into_iter().flat_map(|grant| &grant.tasks);
        for task in granted.filter(|task| stays(task)) {
            let other = log.writers.insert(task.clone(), owner.clone()).filter(|other| other != owner);
            assert!(other.is_none(), "task {task} has two writers: {owner} and {other:?}");
            self.running.insert(task.clone());
        }
        self.standby = standby.iter().map(|task| (task.clone(), *self.standby.get(task).unwrap_or(&now))).collect();
        self.obeyed = Some(*version);
        false
    }

    fn report(&self, now: Time) -> WorkerReport {
        let task = |id: &TaskId, phase| TaskReport::new(id.clone(), phase);
        let phase = if self.orders.mode == Mode::Drain { Phase::Finished } else { Phase::Running };
        let standby =
            |(id, since): (_, &Time)| task(id, Phase::Standby { behind: (now >= *since + WARMING).then_some(0) });
        let tasks = self.running.iter().map(|id| task(id, phase)).chain(self.standby.iter().map(standby));
        let commits = now.as_secs();
        WorkerReport { obeyed: self.obeyed, age: Some(now), tasks: tasks.collect(), commits, ..WorkerReport::default() }
    }

    fn has_stopped(&self) -> bool {
        self.orders.mode == Mode::Stop && self.obeyed == Some(self.orders.version)
    }
}

impl World {
    pub fn start_process(&mut self, id: AllocationId) {
        self.processes.insert(id.clone(), Process::default());
        self.after(0..2000, |world| world.tick(id));
    }

    fn tick(&mut self, id: AllocationId) {
        if self.processes.contains_key(&id) {
            self.work(&id);
            self.after(900..1100, |world| world.tick(id));
        }
    }

    pub fn answer(&mut self, id: &AllocationId, reply: Reply) {
        let now = self.now;
        let hears = |process: &&mut Process| now >= process.paused_until.max(process.cut_off_until);
        let Some(process) = self.processes.get_mut(id).filter(hears) else { return };
        match reply {
            Reply::Orders(orders) => {
                for (index, orders) in orders.into_iter().enumerate() {
                    match process.workers.get_mut(index) {
                        Some(worker) if orders.version > worker.orders.version => worker.orders = orders,
                        Some(_) => {}
                        None => process.workers.push(Worker {
                            orders,
                            obeyed: None,
                            has_id: false,
                            running: BTreeSet::new(),
                            standby: BTreeMap::new(),
                        }),
                    }
                }
                let id = id.clone();
                self.after(0..100, move |world| world.work(&id));
            }
            Reply::Dismissed => self.end_process(id, Exit::Failed(grete_core::Error::transient("dismissed"))),
            _ => {}
        }
    }

    pub fn end_process(&mut self, id: &AllocationId, exit: Exit) {
        self.processes.remove(id);
        self.complete(id, exit);
    }

    /// A step of each worker, and a heartbeat.
    fn work(&mut self, id: &AllocationId) {
        let now = self.now;
        let Some(process) = self.processes.get_mut(id).filter(|process| now >= process.paused_until) else { return };
        let is_up = now >= self.log.down_until;
        if is_up && process.workers.iter_mut().map(|worker| worker.step(&mut self.log, now)).max() == Some(true) {
            let id = id.clone();
            return self.after(0..200, move |world| world.work(&id));
        }
        process.sequence += 1;
        let has_stopped = !process.workers.is_empty() && process.workers.iter().all(Worker::has_stopped);
        let mut heartbeat = Heartbeat {
            allocation: id.clone(),
            sequence: process.sequence,
            received: process.workers.iter().map(|worker| worker.orders.version).max().unwrap_or(0),
            workers: process.workers.iter().map(|worker| worker.report(now)).collect(),
            exit: has_stopped.then_some(Ok(())),
            ..Heartbeat::default()
        };
        let is_cut_off = now < process.cut_off_until;
        heartbeat.workers.iter_mut().for_each(|report| (self.dress)(report, now, self.processes.len()));
        if self.master.is_some() && !is_cut_off {
            self.send(|world| world.receive(heartbeat));
        } else if self.log.coordinator.placements.get(id).is_none_or(|placement| placement.retired) {
            return self.end_process(id, Exit::Failed(grete_core::Error::transient("dismissed")));
        }
        if has_stopped {
            self.end_process(id, Exit::Clean);
        }
    }
}
