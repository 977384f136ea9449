//! Keeps the first rows of each key, in some order.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use grete_task::codec::Unit;
use grete_task::{At, Context, KeyedBy, Result, Store};

use super::bag::{Bag, HASH_BYTES, Held};
use super::layout::{Entries, Stored, load, put_number, put_sized, take_number, take_sized};
use super::{Change, Exchange, Operator, Side, Timing, Windowing};

/// Which rows are wanted.
#[derive(Clone, Debug)]
pub struct Ranking {
    /// Their places, counted from 0.
    pub places: Range<usize>,
    /// Whether a row that only moves to another place is sent again.
    pub numbered: bool,
    /// Whether no row is ever taken back, so that the others can be forgotten. Equal rows then go by arrival.
    pub insert_only: bool,
    /// Whether, among such equals, the last to arrive goes first.
    pub prefers_newest: bool,
    /// If set, all of a key's rows have one time, and its result appears once, when that is past.
    pub closing: Option<Timing>,
    /// If that time is a window's last, and the rows come all through the window: which windows those are.
    pub windows: Option<Windowing>,
}

/// Gives `emit` each row that comes or goes, with its place and its weight.
pub fn top(
    operator: &Operator,
    ranking: Ranking,
    emit: impl Fn(&[u8], usize, i64, &mut Context) -> Result<()> + 'static,
) -> Exchange {
    let exchange = Exchange::new(operator, ranking.closing);
    let heads: Store<Stored, Stored> = operator.store(exchange.stage(), "", KeyedBy::Key);
    if ranking.insert_only && ranking.places == (0..1) && ranking.closing.is_none() {
        keep_one(&exchange, heads, ranking.prefers_newest, emit);
        return exchange;
    }
    let stage = exchange.stage();
    let closing = ranking.closing;
    let rows = Bag::new(operator, stage, "-rows");
    let top = Rc::new(Top { ranking, heads, rows, emit, scratch: RefCell::default() });
    let timers = closing.map(|timing| {
        let wait = Duration::from_millis(timing.delay(Side::Left) as u64 + 1);
        let timers: Store<At<Stored>, Unit> =
            stage.timed_store(&format!("{}-due", operator.name), timing.clock, wait, "windows");
        stage.keyed_by(KeyedBy::Key, timers);
        let top = top.clone();
        let partial = operator.partial_counter();
        stage.on_due(timers, move |(time, key), (), cx| {
            let is_partial =
                top.ranking.windows.as_ref().is_some_and(|it| cx.state.has_missed(timers, it.opening(time)));
            if is_partial {
                cx.count(&partial, 1)?;
            }
            top.close(key, !is_partial, cx)
        });
        (timers, timing.delay(Side::Left), exchange.late_counter(stage))
    });
    exchange.on_change(move |change, cx| {
        if let Some((timers, delay, late)) = timers {
            // The window has closed in an earlier run, whose delay was shorter.
            if change.time + delay < cx.state.least_time(timers) {
                cx.late(late);
                return Ok(());
            }
            cx.state.put(timers, (change.time, change.key), ())?;
        }
        top.apply(change, cx)
    });
    exchange
}

/// The head is the best row's order, and then the row.
fn keep_one(
    exchange: &Exchange,
    heads: Store<Stored, Stored>,
    prefers_newest: bool,
    emit: impl Fn(&[u8], usize, i64, &mut Context) -> Result<()> + 'static,
) {
    let head = RefCell::new(Vec::new());
    exchange.on_change(move |change, cx| {
        let head = &mut *head.borrow_mut();
        if load(heads, change.key, head, cx)? {
            let mut row = &head[..];
            let best = take_sized(&mut row)?;
            if change.order > best || change.order == best && !prefers_newest {
                return Ok(());
            }
            emit(row, 0, -1, cx)?;
        }
        head.clear();
        put_sized(change.order, head);
        head.extend_from_slice(change.row);
        cx.state.put(heads, change.key, head)?;
        emit(change.row, 0, 1, cx)
    });
}

struct Top<E> {
    ranking: Ranking,
    /// By key: how many rows have entered, and then the order of the last place, if that is taken.
    heads: Store<Stored, Stored>,
    rows: Bag,
    emit: E,
    scratch: RefCell<Scratch>,
}

#[derive(Default)]
struct Scratch {
    head: Vec<u8>,
    order: Vec<u8>,
    before: Entries,
    after: Entries,
}

/// A stored key and its row.
type Placed<'a> = (&'a [u8], &'a [u8]);

/// The rows in the first so many places.
fn places(entries: &Entries, most: usize) -> Result<Vec<Placed<'_>>> {
    let mut rows = Vec::with_capacity(entries.iter().len());
    for (stored_key, value) in entries.iter() {
        let held = Held::of(value)?;
        rows.extend(std::iter::repeat_n((stored_key, held.row), (held.count as usize).min(most - rows.len())));
    }
    Ok(rows)
}

impl<E: Fn(&[u8], usize, i64, &mut Context) -> Result<()>> Top<E> {
    fn apply(&self, change: Change<'_>, cx: &mut Context) -> Result<()> {
        let Scratch { head, order, before, after } = &mut *self.scratch.borrow_mut();
        let Ranking { insert_only, prefers_newest, .. } = self.ranking;
        let most = self.ranking.places.end;
        let is_known = load(self.heads, change.key, head, cx)?;
        let mut last = &head[..];
        let entered = if is_known { take_number(&mut last)? } else { 0 };
        change.order.clone_into(order);
        if insert_only {
            put_number(if prefers_newest { -entered } else { entered }, order);
        }
        let change = Change { order, ..change };
        if !last.is_empty() && change.order > last {
            return if insert_only { Ok(()) } else { self.rows.apply(&change, 0, cx).map(drop) };
        }

        self.rows.load(change.key, most, before, cx)?;
        self.rows.apply(&change, 0, cx)?;
        self.rows.load(change.key, most.saturating_add(1), after, cx)?;
        let old = places(before, most)?;
        let new = places(after, most)?;
        if insert_only && let Some((beyond, _)) = after.iter().nth(most) {
            cx.state.delete(self.rows.store, beyond)?;
        }
        head.clear();
        put_number(entered + 1, head);
        if let Some((mut stored_key, _)) = new.last().copied().filter(|_| new.len() == most) {
            take_sized(&mut stored_key)?;
            head.extend_from_slice(&stored_key[..stored_key.len().saturating_sub(HASH_BYTES)]);
        }
        if new.is_empty() {
            cx.state.delete(self.heads, change.key)?;
        } else {
            cx.state.put(self.heads, change.key, head)?;
        }
        if self.ranking.closing.is_some() {
            return Ok(());
        }
        self.emit_missing(&old, &new, -1, cx)?;
        self.emit_missing(&new, &old, 1, cx)
    }

    /// Emits those of the wanted rows that `others` lacks.
    fn emit_missing(&self, rows: &[Placed], others: &[Placed], weight: i64, cx: &mut Context) -> Result<()> {
        let first = self.ranking.places.start;
        let mut rest = others.iter().skip(first).peekable();
        for (place, (stored_key, row)) in rows.iter().enumerate().skip(first) {
            let is_kept = if self.ranking.numbered {
                others.get(place).is_some_and(|(_, other)| other == row)
            } else {
                while rest.next_if(|(other, _)| other < stored_key).is_some() {}
                rest.next_if(|(other, _)| other == stored_key).is_some()
            };
            if !is_kept {
                (self.emit)(row, place, weight, cx)?;
            }
        }
        Ok(())
    }

    fn close(&self, key: &[u8], is_whole: bool, cx: &mut Context) -> Result<()> {
        let rows = &mut self.scratch.borrow_mut().after;
        self.rows.load(key, usize::MAX, rows, cx)?;
        if is_whole {
            self.emit_missing(&places(rows, self.ranking.places.end)?, &[], 1, cx)?;
        }
        rows.delete(self.rows.store, cx)?;
        cx.state.delete(self.heads, key)
    }
}
