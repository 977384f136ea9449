//! Runs the real state machine against a model of YARN, containers and the coordinator stream, on virtual time.
//!
//! A seed decides the job, the cluster, the faults and every delay, so a failure can be replayed. The checks: a task
//! never has two writers, the job converges once the faults stop, and no allocation is left over.

mod cluster;
mod faults;
mod health;
mod master;
mod process;
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use grete_control::messages::WorkerReport;
use grete_control::{AllocationId, Hosting, Outcome, State};
use grete_core::{Config, Owner, Result, TaskId};
use grete_plan::{JobModel, StageModel, StoreModel};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::machine::{Policy, Records, Time};
use cluster::Cluster;
use master::Master;
use process::Process;

type Step = Box<dyn FnOnce(&mut World)>;

struct World {
    rng: SmallRng,
    now: Time,
    /// What is going to happen, by time and then by the order of its scheduling.
    agenda: BTreeMap<(Time, u64), Step>,
    scheduled: u64,
    /// Whether messages are lost, late and repeated.
    stormy: bool,
    policy: Policy,
    /// The model that the inputs now call for.
    model: Arc<JobModel>,
    master: Option<Master>,
    attempt: u32,
    /// False while the run that this one replaces still has the job.
    holds_job: bool,
    cluster: Cluster,
    processes: BTreeMap<AllocationId, Process>,
    log: Log,
    ended: Option<Result<Outcome>>,
    lens: master::Lens,
    /// Puts rates, lag and the like into each report, given the time and the number of containers.
    dress: fn(&mut WorkerReport, Time, usize),
}

/// The job's own streams.
#[derive(Default)]
struct Log {
    coordinator: Records,
    /// The transactional ids that have been taken, and not fenced since.
    taken: BTreeSet<Owner>,
    /// Who could commit for each task. A dead worker still can, since its last commit may be on its way.
    writers: BTreeMap<TaskId, Owner>,
    down_until: Time,
    /// Set to show that the checks can fail.
    ignores_fences: bool,
}

impl Log {
    fn fence(&mut self, owner: &Owner) {
        if self.taken.remove(owner) {
            self.writers.retain(|_, writer| writer != owner);
        }
    }
}

/// A job whose first stage has no state, and whose second has.
fn job_model(stateless: u32, stateful: u32) -> Arc<JobModel> {
    let stage = |name: &str, tasks, stores: Vec<StoreModel>| StageModel {
        name: name.into(),
        tasks,
        stores,
        ..StageModel::default()
    };
    let stages = vec![stage("route", stateless, vec![]), stage("count", stateful, vec![StoreModel::default()])];
    Arc::new(JobModel { stages, ..JobModel::default() })
}

impl World {
    fn new(seed: u64, config: &[(&str, u32)], model: Arc<JobModel>, cluster: Cluster) -> Self {
        let config: Config = config.iter().map(|(key, value)| (*key, value.to_string())).collect();
        let mut world = Self {
            rng: SmallRng::seed_from_u64(seed),
            now: Time::ZERO,
            agenda: BTreeMap::new(),
            scheduled: 0,
            stormy: false,
            policy: Policy { retries: None, ..Policy::new(&config, Hosting::Yarn).unwrap() },
            log: Log { coordinator: Records { model: model.clone(), ..Records::default() }, ..Log::default() },
            model,
            master: None,
            attempt: 0,
            holds_job: true,
            cluster,
            processes: BTreeMap::new(),
            ended: None,
            lens: master::Lens::default(),
            dress: |_, _, _| {},
        };
        world.after(0..1, Self::start_master);
        world.after(0..1000, Self::schedule);
        world
    }

    /// Does something after a random number of milliseconds.
    fn after(&mut self, millis: Range<u64>, step: impl FnOnce(&mut Self) + 'static) {
        let time = self.later(millis);
        self.at(time, step);
    }

    fn later(&mut self, millis: Range<u64>) -> Time {
        self.now + Time::from_millis(self.rng.random_range(millis))
    }

    fn at(&mut self, time: Time, step: impl FnOnce(&mut Self) + 'static) {
        self.scheduled += 1;
        self.agenda.insert((time.max(self.now), self.scheduled), Box::new(step));
    }

    /// Sends a message over the network.
    fn send(&mut self, deliver: impl FnOnce(&mut Self) + Clone + 'static) {
        match if self.stormy { self.rng.random_range(0..40) } else { 40 } {
            0 | 1 => {}
            2 => self.after(0..15_000, deliver),
            3 => {
                self.after(0..20, deliver.clone());
                self.after(0..15_000, deliver);
            }
            _ => self.after(0..20, deliver),
        }
    }

    fn run_for(&mut self, seconds: u64) {
        let end = self.now + Time::from_secs(seconds);
        while let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end) {
            self.now = next.key().0;
            next.remove()(self);
        }
        self.now = end;
    }

    /// Runs until nothing is amiss, which must come within so many seconds.
    #[track_caller]
    fn run_until(&mut self, seconds: u64, amiss: impl Fn(&Self) -> Option<String>) {
        let deadline = self.now + Time::from_secs(seconds);
        while let Some(problem) = amiss(self) {
            assert!(self.now < deadline, "after {seconds} s, {problem}");
            self.run_for(1);
        }
    }

    /// Why the job is not simply running, with all that it needs and nothing more.
    fn unsettled(&self) -> Option<String> {
        let Some(master) = &self.master else { return Some("there is no AM".into()) };
        let status = master.machine.status(self.now - master.born);
        let wanted = (status.wanted_containers * self.policy.replicas) as usize;
        let tasks = self.model.tasks().count();
        let counts = [
            ("tasks that run", self.processes.values().map(Process::running_tasks).sum(), tasks),
            ("tasks with a writer", self.log.writers.len(), tasks),
            ("processes", self.processes.len(), wanted),
            ("allocations", self.cluster.allocations.len(), wanted),
            ("recorded placements", self.log.coordinator.placements.len(), wanted),
            ("recorded grants", self.log.coordinator.grants.len(), wanted * self.policy.workers as usize),
            ("open asks", self.cluster.asks.len(), 0),
        ];
        let wrong = counts.into_iter().find(|(_, found, wanted)| found != wanted);
        (wrong.map(|(what, found, wanted)| format!("there are {found} {what}, not {wanted}")))
            .or_else(|| (status.state != State::Running).then(|| format!("the job is {}", status.state)))
    }

    fn unfinished(&self) -> Option<String> {
        self.ended.is_none().then(|| "the run has not ended".into())
    }
}
