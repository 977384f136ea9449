//! Joins of tables by something other than both their keys.

use std::cell::OnceCell;
use std::marker::PhantomData;
use std::rc::Rc;

use grete_task::codec::{Codec, Raw};
use grete_task::{Context, Result};

use super::{Rows, bytes_of, upsert};
use crate::keys::{Bytes, decode};
use crate::matches::View;
use crate::relation::{Change, Exchange, JoinKind, Operator, Pairing, Side, join, materialize};
use crate::stream::Outlet;
use crate::{Stream, Table};

type Connect = Box<dyn FnOnce(&Exchange)>;
type Forward = Box<dyn Fn(Change<'_>, &mut Context) -> Result<()>>;
/// From the bytes of the left and the right row's key, those of the result's.
type KeyOf = fn(Option<&[u8]>, Option<&[u8]>) -> Result<Vec<u8>>;

/// Pairs of rows `L` and `R`, by keys `K`. Say which are wanted, and name the codec of the results.
#[must_use = "a join does nothing until inner, left or outer is called"]
pub struct RowJoin<K, L, R> {
    operator: Operator,
    /// Where the results' times come from.
    place: Stream<Raw, Raw>,
    sides: [Connect; 2],
    key_of: KeyOf,
    codecs: PhantomData<(K, L, R)>,
}

/// Sends each row, after its own key, under the key that it is joined by.
fn side<K: Codec, V: Codec>(
    changes: Stream<Bytes<K>, Rows<Bytes<V>>>,
    side: Side,
    key_of: impl Fn(&[u8], &[u8]) -> Result<Vec<u8>> + 'static,
) -> Connect {
    Box::new(move |exchange| {
        let sender = exchange.sender(&changes.stage);
        changes.weighted(move |key, row, weight, cx| {
            let both = bytes_of::<(Raw, Raw)>(&(key, row))?;
            sender.send(Change { key: &key_of(key, row)?, row: &both, weight, side, ..Change::default() }, cx)
        });
    })
}

impl<K: Codec, L: Codec> Table<K, L> {
    /// Joins each row with the row of another table whose key it names. The results keep this table's keys.
    pub fn join_foreign<K2: Codec, R: Codec>(
        &self,
        name: &str,
        other: &Table<K2, R>,
        key_of: impl for<'r> Fn(&'r View<K>, &'r View<L>) -> K2::View<'r> + 'static,
    ) -> RowJoin<K, L, R> {
        let left = move |key: &[u8], row: &[u8]| bytes_of::<K2>(&key_of(&decode::<K>(key)?, &decode::<L>(row)?));
        self.join_by(name, other, left, |key, _| Ok(key.into()), |left, _| Ok(left.unwrap_or_default().into()))
    }

    /// Joins all rows for which the two closures give the same. A result's key has the keys of both its rows.
    pub fn join_on<J: Codec, K2: Codec, R: Codec>(
        &self,
        name: &str,
        other: &Table<K2, R>,
        left: impl for<'r> Fn(&'r View<K>, &'r View<L>) -> J::View<'r> + 'static,
        right: impl for<'r> Fn(&'r View<K2>, &'r View<R>) -> J::View<'r> + 'static,
    ) -> RowJoin<(Option<K>, Option<K2>), L, R> {
        let left = move |key: &[u8], row: &[u8]| bytes_of::<J>(&left(&decode::<K>(key)?, &decode::<L>(row)?));
        let right = move |key: &[u8], row: &[u8]| bytes_of::<J>(&right(&decode::<K2>(key)?, &decode::<R>(row)?));
        self.join_by(name, other, left, right, |left, right| bytes_of::<Rows<Raw>>(&(left, right)))
    }

    fn join_by<O, K2: Codec, R: Codec>(
        &self,
        name: &str,
        other: &Table<K2, R>,
        left: impl Fn(&[u8], &[u8]) -> Result<Vec<u8>> + 'static,
        right: impl Fn(&[u8], &[u8]) -> Result<Vec<u8>> + 'static,
        key_of: KeyOf,
    ) -> RowJoin<O, L, R> {
        let sides = [
            side(self.stored_changes(&format!("{name}-left-input")), Side::Left, left),
            side(other.stored_changes(&format!("{name}-right-input")), Side::Right, right),
        ];
        let operator = Operator::new(self.changes.stage.job(), name);
        RowJoin { operator, place: self.changes.follower_of_both(&other.changes), sides, key_of, codecs: PhantomData }
    }
}

struct Pairs<F> {
    result: F,
    key_of: KeyOf,
    send: Rc<OnceCell<Forward>>,
}

impl<F: Fn(Option<&[u8]>, Option<&[u8]>) -> Result<Option<Vec<u8>>> + 'static> Pairing for Pairs<F> {
    fn matches(&self, _: &[u8], _: &[u8]) -> Result<bool> {
        Ok(true)
    }

    fn emit(&self, left: Option<&[u8]>, right: Option<&[u8]>, weight: i64, cx: &mut Context) -> Result<()> {
        let (left_key, left) = left.map(decode::<(Raw, Raw)>).transpose()?.unzip();
        let (right_key, right) = right.map(decode::<(Raw, Raw)>).transpose()?.unzip();
        let Some((row, send)) = (self.result)(left, right)?.zip(self.send.get()) else { return Ok(()) };
        send(Change { key: &(self.key_of)(left_key, right_key)?, row: &row, weight, ..Change::default() }, cx)
    }
}

impl<K: Codec, L: Codec, R: Codec> RowJoin<K, L, R> {
    /// A row for each pair.
    pub fn inner<V: Codec>(
        self,
        join: impl for<'r> Fn(&'r View<L>, &'r View<R>) -> V::View<'r> + 'static,
    ) -> Table<K, V> {
        self.finish(JoinKind::Inner, move |left, right| Some(join(left?, right?)))
    }

    /// Also one for each left row that is in no pair.
    pub fn left<V: Codec>(
        self,
        join: impl for<'r> Fn(&'r View<L>, Option<&'r View<R>>) -> V::View<'r> + 'static,
    ) -> Table<K, V> {
        self.finish(JoinKind::Left, move |left, right| Some(join(left?, right)))
    }

    fn finish<V: Codec>(
        self,
        kind: JoinKind,
        result: impl for<'r> Fn(Option<&'r View<L>>, Option<&'r View<R>>) -> Option<V::View<'r>> + 'static,
    ) -> Table<K, V> {
        let Self { operator, place, sides, key_of, .. } = self;
        let result = move |left: Option<&[u8]>, right: Option<&[u8]>| {
            let left = left.map(decode::<L>).transpose()?;
            let right = right.map(decode::<R>).transpose()?;
            result(left.as_ref(), right.as_ref()).map(|row| bytes_of::<V>(&row)).transpose()
        };
        let send = Rc::new(OnceCell::new());
        let exchange = join(&operator, kind, [None; 2], Pairs { result, key_of, send: send.clone() });
        sides.into_iter().for_each(|connect| connect(&exchange));
        let outlet = Outlet::<K, Option<V>>::default();
        let next = outlet.clone();
        let results = Operator::new(&operator.job, &format!("{}-results", operator.name));
        let results =
            materialize(&results, move |key, row, is_there, cx| upsert(&next, key, is_there.then_some(row), cx));
        send.get_or_init(|| Box::new(results.sender(exchange.stage())));
        Table { changes: place.after(results.stage(), outlet) }
    }
}

impl<K: Codec, K2: Codec, L: Codec, R: Codec> RowJoin<(Option<K>, Option<K2>), L, R> {
    /// Also one for each row of either side that is in no pair.
    pub fn outer<V: Codec>(
        self,
        join: impl for<'r> Fn(Option<&'r View<L>>, Option<&'r View<R>>) -> V::View<'r> + 'static,
    ) -> Table<(Option<K>, Option<K2>), V> {
        self.finish(JoinKind::Full, move |left, right| Some(join(left, right)))
    }
}
