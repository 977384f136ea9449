//! The order in which a store's timers come due. It may also list cancelled ones; the store has the last word.

use std::collections::BTreeMap;
use std::ops::Bound;

use grete_core::Result;

use super::Disk;

/// How many timers are read from the disk copy at a time.
const DISK_STRIDE: usize = 4096;
/// What a distinct time costs beyond its timers' bytes.
const MOMENT_OVERHEAD: usize = 104;

/// A timer's key in its store starts with this. Flipping the sign makes the bytes sort as the times do.
#[inline]
pub(super) fn time_prefix(time: i64) -> [u8; 8] {
    (time ^ i64::MIN).to_be_bytes()
}

/// The time and the user's key in a timer's key.
#[inline]
pub(super) fn split(stored: &[u8]) -> (i64, &[u8]) {
    stored.split_first_chunk().map_or((i64::MIN, stored), |(time, key)| (i64::from_be_bytes(*time) ^ i64::MIN, key))
}

#[inline]
fn stored_key<'s>(time: i64, key: &[u8], stored: &'s mut Vec<u8>) -> &'s [u8] {
    stored.clear();
    stored.extend_from_slice(&time_prefix(time));
    stored.extend_from_slice(key);
    stored
}

/// All of a cache's timers, and the soonest of those on disk.
#[derive(Default)]
pub(super) struct TimerQueue {
    moments: BTreeMap<i64, Moment>,
    /// The key from which on the disk copy has timers that are not listed.
    unread: Option<Vec<u8>>,
    bytes: usize,
}

/// The timers of one time: the users' keys, each after its length.
#[derive(Default)]
struct Moment {
    keys: Vec<u8>,
    taken: usize,
    /// How far the keys have been announced as [upcoming](TimerQueue::upcoming).
    announced: usize,
}

/// The first key of a moment's bytes, and the bytes after it.
#[inline]
fn first_key(keys: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = keys.split_first_chunk()?;
    rest.split_at_checked(u16::from_ne_bytes(*length).into())
}

impl TimerQueue {
    /// Lists cached timers. The disk copy, if it is in use, has none before `disk_from`.
    pub fn new<'a>(cached: impl Iterator<Item = &'a [u8]>, disk_from: Option<i64>) -> Self {
        let mut timer_queue = Self { unread: disk_from.map(|time| time_prefix(time).into()), ..Self::default() };
        cached.for_each(|stored| timer_queue.push(stored));
        timer_queue
    }

    pub fn push(&mut self, stored: &[u8]) {
        let (time, key) = split(stored);
        let moment = match self.moments.last_entry() {
            Some(latest) if *latest.key() == time => latest.into_mut(),
            _ => self.moments.entry(time).or_insert_with(|| {
                self.bytes += MOMENT_OVERHEAD;
                Moment::default()
            }),
        };
        let before = moment.keys.capacity();
        moment.keys.reserve(if before == 0 { 4 } else { 1 } * (key.len() + 2));
        moment.keys.extend_from_slice(&(key.len() as u16).to_ne_bytes());
        moment.keys.extend_from_slice(key);
        self.bytes += moment.keys.capacity() - before;
    }

    #[inline]
    fn soonest_listed(&self) -> Option<i64> {
        self.moments.first_key_value().map(|(time, _)| *time)
    }

    /// A time that no timer is before.
    pub fn floor(&self) -> i64 {
        self.soonest_listed()
            .into_iter()
            .chain(self.unread.as_deref().map(|key| split(key).0))
            .min()
            .unwrap_or(i64::MAX)
    }

    #[inline]
    pub fn soonest(&mut self, disk: Option<&dyn Disk>) -> Result<Option<i64>> {
        let listed = self.soonest_listed();
        match (self.unread.take_if(|key| listed.is_none_or(|time| split(key).0 < time)), disk) {
            (Some(unread), Some(disk)) => self.read_ahead(disk, unread),
            _ => Ok(listed),
        }
    }

    fn read_ahead(&mut self, disk: &dyn Disk, unread: Vec<u8>) -> Result<Option<i64>> {
        for (seen, entry) in disk.range(&(Bound::Included(unread), Bound::Unbounded)).enumerate() {
            let (stored, _) = entry?;
            if seen == DISK_STRIDE {
                self.unread = Some(stored);
                break;
            }
            self.push(&stored);
        }
        Ok(self.soonest_listed())
    }

    /// Once those that it last announced are taken, announces up to so many of the next timers, by their keys in the store.
    #[inline]
    pub fn upcoming(&mut self, most: usize, stored: &mut Vec<u8>, mut announce: impl FnMut(&[u8])) {
        if self.moments.first_key_value().is_none_or(|(_, first)| first.taken < first.announced) {
            return;
        }
        let mut left = most;
        for (time, moment) in self.moments.iter_mut().take(most) {
            while left > 0
                && let Some((key, rest)) = first_key(&moment.keys[moment.announced..])
            {
                announce(stored_key(*time, key, stored));
                moment.announced = moment.keys.len() - rest.len();
                left -= 1;
            }
        }
    }

    /// Removes the soonest timer, and puts its key in the store into `stored`. Says whether there was one.
    pub fn pop(&mut self, stored: &mut Vec<u8>) -> bool {
        let Some(mut first) = self.moments.first_entry() else { return false };
        let time = *first.key();
        let Moment { keys, taken, .. } = first.get_mut();
        let (key, rest) = first_key(&keys[*taken..]).expect("a moment has a timer");
        stored_key(time, key, stored);
        *taken = keys.len() - rest.len();
        if *taken == keys.len() {
            self.bytes -= first.remove().keys.capacity() + MOMENT_OVERHEAD;
        }
        true
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
