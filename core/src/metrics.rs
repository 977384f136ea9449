//! Metrics that travel from workers to the AM and merge there.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// One of the job's own metrics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CustomMetric {
    /// A count, summed over tasks.
    Counter(u64),
    /// A level, summed over tasks.
    Gauge(f64),
    /// Durations, merged over tasks.
    Histogram(Latencies),
}

impl CustomMetric {
    /// Adds another task's or worker's share.
    pub fn add(&mut self, share: &Self) {
        match (self, share) {
            (Self::Counter(sum), Self::Counter(share)) => *sum = sum.saturating_add(*share),
            (Self::Gauge(sum), Self::Gauge(share)) => *sum += share,
            (Self::Histogram(sum), Self::Histogram(share)) => sum.merge(share),
            _ => {}
        }
    }
}

/// A histogram of durations, to two significant digits. It travels as its non-empty buckets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
pub struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new(2).expect("two significant digits are allowed"))
    }
}

impl Latencies {
    /// Counts a duration so many times.
    pub fn record(&mut self, duration: Duration, times: u64) {
        const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);
        // The histogram grows as needed, so it refuses nothing of this size.
        let _ = self.0.record_n(duration.min(LONGEST).as_nanos() as u64, times);
    }

    /// Adds another histogram's counts.
    pub fn merge(&mut self, other: &Self) {
        other.buckets().for_each(|(nanos, count)| self.record(Duration::from_nanos(nanos), count));
    }

    /// The duration at a quantile from 0 to 1, if anything was counted.
    pub fn quantile(&self, quantile: f64) -> Option<Duration> {
        (!self.0.is_empty()).then(|| Duration::from_nanos(self.0.value_at_quantile(quantile)))
    }

    /// The mean duration, which is zero if nothing was counted.
    pub fn mean(&self) -> Duration {
        Duration::from_nanos(self.0.mean() as u64)
    }

    fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter_recorded().map(|bucket| (bucket.value_iterated_to(), bucket.count_at_value()))
    }
}

impl From<Vec<(u64, u64)>> for Latencies {
    fn from(buckets: Vec<(u64, u64)>) -> Self {
        let mut latencies = Self::default();
        buckets.into_iter().for_each(|(nanos, count)| latencies.record(Duration::from_nanos(nanos), count));
        latencies
    }
}

impl From<Latencies> for Vec<(u64, u64)> {
    fn from(latencies: Latencies) -> Self {
        latencies.buckets().collect()
    }
}
