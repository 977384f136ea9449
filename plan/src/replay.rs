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
    offset: i64,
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

    /// The stream that a key names.
    pub fn stream(key: &str) -> Option<&str> {
        let (_partition, rest) = key.strip_prefix(Self::ALL)?.split_once('/')?;
        Some(rest.rsplit_once('/')?.0)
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
}

impl Replayed {
    /// Its key.
    pub const KEY: &'static str = "replayed";
}

impl Stored for Replayed {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "position in the dead letters";
}
