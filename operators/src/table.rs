//! Tables: streams in which each record replaces its key's row.

use std::rc::Rc;

use grete_task::codec::{self, Codec};
use grete_task::{Context, KeyedBy, Result, Store};

use crate::Stream;
use crate::frame::Frame;
use crate::keys::{Bytes, KeyBytes, decode, restore};
use crate::matches::{Matches, View, together};
use crate::stream::Outlet;

/// The newest value of each key. A join that uses it keeps its rows, under the join's name.
#[must_use = "a table does nothing until it is joined"]
pub struct Table<K: Codec, V: Codec> {
    pub(crate) changes: Stream<K, Option<V>>,
}

impl<K: Codec, V: Codec> Stream<K, Option<V>> {
    /// Takes each record as its key's new row, and a null value as its deletion.
    pub fn table(&self) -> Table<K, V> {
        Table { changes: self.each_change() }
    }
}

impl<K: Codec, V: Codec> Stream<K, V> {
    /// Takes each record as its key's new row, in a table from which nothing is deleted.
    #[doc(alias("to_table"))]
    pub fn latest(&self) -> Table<K, V> {
        let changes = self.each_change().then(|key, value, frame, cx, next: &Outlet<K, Option<V>>| {
            // A borrowed view cannot be wrapped in `Some`, so it goes through its bytes.
            let mut scratch = Vec::new();
            let bytes = codec::encode::<V>(value, &mut scratch)?.unwrap_or_default();
            next.emit(key, &Some(decode::<V>(bytes)?), frame, cx)
        });
        Table { changes }
    }
}

impl<K: Codec, L: Codec> Table<K, L> {
    /// Its changes. A null value is a deletion.
    #[doc(alias("to_stream"))]
    pub fn changes(&self) -> Stream<K, Option<L>> {
        self.changes.clone()
    }

    /// Joins two tables by key, into one that changes whenever either does.
    pub fn join<R: Codec>(&self, name: &str, other: &Table<K, R>) -> TableJoin<K, L, R> {
        let (left, right) = together(name, &self.changes, &other.changes);
        TableJoin { name: name.into(), left, right }
    }
}

/// The rows of two tables by key. Say which are wanted, and name the codec of the results.
#[must_use = "a join does nothing until inner, left or outer is called"]
pub struct TableJoin<K: Codec, L: Codec, R: Codec> {
    name: String,
    left: Stream<K, Option<L>>,
    right: Stream<K, Option<R>>,
}

impl<K: Codec, L: Codec, R: Codec> TableJoin<K, L, R> {
    /// A row for each key that both have.
    pub fn inner<V: Codec>(
        self,
        join: impl for<'r> Fn(&'r View<K>, &'r View<L>, &'r View<R>) -> V::View<'r> + 'static,
    ) -> Table<K, V> {
        self.finish(|left, right| left && right, move |key, left, right| Some(join(key, left?, right?)))
    }

    /// A row for each key that the left one has.
    pub fn left<V: Codec>(
        self,
        join: impl for<'r> Fn(&'r View<K>, &'r View<L>, Option<&'r View<R>>) -> V::View<'r> + 'static,
    ) -> Table<K, V> {
        self.finish(|left, _| left, move |key, left, right| Some(join(key, left?, right)))
    }

    /// A row for each key that either has.
    pub fn outer<V: Codec>(
        self,
        join: impl for<'r> Fn(&'r View<K>, Option<&'r View<L>>, Option<&'r View<R>>) -> V::View<'r> + 'static,
    ) -> Table<K, V> {
        self.finish(|left, right| left || right, move |key, left, right| Some(join(key, left, right)))
    }

    fn finish<V: Codec>(
        self,
        has_row: fn(bool, bool) -> bool,
        join: impl for<'r> Fn(&'r View<K>, Option<&'r View<L>>, Option<&'r View<R>>) -> Option<V::View<'r>> + 'static,
    ) -> Table<K, V> {
        let Self { name, left, right } = self;
        let (delay, merged_by_time) = (left.delay.max(right.delay), left.merged_by_time && right.merged_by_time);
        let changes: Stream<K, Option<V>> = Stream { delay, merged_by_time, ..left.follower() };
        let (lefts, rights) =
            (Rows::<K, L>::new(&left, &format!("{name}-left")), Rows::<K, R>::new(&right, &format!("{name}-right")));
        let (outlet, sides) = (changes.outlet.clone(), (lefts.clone(), rights.clone()));
        // Sends the key's row after a change, or a deletion if it had one before.
        let update = Rc::new(
            move |key: &View<K>, frame: &Frame, cx: &mut Context, change: &dyn Fn(&mut Context) -> Result<()>| {
                let had_row = has_row(sides.0.get(key, cx)?.is_some(), sides.1.get(key, cx)?.is_some());
                change(cx)?;
                let (left, right) = (sides.0.get(key, cx)?, sides.1.get(key, cx)?);
                if has_row(left.is_some(), right.is_some()) {
                    let (left, right) = (row_of::<L>(&left)?, row_of::<R>(&right)?);
                    return outlet.emit(key, &join(key, left.as_ref(), right.as_ref()), frame, cx);
                }
                if had_row { outlet.emit(key, &None, frame, cx) } else { Ok(()) }
            },
        );
        let update_right = update.clone();
        left.consume(move |key, row, frame, cx| update(key, frame, cx, &|cx| lefts.set(key, row.as_ref(), cx)));
        right.consume(move |key, row, frame, cx| update_right(key, frame, cx, &|cx| rights.set(key, row.as_ref(), cx)));
        Table { changes }
    }
}

/// A table's rows in a store.
pub(crate) struct Rows<K, V> {
    store: Store<Bytes<K>, Bytes<V>>,
    keys: Rc<KeyBytes>,
}

impl<K, V> Clone for Rows<K, V> {
    fn clone(&self) -> Self {
        Self { store: self.store, keys: self.keys.clone() }
    }
}

impl<K: Codec, V: Codec> Rows<K, V> {
    pub fn new<A: Codec, B: Codec>(place: &Stream<A, B>, name: &str) -> Self {
        Self { store: place.stage.keyed_by(KeyedBy::Key, place.stage.store(name)), keys: Rc::default() }
    }

    /// Rows that every task has all of.
    pub fn everywhere<A: Codec, B: Codec>(place: &Stream<A, B>, name: &str) -> Self {
        Self { store: place.stage.keyed_by(KeyedBy::Broadcast, place.stage.store(name)), keys: Rc::default() }
    }

    /// Rows that follow a table's changes.
    pub fn keep(changes: &Stream<K, Option<V>>, name: &str) -> Self {
        let rows = Self::new(changes, name);
        let kept = rows.clone();
        changes.consume(move |key, row, _, cx| kept.set(key, row.as_ref(), cx));
        rows
    }

    /// Sets a key's row, or deletes it if there is none or it is null.
    pub fn set(&self, key: &View<K>, row: Option<&View<V>>, cx: &mut Context) -> Result<()> {
        let mut scratch = Vec::new();
        let row = match row {
            Some(row) if size_of_val(row) == 0 => Some(&[][..]),
            Some(row) => codec::encode::<V>(row, &mut scratch)?,
            None => None,
        };
        self.keys.with::<K, _>(key, |key| match row {
            Some(row) => cx.state.put(self.store, key, row),
            None => cx.state.delete(self.store, key),
        })
    }

    /// A copy of a key's row, which leaves the task's stores free for the operators that follow.
    pub fn get(&self, key: &View<K>, cx: &mut Context) -> Result<Option<Vec<u8>>> {
        self.keys.with::<K, _>(key, |key| self.get_by_bytes(key, cx))
    }

    /// Sends a record on with its key's row.
    pub fn join<L: Codec>(
        &self,
        key: &View<K>,
        value: &View<L>,
        frame: &Frame,
        to: &Matches<K, L, V>,
        cx: &mut Context,
    ) -> Result<()> {
        let row = self.get(key, cx)?;
        to.emit(key, Some(value), row_of::<V>(&row)?.as_ref(), frame, cx)
    }

    pub fn get_by_bytes(&self, key: &[u8], cx: &mut Context) -> Result<Option<Vec<u8>>> {
        Ok(cx.state.get(self.store, key)?.map(<[u8]>::to_vec))
    }
}

pub(crate) fn row_of<V: Codec>(row: &Option<Vec<u8>>) -> Result<Option<V::View<'_>>> {
    row.as_deref().map(|row| restore::<V>(codec::Field::of(row))).transpose()
}
