//! Checks what a job declared, and turns it into the graph and the code that containers run.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use grete_core::batch::Batch;
use grete_core::metrics::CustomMetric;
use grete_core::query::{Findings, StateQuery};
use grete_core::{Error, Result};
use grete_plan::Plan;
use grete_plan::graph::{self, Graph, Queries};

use crate::feed::{Cursor, Feed, Halt};
use crate::state::Kind;
use crate::state::query::Search;
use crate::{Clock, Context, State, Step, Timer};

type Callback<T> = Box<dyn Fn(&mut dyn Any, &mut Context) -> Result<T>>;
type TimerCallback = Box<dyn Fn(&mut dyn Any, Timer<'_>, &mut Context) -> Result<()>>;

/// A job, ready to run on one thread.
pub struct Program {
    /// What it declared.
    pub graph: Graph,
    /// The code of each of the graph's stages.
    pub stages: Vec<StageProgram>,
    /// The ids of the streams that it writes, in the order of their lanes.
    pub lanes: Vec<String>,
    /// The names of its metrics, each with its value at the start.
    pub metrics: Vec<(String, CustomMetric)>,
}

/// The moments in a task's life at which a plain callback runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// After its stores are restored.
    Init,
    /// Every `task.window.ms`.
    Window,
    /// Before a commit.
    Flush,
    /// When it has drained.
    Drain,
    /// After its last commit.
    Close,
}

/// A stage's code. Each of its methods takes one task's value, as `new_task` made it.
#[derive(Default)]
pub struct StageProgram {
    pub(super) task: Option<Box<dyn Fn() -> Box<dyn Any>>>,
    pub(super) feeds: Vec<Feed>,
    pub(super) hooks: Vec<(Hook, Callback<()>)>,
    pub(super) timers: Vec<TimerCallback>,
    pub(super) ends: Vec<Callback<Step>>,
    pub(super) stores: Vec<StoreDraft>,
}

pub(super) struct StoreDraft {
    pub index: usize,
    pub declaration: graph::Store,
    pub kind: Kind,
    pub search: Search,
    /// For a buffer, the span of event time beyond which it combines no records, if there is one.
    pub slice: Option<i64>,
}

impl StageProgram {
    /// A fresh task with empty stores.
    pub fn new_task(&self) -> (Box<dyn Any>, State) {
        let mut state = State::default();
        self.stores.iter().for_each(|store| state.add(store.index, &store.declaration.name, store.kind));
        (self.task.as_ref().map_or_else(|| Box::new(()) as Box<dyn Any>, |new| new()), state)
    }

    /// The longest span of event time within which its buffers combine records.
    pub fn combining_span(&self) -> i64 {
        let buffers = self.stores.iter().filter(|store| store.kind == Kind::Buffer);
        buffers.map(|buffer| buffer.slice.unwrap_or(i64::MAX)).max().unwrap_or(0)
    }

    /// Processes records of the stage's input of that number.
    pub fn feed(
        &self,
        task: &mut dyn Any,
        input: usize,
        batch: &Batch,
        cursor: &mut Cursor,
        cx: &mut Context,
    ) -> Result<Halt> {
        self.feeds[input](task, batch, cursor, cx)
    }

    /// Searches the state of the task with a partition number, if the store that is asked for is the stage's.
    pub fn search(&self, state: &mut State, task: u32, query: &StateQuery) -> Option<Result<Findings>> {
        let store = self.stores.iter().find(|store| store.declaration.name == query.store)?;
        Some((store.search)(state, store.index, task, query))
    }

    /// Runs the callbacks of a moment.
    pub fn hook(&self, task: &mut dyn Any, hook: Hook, cx: &mut Context) -> Result<()> {
        self.hooks.iter().filter(|(when, _)| *when == hook).try_for_each(|(_, callback)| callback(task, cx))
    }

    /// Runs the callbacks of a timer.
    pub fn timer(&self, task: &mut dyn Any, timer: Timer<'_>, cx: &mut Context) -> Result<()> {
        self.timers.iter().try_for_each(|callback| callback(task, timer, cx))
    }

    /// Runs a part of the first end callback that is not done. It is `Done` only when there is none left.
    pub fn end(&self, task: &mut dyn Any, cx: &mut Context) -> Result<Step> {
        // No store has such a name, so the marks can share the checkpoint's list of scans.
        let mut ends = self.ends.iter().enumerate().map(|(number, end)| (format!("end {number}"), end));
        let Some((mark, end)) = ends.find(|(mark, _)| !cx.scope.scans.contains_key(mark)) else {
            return Ok(Step::Done);
        };
        Ok(match end(task, cx)? {
            Step::Done => {
                cx.scope.scans.insert(mark, None);
                Step::Again
            }
            unfinished => unfinished,
        })
    }
}

#[derive(Default)]
pub(super) struct Draft {
    stages: Vec<StageDraft>,
    /// By the index in a stage's handle, where it is in `stages`. Merging changes that.
    places: Vec<usize>,
    lanes: Vec<String>,
    stores: usize,
    metrics: Vec<(String, CustomMetric)>,
    /// By the id of an input whose times operators use, whether it only fills tables.
    pub is_table: BTreeMap<String, bool>,
    pub queries: Queries,
    pub refold: Option<[String; 2]>,
    pub error: Option<Error>,
}

#[derive(Default)]
pub(super) struct StageDraft {
    pub graph: graph::Stage,
    pub program: StageProgram,
    /// Whether its inputs are merged by time although it may have no event timers.
    pub in_event_time: bool,
    /// Whether it waits for the watermark although it has no event timers.
    pub awaits_time: bool,
}

impl StageDraft {
    fn feeds(&self, other: &Self) -> bool {
        let inputs = other.graph.inputs.iter().filter(|input| !input.feedback);
        let is_read = |output: &graph::Stream| inputs.clone().any(|input| input.stream.id == output.id);
        self.graph.outputs.iter().any(|output| output.repartition && is_read(output))
    }
}

impl Draft {
    pub fn add_stage(&mut self) -> usize {
        self.places.push(self.stages.len());
        self.stages.push(StageDraft::default());
        self.places.len() - 1
    }

    pub fn stage(&mut self, index: usize) -> &mut StageDraft {
        &mut self.stages[self.places[index]]
    }

    pub fn lane(&mut self, id: &str) -> usize {
        self.lanes.iter().position(|lane| lane == id).unwrap_or_else(|| {
            self.lanes.push(id.into());
            self.lanes.len() - 1
        })
    }

    /// The streams that the job writes for others.
    pub fn outputs(&self) -> Vec<graph::Stream> {
        let stages = self.stages.iter().map(|stage| stage.graph.clone()).collect();
        Graph { stages, ..Graph::default() }.outputs().into_iter().cloned().collect()
    }

    /// Has all that is sent to an output go to another stream.
    pub fn redirect(&mut self, id: &str, to: &graph::Stream) {
        let outputs = self.stages.iter_mut().flat_map(|stage| &mut stage.graph.outputs);
        outputs.filter(|output| output.id == id).for_each(|output| output.clone_from(to));
        self.lanes.iter_mut().filter(|lane| *lane == id).for_each(|lane| lane.clone_from(&to.id));
    }

    pub fn next_store(&mut self) -> usize {
        self.stores += 1;
        self.stores - 1
    }

    pub fn metric(&mut self, name: &str, start: CustomMetric) -> usize {
        if self.metrics.iter().any(|(known, other)| known == name && *other != start) {
            self.error.get_or_insert(Error::config(format!("two kinds of metric are named {name}")));
        }
        self.metrics.push((name.into(), start));
        self.metrics.len() - 1
    }

    fn reaches(&self, from: usize, to: usize) -> bool {
        let (mut seen, mut open) = (BTreeSet::new(), vec![from]);
        while let Some(stage) = open.pop() {
            let next = (0..self.stages.len()).filter(|&next| self.stages[stage].feeds(&self.stages[next]));
            open.extend(next.filter(|&next| seen.insert(next)));
        }
        seen.contains(&to)
    }

    pub fn merge(&mut self, into: usize, from: usize) -> bool {
        let (into, from) = (self.places[into], self.places[from]);
        let has_task = |place: usize| self.stages[place].program.task.is_some();
        if into == from || self.reaches(into, from) || self.reaches(from, into) || has_task(into) && has_task(from) {
            return into == from;
        }
        let StageDraft { graph, program, in_event_time, .. } = std::mem::take(&mut self.stages[from]);
        let stage = &mut self.stages[into];
        stage.in_event_time |= in_event_time;
        stage.graph.parallelism = stage.graph.parallelism.max(graph.parallelism);
        stage.graph.keeps_late |= graph.keeps_late;
        stage.graph.inputs.extend(graph.inputs);
        stage.graph.outputs.extend(graph.outputs);
        stage.program.task = stage.program.task.take().or(program.task);
        stage.program.feeds.extend(program.feeds);
        stage.program.hooks.extend(program.hooks);
        stage.program.timers.extend(program.timers);
        stage.program.ends.extend(program.ends);
        stage.program.stores.extend(program.stores);
        self.places.iter_mut().filter(|place| **place == from).for_each(|place| *place = into);
        true
    }

    pub fn finish(mut self) -> Result<Program> {
        self.error.take().map_or(Ok(()), Err)?;
        self.spread_event_time();
        let mut left: Vec<StageDraft> =
            self.stages.into_iter().filter(|stage| !stage.graph.inputs.is_empty()).collect();
        let graph = Graph { stages: Vec::new(), queries: self.queries, refold: self.refold };
        let mut program = Program { graph, stages: Vec::new(), lanes: self.lanes, metrics: self.metrics };
        while !left.is_empty() {
            let first = left.iter().position(|stage| !left.iter().any(|other| other.feeds(stage)));
            let StageDraft { mut graph, program: code, .. } =
                left.remove(first.ok_or_else(|| Error::config("its repartition streams form a circle"))?);
            graph.name = graph.inputs[0].stream.id.clone();
            let logged = code.stores.iter().filter(|store| store.kind != Kind::Buffer);
            graph.stores = logged.map(|store| store.declaration.clone()).collect();
            program.graph.stages.push(graph);
            program.stages.push(code);
        }
        super::check::check(&program.graph, &program.lanes)?;
        program.metrics.iter().try_for_each(|(name, _)| Plan::check_name(name).map(drop))?;
        Ok(program)
    }

    /// Event timers need a watermark from all inputs of their stage, and so from all stages before it.
    fn spread_event_time(&mut self) {
        let has_timers = |stage: &StageDraft| {
            stage.program.stores.iter().any(|store| matches!(store.kind, Kind::Timed { clock: Clock::Event, .. }))
        };
        // The stages that have a property, and those before them.
        let up_to = |property: &dyn Fn(&StageDraft) -> bool| {
            let stages = 0..self.stages.len();
            let has_it = |stage: &usize| property(&self.stages[*stage]) && !self.stages[*stage].graph.has_feedback();
            let last = Vec::from_iter(stages.clone().filter(has_it));
            Vec::from_iter(stages.map(|stage| last.iter().any(|&last| last == stage || self.reaches(stage, last))))
        };
        let (awaited, merged) =
            (up_to(&|stage| has_timers(stage) || stage.awaits_time), up_to(&|stage| stage.in_event_time));
        for ((stage, awaited), merged) in self.stages.iter_mut().zip(awaited).zip(merged) {
            let only_bootstraps = stage.graph.inputs.iter().all(|input| input.bootstrap);
            for input in &mut stage.graph.inputs {
                input.timed = (input.timed || awaited || merged) && !input.bootstrap;
                input.awaited = awaited && (input.timed || only_bootstraps);
                input.table = only_bootstraps || self.is_table.get(&input.stream.id) == Some(&true);
            }
        }
    }
}
