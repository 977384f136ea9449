//! The job's own counters, gauges and histograms.

use std::time::Duration;

use grete_model::messages::CustomMetric;

use crate::Context;

/// A count that only rises, summed over all tasks. Work that is replayed after a crash counts again.
#[derive(Clone, Copy)]
pub struct Counter(pub(crate) usize);

/// A level, summed over all tasks.
#[derive(Clone, Copy)]
pub struct Gauge(pub(crate) usize);

/// A distribution of durations, merged over all tasks.
#[derive(Clone, Copy)]
pub struct Histogram(pub(crate) usize);

impl Counter {
    /// Adds to it.
    #[inline]
    pub fn add(self, amount: u64, cx: &mut Context) {
        if let Some(CustomMetric::Counter(count)) = cx.scope.metrics.get_mut(self.0) {
            *count = count.saturating_add(amount);
        }
    }
}

impl Gauge {
    /// Sets this task's share of it. What is not a finite number counts as 0.
    #[inline]
    pub fn set(self, level: f64, cx: &mut Context) {
        if let Some(CustomMetric::Gauge(share)) = cx.scope.metrics.get_mut(self.0) {
            *share = if level.is_finite() { level } else { 0.0 };
        }
    }
}

impl Histogram {
    /// Counts a duration.
    pub fn record(self, duration: Duration, cx: &mut Context) {
        if let Some(CustomMetric::Histogram(durations)) = cx.scope.metrics.get_mut(self.0) {
            durations.record(duration, 1);
        }
    }
}
