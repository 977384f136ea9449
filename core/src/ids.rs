//! The names of jobs, streams, tasks and their owners.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A job's identity, from `job.name` and `job.id`. It displays as `name_id`, its name on YARN.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobId {
    /// `job.name`.
    pub name: String,
    /// `job.id`, which tells instances of one job apart.
    pub id: String,
}

impl Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.name, self.id)
    }
}

/// A stream and the system that it lives in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StreamName {
    /// The system's name in the config.
    pub system: String,
    /// The stream's name in that system: a topic or a path.
    pub name: String,
}

impl Display for StreamName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.system, self.name)
    }
}

/// One partition of a stream, within a system.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Split {
    /// The stream's name in its system.
    pub stream: Arc<str>,
    /// The partition's number.
    pub partition: u32,
}

impl Split {
    /// Names a partition.
    pub fn new(stream: impl Into<Arc<str>>, partition: u32) -> Self {
        Self { stream: stream.into(), partition }
    }

    /// Each of a stream's partitions.
    pub fn all(stream: &str, partitions: u32) -> Vec<Self> {
        let stream = Arc::<str>::from(stream);
        (0..partitions).map(|partition| Self::new(stream.clone(), partition)).collect()
    }
}

impl Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stream {}, partition {}", self.stream, self.partition)
    }
}

/// A task: one partition number of a stage. It displays as `stage/partition`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId {
    /// The stage's name.
    pub stage: Arc<str>,
    /// The partition number.
    pub partition: u32,
}

impl Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.stage, self.partition)
    }
}

/// One life of one worker. No two share a transactional id, so a late zombie cannot fence its replacement.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Owner {
    /// The submission that it belongs to.
    pub run: String,
    /// The worker's number within the job.
    pub slot: u32,
    /// Rises each time that the slot is filled.
    pub incarnation: u32,
}

impl Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.run, self.slot, self.incarnation)
    }
}
