//! The AM's view of its job.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use grete_connector::system::{Holdup, HoldupKind};
use grete_core::Error;
use grete_plan::JobModel;
use serde::{Deserialize, Serialize};

use super::{AllocationId, Load};
use crate::messages::{Stall, WorkerReport};

/// By name, what a job has counted.
pub type Counters = BTreeMap<String, u64>;

/// How a job is doing. Its times count from the start of its AM.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// Where it is in its life.
    pub state: State,
    /// What it is waiting for, or what is wrong.
    pub trouble: Option<Trouble>,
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
    /// What the next command must quote.
    pub turn: u64,
}

/// Why a job is not simply running.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trouble {
    /// Its kind.
    pub diagnosis: Diagnosis,
    /// The facts, and what to do.
    pub error: Error,
}

grete_core::choices! {
    /// The kinds of trouble, each of which has its entry in the runbook.
    #[derive(Serialize, Deserialize)]
    pub enum Diagnosis {
        /// A broker or another system does not answer.
        SystemUnreachable = "system-unreachable",
        /// A service that a task calls does not answer.
        ServiceAway = "service-away",
        /// A transaction that does not end hides the records behind it.
        HangingTransaction = "hanging-transaction",
        /// A broker slows the job down to keep a quota.
        Throttled = "throttled",
        /// One container fails again and again.
        CrashLoop = "crash-loop",
        /// A callback does not return.
        Stalled = "stalled",
        /// The cluster has no room for a container or the AM.
        NoRoom = "no-room",
        /// Tasks are replaying their changelogs.
        Restoring = "restoring",
        /// The run is getting ready to replace another.
        TakingOver = "taking-over",
        /// Input comes faster than it is processed.
        FallingBehind = "falling-behind",
        /// The client cannot ask the AM.
        MasterUnreachable = "am-unreachable",
        /// The job has failed.
        Failed = "failed",
    }
}

impl Diagnosis {
    /// Trouble of this kind.
    pub fn of(self, error: Error) -> Trouble {
        Trouble { diagnosis: self, error }
    }
}

impl From<Holdup> for Trouble {
    fn from(Holdup { kind, error }: Holdup) -> Self {
        let (diagnosis, remedy) = match kind {
            HoldupKind::Unreachable => (
                Diagnosis::SystemUnreachable,
                "the job waits and loses nothing; check those servers and the network to them",
            ),
            HoldupKind::ServiceAway => {
                (Diagnosis::ServiceAway, "the job waits and loses nothing; check that service and the network to it")
            }
            HoldupKind::HangingTransaction => (
                Diagnosis::HangingTransaction,
                "find it with `kafka-transactions.sh find-hanging`, and end it with `kafka-transactions.sh abort`",
            ),
            HoldupKind::Throttled => (Diagnosis::Throttled, "raise the job's quota on the brokers"),
        };
        diagnosis.of(error.remedy(remedy))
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
