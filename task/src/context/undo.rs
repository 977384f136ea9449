//! Takes back what a failed record has counted.

use grete_core::metrics::CustomMetric;

use super::Scope;

/// A task's counts before the record at hand.
#[derive(Default)]
pub struct CountsBefore {
    is_held: bool,
    declared: Vec<u64>,
    /// What each undeclared one was before each change.
    undeclared: Vec<(String, Option<u64>)>,
    late_records: u64,
}

fn counters(metrics: &mut [CustomMetric]) -> impl Iterator<Item = &mut u64> {
    metrics.iter_mut().filter_map(|metric| if let CustomMetric::Counter(count) = metric { Some(count) } else { None })
}

impl Scope {
    /// Remembers the counts, until they are released.
    pub fn hold_counts(&mut self) {
        let before = &mut self.counts_before;
        before.is_held = true;
        before.declared.clear();
        before.declared.extend(counters(&mut self.metrics).map(|count| *count));
        before.late_records = self.late_records;
    }

    /// Keeps what was counted since `hold_counts`, or undoes it. Says whether it kept anything.
    pub fn release_counts(&mut self, keep: bool) -> bool {
        let before = &mut self.counts_before;
        before.is_held = false;
        if keep {
            let has_counted = !before.undeclared.is_empty();
            before.undeclared.clear();
            return has_counted || !counters(&mut self.metrics).map(|count| &*count).eq(&before.declared);
        }
        counters(&mut self.metrics).zip(&before.declared).for_each(|(count, before)| *count = *before);
        for (name, count) in before.undeclared.drain(..).rev() {
            match count {
                Some(count) => self.counts.insert(name, count),
                None => self.counts.remove(&name),
            };
        }
        self.late_records = before.late_records;
        false
    }

    pub(crate) fn note_count(&mut self, name: &str) {
        if self.counts_before.is_held {
            self.counts_before.undeclared.push((name.to_owned(), self.counts.get(name).copied()));
        }
    }
}
