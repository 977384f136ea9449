//! Takes the job's status at intervals, and keeps the figures of the last minutes for the charts.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Bytes;
use grete_control::{Load, Status};
use tokio::sync::watch;

use super::Subject;
use crate::master::Handle;

pub const INTERVAL: Duration = Duration::from_secs(2);
const POINTS: usize = 300;

pub struct Sample {
    pub subject: Arc<Subject>,
    pub status: Status,
    pub load: Load,
    /// Oldest first, up to this sample's own.
    pub points: VecDeque<Point>,
    page: OnceLock<Bytes>,
    metrics: OnceLock<Bytes>,
}

/// Two lines of each chart.
#[derive(Clone, Copy)]
pub struct Point {
    pub rates: [f64; 2],
    pub lags: [f64; 2],
    pub process_seconds: [f64; 2],
    pub commit_seconds: [f64; 2],
}

impl Sample {
    pub fn new(subject: Arc<Subject>, status: Status, mut points: VecDeque<Point>) -> Self {
        let load = status.load();
        let inputs = status.workers().flat_map(|worker| worker.active_tasks()).flat_map(|task| &task.inputs);
        let [process_seconds, commit_seconds] = [&load.process_latency, &load.commit_latency].map(|latencies| {
            [0.5, 0.99].map(|quantile| latencies.quantile(quantile).unwrap_or_default().as_secs_f64())
        });
        let lags = [load.lag, inputs.filter_map(|input| input.lag).max()].map(|lag| lag.unwrap_or(0) as f64);
        points.push_back(Point { rates: [load.rate_in, load.rate_out], lags, process_seconds, commit_seconds });
        points.drain(..points.len().saturating_sub(POINTS));
        Self { subject, status, load, points, page: OnceLock::new(), metrics: OnceLock::new() }
    }

    pub fn page(&self) -> Bytes {
        self.page.get_or_init(|| super::page::render(self).into_string().into()).clone()
    }

    pub fn metrics(&self) -> Bytes {
        self.metrics.get_or_init(|| super::prometheus::render(self).into()).clone()
    }
}

pub fn keep_sampling(master: Handle, subject: Subject) -> watch::Receiver<Arc<Sample>> {
    let subject = Arc::new(subject);
    let (sender, samples) = watch::channel(Arc::new(Sample::new(subject.clone(), Status::default(), VecDeque::new())));
    tokio::spawn(async move {
        while let Some(status) = master.status().await {
            let points = sender.borrow().points.clone();
            sender.send_replace(Arc::new(Sample::new(subject.clone(), status, points)));
            tokio::time::sleep(INTERVAL).await;
        }
    });
    samples
}
