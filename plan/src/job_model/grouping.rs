//! Samza's groupers: which partitions each task reads.

use std::collections::BTreeSet;

use grete_core::config::{Value, short_class};
use grete_core::settings::CONTAINER_COUNT;
use grete_core::{Config, Error, Result, StreamName, TaskId, setting};
use serde::{Deserialize, Serialize};

use super::{JobModel, StageModel};
use crate::graph::Stage;

setting! {
    PARTITION_GROUPER: Grouping = ["job.systemstreampartition.grouper.factory"], default "GroupByPartitionFactory";
    TASK_GROUPER: TaskGrouper = ["task.name.grouper.factory"], default "GroupByContainerCountFactory";
}

/// Which partitions each of a stage's tasks reads. Stages behind a repartition always go by partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grouping {
    /// Task `t` reads the partitions `p` of every input for which `p % tasks == t`.
    #[default]
    ByPartition,
    /// Each task reads one partition of one stream. New ones go to the end, so that tasks keep their numbers.
    BySplit(Vec<(StreamName, u32)>),
    /// There is a task for each container, and each reads everything.
    All,
}

impl Value for Grouping {
    fn parse(text: &str) -> Result<Self, String> {
        match short_class(text).trim_start_matches("container.grouper.stream.") {
            "GroupByPartitionFactory" => Ok(Self::ByPartition),
            "GroupBySystemStreamPartitionFactory" => Ok(Self::BySplit(Vec::new())),
            "AllSspToSingleTaskGrouperFactory" => Ok(Self::All),
            _ => {
                Err("GroupByPartitionFactory, GroupBySystemStreamPartitionFactory or AllSspToSingleTaskGrouperFactory"
                    .into())
            }
        }
    }
}

#[derive(PartialEq)]
enum TaskGrouper {
    Spread,
    Single,
}

impl Value for TaskGrouper {
    fn parse(text: &str) -> Result<Self, String> {
        match short_class(text).trim_start_matches("container.grouper.task.") {
            "GroupByContainerCountFactory" | "GroupByContainerIdsFactory" => Ok(Self::Spread),
            "SingleContainerGrouperFactory" => Ok(Self::Single),
            _ => {
                Err("GroupByContainerCountFactory, GroupByContainerIdsFactory or SingleContainerGrouperFactory".into())
            }
        }
    }
}

/// Whether the config's grouper puts all tasks into one container, whatever the container count.
pub fn wants_one_container(config: &Config) -> Result<bool> {
    Ok(config.get(&TASK_GROUPER)? == TaskGrouper::Single)
}

impl JobModel {
    /// A stage's grouping and task count, unless it goes by partition.
    pub(super) fn group(
        &self,
        stage: &Stage,
        config: &Config,
        before: Option<&StageModel>,
    ) -> Result<Option<(Grouping, u32)>> {
        if stage.inputs.iter().any(|input| input.stream.repartition) {
            return Ok(None);
        }
        let refuse = |why: &str| {
            Err(Error::config(format!("stage {} {why}", stage.name))
                .remedy("start afresh with `grete reset` or another job.id"))
        };
        let wanted = config.get(&PARTITION_GROUPER)?;
        let grouping = before.map_or(wanted.clone(), |before| before.grouping.clone());
        if std::mem::discriminant(&grouping) != std::mem::discriminant(&wanted) {
            return refuse(&format!("has checkpoints from another {}", PARTITION_GROUPER.key()));
        }
        let mut splits = match grouping {
            Grouping::ByPartition => return Ok(None),
            Grouping::All => {
                return Ok(Some((
                    Grouping::All,
                    before.map_or(config.get(&CONTAINER_COUNT)?.get(), |before| before.tasks),
                )));
            }
            Grouping::BySplit(splits) => splits,
        };
        let inputs = stage.inputs.iter().filter(|input| !input.broadcast);
        let streams = inputs.filter_map(|input| self.streams.get(&input.stream.id)).flat_map(|stream| stream.members());
        let mut new = BTreeSet::from_iter(
            streams.flat_map(|it| (0..it.partitions).map(|partition| (it.name.clone(), partition))),
        );
        splits.iter().for_each(|split| _ = new.remove(split));
        if before.is_some() && !new.is_empty() && !stage.stores.is_empty() {
            return refuse("keeps state for each partition, so keys would miss theirs in the new partitions");
        }
        splits.extend(new);
        let tasks = splits.len().max(1) as u32;
        Ok(Some((Grouping::BySplit(splits), tasks)))
    }

    /// The partitions that a task reads, each with the number of its input in its stage.
    pub fn partitions_of(&self, stage: &Stage, task: &TaskId) -> Vec<(usize, &StreamName, u32)> {
        let (Some(StageModel { tasks, grouping, .. }), mut partitions) = (self.stage(&task.stage), Vec::new()) else {
            return Vec::new();
        };
        for (number, input) in stage.inputs.iter().enumerate() {
            for stream in self.streams.get(&input.stream.id).into_iter().flat_map(|stream| stream.members()) {
                let (range, stride) = match grouping {
                    // A broadcast repartition is copied by its writers, so that each partition still has one reader.
                    _ if input.broadcast && !input.stream.repartition => (0..stream.partitions, 1),
                    Grouping::All => (0..stream.partitions, 1),
                    Grouping::ByPartition => (task.partition..stream.partitions, *tasks),
                    Grouping::BySplit(splits) => match splits.get(task.partition as usize) {
                        Some((name, partition)) if *name == stream.name => (*partition..partition + 1, 1),
                        _ => continue,
                    },
                };
                partitions.extend(range.step_by(stride as usize).map(|partition| (number, &stream.name, partition)));
            }
        }
        partitions
    }
}
