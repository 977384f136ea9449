//! Windows: folds over spans of time.

mod fixed;
mod session;

use std::marker::PhantomData;
use std::rc::Rc;
use std::time::Duration;

use grete_task::codec::{Codec, Field, I64, Owned, Usage};
use grete_task::{At, Clock, Context, Counter, Error, KeyedBy, Result, Store};

use self::fixed::Grid;
use crate::aggregate::Merge;
use crate::frame::Frame;
use crate::keys::{Bytes, decode};
use crate::stream::{Outlet, Partitioning, shuffle_of};
use crate::{Aggregate, Stream, millis, relation, span};

/// The most windows that one record may fall into.
const MOST_OVERLAP: i64 = 10_000;

/// A span of time in epoch milliseconds, from `start` up to but without `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Window {
    /// Its first millisecond.
    pub start: i64,
    /// The first millisecond after it.
    pub end: i64,
}

/// A window and a key, seen as `(Window, key)`: two big-endian `i64`, then the key. People are shown tabs between them.
pub struct Windowed<K>(PhantomData<K>);

impl<K: Codec> Codec for Windowed<K> {
    type View<'a> = (Window, K::View<'a>);

    fn name() -> String {
        format!("windowed {}", K::name())
    }

    fn prepare(usage: &Usage<'_>) -> Result<()> {
        K::prepare(&Usage { output: None, ..*usage })
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<Self::View<'_>> {
        let parts =
            field.required()?.split_first_chunk().and_then(|(start, rest)| Some((start, rest.split_first_chunk()?)));
        let (start, (end, key)) = parts.ok_or_else(|| Error::permanent("it is too short to start with a window"))?;
        Ok((Window { start: i64::from_be_bytes(*start), end: i64::from_be_bytes(*end) }, decode::<K>(key)?))
    }

    #[inline]
    fn encode((window, key): &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        into.extend_from_slice([window.start.to_be_bytes(), window.end.to_be_bytes()].as_flattened());
        K::encode(key, into)
    }

    fn encode_text((window, key): &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        into.extend_from_slice(format!("{}\t{}\t", window.start, window.end).as_bytes());
        K::encode_text(key, into)
    }

    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        let parts = text.split_once('\t').and_then(|(start, rest)| Some((start, rest.split_once('\t')?)));
        let (start, (end, key)) =
            parts.ok_or_else(|| Error::config("write a start, an end and the key, with tabs between"))?;
        I64::encode_from_text(start, into)?;
        I64::encode_from_text(end, into)?;
        K::encode_from_text(key, into)
    }
}

#[derive(Clone, Copy)]
enum Shape {
    Fixed(Grid),
    Session { gap: i64 },
}

/// How records are put into windows. By default they go by event time, and each window gives one final result.
#[derive(Clone, Copy)]
#[must_use]
pub struct Windows {
    shape: Shape,
    grace: i64,
    clock: Clock,
    early: bool,
}

impl Windows {
    /// Windows of one size, end to end, counted from the epoch.
    pub fn tumbling(size: Duration) -> Self {
        Self::hopping(size, size)
    }

    /// Windows of one size, of which one starts every `step`. A record may fall into at most 10,000.
    pub fn hopping(size: Duration, step: Duration) -> Self {
        Self::of(Shape::Fixed(Grid { shape: relation::Shape::Hopping, size: millis(size), step: millis(step) }))
    }

    /// Windows that start together, once in each `size`, and of which one ends every `step`: the day so far, each hour.
    /// The size must be a multiple of the step, and at most 10,000 times as long.
    pub fn cumulating(size: Duration, step: Duration) -> Self {
        Self::of(Shape::Fixed(Grid { shape: relation::Shape::Cumulating, size: millis(size), step: millis(step) }))
    }

    /// For each key, runs of records that are less than `gap` apart. A session ends `gap` after its last record.
    pub fn session(gap: Duration) -> Self {
        Self::of(Shape::Session { gap: millis(gap) })
    }

    fn of(shape: Shape) -> Self {
        Self { shape, grace: 0, clock: Clock::Event, early: false }
    }

    /// Keeps each window open for this long after its end, for records that are out of order.
    ///
    /// A record is late if its own partition has already passed the closing time of one of its windows; those still
    /// open get it. For sessions, it is late if it is more than the grace behind its partition.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: millis(grace), ..self }
    }

    /// Goes by the wall clock when a record is processed, so that none is late.
    pub fn in_processing_time(self) -> Self {
        Self { clock: Clock::Processing, ..self }
    }

    /// Gives a window's result so far after each record, instead of one result when it closes.
    pub fn early(self) -> Self {
        Self { early: true, ..self }
    }
}

type OnLate<K, V> = Rc<dyn Fn(Stream<K, V>)>;

/// A stream whose [aggregates](Aggregate) are per key and window. Late records are counted as `NAME-late`, and
/// kept as dead letters unless [`on_late`](Self::on_late) takes them.
#[must_use = "a window does nothing until it is aggregated"]
pub struct WindowedStream<K: Codec, V: Codec> {
    stream: Stream<K, V>,
    windows: Windows,
    on_late: Option<OnLate<K, V>>,
}

impl<K: Codec, V: Codec> Stream<K, V> {
    /// Puts the records into windows.
    #[doc(alias("windowed_by"))]
    pub fn window(&self, windows: Windows) -> WindowedStream<K, V> {
        WindowedStream { stream: self.clone(), windows, on_late: None }
    }
}

impl<K: Codec, V: Codec> WindowedStream<K, V> {
    /// Hands over the stream of late records: `on_late(|late| late.write(LATE))`.
    pub fn on_late(self, on_late: impl Fn(Stream<K, V>) + 'static) -> Self {
        Self { on_late: Some(Rc::new(on_late)), ..self }
    }
}

/// What both shapes of window share.
struct Operator<K: Codec, V: Codec, A: Codec> {
    windows: Windows,
    /// How long after its end a window closes.
    linger: i64,
    results: Outlet<Windowed<K>, A>,
    /// Where late records go, if the job takes them.
    late: Option<Outlet<K, V>>,
    late_count: Counter,
    /// How long before a window's start a record of the job's inputs may have gone into it.
    reach: i64,
    /// The name under which windows are counted that began before the operator was added to the job.
    partial: String,
}

impl<K: Codec, V: Codec, A: Codec> Operator<K, V, A> {
    /// A record's time, and the time by which it is judged late.
    #[inline]
    fn times(&self, frame: &Frame, cx: &Context) -> Result<(i64, i64)> {
        match self.windows.clock {
            Clock::Processing => Ok((cx.now(), cx.now())),
            Clock::Event => Ok((frame.event_time()?, cx.stream_time())),
        }
    }

    /// Sends a result, unless the closing store has missed a part of its window.
    fn send<S>(
        &self,
        closing: Store<At<Bytes<K>>, S>,
        (window, key): (Window, &[u8]),
        sum: &A::View<'_>,
        timestamp: i64,
        cx: &mut Context,
    ) -> Result<()> {
        if cx.state.has_missed(closing, window.start - self.reach) {
            return cx.count(&self.partial, 1);
        }
        self.results.emit(&(window, decode::<K>(key)?), sum, &Frame::at(timestamp), cx)
    }

    fn send_late(&self, key: &K::View<'_>, value: &V::View<'_>, frame: &Frame, cx: &mut Context) -> Result<()> {
        let Some(late) = &self.late else { return cx.late_as::<K, V>(self.late_count, (key, value), frame.timestamp) };
        self.late_count.add(1, cx);
        late.emit(key, value, frame, cx)
    }
}

impl Windows {
    fn linger<K: Codec, V: Codec>(self, stream: &Stream<K, V>) -> i64 {
        if self.clock == Clock::Event { self.grace + stream.delay } else { 0 }
    }

    /// A store whose entries stand under a window's end and a key, and come due when that window closes.
    fn closing_store<K: Codec, V: Codec, A: Codec>(
        self,
        stream: &Stream<K, V>,
        name: &str,
        layout: &str,
    ) -> Store<At<Bytes<K>>, A> {
        let settings = match self.shape {
            Shape::Fixed(grid) => format!("a step of {} ms", grid.step),
            Shape::Session { gap } => format!("a gap of {gap} ms"),
        };
        let store = stream.stage.timed_store(name, self.clock, span(self.linger(stream)), layout);
        stream.stage.keyed_by(KeyedBy::Key, stream.stage.filled_with(&settings, store))
    }

    /// Sets up what both shapes share on a keyed stream, and gives the stream of results.
    fn operator<K: Codec, V: Codec, A: Codec>(
        self,
        stream: &Stream<K, V>,
        name: &str,
        on_late: Option<&OnLate<K, V>>,
    ) -> (Rc<Operator<K, V, A>>, Stream<Windowed<K>, A>) {
        let (late, linger): (Stream<K, V>, _) = (stream.follower(), self.linger(stream));
        on_late.inspect(|on_late| on_late(late.clone()));
        let longest = match self.shape {
            Shape::Fixed(grid) if self.early => grid.size,
            _ => 1,
        };
        let (before, after) = match self.shape {
            Shape::Fixed(grid) => (0, grid.size),
            Shape::Session { gap } => (gap - 1, gap),
        };
        let results = Stream {
            reach: stream.reach + after,
            partitioning: Partitioning::Scattered,
            delay: linger + longest,
            merged_by_time: false,
            ..stream.follower()
        };
        let is_kept = self.clock == Clock::Event && on_late.is_none();
        let operator = Operator {
            windows: self,
            linger,
            reach: stream.reach + before,
            partial: format!("{name}-partial"),
            results: results.outlet.clone(),
            late: on_late.map(|_| late.outlet),
            late_count: if is_kept {
                stream.stage.late_counter(name)
            } else {
                stream.stage.counter(&format!("{name}-late"))
            },
        };
        (Rc::new(operator), results)
    }
}

impl<K: Codec, V: Codec> Aggregate<V> for WindowedStream<K, V> {
    type Key = Windowed<K>;

    fn fold<A: Owned>(
        &self,
        name: &str,
        add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
        merge: Option<Merge<A::Value>>,
    ) -> Stream<Windowed<K>, A> {
        let Self { stream, windows, on_late } = self;
        stream.note_fold(name);
        let refuse = |problem: &str, remedy: &str| {
            stream.stage.job().refuse(Error::config(format!("{name}: {problem}")).remedy(remedy));
            stream.follower()
        };
        if windows.clock == Clock::Event {
            stream.needs_time();
        }
        let is_final = windows.clock == Clock::Event && !windows.early && on_late.is_none();
        match (windows.shape, merge) {
            (Shape::Fixed(Grid { size, step, .. }), _) if step < 1 || step > size || size / step > MOST_OVERLAP => {
                refuse(
                    &format!("windows of {size} ms cannot start every {step} ms"),
                    "use a step of at least 1 ms, from a ten-thousandth of the size up to the size",
                )
            }
            (Shape::Fixed(Grid { shape: relation::Shape::Cumulating, size, step }), _) if size % step != 0 => refuse(
                &format!("windows cannot grow to {size} ms in steps of {step} ms"),
                "use a size that is a multiple of the step",
            ),
            (Shape::Fixed(grid), Some(merge)) if is_final && stream.partitioning.is_scattered() => {
                let parts = fixed::combine::<K, V, A>(stream, name, (grid, windows.linger(stream)), add)
                    .repartition(&shuffle_of(name));
                let (operator, results) = windows.operator(&parts, name, None);
                fixed::attach_parts(&parts, name, operator, grid, merge);
                results
            }
            (Shape::Fixed(grid), _) => {
                let stream = stream.keyed(name);
                let (operator, results) = windows.operator(&stream, name, on_late.as_ref());
                fixed::attach(&stream, name, operator, grid, add);
                results
            }
            (Shape::Session { gap: 0 }, _) => refuse("sessions have no gap", "use at least 1 ms"),
            (Shape::Session { gap }, Some(merge)) => {
                let stream = stream.keyed(name);
                let (operator, results) = windows.operator(&stream, name, on_late.as_ref());
                session::attach(&stream, name, operator, gap, add, merge);
                results
            }
            (Shape::Session { .. }, None) => {
                refuse("a record can join two sessions, so results must merge", "use aggregate_merging")
            }
        }
    }
}
