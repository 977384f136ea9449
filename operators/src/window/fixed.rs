//! Tumbling and hopping windows. Each open window of a key is one entry, and one timer that closes it.

use std::rc::Rc;

use grete_task::Store;
use grete_task::codec::{Codec, Owned};

use super::{Operator, Window, Windowed};
use crate::Stream;
use crate::keys::{Bytes, KeyBytes};

pub(super) fn attach<K: Codec, V: Codec, A: Owned>(
    stream: &Stream<K, V>,
    name: &str,
    operator: Rc<Operator<K, V, A>>,
    (size, step): (i64, i64),
    add: impl Fn(Option<A::Value>, &V::View<'_>) -> A::Value + 'static,
) {
    let sums: Store<Windowed<Bytes<K>>, A> = stream.stage.store(name);
    let (keys, closer) = (KeyBytes::default(), operator.clone());
    let timers = operator.timers;

    stream.consume(move |key, value, frame, cx| {
        let (time, stream_time) = operator.times(frame, cx)?;
        let is_late = keys.with::<K, _>(key, |key| {
            let starts = std::iter::successors(Some(time - time.rem_euclid(step)), |start| Some(start - step));
            for window in starts.map(|start| Window { start, end: start + size }).take_while(|window| time < window.end)
            {
                if stream_time >= window.end + operator.linger {
                    return Ok(true);
                }
                let mut is_new = false;
                let sum = cx.state.replace(sums, (window, key), |sum| {
                    is_new = sum.is_none();
                    Ok(add(sum, value))
                })?;
                if is_new {
                    cx.state.set_timer(timers, (window, key), window.end + operator.linger)?;
                }
                if operator.windows.early {
                    operator.send(window, key, &sum, time, cx)?;
                }
            }
            Ok(false)
        })?;
        if is_late { operator.send_late(key, value, frame, cx) } else { Ok(()) }
    });

    stream.stage.on_timer(timers, move |(window, key), _, cx| {
        let sum = cx.state.get(sums, (window, key))?.filter(|_| !closer.windows.early);
        cx.state.delete(sums, (window, key))?;
        sum.map_or(Ok(()), |sum| closer.send(window, key, &sum, window.end - 1, cx))
    });
}
