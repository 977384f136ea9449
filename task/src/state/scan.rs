//! Ordered scans of a store.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use grete_connector::store::KeyRange;
use grete_core::Result;

use super::cache::Entries;
use super::index::{Key, Span};
use super::{Kind, State, Store, decode, expiry, shelf_at};
use crate::codec::Codec;

impl State {
    /// The entries whose keys lie in a range, in the order of the keys' bytes. Negative numbers so come last.
    pub fn range<'k, K: Codec, V: Codec>(
        &mut self,
        store: Store<K, V>,
        range: impl RangeBounds<K::View<'k>>,
    ) -> Result<Scan<'_, K, V>> {
        let mut encode = |bound: Bound<&K::View<'k>>| {
            self.key.clear();
            if let Bound::Included(key) | Bound::Excluded(key) = bound {
                K::encode(key, &mut self.key)?;
            }
            Result::<_>::Ok(bound.map(|_| Key::new(&self.key)))
        };
        let span = Span(encode(range.start_bound())?, encode(range.end_bound())?);
        self.scan_span(store, span)
    }

    /// The entries whose encoded keys start with these bytes, in order.
    pub fn prefix<K: Codec, V: Codec>(
        &mut self,
        store: Store<K, V>,
        prefix: impl AsRef<[u8]>,
    ) -> Result<Scan<'_, K, V>> {
        let prefix = prefix.as_ref();
        let end = Key::after_all(prefix).map_or(Bound::Unbounded, Bound::Excluded);
        self.scan_span(store, Span(Bound::Included(Key::new(prefix)), end))
    }

    pub(crate) fn scan<K, V>(&mut self, store: Store<K, V>, range: KeyRange) -> Result<Scan<'_, K, V>> {
        self.scan_span(store, Span::of(&range))
    }

    #[inline]
    fn scan_span<K, V>(&mut self, store: Store<K, V>, span: Span) -> Result<Scan<'_, K, V>> {
        let shelf = shelf_at(&mut self.shelves, store.index)?;
        if let Bound::Included(key) | Bound::Excluded(key) = &span.0 {
            // One byte more, for the key just after the longest.
            shelf.check_key(key.bytes().get(1..).unwrap_or_default())?;
        }
        if let Bound::Included(key) | Bound::Excluded(key) = &span.1 {
            shelf.check_key(key.bytes())?;
        }
        Ok(Scan { kind: shelf.kind, now: self.now, entries: shelf.cache.range(span), codecs: PhantomData })
    }
}

/// An iterator over part of a store.
pub struct Scan<'a, K, V> {
    entries: Entries<'a>,
    kind: Kind,
    now: i64,
    codecs: PhantomData<fn() -> (K, V)>,
}

impl<'a, K, V> Iterator for Scan<'a, K, V> {
    type Item = Result<Entry<'a, K, V>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.entries.find_map(|entry| {
            let live = entry.map(|(key, stored)| {
                let value_start = stored.len() - expiry::live(self.kind, Some(&stored), self.now)?.len();
                Some(Entry { key, stored, value_start, codecs: PhantomData })
            });
            live.transpose()
        })
    }
}

/// A key and its value, decoded on demand.
pub struct Entry<'a, K, V> {
    key: Cow<'a, [u8]>,
    stored: Cow<'a, [u8]>,
    value_start: usize,
    codecs: PhantomData<fn() -> (K, V)>,
}

impl<K: Codec, V: Codec> Entry<'_, K, V> {
    /// The key.
    pub fn key(&self) -> Result<K::View<'_>> {
        decode::<K>(&self.key, "stored key")
    }

    /// The value.
    pub fn value(&self) -> Result<V::View<'_>> {
        decode::<V>(&self.stored[self.value_start..], "stored value")
    }

    /// A copy that does not borrow the store, which can then be changed.
    pub fn into_owned(self) -> Entry<'static, K, V> {
        let Self { key, stored, value_start, codecs } = self;
        Entry { key: key.into_owned().into(), stored: stored.into_owned().into(), value_start, codecs }
    }

    pub(crate) fn raw_key(&self) -> &[u8] {
        &self.key
    }

    pub(crate) fn bytes(&self) -> usize {
        self.key.len() + self.stored.len()
    }
}
