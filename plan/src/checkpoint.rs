//! The records of the checkpoint stream: one per task, written in the transaction that they describe.

use std::collections::BTreeMap;

use grete_core::stored::Stored;
use grete_core::stream::Position;
use grete_core::{StreamName, TaskId};
use serde::{Deserialize, Serialize};

use crate::time::Progress;

/// By task, where it goes on.
pub type Checkpoints = BTreeMap<TaskId, Checkpoint>;

/// All that a task needs to go on from its last commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// How far each input partition has been processed.
    pub inputs: Vec<InputMark>,
    /// By store, the end of its changelog.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changelogs: BTreeMap<String, ChangelogMark>,
    /// By store that was added to a job under way, the newest event time among the records that it has not seen.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub missed_until: BTreeMap<String, i64>,
    /// By store whose delay has been raised, the time up to which its entries had come due before that.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub closed_until: BTreeMap<String, i64>,
    /// By output id, what its sink must still publish.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub promises: BTreeMap<String, String>,
    /// By store, the next key of a scan that spans commits, or null once that scan is over.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scans: BTreeMap<String, Option<Vec<u8>>>,
    /// By name, what the task has counted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<String, u64>,
    /// How far the task has got.
    pub progress: Progress,
}

impl Checkpoint {
    /// What the keys of checkpoints start with.
    pub const KEY_PREFIX: &'static str = "task/";

    /// Has event time start again with the next record. Stores and offsets stay.
    pub fn forget_time(&mut self) {
        self.inputs.iter_mut().for_each(|mark| mark.time = None);
        self.closed_until.clear();
        self.progress.watermark = None;
        self.progress.newest = None;
    }

    /// The key of a task's checkpoint.
    pub fn key(task: &TaskId) -> String {
        format!("{}{task}", Self::KEY_PREFIX)
    }
}

impl Stored for Checkpoint {
    const VERSION: u32 = 2;
    const WHAT: &'static str = "checkpoint";
}

/// A job's offsets in the streams that it has read, and is no longer bound to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unbound {
    /// By the stage that read them.
    pub stages: BTreeMap<String, Vec<InputMark>>,
}

impl Unbound {
    /// Its key in the checkpoint stream.
    pub const KEY: &'static str = "unbound";
}

impl Stored for Unbound {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "offsets of unbound inputs";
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
    /// The newest timestamp among its records, which no sound event time exceeds by much.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<i64>,
}

/// How far a store's changelog has been written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangelogMark {
    /// The offset after the last change.
    pub end: Position,
    /// Made when the store was first empty. A local copy with another belongs to other state.
    pub lineage: String,
}
