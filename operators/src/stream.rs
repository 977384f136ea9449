//! A flow of records inside a job, and the ways into and out of a stage.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use grete_task::codec::Codec;
use grete_task::engine::{StageKeying, TimeUse};
use grete_task::{Context, Error, Input, Job, Result, Stage, Topic};

use crate::frame::Frame;
use crate::keys::KeyBytes;
use crate::partitioner::{KeyCheck, PARTITIONER, Partitioner};

/// Starts a chain of operators.
pub trait Read {
    /// Reads a topic, in a new stage.
    fn read<K: Codec, V: Codec>(&self, input: impl Into<Input<K, V>>) -> Stream<K, V>;
}

impl Read for Job {
    fn read<K: Codec, V: Codec>(&self, input: impl Into<Input<K, V>>) -> Stream<K, V> {
        let has_key = size_of::<K::View<'_>>() > 0;
        let input = input.into();
        let partitioner = self.config().get(&PARTITIONER.of(input.id())).map_err(|error| self.refuse(error));
        let partitioning = match partitioner.ok().filter(|_| has_key) {
            Some(_) if input.is_broadcast() => Partitioning::ByProducer(Partitioner::Custom),
            None | Some(Partitioner::None) => Partitioning::Scattered,
            Some(partitioner) => Partitioning::ByProducer(partitioner),
        };
        let origins = Rc::from([input.id().to_owned()]);
        Stream { origins, ..Stream::start(self, input, partitioning) }
    }
}

/// Records with keys `K` and values `V`. Use it more than once, and each use gets every record.
#[must_use = "a stream does nothing until it is written somewhere"]
pub struct Stream<K: Codec, V: Codec> {
    pub(crate) stage: Stage,
    pub(crate) outlet: Outlet<K, V>,
    pub(crate) partitioning: Partitioning,
    /// By how many milliseconds earlier windows and joins may have held its records behind the stream time.
    pub(crate) delay: i64,
    /// Whether its records come straight from the job's inputs, which a task merges by time.
    pub(crate) merged_by_time: bool,
    /// The ids of the job's inputs from which its records have their times.
    pub(crate) origins: Rc<[String]>,
    /// How much later than a record of those inputs a result that it went into may be, in milliseconds.
    pub(crate) reach: i64,
    /// The fold whose results its records stand for, if later ones outdate them.
    pub(crate) running_fold: Option<Rc<str>>,
    /// What [`stage`](Self::stage) lends while the stream is [`Rekeyed`](Partitioning::Rekeyed).
    pub(crate) rekeyed_stage: OnceCell<Stage>,
}

/// Whether equal keys are in the same task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Partitioning {
    /// No, and its keys may mean nothing.
    Scattered,
    /// No, because the job has given the records new keys.
    Rekeyed,
    /// Yes, if the input's producer keeps to its rule.
    ByProducer(Partitioner),
    /// Yes, by murmur2.
    ByKey,
}

impl Partitioning {
    pub fn is_scattered(self) -> bool {
        matches!(self, Self::Scattered | Self::Rekeyed)
    }
}

type Consumer<K, V> = Box<dyn Fn(&<K as Codec>::View<'_>, &<V as Codec>::View<'_>, &Frame, &mut Context) -> Result<()>>;

/// Hands records to the operators that follow.
pub(crate) struct Outlet<K: Codec, V: Codec>(Rc<RefCell<Vec<Consumer<K, V>>>>);

impl<K: Codec, V: Codec> Outlet<K, V> {
    #[inline(always)]
    pub fn emit(&self, key: &K::View<'_>, value: &V::View<'_>, frame: &Frame, cx: &mut Context) -> Result<()> {
        match &self.0.borrow()[..] {
            [only] => only(key, value, frame, cx),
            all => all.iter().try_for_each(|consumer| consumer(key, value, frame, cx)),
        }
    }
}

impl<K: Codec, V: Codec> Default for Outlet<K, V> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<K: Codec, V: Codec> Clone for Outlet<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Codec, V: Codec> Clone for Stream<K, V> {
    fn clone(&self) -> Self {
        Self { outlet: self.outlet.clone(), ..self.follower() }
    }
}

impl<K: Codec, V: Codec> Stream<K, V> {
    pub(crate) fn start(job: &Job, input: Input<K, V>, partitioning: Partitioning) -> Self {
        let stream = Self {
            stage: job.stage(),
            outlet: Outlet::default(),
            partitioning,
            delay: 0,
            merged_by_time: matches!(partitioning, Partitioning::ByProducer(_)),
            origins: Rc::default(),
            reach: 0,
            running_fold: None,
            rekeyed_stage: OnceCell::new(),
        };
        let outlet = stream.outlet.clone();
        stream.stage.on_record(input, move |record, cx| {
            outlet.emit(&record.key, &record.value, &Frame { timestamp: record.timestamp, headers: record.headers }, cx)
        });
        stream
    }

    /// A stream in the same place that nothing feeds yet.
    pub(crate) fn follower<K2: Codec, V2: Codec>(&self) -> Stream<K2, V2> {
        let Self { partitioning, delay, merged_by_time, reach, .. } = *self;
        let origins = self.origins.clone();
        Stream {
            stage: self.stage.clone(),
            outlet: Outlet::default(),
            partitioning,
            delay,
            merged_by_time,
            origins,
            reach,
            running_fold: self.running_fold.clone(),
            rekeyed_stage: OnceCell::new(),
        }
    }

    /// The same, for records that come from this stream or another in its stage.
    pub(crate) fn follower_of_both<K2: Codec, V2: Codec>(
        &self,
        other: &Stream<impl Codec, impl Codec>,
    ) -> Stream<K2, V2> {
        Stream {
            delay: self.delay.max(other.delay),
            merged_by_time: self.merged_by_time && other.merged_by_time,
            origins: self.origins.iter().chain(other.origins.iter()).cloned().collect(),
            reach: self.reach.max(other.reach),
            running_fold: self.running_fold.clone().or(other.running_fold.clone()),
            ..self.follower()
        }
    }

    /// Its records in a new stage, which reads a repartition stream.
    fn pass_through(&self, name: &str, read: fn(Input<K, V>) -> Input<K, V>, partitioning: Partitioning) -> Self {
        let topic = Topic::repartition_named(name.into());
        self.write(topic.clone());
        let Self { stage, outlet, .. } = Self::start(self.stage.job(), read(topic.into()), partitioning);
        Self { stage, outlet, partitioning, merged_by_time: false, ..self.follower() }
    }

    /// Says that results depend on its records' times, so that its inputs are waited for even if they also fill a table.
    pub(crate) fn needs_time(&self) {
        self.origins.iter().for_each(|id| self.stage.job().wait_for_time_of(id));
    }

    pub(crate) fn consume(
        &self,
        consumer: impl Fn(&K::View<'_>, &V::View<'_>, &Frame, &mut Context) -> Result<()> + 'static,
    ) {
        self.outlet.0.borrow_mut().push(Box::new(consumer));
    }

    /// Adds an operator that feeds a new stream in the same place.
    pub(crate) fn then<K2: Codec, V2: Codec>(
        &self,
        operator: impl Fn(&K::View<'_>, &V::View<'_>, &Frame, &mut Context, &Outlet<K2, V2>) -> Result<()> + 'static,
    ) -> Stream<K2, V2> {
        let next = self.follower();
        let outlet = next.outlet.clone();
        self.consume(move |key, value, frame, cx| operator(key, value, frame, cx, &outlet));
        next
    }

    pub(crate) fn placed(self, partitioning: Partitioning) -> Self {
        Self { partitioning, ..self }
    }

    /// The stage that its operators run in, where they can declare stores and metrics.
    ///
    /// After [`key_by`](Self::key_by) or [`flat_map`](Self::flat_map), stores are refused until a
    /// [`repartition`](Self::repartition).
    pub fn stage(&self) -> &Stage {
        match self.partitioning {
            Partitioning::Rekeyed => self.rekeyed_stage.get_or_init(|| self.stage.rekeyed()),
            _ => &self.stage,
        }
    }

    /// Writes the records to a topic, with their timestamps and headers.
    #[doc(alias("to"))]
    pub fn write(&self, topic: Topic<K, V>) {
        let output = self.stage.output(topic);
        self.consume(move |key, value, frame, cx| {
            cx.out.send_parts(output, (key, value), frame.timestamp, frame.headers)
        });
    }

    /// Hands each record to a closure. What that does outside `cx` may be repeated after a crash.
    #[doc(alias("foreach", "for_each"))]
    pub fn sink(&self, sink: impl Fn(&K::View<'_>, &V::View<'_>, &mut Context) -> Result<()> + 'static) {
        self.consume(move |key, value, _, cx| sink(key, value, cx));
    }

    /// Brings equal keys to the same task, in a new stage. Operators that need that do it themselves.
    #[doc(alias("through"))]
    pub fn repartition(&self, name: &str) -> Self {
        self.pass_through(name, |input| input, Partitioning::ByKey)
    }

    /// Gives every task of a new stage all the records.
    pub fn broadcast(&self, name: &str) -> Self {
        self.pass_through(name, Input::broadcast, Partitioning::Scattered)
    }

    /// Passes each task's records to the task with the same number in a new stage.
    pub fn one_to_one(&self, name: &str) -> Self {
        self.pass_through(name, Input::one_to_one, self.partitioning)
    }

    /// Sets the [parallelism](Stage::parallelism) of the stage that it is in.
    pub fn parallelism(self, tasks: u32) -> Self {
        self.stage.parallelism(tasks);
        self
    }

    /// The records of both streams, in one stage.
    pub fn merge(&self, other: &Self) -> Self {
        if !self.stage.merge(&other.stage) {
            let error = Error::config("two streams cannot merge when one's stage feeds the other's");
            self.stage.job().refuse(error.remedy("repartition the earlier one first"));
        }
        // Two producers may follow different rules.
        let partitioning = match (self.partitioning, other.partitioning) {
            (Partitioning::ByKey, Partitioning::ByKey) => Partitioning::ByKey,
            (Partitioning::Rekeyed, _) | (_, Partitioning::Rekeyed) => Partitioning::Rekeyed,
            _ => Partitioning::Scattered,
        };
        let merged = Self { partitioning, ..self.follower_of_both(other) };
        for part in [self, other] {
            let outlet = merged.outlet.clone();
            part.consume(move |key, value, frame, cx| outlet.emit(key, value, frame, cx));
        }
        merged
    }

    /// The stream with equal keys in the same task.
    pub(crate) fn keyed(&self, name: &str) -> Self {
        if self.partitioning.is_scattered() {
            return self.repartition(&shuffle_of(name));
        }
        let Some(check) = self.key_check(name) else { return self.clone() };
        let keys = KeyBytes::default();
        self.then(move |key, value, frame, cx, next: &Outlet<K, V>| {
            keys.with::<K, _>(key, |key| check.check(key, cx))?;
            next.emit(key, value, frame, cx)
        })
    }

    /// What an operator must check of each key, if it relies on an input's producer.
    pub(crate) fn key_check(&self, operator: &str) -> Option<KeyCheck> {
        let Partitioning::ByProducer(partitioner) = self.partitioning else { return None };
        Some(KeyCheck { partitioner, operator: operator.into(), input: self.origins.first()?.clone() })
    }

    /// The stream with each key in the task where `other`, after the same call, has its equal keys.
    pub(crate) fn keyed_like(&self, other: Partitioning, name: &str) -> Self {
        match self.partitioning {
            Partitioning::ByProducer(Partitioner::Murmur2) => self.keyed(name).placed(Partitioning::ByKey),
            Partitioning::ByProducer(_) if other != self.partitioning => self.repartition(&shuffle_of(name)),
            _ => self.keyed(name),
        }
    }
}

/// The id of the repartition stream that an operator adds. The operator's own name is often an output's too.
pub(crate) fn shuffle_of(operator: &str) -> String {
    format!("{operator}-shuffle")
}
