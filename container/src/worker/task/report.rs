//! What a task says of itself, and of its stores when asked.

use std::time::{Duration, Instant};

use grete_control::messages::{InputReport, Phase, Silence, TaskReport};
use grete_core::Result;
use grete_core::query::{Findings, StateQuery};
use grete_plan::time::Role;
use grete_task::engine::StateControl;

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
    /// When it last committed, with its count of records and its offsets then.
    committed: Option<(Instant, u64, Vec<i64>)>,
}

/// Records that have waited longer than this for their commit, as under a quota, count as lag.
const USUAL_COMMIT: Duration = Duration::from_secs(3);

impl Task<'_> {
    /// Ends a span.
    pub fn measure(&mut self, span: Duration) {
        let (rates, seconds) = (&mut self.rates, span.as_secs_f64());
        rates.busy = std::mem::take(&mut rates.worked).div_duration_f64(span).min(1.0);
        rates.records = (self.records, (self.records - rates.records.0) as f64 / seconds);
        let offsets = self.inputs.iter().map(|input| input.position.offset).enumerate();
        let rate = |index, offset| {
            rates.offsets.get(index).map_or(0.0, |(before, _): &(i64, f64)| (offset - before) as f64 / seconds)
        };
        rates.offsets = offsets.map(|(index, offset)| (offset, rate(index, offset))).collect();
    }

    pub fn note_commit(&mut self) {
        let offsets = self.inputs.iter().map(|input| input.position.offset).collect();
        self.rates.committed = Some((Instant::now(), self.records, offsets));
    }

    fn overdue(&self, index: usize) -> u64 {
        let is_overdue = |(at, records, _): &&(Instant, u64, _)| *records < self.records && at.elapsed() > USUAL_COMMIT;
        let committed = self.rates.committed.as_ref().filter(is_overdue).and_then(|(_, _, offsets)| offsets.get(index));
        committed.map_or(0, |offset| (self.inputs[index].position.offset - offset).max(0) as u64)
    }

    pub fn report(&self) -> TaskReport {
        let replayed = || self.replicas.iter().map(Replica::progress);
        let done = replayed().map(|(done, _)| done).sum();
        let total: Option<u64> = replayed().map(|(_, total)| total).sum();
        let input = |(index, input): (usize, &Input)| InputReport {
            stream: input.stream.clone(),
            partition: input.split.partition,
            offset: input.position.offset,
            lag: input.lag().map(|lag| lag + self.overdue(index)),
            has_queue: input.has_records(),
            rate: self.rates.offsets.get(index).map_or(0.0, |(_, rate)| *rate),
            time: input.clock.time().filter(|_| input.declaration.awaited),
            silence: self.silence_of(input),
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
            watermark: self.progress.watermark,
            store_bytes: self.replicas.iter().map(|it| it.cache_bytes(&self.state) as u64 + it.disk_bytes()).collect(),
        }
    }

    fn silence_of(&self, input: &Input) -> Option<Silence> {
        let is_awaited = input.declaration.awaited && input.clock.role() == Role::Leads && input.flow.over.is_none();
        let now = self.shared.now();
        (is_awaited && self.life == TaskState::Running && !input.is_behind()).then(|| Silence {
            duration: Duration::from_millis(input.clock.quiet_for(now) as u64),
            is_idle: input.clock.is_idle(&self.shared.plan.time, now),
        })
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
