//! Drops records whose key was seen lately.

use std::time::Duration;

use grete_task::codec::{Codec, I64, Unit};
use grete_task::{Clock, Context, KeyedBy, Result, Store, Timers};

use crate::keys::{BY_KEY_AT, Bytes, KeyBytes, key_at};
use crate::stream::Outlet;
use crate::{Stream, millis};

/// The records that were passed, each by the end of its span.
struct Passed<K> {
    /// Under each key, the latest end. A record that is in order needs no other.
    latest: Store<Bytes<K>, I64>,
    /// Under a key and an end, those that are not the latest.
    earlier: Store<Bytes<K>, Unit>,
    latest_timers: Timers<Bytes<K>>,
    earlier_timers: Timers<Bytes<K>>,
    within: i64,
    delay: i64,
}

impl<K: Codec> Passed<K> {
    /// Remembers a record, unless it is the twin of one that was passed. Says whether it is new.
    fn admit(&self, key: &[u8], time: i64, cx: &mut Context) -> Result<bool> {
        let end = time + self.within;
        let latest = cx.state.get(self.latest, key)?;
        if latest.is_some_and(|latest| latest.abs_diff(end) < self.within as u64) {
            return Ok(false);
        }
        let is_behind = latest.map_or(time < cx.stream_time(), |latest| end < latest);
        if is_behind && self.has_earlier_twin(key, end, cx)? {
            return Ok(false);
        }
        match latest {
            Some(latest) if end < latest => return self.remember_earlier(key, end, cx).map(|()| true),
            Some(latest) if latest + self.delay > cx.stream_time() => self.remember_earlier(key, latest, cx)?,
            _ => {}
        }
        cx.state.put(self.latest, key, end)?;
        cx.state.set_timer(self.latest_timers, key, self.forget_at(end, cx)).map(|()| true)
    }

    fn has_earlier_twin(&self, key: &[u8], end: i64, cx: &mut Context) -> Result<bool> {
        let (from, to) = (key_at(key, end - self.within + 1), key_at(key, end + self.within));
        Ok(cx.state.range(self.earlier, &from[..]..&to[..])?.next().transpose()?.is_some())
    }

    fn remember_earlier(&self, key: &[u8], end: i64, cx: &mut Context) -> Result<()> {
        let entry = key_at(key, end);
        cx.state.put(self.earlier, &entry, ())?;
        cx.state.set_timer(self.earlier_timers, &entry, self.forget_at(end, cx))
    }

    /// A record far behind its stream is remembered from now on, or its twin would find it forgotten.
    fn forget_at(&self, end: i64, cx: &Context) -> i64 {
        (end + self.delay).max(cx.stream_time().saturating_add(self.within))
    }
}

impl<K: Codec, V: Codec> Stream<K, V> {
    /// Passes a key's first record, and drops those that come later and are less than a span of event time from it.
    pub fn deduplicate(&self, name: &str, within: Duration) -> Self {
        let stream = self.each_change().keyed(name);
        stream.needs_time();
        let stage = &stream.stage;
        let passed = Passed::<K> {
            latest: stage.keyed_by(KeyedBy::Key, stage.store(name)),
            earlier: stage.keyed_by(BY_KEY_AT, stage.store(&format!("{name}-earlier"))),
            latest_timers: stage.keyed_by(KeyedBy::Key, stage.timers(&format!("{name}-timers"), Clock::Event)),
            earlier_timers: stage.keyed_by(BY_KEY_AT, stage.timers(&format!("{name}-earlier-timers"), Clock::Event)),
            within: millis(within),
            delay: stream.delay,
        };
        let Passed { latest, earlier, delay, .. } = passed;
        stage.on_timer(passed.latest_timers, move |key, time, cx| match cx.state.get(latest, key)? {
            Some(end) if end.saturating_add(delay) <= time => cx.state.delete(latest, key),
            _ => Ok(()),
        });
        stage.on_timer(passed.earlier_timers, move |entry, _, cx| cx.state.delete(earlier, entry));
        let keys = KeyBytes::default();
        stream.then(move |key, value, frame, cx, next: &Outlet<K, V>| {
            let time = frame.event_time()?;
            let is_new = keys.with::<K, _>(key, |key| passed.admit(key, time, cx))?;
            if is_new { next.emit(key, value, frame, cx) } else { Ok(()) }
        })
    }
}
