//! Finds out by which rule the keys of a job's inputs were placed, so that joins and folds repartition where they must.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use grete_connector::Systems;
use grete_connector::system::{At, Extent, Framing, Patience};
use grete_core::settings::{Partitioner, STREAM_PARTITIONER};
use grete_core::{Config, Result, Split, StreamName};
use grete_operators::is_in_place;
use grete_plan::{JobModel, Plan};
use grete_task::Definition;

use super::recorded_model::RecordedModel;

const SAMPLED_PARTITIONS: u32 = 64;
const SAMPLED_KEYS: usize = 200;
/// What has not come by then is left to the checks in the running job.
const SAMPLING_TIME: Duration = Duration::from_secs(5);
const RULES: [Partitioner; 2] = [Partitioner::Murmur2, Partitioner::Crc32];

/// What the first keys of an input's partitions say.
struct Sample {
    /// The rules that none of them breaks.
    fitting: Vec<Partitioner>,
    /// Whether they are the first that the input ever had.
    is_from_start: bool,
}

/// What is known of an input's keys.
struct Evidence {
    sample: Sample,
    /// The rule that the job has held them to so far.
    recorded: Option<Partitioner>,
    /// Whether the job has state that lies where the input's producer has put the keys.
    has_placed_state: bool,
}

impl Evidence {
    /// State is placed by the recorded rule. Another may follow only if all that the job has read fits that too.
    fn allows(&self, rule: Partitioner) -> bool {
        let may_change = self.sample.is_from_start && self.recorded.is_some_and(|before| RULES.contains(&before));
        self.sample.fitting.contains(&rule) && (may_change || self.recorded.is_none_or(|before| before == rule))
    }

    fn best(&self) -> Partitioner {
        // A rule that the keys break stops the job, where a repartition would mix up state that is split already.
        let otherwise = if self.has_placed_state { Partitioner::Murmur2 } else { Partitioner::None };
        let fitting = self.recorded.into_iter().chain(RULES).find(|rule| self.allows(*rule));
        fitting.or(self.recorded).unwrap_or(otherwise)
    }
}

/// The config with a partitioner for each input that needs one.
pub async fn settle(definition: &Definition, plan: &Plan, config: &Config, recorded: &RecordedModel) -> Result<Config> {
    let systems = &Systems::new(config, Patience::Brief);
    let repartitions = |config: &Config| -> Option<BTreeSet<String>> {
        Some(definition.graph(config).ok()?.repartitions().iter().map(|stream| stream.id.clone()).collect())
    };
    let usual = repartitions(config);
    let mut relied_on = Vec::new();
    for input in plan.graph.inputs() {
        let setting = STREAM_PARTITIONER.of(&input.id);
        let mut scattered = config.clone();
        scattered.set(&setting, Partitioner::None);
        if config.optional(&setting)?.is_none() && repartitions(&scattered) != usual {
            relied_on.push(input);
        }
    }
    if relied_on.is_empty() {
        return Ok(config.clone());
    }

    let model = recorded.get(plan, systems).await?.cloned().unwrap_or_default();
    let mut evidence = BTreeMap::new();
    for input in relied_on {
        let stream = &plan.streams[&input.id];
        let sample = sample(stream, input.format.key.framing.is_json(), systems).await?;
        evidence.insert(&input.id, with_record(sample, &input.id, stream, &model));
    }
    // One rule for all saves their joins a repartition.
    let is_settled = evidence.values().all(|input| input.recorded == Some(input.best()));
    let common = RULES.into_iter().find(|rule| !is_settled && evidence.values().all(|input| input.allows(*rule)));
    let mut config = config.clone();
    for (id, input) in evidence {
        config.set(&STREAM_PARTITIONER.of(id), common.unwrap_or_else(|| input.best()));
    }
    Ok(config)
}

/// By input, the rule that a [settled](settle) config holds its keys to.
pub fn rules_of(plan: &Plan, config: &Config) -> Result<BTreeMap<String, Partitioner>> {
    let mut rules = BTreeMap::new();
    for input in plan.graph.inputs() {
        rules.extend(config.optional(&STREAM_PARTITIONER.of(&input.id))?.map(|rule| (input.id.clone(), rule)));
    }
    Ok(rules)
}

/// Adds what the job has recorded of the input, which it may have had under another id, or bound to another stream.
fn with_record(mut sample: Sample, id: &str, stream: &StreamName, model: &JobModel) -> Evidence {
    let renamed = || model.streams.iter().find(|(_, before)| before.name == *stream);
    let Some((id, before)) = model.streams.get_key_value(id).or_else(renamed) else {
        return Evidence { sample, recorded: None, has_placed_state: false };
    };
    sample.is_from_start &= before.name == *stream;
    let has_placed_state = model.stages.iter().any(|stage| stage.inputs.contains(id) && !stage.stores.is_empty());
    Evidence { sample, recorded: before.partitioner, has_placed_state }
}

async fn sample(stream: &StreamName, is_json: bool, systems: &Systems) -> Result<Sample> {
    let source = systems.source(&stream.system)?;
    let mut sample = Sample { fitting: RULES.into(), is_from_start: true };
    // Discovery says what is wrong with a stream that cannot be described.
    let described = source.describe(&stream.name).await.unwrap_or(None);
    let Some(partitions) = described.map(|info| info.partitions).filter(|count| *count > 1) else { return Ok(sample) };
    if source.extent(&stream.name) != Extent::Endless {
        return Ok(Sample { fitting: Vec::new(), ..sample });
    }
    let splits = Split::all(&stream.name, partitions.min(SAMPLED_PARTITIONS));
    let mut reader = source.reader();
    for (split, oldest) in splits.iter().zip(source.locate(&splits, At::Oldest).await?) {
        sample.is_from_start &= oldest.offset == 0;
        reader.subscribe(split.partition.into(), split.clone(), oldest, Framing::Lines);
    }
    let read = async {
        let mut unread = splits.len();
        while unread > 0 {
            let chunk = reader.next().await?;
            let records = || chunk.batches.iter().flat_map(|batch| batch.records()).flatten();
            for key in records().filter_map(|record| record.key).take(SAMPLED_KEYS) {
                let is_as_encoded = !is_json || is_compact(key);
                let partition = chunk.subscription as u32;
                sample.fitting.retain(|rule| is_as_encoded && is_in_place(*rule, key, partition, partitions));
            }
            if records().next().is_some() || chunk.end.is_none_or(|end| chunk.next >= end) {
                reader.unsubscribe(chunk.subscription);
                unread -= 1;
            }
        }
        Result::<()>::Ok(())
    };
    tokio::time::timeout(SAMPLING_TIME, read).await.unwrap_or(Ok(()))?;
    Ok(sample)
}

/// Whether a key may be the bytes that Grete encodes it as. With other spaces or escapes, it hashes differently.
fn is_compact(json: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(json).map_or(true, |key| key.to_string().len() == json.len())
}
