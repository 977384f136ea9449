//! Session windows. Each open session is one entry, under its key and its end.
//!
//! A session's timer is not moved when the session grows. It fires early, and is then set again.

use std::rc::Rc;

use grete_task::codec::{Codec, I64, Owned};
use grete_task::{Context, Result, Store};

use super::{Operator, Window};
use crate::Stream;
use crate::keys::{Bytes, KeyBytes, key_at, split_key_at};

type Sessions<K, A> = Store<Bytes<K>, (I64, A)>;

/// A key's first session that ends at or after a time.
fn first_from<K: Codec, A: Owned>(
    sessions: Sessions<K, A>,
    key: &[u8],
    end: i64,
    cx: &mut Context,
) -> Result<Option<(Window, A::Value)>> {
    let Some(entry) =
        cx.state.range(sessions, &key_at(key, end)[..]..=&key_at(key, i64::MAX)[..])?.next().transpose()?
    else {
        return Ok(None);
    };
    let ((_, end), (start, sum)) = (split_key_at(entry.key()?)?, entry.value()?);
    Ok(Some((Window { start, end }, sum)))
}

pub(super) fn attach<K: Codec, V: Codec, A: Owned>(
    stream: &Stream<K, V>,
    name: &str,
    operator: Rc<Operator<K, V, A>>,
    gap: i64,
    add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
    merge: Rc<dyn Fn(A::Value, A::Value) -> A::Value>,
) {
    let sessions: Sessions<K, A> = stream.stage.store(name);
    let (keys, closer, timers) = (KeyBytes::default(), operator.clone(), operator.timers);

    stream.consume(move |key, value, frame, cx| {
        let (time, stream_time) = operator.times(frame, cx)?;
        if stream_time > time + operator.linger {
            return operator.send_late(key, value, frame, cx);
        }
        keys.with::<K, _>(key, |key| {
            let (mut window, mut sum, mut from) = (Window { start: time, end: time + gap }, None, time + 1);
            while let Some((other, part)) =
                first_from(sessions, key, from, cx)?.filter(|(other, _)| other.start < time + gap)
            {
                cx.state.delete(sessions, &key_at(key, other.end))?;
                (window.start, window.end) = (window.start.min(other.start), window.end.max(other.end));
                from = other.end + 1;
                sum = Some(sum.into_iter().fold(part, |part, sum| merge(sum, part)));
            }
            if sum.is_none() {
                cx.state.set_timer(timers, (window, key), window.end + operator.linger)?;
            }
            let sum = add(sum, value);
            if operator.windows.early {
                operator.send(window, key, &sum, time, cx)?;
            }
            cx.state.put(sessions, &key_at(key, window.end), (window.start, sum))
        })
    });

    stream.stage.on_timer(timers, move |(set_for, key), time, cx| {
        // The session that it was set for has only grown since, unless another timer has closed it.
        let Some((window, sum)) =
            first_from(sessions, key, set_for.end, cx)?.filter(|(now, _)| now.start <= set_for.start)
        else {
            return Ok(());
        };
        if window.end + closer.linger > time {
            return cx.state.set_timer(timers, (window, key), window.end + closer.linger);
        }
        cx.state.delete(sessions, &key_at(key, window.end))?;
        if closer.windows.early { Ok(()) } else { closer.send(window, key, &sum, window.end - 1, cx) }
    });
}
