//! The AM's view of its job.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::AllocationId;
use crate::Error;
use crate::messages::{Phase, Stall, WorkerReport};
use crate::metrics::Latencies;

/// How a job is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// Where it is in its life.
    pub state: State,
    /// What it is waiting for, or what is wrong.
    pub trouble: Option<String>,
    /// How many containers should run tasks.
    pub wanted_containers: u32,
    /// How many tasks it has.
    pub tasks: usize,
    /// Its containers, by seat.
    pub containers: Vec<ContainerStatus>,
    /// The latest failures of containers, oldest first.
    pub failures: Vec<Failure>,
    /// What the next command must quote.
    pub turn: u64,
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

/// The unplanned end of a container.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// Its number within the job.
    pub seat: u32,
    /// What it ran in.
    pub allocation: AllocationId,
    /// Where.
    pub host: String,
    /// Why it ended.
    pub cause: Error,
}

impl Status {
    /// The reports of all workers.
    pub fn workers(&self) -> impl Iterator<Item = &WorkerReport> + Clone {
        self.containers.iter().flat_map(|container| &container.workers)
    }
}

impl WorkerReport {
    /// The sum of several workers' reports, with their mean for `busy`.
    pub fn total<'a>(reports: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut total = Self::default();
        for (count, report) in (1..).zip(reports) {
            total.tasks.extend(report.tasks.iter().cloned());
            total.records_in += report.records_in;
            total.records_out += report.records_out;
            total.records_skipped += report.records_skipped;
            total.rate_in += report.rate_in;
            total.rate_out += report.rate_out;
            total.busy += (report.busy - total.busy) / f64::from(count);
            total.commits += report.commits;
            Latencies::merge(&mut total.process_latency, &report.process_latency);
            Latencies::merge(&mut total.commit_latency, &report.commit_latency);
        }
        total
    }

    /// The lag of the tasks that it runs, if any of them knows its own.
    pub fn lag(&self) -> Option<u64> {
        let active = self.tasks.iter().filter(|task| !matches!(task.phase, Phase::Standby { .. }));
        active.filter_map(|task| task.lag).reduce(u64::saturating_add)
    }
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

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "container {} ({} on {}): {}", self.seat, self.allocation, self.host, self.cause)
    }
}
