//! What a stage reads, writes, stores and does.

use std::any::Any;
use std::marker::PhantomData;
use std::time::Duration;

use grete_core::metrics::CustomMetric;
use grete_core::{Error, Result};
use grete_plan::graph;

use super::program::{Hook, StageDraft, StoreDraft};
use super::{Job, KeyedBy};
use crate::codec::{Codec, Usage};
use crate::feed::{Admission, Decoding, Feed};
use crate::state::{EXPIRING, Kind};
use crate::{
    At, Clock, Context, Counter, Gauge, Histogram, Input, Output, Record, Step, Store, Task, Timer, Timers, Topic,
};

/// One kind of task. It is named after its first input, and its checkpoints are kept under that name.
#[derive(Clone)]
pub struct Stage {
    job: Job,
    index: usize,
    /// Whether this handle was given out for records whose key has changed since they were partitioned.
    is_rekeyed: bool,
}

impl Stage {
    pub(super) fn new(job: Job) -> Self {
        let index = job.draft.borrow_mut().add_stage();
        Self { job, index, is_rekeyed: false }
    }

    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut StageDraft) -> T) -> T {
        edit(self.job.draft.borrow_mut().stage(self.index))
    }

    /// The job that it belongs to.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Gives it so many tasks, or as many as its outside inputs have partitions if those are fewer and it has no state.
    ///
    /// Without this, a stage with state or a repartition keeps the count that it has. With another count, its stores
    /// move if they [say how they are keyed](Self::keyed_by).
    pub fn parallelism(&self, tasks: u32) {
        self.edit(|stage| stage.graph.parallelism = Some(tasks));
    }

    /// Has its inputs merged by their records' times, as event timers do. At equal times, the input that was added
    /// last goes first.
    pub fn merge_inputs_by_time(&self) {
        self.edit(|stage| stage.in_event_time = true);
    }

    /// Declares a stream that the stage writes.
    pub fn output<K: Codec, V: Codec>(&self, topic: Topic<K, V>) -> Output<K, V> {
        self.prepare_codecs::<K, V>(Some(topic.id()).filter(|_| !topic.declaration().repartition));
        self.edit(|stage| stage.graph.outputs.push(topic.declaration()));
        Output { lane: self.job.draft.borrow_mut().lane(topic.id()), codecs: PhantomData }
    }

    /// Declares a store. Its name, unique in the job, ties it to its changelog.
    pub fn store<K: Codec, V: Codec>(&self, name: &str) -> Store<K, V> {
        self.add_store(name, Kind::Plain, "")
    }

    /// Declares a store whose entries mean something only under one layout, given in words. A job is refused if that
    /// changes, as it is when the codecs do.
    pub fn store_with_layout<K: Codec, V: Codec>(&self, name: &str, layout: &str) -> Store<K, V> {
        self.add_store(name, Kind::Plain, &format!("({layout}) "))
    }

    /// Declares a store whose entries vanish when they have not been written for this long, by the wall clock.
    pub fn expiring_store<K: Codec, V: Codec>(&self, name: &str, time_to_live: Duration) -> Store<K, V> {
        self.add_store(name, Kind::Expiring(time_to_live), EXPIRING)
    }

    /// Declares a store without a changelog, for combining records between commits. Its task must
    /// [empty](Context::empty) it in [`flush`](Task::flush).
    pub fn buffer<K: Codec, V: Codec>(&self) -> Store<K, V> {
        self.add_store("", Kind::Buffer, "")
    }

    /// Declares a set of timers, which are as durable as a store and named like one.
    pub fn timers<K: Codec>(&self, name: &str, clock: Clock) -> Timers<K> {
        self.timed_store(name, clock, Duration::ZERO, "timers")
    }

    /// Declares a store whose entries are timers with values. Each is removed, and handed to
    /// [`on_due`](Self::on_due) or [`Task::timer`], once the clock is `delay` past the time in its key.
    ///
    /// The delay may change between runs: see [`State::least_time`](crate::State::least_time). The
    /// [layout](Self::store_with_layout) may not.
    pub fn timed_store<K: Codec, V: Codec>(
        &self,
        name: &str,
        clock: Clock,
        delay: Duration,
        layout: &str,
    ) -> Store<At<K>, V> {
        let delay = i64::try_from(delay.as_millis()).unwrap_or(i64::MAX);
        let time = if clock == Clock::Event { "event" } else { "processing" };
        self.add_store(name, Kind::Timed { clock, delay }, &format!("({layout} in {time} time) "))
    }

    /// Declares a store that a topic fills: each record sets its key, and a null value deletes it. The topic is read
    /// to its current end before the stage's other inputs.
    pub fn side_input<K: Codec, V: Codec>(&self, name: &str, input: impl Into<Input<K, Option<V>>>) -> Store<K, V> {
        let input = input.into().bootstrap();
        let keys = if input.declaration.broadcast { KeyedBy::Broadcast } else { KeyedBy::Key };
        let store = self.keyed_by(keys, self.store(name));
        self.on_record(input, move |record, cx| match record.value {
            Some(value) => cx.state.put(store, record.key, value),
            None => cx.state.delete(store, record.key),
        });
        store
    }

    /// Says how one of its stores is keyed, so that the stage can be given another number of tasks. Returns the store.
    pub fn keyed_by<K, V>(&self, keys: KeyedBy, store: Store<K, V>) -> Store<K, V> {
        self.edit_store(store, |draft| {
            let prefix = if matches!(draft.kind, Kind::Timed { .. }) { size_of::<i64>() } else { 0 };
            draft.declaration.routing = keys.routing(prefix);
        })
    }

    /// Says in words under which settings alone one of its stores' entries are right, such as `a gap of 5 ms`. A job
    /// is refused if that changes. Returns the store.
    pub fn filled_with<K, V>(&self, settings: &str, store: Store<K, V>) -> Store<K, V> {
        self.edit_store(store, |draft| draft.declaration.settings = Some(settings.to_owned()))
    }

    fn edit_store<K, V>(&self, store: Store<K, V>, edit: impl FnOnce(&mut StoreDraft)) -> Store<K, V> {
        let edit =
            |stage: &mut StageDraft| stage.program.stores.iter_mut().find(|it| it.index == store.index).map(edit);
        if self.edit(edit).is_none() {
            self.job.refuse(Error::config("a stage describes a store of another stage"));
        }
        store
    }

    fn add_store<K: Codec, V: Codec>(&self, name: &str, kind: Kind, flavour: &str) -> Store<K, V> {
        self.prepare_codecs::<K, V>(None);
        if self.is_rekeyed && kind != Kind::Buffer {
            let problem =
                format!("store {name} follows a change of key, so several tasks could each hold a part of one key");
            self.job.refuse(Error::config(problem).remedy(
                "call repartition first, and declare it on the stream that this gives; if each task is to keep its own \
                 part, declare it on the stream before key_by or flat_map",
            ));
        }
        let index = self.job.draft.borrow_mut().next_store();
        let format = format!("{flavour}{} to {}", K::name(), V::name());
        let search = crate::state::query::search::<K, V>;
        let event_delay = if let Kind::Timed { clock: Clock::Event, delay } = kind { Some(delay) } else { None };
        let declaration = graph::Store { name: name.into(), format, event_delay, ..graph::Store::default() };
        self.edit(|stage| stage.program.stores.push(StoreDraft { index, declaration, kind, search, slice: None }));
        Store { index, codecs: PhantomData }
    }

    fn prepare_codecs<K: Codec, V: Codec>(&self, output: Option<&str>) {
        let usage = |is_key| Usage { config: self.job.config(), output, is_key };
        if let Err(error) = K::prepare(&usage(true)).and_then(|()| V::prepare(&usage(false))) {
            self.job.refuse(error);
        }
    }

    /// Declares a counter, which `grete status` shows. It is quicker than [`Context::count`].
    pub fn counter(&self, name: &str) -> Counter {
        Counter(self.job.draft.borrow_mut().metric(name, CustomMetric::Counter(0)))
    }

    /// Declares the counter `NAME-late`, for [`Context::late`]. The stage can then write dead letters.
    pub fn late_counter(&self, name: &str) -> Counter {
        self.edit(|stage| stage.graph.keeps_late = true);
        self.counter(&format!("{name}-late"))
    }

    /// Declares a gauge.
    pub fn gauge(&self, name: &str) -> Gauge {
        Gauge(self.job.draft.borrow_mut().metric(name, CustomMetric::Gauge(0.0)))
    }

    /// Declares a histogram.
    pub fn histogram(&self, name: &str) -> Histogram {
        Histogram(self.job.draft.borrow_mut().metric(name, CustomMetric::Histogram(Default::default())))
    }

    /// Reads an input with a closure.
    pub fn on_record<K: Codec, V: Codec>(
        &self,
        input: impl Into<Input<K, V>>,
        process: impl Fn(Record<'_, K, V>, &mut Context) -> Result<()> + 'static,
    ) {
        self.add_input(input.into(), |decoding| {
            Box::new(move |_, batch, cursor, cx| decoding.run(batch, cursor, cx, &process))
        });
    }

    fn add_input<K: Codec, V: Codec>(&self, input: Input<K, V>, feed: impl FnOnce(Decoding<K, V>) -> Feed) {
        if input.declaration.stream.repartition && input.event_time.is_some() {
            let problem =
                format!("the repartition stream {} cannot have its own event time", input.declaration.stream.id);
            self.job.refuse(Error::config(problem).remedy("set it on the job's input; records keep it from there on"));
        }
        self.prepare_codecs::<K, V>(None);
        self.edit(|stage| {
            stage.graph.inputs.push(input.declaration.clone());
            stage.program.feeds.push(feed(Decoding::new(input)));
        });
    }

    /// Runs a closure for each of a set's timers that is due.
    pub fn on_timer<K: Codec>(
        &self,
        timers: Timers<K>,
        fire: impl Fn(K::View<'_>, i64, &mut Context) -> Result<()> + 'static,
    ) {
        self.on_due(timers, move |(time, key), (), cx| fire(key, time, cx));
    }

    /// Runs a closure for each entry of a timed store that is due.
    pub fn on_due<K: Codec, V: Codec>(
        &self,
        store: Store<At<K>, V>,
        fire: impl Fn((i64, K::View<'_>), V::View<'_>, &mut Context) -> Result<()> + 'static,
    ) {
        let fire = move |_: &mut dyn Any, timer: Timer<'_>, cx: &mut Context| match timer.is(store) {
            true => timer.entry(store).and_then(|(key, value)| fire(key, value, cx)),
            false => Ok(()),
        };
        self.edit(|stage| stage.program.timers.push(Box::new(fire)));
    }

    /// Runs a closure before each commit, like [`Task::flush`].
    pub fn on_flush(&self, flush: impl Fn(&mut Context) -> Result<()> + 'static) {
        self.edit(|stage| stage.program.hooks.push((Hook::Flush, Box::new(move |_, cx| flush(cx)))));
    }

    /// Runs a closure when the inputs have ended, like [`Task::end`]. Each is done before the next begins.
    pub fn on_end(&self, end: impl Fn(&mut Context) -> Result<Step> + 'static) {
        self.edit(|stage| stage.program.ends.push(Box::new(move |_, cx| end(cx))));
    }

    /// Makes one stage of two, unless one feeds the other or both have a [`Task`]. Says whether they are one now.
    pub fn merge(&self, other: &Self) -> bool {
        self.job.draft.borrow_mut().merge(self.index, other.index)
    }
}

/// What operators and SQL know of event time, and save work by.
#[easy_ext::ext(StageTiming)]
pub impl Stage {
    /// Declares a [buffer](Stage::buffer) that combines only records within so many milliseconds of event time, if any
    /// are given. Little is then lost if it is emptied whenever time has moved on by more.
    fn sliced_buffer<K: Codec, V: Codec>(&self, slice: Option<i64>) -> Store<K, V> {
        self.edit_store(self.buffer(), |draft| draft.slice = slice)
    }

    /// Reads an input with a closure that finds each record's event time itself. It must have the record
    /// [admitted](Admission::admit) before it does anything with it.
    fn on_timed_record<K: Codec, V: Codec>(
        &self,
        mut input: Input<K, V>,
        process: impl Fn(Record<'_, K, V>, &mut Admission, &mut Context) -> Result<()> + 'static,
    ) {
        input.declare_event_time();
        self.add_input(input, |decoding| {
            Box::new(move |_, batch, cursor, cx| decoding.run_self_timed(batch, cursor, cx, &process))
        });
    }
}

/// What operators know of where keys are.
#[easy_ext::ext(StageKeying)]
pub impl Stage {
    /// The same stage, as records with new keys see it. It refuses stores, because equal keys are in several tasks.
    fn rekeyed(&self) -> Stage {
        Stage { is_rekeyed: true, ..self.clone() }
    }
}

/// A stage that runs a task of type `T`.
pub struct TaskStage<T> {
    stage: Stage,
    task: PhantomData<T>,
}

fn task_in<T: 'static>(task: &mut dyn Any) -> Result<&mut T> {
    task.downcast_mut().ok_or_else(|| Error::config("a stage was given another stage's task"))
}

impl<T: 'static> TaskStage<T> {
    pub(super) fn new<K: Codec, V: Codec>(stage: Stage, input: Input<K, V>, task: T) -> Self
    where
        T: Task<K, V>,
    {
        stage.edit(|stage| {
            let program = &mut stage.program;
            program.task = Some(Box::new(move || Box::new(task.clone())));
            program.hooks.push((Hook::Init, Box::new(|task, cx| T::init(task_in(task)?, cx))));
            program.hooks.push((Hook::Window, Box::new(|task, cx| T::window(task_in(task)?, cx))));
            program.hooks.push((Hook::Flush, Box::new(|task, cx| T::flush(task_in(task)?, cx))));
            program.hooks.push((Hook::Drain, Box::new(|task, cx| T::drain(task_in(task)?, cx))));
            program.hooks.push((Hook::Close, Box::new(|task, _| task_in(task).map(T::close))));
            program.timers.push(Box::new(|task, timer, cx| T::timer(task_in(task)?, timer, cx)));
            program.ends.push(Box::new(|task, cx| T::end(task_in(task)?, cx)));
        });
        let this = Self { stage, task: PhantomData }.also(input, T::process);
        // The task's own input names the stage, even if side inputs were declared before it.
        this.stage.edit(|stage| {
            stage.graph.inputs.rotate_right(1);
            stage.program.feeds.rotate_right(1);
        });
        this
    }

    /// Gives the task one more input, of any type, and the method that handles it.
    pub fn also<K: Codec, V: Codec>(
        self,
        input: impl Into<Input<K, V>>,
        process: impl Fn(&mut T, Record<'_, K, V>, &mut Context) -> Result<()> + 'static,
    ) -> Self {
        self.stage.add_input(input.into(), |decoding| {
            Box::new(move |task, batch, cursor, cx| {
                let task = task_in(task)?;
                decoding.run(batch, cursor, cx, |record, cx| process(task, record, cx))
            })
        });
        self
    }
}
