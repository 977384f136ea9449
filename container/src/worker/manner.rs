//! Places and stamps an output's records as Samza does. It rewrites finished batches, so other outputs pay nothing.

use std::collections::BTreeMap;

use grete_control::coordinator::SamzaOutputs;
use grete_core::batch::{BATCH_BYTES, BatchBuilder, OutBatch, RawRecord};
use grete_core::java_hash::{self, KeyHash};
use grete_core::settings::{Partitioner, STREAM_PARTITIONER, STREAM_TIMESTAMPS, Timestamps};
use grete_core::{Config, Error, Result, now_ms};
use grete_plan::graph::Stream;

pub(super) struct Manner {
    key_hash: Option<KeyHash>,
    stamps_now: bool,
}

impl Manner {
    /// What the config asks for, or else what Samza did. It is absent where that is Grete's own way.
    pub fn of(output: &Stream, config: &Config, samzas: &SamzaOutputs) -> Result<Option<Self>> {
        let samza = samzas.by_hash_code.get(&output.id);
        let setting = STREAM_PARTITIONER.of(&output.id);
        let by_hash_code = match config.optional(&setting)? {
            None => samza == Some(&true),
            Some(Partitioner::HashCode) => true,
            Some(Partitioner::Murmur2) => false,
            Some(other) => {
                return Err(Error::config(format!("{} is {other}, which only an input can have", setting.key()))
                    .remedy("set it to murmur2 or hash-code"));
            }
        };
        let timestamps = config.optional(&STREAM_TIMESTAMPS.of(&output.id))?;
        let stamps_now = timestamps.map_or(samza.is_some(), |it| it == Timestamps::Sent);
        let codec = &output.format.key.name;
        let key_hash = java_hash::for_codec(codec).filter(|_| by_hash_code);
        if by_hash_code && key_hash.is_none() {
            return Err(Error::config(format!(
                "output {} has {codec} keys, whose hash in Java is not known",
                output.id
            ))
            .remedy(format!("give it text, numbers or UUIDs as keys, or set {} to murmur2", setting.key())));
        }
        Ok((by_hash_code || stamps_now).then_some(Self { key_hash, stamps_now }))
    }

    /// The records of a batch for one partition of so many, with the partitions that they now go to.
    pub fn rewrite(&self, batch: OutBatch, partition: u32, partitions: Option<u32>) -> Result<Vec<(u32, OutBatch)>> {
        let now = self.stamps_now.then(now_ms);
        let limit = batch.as_ref().len().min(BATCH_BYTES);
        let mut builders = BTreeMap::<u32, BatchBuilder>::new();
        let mut batches = Vec::new();
        for record in batch.into_batch(0).records() {
            let record = record?;
            let partition = match (self.key_hash, record.key, partitions) {
                (Some(hash), Some(key), Some(all)) => java_hash::partition_for(hash(key), all),
                _ => partition,
            };
            let record = RawRecord { timestamp: now.unwrap_or(record.timestamp), ..record };
            batches.extend(builders.entry(partition).or_default().push(&record, limit).map(|full| (partition, full)));
        }
        batches.extend(builders.into_iter().filter_map(|(partition, mut rest)| Some((partition, rest.finish()?))));
        Ok(batches)
    }
}
