//! A task's key-value stores and timers.

mod cache;
mod disk;
mod expiry;
mod index;
pub(crate) mod query;
mod scan;
mod slice;
mod slot;
mod timer_queue;
mod timers;
mod warming;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use grete_core::batch::RawRecord;
use grete_core::{Error, ErrorKind, Result};

use crate::codec::{Codec, Field, Owned, encoded};
use crate::outputs::check_size;
use crate::record::undecodable;
pub use cache::Cache;
pub use disk::Disk;
pub(crate) use expiry::EXPIRING;
pub use expiry::{Sweeping, stored_prefix_bytes};
pub use scan::{Entry, Scan};
pub use slice::Slice;
pub use timers::{At, Clock, DueTimers, Timer, Timers};

/// The longest key that a store takes.
const MAX_KEY_BYTES: usize = 65_000;
/// How much the stores may grow before the container gets to look at its budget.
pub(crate) const GROWTH_STRIDE: usize = 1 << 20;

/// A key-value store, of which each task has its own. Get one from [`Stage::store`](crate::Stage::store).
pub struct Store<K, V> {
    pub(crate) index: usize,
    pub(crate) codecs: PhantomData<fn() -> (K, V)>,
}

impl<K, V> Copy for Store<K, V> {}

impl<K, V> Clone for Store<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

/// What kind of store a stage declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain,
    Expiring(Duration),
    /// Its entries come due so many milliseconds after the time in their keys.
    Timed {
        clock: Clock,
        delay: i64,
    },
    /// Has no changelog, and is emptied before each commit.
    Buffer,
}

/// What a task reaches its stores and timers through, as `cx.state`.
///
/// Keys take at most 65,000 bytes, and a key with its value must fit a record of the changelog.
#[derive(Default)]
pub struct State {
    /// By the index in a handle. Other stages' stores are `None`.
    shelves: Vec<Option<Shelf>>,
    key: Vec<u8>,
    value: Vec<u8>,
    rewritten: Vec<u8>,
    /// The key and value of the timer that is firing.
    pub(crate) firing: Vec<u8>,
    pub(crate) now: i64,
    pub(crate) effects: Effects,
    /// How many more records have had their keys' entries fetched.
    warm_records: usize,
}

/// What the container must learn of reads and writes.
#[derive(Default)]
pub(crate) struct Effects {
    undo: Option<UndoLog>,
    /// About how many bytes the caches have taken in since the task's turn began.
    grown: usize,
    /// When the soonest event timer that the callback at hand has set is due.
    pub soonest_set: i64,
}

/// While a record may still be undone: the store, key and earlier value of each write.
type UndoLog = Vec<(usize, Vec<u8>, Option<Vec<u8>>)>;

struct Shelf {
    name: String,
    kind: Kind,
    cache: Cache,
    max_batch_bytes: usize,
    sweep: expiry::Sweep,
    missed_until: Option<i64>,
    closed_until: Option<i64>,
}

#[inline(always)]
fn shelf_at(shelves: &mut [Option<Shelf>], index: usize) -> Result<&mut Shelf> {
    shelves.get_mut(index).and_then(Option::as_mut).ok_or_else(|| {
        Error::config("the task used a store of another stage")
            .remedy("declare each store in the stage that uses it")
            .plain()
    })
}

/// Stores have no null, but a codec with nothing to say needs none.
#[inline(always)]
fn not_null<C: Codec>(bytes: Option<&[u8]>) -> Result<&[u8]> {
    bytes
        .or((size_of::<C::View<'_>>() == 0).then_some(&[]))
        .ok_or_else(|| Error::permanent("a store cannot hold null").plain())
}

#[inline(always)]
pub(crate) fn decode<'a, C: Codec>(bytes: &'a [u8], what: &str) -> Result<C::View<'a>> {
    decode_stored::<C>(Field::of(bytes), what)
}

/// Decodes what was kept in a store. If that fails the job's code has changed, and the record at hand is not at fault.
#[inline(always)]
pub fn decode_stored<'a, C: Codec>(field: Field<'a>, what: &str) -> Result<C::View<'a>> {
    #[cold]
    fn unreadable<C: Codec>(what: &str, error: Error) -> Error {
        let kind = if error.kind() == ErrorKind::Unavailable { ErrorKind::Unavailable } else { ErrorKind::Config };
        undecodable::<C>(what, error).with_kind(kind).remedy(
            "the state was written with another type: give a new field #[serde(default)], or go back to the old type; \
             or rename the store or operator, and give the old one up with --drop",
        )
    }
    C::decode(field).map_err(|error| unreadable::<C>(what, error))
}

impl State {
    /// A key's value.
    #[inline(always)]
    pub fn get<K: Codec, V: Codec>(&mut self, store: Store<K, V>, key: K::View<'_>) -> Result<Option<V::View<'_>>> {
        let shelf = shelf_at(&mut self.shelves, store.index)?;
        let bucket = shelf.load(not_null::<K>(encoded::<K>(&key, false, &mut self.key)?)?, &mut self.effects)?;
        expiry::live(shelf.kind, shelf.cache.value(bucket), self.now)
            .map(|value| decode::<V>(value, "stored value"))
            .transpose()
    }

    /// Sets a key's value.
    #[inline(always)]
    pub fn put<K: Codec, V: Codec>(&mut self, store: Store<K, V>, key: K::View<'_>, value: V::View<'_>) -> Result<()> {
        let shelf = shelf_at(&mut self.shelves, store.index)?;
        let key = not_null::<K>(encoded::<K>(&key, false, &mut self.key)?)?;
        let value = expiry::stamped::<V>(shelf.kind, &value, self.now, &mut self.value)?;
        let bucket =
            if self.effects.undo.is_some() { shelf.load(key, &mut self.effects)? } else { shelf.cache.find(key) };
        shelf.write(Write { store: store.index, bucket, key, value: Some(value) }, &mut self.effects)
    }

    /// Changes a key's value in one lookup, starting from the default if it has none, and returns the new value.
    #[inline(always)]
    pub fn update<K: Codec, V: Owned<Value: Default>>(
        &mut self,
        store: Store<K, V>,
        key: K::View<'_>,
        change: impl FnOnce(&mut V::Value),
    ) -> Result<V::Value> {
        self.replace(store, key, |old| {
            let mut value = old.unwrap_or_default();
            change(&mut value);
            Ok(value)
        })
    }

    /// Replaces a key's value, or its lack of one, in one lookup, and returns the new value.
    #[inline(always)]
    pub fn replace<K: Codec, V: Owned>(
        &mut self,
        store: Store<K, V>,
        key: K::View<'_>,
        new: impl FnOnce(Option<V::Value>) -> Result<V::Value>,
    ) -> Result<V::Value> {
        let shelf = shelf_at(&mut self.shelves, store.index)?;
        let key = not_null::<K>(encoded::<K>(&key, false, &mut self.key)?)?;
        let bucket = shelf.load(key, &mut self.effects)?;
        let old = expiry::live(shelf.kind, shelf.cache.value(bucket), self.now);
        let new = new(old.map(|old| decode::<V>(old, "stored value")).transpose()?)?;
        let value = Some(expiry::stamped::<V>(shelf.kind, &new, self.now, &mut self.value)?);
        shelf.write(Write { store: store.index, bucket, key, value }, &mut self.effects)?;
        Ok(new)
    }

    /// Removes a key.
    pub fn delete<K: Codec, V: Codec>(&mut self, store: Store<K, V>, key: K::View<'_>) -> Result<()> {
        let shelf = shelf_at(&mut self.shelves, store.index)?;
        let key = not_null::<K>(encoded::<K>(&key, false, &mut self.key)?)?;
        let bucket =
            if self.effects.undo.is_some() { shelf.load(key, &mut self.effects)? } else { shelf.cache.find(key) };
        shelf.write(Write { store: store.index, bucket, key, value: None }, &mut self.effects)
    }

    /// Whether a timed store was added to the job after records of this time or a later one had passed it by.
    pub fn has_missed<K, V>(&self, store: Store<K, V>, time: i64) -> bool {
        let shelf = self.shelves.get(store.index).and_then(Option::as_ref);
        shelf.is_some_and(|shelf| shelf.missed_until >= Some(time))
    }

    /// After a timed store's delay has been raised, the time at which all that had come due before would be due now.
    /// Judge lateness by no earlier time, and nothing comes due twice.
    #[inline]
    pub fn least_time<K, V>(&self, store: Store<K, V>) -> i64 {
        match self.shelves.get(store.index) {
            Some(Some(Shelf { closed_until: Some(time), kind: Kind::Timed { delay, .. }, .. })) => {
                time.saturating_add(*delay)
            }
            _ => i64::MIN,
        }
    }

    pub(crate) fn name_of<K, V>(&mut self, store: Store<K, V>) -> Result<String> {
        Ok(shelf_at(&mut self.shelves, store.index)?.name.clone())
    }
}

/// For operators whose values are bytes.
#[easy_ext::ext(Rewriting)]
pub impl State {
    /// Replaces a key's value, or its lack of one, in one lookup. `new` appends the new one to an empty vector.
    #[inline(always)]
    fn rewrite<K: Codec, V: for<'a> Codec<View<'a> = &'a [u8]>>(
        &mut self,
        store: Store<K, V>,
        key: K::View<'_>,
        new: impl FnOnce(Option<&[u8]>, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let shelf = shelf_at(&mut self.shelves, store.index)?;
        let key = not_null::<K>(encoded::<K>(&key, false, &mut self.key)?)?;
        let bucket = shelf.load(key, &mut self.effects)?;
        let old = expiry::live(shelf.kind, shelf.cache.value(bucket), self.now);
        self.rewritten.clear();
        new(old.map(|old| decode::<V>(old, "stored value")).transpose()?, &mut self.rewritten)?;
        let new = &self.rewritten[..];
        let value = Some(expiry::stamped::<V>(shelf.kind, &new, self.now, &mut self.value)?);
        shelf.write(Write { store: store.index, bucket, key, value }, &mut self.effects)
    }
}

struct Write<'a> {
    store: usize,
    bucket: Option<usize>,
    key: &'a [u8],
    value: Option<&'a [u8]>,
}

impl Shelf {
    #[inline(always)]
    fn load(&mut self, key: &[u8], effects: &mut Effects) -> Result<Option<usize>> {
        if let Some(bucket) = self.cache.find(key) {
            return Ok(Some(bucket));
        }
        self.check_key(key)?;
        let bucket = self.cache.load(key)?;
        effects.grown += key.len() + self.cache.value(bucket).map_or(0, <[u8]>::len);
        Ok(bucket)
    }

    #[inline(always)]
    fn write(&mut self, Write { store, bucket, key, value }: Write<'_>, effects: &mut Effects) -> Result<()> {
        self.check_key(key)?;
        check_size(&RawRecord { key: Some(key), value, ..RawRecord::default() }, self.max_batch_bytes, None)
            .map_err(|error| error.context(format!("the changelog of store {}", self.name)))?;
        if let Some(undo) = &mut effects.undo {
            undo.push((store, key.to_vec(), self.cache.value(bucket).map(<[u8]>::to_vec)));
        }
        effects.grown += key.len() + value.map_or(0, <[u8]>::len);
        if let (Kind::Timed { clock: Clock::Event, delay }, Some(_)) = (self.kind, value) {
            effects.soonest_set = effects.soonest_set.min(timer_queue::split(key).0.saturating_add(delay));
        }
        self.cache.write(bucket, key, value);
        Ok(())
    }

    #[inline(always)]
    fn check_key(&self, key: &[u8]) -> Result<()> {
        #[cold]
        fn too_long(store: &str, bytes: usize) -> Error {
            Error::permanent(format!("a key of {bytes} bytes is over the limit of {MAX_KEY_BYTES} in store {store}"))
                .plain()
        }
        if key.len() > MAX_KEY_BYTES { Err(too_long(&self.name, key.len())) } else { Ok(()) }
    }
}

impl State {
    /// Gives all that a buffer holds, and leaves it empty.
    pub(crate) fn take_buffer<K, V>(&mut self, buffer: Store<K, V>) -> Result<Cache> {
        let shelf = shelf_at(&mut self.shelves, buffer.index)?;
        if shelf.kind != Kind::Buffer {
            return Err(Error::config(format!("{} is a store, and only a buffer can be emptied", shelf.name)).plain());
        }
        Ok(std::mem::take(&mut shelf.cache))
    }

    pub(crate) fn add(&mut self, index: usize, name: &str, kind: Kind) {
        self.shelves.resize_with(self.shelves.len().max(index + 1), || None);
        let (cache, sweep) = Default::default();
        self.shelves[index] = Some(Shelf {
            name: name.into(),
            kind,
            cache,
            max_batch_bytes: usize::MAX,
            sweep,
            missed_until: None,
            closed_until: None,
        });
    }
}

/// The container's side of a task's stores.
#[easy_ext::ext(StateControl)]
pub impl State {
    /// Finds a store by name, tells it its changelog's limit, and gives its index.
    fn attach(&mut self, name: &str, max_batch_bytes: usize) -> Result<usize> {
        let is_named = |shelf: &Option<Shelf>| shelf.as_ref().is_some_and(|shelf| shelf.name == name);
        let index = self.shelves.iter().position(is_named).unwrap_or(usize::MAX);
        shelf_at(&mut self.shelves, index)?.max_batch_bytes = max_batch_bytes;
        Ok(index)
    }

    /// Says, by store, up to which time it has missed records, and up to which its entries came due under a shorter delay.
    fn set_past(&mut self, missed_until: &BTreeMap<String, i64>, closed_until: &BTreeMap<String, i64>) {
        for shelf in self.shelves.iter_mut().flatten() {
            shelf.missed_until = missed_until.get(&shelf.name).copied();
            shelf.closed_until = closed_until.get(&shelf.name).copied();
        }
    }

    /// The second of those, for the checkpoint.
    fn all_closed_until(&self) -> BTreeMap<String, i64> {
        self.shelves.iter().flatten().filter_map(|shelf| Some((shelf.name.clone(), shelf.closed_until?))).collect()
    }

    /// The first.
    fn all_missed_until(&self) -> BTreeMap<String, i64> {
        self.shelves.iter().flatten().filter_map(|shelf| Some((shelf.name.clone(), shelf.missed_until?))).collect()
    }

    /// A store's cache.
    fn cache(&mut self, index: usize) -> Result<&mut Cache> {
        Ok(&mut shelf_at(&mut self.shelves, index)?.cache)
    }

    /// The memory that a store's cache takes.
    fn cache_bytes(&self, index: usize) -> usize {
        self.shelves.get(index).and_then(Option::as_ref).map_or(0, |shelf| shelf.cache.bytes())
    }

    /// Every store's cache.
    fn caches(&self) -> impl Iterator<Item = &Cache> {
        self.shelves.iter().flatten().map(|shelf| &shelf.cache)
    }

    /// Refuses to commit while a buffer holds what a crash would lose.
    fn check_buffers(&self) -> Result<()> {
        match self.shelves.iter().flatten().find(|shelf| shelf.kind == Kind::Buffer && shelf.cache.is_dirty()) {
            Some(_) => {
                Err(Error::config("a buffer was not emptied before the commit")
                    .remedy("call cx.empty in the task's flush"))
            }
            None => Ok(()),
        }
    }

    /// Begins a turn at a time by the wall clock.
    fn begin(&mut self, now: i64) {
        (self.now, self.effects.grown) = (now, 0);
    }

    /// The processing time of the callback at hand.
    #[inline]
    fn now(&self) -> i64 {
        self.now
    }

    /// Whether the container should look at its memory budget.
    #[inline(always)]
    fn has_grown(&self) -> bool {
        self.effects.grown > GROWTH_STRIDE
    }

    /// Remembers what is written from now on, until it is released.
    fn hold(&mut self) {
        self.effects.undo = Some(Vec::new());
    }

    /// Whether anything was written since `hold`.
    fn holds_writes(&self) -> bool {
        self.effects.undo.as_ref().is_some_and(|undo| !undo.is_empty())
    }

    /// Keeps what was written since `hold`, or undoes it.
    fn release(&mut self, keep: bool) -> Result<()> {
        for (index, key, value) in self.effects.undo.take().filter(|_| !keep).into_iter().flatten().rev() {
            let cache = self.cache(index)?;
            cache.write(cache.find(&key), &key, value.as_deref());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
