//! Tumbling, hopping and cumulating windows. Each open window of a key is one entry of a timed store, under its end.

use std::rc::Rc;

use grete_task::codec::{Codec, I64, Owned};
use grete_task::engine::StageTiming;
use grete_task::{At, Context, Result, Store};

use super::{Operator, Window, Windowed};
use crate::Stream;
use crate::aggregate::{Merge, merged};
use crate::frame::Frame;
use crate::keys::{Bytes, KeyBytes, Tagged, decode};
use crate::relation::{Shape, Windowing};

/// A partial result on its way through a repartition: the starts of its first and last windows, then how many records
/// it stands for, and their sum.
pub(super) type Part<A> = ((I64, I64), Tagged<Bytes<A>>);

#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub shape: Shape,
    pub size: i64,
    pub step: i64,
}

/// Consecutive windows, each by its end less the size. That is its start, unless windows cumulate.
#[derive(Clone, Copy, PartialEq)]
struct Run {
    first: i64,
    last: i64,
}

impl Grid {
    #[inline]
    fn windowing(self) -> Windowing {
        Windowing { shape: self.shape, size: self.size, step: self.step, offset: 0, zone: None }
    }

    #[inline]
    fn ending_at(self, end: i64) -> Window {
        Window { start: self.windowing().start_of(end), end }
    }

    #[inline]
    fn containing(self, time: i64) -> Run {
        let [first, last] = self.windowing().ends(time);
        Run { first: first - self.size, last: last - self.size }
    }

    /// Those of the windows that have not closed by a time.
    #[inline]
    fn still_open(self, run: Run, linger: i64, now: i64) -> Run {
        match now.saturating_sub(linger).min(run.last + self.size) {
            closed if closed < run.first + self.size => run,
            closed => Run { first: self.windowing().end_after(closed) - self.size, ..run },
        }
    }
}

/// One task's open windows.
struct Sums<K: Codec, V: Codec, A: Codec> {
    store: Store<At<Bytes<K>>, A>,
    grid: Grid,
    operator: Rc<Operator<K, V, A>>,
}

impl<K: Codec, V: Codec, A: Owned> Sums<K, V, A> {
    fn new(stream: &Stream<K, V>, name: &str, operator: Rc<Operator<K, V, A>>, grid: Grid) -> Self {
        let kind = if grid.shape == Shape::Cumulating { "cumulating windows" } else { "windows" };
        let store = operator.windows.closing_store(stream, name, &format!("{kind} of {} ms", grid.size));
        let closer = operator.clone();
        if !operator.windows.early {
            stream.stage.on_due(store, move |(end, key), sum, cx| {
                closer.send(store, (grid.ending_at(end), key), &sum, end - 1, cx)
            });
        }
        Self { store, grid, operator }
    }

    #[inline]
    fn add(
        &self,
        (key, time): (&[u8], i64),
        run: Run,
        cx: &mut Context,
        add: impl Fn(Option<A::Value>) -> Result<A::Value>,
    ) -> Result<()> {
        let (operator, mut start) = (&self.operator, run.first);
        while start <= run.last {
            let window = self.grid.ending_at(start + self.grid.size);
            let sum = cx.state.replace(self.store, (window.end, key), &add)?;
            if operator.windows.early {
                operator.send(self.store, (window, key), &sum, time, cx)?;
            }
            start += self.grid.step;
        }
        Ok(())
    }
}

pub(super) fn attach<K: Codec, V: Codec, A: Owned>(
    stream: &Stream<K, V>,
    name: &str,
    operator: Rc<Operator<K, V, A>>,
    grid: Grid,
    add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
) {
    let (sums, keys) = (Sums::new(stream, name, operator.clone(), grid), KeyBytes::default());
    stream.consume(move |key, value, frame, cx| {
        let (time, stream_time) = operator.times(frame, cx)?;
        let all = grid.containing(time);
        let open = grid.still_open(all, operator.linger, stream_time.max(cx.state.least_time(sums.store)));
        keys.with::<K, _>(key, |key| sums.add((key, time), open, cx, |sum| Ok(add(sum, value))))?;
        if open == all { Ok(()) } else { operator.send_late(key, value, frame, cx) }
    });
}

/// Between two commits, folds the records of a key that go into the same windows, and sends one part for them.
pub(super) fn combine<K: Codec, V: Codec, A: Owned>(
    stream: &Stream<K, V>,
    name: &str,
    (grid, linger): (Grid, i64),
    add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
) -> Stream<K, Part<A>> {
    let parts: Store<Windowed<Bytes<K>>, Tagged<A>> = stream.stage.sliced_buffer(Some(grid.step));
    let (keys, late) = (KeyBytes::default(), stream.stage.late_counter(name));
    stream.consume(move |key, value, frame, cx| {
        let all = grid.containing(frame.event_time()?);
        let open = grid.still_open(all, linger, cx.stream_time());
        if open != all {
            cx.late_as::<K, V>(late, (key, value), frame.timestamp)?;
        }
        let add = |part: Option<(i64, A::Value)>| {
            let (on_time, sum) = part.unzip();
            Ok((on_time.unwrap_or(0) + i64::from(open == all), add(sum, value)))
        };
        let run = Window { start: open.first, end: open.last };
        keys.with::<K, _>(key, |key| match open.first <= open.last {
            true => cx.state.replace(parts, (run, key), add).map(drop),
            false => Ok(()),
        })
    });
    let combined: Stream<K, Part<A>> = stream.follower();
    let outlet = combined.outlet.clone();
    stream.stage.on_flush(move |cx| {
        let mut bytes = Vec::new();
        cx.empty(parts, |(run, key), (records, sum), cx| {
            bytes.clear();
            A::encode(&sum, &mut bytes)?;
            let frame = Frame::at(run.end.max(cx.stream_time()));
            outlet.emit(&decode::<K>(key)?, &((run.start, run.end), (records, &bytes[..])), &frame, cx)
        })
    });
    combined
}

/// Takes in what [`combine`] sent. That has judged each record, but the watermark may have gone on without a partition
/// that was idle or is new, and the grace may have been raised.
pub(super) fn attach_parts<K: Codec, A: Owned>(
    parts: &Stream<K, Part<A>>,
    name: &str,
    operator: Rc<Operator<K, Part<A>, A>>,
    grid: Grid,
    merge: Merge<A::Value>,
) {
    let (sums, keys) = (Sums::new(parts, name, operator.clone(), grid), KeyBytes::default());
    parts.consume(move |key, &((first, last), (records, part)), _, cx| {
        let all = Run { first, last };
        let reached = cx.watermark().unwrap_or(i64::MIN).max(cx.state.least_time(sums.store));
        let open = grid.still_open(all, operator.linger, reached);
        if open != all {
            operator.late_count.add((records as u64).saturating_sub(1), cx);
            cx.late(operator.late_count);
        }
        keys.with::<K, _>(key, |key| {
            sums.add((key, last), open, cx, |sum| Ok(merged(sum, decode::<A>(part)?, &*merge)))
        })
    });
}
