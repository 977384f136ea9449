//! One partition that a task reads: what has been fetched, how far it has got, and whether more will come.

use std::collections::VecDeque;

use grete_connector::system::{Chunk, Position};
use grete_core::batch::Batch;
use grete_core::settings::OnError;
use grete_core::{Split, StreamName};
use grete_plan::checkpoint::InputMark;
use grete_plan::graph;
use grete_plan::time::{Over, PartitionClock, Progress};

use crate::worker::shortcuts;

pub struct Input {
    /// Which of the stage's inputs it belongs to.
    pub number: usize,
    pub declaration: graph::Input,
    pub stream: StreamName,
    pub split: Split,
    pub on_error: OnError,
    /// How far it has been processed.
    pub position: Position,
    /// The newest timestamp in the batches that it has begun to process.
    pub timestamp: Option<i64>,
    pub clock: PartitionClock,
    /// The offset at which this run stops reading, and what that means.
    pub until: Option<(i64, Over)>,
    /// For a repartition stream, how many tasks write to it.
    pub writers: usize,
    pub flow: Flow,
}

/// What is known of an input while it is being read.
#[derive(Default)]
pub struct Flow {
    pub queue: VecDeque<Batch>,
    pub queued_bytes: usize,
    /// The offset after the last chunk.
    fetched: Option<i64>,
    /// The offset up to which records could last be read.
    end: Option<i64>,
    /// The end when it was first known, which is what a bootstrap must reach.
    first_end: Option<i64>,
    /// Whether the last chunk has come.
    complete: bool,
    pub paused: bool,
    pub over: Option<Over>,
}

impl Input {
    pub fn mark(&self) -> InputMark {
        InputMark {
            stream: self.stream.clone(),
            partition: self.split.partition,
            position: self.position.clone(),
            time: self.clock.time(),
            timestamp: self.timestamp.filter(|_| !self.declaration.stream.repartition),
        }
    }

    /// The same partition as far as a task can tell, with nothing but this batch.
    pub fn stand_in(&self, batch: Batch) -> Self {
        Self {
            declaration: self.declaration.clone(),
            stream: self.stream.clone(),
            split: self.split.clone(),
            position: Position::default(),
            clock: self.clock.clone(),
            until: None,
            flow: Flow { queued_bytes: batch.bytes(), queue: [batch].into(), ..Flow::default() },
            ..*self
        }
    }

    pub fn receive(&mut self, chunk: Chunk) {
        let flow = &mut self.flow;
        flow.fetched = Some(chunk.next);
        flow.end = chunk.end;
        flow.first_end = flow.first_end.or(chunk.end);
        flow.complete = chunk.last;
        flow.queued_bytes += chunk.batches.iter().map(Batch::bytes).sum::<usize>();
        flow.queue.extend(chunk.batches);
        self.settle();
    }

    /// Notes that the first batch is consumed up to `next`, with so many bytes remaining.
    pub fn consume(&mut self, next: i64, remaining: usize) {
        let (flow, position) = (&mut self.flow, &mut self.position);
        let Some(batch) = flow.queue.front_mut() else { return };
        self.timestamp = self.timestamp.max(Some(batch.max_timestamp()));
        flow.queued_bytes -= batch.bytes() - remaining;
        if shortcuts::is_taken(batch) {
            batch.keep(remaining);
            flow.queue.pop_front_if(|_| remaining == 0);
        } else if remaining == 0 {
            (position.offset, position.epoch) = (batch.next_offset(), batch.epoch());
            flow.queue.pop_front();
        } else if next > position.offset {
            (position.offset, position.epoch) = (next, batch.epoch());
            batch.keep(remaining);
        }
        self.settle();
    }

    /// Puts a batch that has taken a shortcut before all that came through the log.
    pub fn lend(&mut self, batch: Batch) {
        self.flow.queued_bytes += batch.bytes();
        self.flow.queue.push_front(batch);
    }

    /// What is left of that batch.
    pub fn take_back(&mut self) -> Option<Batch> {
        let rest = self.flow.queue.pop_front_if(|batch| shortcuts::is_taken(batch))?;
        self.flow.queued_bytes -= rest.bytes();
        self.settle();
        Some(rest)
    }

    /// Moves past markers and gaps once all records are consumed, and notices the end.
    pub fn settle(&mut self) {
        let (flow, position) = (&mut self.flow, &mut self.position);
        if flow.queue.is_empty() {
            position.offset = position.offset.max(flow.fetched.unwrap_or(0));
            flow.over = flow.over.or(flow.complete.then_some(Over::Ended));
        }
        if let Some((_, over)) = self.until.filter(|(until, _)| position.offset >= *until) {
            self.stop(over);
        }
    }

    pub fn stop(&mut self, over: Over) {
        self.flow = Flow { over: self.flow.over.or(Some(over)), end: self.flow.end, ..Flow::default() };
    }

    /// Takes on the progress that holds now that it has been processed this far.
    pub fn follow_progress(&mut self, run: &str) {
        let Some(progress) = self.clock.reach(self.position.offset) else { return };
        let Progress { watermark, busy_until, .. } = *progress;
        let is_spent = self.declaration.feedback && watermark.is_some() && busy_until <= watermark;
        if let Some(over) = is_spent.then_some(Over::Ended).or(progress.over(run)) {
            self.stop(over);
        }
    }

    pub fn has_records(&self) -> bool {
        !self.flow.queue.is_empty()
    }

    /// Whether it has records, here or still in its system.
    pub fn is_behind(&self) -> bool {
        self.flow.over.is_none() && (self.has_records() || self.flow.end.is_none_or(|end| self.position.offset < end))
    }

    pub fn is_bootstrapping(&self) -> bool {
        let reached = self.flow.first_end.is_some_and(|end| self.position.offset >= end);
        self.declaration.bootstrap && self.flow.over.is_none() && !reached
    }

    /// Whether its records' own times order it among the task's inputs. A repartition's time comes from its writers.
    pub fn keeps_time(&self) -> bool {
        self.declaration.timed && !self.declaration.stream.repartition
    }

    pub fn lag(&self) -> Option<u64> {
        Some((self.flow.end? - self.position.offset).max(0) as u64)
    }
}

/// The input to read next, and the event time up to which it may be read. `None` means that the task must wait.
///
/// Bootstrap inputs go first, then the highest priority. Inputs that keep time are merged by it, the later one
/// first among equals, waiting for those that are behind; others take turns, starting from `turn`.
pub fn choose(inputs: &[Input], turn: usize) -> Option<(usize, i64)> {
    if let [only] = inputs {
        return only.has_records().then_some((0, i64::MAX));
    }
    let rank = |input: &Input| (input.is_bootstrapping(), input.declaration.priority);
    let top = inputs.iter().filter(|input| input.is_behind() || input.is_bootstrapping()).map(rank).max()?;
    let rivals = || inputs.iter().enumerate().filter(move |(_, input)| input.is_behind() && rank(input) == top);
    let timed = || rivals().filter(|(_, input)| input.keeps_time());
    let oldest = timed().rev().min_by_key(|(_, input)| input.clock.time()).map(|(index, _)| index);
    let may_go =
        |(index, input): &(usize, &Input)| input.has_records() && (!input.keeps_time() || Some(*index) == oldest);
    let (chosen, _) =
        rivals().filter(may_go).min_by_key(|(index, _)| (index + inputs.len() - turn % inputs.len()) % inputs.len())?;
    let others = timed()
        .filter(|(index, _)| *index != chosen)
        .map(|(index, input)| input.clock.time().unwrap_or(i64::MIN).saturating_sub((index > chosen).into()));
    Some((chosen, others.min().unwrap_or(i64::MAX)))
}
