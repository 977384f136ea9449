//! What containers and commands say to the AM.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use grete_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::messages::{Orders, Stall, WorkerReport};
use crate::{Endpoint, PendingQuery, Status, Usage};

/// The longest that the AM holds a heartbeat before it answers that nothing has changed.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// A request that the AM serves.
pub trait Call: Serialize + DeserializeOwned {
    /// Where it is posted.
    const PATH: &'static str;
    /// What comes back.
    type Answer: Serialize + DeserializeOwned;
}

/// Names what a container runs in: a YARN container, a process or a thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AllocationId(pub Arc<str>);

impl AllocationId {
    /// The allocation of that name.
    pub fn new(name: impl Display) -> Self {
        Self(name.to_string().into())
    }
}

impl Display for AllocationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a container is started with, besides the config.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Its run.
    pub run: String,
    /// Its name.
    pub allocation: AllocationId,
    /// Its AM.
    pub master: Endpoint,
    /// What it runs in.
    pub hosting: Hosting,
    /// Where the job keeps local state on this host.
    pub state_dir: PathBuf,
}

/// What a container runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hosting {
    /// A thread of the AM's process, to which signals belong.
    Thread,
    /// A child of the AM's process, which ends with it.
    Process,
    /// An allocation, which outlives an AM.
    Yarn,
}

/// How a run that did not fail has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Its inputs ended, or it caught up with them.
    Finished,
    /// It was stopped, and can be resumed.
    Stopped,
}

/// A container's whole state. The AM holds it until there are new orders, or for [`HEARTBEAT_INTERVAL`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The container.
    pub allocation: AllocationId,
    /// Rises with each heartbeat, so that late ones are ignored.
    pub sequence: u64,
    /// The highest version among the orders that it has.
    pub received: u64,
    /// Its workers' reports, in the order of their orders.
    pub workers: Vec<WorkerReport>,
    /// The callback that has been running longest, if it is slow.
    pub stall: Option<Stall>,
    /// What its process has used, if it has one to itself.
    pub usage: Option<Usage>,
    /// Set in its last heartbeat: `Ok` after a stop, or why it failed.
    pub exit: Option<Result<(), Error>>,
}

/// The answer to a heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    /// Carry on.
    Unchanged,
    /// One set of orders for each worker.
    Orders(Vec<Orders>),
    /// Someone is waiting for stored values.
    Look(Vec<PendingQuery>),
    /// The container is not, or is no longer, part of the job, and exits without a commit.
    Dismissed,
}

impl Call for Heartbeat {
    const PATH: &'static str = "/heartbeat";
    type Answer = Reply;
}

/// Asks for the job's [`Status`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StatusQuery {}

impl Call for StatusQuery {
    const PATH: &'static str = "/status";
    type Answer = Status;
}

/// What an operator can ask of a running job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    /// Commit and end.
    Stop,
    /// Empty the repartition streams, then commit and end.
    Drain,
    /// Run on so many containers.
    Scale(u32),
    /// Commit, and do nothing for [`LONGEST_PAUSE`]. It is answered with a transient error until all workers have.
    Pause,
    /// End a pause.
    Resume,
}

/// After how long a pause that is not asked for again ends, so that a client which dies leaves no job standing.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(20);

impl Call for Command {
    const PATH: &'static str = "/command";
    type Answer = Result<()>;
}
