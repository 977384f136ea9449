//! Joins a stream with a table: its newest rows, or its rows as of each record's time.

use std::time::Duration;

use grete_task::codec::Codec;
use grete_task::engine::TimeUse;
use grete_task::{At, Clock, Context, KeyedBy, Result, Store, Timers};

use super::{Lookup, Matches, together};
use crate::frame::Frame;
use crate::keys::{BY_KEY_AT, Bytes, KeyBytes, decode, key_at, pack, restore, split_key_at, unpack};
use crate::list_state::ListState;
use crate::stream::Outlet;
use crate::table::{Rows, row_of};
use crate::{Stream, Table, millis};

impl<K: Codec, L: Codec> Stream<K, L> {
    /// Gives each record its key's row, once the table has all changes up to the record's time.
    ///
    /// A partition of the table that has been read to its end holds nothing back.
    ///
    /// Where a side is repartitioned, records wait in a store for the watermark, lose their headers, and may see
    /// newer changes too.
    #[doc(alias("left_join"))]
    pub fn join_table<R: Codec>(&self, name: &str, table: &Table<K, R>) -> Lookup<K, L, R> {
        let (stream, changes) = together(name, self, &table.changes);
        changes.origins.iter().for_each(|id| stream.stage.job().read_as_table(id));
        stream.needs_time();
        let (rows, matches) = (Rows::keep(&changes, name), Matches::<K, L, R>::default());
        if stream.merged_by_time && changes.merged_by_time {
            stream.stage.merge_inputs_by_time();
            let lookup = Lookup::new(stream.follower(), &matches);
            stream.consume(move |key, value, frame, cx| rows.join(key, value, frame, &matches, cx));
            return lookup;
        }
        let place = Stream { delay: stream.delay.max(changes.delay), merged_by_time: false, ..stream.follower() };
        let lookup = Lookup::new(place, &matches);
        hold(&stream, name, changes.delay, matches, move |key, _, cx| rows.get_by_bytes(key, cx));
        lookup
    }

    /// Gives each record the row that its key had at the record's time. Results have no headers.
    ///
    /// A record or a change that is more than `grace` behind its own partition is late: it is kept as a dead
    /// letter, and counted as `NAME-late`.
    pub fn join_as_of<R: Codec>(&self, name: &str, table: &Table<K, R>, grace: Duration) -> Lookup<K, L, R> {
        let (stream, changes) = together(name, self, &table.changes);
        let (stage, matches) = (&stream.stage, Matches::<K, L, R>::default());
        let linger = millis(grace) + stream.delay.max(changes.delay);
        let late = stage.late_counter(name);
        let is_late = move |frame: &Frame, cx: &Context| cx.stream_time() > frame.timestamp.saturating_add(linger);
        stream.needs_time();
        changes.needs_time();

        // Times are stored inverted, so that a scan from a time finds the newest version up to it first.
        let versions: Store<Bytes<K>, Bytes<R>> = stage.keyed_by(BY_KEY_AT, stage.store(name));
        let settled: Timers<Bytes<K>> =
            stage.keyed_by(BY_KEY_AT, stage.timers(&format!("{name}-settled"), Clock::Event));
        let keys = KeyBytes::default();
        changes.consume(move |key, row, frame, cx| {
            if is_late(frame, cx) {
                return cx.late_as::<K, Option<R>>(late, (key, row), frame.timestamp);
            }
            let (version, mut packed) = (keys.with::<K, _>(key, |key| Ok(key_at(key, !frame.timestamp)))?, Vec::new());
            pack::<R>(row.as_ref(), &mut packed)?;
            cx.state.put(versions, &version, &packed)?;
            cx.state.set_timer(settled, &version, frame.timestamp.saturating_add(linger + 1))
        });
        // Once no record can be older than a version, those before it are of no use, nor is it if it is a deletion.
        stage.on_timer(settled, move |version, _, cx| {
            let mut useless = Vec::new();
            for entry in cx.state.range(versions, version..=&key_at(split_key_at(version)?.0, i64::MAX)[..])?.take(2) {
                let entry = entry?;
                if entry.key()? != version || unpack(entry.value()?).bytes.is_none() {
                    useless.push(entry.key()?.to_vec());
                }
            }
            useless.iter().try_for_each(|version| cx.state.delete(versions, version))
        });

        let lookup = Lookup::new(Stream { delay: linger + 1, merged_by_time: false, ..stream.follower() }, &matches);
        let in_time = stream.then(move |key, value, frame, cx, next: &Outlet<K, L>| match is_late(frame, cx) {
            true => cx.late_as::<K, L>(late, (key, value), frame.timestamp),
            false => next.emit(key, value, frame, cx),
        });
        hold(&in_time, name, linger + 1, matches, move |key, time, cx| {
            let newest =
                cx.state.range(versions, &key_at(key, !time)[..]..=&key_at(key, i64::MAX)[..])?.next().transpose()?;
            newest.map_or(Ok(None), |entry| Ok(unpack(entry.value()?).bytes.map(<[u8]>::to_vec)))
        });
        lookup
    }
}

/// Holds each record until the watermark is `wait` past it, then gives it the row that `find` has for its key and time.
fn hold<K: Codec, L: Codec, R: Codec>(
    stream: &Stream<K, L>,
    name: &str,
    wait: i64,
    matches: Matches<K, L, R>,
    find: impl Fn(&[u8], i64, &mut Context) -> Result<Option<Vec<u8>>> + 'static,
) {
    let (stage, keys) = (&stream.stage, KeyBytes::default());
    let waiting: ListState<K, L> = ListState::new(stage, &format!("{name}-waiting"));
    let timers: Timers<At<Bytes<K>>> = stage.timers(&format!("{name}-timers"), Clock::Event);
    stage.keyed_by(KeyedBy::Wrapped { front: size_of::<i64>(), back: 0 }, timers);
    stream.consume(move |key, value, frame, cx| {
        let mut packed = Vec::new();
        pack::<L>(Some(value), &mut packed)?;
        // A timer in the past would turn the stream time back for the operators that follow.
        // One for a wild time would hold its record for ever.
        let due = cx.out.at_most_now(frame.timestamp).saturating_add(wait).max(cx.out.at_most_now(cx.stream_time()));
        keys.with::<K, _>(key, |key| match waiting.push((frame.timestamp, key), &packed, cx)? {
            0 => cx.state.set_timer(timers, (frame.timestamp, key), due),
            _ => Ok(()),
        })
    });
    stage.on_timer(timers, move |list, _, cx| {
        let (time, key) = list;
        let row = find(key, time, cx)?;
        let (key, row) = (decode::<K>(key)?, row_of::<R>(&row)?);
        waiting.visit(list, cx, |_, packed, cx| {
            matches.emit(&key, Some(&restore::<L>(unpack(packed))?), row.as_ref(), &Frame::at(time), cx)
        })?;
        waiting.remove(list, cx)
    });
}
