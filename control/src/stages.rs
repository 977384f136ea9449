//! Workers' reports by stage and by partition. What no running task reports is unknown, never zero.

use std::collections::BTreeMap;
use std::sync::Arc;

use grete_core::StreamName;
use grete_plan::StageModel;
use serde::Serialize;

use crate::Status;
use crate::messages::{InputReport, Phase, Silence, TaskReport, WorkerReport};

/// Only a worker that is busier than this limits the job's speed.
const SATURATED: f64 = 0.8;
/// Of partitions whose event times are this close, none holds the others back.
const ABREAST_MS: i64 = 5000;

/// How a stage is doing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct StageStatus {
    /// Its name.
    pub name: Arc<str>,
    /// How many tasks it has.
    pub tasks: u32,
    /// Records processed per second, lately.
    pub rate: f64,
    /// The offsets that it has yet to process, if all its tasks run and any knows its own.
    pub lag: Option<u64>,
    /// The greatest share of one worker's time that its callbacks lately took.
    pub busy: f64,
    /// Whether it takes most of the time of a worker that has none to spare.
    pub is_bottleneck: bool,
    /// The event time that all its tasks have reached.
    pub watermark: Option<i64>,
    /// By store, the memory and disk that it takes.
    pub store_bytes: BTreeMap<String, u64>,
    /// The partitions that it reads, in order.
    pub partitions: Vec<PartitionStatus>,
}

/// How far one partition has been read.
#[derive(Clone, Debug, Serialize)]
pub struct PartitionStatus {
    /// The stream.
    pub stream: StreamName,
    /// The partition.
    pub partition: u32,
    /// The offsets yet to be processed, if that is known.
    pub lag: Option<u64>,
    /// Offsets passed per second, lately.
    pub rate: f64,
    /// The event time that it has reached.
    pub time: Option<i64>,
    /// Set while it takes part in event time and has nothing to read.
    pub silence: Option<Silence>,
    /// Whether its stage's watermark waits for it, although other partitions are further.
    pub holds_time: bool,
}

/// Partitions in order, each once however many tasks read it.
#[derive(Default)]
struct Partitions(BTreeMap<(StreamName, u32), PartitionStatus>);

impl Partitions {
    fn add(&mut self, reader: PartitionStatus) {
        let merge = |known: &mut PartitionStatus| {
            known.lag = known.lag.zip(reader.lag).map(|(one, other)| one.saturating_add(other));
            known.rate += reader.rate;
            known.time = known.time.min(reader.time);
        };
        self.0.entry((reader.stream.clone(), reader.partition)).and_modify(merge).or_insert(reader);
    }

    fn add_if_missing(&mut self, stream: &StreamName, partition: u32) {
        self.0.entry((stream.clone(), partition)).or_insert_with(|| PartitionStatus::unknown(stream, partition));
    }
}

impl PartitionStatus {
    /// Whether it is known to take part in event time.
    pub fn is_timed(&self) -> bool {
        self.time.is_some() || self.silence.is_some()
    }

    fn is_awaited(&self) -> bool {
        self.is_timed() && !self.silence.is_some_and(|silence| silence.is_idle)
    }

    fn unknown(stream: &StreamName, partition: u32) -> Self {
        Self { stream: stream.clone(), partition, lag: None, rate: 0.0, time: None, silence: None, holds_time: false }
    }

    fn of(input: &InputReport) -> Self {
        let &InputReport { lag, rate, time, silence, .. } = input;
        Self { lag, rate, time, silence, ..Self::unknown(&input.stream, input.partition) }
    }
}

impl StageStatus {
    /// By stream, the partitions that these stages read, in order.
    pub fn streams(stages: &[Self]) -> Vec<Vec<PartitionStatus>> {
        let mut partitions = Partitions::default();
        stages.iter().flat_map(|stage| &stage.partitions).for_each(|partition| partitions.add(partition.clone()));
        let partitions = Vec::from_iter(partitions.0.into_values());
        partitions.chunk_by(|one, next| one.stream == next.stream).map(Vec::from).collect()
    }
}

impl Status {
    /// Each stage, in the plan's order.
    pub fn stages(&self) -> Vec<StageStatus> {
        let mut stages = Vec::from_iter(self.model.stages.iter().map(|model| self.stage(model)));
        let saturated = self.workers().filter(|worker| worker.busy > SATURATED);
        let shares = saturated.flat_map(|worker| self.model.stages.iter().map(|model| share(model, worker)).zip(0..));
        if let Some((_, index)) = shares.filter(|(share, _)| *share > 0.0).max_by(|a, b| a.0.total_cmp(&b.0)) {
            stages[index].is_bottleneck = true;
        }
        mark_time_holders(&mut stages);
        stages
    }

    fn stage(&self, model: &StageModel) -> StageStatus {
        let tasks = Vec::from_iter(self.workers().flat_map(|worker| tasks_of(model, worker)));
        let running = tasks.iter().filter(|task| matches!(task.phase, Phase::Running | Phase::Finished));
        let is_whole = running.count() >= model.tasks as usize;
        let partitions = self.partitions(model, &tasks, is_whole);
        let is_cut_off = self.workers().any(|worker| worker.is_cut_off() && tasks_of(model, worker).next().is_some());
        let mut store_bytes = BTreeMap::new();
        for (store, bytes) in tasks.iter().flat_map(|task| model.stores.iter().zip(&task.store_bytes)) {
            *store_bytes.entry(store.name.clone()).or_default() += bytes;
        }
        StageStatus {
            name: model.name.clone(),
            tasks: model.tasks,
            rate: tasks.iter().fold(0.0, |sum, task| sum + task.rate),
            lag: partitions
                .iter()
                .filter_map(|it| it.lag)
                .reduce(u64::saturating_add)
                .filter(|_| is_whole && !is_cut_off),
            busy: self.workers().map(|worker| share(model, worker)).fold(0.0, f64::max),
            is_bottleneck: false,
            watermark: tasks.iter().map(|task| task.watermark).min().flatten().filter(|_| is_whole),
            store_bytes,
            partitions,
        }
    }

    fn partitions(&self, model: &StageModel, tasks: &[&TaskReport], is_whole: bool) -> Vec<PartitionStatus> {
        let mut partitions = Partitions::default();
        tasks.iter().flat_map(|task| &task.inputs).for_each(|input| partitions.add(PartitionStatus::of(input)));
        if !is_whole {
            for stream in model.inputs.iter().filter_map(|id| self.model.streams.get(id)).flat_map(|it| it.members()) {
                (0..stream.partitions).for_each(|partition| partitions.add_if_missing(&stream.name, partition));
            }
        }
        partitions.0.into_values().collect()
    }
}

/// Marks the partitions that each stage's watermark waits for.
fn mark_time_holders(stages: &mut [StageStatus]) {
    let newest = stages.iter().flat_map(|stage| &stage.partitions).map(|it| it.time).max();
    for stage in stages {
        let oldest = stage.partitions.iter().filter(|it| it.is_awaited()).map(|it| it.time).min();
        let abreast = oldest.flatten().map(|time| time.saturating_add(ABREAST_MS));
        let is_outrun = stage.partitions.iter().any(|it| it.time > abreast);
        // One that has no time holds up the other stages' partitions too, wherever they meet.
        let holds = is_outrun || oldest == Some(None) && oldest < newest;
        for partition in &mut stage.partitions {
            partition.holds_time = holds && partition.is_awaited() && Some(partition.time) == oldest;
        }
    }
}

fn tasks_of<'a>(stage: &'a StageModel, worker: &'a WorkerReport) -> impl Iterator<Item = &'a TaskReport> {
    worker.active_tasks().filter(|task| task.id.stage == stage.name)
}

/// The share of a worker's time that a stage's callbacks take.
fn share(stage: &StageModel, worker: &WorkerReport) -> f64 {
    tasks_of(stage, worker).fold(0.0, |sum, task| sum + task.busy)
}
