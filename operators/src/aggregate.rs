//! Counts, reductions and other folds over each key's records.

use std::cmp::Reverse;
use std::rc::Rc;

use grete_task::codec::{Codec, List, Owned, U64};
use grete_task::engine::Updating;
use grete_task::{KeyedBy, Step, Store};

use crate::Stream;
use crate::frame::Frame;
use crate::keys::{Bytes, KeyBytes, Tagged, decode};
use crate::stream::{Outlet, shuffle_of};

/// Joins two partial results.
pub(crate) type Merge<T> = Rc<dyn Fn(T, T) -> T>;

#[inline]
pub(crate) fn merged<T>(sum: Option<T>, part: T, merge: &dyn Fn(T, T) -> T) -> T {
    match sum {
        Some(sum) => merge(sum, part),
        None => part,
    }
}

/// Folds the records of each key, or of each key and window.
///
/// Without a window, the result is each key's new value after every change, or only its final value if the job's
/// input ends. Where records must be repartitioned first, all but [`aggregate`](Self::aggregate) combine them
/// beforehand, so one change may stand for many records. That includes the final results of tumbling and hopping
/// windows in event time, unless their late records are asked for.
pub trait Aggregate<V: Codec>: Sized {
    /// The key of the results.
    type Key: Codec;

    #[doc(hidden)]
    fn fold<A: Owned>(
        &self,
        name: &str,
        add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
        merge: Option<Merge<A::Value>>,
    ) -> Stream<Self::Key, A>;

    /// Counts records.
    fn count(&self, name: &str) -> Stream<Self::Key, U64> {
        self.fold::<U64>(name, |count, _| count.unwrap_or(0) + 1, Some(Rc::new(|a, b| a + b)))
    }

    /// Joins values two at a time. The result must not depend on how they are grouped or ordered.
    fn reduce(&self, name: &str, reduce: impl Fn(V::Value, V::Value) -> V::Value + 'static) -> Stream<Self::Key, V>
    where
        V: Owned<Value: Clone>,
    {
        let reduce = Rc::new(reduce);
        let merge = reduce.clone();
        let add = move |sum, value: &V::Value| merged(sum, value.clone(), &*reduce);
        self.fold::<V>(name, add, Some(merge))
    }

    /// Adds each value to a result that starts as its default. Name the result's codec: `aggregate::<Json<Totals>>(…)`.
    fn aggregate<A: Owned<Value: Default>>(
        &self,
        name: &str,
        add: impl Fn(&mut A::Value, &V::View<'_>) + 'static,
    ) -> Stream<Self::Key, A> {
        self.fold::<A>(name, adding::<V, A>(add), None)
    }

    /// Like [`aggregate`](Self::aggregate), with a way to add one result to another, which sessions and combining need.
    fn aggregate_merging<A: Owned<Value: Default>>(
        &self,
        name: &str,
        add: impl Fn(&mut A::Value, &V::View<'_>) + 'static,
        merge: impl Fn(&mut A::Value, A::Value) + 'static,
    ) -> Stream<Self::Key, A> {
        let merge = move |mut sum, other| {
            merge(&mut sum, other);
            sum
        };
        self.fold::<A>(name, adding::<V, A>(add), Some(Rc::new(merge)))
    }

    /// Keeps the `n` values with the highest scores, highest first.
    fn top<S: Ord>(&self, name: &str, n: usize, score: impl Fn(&V::Value) -> S + 'static) -> Stream<Self::Key, List<V>>
    where
        V: Owned<Value: Clone>,
    {
        let merge = Rc::new(move |mut best: Vec<V::Value>, others: Vec<V::Value>| {
            best.extend(others);
            best.sort_by_key(|value| Reverse(score(value)));
            best.truncate(n);
            best
        });
        let add = merge.clone();
        self.fold::<List<V>>(
            name,
            move |best, value: &V::Value| add(best.unwrap_or_default(), vec![value.clone()]),
            Some(merge),
        )
    }
}

fn adding<V: Codec, A: Owned<Value: Default>>(
    add: impl Fn(&mut A::Value, &V::View<'_>) + 'static,
) -> impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static {
    move |sum, value| {
        let mut sum = sum.unwrap_or_default();
        add(&mut sum, value);
        sum
    }
}

impl<K: Codec, V: Codec> Aggregate<V> for Stream<K, V> {
    type Key = K;

    fn fold<A: Owned>(
        &self,
        name: &str,
        add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
        merge: Option<Merge<A::Value>>,
    ) -> Stream<K, A> {
        self.note_fold(name);
        match merge {
            _ if !self.partitioning.is_scattered() => self.fold_in_place(name, move |sum, value| Ok(add(sum, value))),
            None => self.keyed(name).fold_in_place(name, move |sum, value| Ok(add(sum, value))),
            // Parts cross as bytes, so that each is decoded once, into a value that the merge can take.
            Some(merge) => (self.fold_between_commits::<A>(add).repartition(&shuffle_of(name)))
                .fold_in_place(name, move |sum, part| Ok(merged(sum, decode::<A>(part)?, &*merge))),
        }
    }
}

impl<K: Codec, V: Codec> Stream<K, V> {
    /// Lets a later fold take each of a fold's results as a record of its own, although newer ones outdate it.
    ///
    /// That suits a maximum of counts, for example. For sums and counts, use [`latest`](Self::latest).
    pub fn each_change(&self) -> Self {
        Self { running_fold: None, ..self.clone() }
    }

    /// Tells the plan if a fold of this stream would take in outdated results.
    pub(crate) fn note_fold(&self, name: &str) {
        self.running_fold.iter().for_each(|first| self.stage.job().refold(first, name));
    }

    /// Joins each key's values between two commits, as a MapReduce combiner does, so that fewer are repartitioned.
    pub fn combine(&self, combine: impl Fn(V::Value, V::Value) -> V::Value + 'static) -> Self
    where
        V: Owned<Value: Clone>,
    {
        let parts = self.fold_between_commits::<V>(move |sum, value: &V::Value| merged(sum, value.clone(), &combine));
        parts.then(|key, part, frame, cx, next: &Outlet<K, V>| next.emit(key, &decode::<V>(part)?, frame, cx))
    }

    /// Sends one part per key before each commit, with the time of its newest record.
    fn fold_between_commits<A: Owned>(
        &self,
        add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
    ) -> Stream<K, Bytes<A>> {
        let (parts, keys): (Store<Bytes<K>, Tagged<A>>, _) = (self.stage.buffer(), KeyBytes::default());
        self.consume(move |key, value, frame, cx| {
            let add = |part: Option<(i64, A::Value)>| {
                let (newest, sum) = part.unzip();
                Ok((newest.unwrap_or(i64::MIN).max(frame.timestamp), add(sum, value)))
            };
            keys.with::<K, _>(key, |key| cx.state.replace(parts, key, add).map(drop))
        });
        let combined: Stream<K, Bytes<A>> = Stream { merged_by_time: false, ..self.follower() };
        let outlet = combined.outlet.clone();
        self.stage.on_flush(move |cx| {
            let mut bytes = Vec::new();
            cx.empty(parts, |key, (newest, part), cx| {
                bytes.clear();
                A::encode(&part, &mut bytes)?;
                // Having waited for the commit must not make it late.
                outlet.emit(&decode::<K>(key)?, &&bytes[..], &Frame::at(newest.max(cx.stream_time())), cx)
            })
        });
        combined
    }

    fn fold_in_place<A: Owned>(
        &self,
        name: &str,
        add: impl Fn(Option<A::Value>, &V::View<'_>) -> grete_task::Result<A::Value> + 'static,
    ) -> Stream<K, A> {
        let (sums, keys): (Store<Bytes<K>, A>, _) =
            (self.stage.keyed_by(KeyedBy::Key, self.stage.store(name)), KeyBytes::default());
        let check = self.key_check(name);
        let results = self.then(move |key, value, frame, cx, next: &Outlet<K, A>| {
            let sum = keys.with::<K, _>(key, |key| {
                let mut is_new = false;
                let sum = cx.state.replace(sums, key, |sum| {
                    is_new = sum.is_none();
                    add(sum, value)
                })?;
                // A key that has a sum here has been checked.
                check.iter().filter(|_| is_new).try_for_each(|check| check.check(key, cx)).map(|()| sum)
            })?;
            if cx.is_bounded() { Ok(()) } else { next.emit(key, &sum, &Frame::at(frame.timestamp), cx) }
        });
        let outlet = results.outlet.clone();
        self.stage.on_end(move |cx| match cx.is_bounded() {
            true => cx.visit(sums, |key, sum, cx| outlet.emit(&decode::<K>(key)?, &sum, &Frame::at(cx.now()), cx)),
            false => Ok(Step::Done),
        });
        Stream { running_fold: Some(name.into()), ..results }
    }
}
