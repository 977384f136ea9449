//! Sums of workers' reports, which the page, the metrics and `status` all show.

use std::collections::BTreeMap;
use std::sync::Arc;

use grete_core::StreamName;
use grete_core::metrics::{CustomMetric, Latencies};
use serde::{Deserialize, Serialize};

use super::{Counters, Departure, Status};
use crate::messages::{InputReport, TaskReport, WorkerReport};

/// Only a worker that is busier than this limits the job's speed.
const SATURATED: f64 = 0.8;

/// The work of some workers together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    /// Records processed.
    pub records_in: u64,
    /// Records sent to outputs and repartition streams.
    pub records_out: u64,
    /// Bad records that a policy skipped.
    pub records_skipped: u64,
    /// Commits made.
    pub commits: u64,
    /// Records processed per second, lately.
    pub rate_in: f64,
    /// Records sent per second, lately.
    pub rate_out: f64,
    /// The mean share of their time that they lately worked.
    pub busy: f64,
    /// The lag of their tasks, if any knows its own.
    pub lag: Option<u64>,
    /// The time to process a record.
    pub process_latency: Latencies,
    /// The time that a commit takes.
    pub commit_latency: Latencies,
    /// The job's own metrics, by name.
    pub custom: BTreeMap<String, CustomMetric>,
}

impl Load {
    /// Adds up reports. Percentiles come from the merged histograms.
    pub fn of<'a>(reports: impl IntoIterator<Item = &'a WorkerReport>) -> Self {
        let mut load = Self::default();
        for (count, report) in (1..).zip(reports) {
            load.count(report);
            load.rate_in += report.rate_in;
            load.rate_out += report.rate_out;
            load.busy += (report.busy - load.busy) / f64::from(count);
            load.lag = load.lag.into_iter().chain(report.lag()).reduce(u64::saturating_add);
            load.process_latency.merge(&report.process_latency);
            load.commit_latency.merge(&report.commit_latency);
            // A task's own metrics move with it.
            for (name, share) in report.custom.iter().filter(|_| report.active_tasks().next().is_some()) {
                load.custom.entry(name.clone()).and_modify(|sum| sum.add(share)).or_insert_with(|| share.clone());
            }
        }
        load
    }

    /// Adds only a report's counts.
    pub fn count(&mut self, report: &WorkerReport) {
        self.records_in += report.records_in;
        self.records_out += report.records_out;
        self.records_skipped += report.records_skipped;
        self.commits += report.commits;
    }

    /// The job's own counters.
    pub fn counters(&self) -> Counters {
        let count = |metric: &CustomMetric| if let CustomMetric::Counter(count) = metric { Some(*count) } else { None };
        self.custom.iter().filter_map(|(name, metric)| Some((name.clone(), count(metric)?))).collect()
    }
}

impl WorkerReport {
    /// The tasks that it does more for than keep their state warm.
    pub fn active_tasks(&self) -> impl Iterator<Item = &TaskReport> + Clone {
        self.tasks.iter().filter(|task| !task.is_standby())
    }

    /// The lag of those tasks, if any of them knows its own.
    pub fn lag(&self) -> Option<u64> {
        self.active_tasks().flat_map(|task| &task.inputs).filter_map(|input| input.lag).reduce(u64::saturating_add)
    }
}

/// How a stage is doing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct StageStatus {
    /// Its name.
    pub name: Arc<str>,
    /// How many tasks it has.
    pub tasks: u32,
    /// Records processed per second, lately.
    pub rate: f64,
    /// The offsets that it has yet to process.
    pub lag: u64,
    /// The greatest share of one worker's time that its callbacks lately took.
    pub busy: f64,
    /// Whether it takes most of the time of a worker that has none to spare.
    pub is_bottleneck: bool,
    /// The event time that all its tasks have reached.
    pub watermark: Option<i64>,
    /// By store, the memory and disk that it takes.
    pub store_bytes: BTreeMap<String, u64>,
}

impl Status {
    /// The reports of all workers.
    pub fn workers(&self) -> impl Iterator<Item = &WorkerReport> + Clone {
        self.containers.iter().flat_map(|container| &container.workers)
    }

    /// The work of the whole job. Its counts include containers that have ended.
    pub fn load(&self) -> Load {
        let (mut load, departed) = (Load::of(self.workers()), &self.departed);
        load.records_in += departed.records_in;
        load.records_out += departed.records_out;
        load.records_skipped += departed.records_skipped;
        load.commits += departed.commits;
        load
    }

    /// The latest containers to have ended without being told to, oldest first.
    pub fn failed(&self) -> impl DoubleEndedIterator<Item = &Departure> {
        self.departures.iter().filter(|departure| departure.cause.is_some())
    }

    /// By stream, the partitions that are being read, in order.
    pub fn partitions(&self) -> BTreeMap<&StreamName, Vec<&InputReport>> {
        let mut streams = BTreeMap::<_, Vec<_>>::new();
        for input in self.workers().flat_map(WorkerReport::active_tasks).flat_map(|task| &task.inputs) {
            streams.entry(&input.stream).or_default().push(input);
        }
        streams.values_mut().for_each(|inputs| inputs.sort_by_key(|input| input.partition));
        streams
    }

    /// Each stage, in the plan's order.
    pub fn stages(&self) -> Vec<StageStatus> {
        let (mut stages, mut bottleneck) = (Vec::new(), (0.0, None));
        for model in &self.model.stages {
            let mut stage = StageStatus { name: model.name.clone(), tasks: model.tasks, ..StageStatus::default() };
            let mut watermarks = Vec::new();
            for worker in self.workers() {
                let mut busy = 0.0;
                for task in worker.active_tasks().filter(|task| task.id.stage == model.name) {
                    busy += task.busy;
                    stage.rate += task.rate;
                    stage.lag += task.inputs.iter().filter_map(|input| input.lag).sum::<u64>();
                    watermarks.push(task.watermark);
                    for (store, bytes) in model.stores.iter().zip(&task.store_bytes) {
                        *stage.store_bytes.entry(store.name.clone()).or_default() += bytes;
                    }
                }
                stage.busy = stage.busy.max(busy);
                if worker.busy > SATURATED && busy > bottleneck.0 {
                    bottleneck = (busy, Some(stages.len()));
                }
            }
            stages.push(StageStatus { watermark: watermarks.into_iter().min().flatten(), ..stage });
        }
        bottleneck.1.into_iter().for_each(|index| stages[index].is_bottleneck = true);
        stages
    }
}
