//! Joins. Each kind finds matches; [`Join`] and [`Lookup`] then say what becomes of them.

mod broadcast;
mod table;
mod windowed;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use grete_task::codec::{Codec, Unit};
use grete_task::{Context, Result};

use crate::Stream;
use crate::stream::Frame;

pub(crate) type View<'a, C> = <C as Codec>::View<'a>;
type OnMatch<K, L, R> = Box<dyn Fn(&View<K>, Option<&View<L>>, Option<&View<R>>, &Frame, &mut Context) -> Result<()>>;

/// Where a join sends a key with what it found on either side.
pub(crate) struct Matches<K: Codec, L: Codec, R: Codec>(Rc<Wanted<K, L, R>>);

struct Wanted<K: Codec, L: Codec, R: Codec> {
    on_match: OnceCell<OnMatch<K, L, R>>,
    alone: Cell<Alone>,
}

/// By side, whether records that find no match are wanted.
#[derive(Clone, Copy, Default)]
struct Alone {
    left: bool,
    right: bool,
}

impl Alone {
    fn swapped(self) -> Self {
        Self { left: self.right, right: self.left }
    }
}

impl<K: Codec, L: Codec, R: Codec> Default for Matches<K, L, R> {
    fn default() -> Self {
        Self(Rc::new(Wanted { on_match: OnceCell::new(), alone: Cell::default() }))
    }
}

impl<K: Codec, L: Codec, R: Codec> Clone for Matches<K, L, R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Codec, L: Codec, R: Codec> Matches<K, L, R> {
    pub fn emit(
        &self,
        key: &View<K>,
        left: Option<&View<L>>,
        right: Option<&View<R>>,
        frame: &Frame,
        cx: &mut Context,
    ) -> Result<()> {
        self.0.on_match.get().map_or(Ok(()), |on_match| on_match(key, left, right, frame, cx))
    }
}

/// The matches between two streams. Say which are wanted, and name the codec of the results.
#[must_use = "a join does nothing until inner, left or outer is called"]
pub struct Join<K: Codec, L: Codec, R: Codec> {
    place: Stream<K, Unit>,
    matches: Matches<K, L, R>,
}

impl<K: Codec, L: Codec, R: Codec> Join<K, L, R> {
    /// One result for each pair.
    pub fn inner<V: Codec>(
        self,
        join: impl for<'r> Fn(&'r View<K>, &'r View<L>, &'r View<R>) -> V::View<'r> + 'static,
    ) -> Stream<K, V> {
        self.finish(Alone::default(), move |key, left, right| Some(join(key, left?, right?)))
    }

    /// One result for each pair, and for each left record that finds none.
    pub fn left<V: Codec>(
        self,
        join: impl for<'r> Fn(&'r View<K>, &'r View<L>, Option<&'r View<R>>) -> V::View<'r> + 'static,
    ) -> Stream<K, V> {
        self.finish(Alone { left: true, right: false }, move |key, left, right| Some(join(key, left?, right)))
    }

    /// One result for each pair, and for each record of either side that finds none.
    pub fn outer<V: Codec>(
        self,
        join: impl for<'r> Fn(&'r View<K>, Option<&'r View<L>>, Option<&'r View<R>>) -> V::View<'r> + 'static,
    ) -> Stream<K, V> {
        self.finish(Alone { left: true, right: true }, move |key, left, right| Some(join(key, left, right)))
    }

    fn finish<V: Codec>(
        self,
        alone: Alone,
        join: impl for<'r> Fn(&'r View<K>, Option<&'r View<L>>, Option<&'r View<R>>) -> Option<V::View<'r>> + 'static,
    ) -> Stream<K, V> {
        let results: Stream<K, V> = self.place.follower();
        let outlet = results.outlet.clone();
        self.matches.0.alone.set(alone);
        self.matches.0.on_match.get_or_init(|| {
            Box::new(move |key, left, right, frame, cx| {
                join(key, left, right).map_or(Ok(()), |value| outlet.emit(key, &value, frame, cx))
            })
        });
        results
    }
}

/// A stream's records with their rows in a table. Say which are wanted, and name the codec of the results.
#[must_use = "a join does nothing until inner or left is called"]
pub struct Lookup<K: Codec, L: Codec, R: Codec>(Join<K, L, R>);

impl<K: Codec, L: Codec, R: Codec> Lookup<K, L, R> {
    pub(crate) fn new(place: Stream<K, Unit>, matches: &Matches<K, L, R>) -> Self {
        Self(Join { place, matches: matches.clone() })
    }

    /// One result for each record that has a row.
    pub fn inner<V: Codec>(
        self,
        join: impl for<'r> Fn(&'r View<K>, &'r View<L>, &'r View<R>) -> V::View<'r> + 'static,
    ) -> Stream<K, V> {
        self.0.inner(join)
    }

    /// One result for each record.
    pub fn left<V: Codec>(
        self,
        join: impl for<'r> Fn(&'r View<K>, &'r View<L>, Option<&'r View<R>>) -> V::View<'r> + 'static,
    ) -> Stream<K, V> {
        self.0.left(join)
    }
}

/// Both streams in one stage, with equal keys in the same task. Sides are repartitioned where that takes it.
pub(crate) fn together<K: Codec, L: Codec, R: Codec>(
    name: &str,
    left: &Stream<K, L>,
    right: &Stream<K, R>,
) -> (Stream<K, L>, Stream<K, R>) {
    let (mut left, mut right) = (
        left.keyed_like(right.partitioning, &format!("{name}-left")),
        right.keyed_like(left.partitioning, &format!("{name}-right")),
    );
    if !left.stage.merge(&right.stage) {
        (left, right) =
            (left.repartition(&format!("{name}-left-again")), right.repartition(&format!("{name}-right-again")));
        left.stage.merge(&right.stage);
    }
    (left, right)
}
