//! The records of the checkpoint stream: one per task, written in the transaction that they describe.

use std::collections::BTreeMap;

use grete_core::stored::Stored;
use grete_core::stream::Position;
use grete_core::{StreamName, TaskId};
use serde::{Deserialize, Serialize};

/// All that a task needs to go on from its last commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// How far each input partition has been processed.
    pub inputs: Vec<InputMark>,
    /// By store, the end of its changelog.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changelogs: BTreeMap<String, ChangelogMark>,
    /// By output id, what its sink must still publish.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub promises: BTreeMap<String, String>,
    /// By store, the next key of a scan that spans commits, or null once that scan is over.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scans: BTreeMap<String, Option<Vec<u8>>>,
    /// By name, what the task has counted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<String, u64>,
    /// What the task has told the next stages.
    pub progress: Progress,
}

impl Checkpoint {
    /// What the keys of checkpoints start with.
    pub const KEY_PREFIX: &'static str = "task/";

    /// The key of a task's checkpoint.
    pub fn key(task: &TaskId) -> String {
        format!("{}{task}", Self::KEY_PREFIX)
    }
}

impl Stored for Checkpoint {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "checkpoint";
}

/// How far one input partition has been processed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputMark {
    /// The stream.
    pub stream: StreamName,
    /// The partition.
    pub partition: u32,
    /// The next record.
    pub position: Position,
    /// The newest event time seen in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<i64>,
    /// In a repartition stream: by task, what those that write to it have announced.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub upstream: BTreeMap<String, Progress>,
}

/// How far a store's changelog has been written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangelogMark {
    /// The offset after the last change.
    pub end: Position,
    /// Made when the store was first empty. A local copy with another belongs to other state.
    pub lineage: String,
}

/// What a task announces to the tasks that read its repartition streams.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The event time that all its inputs have reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<i64>,
    /// Whether all its inputs are idle, so that its watermark holds nobody back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub idle: bool,
    /// In a stage with feedback, the last round for which it has made work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy_until: Option<i64>,
    /// The run in which it has drained, and will write no more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drained: Option<String>,
    /// Whether its inputs have ended, and it will never write again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ended: bool,
}
