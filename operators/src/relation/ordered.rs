//! Hands over each key's rows in the order of their times. No row may be taken back.

use std::cell::RefCell;
use std::rc::Rc;

use grete_task::{Context, KeyedBy, Result, Store};

use super::layout::{Stored, load};
use super::timeline::{Timeline, row_of, time_of};
use super::{Exchange, Operator, Side, Timing};

/// Which earlier rows are handed over again with each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// So many.
    Rows(usize),
    /// Those that are up to so many milliseconds older.
    Millis(i64),
}

/// A key's rows at one time.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    /// The key.
    pub key: &'a [u8],
    /// The time.
    pub time: i64,
    /// The earlier rows that are in reach, followed by those of this time.
    pub rows: &'a [&'a [u8]],
    /// How many of them are earlier.
    pub earlier: usize,
}

impl Reach {
    /// The place of the first of a moment's rows that is in reach of the one at some place.
    pub fn first_for(self, place: usize) -> usize {
        if let Self::Rows(count) = self { place.saturating_sub(count) } else { 0 }
    }
}

/// Once a time is past the delay, gives `step` each key's moment, and bytes to remember for the key's next one.
pub fn in_time_order(
    operator: &Operator,
    timing: Timing,
    reach: Reach,
    step: impl Fn(Moment<'_>, &mut Vec<u8>, &mut Context) -> Result<()> + 'static,
) -> Exchange {
    let exchange = Exchange::new(operator, Some(timing));
    let stage = exchange.stage();
    let timeline = Timeline::new(operator, stage, "-rows", timing.clock, timing.delay(Side::Left) + 1);
    let memories: Store<Stored, Stored> = operator.store(stage, "", KeyedBy::Key);
    let memory = RefCell::new(Vec::new());
    timeline.on_due(stage, move |timeline, key, time, entries, cx| {
        timeline.load(key, i64::MIN..=time, usize::MAX, entries, cx)?;
        let before = |limit: i64| entries.iter().filter(|(key, _)| time_of(key).is_ok_and(|it| it < limit)).count();
        let rows = Vec::from_iter(entries.iter().map(|(_, value)| row_of(value)));
        let earlier = before(time);
        let (out_of_reach, spent) = match reach {
            Reach::Rows(most) => (0, rows.len().saturating_sub(most)),
            Reach::Millis(span) => (before(time - span), before(time - span + 1)),
        };
        if earlier < rows.len() {
            let memory = &mut *memory.borrow_mut();
            load(memories, key, memory, cx)?;
            step(Moment { key, time, rows: &rows[out_of_reach..], earlier: earlier - out_of_reach }, memory, cx)?;
            if !memory.is_empty() {
                cx.state.put(memories, key, memory)?;
            }
            if let Reach::Millis(span @ 1..) = reach {
                timeline.remind(key, time + span, cx)?;
            }
        }
        entries.iter().take(spent).try_for_each(|(stored_key, _)| cx.state.delete(timeline.rows, stored_key))
    });
    fill(&exchange, timeline, timing, 0);
    exchange
}

/// Hands over each row with the start and end of its session, once the stream time is past that end and the delay.
/// Rows that are at most `gap` apart share a session, which ends `gap` after its last row.
pub fn in_sessions(
    operator: &Operator,
    timing: Timing,
    gap: i64,
    emit: impl Fn(&[u8], [i64; 2], &mut Context) -> Result<()> + 'static,
) -> Exchange {
    let exchange = Exchange::new(operator, Some(timing));
    let timeline = Timeline::new(operator, exchange.stage(), "", timing.clock, gap + timing.delay(Side::Left) + 1);
    let partial = operator.partial_counter();
    timeline.on_due(exchange.stage(), move |timeline, key, time, rows, cx| {
        timeline.load(key, time + 1..=time + gap, 1, rows, cx)?;
        if rows.iter().next().is_some() {
            return Ok(());
        }
        timeline.load(key, i64::MIN..=time, usize::MAX, rows, cx)?;
        let start = rows.iter().next().map_or(Ok(time), |(stored_key, _)| time_of(stored_key))?;
        if timeline.has_missed(start - gap, cx) {
            cx.count(&partial, 1)?;
        } else {
            rows.iter().try_for_each(|(_, value)| emit(row_of(value), [start, time + gap], cx))?;
        }
        rows.delete(timeline.rows, cx)
    });
    fill(&exchange, timeline, timing, gap);
    exchange
}

/// A row belongs with those that are up to `gap` older.
fn fill(exchange: &Exchange, timeline: Rc<Timeline>, timing: Timing, gap: i64) {
    let late = timing.late_counter(exchange);
    exchange.on_change(move |change, cx| {
        match late.filter(|_| timeline.was_due(change.time - gap, cx)) {
            Some(late) => cx.late(late),
            None => timeline.push(&change, false, cx)?,
        }
        Ok(())
    });
}
