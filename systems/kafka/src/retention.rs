//! Keeps retention from deleting records just because their timestamps are old.
//!
//! Kafka deletes a partition's segments from the oldest on, while their newest timestamps are too old. So any record
//! with a recent time, even a commit marker, shelters all that is written after it.

use std::collections::BTreeSet;

use grete_core::{Error, Result, Split, now_ms};

use crate::cluster::Cluster;

/// What a copy of a topic takes over from it.
pub const INHERITED: [&str; 5] =
    ["cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms", "max.message.bytes"];

/// What a writer knows of the recent records in one partition.
#[derive(Default)]
pub struct Shelter {
    lasts_until: i64,
}

impl Shelter {
    /// Refuses a batch that Kafka would delete at its next check.
    pub async fn admit(&mut self, cluster: &Cluster, split: &Split, newest_time: i64) -> Result<()> {
        let Some(limit) = cluster.limits.borrow().get(&*split.stream).and_then(|limits| limits.age) else {
            return Ok(());
        };
        let now = now_ms();
        let recent = now - limit / 2;
        // Without a time, Kafka goes by when the segment was written.
        let is_expired = (0..now - limit).contains(&newest_time);
        if is_expired && now >= self.lasts_until {
            let splits = BTreeSet::from([split]);
            if cluster.retrying(async || cluster.list_offsets(&splits, recent).await).await?.is_empty() {
                return Err(expired(split, now - newest_time, limit));
            }
        } else if newest_time < recent {
            return Ok(());
        }
        self.lasts_until = now + limit / 4;
        Ok(())
    }
}

fn expired(split: &Split, age: i64, limit: i64) -> Error {
    let topic = &split.stream;
    Error::permanent(format!(
        "Kafka would at once delete what is written to {split}: its timestamps are {} hours old, and the topic has \
         retention.ms={limit}",
        age / 3_600_000
    ))
    .remedy(format!(
        "keep by size: kafka-configs.sh --alter --topic {topic} --add-config retention.ms=-1,retention.bytes=BYTES; \
         or by time of writing, with message.timestamp.type=LogAppendTime"
    ))
}
