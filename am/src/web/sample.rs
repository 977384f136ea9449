//! Takes the job's status at intervals, and keeps the figures of the last minutes for the charts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Bytes;
use grete_control::messages::WorkerReport;
use grete_control::{Load, StageStatus, State, Status};
use grete_core::metrics::Latencies;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::Subject;
use crate::handle::Handle;
use crate::master::Ending;

pub const INTERVAL: Duration = Duration::from_secs(2);
const POINTS: usize = 300;
/// How long an AM whose page is open stays to tell it of the end.
const FAREWELL: Duration = Duration::from_millis(700);

pub struct Sample {
    pub subject: Arc<Subject>,
    pub taken: Timestamp,
    pub status: Status,
    pub ending: Option<Ending>,
    pub load: Load,
    pub stages: Vec<StageStatus>,
    /// Oldest first, up to this sample's own.
    pub points: VecDeque<Point>,
    page: OnceLock<Bytes>,
    metrics: OnceLock<Bytes>,
}

/// Two lines of each chart, where they are known.
#[derive(Clone, Copy)]
pub struct Point {
    pub rates: [Option<f64>; 2],
    pub lags: [Option<f64>; 2],
    pub process_seconds: [Option<f64>; 2],
    pub commit_seconds: [Option<f64>; 2],
}

impl Sample {
    fn new(subject: Arc<Subject>, status: Status) -> Self {
        Self {
            subject,
            taken: Timestamp::now(),
            ending: None,
            load: status.load(),
            stages: status.stages(),
            status,
            points: VecDeque::new(),
            page: OnceLock::new(),
            metrics: OnceLock::new(),
        }
    }

    fn next(&self, status: Status) -> Self {
        let mut next = Self { points: self.points.clone(), ..Self::new(self.subject.clone(), status) };
        let percentiles = |of: &Latencies| [0.5, 0.99].map(|quantile| Some(of.quantile(quantile)?.as_secs_f64()));
        let worst = next.stages.iter().flat_map(|stage| &stage.partitions).filter_map(|it| it.lag).max();
        next.points.push_back(Point {
            rates: rates(&self.status, &next.status).map(Some),
            lags: [next.load.lag, next.load.lag.and(worst)].map(|lag| Some(lag? as f64)),
            process_seconds: percentiles(&next.load.process_latency),
            commit_seconds: percentiles(&next.load.commit_latency),
        });
        next.points.drain(..next.points.len().saturating_sub(POINTS));
        next
    }

    /// What tells it from every other sample.
    pub fn tag(&self) -> String {
        self.taken.as_microsecond().to_string()
    }

    pub fn page(&self) -> Bytes {
        self.page.get_or_init(|| super::page::render(self).into_string().into()).clone()
    }

    pub fn metrics(&self) -> Bytes {
        self.metrics.get_or_init(|| super::prometheus::render(self).into()).clone()
    }
}

/// Records in and out per second between two samples. They come from the counts, so no burst falls between samples.
fn rates(before: &Status, after: &Status) -> [f64; 2] {
    let earlier = BTreeMap::from_iter(before.containers.iter().map(|it| (&it.allocation, &it.workers)));
    let mut sums = [0.0; 2];
    for container in &after.containers {
        for (index, worker) in container.workers.iter().enumerate() {
            let earlier = earlier.get(&container.allocation).and_then(|workers| workers.get(index));
            let rates = earlier.and_then(|earlier| rates_since(earlier, worker));
            let [rate_in, rate_out] = rates.unwrap_or([worker.rate_in, worker.rate_out]);
            sums = [sums[0] + rate_in, sums[1] + rate_out];
        }
    }
    sums
}

/// By the worker's own clock, since reports do not arrive evenly.
fn rates_since(before: &WorkerReport, after: &WorkerReport) -> Option<[f64; 2]> {
    let seconds = after.age?.saturating_sub(before.age?).max(Duration::from_millis(1)).as_secs_f64();
    let counts = [(before.records_in, after.records_in), (before.records_out, after.records_out)];
    Some(counts.map(|(before, after)| after.saturating_sub(before) as f64 / seconds))
}

/// The latest sample, for any number of readers.
#[derive(Clone)]
pub struct Samples {
    latest: watch::Sender<Arc<Sample>>,
    /// When an open page last asked for news.
    watched: watch::Sender<Option<Instant>>,
}

impl Samples {
    pub(super) fn start(master: Handle, subject: Subject) -> Self {
        let latest = watch::Sender::new(Arc::new(Sample::new(Arc::new(subject), Status::default())));
        let samples = Self { latest: latest.clone(), watched: watch::Sender::new(None) };
        tokio::spawn(async move {
            loop {
                let status = master.status().await;
                let last = latest.borrow().clone();
                if last.ending.is_some() {
                    return;
                }
                // Once the state machine is done, the AM may still take a while to record the end.
                let status = status.unwrap_or_else(|| Status { state: State::Stopping, ..last.status.clone() });
                latest.send_replace(Arc::new(last.next(status)));
                sleep(INTERVAL).await;
            }
        });
        samples
    }

    /// Waits while the latest sample is the one with this tag.
    pub(super) async fn other_than(&self, tag: Option<&String>) -> Arc<Sample> {
        if let Some(tag) = tag {
            self.watched.send_replace(Some(Instant::now()));
            // It cannot fail, since this holds the sender.
            let _ = self.latest.subscribe().wait_for(|sample| sample.ending.is_some() || sample.tag() != *tag).await;
        }
        self.latest.borrow().clone()
    }

    /// Publishes the last sample, and lets open pages fetch it.
    pub async fn end(&self, ending: &Ending) {
        let last = self.latest.borrow().clone();
        let status = Status { state: State::Stopping, ..last.status.clone() };
        self.latest.send_replace(Arc::new(Sample { ending: Some(ending.clone()), ..last.next(status) }));
        if self.watched.borrow().is_some_and(|at| at.elapsed() < 2 * INTERVAL) {
            sleep(FAREWELL).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use grete_control::{AllocationId, ContainerStatus, Role};

    use super::*;

    /// A worker that has had a burst of 600 records in the first of every four seconds.
    fn after(seconds: u64) -> Status {
        let worker = WorkerReport {
            age: Some(Duration::from_secs(seconds)),
            records_in: 600 * seconds.div_ceil(4),
            rate_in: if seconds % 4 == 1 { 600.0 } else { 0.0 },
            ..WorkerReport::default()
        };
        let container = ContainerStatus {
            seat: 0,
            allocation: AllocationId::new("one"),
            host: "here".into(),
            logs: None,
            usage: None,
            role: Role::Active,
            workers: vec![worker],
            stall: None,
        };
        Status { containers: vec![container], ..Status::default() }
    }

    #[test]
    fn every_burst_reaches_the_chart() {
        let samples = [0, 2, 4, 6, 8, 11, 12].map(after);
        let chart = Vec::from_iter(samples.windows(2).map(|pair| rates(&pair[0], &pair[1])[0]));
        assert_eq!(chart, [300.0, 0.0, 300.0, 0.0, 200.0, 0.0]);
        assert_eq!(rates(&Status::default(), &after(4000)), [0.0; 2], "an adopted container's past is no burst");
    }
}
