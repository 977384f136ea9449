//! The records of the coordinator stream: all that a later AM needs to carry on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use grete_core::stored::Stored;
use grete_core::{Owner, Result, TaskId};
use serde::{Deserialize, Serialize};

use crate::{AllocationId, Counters, Outcome};

/// The key of the [`JobModel`](grete_plan::JobModel).
pub const MODEL_KEY: &str = "model";
/// The key of a model whose streams are being deleted. Whoever finds it finishes that work.
pub const DISCARDED_MODEL_KEY: &str = "discarded-model";

/// The run that holds the job, or held it last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The run's name: on YARN, its application id.
    pub id: String,
    /// Which of the run's AMs this is, from 1.
    pub attempt: u32,
    /// Where that AM runs.
    pub home: Home,
    /// Where it serves.
    pub url: String,
    /// When it last said that it was alive, in epoch milliseconds.
    pub renewed_ms: i64,
    /// Set once the run is over.
    pub ended: Option<Result<Outcome>>,
}

impl Run {
    /// Its key.
    pub const KEY: &'static str = "run";
}

/// Where an AM runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Home {
    /// In the YARN application that the run is named after.
    Yarn,
    /// In a client's process.
    Process {
        /// The host's name.
        host: String,
        /// The process id.
        pid: u32,
        /// The kernel's boot and process id namespace, outside which the id means nothing.
        namespace: String,
        /// When the process started, which tells it from a later one with its id.
        started: String,
    },
}

impl Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.home {
            Home::Yarn => write!(f, "on YARN as {}", self.id),
            Home::Process { host, pid, .. } => write!(f, "on {host} as process {pid}"),
        }
    }
}

/// What a run has been asked to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    /// How many containers should run tasks.
    pub containers: u32,
    /// Whether to go on.
    pub goal: Goal,
    /// The last incarnation that was given out.
    pub incarnation: u32,
    /// Once all tasks have finished, what they counted.
    pub counters: Counters,
}

impl Intent {
    /// Its key.
    pub const KEY: &'static str = "intent";
}

/// Whether a run goes on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    /// It processes its inputs.
    Run,
    /// It empties its repartition streams, and then ends.
    Drain,
    /// It stops its containers, and then ends like this.
    End(Result<Outcome>),
}

/// A container that may be running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// What it runs in.
    pub allocation: AllocationId,
    /// Where.
    pub host: String,
    /// The page of its logs, where it has one.
    pub logs: Option<String>,
    /// Its number within the job, which it shares with its standbys, predecessors and successors.
    pub seat: u32,
    /// Rises with each container of a run.
    pub incarnation: u32,
    /// Whether it has been given up, so that it only remains to fence its workers.
    pub retired: bool,
}

impl Placement {
    /// What the keys of placements start with.
    pub const KEY_PREFIX: &'static str = "container/";

    /// The key of a container's placement.
    pub fn key(allocation: &AllocationId) -> String {
        format!("{}{allocation}", Self::KEY_PREFIX)
    }
}

/// The host that has a seat's state on its disk. It outlives the run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Affinity {
    /// The seat.
    pub seat: u32,
    /// The host.
    pub host: String,
}

impl Affinity {
    /// What the keys of affinities start with.
    pub const KEY_PREFIX: &'static str = "affinity/";

    /// The key of a seat's affinity.
    pub fn key(seat: u32) -> String {
        format!("{}{seat}", Self::KEY_PREFIX)
    }
}

/// The tasks that a worker may write for. Committing it without a task revokes that task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The worker.
    pub owner: Owner,
    /// Its tasks.
    pub tasks: BTreeSet<TaskId>,
    /// Revoked tasks that it may not have let go of yet. Nobody else is granted them.
    pub revoked: BTreeSet<TaskId>,
}

impl Grant {
    /// What the keys of grants start with.
    pub const KEY_PREFIX: &'static str = "grant/";

    /// The key under which a worker confirms its grant.
    pub fn key(owner: &Owner) -> String {
        format!("{}{owner}", Self::KEY_PREFIX)
    }
}

macro_rules! stored {
    ($($record:ty: $what:literal,)+) => {$(
        impl Stored for $record {
            const VERSION: u32 = 1;
            const WHAT: &'static str = $what;
        }
    )+};
}

stored! {
    Run: "run",
    Intent: "intent",
    Placement: "container placement",
    Affinity: "host affinity",
    Grant: "grant",
}

/// How the Samza job that this one took over from wrote its outputs. Workers go on in that way.
#[derive(Default, Serialize, Deserialize)]
pub struct SamzaOutputs {
    /// For each output that Samza wrote, whether it placed keys by their Java hashes.
    pub by_hash_code: BTreeMap<String, bool>,
}

impl SamzaOutputs {
    /// Its key.
    pub const KEY: &'static str = "samza";
}

impl Stored for SamzaOutputs {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "account of Samza's outputs";
}
