//! What a task says of itself, and of its stores when asked.

use std::time::Duration;

use grete_control::messages::{InputReport, Phase, TaskReport};
use grete_core::Result;
use grete_core::query::{Findings, StateQuery};

use super::{Input, Task, TaskState, catch_panic};
use crate::worker::storage::Replica;

/// A task's rates over the last span, and where the next span starts from.
#[derive(Default)]
pub struct Rates {
    /// The time that its callbacks have taken in this span.
    pub worked: Duration,
    busy: f64,
    /// Its count of records at the end of the last span, and the rate in that span.
    records: (u64, f64),
    /// The same for the offset of each input.
    offsets: Vec<(i64, f64)>,
}

impl Task<'_> {
    /// Ends a span.
    pub fn measure(&mut self, span: Duration) {
        let (rates, seconds) = (&mut self.rates, span.as_secs_f64());
        rates.busy = std::mem::take(&mut rates.worked).div_duration_f64(span).min(1.0);
        rates.records = (self.records, (self.records - rates.records.0) as f64 / seconds);
        let offsets = self.inputs.iter().map(|input| input.mark.position.offset).enumerate();
        let rate = |index, offset| {
            rates.offsets.get(index).map_or(0.0, |(before, _): &(i64, f64)| (offset - before) as f64 / seconds)
        };
        rates.offsets = offsets.map(|(index, offset)| (offset, rate(index, offset))).collect();
    }

    pub fn report(&self) -> TaskReport {
        let replayed = || self.replicas.iter().map(Replica::progress);
        let done = replayed().map(|(done, _)| done).sum();
        let total: Option<u64> = replayed().map(|(_, total)| total).sum();
        let input = |(index, input): (usize, &Input)| InputReport {
            stream: input.mark.stream.clone(),
            partition: input.mark.partition,
            offset: input.mark.position.offset,
            lag: input.lag(),
            rate: self.rates.offsets.get(index).map_or(0.0, |(_, rate)| *rate),
            time: input.mark.time,
            silence: None,
        };
        TaskReport {
            id: self.id.clone(),
            phase: match self.life {
                TaskState::Standby => Phase::Standby { behind: total.map(|total| total - done) },
                TaskState::Restoring => Phase::Restoring { done, total: total.unwrap_or(done) },
                TaskState::Running | TaskState::Finishing => Phase::Running,
                TaskState::Finished => Phase::Finished,
            },
            records_in: self.records,
            rate: self.rates.records.1,
            busy: self.rates.busy,
            inputs: self.inputs.iter().enumerate().map(input).collect(),
            watermark: self.announced.watermark,
            store_bytes: self.replicas.iter().map(|it| it.cache_bytes(&self.state) as u64 + it.disk_bytes()).collect(),
        }
    }

    /// What it holds, if it runs and has the store. All its state must be committed.
    pub fn search(&mut self, query: &StateQuery) -> Option<Result<Findings>> {
        if self.life != TaskState::Running || query.task.is_some_and(|only| only != self.id.partition) {
            return None;
        }
        self.state.begin(self.shared.now());
        // The job's own codecs run here, and a query must not be able to end the worker.
        catch_panic(|| self.code.search(&mut self.state, self.id.partition, query).transpose()).transpose()
    }
}
