//! Joins rows whose times are near each other.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::join::{arranged, emit_alone};
use super::layout::Entries;
use super::timeline::{Timeline, is_marked, row_of};
use super::{Exchange, JoinKind, Operator, Pairing, Side, Timing, Windowing};

impl Timing {
    /// For how many milliseconds an [`interval_join`] holds a side's rows, and so how far behind its results can be.
    pub fn held_for(self, side: Side, bounds: &RangeInclusive<i64>) -> i64 {
        (partners(side, bounds).end() + self.delay(side.other())).max(self.delay(side)) + 1
    }
}

/// The times of a row's partners, less its own.
pub(crate) fn partners(side: Side, bounds: &RangeInclusive<i64>) -> RangeInclusive<i64> {
    if side == Side::Left { bounds.clone() } else { -bounds.end()..=-bounds.start() }
}

/// Pairs rows where the right one's time, less the left one's, lies within `bounds`. No row may be taken back.
///
/// A pair appears when its second row arrives, and a row by itself once no partner can come. With `windows`, each
/// row's time is the last of its window.
pub fn interval_join(
    operator: &Operator,
    kind: JoinKind,
    timing: Timing,
    bounds: RangeInclusive<i64>,
    windows: Option<Windowing>,
    pairing: impl Pairing,
) -> Exchange {
    let exchange = Exchange::new(operator, Some(timing));
    let pairing = Rc::new(pairing);
    let timelines = [(Side::Left, "-left"), (Side::Right, "-right")].map(|(side, suffix)| {
        let timeline = Timeline::new(operator, exchange.stage(), suffix, timing.clock, timing.held_for(side, &bounds));
        let pairing = pairing.clone();
        let earliest = *partners(side, &bounds).start();
        let windows = windows.clone();
        let partial = operator.partial_counter();
        timeline.on_due(exchange.stage(), move |timeline, key, time, rows, cx| {
            timeline.load(key, time..=time, usize::MAX, rows, cx)?;
            let first_partner = windows.as_ref().map_or(time + earliest, |windows| windows.opening(time));
            for (_, value) in rows.iter().filter(|(_, value)| kind.gives_alone(side, is_marked(value))) {
                // Its partner may have passed before the join was added to the job.
                if !is_marked(value) && timeline.has_missed(first_partner, cx) {
                    cx.count(&partial, 1)?;
                } else {
                    emit_alone(&*pairing, side, row_of(value), 1, cx)?;
                }
            }
            rows.delete(timeline.rows, cx)
        });
        timeline
    });
    let others = RefCell::new(Entries::default());
    let late = timing.late_counter(&exchange);
    exchange.on_change(move |change, cx| {
        let side = change.side;
        let other = &timelines[side.other() as usize];
        let reach = partners(side, &bounds);
        let own = &timelines[side as usize];
        if let Some(late) =
            late.filter(|_| own.was_due(change.time, cx) || other.was_due(change.time + reach.start(), cx))
        {
            cx.late(late);
            return Ok(());
        }
        let others = &mut *others.borrow_mut();
        other.load(change.key, change.time + reach.start()..=change.time + reach.end(), usize::MAX, others, cx)?;
        let mut is_matched = false;
        for (stored_key, value) in others.iter() {
            let (left, right) = arranged(side, change.row, row_of(value));
            if !pairing.matches(left, right)? {
                continue;
            }
            is_matched = true;
            if kind.gives_pairs() {
                pairing.emit(Some(left), Some(right), change.weight, cx)?;
            }
            if kind.follows(side.other()) && !is_marked(value) {
                other.mark(stored_key, row_of(value), cx)?;
            }
        }
        own.push(&change, is_matched, cx)
    });
    exchange
}
