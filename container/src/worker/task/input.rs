//! One partition that a task reads: what has been fetched, how far it has got, and whether more will come.

use std::collections::VecDeque;

use grete_connector::system::Chunk;
use grete_core::Split;
use grete_core::batch::Batch;
use grete_core::settings::OnError;
use grete_plan::checkpoint::{InputMark, Progress};
use grete_plan::graph;

/// Why an input gives no more records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Over {
    /// For this run.
    Drained,
    /// For ever.
    Ended,
}

pub struct Input {
    /// Which of the stage's inputs it belongs to.
    pub number: usize,
    pub declaration: graph::Input,
    pub split: Split,
    pub on_error: OnError,
    /// How far it has been processed.
    pub mark: InputMark,
    /// The offset at which this run stops reading, and what that means.
    pub until: Option<(i64, Over)>,
    /// For a repartition stream, how many tasks write to it.
    pub writers: usize,
    /// Whether its times only say when it was read, as with a file. It then holds the watermark back until it ends.
    pub undated: bool,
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
    /// When it last had records or was behind.
    active_at: Option<i64>,
    pub idle: bool,
    pub paused: bool,
    pub over: Option<Over>,
}

impl Input {
    pub fn receive(&mut self, chunk: Chunk, now: i64) {
        let flow = &mut self.flow;
        (flow.fetched, flow.end, flow.complete) = (Some(chunk.next), chunk.end, chunk.last);
        flow.first_end = flow.first_end.or(chunk.end);
        if !chunk.batches.is_empty() || flow.active_at.is_none() {
            flow.active_at = Some(now);
            flow.idle &= self.declaration.stream.repartition;
        }
        flow.queued_bytes += chunk.batches.iter().map(Batch::bytes).sum::<usize>();
        flow.queue.extend(chunk.batches);
        self.settle();
    }

    /// Notes that the first batch is consumed up to `next`, with so many bytes remaining.
    pub fn consume(&mut self, next: i64, remaining: usize) {
        let (flow, position) = (&mut self.flow, &mut self.mark.position);
        let Some(batch) = flow.queue.front_mut() else { return };
        flow.queued_bytes -= batch.bytes() - remaining;
        if remaining == 0 {
            (position.offset, position.epoch) = (batch.next_offset(), batch.epoch());
            flow.queue.pop_front();
        } else if next > position.offset {
            (position.offset, position.epoch) = (next, batch.epoch());
            batch.keep(remaining);
        }
        self.settle();
    }

    /// Moves past markers and gaps once all records are consumed, and notices the end.
    pub fn settle(&mut self) {
        let (flow, position) = (&mut self.flow, &mut self.mark.position);
        if flow.queue.is_empty() {
            position.offset = position.offset.max(flow.fetched.unwrap_or(0));
            flow.over = flow.over.or(flow.complete.then_some(Over::Ended));
        }
        if let Some((_, over)) = self.until.filter(|(until, _)| position.offset >= *until) {
            self.stop(over);
        }
    }

    pub fn stop(&mut self, over: Over) {
        self.flow =
            Flow { over: self.flow.over.or(Some(over)), end: self.flow.end, idle: self.flow.idle, ..Flow::default() };
    }

    /// Takes in what a task of the stage before has announced.
    pub fn hear(&mut self, task: String, progress: Progress, run: &str) {
        self.mark.upstream.insert(task, progress);
        self.weigh_announcements(run);
    }

    pub fn weigh_announcements(&mut self, run: &str) {
        let all = self.mark.upstream.values();
        if !self.declaration.stream.repartition || all.len() < self.writers {
            return;
        }
        let (time, idle) = combine(all.clone().map(|task| (task.watermark, task.idle || task.ended)));
        (self.mark.time, self.flow.idle) = (time.max(self.mark.time), idle);
        let is_spent = self.declaration.feedback && time.is_some() && all.clone().all(|task| task.busy_until <= time);
        if is_spent || all.clone().all(|task| task.ended) {
            self.stop(Over::Ended);
        } else if all.clone().all(|task| task.ended || task.drained.as_deref() == Some(run)) {
            self.stop(Over::Drained);
        }
    }

    pub fn has_records(&self) -> bool {
        !self.flow.queue.is_empty()
    }

    /// Whether it has records, here or still in its system.
    pub fn is_behind(&self) -> bool {
        self.flow.over.is_none()
            && (self.has_records() || self.flow.end.is_none_or(|end| self.mark.position.offset < end))
    }

    pub fn is_bootstrapping(&self) -> bool {
        let reached = self.flow.first_end.is_some_and(|end| self.mark.position.offset >= end);
        self.declaration.bootstrap && self.flow.over.is_none() && !reached
    }

    /// Whether its records' own times order it among the task's inputs. A repartition's time comes from announcements.
    pub fn keeps_time(&self) -> bool {
        self.declaration.timed && !self.declaration.stream.repartition
    }

    /// When it will count as idle, if nothing arrives. One that is behind never does.
    pub fn idle_at(&self, idle_after: i64) -> Option<i64> {
        let may = self.keeps_time() && !self.flow.idle && self.flow.over.is_none() && !self.is_behind();
        Some(self.flow.active_at.filter(|_| may)?.saturating_add(idle_after))
    }

    pub fn lag(&self) -> Option<u64> {
        Some((self.flow.end? - self.mark.position.offset).max(0) as u64)
    }
}

/// The watermark of several sources, each with its time and whether it is idle, and whether they all are.
///
/// It is the oldest time of those that are active. With none active, it is the newest that any reached.
pub fn combine(sources: impl Iterator<Item = (Option<i64>, bool)> + Clone) -> (Option<i64>, bool) {
    match sources.clone().filter(|(_, idle)| !idle).map(|(time, _)| time).min() {
        Some(oldest) => (oldest, false),
        None => (sources.filter_map(|(time, _)| time).max(), true),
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
    let oldest = timed().rev().min_by_key(|(_, input)| input.mark.time).map(|(index, _)| index);
    let may_go =
        |(index, input): &(usize, &Input)| input.has_records() && (!input.keeps_time() || Some(*index) == oldest);
    let (chosen, _) =
        rivals().filter(may_go).min_by_key(|(index, _)| (index + inputs.len() - turn % inputs.len()) % inputs.len())?;
    let others = timed()
        .filter(|(index, _)| *index != chosen)
        .map(|(index, input)| input.mark.time.unwrap_or(i64::MIN).saturating_sub((index > chosen).into()));
    Some((chosen, others.min().unwrap_or(i64::MAX)))
}
