//! Finds out by which rule the keys of a job's inputs were placed, so that joins and folds repartition where they must.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use grete_connector::system::{At, Extent, Framing, Patience};
use grete_connector::{Compacted, Systems};
use grete_control::coordinator::MODEL_KEY;
use grete_core::{Config, Result, Split, StreamName};
use grete_operators::{PARTITIONER, Partitioner};
use grete_plan::{JobModel, Plan};
use grete_task::Definition;

const SAMPLED_PARTITIONS: u32 = 64;
const SAMPLED_KEYS: usize = 200;
/// What has not come by then is left to the checks in the running job.
const SAMPLING_TIME: Duration = Duration::from_secs(5);
/// With more inputs, there are too many choices to try.
const MOST_SEARCHED: usize = 5;
const RULES: [Partitioner; 2] = [Partitioner::Murmur2, Partitioner::Crc32];

/// By input id.
type Choice = BTreeMap<String, Partitioner>;

/// What the first keys of an input's partitions say.
#[derive(Default)]
struct Sample {
    keys: usize,
    /// For each of the rules, how many of them come before the first in their partition that breaks it.
    fitting: [usize; RULES.len()],
}

impl Sample {
    /// Of an input that no rule can fit.
    const SCATTERED: Self = Self { keys: 1, fitting: [0; RULES.len()] };

    fn score(&self, rule: Partitioner) -> usize {
        RULES.iter().position(|known| *known == rule).map_or(self.keys, |index| self.fitting[index])
    }

    fn fits(&self, rule: Partitioner) -> bool {
        self.score(rule) == self.keys
    }
}

/// The config with a partitioner for each input that needs one. A job that has run before keeps its repartitions.
pub async fn settle(definition: &Definition, plan: &Plan, config: &Config) -> Result<Config> {
    let systems = &Systems::new(config, Patience::Brief);
    let with = |choice: &Choice| {
        let mut config = config.clone();
        choice.iter().for_each(|(id, partitioner)| config.set(&PARTITIONER.of(id), partitioner));
        config
    };
    let repartitions = |choice: &Choice| -> Option<BTreeSet<String>> {
        Some(definition.graph(&with(choice)).ok()?.repartitions().iter().map(|stream| stream.id.clone()).collect())
    };
    let usual = repartitions(&Choice::new());
    let mut samples = BTreeMap::new();
    for input in plan.graph.inputs() {
        let is_relied_on = || repartitions(&[(input.id.clone(), Partitioner::None)].into()) != usual;
        if config.optional(&PARTITIONER.of(&input.id))?.is_none() && is_relied_on() {
            let is_json = input.format.key.framing.is_json();
            samples.insert(input.id.clone(), sample(&plan.streams[&input.id], is_json, systems).await?);
        }
    }
    if samples.is_empty() {
        return Ok(config.clone());
    }
    let common = RULES.into_iter().find(|rule| samples.values().all(|sample| sample.fits(*rule)));
    let best =
        |sample: &Sample| common.or(RULES.into_iter().find(|rule| sample.fits(*rule))).unwrap_or(Partitioner::None);
    let found: Choice = samples.iter().map(|(id, sample)| (id.clone(), best(sample))).collect();
    let Some(recorded) = recorded_repartitions(plan, systems).await? else { return Ok(with(&found)) };
    let mut choices = variations(&found);
    // State is placed as the oldest keys were, so that rule must stay, and stop the job at the first key that breaks it.
    choices.sort_by_key(|choice| {
        let score: usize = choice.iter().map(|(id, rule)| samples[id].score(*rule)).sum();
        (*choice != found, Reverse(score))
    });
    let kept = choices.into_iter().find(|choice| repartitions(choice).as_ref() == Some(&recorded));
    Ok(with(&kept.unwrap_or(found)))
}

fn variations(found: &Choice) -> Vec<Choice> {
    let mut choices = vec![found.clone()];
    for id in found.keys().take(MOST_SEARCHED) {
        let vary = |choice: Choice| {
            let rules = RULES.into_iter().chain([Partitioner::None]);
            rules.map(move |rule| choice.clone().into_iter().chain([(id.clone(), rule)]).collect())
        };
        choices = choices.into_iter().flat_map(vary).collect();
    }
    choices
}

async fn recorded_repartitions(plan: &Plan, systems: &Systems) -> Result<Option<BTreeSet<String>>> {
    let log = systems.log(&plan.log_system)?;
    if log.describe(&plan.coordinator_stream()).await?.is_none() {
        return Ok(None);
    }
    let mut table = Compacted::new(log, &plan.coordinator_stream());
    table.look().await?;
    let own =
        |model: JobModel| model.streams.into_iter().filter(|(_, stream)| stream.format.is_some()).map(|(id, _)| id);
    Ok(table.get(MODEL_KEY)?.map(|model| own(model).collect()))
}

async fn sample(stream: &StreamName, is_json: bool, systems: &Systems) -> Result<Sample> {
    let source = systems.source(&stream.system)?;
    let mut sample = Sample::default();
    // Discovery says what is wrong with a stream that cannot be described.
    let described = source.describe(&stream.name).await.unwrap_or(None);
    let Some(partitions) = described.map(|info| info.partitions).filter(|count| *count > 1) else { return Ok(sample) };
    if source.extent(&stream.name) != Extent::Endless {
        return Ok(Sample::SCATTERED);
    }
    let splits = Vec::from_iter((0..partitions.min(SAMPLED_PARTITIONS)).map(|it| Split::new(stream.name.as_str(), it)));
    let mut reader = source.reader();
    for (split, oldest) in splits.iter().zip(source.locate(&splits, At::Oldest).await?) {
        reader.subscribe(split.partition.into(), split.clone(), oldest, Framing::Lines);
    }
    let read = async {
        let mut unread = splits.len();
        while unread > 0 {
            let chunk = reader.next().await?;
            let records = || chunk.batches.iter().flat_map(|batch| batch.records()).flatten();
            let keys = || records().filter_map(|record| record.key).take(SAMPLED_KEYS);
            sample.keys += keys().count();
            for (rule, fitting) in RULES.iter().zip(&mut sample.fitting) {
                let fits = |key: &&[u8]| {
                    (!is_json || is_compact(key)) && rule.allows(key, chunk.subscription as u32, partitions)
                };
                *fitting += keys().take_while(fits).count();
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
