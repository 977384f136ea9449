//! Between upserts, which replace a key's row, and changes, which take the old row back.

use std::cell::RefCell;

use grete_task::codec::{Codec, Raw};
use grete_task::{Context, KeyedBy, Result, Stage, Store};

use super::layout::{Stored, load, put_number, put_sized, take_number, take_sized};
use super::{Change, Combiner, Exchange, Fold, Groups, Members, Operator, group};

/// Takes each change as its key's new row, or with a negative weight as its deletion. Gives `emit` the key with its
/// old and its new row, where those differ. People see the store's keys as `K`, and its rows as `V`.
pub fn latest<K: Codec, V: Codec>(
    operator: &Operator,
    emit: impl Fn(&[u8], [Option<&[u8]>; 2], &mut Context) -> Result<()> + 'static,
) -> Exchange {
    let exchange = Exchange::new(operator, None);
    let rows: Store<Stored<K>, Stored<V>> = operator.store(exchange.stage(), "", KeyedBy::Key);
    let stored = RefCell::new(Vec::new());
    exchange.on_change(move |change, cx| {
        let stored = &mut *stored.borrow_mut();
        let old = load(rows, change.key, stored, cx)?.then_some(&stored[..]);
        let new = (change.weight > 0).then_some(change.row);
        match new {
            Some(row) => cx.state.put(rows, change.key, row)?,
            None => cx.state.delete(rows, change.key)?,
        }
        if old == new { Ok(()) } else { emit(change.key, [old, new], cx) }
    });
    exchange
}

/// Makes upserts of a table in which each key has one row, and all of a key's changes come from one task.
pub struct Coalescer {
    /// By key, whether its last change added a row, and then that change's row.
    last: Store<Raw, Raw>,
    value: RefCell<Vec<u8>>,
}

impl Coalescer {
    /// Before each commit, gives `emit` each key that has changed, its last row, and whether it still has that.
    pub fn new(stage: &Stage, emit: impl Fn(&[u8], &[u8], bool, &mut Context) -> Result<()> + 'static) -> Self {
        let last: Store<Raw, Raw> = stage.buffer();
        stage.on_flush(move |cx| cx.empty(last, |key, value, cx| emit(key, &value[1..], value[0] == 1, cx)));
        Self { last, value: RefCell::default() }
    }

    /// Takes a change. A key's old row must go before its new one comes.
    pub fn apply(&self, change: Change<'_>, cx: &mut Context) -> Result<()> {
        let value = &mut *self.value.borrow_mut();
        value.clear();
        value.push((change.weight > 0).into());
        value.extend_from_slice(change.row);
        cx.state.put(self.last, change.key, value)
    }
}

/// A key's rows with their weights, the newest last.
struct Rows;

fn rows(mut list: &[u8]) -> impl Iterator<Item = Result<(&[u8], i64)>> {
    std::iter::from_fn(move || (!list.is_empty()).then(|| Ok((take_sized(&mut list)?, take_number(&mut list)?))))
}

/// Writes a list with more weighted rows in it, of which it keeps those whose weight passes a test.
fn extend<'a>(
    list: &'a [u8],
    more: impl Iterator<Item = Result<(&'a [u8], i64)>>,
    keep: fn(i64) -> bool,
    into: &mut Vec<u8>,
) -> Result<()> {
    let mut all = rows(list).collect::<Result<Vec<_>>>()?;
    for change in more {
        let (row, weight) = change?;
        match all.iter().position(|(known, _)| *known == row) {
            Some(place) if weight < 0 => all[place].1 += weight,
            place => {
                let known = place.map_or(0, |place| all.remove(place).1);
                all.push((row, known + weight));
            }
        }
    }
    for (row, weight) in all.into_iter().filter(|(_, weight)| keep(*weight)) {
        put_sized(row, into);
        put_number(weight, into);
    }
    Ok(())
}

impl Fold for Rows {
    fn merge(&self, sum: &[u8], part: &[u8], _: &Members, into: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        extend(sum, rows(part), |weight| weight > 0, into)
    }
}

/// The way into [`materialize`].
pub struct Materializer(Groups);

/// Makes upserts of any table, although a key's old and new row may come from different tasks, in either order.
/// Gives `emit` each key whose newest row has changed, its last row, and whether it still has that.
pub fn materialize(
    operator: &Operator,
    emit: impl Fn(&[u8], &[u8], bool, &mut Context) -> Result<()> + 'static,
) -> Materializer {
    Materializer(group::<Raw, Raw>(operator, Rows, move |key, [old, new], cx| {
        match (rows(old).last().transpose()?, rows(new).last().transpose()?) {
            (Some((old, _)), Some((new, _))) if old == new => Ok(()),
            (_, Some((new, _))) => emit(key, new, true, cx),
            (Some((old, _)), None) => emit(key, old, false, cx),
            (None, None) => Ok(()),
        }
    }))
}

impl Materializer {
    /// The operator's stage, in which its results appear.
    pub fn stage(&self) -> &Stage {
        self.0.stage()
    }

    /// Gives a stage the function by which it sends changes.
    pub fn sender(&self, from: &Stage) -> impl Fn(Change<'_>, &mut Context) -> Result<()> + use<> {
        let combiner: Combiner = self.0.combiner(from);
        move |change, cx| {
            let more = std::iter::once(Ok((change.row, change.weight)));
            combiner.add(change.key, 0, cx, |part, into| extend(part, more, |weight| weight != 0, into)).map(drop)
        }
    }
}
