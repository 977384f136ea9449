//! A table's rows by group.

use std::cell::OnceCell;
use std::marker::PhantomData;
use std::rc::Rc;

use grete_task::codec::{Codec, I64, Owned, Raw, U64};
use grete_task::{Context, Result};

use super::{Rows, bytes_of, upsert};
use crate::keys::{Bytes, Tagged, decode};
use crate::relation::{Change, Coalescer, Fold, Members, Operator, Ranking, group, top};
use crate::stream::{Outlet, Partitioning};
use crate::{Stream, Table};

/// From the bytes of a key and a row, those of their group.
type GroupOf = Box<dyn Fn(&[u8], &[u8]) -> Result<Vec<u8>>>;

/// A table whose rows are in groups by a key `G`. A group that has no rows left is deleted.
#[must_use = "groups do nothing until they are counted, aggregated or ranked"]
pub struct GroupedTable<G, K: Codec, V: Codec> {
    operator: Operator,
    changes: Stream<Bytes<K>, Rows<Bytes<V>>>,
    group_of: GroupOf,
    group: PhantomData<G>,
}

impl<K: Codec, V: Codec> Table<K, V> {
    /// Puts each row in a group, which it leaves when it changes. Name the codec: `group_by::<Utf8>(…)`.
    pub fn group_by<G: Codec>(
        &self,
        name: &str,
        group_of: impl for<'r> Fn(&'r K::View<'_>, &'r V::View<'_>) -> G::View<'r> + 'static,
    ) -> GroupedTable<G, K, V> {
        GroupedTable {
            operator: Operator::new(self.changes.stage.job(), name),
            changes: self.stored_changes(&format!("{name}-input")),
            group_of: Box::new(move |key, row| bytes_of::<G>(&group_of(&decode::<K>(key)?, &decode::<V>(row)?))),
            group: PhantomData,
        }
    }
}

/// A sum is tagged with its count of rows.
struct Merging<A, F>(F, PhantomData<A>);

fn sum_in<A: Owned<Value: Default>>(bytes: &[u8]) -> Result<(i64, A::Value)> {
    if bytes.is_empty() { Ok(Default::default()) } else { decode::<Tagged<A>>(bytes) }
}

impl<A: Owned<Value: Default>, F: Fn(&mut A::Value, A::Value) + 'static> Fold for Merging<A, F> {
    fn merge(&self, sum: &[u8], part: &[u8], _: &Members, into: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let (count, mut sum) = sum_in::<A>(sum)?;
        let (more, part) = sum_in::<A>(part)?;
        self.0(&mut sum, part);
        if count + more > 0 { Tagged::<A>::encode(&(count + more, sum), into) } else { Ok(()) }
    }
}

impl<G: Codec, K: Codec, V: Codec> GroupedTable<G, K, V> {
    /// How many rows each group has.
    pub fn count(self) -> Table<G, I64> {
        self.sum(|_| 1)
    }

    /// The sum of a number from each row.
    pub fn sum(self, number: impl Fn(&V::View<'_>) -> i64 + 'static) -> Table<G, I64> {
        let add = move |sum: &mut i64, row: &V::View<'_>, weight: i64| {
            *sum = sum.wrapping_add(number(row).wrapping_mul(weight))
        };
        self.aggregate::<I64>(add, |sum, part| *sum = sum.wrapping_add(part))
    }

    /// `add` is given each row with the weight 1 when it comes, and -1 when it goes. It adds to a part that starts as
    /// the default, and so may fall below zero. `merge` adds such a part to the group's result.
    pub fn aggregate<A: Owned<Value: Default>>(
        self,
        add: impl Fn(&mut A::Value, &V::View<'_>, i64) + 'static,
        merge: impl Fn(&mut A::Value, A::Value) + 'static,
    ) -> Table<G, A> {
        let Self { operator, changes, group_of, .. } = self;
        let outlet = Outlet::<G, Option<A>>::default();
        let next = outlet.clone();
        let groups = group::<G, Tagged<A>>(&operator, Merging::<A, _>(merge, PhantomData), move |key, sums, cx| {
            let [old, new] = sums.map(|sum| sum.get(size_of::<i64>()..));
            if old == new { Ok(()) } else { upsert(&next, key, new, cx) }
        });
        let combiner = groups.combiner(&changes.stage);
        changes.weighted(move |key, row, weight, cx| {
            let add = |part: &[u8], into: &mut Vec<u8>| {
                let (count, mut sum) = sum_in::<A>(part)?;
                add(&mut sum, &decode::<V>(row)?, weight);
                Tagged::<A>::encode(&(count + weight, sum), into)
            };
            combiner.add(&group_of(key, row)?, 0, cx, add).map(drop)
        });
        Table { changes: changes.after(groups.stage(), outlet) }
    }

    /// Each group's `n` rows with the highest scores, by the group and their place from 1. Equals go by their keys.
    pub fn top(self, n: usize, score: impl Fn(&V::View<'_>) -> i64 + 'static) -> Table<(G, U64), V> {
        let Self { operator, changes, group_of, .. } = self;
        let coalescer = Rc::new(OnceCell::<Coalescer>::new());
        let places = coalescer.clone();
        let ranking = Ranking {
            places: 0..n,
            numbered: true,
            insert_only: false,
            prefers_newest: false,
            closing: None,
            windows: None,
        };
        let exchange = top(&operator, ranking, move |both, place, weight, cx| {
            let (group, row) = decode::<(Raw, Raw)>(both)?;
            let key = bytes_of::<(Raw, U64)>(&(group, place as u64 + 1))?;
            places
                .get()
                .map_or(Ok(()), |places| places.apply(Change { key: &key, row, weight, ..Change::default() }, cx))
        });
        let outlet = Outlet::<(G, U64), Option<V>>::default();
        let next = outlet.clone();
        coalescer.get_or_init(|| {
            Coalescer::new(exchange.stage(), move |key, row, is_there, cx| {
                upsert(&next, key, is_there.then_some(row), cx)
            })
        });
        let sender = exchange.sender(&changes.stage);
        changes.weighted(move |key, row, weight, cx| {
            let group = group_of(key, row)?;
            let rank = (score(&decode::<V>(row)?) ^ i64::MAX).to_be_bytes();
            let order = [&rank[..], &(key.len() as u32).to_be_bytes(), key].concat();
            let row = bytes_of::<(Raw, Raw)>(&(&group, row))?;
            sender.send(Change { key: &group, order: &order, row: &row, weight, ..Change::default() }, cx)
        });
        Table { changes: changes.after(exchange.stage(), outlet).placed(Partitioning::Scattered) }
    }
}
