//! A store's write-back cache: a hash table with a dirty list, in front of the disk copy.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};
use std::iter::Peekable;
use std::rc::Rc;

use grete_connector::store::DiskEntry;
use grete_core::Result;
use hashbrown::HashTable;

use super::index::{Index, Keys, Span};
use super::slot::{ABSENT, DIRTY, NOT_IN_LOG, NOT_ON_DISK, Slot, UNSAVED};
use super::timer_queue::TimerQueue;
use super::{Disk, Slice};

/// The processor is made to fetch so many entries at once, instead of waiting for each in turn.
pub(super) const WARM_STRIDE: usize = 32;
/// A smaller table stays in the processor's own caches.
const COLD_BUCKETS: usize = 4096;
/// Freeing a larger cache, entry by entry, would hold a worker up.
const QUICKLY_FREED_BYTES: usize = 4 << 20;

/// The entries of one store that are in memory.
#[derive(Default)]
pub struct Cache {
    table: HashTable<Slot>,
    hasher: foldhash::fast::RandomState,
    /// The buckets of the dirty slots, and of some that have gone since. Growing the table renumbers them.
    dirty: Vec<usize>,
    /// The cached keys in order. Only stores that are scanned pay for it.
    index: Option<Index>,
    /// Set once the cache no longer holds everything.
    disk: Option<Rc<dyn Disk>>,
    /// For a timed store, once its soonest entry has been asked for.
    timer_queue: Option<TimerQueue>,
    /// A time that no timer in the disk copy is before.
    timer_floor: Option<i64>,
    heap_bytes: usize,
    /// The bucket from which a pass of [slices](Self::next_slice) goes on.
    pass: usize,
}

#[inline(always)]
fn hash(hasher: &foldhash::fast::RandomState, key: &[u8]) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write(key);
    hasher.finish()
}

/// Those of keys that will soon be looked up.
#[derive(Default)]
struct Hashes {
    all: [u64; WARM_STRIDE],
    count: usize,
}

impl Hashes {
    #[inline]
    fn push(&mut self, hash: u64) {
        self.all[self.count] = hash;
        self.count += 1;
    }
}

impl Cache {
    #[inline(always)]
    pub(super) fn find(&self, key: &[u8]) -> Option<usize> {
        self.table.find_bucket_index(hash(&self.hasher, key), |slot| slot.has_key(key))
    }

    /// The key's bucket, after reading it from disk if need be. `None` means that it has no value.
    #[inline(always)]
    pub(super) fn load(&mut self, key: &[u8]) -> Result<Option<usize>> {
        match (self.find(key), &self.disk) {
            (None, Some(disk)) => {
                let value = disk.get(key)?;
                let flags = if value.is_none() { NOT_IN_LOG | NOT_ON_DISK } else { 0 };
                Ok(Some(self.insert(key, value.as_deref(), flags)))
            }
            (found, _) => Ok(found),
        }
    }

    #[inline(always)]
    pub(super) fn value(&self, bucket: Option<usize>) -> Option<&[u8]> {
        self.table.get_bucket(bucket?)?.value()
    }

    /// Sets or deletes a key, given the bucket that was found for it.
    #[inline(always)]
    pub(super) fn write(&mut self, bucket: Option<usize>, key: &[u8], value: Option<&[u8]>) {
        let Some((bucket, slot)) = bucket.and_then(|bucket| Some((bucket, self.table.get_bucket_mut(bucket)?))) else {
            return self.write_new(key, value);
        };
        if value.is_none() && slot.is(NOT_IN_LOG | NOT_ON_DISK) {
            return self.remove(bucket);
        }
        if !value.is_some_and(|value| slot.overwrite(value)) {
            if let Some(timer_queue) = self.timer_queue.as_mut().filter(|_| value.is_some() && slot.is(ABSENT)) {
                timer_queue.push(key);
            }
            let new = Slot::new(key, value, slot.flags(), || slot.hash(|key| hash(&self.hasher, key)));
            self.heap_bytes = self.heap_bytes + new.heap_bytes() - slot.heap_bytes();
            *slot = new;
        }
        if !slot.is(DIRTY) {
            slot.mark(DIRTY | UNSAVED, true);
            self.dirty.push(bucket);
        }
    }

    fn write_new(&mut self, key: &[u8], value: Option<&[u8]>) {
        let known_absent = if self.disk.is_none() { NOT_IN_LOG | NOT_ON_DISK } else { 0 };
        if let Some(timer_queue) = self.timer_queue.as_mut().filter(|_| value.is_some()) {
            timer_queue.push(key);
        }
        if value.is_some() || self.disk.is_some() {
            let bucket = self.insert(key, value, DIRTY | UNSAVED | known_absent);
            self.dirty.push(bucket);
        }
    }

    fn insert(&mut self, key: &[u8], value: Option<&[u8]>, flags: u8) -> usize {
        let rehash = |slot: &Slot| slot.hash(|key| hash(&self.hasher, key));
        if self.table.len() == self.table.capacity() {
            self.table.reserve(1, rehash);
            self.pass = 0;
            let is_dirty = |bucket: &usize| self.table.get_bucket(*bucket).is_some_and(|slot| slot.is(DIRTY));
            self.dirty = self.table.iter_buckets().filter(is_dirty).collect();
        }
        if let Some(index) = &mut self.index {
            index.insert(key);
        }
        let hash = hash(&self.hasher, key);
        let slot = Slot::new(key, value, flags, || hash);
        self.heap_bytes += slot.heap_bytes();
        self.table.insert_unique(hash, slot, rehash).bucket_index()
    }

    fn remove(&mut self, bucket: usize) {
        let Ok(entry) = self.table.get_bucket_entry(bucket) else { return };
        let (slot, _) = entry.remove();
        self.heap_bytes -= slot.heap_bytes();
        if let Some(index) = &mut self.index {
            index.remove(slot.key());
        }
    }

    /// The entries in a range, in key order: the cache's laid over the disk's.
    #[inline]
    pub(super) fn range(&mut self, range: Span) -> Entries<'_> {
        self.index.get_or_insert_with(|| self.table.iter().map(Slot::key).collect());
        let disk = self.disk.as_ref().filter(|_| !range.is_empty());
        Entries {
            saved: disk.map(|disk| disk.range(&range.to_owned()).peekable()),
            cached: self.index.as_ref().expect("it was just made").range(range).peekable(),
            cache: self,
        }
    }

    /// The cached entries, in no order.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.table.iter().filter_map(|slot| Some((slot.key(), slot.value()?)))
    }

    /// Its keys in the order of their times, given that they are timers, and the disk copy that has the rest.
    #[inline]
    pub(super) fn timer_queue(&mut self) -> (&mut TimerQueue, Option<&dyn Disk>) {
        let timer_queue = self.timer_queue.get_or_insert_with(|| {
            let cached = self.table.iter().filter(|slot| !slot.is(ABSENT)).map(Slot::key);
            TimerQueue::new(cached, self.disk.as_ref().map(|_| self.timer_floor.unwrap_or(i64::MIN)))
        });
        (timer_queue, self.disk.as_deref())
    }

    /// Takes the soonest timer off the queue, and puts its key into `stored`. Says whether there was one.
    #[inline]
    pub(super) fn pop_timer(&mut self, stored: &mut Vec<u8>) -> bool {
        let (hasher, mut hashes) = (self.hasher.clone(), Hashes::default());
        self.timer_queue().0.upcoming(WARM_STRIDE, stored, |key| hashes.push(hash(&hasher, key)));
        self.fetch(&hashes);
        self.timer_queue().0.pop(stored)
    }

    /// Whether it has a key, and is so large that looking up others is likely to wait for memory.
    pub(super) fn is_cold_with(&self, key: &[u8]) -> bool {
        self.table.num_buckets() >= COLD_BUCKETS && self.find(key).is_some()
    }

    /// Has the processor fetch the entries of the first few keys.
    pub(super) fn warm_entries<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let mut hashes = Hashes::default();
        keys.take(WARM_STRIDE).for_each(|key| hashes.push(hash(&self.hasher, key)));
        self.fetch(&hashes);
    }

    #[inline]
    fn fetch(&self, Hashes { all, count }: &Hashes) {
        let slots = || all[..*count].iter().filter_map(|hash| self.table.iter_hash(*hash).next());
        // A slot must have come before what it points to can be asked for.
        std::hint::black_box(slots().fold(0, |all, slot| all | slot.flags()));
        if self.heap_bytes > 0 {
            std::hint::black_box(slots().fold(0, |all, slot| all | slot.touch()));
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let timer_queue = self.timer_queue.as_ref().map_or(0, TimerQueue::bytes);
        let index = self.index.as_ref().map_or(0, Index::bytes);
        index
            + self.table.allocation_size()
            + self.dirty.capacity() * size_of::<usize>()
            + self.heap_bytes
            + timer_queue
    }

    /// What it will need on top if its table, being nearly full, doubles.
    pub fn growth_bytes(&self) -> usize {
        let nearly_full = self.table.len() >= self.table.capacity() / 8 * 7;
        if nearly_full { 2 * self.table.allocation_size() } else { 0 }
    }

    /// Whether anything changed since the last commit.
    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Hands the next changed key to the changelog, with its value or `None`. Gives `None` when all are done.
    #[inline]
    pub fn log_next<T>(&mut self, log: impl FnOnce(&[u8], Option<&[u8]>) -> T) -> Option<T> {
        let mut log = Some(log);
        loop {
            if self.dirty.len().is_multiple_of(WARM_STRIDE) {
                let next =
                    self.dirty.iter().rev().take(WARM_STRIDE).filter_map(|bucket| self.table.get_bucket(*bucket));
                std::hint::black_box(next.fold(0, |all, slot| all | slot.touch()));
            }
            let bucket = self.dirty.pop()?;
            let Some(slot) = self.table.get_bucket_mut(bucket).filter(|slot| slot.is(DIRTY)) else { continue };
            let logged = log.take_if(|_| !slot.is(ABSENT | NOT_IN_LOG)).map(|log| log(slot.key(), slot.value()));
            slot.mark(DIRTY, false);
            slot.mark(NOT_IN_LOG, slot.is(ABSENT));
            if slot.is(ABSENT | NOT_ON_DISK) {
                self.remove(bucket);
            }
            if logged.is_some() {
                return logged;
            }
        }
    }

    /// Has the processor fetch the places where some keys would go.
    pub fn warm_places<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let mask = self.table.num_buckets() - 1;
        let places = keys.map(|key| hash(&self.hasher, key) as usize & mask);
        std::hint::black_box(
            places.filter_map(|place| self.table.get_bucket(place)).fold(0, |all, slot| all | slot.flags()),
        );
    }

    /// Takes in a committed change from the changelog or, if `saved`, an entry of the disk copy.
    pub fn restore(&mut self, key: &[u8], value: Option<&[u8]>, saved: bool) {
        if saved {
            self.insert(key, value, 0);
        } else {
            self.write(self.find(key), key, value);
            // It is in the changelog already.
            self.log_next(|_, _| ());
        }
    }

    /// Whether the next slice begins a pass. At its end, the disk copy has all changes from before its beginning.
    pub fn is_between_passes(&self) -> bool {
        self.pass == 0
    }

    /// Copies about so many bytes of what differs from the disk copy. Nothing may be dirty, and no other slice unsaved.
    pub fn next_slice(&mut self, most_bytes: usize) -> Slice {
        assert!(!self.is_dirty(), "the disk copy holds committed data only");
        let mut slice = Slice::default();
        while self.pass < self.table.num_buckets() && slice.bytes() < most_bytes {
            match self.table.get_bucket_mut(self.pass) {
                Some(slot) if slot.is(UNSAVED) => {
                    slice.push(slot.key(), slot.value());
                    slot.mark(UNSAVED | NOT_ON_DISK, false);
                }
                Some(slot) if slot.is(ABSENT) => self.remove(self.pass),
                _ => {}
            }
            self.pass += 1;
        }
        self.pass %= self.table.num_buckets();
        slice
    }

    /// Forgets a slice's deletions, now that the disk copy has them.
    pub fn slice_saved(&mut self, slice: &Slice) {
        for (key, _) in slice.changes().filter(|(_, value)| value.is_none()) {
            let is_saved = |slot: &Slot| slot.is(ABSENT) && !slot.is(UNSAVED);
            if let Some(bucket) = self.find(key).filter(|bucket| self.table.get_bucket(*bucket).is_some_and(is_saved)) {
                self.remove(bucket);
            }
        }
    }

    /// Hands all that differs from the disk copy to `save`, in key order. Nothing may be dirty.
    pub fn save(
        &mut self,
        save: impl FnOnce(&mut dyn Iterator<Item = (&[u8], Option<&[u8]>)>) -> Result<()>,
    ) -> Result<()> {
        let mut unsaved: Vec<&Slot> = self.table.iter().filter(|slot| slot.is(UNSAVED)).collect();
        unsaved.sort_unstable_by_key(|slot| slot.key());
        save(&mut unsaved.into_iter().map(|slot| (slot.key(), slot.value())))?;
        self.table.iter_mut().for_each(|slot| slot.mark(UNSAVED | NOT_ON_DISK, false));
        self.pass = 0;
        let is_absent = |bucket: &usize| self.table.get_bucket(*bucket).is_some_and(|slot| slot.is(ABSENT));
        self.table
            .iter_buckets()
            .filter(is_absent)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|bucket| self.remove(bucket));
        Ok(())
    }

    /// Lets go of all entries without waiting for that, once its task has left.
    pub fn abandon(&mut self) {
        if self.bytes() > QUICKLY_FREED_BYTES {
            let Self { table, index, .. } = std::mem::take(self);
            // Without a thread, they are freed here.
            drop(std::thread::Builder::new().spawn(move || drop((table, index))));
        }
    }

    /// Forgets all entries, which must be saved, and reads from the disk copy from now on.
    pub fn evict(&mut self, disk: Rc<dyn Disk>) {
        *self =
            Self { disk: Some(disk), timer_floor: self.timer_queue.as_ref().map(TimerQueue::floor), ..Self::default() };
    }
}

/// Part of a store, in key order.
pub(super) struct Entries<'a> {
    cache: &'a Cache,
    cached: Peekable<Keys<'a>>,
    saved: Option<Peekable<Saved<'a>>>,
}

type Saved<'a> = Box<dyn Iterator<Item = Result<DiskEntry>> + 'a>;

impl<'a> Iterator for Entries<'a> {
    type Item = Result<(Cow<'a, [u8]>, Cow<'a, [u8]>)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(saved) = &mut self.saved {
                let cached = self.cached.peek().copied();
                let comes_first = |entry: &Result<DiskEntry>| match (entry, cached) {
                    (Ok((key, _)), Some(cached)) => key[..] < *cached,
                    _ => true,
                };
                if let Some(entry) = saved.next_if(comes_first) {
                    return Some(entry.map(|(key, value)| (key.into(), value.into())));
                }
                saved.next_if(|entry| entry.as_ref().is_ok_and(|(shadowed, _)| Some(&shadowed[..]) == cached));
            }
            let key = self.cached.next()?;
            if let Some(value) = self.cache.value(self.cache.find(key)) {
                return Some(Ok((key.into(), value.into())));
            }
        }
    }
}
