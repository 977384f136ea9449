//! Counts a worker's work, a batch at a time, and turns it into rates and latencies.

use std::time::{Duration, Instant};

use grete_control::messages::WorkerReport;
use grete_core::metrics::Latencies;
use grete_core::settings::OnError;

const RATE_SPAN: Duration = Duration::from_secs(1);
const LATENCY_SPAN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub records_in: u64,
    pub records_out: u64,
    pub records_skipped: u64,
    pub records_dead_lettered: u64,
    pub records_late: u64,
    pub commits: u64,
    /// The time spent waiting for input.
    pub waited: Duration,
}

pub(super) struct Meter {
    pub totals: Totals,
    /// The totals from which the next rates are taken, and when.
    mark: (Totals, Instant),
    /// Processing and commit latencies, in this span and the one before.
    latencies: [[Latencies; 2]; 2],
    span_start: Instant,
    started: Instant,
}

impl Default for Meter {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            totals: Totals::default(),
            mark: (Totals::default(), now),
            latencies: Default::default(),
            span_start: now,
            started: now,
        }
    }
}

impl Meter {
    pub fn processed(&mut self, records: u64, took: Duration) {
        if records > 0 {
            self.totals.records_in += records;
            self.latencies[0][0].record(took.div_f64(records as f64), records);
        }
    }

    /// Counts a bad record that a policy has passed over.
    pub fn skipped(&mut self, policy: OnError) {
        self.totals.records_skipped += 1;
        self.totals.records_dead_lettered += u64::from(policy == OnError::DeadLetter);
    }

    pub fn committed(&mut self, took: Duration) {
        self.totals.commits += 1;
        self.latencies[0][1].record(took, 1);
    }

    /// Gives the span of the rates, if it has taken new ones.
    pub fn fill(&mut self, report: &mut WorkerReport) -> Option<Duration> {
        let Totals { records_in, records_out, records_skipped, records_dead_lettered, records_late, commits, waited } =
            self.totals;
        (report.records_in, report.records_out) = (records_in, records_out);
        (report.records_skipped, report.commits) = (records_skipped, commits);
        report.records_dead_lettered = records_dead_lettered;
        report.records_late = records_late;
        report.age = Some(self.started.elapsed());

        let (before, since) = self.mark;
        let span = since.elapsed();
        if span >= RATE_SPAN {
            report.rate_in = (records_in - before.records_in) as f64 / span.as_secs_f64();
            report.rate_out = (records_out - before.records_out) as f64 / span.as_secs_f64();
            report.busy = (1.0 - (waited - before.waited).div_duration_f64(span)).max(0.0);
            self.mark = (self.totals, Instant::now());
        }

        let [[mut process, mut commit], [process_before, commit_before]] = self.latencies.clone();
        process.merge(&process_before);
        commit.merge(&commit_before);
        (report.process_latency, report.commit_latency) = (process, commit);
        if self.span_start.elapsed() >= LATENCY_SPAN {
            self.latencies = [Default::default(), std::mem::take(&mut self.latencies[0])];
            self.span_start = Instant::now();
        }
        (span >= RATE_SPAN).then_some(span)
    }
}
