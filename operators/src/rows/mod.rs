//! The typed front on the operators for tables that change. Their closures are run again on a row when it is taken
//! back, and must then give what they gave before.

mod grouped;
mod joined;
mod ordered;

use grete_task::codec::{self, Codec};
use grete_task::{Context, Result, Stage};

use crate::frame::Frame;
use crate::keys::{Bytes, decode};
use crate::relation::{Change, Operator, latest};
use crate::stream::{Outlet, Partitioning};
use crate::{Stream, Table};
pub use grouped::GroupedTable;
pub use joined::RowJoin;

/// A key's old and new row.
type Rows<V> = (Option<V>, Option<V>);

fn bytes_of<C: Codec>(view: &C::View<'_>) -> Result<Vec<u8>> {
    Ok(codec::encode::<C>(view, &mut Vec::new())?.unwrap_or_default().to_vec())
}

/// Results bear the time of the change that they follow from, where that is known.
fn frame(cx: &Context) -> Frame<'static> {
    Frame::at(if cx.stream_time() < 0 { cx.now() } else { cx.stream_time() })
}

/// Sends a key's new row, or its deletion.
fn upsert<K: Codec, V: Codec>(
    to: &Outlet<K, Option<V>>,
    key: &[u8],
    row: Option<&[u8]>,
    cx: &mut Context,
) -> Result<()> {
    to.emit(&decode::<K>(key)?, &row.map(decode::<V>).transpose()?, &frame(cx), cx)
}

impl<K: Codec, V: Codec> Stream<K, V> {
    /// The stream that an operator which follows this one feeds, in its own stage.
    fn after<K2: Codec, V2: Codec>(&self, stage: &Stage, outlet: Outlet<K2, V2>) -> Stream<K2, V2> {
        Stream {
            stage: stage.clone(),
            outlet,
            partitioning: Partitioning::ByKey,
            merged_by_time: false,
            ..self.follower()
        }
    }
}

impl<K: Codec, V: Codec> Table<K, V> {
    /// The rows that pass a test. A row that no longer does is deleted.
    pub fn filter(&self, keep: impl Fn(&K::View<'_>, &V::View<'_>) -> bool + 'static) -> Self {
        let changes = self.changes.then(move |key, row, frame, cx, next: &Outlet<K, Option<V>>| match row {
            Some(value) if keep(key, value) => next.emit(key, row, frame, cx),
            _ => next.emit(key, &None, frame, cx),
        });
        Table { changes }
    }

    /// Replaces each row. Name the new codec: `map::<U64>(|_, order| order.cents)`.
    #[doc(alias("map_values"))]
    pub fn map<V2: Codec>(
        &self,
        map: impl for<'r> Fn(&'r K::View<'_>, &'r V::View<'_>) -> V2::View<'r> + 'static,
    ) -> Table<K, V2> {
        let changes = self.changes.then(move |key, row, frame, cx, next: &Outlet<K, Option<V2>>| {
            next.emit(key, &row.as_ref().map(|row| map(key, row)), frame, cx)
        });
        Table { changes }
    }

    /// Its changes, each with the key's old row and its new one. Those that change nothing are left out.
    pub fn changes_with_old(&self, name: &str) -> Stream<K, (Option<V>, Option<V>)> {
        self.stored_changes(name).then(|key, (old, new), frame, cx, next: &Outlet<K, Rows<V>>| {
            next.emit(
                &decode::<K>(key)?,
                &(old.map(decode::<V>).transpose()?, new.map(decode::<V>).transpose()?),
                frame,
                cx,
            )
        })
    }

    fn stored_changes(&self, name: &str) -> Stream<Bytes<K>, Rows<Bytes<V>>> {
        let outlet = Outlet::<Bytes<K>, Rows<Bytes<V>>>::default();
        let next = outlet.clone();
        let operator = Operator::new(self.changes.stage.job(), name);
        let exchange =
            latest::<K, V>(&operator, move |key, [old, new], cx| next.emit(&key, &(old, new), &frame(cx), cx));
        let sender = exchange.sender(&self.changes.stage);
        self.changes.consume(move |key, row, _, cx| {
            let bytes = row.as_ref().map(bytes_of::<V>).transpose()?;
            let weight = if bytes.is_some() { 1 } else { -1 };
            sender.send(
                Change { key: &bytes_of::<K>(key)?, row: &bytes.unwrap_or_default(), weight, ..Change::default() },
                cx,
            )
        });
        self.changes.after(exchange.stage(), outlet)
    }
}

impl<K: Codec, V: Codec> Stream<Bytes<K>, Rows<Bytes<V>>> {
    /// Hands over each row that goes or comes, after its key, with its weight.
    fn weighted(&self, take: impl Fn(&[u8], &[u8], i64, &mut Context) -> Result<()> + 'static) {
        self.consume(move |key, (old, new), _, cx| {
            [(old, -1), (new, 1)]
                .into_iter()
                .try_for_each(|(row, weight)| row.map_or(Ok(()), |row| take(key, row, weight, cx)))
        });
    }
}
