//! Has a job that took over from Samza go on writing its outputs as Samza did, since other jobs rely on that.

use std::collections::BTreeMap;

use grete_connector::system::{At, Framing, Position, Source};
use grete_connector::{Compacted, Systems};
use grete_control::coordinator::SamzaOutputs;
use grete_core::{Config, Result, Split, batch, java_hash};
use grete_plan::Plan;

const SAMPLED_PARTITIONS: u32 = 8;
const SAMPLED_RECORDS: i64 = 100;

/// Finds out how Samza has placed keys, and records that.
pub async fn record(plan: &Plan, config: &Config, systems: &Systems) -> Result<()> {
    let mut by_hash_code = BTreeMap::new();
    for output in plan.graph.outputs() {
        let stream = &plan.streams[&output.id];
        let Ok(log) = systems.log(&stream.system) else { continue };
        // A task of the low-level API names its key as the partition key unless it takes care not to.
        let is_low_level = config.text("task.class").is_some();
        let by_hash = match java_hash::for_codec(&output.format.key.name) {
            Some(hash) => placed_by_hash_code(&*log, &stream.name, hash).await?.unwrap_or(is_low_level),
            None => false,
        };
        by_hash_code.insert(output.id.clone(), by_hash);
    }
    let log = systems.log(&plan.log_system)?;
    let mut writer = log.writer().await?;
    Compacted::new(log, &plan.coordinator_stream())
        .put(&mut *writer, SamzaOutputs::KEY, &SamzaOutputs { by_hash_code })
        .await?;
    writer.commit().await
}

/// Whether more of a topic's newest keys lie where Java's hash puts them than where Kafka's does, unless it is a tie.
async fn placed_by_hash_code(source: &dyn Source, stream: &str, hash: java_hash::KeyHash) -> Result<Option<bool>> {
    let partitions = source.describe(stream).await?.map_or(0, |info| info.partitions);
    let mut lead = 0;
    for partition in 0..partitions.min(SAMPLED_PARTITIONS) {
        let split = [Split::new(stream, partition)];
        let oldest = source.locate(&split, At::Oldest).await?.pop().unwrap_or_default();
        let newest = source.locate(&split, At::Newest).await?.pop().unwrap_or_default();
        let start = Position { offset: oldest.offset.max(newest.offset - SAMPLED_RECORDS), epoch: None, ..oldest };
        let mut reader = source.reader();
        reader.subscribe(0, split[0].clone(), start, Framing::Lines);
        loop {
            let chunk = reader.next().await?;
            for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
                let Some(key) = record?.key else { continue };
                lead += i32::from(java_hash::partition_for(hash(key), partitions) == partition);
                lead -= i32::from(batch::partition_for(key, partitions) == partition);
            }
            if chunk.end.is_some_and(|end| chunk.next >= end.min(newest.offset)) {
                break;
            }
        }
    }
    Ok((lead != 0).then_some(lead > 0))
}
