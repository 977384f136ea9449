//! The AM's view of its job.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use grete_core::Error;
use grete_core::metrics::CustomMetric;
use grete_plan::JobModel;
use serde::{Deserialize, Serialize};

use super::{AllocationId, Counters, Load, Trouble};
use crate::messages::{Phase, Stall, WorkerReport};

/// How a job is doing. Its times count from the start of its AM.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// Where it is in its life.
    pub state: State,
    /// What it is waiting for, or what is wrong.
    pub trouble: Option<Trouble>,
    /// What else is, the most pressing first.
    pub other_troubles: Vec<Trouble>,
    /// The time now.
    pub uptime: Duration,
    /// Its stages and streams.
    pub model: Arc<JobModel>,
    /// How many containers should run tasks.
    pub wanted_containers: u32,
    /// Its containers, by seat.
    pub containers: Vec<ContainerStatus>,
    /// The latest containers to have ended, oldest first.
    pub departures: Vec<Departure>,
    /// How many containers have ended without being told to.
    pub failures: u64,
    /// The counts of all containers that have ended.
    pub departed: Load,
    /// The latest restarts, moves and rescales, oldest first.
    pub timeline: Vec<Happening>,
    /// The job's own counters. They never fall, even while a container is down.
    pub counters: Counters,
}

impl Status {
    /// Whether all its tasks run where they belong, and nothing is wrong.
    pub fn is_healthy(&self) -> bool {
        self.state == State::Running && self.trouble.is_none()
    }

    /// All that is wrong, the most pressing first.
    pub fn troubles(&self) -> impl Iterator<Item = &Trouble> {
        self.trouble.iter().chain(&self.other_troubles)
    }

    /// Adds troubles, and keeps the first of each kind.
    #[must_use]
    pub fn diagnosed(self, more: impl IntoIterator<Item = Trouble>) -> Self {
        let mut troubles = Vec::from_iter(self.troubles().cloned().chain(more));
        troubles.sort_by_key(|trouble| trouble.diagnosis);
        troubles.dedup_by_key(|trouble| trouble.diagnosis);
        let mut troubles = troubles.into_iter();
        Self { trouble: troubles.next(), other_troubles: troubles.collect(), ..self }
    }
}

/// Something that happened to a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Happening {
    /// When.
    pub at: Duration,
    /// What. It never quotes a record.
    pub text: String,
}

/// What a container's process uses.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Its resident memory.
    pub memory_bytes: u64,
    /// The processor time that it has had.
    pub cpu_seconds: f64,
    /// How many cores it lately kept busy.
    pub cores: f64,
}

/// Where a running job is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Some task is not running.
    #[default]
    Starting,
    /// All tasks are running, and some are about to move.
    Rebalancing,
    /// All tasks are running where they belong.
    Running,
    /// It is emptying its repartition streams.
    Draining,
    /// Its containers are stopping.
    Stopping,
}

/// How a container is doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContainerStatus {
    /// Its number within the job.
    pub seat: u32,
    /// What it runs in.
    pub allocation: AllocationId,
    /// Where.
    pub host: String,
    /// The page of its logs, where it has one.
    pub logs: Option<String>,
    /// What it uses.
    pub usage: Option<Usage>,
    /// What it is for.
    pub role: Role,
    /// Its workers' latest reports.
    pub workers: Vec<WorkerReport>,
    /// A callback that is slow to return.
    pub stall: Option<Stall>,
}

/// What a container is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// It runs its seat's tasks.
    Active,
    /// It keeps their state warm.
    Standby,
    /// It hands its tasks over, and exits.
    Leaving,
}

/// The end of a container.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Departure {
    /// Its number within the job.
    pub seat: u32,
    /// What it ran in.
    pub allocation: AllocationId,
    /// Where.
    pub host: String,
    /// The page of its logs, where it has one.
    pub logs: Option<String>,
    /// What it last used.
    pub usage: Option<Usage>,
    /// How many tasks it last ran.
    pub tasks: usize,
    /// When it ended.
    pub at: Duration,
    /// Why, unless it was told to.
    pub cause: Option<Error>,
}

impl Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Display for Departure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "container {} ({} on {})", self.seat, self.allocation, self.host)?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl Status {
    /// The reports of all workers.
    pub fn workers(&self) -> impl Iterator<Item = &WorkerReport> + Clone {
        self.containers.iter().flat_map(|container| &container.workers)
    }

    /// How many tasks are running or have finished.
    pub fn running_tasks(&self) -> usize {
        let tasks = self.workers().flat_map(|worker| &worker.tasks);
        tasks.filter(|task| matches!(task.phase, Phase::Running | Phase::Finished)).count()
    }

    /// The work of the whole job. Its counts include containers that have ended, and its lag is known only while all
    /// tasks run and reach their inputs.
    pub fn load(&self) -> Load {
        let mut load = self.departed.clone().with(self.workers());
        let is_whole = self.running_tasks() >= self.model.tasks().count();
        load.lag = load.lag.filter(|_| is_whole && !self.workers().any(WorkerReport::is_cut_off));
        load.custom.retain(|_, metric| !matches!(metric, CustomMetric::Counter(_)));
        load.custom.extend(self.counters.iter().map(|(name, count)| (name.clone(), CustomMetric::Counter(*count))));
        load
    }

    /// The latest containers to have ended without being told to, oldest first.
    pub fn failed(&self) -> impl DoubleEndedIterator<Item = &Departure> {
        self.departures.iter().filter(|departure| departure.cause.is_some())
    }
}
