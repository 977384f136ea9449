//! Operators that call services.

use std::rc::Rc;
use std::time::Duration;

use grete_task::codec::{Codec, Owned, Unit};
use grete_task::{Context, Result, Store};

use crate::keys::{Bytes, KeyBytes, Parked};
use crate::matches::Matches;
use crate::stream::Outlet;
use crate::{Lookup, Stream};

impl<K: Codec, V: Codec> Stream<K, V> {
    /// Replaces each value with the result of a [call](grete_task::Context::call), keeping the records' order.
    ///
    /// A call begins only when the earlier ones for its key are over. Calls for other keys, or for none, overlap.
    pub fn map_async<V2: Owned, F: Future<Output = Result<V2::Value>> + 'static>(
        &self,
        call: impl Fn(&K::View<'_>, &V::View<'_>) -> F + 'static,
    ) -> Stream<K, V2> {
        self.map_by_calls(size_of::<K::View<'_>>() > 0, call)
    }

    /// Like [`map_async`](Self::map_async), but calls for the same key overlap too. That suits calls that only read.
    pub fn map_async_overlapping<V2: Owned, F: Future<Output = Result<V2::Value>> + 'static>(
        &self,
        call: impl Fn(&K::View<'_>, &V::View<'_>) -> F + 'static,
    ) -> Stream<K, V2> {
        self.map_by_calls(false, call)
    }

    fn map_by_calls<V2: Owned, F: Future<Output = Result<V2::Value>> + 'static>(
        &self,
        is_ordered_by_key: bool,
        call: impl Fn(&K::View<'_>, &V::View<'_>) -> F + 'static,
    ) -> Stream<K, V2> {
        let keys = KeyBytes::default();
        let replies = self.then(move |key, value, frame, cx, next: &Outlet<K, V2>| {
            let (parked, next) = (Parked::<K, Unit>::new(key, &(), frame)?, next.clone());
            let then = move |reply: Result<V2::Value>, cx: &mut Context| {
                let (key, (), frame) = parked.open()?;
                next.emit(&key, &reply?, &frame, cx)
            };
            if !is_ordered_by_key || K::is_null(key) {
                cx.call(call(key, value), then);
                return Ok(());
            }
            keys.with::<K, _>(key, |bytes| {
                cx.call_in_order(bytes, call(key, value), then);
                Ok(())
            })
        });
        Stream { merged_by_time: false, ..replies }
    }

    /// Looks each key up in a remote table, keeping the records' order. Answers, also that a key is missing, are
    /// cached in a store for a span of wall-clock time.
    pub fn lookup<R: Owned, F: Future<Output = Result<Option<R::Value>>> + 'static>(
        &self,
        name: &str,
        cache_for: Duration,
        fetch: impl Fn(&K::View<'_>) -> F + 'static,
    ) -> Lookup<K, V, R> {
        let cache: Store<Bytes<K>, (Option<R>, Unit)> = self.stage.expiring_store(name, cache_for);
        self.stage.keyed_by(grete_task::KeyedBy::Cache, cache);
        let (matches, keys) = (Matches::<K, V, R>::default(), Rc::new(KeyBytes::default()));
        let lookup = Lookup::new(Stream { merged_by_time: false, ..self.follower() }, &matches);
        self.consume(move |key, value, frame, cx| {
            let cached = keys.with::<K, _>(key, |key| cx.state.get(cache, key))?.map(|(row, ())| row);
            if let Some(row) = cached.as_ref().filter(|_| !cx.is_calling()) {
                return matches.emit(key, Some(value), row.as_ref(), frame, cx);
            }
            // A cached row also waits its turn behind earlier calls.
            let (parked, matches, keys) = (Parked::<K, V>::new(key, value, frame)?, matches.clone(), keys.clone());
            let (is_fresh, row) = (cached.is_none(), cached.ok_or_else(|| fetch(key)));
            let row = async move {
                match row {
                    Ok(cached) => Ok(cached),
                    Err(call) => call.await,
                }
            };
            cx.call(row, move |row, cx| {
                let ((key, value, frame), row) = (parked.open()?, row?);
                matches.emit(&key, Some(&value), row.as_ref(), &frame, cx)?;
                if is_fresh { keys.with::<K, _>(&key, |key| cx.state.put(cache, key, (row, ()))) } else { Ok(()) }
            });
            Ok(())
        });
        lookup
    }
}
