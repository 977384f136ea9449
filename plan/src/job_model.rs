//! A plan applied to the streams as they are now: how many tasks there are, and which streams the job needs.

mod grouping;

use std::collections::BTreeMap;
use std::sync::Arc;

use grete_core::settings::{CONTAINER_CORES, CONTAINER_COUNT, REPARTITION_PARTITIONS};
use grete_core::stored::Stored;
use grete_core::stream::{Capabilities, Extent, Purpose, StreamSpec};
use grete_core::{Config, Error, Result, StreamName, TaskId};
use serde::{Deserialize, Serialize};

use crate::Plan;
use crate::graph::{Stage, Store};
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
}

/// A stage's tasks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageModel {
    /// The stage's name.
    pub name: Arc<str>,
    /// How many tasks it has.
    pub tasks: u32,
    /// Whether keys are tied to its tasks, so that their count must stay.
    pub keyed: bool,
    /// Which partitions each task reads.
    #[serde(default)]
    pub grouping: Grouping,
    /// The ids of its inputs.
    pub inputs: Vec<String>,
    /// Its stores.
    pub stores: Vec<Store>,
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
        let (format, identity, from, until, hosts, matches) = Default::default();
        Self { name, partitions, format, identity, listing: None, from, until, hosts, matches }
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
    /// With the model that the job last recorded, it keeps every key with its state, and refuses a change that
    /// would misread what is stored.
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
        model.generation = recorded.map_or(0, |recorded| recorded.generation);
        let repartitions = config.optional(&REPARTITION_PARTITIONS)?.map_or(widest, u32::from);
        for stage in &plan.graph.stages {
            let before = recorded.and_then(|recorded| recorded.stage(&stage.name));
            let keyed = before.is_some_and(|before| before.keyed)
                || !stage.stores.is_empty()
                || stage.inputs.iter().any(|input| input.stream.repartition);
            let mut twins = (stage.inputs.iter().filter(|input| input.one_to_one))
                .flat_map(|input| plan.graph.writers(&input.stream.id))
                .filter_map(|writer| Some(model.stage(&writer.name)?.tasks));
            let (grouping, tasks) = match model.group(stage, config, before)? {
                Some(grouped) => grouped,
                None => {
                    let wanted = stage.parallelism.or(twins.clone().next());
                    (Grouping::ByPartition, model.count_tasks(stage, keyed, before, wanted, repartitions)?)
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
            model.stages.push(StageModel {
                name: stage.name.as_str().into(),
                tasks,
                keyed,
                grouping,
                inputs,
                stores: stage.stores.clone(),
            });
        }
        recorded.map_or(Ok(()), |recorded| model.check_follows(recorded))?;
        Ok(model)
    }

    fn count_tasks(
        &self,
        stage: &Stage,
        keyed: bool,
        before: Option<&StageModel>,
        wanted: Option<u32>,
        repartitions: u32,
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
        if !keyed {
            return Ok(counts.max().unwrap_or(1).min(wanted.unwrap_or(u32::MAX)));
        }
        // A key's partition modulo the task count stays the same for any multiple of that count.
        let tasks = before.map(|before| before.tasks).or(wanted).or(counts.min()).unwrap_or(repartitions);
        match outside.iter().find(|(_, partitions)| partitions % tasks != 0) {
            None => Ok(tasks),
            Some((id, partitions)) => Err(Error::config(format!(
                "stage {} keeps its keys in {tasks} tasks, but input {id} has {partitions} partitions, so keys would miss their state",
                stage.name
            ))
            .remedy(format!("give {id} a multiple of {tasks} partitions, or repartition it in the job"))),
        }
    }

    /// Refuses a model that would misread the checkpoints, state or repartitioned records of the recorded one.
    fn check_follows(&self, recorded: &Self) -> Result<()> {
        let refuse = |change: String| {
            Err(Error::config(format!("the job has changed so that it would misread what it has stored: {change}"))
                .remedy("undo the change or use a new name for what changed; or start afresh with `grete reset` or another job.id"))
        };
        for (stage, before) in
            self.stages.iter().flat_map(|stage| recorded.stages.iter().map(move |before| (stage, before)))
        {
            let renamed = stage.name != before.name;
            let gone = |id: &&String| self.stage(&before.name).is_none_or(|now| !now.inputs.contains(id));
            if let Some(id) = stage.inputs.iter().filter(gone).find(|id| renamed && before.inputs.contains(id)) {
                return refuse(format!(
                    "input {id} was read by stage {}, and is now read by {}",
                    before.name, stage.name
                ));
            }
            for store in &stage.stores {
                match before.stores.iter().find(|old| old.name == store.name) {
                    Some(_) if renamed => {
                        return refuse(format!("store {} belonged to stage {}", store.name, before.name));
                    }
                    Some(old) if old != store => {
                        return refuse(format!("store {} held {}, not {}", store.name, old.format, store.format));
                    }
                    _ => {}
                }
            }
        }
        match self
            .streams
            .iter()
            .find(|(id, now)| recorded.streams.get(*id).is_some_and(|old| old.format != now.format))
        {
            Some((id, _)) => refuse(format!("repartition stream {id} has other codecs")),
            None => Ok(()),
        }
    }

    /// The stage of that name.
    pub fn stage(&self, name: &str) -> Option<&StageModel> {
        self.stages.iter().find(|stage| &*stage.name == name)
    }

    /// All tasks, stage by stage. A task's place in this order is its number.
    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        (self.stages.iter())
            .flat_map(|stage| (0..stage.tasks).map(|partition| TaskId { stage: stage.name.clone(), partition }))
    }

    /// The hosts that store the first partition that a task reads, where that is known.
    pub fn hosts_of(&self, task: &TaskId) -> &[String] {
        let stream = self.stage(&task.stage).and_then(|stage| self.streams.get(stage.inputs.first()?));
        stream.and_then(|stream| stream.hosts.get(task.partition as usize)).map_or(&[], Vec::as_slice)
    }

    /// The job's own streams. The coordinator stream, which the AM needs before it has a model, comes last.
    pub fn own_streams(&self, plan: &Plan) -> Vec<StreamSpec> {
        let spec = |name, partitions, purpose| StreamSpec { name, partitions, purpose };
        let changelogs = self.stages.iter().flat_map(|stage| {
            stage
                .stores
                .iter()
                .map(move |store| spec(plan.changelog_stream(&store.name), stage.tasks, Purpose::Changelog))
        });
        let repartitions = (self.streams.iter().filter(|(_, stream)| stream.format.is_some()))
            .map(|(id, stream)| spec(plan.repartition_stream(id), stream.partitions, Purpose::Repartition));
        let tables = plan.progress_stream().into_iter().chain([plan.checkpoint_stream(), plan.coordinator_stream()]);
        let tables = tables.map(|name| spec(name, 1, Purpose::Table));
        changelogs.chain(repartitions).chain(tables).collect()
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
