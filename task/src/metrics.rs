//! The job's own counters, gauges and histograms.

use std::time::Duration;

use grete_core::metrics::CustomMetric;
use grete_core::{Error, Result};

use crate::Context;

/// How many names a task may count under, beside those declared.
const MOST_COUNTS: usize = 200;
const LONGEST_COUNT_NAME: usize = 200;

/// A count that only rises, summed over all tasks. It is committed with the task, so a crash does not distort it.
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

impl Context<'_> {
    /// Adds to a [`Counter`] that need not be declared. A task may use 200 such names, of up to 200 bytes.
    pub fn count(&mut self, name: &str, amount: u64) -> Result<()> {
        self.scope.note_count(name);
        let counts = &mut self.scope.counts;
        if let Some(count) = counts.get_mut(name) {
            *count = count.saturating_add(amount);
        } else if counts.len() < MOST_COUNTS && name.len() <= LONGEST_COUNT_NAME {
            counts.insert(name.to_owned(), amount);
        } else {
            return Err(Error::config(format!(
                "a task may have {MOST_COUNTS} counters, named in up to {LONGEST_COUNT_NAME} bytes"
            ))
            .remedy("count the keys of a stream instead")
            .plain());
        }
        Ok(())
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
