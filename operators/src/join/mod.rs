//! Joins. Each kind finds matches; [`Join`] and [`Lookup`] then say what becomes of them.

mod broadcast;
mod table;
mod windowed;

use grete_task::codec::{Codec, Unit};

use crate::Stream;
use crate::matches::{Alone, Matches, View, together};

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
