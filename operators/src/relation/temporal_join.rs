//! Joins each row with the version that a table had at the row's time.

use std::cell::RefCell;
use std::time::Duration;

use grete_task::codec::Unit;
use grete_task::{At, Clock, Context, KeyedBy, Result, Store};

use super::layout::{Entries, Stored};
use super::timeline::{Timeline, is_marked, key_at, row_of};
use super::{Change, Exchange, JoinKind, Operator, Pairing, Side, Timing};

/// Stands under a key and its time inverted, so that a scan finds the newest first. A deletion is not marked.
#[derive(Clone, Copy)]
struct Versions(Store<Stored, Stored>);

impl Versions {
    fn load(self, key: &[u8], up_to: i64, most: usize, into: &mut Entries, cx: &mut Context) -> Result<()> {
        let [mut from, mut before] = [Vec::new(), Vec::new()];
        key_at(key, !up_to, &mut from);
        key_at(key, i64::MAX, &mut before);
        into.load_range(self.0, [&from, &before], most, cx)
    }
}

/// Each right change is a new version of its key, or with a negative weight the key's deletion, and is never late.
/// Each left change waits until the stream time is further past it than both delays, and keeps its weight.
pub fn temporal_join(operator: &Operator, kind: JoinKind, delays: [i64; 2], pairing: impl Pairing) -> Exchange {
    let exchange = Exchange::new(operator, Some(Timing { clock: Clock::Event, delays: [delays[0], i64::MAX] }));
    let stage = exchange.stage();
    let wait = delays[0].max(delays[1]) + 1;
    let waiting = Timeline::new(operator, stage, "-left", Clock::Event, wait);
    let versions = Versions(stage.store(&format!("{}-right", operator.name)));
    let settled: Store<At<Stored>, Unit> = stage.timed_store(
        &format!("{}-settled", operator.name),
        Clock::Event,
        Duration::from_millis(wait as u64 + 1),
        "versions",
    );
    stage.keyed_by(KeyedBy::FirstOfPair, versions.0);
    stage.keyed_by(KeyedBy::Key, settled);

    let found = RefCell::new(Entries::default());
    waiting.on_due(stage, move |waiting, key, time, rows, cx| {
        let found = &mut *found.borrow_mut();
        versions.load(key, time, 1, found, cx)?;
        let version = found.iter().next().filter(|(_, value)| is_marked(value)).map(|(_, value)| row_of(value));
        waiting.load(key, time..=time, usize::MAX, rows, cx)?;
        for (_, value) in rows.iter() {
            let left = row_of(value);
            let weight = if is_marked(value) { 1 } else { -1 };
            match version {
                Some(right) if pairing.matches(left, right)? => pairing.emit(Some(left), Some(right), weight, cx)?,
                _ if kind.gives_alone(Side::Left, false) => pairing.emit(Some(left), None, weight, cx)?,
                _ => {}
            }
        }
        rows.delete(waiting.rows, cx)
    });

    // Once no row can be older than a version, those before it are of no use, nor is it if it is a deletion.
    let found = RefCell::new(Entries::default());
    stage.on_due(settled, move |(time, key), (), cx| {
        let found = &mut *found.borrow_mut();
        versions.load(key, time, usize::MAX, found, cx)?;
        let kept = found.iter().next().is_some_and(|(_, value)| is_marked(value));
        found.iter().skip(kept.into()).try_for_each(|(stored_key, _)| cx.state.delete(versions.0, stored_key))
    });

    let late = exchange.late_counter(stage);
    exchange.on_change(move |change, cx| {
        if change.side == Side::Left {
            if waiting.was_due(change.time, cx) {
                cx.late(late);
                return Ok(());
            }
            return waiting.push(&Change { weight: change.weight.abs(), ..change }, change.weight > 0, cx);
        }
        let mut stored_key = Vec::new();
        key_at(change.key, !change.time, &mut stored_key);
        cx.state.put(versions.0, &stored_key, &[&[u8::from(change.weight > 0)], change.row].concat())?;
        cx.state.put(settled, (change.time, change.key), ())
    });
    exchange
}
