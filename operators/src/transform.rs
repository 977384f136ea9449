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
    pub fn filter(&self, keep: impl Fn(&K::View<'_>, &V::View<'_>) -> bool + 'static) -> Self {
        self.then(move |key, value, frame, cx, next: &Outlet<K, V>| match keep(key, value) {
            true => next.emit(key, value, frame, cx),
            false => Ok(()),
        })
    }

    /// Splits the records into those that pass a test and the others.
    pub fn branch(&self, test: impl Fn(&K::View<'_>, &V::View<'_>) -> bool + 'static) -> (Self, Self) {
        let (passed, failed): (Self, Self) = (self.follower(), self.follower());
        let outlets = [failed.outlet.clone(), passed.outlet.clone()];
        self.consume(move |key, value, frame, cx| outlets[usize::from(test(key, value))].emit(key, value, frame, cx));
        (passed, failed)
    }

    /// Replaces each value. Name the new codec: `map::<U64>(|_, text| text.len() as u64)`.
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
    pub fn key_by<K2: Codec>(
        &self,
        key_of: impl for<'r> Fn(&'r K::View<'_>, &'r V::View<'_>) -> K2::View<'r> + 'static,
    ) -> Stream<K2, V> {
        self.then(move |key, value, frame, cx, next: &Outlet<K2, V>| next.emit(&key_of(key, value), value, frame, cx))
            .placed(Partitioning::Scattered)
    }

    /// Turns each record into any number of others, or fails on it.
    pub fn flat_map<K2: Codec, V2: Codec>(
        &self,
        expand: impl Fn(&K::View<'_>, &V::View<'_>, &mut Emit<K2, V2>) -> Result<()> + 'static,
    ) -> Stream<K2, V2> {
        self.then(move |key, value, frame, cx, outlet| expand(key, value, &mut Emit { cx, outlet, frame: *frame }))
            .placed(Partitioning::Scattered)
    }
}
