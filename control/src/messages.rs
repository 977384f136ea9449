//! What the AM tells a worker, and what the worker tells the AM. Both are whole states, so any may be lost or repeated.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use grete_connector::system::Holdup;
use grete_core::metrics::{CustomMetric, Latencies};
use grete_core::{Error, Owner, StreamName, TaskId};
use grete_plan::JobModel;
use serde::{Deserialize, Serialize};

/// What a worker should be doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orders {
    /// Differs from that of the orders before, and comes back in [`WorkerReport::obeyed`].
    pub version: u64,
    /// Who the worker is. This never changes.
    pub owner: Owner,
    /// The job's tasks and streams.
    pub model: Arc<JobModel>,
    /// The tasks to run. Their grant is committed before they are listed here.
    pub active: BTreeSet<TaskId>,
    /// The tasks whose state to keep warm, without writing anything.
    pub standby: BTreeSet<TaskId>,
    /// Whether to go on.
    pub mode: Mode,
    /// Set after a process died without saying why: the worker then names records on stderr before it processes them.
    pub careful: bool,
}

/// Whether a worker goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// It processes its tasks. It stays when they have finished, until it is stopped.
    Run,
    /// It commits, and then processes nothing.
    Pause,
    /// It reads no more from the job's inputs and empties the repartition streams; then its tasks finish.
    Drain,
    /// It commits and exits.
    Stop,
    /// It exits without a commit, because it was replaced.
    Abandon,
}

/// How a worker is doing. Counts run from the worker's start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkerReport {
    /// The last orders carried out. Tasks that they leave out are committed and will not be written for again.
    pub obeyed: Option<u64>,
    /// How long it had run when it took these counts. It takes them every second, unless it is stuck.
    pub age: Option<Duration>,
    /// Its tasks.
    pub tasks: Vec<TaskReport>,
    /// Records processed.
    pub records_in: u64,
    /// Records sent to outputs and repartition streams.
    pub records_out: u64,
    /// Bad records that a policy skipped.
    pub records_skipped: u64,
    /// Those of them that it kept as dead letters.
    pub records_dead_lettered: u64,
    /// Records that came too late for a window or a join.
    pub records_late: u64,
    /// Records processed per second, lately.
    pub rate_in: f64,
    /// Records sent per second, lately.
    pub rate_out: f64,
    /// The share of its time, from 0 to 1, that it lately spent on anything but waiting for input.
    pub busy: f64,
    /// Commits made.
    pub commits: u64,
    /// The time to process a record, as the mean of its batch, over the last minute or two.
    pub process_latency: Latencies,
    /// The time that a commit takes, over the last minute or two.
    pub commit_latency: Latencies,
    /// The job's own metrics, by name.
    pub custom: BTreeMap<String, CustomMetric>,
    /// What it is waiting out.
    pub trouble: Option<Holdup>,
    /// The systems that do not answer it.
    pub unreachable: Vec<String>,
    /// Whether one of its tasks has asked the job to stop, and that is committed.
    pub wants_stop: bool,
    /// Set in its last report: `Ok` after a stop, or why it failed.
    pub exit: Option<Result<(), Error>>,
}

/// How a task is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskReport {
    /// The task.
    pub id: TaskId,
    /// Where it is in its life.
    pub phase: Phase,
    /// Records processed.
    pub records_in: u64,
    /// Records processed per second, lately.
    pub rate: f64,
    /// The share of its worker's time, from 0 to 1, that its callbacks lately took.
    pub busy: f64,
    /// The partitions that it reads.
    pub inputs: Vec<InputReport>,
    /// The event time that all its inputs have reached.
    pub watermark: Option<i64>,
    /// The memory and disk that each of its stage's stores takes.
    pub store_bytes: Vec<u64>,
}

/// How far a task has come in one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputReport {
    /// The stream.
    pub stream: StreamName,
    /// The partition.
    pub partition: u32,
    /// The next offset to process.
    pub offset: i64,
    /// The offsets from there to the end, where that is known.
    pub lag: Option<u64>,
    /// Whether fetched records are waiting. It then may fetch no more, and so not learn that the end has moved.
    pub has_queue: bool,
    /// Offsets passed per second, lately.
    pub rate: f64,
    /// The event time that it has reached, if it takes part in event time and has one.
    pub time: Option<i64>,
    /// Set while it belongs to an outside input, takes part in event time, and has nothing to read.
    pub silence: Option<Silence>,
}

/// A time in which a partition has had nothing to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Silence {
    /// How long it has lasted.
    pub duration: Duration,
    /// Whether event time has stopped waiting for the partition.
    pub is_idle: bool,
}

impl InputReport {
    /// Whether its lag may be too low.
    pub fn has_stale_lag(&self) -> bool {
        self.has_queue && self.lag.is_some()
    }
}

impl TaskReport {
    /// The report of a task that has done nothing yet.
    pub fn new(id: TaskId, phase: Phase) -> Self {
        let (inputs, store_bytes) = Default::default();
        Self { id, phase, records_in: 0, rate: 0.0, busy: 0.0, inputs, watermark: None, store_bytes }
    }

    /// Whether it only keeps its state warm.
    pub fn is_standby(&self) -> bool {
        matches!(self.phase, Phase::Standby { .. })
    }
}

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// It is replaying its changelogs before it runs.
    Restoring {
        /// Offsets replayed.
        done: u64,
        /// Offsets to replay in all.
        total: u64,
    },
    /// It follows its changelogs for another worker.
    Standby {
        /// Offsets not yet replayed, once known.
        behind: Option<u64>,
    },
    /// It processes records.
    Running,
    /// It has ended or drained, and that is committed.
    Finished,
}

impl Phase {
    /// Whether a standby is so nearly up to date that it could take over without a noticeable pause.
    pub fn is_warm(self) -> bool {
        const NEARLY: u64 = 10_000;
        matches!(self, Self::Standby { behind: Some(behind) } if behind <= NEARLY)
    }
}

impl WorkerReport {
    /// The part that the AM acts on, so that a change of it must not wait for the next heartbeat.
    pub fn gist(&self) -> impl PartialEq + use<> {
        let count = |wanted: fn(Phase) -> bool| self.tasks.iter().filter(|task| wanted(task.phase)).count();
        let phases = [Phase::is_warm, |phase| phase == Phase::Running, |phase| phase == Phase::Finished].map(count);
        (self.obeyed, self.wants_stop, phases)
    }
}

/// A callback that has not returned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stall {
    /// The task, stream, partition and offset.
    pub place: String,
    /// How long it has been running.
    pub duration: Duration,
}

/// Names what a container runs in: a YARN container, a process or a thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AllocationId(pub Arc<str>);

impl AllocationId {
    /// The allocation of that name.
    pub fn new(name: impl fmt::Display) -> Self {
        Self(name.to_string().into())
    }
}

impl fmt::Display for AllocationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
