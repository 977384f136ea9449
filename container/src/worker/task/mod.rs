//! One task on its worker: the job's code with its inputs and stores. Nothing here waits.

mod counts;
mod input;
mod progress;
mod records;
mod replays;
mod replies;
mod report;
mod step;

use std::any::Any;
use std::collections::BTreeMap;
use std::time::Duration;

use grete_connector::system::{Extent, Position};
use grete_core::settings::{ReadUntil, STREAM_ON_ERROR};
use grete_core::stream::Capabilities;
use grete_core::{Culprit, Error, ErrorKind, Result, ResultExt, Split, StreamName, TaskId};
use grete_plan::checkpoint::{Checkpoint, InputMark};
use grete_plan::time::{Over, PartitionClock, Progress, Role, Screen};
use grete_plan::{JobModel, graph};
use grete_task::engine::{ContextControl, Hook, OutputsControl, Scope, StageProgram, StateControl};
use grete_task::{Context, Outputs, State};

use super::activity::Places;
use super::panic::catch_panic;
use super::shared::Shared;
use super::storage::Replica;
pub(super) use input::Input;
pub(super) use step::Next;

/// Where a task is in its life on this worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskState {
    Standby,
    Restoring,
    Running,
    /// It has ended or drained, which the next commit will make so.
    Finishing,
    Finished,
}

pub(super) struct Task<'w> {
    pub id: TaskId,
    /// Its place among all the job's tasks.
    pub number: u32,
    pub stage: &'w graph::Stage,
    pub life: TaskState,
    pub state: State,
    pub scope: Scope,
    pub replicas: Vec<Replica>,
    pub inputs: Vec<Input>,
    pub replays: replays::Replays,
    /// Whether anything happened to it since its last commit.
    pub touched: bool,
    /// Whether its watermark has moved since its progress was last brought up to date.
    pub time_has_moved: bool,
    /// Whether it has just announced its watermark.
    pub has_announced: bool,
    /// What the next stages may hear of it.
    pub progress: Progress,
    /// By output id, what its sink must still publish.
    pub promises: BTreeMap<String, String>,
    shared: &'w Shared,
    code: &'w StageProgram,
    instance: Box<dyn Any>,
    places: Places,
    run: String,
    over: Option<Over>,
    generation: u32,
    /// In a stage with feedback, the last round that what it has sent may affect.
    busy_until: Option<i64>,
    next_window: Option<i64>,
    /// Which input goes first among equals.
    turn: usize,
    /// How many records it has processed on this worker.
    pub records: u64,
    /// Whether a sweep that is due goes before more records.
    sweeps_next: bool,
    /// How many partitions of repartition streams it writes.
    audience: u64,
    sent_unannounced: u64,
    /// How many records it had read at its last announcement.
    records_announced: u64,
    rates: report::Rates,
    /// Puts its name on what its code logs.
    span: tracing::Span,
}

impl<'w> Task<'w> {
    /// A standby without stores or inputs.
    pub fn new(shared: &'w Shared, model: &JobModel, id: &TaskId, run: &str) -> Result<Self> {
        let unknown =
            || Error::permanent(format!("the job's code has no task {id}")).remedy("run the same package everywhere");
        let index = shared.plan.graph.stages.iter().position(|stage| *stage.name == *id.stage).ok_or_else(unknown)?;
        let stage_tasks = model.stage(&id.stage).ok_or_else(unknown)?.tasks;
        let code = shared.program.stages.get(index).ok_or_else(unknown)?;
        let (instance, state) = code.new_task();
        let stage = &shared.plan.graph.stages[index];
        let repartitions = stage.outputs.iter().filter_map(|output| model.streams.get(&output.id));

        let mut scope = Scope { config: shared.config.clone(), partition: id.partition, ..Scope::default() };
        (scope.bounded, scope.partitions) = (shared.plan.bounded, stage_tasks);
        scope.metrics = shared.program.metrics.iter().map(|(_, start)| start.clone()).collect();
        scope.metric_names = shared.program.metrics.iter().map(|(name, _)| name.clone()).collect();
        scope.keeps_late = stage.keeps_late;
        (scope.calls.concurrency, scope.calls.timeout) = (shared.tuning.call_concurrency, shared.tuning.call_timeout);
        scope.calls.finished = shared.call_finished.clone();
        Ok(Self {
            id: id.clone(),
            number: model.number_of(id),
            stage,
            life: TaskState::Standby,
            replicas: Vec::new(),
            inputs: Vec::new(),
            replays: replays::Replays::default(),
            touched: false,
            time_has_moved: false,
            progress: Progress::default(),
            promises: BTreeMap::new(),
            places: [format!("task {id}")].into(),
            run: run.to_owned(),
            over: None,
            generation: model.generation,
            busy_until: None,
            next_window: None,
            turn: 0,
            records: 0,
            sweeps_next: false,
            sent_unannounced: 0,
            records_announced: 0,
            has_announced: false,
            audience: repartitions.map(|stream| u64::from(stream.partitions)).sum(),
            rates: report::Rates::default(),
            span: tracing::error_span!("task", task = %id),
            state,
            scope,
            shared,
            code,
            instance,
        })
    }

    /// Becomes the active task, going on from its checkpoint. `oldest` knows the partitions that the checkpoint does not.
    pub fn activate(
        &mut self,
        model: &JobModel,
        checkpoint: Checkpoint,
        oldest: impl Fn(&StreamName, u32) -> Position,
    ) -> Result<()> {
        let Checkpoint { mut inputs, changelogs, missed_until, closed_until, promises, scans, counts, progress } =
            checkpoint;
        let plan = &self.shared.plan;
        self.touched = self.replicas.iter().any(|replica| !changelogs.contains_key(&replica.name));
        for (number, name, partition) in model.partitions_of(self.stage, &self.id) {
            let declaration = self.stage.inputs[number].clone();
            let id = &declaration.stream.id;
            let stream = model.streams[id].member(name).unwrap_or(&model.streams[id]);
            let known = inputs.iter().position(|mark| mark.stream == *name && mark.partition == partition);
            let mark = known.map(|known| inputs.remove(known)).unwrap_or_else(|| {
                self.touched = true;
                let mut position = oldest(name, partition);
                position.offset = stream
                    .from
                    .as_ref()
                    .and_then(|from| from.get(partition as usize).copied())
                    .unwrap_or(position.offset);
                InputMark { stream: name.clone(), partition, position, time: None, timestamp: None }
            });
            let over = if plan.read_until == ReadUntil::Bounded { Over::Ended } else { Over::Drained };
            let split = Split::new(name.name.as_str(), partition);
            let role = self.role_of(&declaration, name)?;
            if let Some(time) = mark.time.max(progress.watermark).filter(|_| role == Role::Leads && declaration.awaited)
            {
                Screen::new(&plan.time, role, self.shared.date()).check_stored(time).context(|| &split)?;
            }
            let mut input = Input {
                on_error: self.shared.config.get(&STREAM_ON_ERROR.of(id))?,
                until: stream.until.as_ref().map(|until| (until.get(partition as usize).copied().unwrap_or(0), over)),
                writers: plan
                    .graph
                    .writers(id)
                    .filter_map(|stage| model.stage(&stage.name))
                    .map(|stage| stage.tasks as usize)
                    .sum(),
                clock: PartitionClock::new(role, mark.time, self.shared.now()),
                timestamp: mark.timestamp,
                position: mark.position,
                stream: mark.stream,
                flow: Default::default(),
                number,
                declaration,
                split,
            };
            input.settle();
            self.inputs.push(input);
        }
        if let Some(first) = self.inputs.first() {
            self.scope.file = self.shared.systems.source(&first.stream.system)?.file_of(&first.split);
            let folders = self.shared.systems.get(&first.stream.system)?.folders();
            self.scope.file_bytes = folders.and_then(|folders| folders.bytes_of(&first.split));
        }
        let of_inputs = self.inputs.iter().map(|input| format!("{}, {}", self.places[0], input.split));
        self.places = std::iter::once(self.places[0].clone()).chain(of_inputs).collect();
        (self.scope.scans, self.scope.watermark, self.promises) = (scans, progress.watermark, promises);
        self.state.set_past(&missed_until, &closed_until);
        self.busy_until = progress.busy_until;
        self.restore_counts(counts);
        let finished = progress.over(&self.run).is_some();
        self.life = if finished { TaskState::Finished } else { TaskState::Restoring };
        self.touched &= !finished;
        self.progress = progress;
        Ok(())
    }

    fn role_of(&self, input: &graph::Input, name: &StreamName) -> Result<Role> {
        let ends = || Result::<_>::Ok(self.shared.plan.bounded || self.shared.systems.extent(name)? != Extent::Endless);
        Ok(match input {
            _ if !input.timed && !input.awaited && !input.feedback => Role::Untimed,
            _ if input.stream.repartition => Role::Relays,
            _ if ends()? => Role::Ends,
            _ if input.table => Role::Follows,
            _ => Role::Leads,
        })
    }

    /// Starts to run, once its stores are restored.
    pub fn start(&mut self, out: &mut Outputs) -> Result<()> {
        let transactional = self.shared.plan.guarantee == grete_core::settings::Guarantee::ExactlyOnce;
        self.replicas.iter_mut().try_for_each(|replica| replica.begin(transactional))?;
        self.life = TaskState::Running;
        self.next_window = self.shared.tuning.window_interval.map(|interval| self.shared.now() + interval);
        self.hook(out, Hook::Init)
    }

    /// Runs the job's code for a moment in the task's life.
    pub fn hook(&mut self, out: &mut Outputs, hook: Hook) -> Result<()> {
        self.take_turn(out, |task, out| task.call(out, None, |code, instance, cx| code.hook(instance, hook, cx))).0
    }

    /// Does what need not be done for each of the callbacks in `turn`, and says how long they took.
    fn take_turn<T>(&mut self, out: &mut Outputs, turn: impl FnOnce(&mut Self, &mut Outputs) -> T) -> (T, Duration) {
        let shared = self.shared;
        out.set_sender(self.id.partition, self.scope.partitions, self.number);
        self.state.begin(shared.now());
        out.set_date(shared.date());
        let (sent, _named) = (out.sent(), self.span.clone().entered());
        let (result, took) = shared.activity.during(self.places.clone(), || turn(self, out));
        self.rates.worked += took;
        self.sent_unannounced += out.sent() - sent;
        if took > shared.plan.transaction_timeout / 2 {
            shared.slow_callback.set(Some(shared.activity.describe(&self.places)));
        }
        self.touched |= out.sent() > sent
            || self.scope.wants_commit
            || self.scope.wants_stop
            || self.scope.calls.count() > 0
            || self.state.caches().any(|cache| cache.is_dirty());
        (result, took)
    }

    /// Within a turn, runs the job's code, for an input or for none. Errors and panics say where.
    fn call<T>(
        &mut self,
        out: &mut Outputs,
        input: Option<usize>,
        callbacks: impl FnOnce(&StageProgram, &mut dyn Any, &mut Context) -> Result<T>,
    ) -> Result<T> {
        let (activity, sent) = (&self.shared.activity, out.sent());
        activity.enter(input);
        let mut cx = Context::new(&mut self.state, out, &mut self.scope);
        let result = catch_panic(|| callbacks(self.code, &mut *self.instance, &mut cx));
        if out.sent() > sent && !self.scope.ending && self.stage.has_feedback() {
            // The task may have announced this round already, and others may then get the records in the next.
            self.busy_until = self.busy_until.max(Some(self.scope.watermark.unwrap_or(0) + 2));
        }
        let result = result.map_err(|error| match error.culprit() {
            Culprit::Service => error.with_kind(ErrorKind::Unavailable),
            Culprit::Record | Culprit::Surroundings => error,
        });
        result.map_err(|error| error.private().context(activity.describe(&self.places)))
    }

    pub fn cache_bytes(&self) -> usize {
        self.state.caches().map(|cache| cache.bytes()).sum()
    }
}
