//! Facts about streams that plans record and systems act on.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Result, StreamName};

/// How a stream ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Never, like a topic.
    Endless,
    /// By itself, like a file.
    Bounded,
    /// By itself, and it can be read only once, like stdin.
    Fleeting,
}

/// A place in a partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The next offset to read. In a file, records are numbered from 0.
    pub offset: i64,
    /// The leader epoch of the last batch read, by which truncation is noticed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<i32>,
    /// The topic or file that the offset belongs to, or a reader's bookmark. A reader refuses to go on in another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
}

/// What a stream is for, which decides how long it keeps records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// Users' records, under the system's defaults.
    Data,
    /// The coordinator or checkpoint stream: compacted, and small enough to be read whole. It keeps deletions for at
    /// least [`TABLE_DELETIONS_KEPT`].
    Table,
    /// A changelog: compacted. It keeps deletions for at least [`DELETIONS_KEPT`].
    Changelog,
    /// A repartition stream: records of any timestamp are kept until they are trimmed.
    Repartition,
}

/// How long a changelog keeps a deletion after it is written, at least.
pub const DELETIONS_KEPT: Duration = Duration::from_secs(24 * 60 * 60);

/// How long a table keeps a deletion after it is written, at least. Kafka keeps commit markers as long.
pub const TABLE_DELETIONS_KEPT: Duration = Duration::from_secs(10 * 60);

/// A stream's settings under its system's own names, such as `cleanup.policy`.
pub type StreamSettings = BTreeMap<String, String>;

/// A job's output, to be created.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputSpec {
    /// The stream.
    pub stream: StreamSpec,
    /// All that is set under `streams.ID.` and is not Grete's. A system picks what it knows.
    pub settings: StreamSettings,
    /// Whether it is for dead letters, some of which were too large for another stream.
    pub takes_dead_letters: bool,
}

/// A stream to be created.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamSpec {
    /// Its name in its system.
    pub name: String,
    /// Its partition count.
    pub partitions: u32,
    /// What it is for.
    pub purpose: Purpose,
}

/// What a job's systems can do. Asking takes no I/O.
pub trait Capabilities {
    /// How a stream ends.
    fn extent(&self, stream: &StreamName) -> Result<Extent>;

    /// Whether a system's log compacts and trims. It is an error if the system is no log.
    fn frees_space(&self, system: &str) -> Result<bool>;

    /// The system that holds the own streams of a bounded job that writes to this one, if this is no log itself.
    fn log_for_bounded_jobs(&self, system: &str) -> Option<&'static str>;

    /// Whether a system writes exactly once outside the job's log.
    fn makes_promises(&self, system: &str) -> Result<bool>;
}
