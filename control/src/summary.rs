//! Sums of workers' reports, which the page, the metrics and `status` all show.

use std::collections::BTreeMap;

use grete_core::metrics::{CustomMetric, Latencies};
use serde::{Deserialize, Serialize};

use crate::messages::{TaskReport, WorkerReport};

/// What became of a run's records, over all its stages. It includes work that a crash undid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// Records processed.
    pub records_in: u64,
    /// Records sent to outputs and repartition streams.
    pub records_out: u64,
    /// Bad records that a policy skipped.
    pub records_skipped: u64,
    /// Those of them that it kept as dead letters.
    pub records_dead_lettered: u64,
    /// Records that came too late for a window or a join.
    pub records_late: u64,
}

impl Totals {
    /// Each count that is worth showing, with the words that follow it.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let kept = Some(("of them dead-lettered", self.records_dead_lettered)).filter(|_| self.records_skipped > 0);
        let first = [("in", self.records_in), ("out", self.records_out), ("skipped", self.records_skipped)];
        first.into_iter().chain(kept).chain([("late", self.records_late)])
    }
}

/// The work of some workers together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    /// Records processed.
    pub records_in: u64,
    /// Records sent to outputs and repartition streams.
    pub records_out: u64,
    /// Bad records that a policy skipped.
    pub records_skipped: u64,
    /// Those of them that it kept as dead letters.
    pub records_dead_lettered: u64,
    /// Records that came too late for a window or a join.
    pub records_late: u64,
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
        Self::default().with(reports)
    }

    pub(crate) fn with<'a>(self, reports: impl IntoIterator<Item = &'a WorkerReport>) -> Self {
        let mut load = self;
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
        self.records_dead_lettered += report.records_dead_lettered;
        self.records_late += report.records_late;
        self.commits += report.commits;
    }

    /// Its counts of records.
    pub fn totals(&self) -> Totals {
        let &Self { records_in, records_out, records_skipped, records_dead_lettered, records_late, .. } = self;
        Totals { records_in, records_out, records_skipped, records_dead_lettered, records_late }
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

    /// Whether one of those tasks cannot reach an input, so that no sum of lags is whole.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.active_tasks().flat_map(|task| &task.inputs).any(|input| self.unreachable.contains(&input.stream.system))
    }

    /// The lag of those tasks, if any of them knows its own.
    pub fn lag(&self) -> Option<u64> {
        self.active_tasks().flat_map(|task| &task.inputs).filter_map(|input| input.lag).reduce(u64::saturating_add)
    }
}

/// By name, what a job has counted.
pub type Counters = BTreeMap<String, u64>;
