//! Dead letters that are handed back to a job. They wait in its checkpoint stream, until the commit that has
//! processed them deletes them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use grete_core::batch::{Batch, OutBatch, RawRecord};
use grete_core::stored::Stored;
use grete_core::stream::Position;
use grete_core::{Result, Split};
use serde::{Deserialize, Serialize};

/// One record, as its input had it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replay {
    /// Its offset there.
    pub offset: i64,
    /// A batch of that one record, in Base64.
    batch: String,
}

impl Stored for Replay {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "replayed dead letter";
}

impl Replay {
    /// What the keys of all of them start with.
    pub const ALL: &'static str = "replay/";

    /// A record that is to be processed again.
    pub fn new(record: &RawRecord<'_>) -> Self {
        Self { offset: record.offset, batch: BASE64_STANDARD.encode(OutBatch::of(record)) }
    }

    /// What the keys of those from one partition start with.
    pub fn prefix(origin: &Split) -> String {
        format!("{}{}/{}/", Self::ALL, origin.partition, origin.stream)
    }

    /// The key of the one that was the job's `number`th. Keys sort by that.
    pub fn key(origin: &Split, number: u64) -> String {
        format!("{}{number:020}", Self::prefix(origin))
    }

    /// The partition that a key names.
    pub fn origin(key: &str) -> Option<Split> {
        let (partition, rest) = key.strip_prefix(Self::ALL)?.split_once('/')?;
        Some(Split::new(rest.rsplit_once('/')?.0, partition.parse().ok()?))
    }

    /// The record at its offset.
    pub fn batch(&self) -> Result<Batch> {
        Batch::placed(self.offset, BASE64_STANDARD.decode(&self.batch)?.into())
    }
}

/// How far a job's dead letters have been handed back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replayed {
    /// How many.
    pub count: u64,
    /// By partition of the dead letters, where the others begin.
    pub positions: BTreeMap<String, Position>,
    /// The times that the job was moved back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewinds: Vec<Rewind>,
}

/// A move back over records, which the job reads again. Handing their dead letters back too would count them twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewind {
    /// By partition of the dead letters, where they ended then.
    pub letters_until: Vec<i64>,
    /// By stream and partition, the offset from which on it is read again.
    pub from: BTreeMap<String, BTreeMap<u32, i64>>,
}

impl Rewind {
    /// Whether the job reads a record again.
    pub fn covers(&self, origin: &Split, offset: i64) -> bool {
        self.from.get(&*origin.stream).and_then(|from| from.get(&origin.partition)).is_some_and(|from| *from <= offset)
    }
}

impl Replayed {
    /// Its key.
    pub const KEY: &'static str = "replayed";
}

impl Stored for Replayed {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "position in the dead letters";
}
