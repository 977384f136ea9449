//! Operators that look at one record at a time.

use grete_task::codec::Codec;
use grete_task::{Context, Headers, Result};

use crate::Stream;
use crate::frame::Frame;
use crate::stream::{Outlet, Partitioning};

/// Where a [`flat_map`](Stream::flat_map) sends its records, which get the timestamp and headers of the one at hand.
pub struct Emit<'a, 'c, K: Codec, V: Codec> {
    /// The task's stores, clocks and config.
    pub cx: &'a mut Context<'c>,
    outlet: &'a Outlet<K, V>,
    frame: Frame<'a>,
}

impl<K: Codec, V: Codec> Emit<'_, '_, K, V> {
    /// Sends a record on.
    #[inline]
    pub fn send(&mut self, key: K::View<'_>, value: V::View<'_>) -> Result<()> {
        self.outlet.emit(&key, &value, &self.frame, self.cx)
    }

    /// The time of the record at hand.
    pub fn timestamp(&self) -> i64 {
        self.frame.timestamp
    }

    /// Its headers.
    pub fn headers(&self) -> Headers<'_> {
        self.frame.headers
    }
}

impl<K: Codec, V: Codec> Stream<K, V> {
    /// Keeps the records that pass a test.
    #[doc(alias("filter_not"))]
    pub fn filter(&self, keep: impl Fn(&K::View<'_>, &V::View<'_>) -> bool + 'static) -> Self {
        self.then(move |key, value, frame, cx, next: &Outlet<K, V>| match keep(key, value) {
            true => next.emit(key, value, frame, cx),
            false => Ok(()),
        })
    }

    /// Shows each record to a closure, and passes it on. After a crash, the closure may see a record again.
    pub fn peek(&self, look: impl Fn(&K::View<'_>, &V::View<'_>) + 'static) -> Self {
        self.filter(move |key, value| {
            look(key, value);
            true
        })
    }

    /// Splits the records into those that pass a test and the others.
    #[doc(alias("split"))]
    pub fn branch(&self, test: impl Fn(&K::View<'_>, &V::View<'_>) -> bool + 'static) -> (Self, Self) {
        let (passed, failed): (Self, Self) = (self.follower(), self.follower());
        let outlets = [failed.outlet.clone(), passed.outlet.clone()];
        self.consume(move |key, value, frame, cx| outlets[usize::from(test(key, value))].emit(key, value, frame, cx));
        (passed, failed)
    }

    /// Replaces each value. Name the new codec: `map::<U64>(|_, text| text.len() as u64)`.
    ///
    /// `Utf8` is for text that the record has. For new text, use `map::<String>(|_, text| text.to_uppercase())`.
    #[doc(alias("map_values"))]
    pub fn map<V2: Codec>(
        &self,
        map: impl for<'r> Fn(&'r K::View<'_>, &'r V::View<'_>) -> V2::View<'r> + 'static,
    ) -> Stream<K, V2> {
        self.filter_map(move |key, value| Some(map(key, value)))
    }

    /// Replaces each value, or drops the record.
    pub fn filter_map<V2: Codec>(
        &self,
        map: impl for<'r> Fn(&'r K::View<'_>, &'r V::View<'_>) -> Option<V2::View<'r>> + 'static,
    ) -> Stream<K, V2> {
        self.then(move |key, value, frame, cx, next: &Outlet<K, V2>| {
            map(key, value).map_or(Ok(()), |value| next.emit(key, &value, frame, cx))
        })
    }

    /// Replaces each key. Name the new codec: `key_by::<Utf8>(|_, click| &click.user)`.
    ///
    /// A key that is built, as with `format!`, needs `key_by::<String>`.
    #[doc(alias("select_key", "group_by"))]
    pub fn key_by<K2: Codec>(
        &self,
        key_of: impl for<'r> Fn(&'r K::View<'_>, &'r V::View<'_>) -> K2::View<'r> + 'static,
    ) -> Stream<K2, V> {
        self.then(move |key, value, frame, cx, next: &Outlet<K2, V>| next.emit(&key_of(key, value), value, frame, cx))
            .placed(Partitioning::Rekeyed)
    }

    /// Turns each record into any number of others, or fails on it.
    #[doc(alias("flat_map_values", "process", "process_values", "transform"))]
    pub fn flat_map<K2: Codec, V2: Codec>(
        &self,
        expand: impl Fn(&K::View<'_>, &V::View<'_>, &mut Emit<K2, V2>) -> Result<()> + 'static,
    ) -> Stream<K2, V2> {
        self.then(move |key, value, frame, cx, outlet| expand(key, value, &mut Emit { cx, outlet, frame: *frame }))
            .placed(Partitioning::Rekeyed)
    }
}
