//! Typed names for streams, and the ways in which a stage can read one.

use std::borrow::Cow;
use std::marker::PhantomData;

use grete_core::Result;
use grete_plan::graph;

use crate::Record;
use crate::codec::{Codec, RecordFormat};

/// A stream of keys `K` and values `V`, by the id that the config and the command line know it by.
pub struct Topic<K, V> {
    id: Cow<'static, str>,
    repartition: bool,
    /// Where it says more than the codecs do.
    format: Option<RecordFormat>,
    codecs: PhantomData<fn() -> (K, V)>,
}

// With bounds here, a type that is no codec would be refused without the hints of `Codec`.
impl<K, V> Topic<K, V> {
    /// An input or an output, which `--input ID=URL`, `--output ID=URL` or `streams.ID.*` binds.
    pub const fn new(id: &'static str) -> Self {
        Self { id: Cow::Borrowed(id), repartition: false, format: None, codecs: PhantomData }
    }

    /// A stream of the job's own, which brings all records with one key to one task of the stage that reads it.
    pub const fn repartition(id: &'static str) -> Self {
        Self { id: Cow::Borrowed(id), repartition: true, format: None, codecs: PhantomData }
    }

    /// An input or an output whose id is made at run time.
    pub fn named(id: String) -> Self {
        Self { id: Cow::Owned(id), repartition: false, format: None, codecs: PhantomData }
    }

    /// A [repartition](Self::repartition) stream whose id is made at run time.
    pub fn repartition_named(id: String) -> Self {
        Self { id: Cow::Owned(id), repartition: true, format: None, codecs: PhantomData }
    }

    /// Describes its records by formats that are known only at run time, in place of its codecs' own.
    #[must_use]
    pub fn with_format(self, format: RecordFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }
}

impl<K: Codec, V: Codec> Topic<K, V> {
    pub(crate) fn declaration(&self) -> graph::Stream {
        let format = self.format.clone().unwrap_or_else(|| RecordFormat { key: K::format(), value: V::format() });
        graph::Stream { id: self.id.to_string(), repartition: self.repartition, format }
    }
}

impl<K, V> Clone for Topic<K, V> {
    fn clone(&self) -> Self {
        Self { id: self.id.clone(), repartition: self.repartition, format: self.format.clone(), codecs: PhantomData }
    }
}

pub(crate) type EventTime<K, V> = Box<dyn Fn(&Record<'_, K, V>) -> Result<i64>>;

/// A topic, and how it is read. Wherever one is wanted, a plain [`Topic`] will do.
pub struct Input<K: Codec, V: Codec> {
    pub(crate) declaration: graph::Input,
    pub(crate) event_time: Option<EventTime<K, V>>,
}

impl<K: Codec, V: Codec> From<Topic<K, V>> for Input<K, V> {
    fn from(topic: Topic<K, V>) -> Self {
        let stream = topic.declaration();
        let declaration = graph::Input { framing: stream.format.value.framing, stream, ..graph::Input::default() };
        Self { declaration, event_time: None }
    }
}

impl<K: Codec, V: Codec> Input<K, V> {
    /// Reads a topic in the plain way.
    pub fn new(topic: Topic<K, V>) -> Self {
        topic.into()
    }

    /// Its topic's id.
    pub fn id(&self) -> &str {
        &self.declaration.stream.id
    }

    /// Whether every task reads all its partitions.
    pub fn is_broadcast(&self) -> bool {
        self.declaration.broadcast
    }

    /// Takes each record's event time, in epoch milliseconds, from its content instead of its timestamp.
    #[must_use]
    pub fn event_time(mut self, time: impl Fn(&Record<'_, K, V>) -> Result<i64> + 'static) -> Self {
        self.declare_event_time();
        self.event_time = Some(Box::new(time));
        self
    }

    pub(crate) fn declare_event_time(&mut self) {
        self.declaration.timed = true;
        self.declaration.has_event_time = true;
    }

    /// Gives every task all of its records.
    #[must_use]
    pub fn broadcast(mut self) -> Self {
        self.declaration.broadcast = true;
        self
    }

    /// For a repartition stream: gives each task what the writing task with its own number sent, whatever the keys.
    #[must_use]
    pub fn one_to_one(mut self) -> Self {
        self.declaration.one_to_one = true;
        self
    }

    /// For a repartition stream that the stage also writes: makes the stage work in rounds.
    ///
    /// Its watermark then counts rounds. Round 0 begins when its other inputs have ended, and each later one when all
    /// its tasks have fired the event timers of the round before, and received what those sent. The stage ends
    /// once no task has a timer or sends anything.
    #[must_use]
    pub fn feedback(mut self) -> Self {
        self.declaration.feedback = true;
        self
    }

    /// Reads it to its current end before the stage's other inputs. It takes no part in event time.
    #[must_use]
    pub fn bootstrap(mut self) -> Self {
        self.declaration.bootstrap = true;
        self
    }

    /// Says that the order of its records does not matter, so that large files are split among tasks.
    #[must_use]
    pub fn unordered(mut self) -> Self {
        self.declaration.unordered = true;
        self
    }

    /// Lets its records go before those of inputs with a lower priority. The default is 0.
    #[must_use]
    pub fn priority(mut self, priority: i32) -> Self {
        self.declaration.priority = priority;
        self
    }

    /// Gives the header row for CSV records that bring none, as some files, and lines that others wrote to Kafka, do.
    /// A record that equals it is skipped.
    #[must_use]
    pub fn columns(mut self, header: &str) -> Self {
        self.declaration.columns = Some(header.to_owned());
        self
    }
}
