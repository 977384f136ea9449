//! Carries a task's counters through its checkpoints.

use std::collections::BTreeMap;

use grete_core::metrics::CustomMetric;

use super::Task;

impl Task<'_> {
    /// All that it has counted, under declared names or not.
    pub fn counts(&self) -> BTreeMap<String, u64> {
        let mut counts = self.scope.counts.clone();
        for ((name, _), share) in self.shared.program.metrics.iter().zip(&self.scope.metrics) {
            if let CustomMetric::Counter(count @ 1..) = share {
                let sum = counts.entry(name.clone()).or_default();
                *sum = sum.saturating_add(*count);
            }
        }
        counts
    }

    pub(super) fn restore_counts(&mut self, mut counts: BTreeMap<String, u64>) {
        for ((name, _), share) in self.shared.program.metrics.iter().zip(&mut self.scope.metrics) {
            if let (CustomMetric::Counter(count), Some(committed)) = (share, counts.remove(name)) {
                *count = committed;
            }
        }
        self.scope.counts = counts;
    }
}
