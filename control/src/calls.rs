//! What containers and commands say to the AM.

use std::time::Duration;

use grete_core::query::{Findings, StateQuery};
use grete_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::messages::{AllocationId, Orders, Stall, WorkerReport};
use crate::{PendingQuery, QueryAnswer, Status, Usage};

/// The longest that the AM holds a heartbeat before it answers that nothing has changed.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// A request that the AM serves.
pub trait Call: Serialize + DeserializeOwned {
    /// Where it is posted.
    const PATH: &'static str;
    /// What comes back.
    type Answer: Serialize + DeserializeOwned;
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

impl Call for StateQuery {
    const PATH: &'static str = "/state";
    type Answer = Result<Findings>;
}

impl Call for QueryAnswer {
    const PATH: &'static str = "/found";
    type Answer = ();
}
