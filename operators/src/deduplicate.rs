//! Drops records whose key was seen lately.

use std::time::Duration;

use grete_task::codec::{Codec, I64};
use grete_task::{Clock, Store, Timers};

use crate::keys::{Bytes, KeyBytes};
use crate::stream::Outlet;
use crate::{Stream, millis};

impl<K: Codec, V: Codec> Stream<K, V> {
    /// Passes a key's first record, and drops those that follow it within a span of event time.
    pub fn deduplicate(&self, name: &str, within: Duration) -> Self {
        let stream = self.keyed(name);
        let (within, delay, keys) = (millis(within), stream.delay, KeyBytes::default());
        let ends: Store<Bytes<K>, I64> = stream.stage.store(name);
        let timers: Timers<Bytes<K>> = stream.stage.timers(&format!("{name}-timers"), Clock::Event);
        stream.stage.on_timer(timers, move |key, time, cx| match cx.state.get(ends, key)? {
            Some(end) if end.saturating_add(delay) <= time => cx.state.delete(ends, key),
            _ => Ok(()),
        });
        stream.then(move |key, value, frame, cx, next: &Outlet<K, V>| {
            let is_new = keys.with::<K, _>(key, |key| {
                if cx.state.get(ends, key)?.is_some_and(|end| frame.timestamp < end) {
                    return Ok(false);
                }
                // A record far behind its stream is remembered from now on, or its twin would find it forgotten.
                let end = frame.timestamp.saturating_add(within);
                let forget_at = frame.timestamp.saturating_add(delay).max(cx.stream_time()).saturating_add(within);
                cx.state.put(ends, key, end)?;
                cx.state.set_timer(timers, key, forget_at).map(|()| true)
            })?;
            if is_new { next.emit(key, value, frame, cx) } else { Ok(()) }
        })
    }
}
