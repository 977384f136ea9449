//! Folds each key's sessions, without keeping their rows.

use std::cell::RefCell;

use grete_task::codec::{Codec, Unit};
use grete_task::{At, Clock, Context, KeyedBy, Result, Store};

use super::shown::{ShownRun, TimedKey};
use super::{Fold, Groups, Members, Spans};
use crate::relation::layout::{Entries, Stored, put_number, take_number, take_sized};
use crate::relation::timeline::key_at;
use crate::relation::{Exchange, Operator};
use crate::span;

/// A run is at most a gap long, and sessions are more than a gap apart, so it is near no more than these.
const MOST_NEIGHBOURS: usize = 3;

/// Rows that are at most `gap` apart share a session, which ends `gap` after its last row.
#[derive(Clone, Copy, Debug)]
pub struct Sessions {
    /// In milliseconds.
    pub gap: i64,
    /// How many milliseconds a row may be behind the stream time without being late.
    pub delay: i64,
}

impl Sessions {
    #[inline]
    pub(super) fn is_late(self, time: i64, reached: i64) -> bool {
        reached > time.saturating_add(self.delay)
    }

    /// A key's rows in one slice share a session, whatever others there are.
    #[inline]
    pub(super) fn slice(self, time: i64) -> i64 {
        time - time.rem_euclid(self.gap + 1)
    }
}

/// Rows of one session: the times of the first and the last, and their sum.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub first: i64,
    pub last: i64,
    pub sum: &'a [u8],
}

impl<'a> Run<'a> {
    #[inline]
    pub fn of(mut bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { first: take_number(&mut bytes)?, last: take_number(&mut bytes)?, sum: bytes })
    }

    #[inline]
    pub fn put(self, into: &mut Vec<u8>) {
        put_number(self.first, into);
        put_number(self.last, into);
        into.extend_from_slice(self.sum);
    }
}

#[derive(Default)]
struct Scratch {
    keys: [Vec<u8>; 2],
    sums: [Vec<u8>; 2],
    neighbours: Entries,
}

/// Gives `emit` a key, a session's start and end, and their sum, once the stream time is past that end and the delay.
/// No row may be taken back, and the fold can have no members. Parts are merged in no order.
/// People see the stores' keys as `K`, and their sums as `S`.
pub fn group_in_sessions<K: Codec, S: Codec>(
    operator: &Operator,
    sessions: Sessions,
    fold: impl Fold,
    emit: impl Fn(&[u8], [i64; 2], &[u8], &mut Context) -> Result<()> + 'static,
) -> Groups {
    assert!(!fold.has_members(), "the members of sessions are not merged");
    let Sessions { gap, delay } = sessions;
    let exchange = Exchange::new(operator, None);
    let stage = exchange.stage();
    // Each session stands under its key and the time of its last row, and so does its timer.
    let runs: Store<Stored<TimedKey<K, 1>>, Stored<ShownRun<S>>> =
        stage.keyed_by(KeyedBy::FirstOfPair, stage.store(&operator.name));
    let ends: Store<At<Stored<K>>, Unit> =
        stage.timed_store(&format!("{}-due", operator.name), Clock::Event, span(gap + delay + 1), "ends of sessions");
    stage.keyed_by(KeyedBy::Key, ends);
    let late = exchange.late_counter(stage);

    let scratch = RefCell::<[Vec<u8>; 2]>::default();
    let partial = operator.partial_counter();
    stage.on_due(ends, move |(last, key), (), cx| {
        let [stored_key, stored] = &mut *scratch.borrow_mut();
        key_at(key, last, stored_key);
        cx.state.get(runs, stored_key)?.unwrap_or_default().clone_into(stored);
        cx.state.delete(runs, stored_key)?;
        let run = Run::of(stored)?;
        if cx.state.has_missed(ends, run.first - gap) {
            return cx.count(&partial, 1);
        }
        emit(key, [run.first, last + gap], run.sum, cx)
    });

    let scratch = RefCell::<Scratch>::default();
    let members = Members::none();
    exchange.on_change(move |change, cx| {
        let Scratch { keys: [from, before], sums: [sum, merged], neighbours } = &mut *scratch.borrow_mut();
        let part = Run::of(take_sized(&mut { change.row })?)?;
        // Only a sender that was taken for idle, or whose delay was raised, can be behind this.
        if cx.watermark().is_some_and(|time| sessions.is_late(part.first, time.max(cx.state.least_time(ends)))) {
            cx.late(late);
            return Ok(());
        }
        key_at(change.key, part.first - gap, from);
        key_at(change.key, i64::MAX, before);
        neighbours.load_range(runs, [from, before], MOST_NEIGHBOURS, cx)?;
        let mut whole = part;
        part.sum.clone_into(sum);
        for (stored_key, stored) in neighbours.iter() {
            let run = Run::of(stored)?;
            if run.first > part.last + gap {
                break;
            }
            merged.clear();
            fold.merge(run.sum, sum, &members, merged, cx)?;
            std::mem::swap(sum, merged);
            whole.first = whole.first.min(run.first);
            whole.last = whole.last.max(run.last);
            cx.state.delete(runs, stored_key)?;
            cx.state.delete(ends, (run.last, change.key))?;
        }
        key_at(change.key, whole.last, from);
        merged.clear();
        Run { sum, ..whole }.put(merged);
        cx.state.put(runs, from, merged)?;
        cx.state.put(ends, (whole.last, change.key), ())
    });
    Groups { exchange, spans: Some(Spans::Sessions(sessions)) }
}
