//! Session windows.
//!
//! A key's newest session stands under the key, so a record that is in order needs no scan. Its timer is not moved
//! when it grows: it fires early, and is then set again. Older sessions stand under their key and end, each with a
//! timer for that end. Timers for sessions that are gone do nothing.

use std::rc::Rc;

use grete_task::codec::{Codec, Owned};
use grete_task::{Context, KeyedBy, Result, Store, Timers};

use super::{Operator, Window};
use crate::Stream;
use crate::aggregate::{Merge, merged};
use crate::keys::{BY_KEY_AT, Bytes, KeyBytes, Tagged, key_at, split_key_at};

/// A session's start, its end, a time by which its key's older sessions have all ended, and its sum.
type Newest<A> = Tagged<Tagged<Tagged<A>>>;

struct Sessions<K: Codec, V: Codec, A: Owned> {
    newest: Store<Bytes<K>, Newest<A>>,
    /// Each with its start.
    older: Store<Bytes<K>, Tagged<A>>,
    ends: Timers<Bytes<K>>,
    gap: i64,
    merge: Merge<A::Value>,
    operator: Rc<Operator<K, V, A>>,
}

impl<K: Codec, V: Codec, A: Owned> Sessions<K, V, A> {
    fn add(
        &self,
        key: &[u8],
        time: i64,
        cx: &mut Context,
        add: impl FnOnce(Option<A::Value>) -> A::Value,
    ) -> Result<()> {
        let (mut window, mut sum) = (Window { start: time, end: time + self.gap }, None);
        let Some((start, (end, (older_end, newest_sum)))) = cx.state.get(self.newest, key)? else {
            self.set_timer(key, window, cx)?;
            return self.put_newest(key, (window, i64::MIN), self.report(key, (window, time), add(None), cx)?, cx);
        };
        let newest = Window { start, end };
        if time >= newest.end {
            self.put_older(key, newest, newest_sum, cx)?;
            self.set_timer(key, window, cx)?;
            return self.put_newest(key, (window, end), self.report(key, (window, time), add(None), cx)?, cx);
        }
        if time < older_end {
            (window, sum) = self.take_older_around(key, window, cx)?;
        }
        if newest.start < time + self.gap {
            let (window, sum) = (window.cover(newest), merged(sum, newest_sum, &*self.merge));
            return self.put_newest(
                key,
                (window, older_end),
                self.report(key, (window, time), add(Some(sum)), cx)?,
                cx,
            );
        }
        self.put_older(key, window, self.report(key, (window, time), add(sum), cx)?, cx)?;
        self.put_newest(key, (newest, older_end.max(window.end)), newest_sum, cx)
    }

    /// Removes the older sessions that a record's window overlaps, and gives the window that covers them, and their sum.
    fn take_older_around(&self, key: &[u8], own: Window, cx: &mut Context) -> Result<(Window, Option<A::Value>)> {
        let (mut window, mut sum, mut ends) = (own, None, Vec::new());
        for entry in cx.state.range(self.older, &key_at(key, own.start + 1)[..]..=&key_at(key, i64::MAX)[..])? {
            let entry = entry?;
            let ((_, end), (start, part)) = (split_key_at(entry.key()?)?, entry.value()?);
            if start >= own.end {
                break;
            }
            (window, sum) = (window.cover(Window { start, end }), Some(merged(sum, part, &*self.merge)));
            ends.push(end);
        }
        ends.into_iter().try_for_each(|end| cx.state.delete(self.older, &key_at(key, end)))?;
        Ok((window, sum))
    }

    /// Sends an early result, if those are wanted.
    fn report(&self, key: &[u8], (window, time): (Window, i64), sum: A::Value, cx: &mut Context) -> Result<A::Value> {
        if self.operator.windows.early {
            self.operator.send(self.ends, (window, key), &sum, time, cx)?;
        }
        Ok(sum)
    }

    fn put_newest(
        &self,
        key: &[u8],
        (window, older_end): (Window, i64),
        sum: A::Value,
        cx: &mut Context,
    ) -> Result<()> {
        cx.state.put(self.newest, key, (window.start, (window.end, (older_end, sum))))
    }

    fn put_older(&self, key: &[u8], window: Window, sum: A::Value, cx: &mut Context) -> Result<()> {
        cx.state.put(self.older, &key_at(key, window.end), (window.start, sum))?;
        self.set_timer(key, window, cx)
    }

    fn set_timer(&self, key: &[u8], window: Window, cx: &mut Context) -> Result<()> {
        cx.state.set_timer(self.ends, key, window.end)
    }

    fn close(&self, key: &[u8], set_for: i64, cx: &mut Context) -> Result<()> {
        // Older sessions end before the newest starts, so none is left without it.
        let Some((start, (end, (_, sum)))) = cx.state.get(self.newest, key)? else { return Ok(()) };
        let (window, sum) = if set_for >= end {
            cx.state.delete(self.newest, key)?;
            (Window { start, end }, sum)
        } else if set_for > start {
            return self.set_timer(key, Window { start, end }, cx);
        } else {
            let older = key_at(key, set_for);
            let Some((start, sum)) = cx.state.get(self.older, &older)? else { return Ok(()) };
            cx.state.delete(self.older, &older)?;
            (Window { start, end: set_for }, sum)
        };
        if self.operator.windows.early {
            Ok(())
        } else {
            self.operator.send(self.ends, (window, key), &sum, window.end - 1, cx)
        }
    }
}

impl Window {
    fn cover(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

pub(super) fn attach<K: Codec, V: Codec, A: Owned>(
    stream: &Stream<K, V>,
    name: &str,
    operator: Rc<Operator<K, V, A>>,
    gap: i64,
    add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
    merge: Merge<A::Value>,
) {
    let newest = stream.stage.keyed_by(KeyedBy::Key, stream.stage.store_with_layout(name, "sessions"));
    let older = stream.stage.keyed_by(BY_KEY_AT, stream.stage.store(&format!("{name}-older")));
    let ends = operator.windows.closing_store(stream, &format!("{name}-timers"), "ends of sessions");
    let sessions = Rc::new(Sessions { newest, older, ends, gap, merge, operator: operator.clone() });
    let (closer, keys) = (sessions.clone(), KeyBytes::default());
    stream.stage.on_timer(ends, move |key, end, cx| closer.close(key, end, cx));
    stream.consume(move |key, value, frame, cx| {
        let (time, stream_time) = operator.times(frame, cx)?;
        if stream_time.max(cx.state.least_time(ends)) > time + operator.linger {
            return operator.send_late(key, value, frame, cx);
        }
        keys.with::<K, _>(key, |key| sessions.add(key, time, cx, |sum| add(sum, value)))
    });
}
