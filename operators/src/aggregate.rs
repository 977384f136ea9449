//! Counts, reductions and other folds over each key's records.

use std::cmp::Reverse;
use std::rc::Rc;

use grete_task::codec::{Codec, List, Owned, U64};
use grete_task::{Step, Store};

use crate::Stream;
use crate::keys::{Bytes, KeyBytes, decode};
use crate::stream::{Frame, Outlet, Placement};

/// Joins two partial results.
pub(crate) type Merge<T> = Option<Rc<dyn Fn(T, T) -> T>>;

/// Folds the records of each key, or of each key and window.
///
/// Without a window, the result is each key's new value after every change, or only its final value if the job's
/// input ends. Where records must be repartitioned first, all but [`aggregate`](Self::aggregate) combine them
/// beforehand, so one change may stand for many records.
pub trait Aggregate<V: Codec>: Sized {
    /// The key of the results.
    type Key: Codec;

    #[doc(hidden)]
    fn fold<A: Owned>(
        &self,
        name: &str,
        add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
        merge: Merge<A::Value>,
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
        let add = move |sum: Option<V::Value>, value: &V::Value| match sum {
            Some(sum) => reduce(sum, value.clone()),
            None => value.clone(),
        };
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
        merge: Merge<A::Value>,
    ) -> Stream<K, A> {
        match merge.filter(|_| self.placement == Placement::Scattered) {
            None => self.keyed(name).fold_in_place(name, move |sum, value| Ok(add(sum, value))),
            // Parts cross as bytes, so that each is decoded once, into a value that the merge can take.
            Some(merge) => self.combine::<A>(add).repartition(name).fold_in_place(name, move |sum, part| {
                let part = decode::<A>(part)?;
                Ok(match sum {
                    Some(sum) => merge(sum, part),
                    None => part,
                })
            }),
        }
    }
}

impl<K: Codec, V: Codec> Stream<K, V> {
    /// Folds the records between two commits, and sends one part per key.
    fn combine<A: Owned>(
        &self,
        add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
    ) -> Stream<K, Bytes<A>> {
        let (parts, keys): (Store<Bytes<K>, A>, _) = (self.stage.buffer(), KeyBytes::default());
        self.consume(move |key, value, _, cx| {
            keys.with::<K, _>(key, |key| cx.state.replace(parts, key, |part| Ok(add(part, value))).map(drop))
        });
        let combined: Stream<K, Bytes<A>> = self.follower();
        let outlet = combined.outlet.clone();
        self.stage.on_flush(move |cx| {
            let (frame, mut bytes) =
                (Frame::at(cx.watermark().filter(|_| !cx.is_ending()).unwrap_or(cx.now())), Vec::new());
            cx.empty(parts, |key, part, cx| {
                bytes.clear();
                A::encode(&part, &mut bytes)?;
                outlet.emit(&decode::<K>(key)?, &&bytes[..], &frame, cx)
            })
        });
        combined
    }

    fn fold_in_place<A: Owned>(
        &self,
        name: &str,
        add: impl Fn(Option<A::Value>, &V::View<'_>) -> grete_task::Result<A::Value> + 'static,
    ) -> Stream<K, A> {
        let (sums, keys): (Store<Bytes<K>, A>, _) = (self.stage.store(name), KeyBytes::default());
        let results = self.then(move |key, value, frame, cx, next: &Outlet<K, A>| {
            let sum = keys.with::<K, _>(key, |key| cx.state.replace(sums, key, |sum| add(sum, value)))?;
            if cx.is_bounded() { Ok(()) } else { next.emit(key, &sum, &Frame::at(frame.timestamp), cx) }
        });
        let outlet = results.outlet.clone();
        self.stage.on_end(move |cx| match cx.is_bounded() {
            true => cx.visit(sums, |key, sum, cx| outlet.emit(&decode::<K>(key)?, &sum, &Frame::at(cx.now()), cx)),
            false => Ok(Step::Done),
        });
        results
    }
}
