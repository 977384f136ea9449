//! A plan applied to the streams as they are now: how many tasks there are, and which streams the job needs.

mod grouping;

use std::collections::BTreeMap;
use std::sync::Arc;

use grete_core::settings::{CONTAINER_CORES, CONTAINER_COUNT, Partitioner, REPARTITION_PARTITIONS};
use grete_core::stored::Stored;
use grete_core::stream::{Capabilities, Extent, Purpose, StreamSpec};
use grete_core::{Config, Error, Result, StreamName, TaskId};
use serde::{Deserialize, Serialize};

use crate::Plan;
use crate::graph::{Queries, Stage};
pub use grouping::{Grouping, wants_one_container};

/// A job's tasks and streams. The AM records it in the coordinator stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobModel {
    /// The stages, in the plan's order.
    pub stages: Vec<StageModel>,
    /// By id, the inputs and repartition streams.
    pub streams: BTreeMap<String, StreamModel>,
    /// The plan's edition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edition: Option<String>,
    /// Rises whenever checkpoints are rewritten, after which no earlier progress holds.
    #[serde(default)]
    pub generation: u32,
    /// By id, where its outputs are.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, StreamName>,
    /// What keeps those up to date.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub queries: Queries,
    /// How many [task numbers](Self::number_of) have been given out.
    #[serde(default)]
    pub numbers_used: u32,
    /// The own streams of the model before it that it does not use. Whoever finds them deletes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<String>,
    /// The id of the savepoint that the job started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub savepoint: Option<String>,
}

/// A stage's tasks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageModel {
    /// The stage's name.
    pub name: Arc<str>,
    /// How many tasks it has.
    pub tasks: u32,
    /// Its tasks' [numbers](JobModel::number_of).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub numbers: Vec<u32>,
    /// Whether Grete, and not an input's producer, brings each key to its task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_key: Option<bool>,
    /// Which partitions each task reads.
    #[serde(default)]
    pub grouping: Grouping,
    /// The ids of its inputs.
    pub inputs: Vec<String>,
    /// Its stores.
    pub stores: Vec<StoreModel>,
}

impl StageModel {
    /// Whether it was [by key](Self::by_key) in its model. Version 1 does not say, but a successor may.
    pub(crate) fn is_by_key(&self, model: &JobModel, successor: &Self) -> bool {
        let is_repartition = |id| model.streams.get(id).is_some_and(StreamModel::is_repartition);
        let alike = successor.by_key.filter(|_| successor.inputs == self.inputs);
        self.by_key.or(alike).unwrap_or_else(|| self.inputs.iter().any(is_repartition))
    }
}

/// A store, as it was declared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreModel {
    /// Its name.
    pub name: String,
    /// How its changelog's keys and values are encoded.
    pub format: String,
    /// The settings under which alone its entries are right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    /// How long after their event times its entries come due, if they do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_delay: Option<i64>,
    /// That of the model in which it got its changelog.
    #[serde(default)]
    pub generation: u32,
}

impl StoreModel {
    /// Its changelog's name.
    pub fn changelog(&self, plan: &Plan) -> String {
        named_in(self.generation, plan.changelog_stream(&self.name))
    }
}

/// The name of an own stream that was made for a generation of the model. No two generations make the same.
pub(crate) fn named_in(generation: u32, name: String) -> String {
    if generation == 0 { name } else { format!("{name}.{generation}") }
}

/// A stream that the job reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamModel {
    /// Where it lives.
    pub name: StreamName,
    /// Its partition count.
    pub partitions: u32,
    /// For a repartition stream, its codecs.
    pub format: Option<String>,
    /// For an input, what changes when it is made anew.
    pub identity: Option<String>,
    /// For an input, the rule that its keys were held to, if the job relied on one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitioner: Option<Partitioner>,
    /// For an input of files, which of them is which partition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listing: Option<String>,
    /// By partition, the offsets at which the job first started, if not at the oldest.
    pub from: Option<Vec<i64>>,
    /// By partition, the offsets at which this run stops reading it.
    pub until: Option<Vec<i64>>,
    /// By partition, the hosts that store it, where that is known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<Vec<String>>,
    /// If its name is a pattern, the streams that match. Its own partition count is then the greatest of theirs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<StreamModel>,
}

impl StreamModel {
    /// A stream of which nothing more is known.
    pub fn new(name: StreamName, partitions: u32) -> Self {
        Self {
            name,
            partitions,
            format: None,
            identity: None,
            partitioner: None,
            listing: None,
            from: None,
            until: None,
            hosts: Vec::new(),
            matches: Vec::new(),
        }
    }

    /// Whether it is the job's own, between two stages.
    pub fn is_repartition(&self) -> bool {
        self.format.is_some()
    }

    /// Whether it comes from outside the job.
    pub fn is_input(&self) -> bool {
        !self.is_repartition()
    }

    /// The streams that it stands for: itself, unless its name is a pattern.
    pub fn members(&self) -> &[Self] {
        if self.matches.is_empty() { std::slice::from_ref(self) } else { &self.matches }
    }

    /// The member of that name.
    pub fn member(&self, name: &StreamName) -> Option<&Self> {
        self.members().iter().find(|member| member.name == *name)
    }
}

impl Stored for JobModel {
    const VERSION: u32 = 2;
    const WHAT: &'static str = "job model";
}

impl JobModel {
    /// The tasks and streams for a plan whose inputs, by id, are as given.
    ///
    /// A stage keeps the number of tasks that it has in the recorded model, unless the job asks for another. Such a
    /// model is whole only after [`migrate`](crate::migrate::migrate).
    pub fn new(
        plan: &Plan,
        config: &Config,
        systems: &impl Capabilities,
        inputs: BTreeMap<String, StreamModel>,
        recorded: Option<&Self>,
    ) -> Result<Self> {
        let mut widest = config.get(&CONTAINER_COUNT)?.saturating_mul(config.get(&CONTAINER_CORES)?).get();
        for input in inputs.values() {
            if systems.extent(&input.name)? == Extent::Endless {
                widest = widest.max(input.partitions);
            }
        }
        let mut model = Self { edition: plan.edition.clone(), streams: inputs, ..Self::default() };
        model.outputs.extend(plan.graph.outputs().iter().map(|it| (it.id.clone(), plan.streams[&it.id].clone())));
        model.queries.clone_from(&plan.graph.queries);
        let repartitions = config.optional(&REPARTITION_PARTITIONS)?.map(u32::from);
        for stage in &plan.graph.stages {
            let before = recorded.and_then(|recorded| recorded.forerunner(stage));
            let mut twins = (stage.inputs.iter().filter(|input| input.one_to_one))
                .flat_map(|input| plan.graph.writers(&input.stream.id))
                .filter_map(|writer| Some(model.stage(&writer.name)?.tasks));
            let (grouping, tasks) = match model.group(stage, config, before)? {
                Some(grouped) => grouped,
                None => {
                    let wanted = stage.parallelism.or(twins.clone().next());
                    (Grouping::ByPartition, model.count_tasks(stage, wanted, (repartitions, widest), recorded)?)
                }
            };
            if let Some(other) = twins.find(|other| *other != tasks) {
                return Err(Error::config(format!(
                    "stage {} has {tasks} tasks, and cannot be fed one to one by a stage with {other}",
                    stage.name
                ))
                .remedy("repartition between them instead"));
            }
            for stream in stage.inputs.iter().map(|input| &input.stream).filter(|stream| stream.repartition) {
                let name = plan.streams[&stream.id].clone();
                let stream_model =
                    StreamModel { format: Some(stream.format.to_string()), ..StreamModel::new(name, tasks) };
                model.streams.insert(stream.id.clone(), stream_model);
            }
            let inputs = stage.inputs.iter().map(|input| input.stream.id.clone()).collect();
            let stores = stage.stores.iter().map(|store| StoreModel {
                name: store.name.clone(),
                format: store.format.clone(),
                settings: store.settings.clone(),
                event_delay: store.event_delay,
                generation: 0,
            });
            model.stages.push(StageModel {
                name: stage.name.as_str().into(),
                tasks,
                numbers: (model.numbers_used..model.numbers_used + tasks).collect(),
                by_key: Some(stage.is_by_key()),
                grouping,
                inputs,
                stores: stores.collect(),
            });
            model.numbers_used += tasks;
        }
        Ok(model)
    }

    /// The stage that has a new stage's name, or else one of its stores.
    fn forerunner(&self, stage: &Stage) -> Option<&StageModel> {
        let has_a_store =
            |old: &&StageModel| old.stores.iter().any(|it| stage.stores.iter().any(|new| new.name == it.name));
        self.stage(&stage.name).or_else(|| self.stages.iter().find(has_a_store))
    }

    /// `repartitions` is what the config says for stages that read only repartition streams, and its default.
    fn count_tasks(
        &self,
        stage: &Stage,
        wanted: Option<u32>,
        repartitions: (Option<u32>, u32),
        recorded: Option<&Self>,
    ) -> Result<u32> {
        let outside: Vec<(&str, u32)> = (stage.inputs.iter().filter(|input| !input.broadcast))
            .filter_map(|input| Some((input.stream.id.as_str(), self.streams.get(&input.stream.id)?)))
            .flat_map(|(id, all)| {
                all.members()
                    .iter()
                    .map(move |one| (if all.matches.is_empty() { id } else { &one.name.name }, one.partitions))
            })
            .collect();
        let counts = outside.iter().map(|(_, partitions)| *partitions);
        if stage.stores.is_empty() && !stage.inputs.iter().any(|input| input.stream.repartition) {
            return Ok(counts.max().unwrap_or(1).min(wanted.unwrap_or(u32::MAX)));
        }
        let before = recorded.and_then(|recorded| recorded.forerunner(stage)).filter(|old| {
            // An input that has grown must keep its keys where they are, but another may bring its own count.
            let known =
                recorded.into_iter().flat_map(|recorded| old.inputs.iter().filter_map(|id| recorded.streams.get(id)));
            let inputs = stage.inputs.iter().filter_map(|input| self.streams.get(&input.stream.id));
            let reads_the_same = known.into_iter().any(|then| inputs.clone().any(|now| now.name == then.name));
            !old.stores.is_empty() && reads_the_same || counts.clone().all(|count| count % old.tasks == 0)
        });
        let before = before.map(|before| before.tasks);
        // A key's partition modulo the task count stays the same for any multiple of that count.
        let tasks = match counts.clone().min() {
            Some(fewest) => wanted.or(before).unwrap_or(fewest),
            None => wanted.or(repartitions.0).or(before).unwrap_or(repartitions.1),
        };
        match outside.iter().find(|(_, partitions)| partitions % tasks != 0) {
            None => Ok(tasks),
            Some((id, partitions)) => Err(Error::config(format!(
                "stage {} keeps its keys in {tasks} tasks, but input {id} has {partitions} partitions, so keys would miss their state",
                stage.name
            ))
            .remedy(format!("give {id} a multiple of {tasks} partitions, or repartition it in the job"))),
        }
    }

    /// The stage of that name.
    pub fn stage(&self, name: &str) -> Option<&StageModel> {
        self.stages.iter().find(|stage| &*stage.name == name)
    }

    /// All tasks, stage by stage.
    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        (self.stages.iter())
            .flat_map(|stage| (0..stage.tasks).map(|partition| TaskId { stage: stage.name.clone(), partition }))
    }

    /// A task's number, which names its part files. No other task of the job has it, or will.
    pub fn number_of(&self, task: &TaskId) -> u32 {
        let stored = self.stage(&task.stage).and_then(|stage| stage.numbers.get(task.partition as usize));
        // In version 1 it is the task's place among all.
        let earlier = || self.stages.iter().take_while(|stage| stage.name != task.stage).map(|stage| stage.tasks);
        stored.copied().unwrap_or_else(|| earlier().sum::<u32>() + task.partition)
    }

    pub(crate) fn next_task_number(&self) -> u32 {
        self.numbers_used.max(self.stages.iter().map(|stage| stage.tasks).sum())
    }

    /// The store of that name, and its stage.
    pub fn store(&self, name: &str) -> Option<(&StageModel, &StoreModel)> {
        self.stages.iter().find_map(|stage| Some((stage, stage.stores.iter().find(|store| store.name == name)?)))
    }

    /// The hosts that store the first partition that a task reads, where that is known.
    pub fn hosts_of(&self, task: &TaskId) -> &[String] {
        let stream = self.stage(&task.stage).and_then(|stage| self.streams.get(stage.inputs.first()?));
        stream.and_then(|stream| stream.hosts.get(task.partition as usize)).map_or(&[], Vec::as_slice)
    }

    /// Its changelogs and repartition streams.
    pub fn data_streams(&self, plan: &Plan) -> Vec<StreamSpec> {
        let changelogs = self.stages.iter().flat_map(|stage| {
            let spec = |name| StreamSpec { name, partitions: stage.tasks, purpose: Purpose::Changelog };
            stage.stores.iter().map(|store| store.changelog(plan)).map(spec)
        });
        let repartitions = self.streams.values().filter(|stream| stream.is_repartition()).map(|stream| StreamSpec {
            name: stream.name.name.clone(),
            partitions: stream.partitions,
            purpose: Purpose::Repartition,
        });
        changelogs.chain(repartitions).collect()
    }

    /// The job's own streams. The coordinator stream, which the AM needs before it has a model, comes last.
    pub fn own_streams(&self, plan: &Plan) -> Vec<StreamSpec> {
        let progress = plan.has_progress_stream().then(|| plan.progress_stream());
        let tables = progress.into_iter().chain([plan.checkpoint_stream(), plan.coordinator_stream()]);
        let tables = tables.map(|name| StreamSpec { name, partitions: 1, purpose: Purpose::Table });
        self.data_streams(plan).into_iter().chain(tables).collect()
    }

    /// The names of all own streams that a job with this model may have, but for the coordinator stream.
    pub fn leftovers(&self, plan: &Plan) -> Vec<String> {
        let streams = self.data_streams(plan).into_iter().map(|stream| stream.name);
        streams.chain(self.retired.clone()).chain([plan.progress_stream(), plan.checkpoint_stream()]).collect()
    }

    /// The partitions that an output gets if it has to be created: as many as the tasks that write it.
    /// Dead letters are few, and need only one.
    pub fn output_partitions(&self, plan: &Plan, id: &str) -> u32 {
        if id == Plan::DEAD_LETTERS {
            return 1;
        }
        plan.graph.writers(id).filter_map(|stage| self.stage(&stage.name)).map(|stage| stage.tasks).max().unwrap_or(1)
    }
}
