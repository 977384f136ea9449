//! Keeps lag true for partitions that are behind.
//!
//! A worker learns where a partition ends only when it fetches, and it does not fetch what it has no room for. So the
//! AM looks those ends up itself.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use grete_control::messages::WorkerReport;
use grete_core::StreamName;

use super::{Machine, Time};

/// A report can be this old when it arrives. Against a newer end, what was processed since would count as lag.
const REPORT_AGE: Duration = Duration::from_secs(2);

/// By stream and partition, the offset after the newest record.
pub type Ends = BTreeMap<StreamName, BTreeMap<u32, i64>>;
/// By stream, some of its partitions.
pub type Behind = BTreeMap<StreamName, BTreeSet<u32>>;

/// The latest look-ups, oldest first.
#[derive(Default)]
pub struct KnownEnds(VecDeque<(Time, Ends)>);

impl KnownEnds {
    pub fn learn(&mut self, ends: Ends, now: Time) {
        self.0.push_back((now, ends));
        while self.0.get(1).is_some_and(|(at, _)| *at + REPORT_AGE <= now) {
            self.0.pop_front();
        }
    }

    /// Raises each lag that may be out of date to what it is known to be at least, and forgets those in a system that
    /// does not answer.
    pub fn correct(&self, report: &mut WorkerReport, now: Time) {
        for input in report.tasks.iter_mut().flat_map(|task| &mut task.inputs) {
            input.lag = input.lag.filter(|_| !report.unreachable.contains(&input.stream.system));
        }
        let Some((_, ends)) = self.0.iter().rfind(|(at, _)| *at + REPORT_AGE <= now) else { return };
        for input in report.tasks.iter_mut().flat_map(|task| &mut task.inputs).filter(|input| input.has_stale_lag()) {
            let end = ends.get(&input.stream).and_then(|ends| ends.get(&input.partition));
            input.lag = input.lag.max(end.and_then(|end| u64::try_from(end.saturating_sub(input.offset)).ok()));
        }
    }
}

impl Machine {
    /// The partitions whose ends are worth looking up.
    pub fn behind(&self) -> Behind {
        let mut behind = Behind::new();
        for input in self.inputs().filter(|input| input.has_stale_lag()) {
            behind.entry(input.stream.clone()).or_default().insert(input.partition);
        }
        behind
    }
}
