//! Timed stores, whose keys start with the time at which their entries come due. Timers are one without values.

use std::io::Write;
use std::marker::PhantomData;

use grete_core::{Error, Result};

use super::timer_queue::{split, time_prefix};
use super::{Kind, State, Store, decode, shelf_at};
use crate::codec::{Codec, Field, Unit, Usage};

/// What makes timers due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The watermark: a timer fires once all inputs have reached its time.
    Event,
    /// The wall clock.
    Processing,
}

/// The key of a [timed store](crate::Stage::timed_store), seen as `(time, key)`. Its bytes sort by the time first.
pub struct At<K>(PhantomData<K>);

impl<K: Codec> Codec for At<K> {
    type View<'a> = (i64, K::View<'a>);

    fn name() -> String {
        format!("timed {}", K::name())
    }

    fn prepare(usage: &Usage<'_>) -> Result<()> {
        K::prepare(&Usage { output: None, ..*usage })
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<Self::View<'_>> {
        let (time, key) = split(field.required()?);
        Ok((time, K::decode(Field::of(key))?))
    }

    #[inline]
    fn encode((time, key): &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        into.extend_from_slice(&time_prefix(*time));
        K::encode(key, into)
    }

    fn encode_text((time, key): &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        write!(into, "{time}\t")?;
        K::encode_text(key, into)
    }

    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        let (time, key) = text.split_once('\t').ok_or_else(|| Error::config("write a time, a tab and the key"))?;
        into.extend_from_slice(&time_prefix(time.parse()?));
        K::encode_from_text(key, into)
    }
}

/// A set of timers with keys `K`. Get one from [`Stage::timers`](crate::Stage::timers).
pub type Timers<K> = Store<At<K>, Unit>;

/// A timer, or an entry of a timed store, that is due. It has left its store already.
#[derive(Clone, Copy)]
pub struct Timer<'a> {
    /// The time at which it came due, which is also the timestamp of what its callback sends.
    pub time: i64,
    index: usize,
    key: &'a [u8],
    value: &'a [u8],
}

impl<'a> Timer<'a> {
    /// Whether it is one of these timers.
    pub fn is<K, V>(&self, timers: Store<At<K>, V>) -> bool {
        self.index == timers.index
    }

    /// Its key. It must be one of these timers.
    pub fn key<K: Codec>(&self, timers: Timers<K>) -> Result<K::View<'a>> {
        self.entry(timers).map(|((_, key), ())| key)
    }

    /// Its time, key and value in a timed store, which must be its own.
    #[inline]
    pub fn entry<K: Codec, V: Codec>(&self, store: Store<At<K>, V>) -> Result<((i64, K::View<'a>), V::View<'a>)> {
        if !self.is(store) {
            return Err(Error::config("the timer belongs to another set")
                .remedy("check with timer.is(…) first")
                .plain());
        }
        Ok((decode::<At<K>>(self.key, "timer's key")?, decode::<V>(self.value, "timer's value")?))
    }
}

impl State {
    /// Sets a timer for a key and a time in epoch milliseconds. Setting the same one again changes nothing.
    /// Timers with the same time fire in no promised order.
    #[inline]
    pub fn set_timer<K: Codec>(&mut self, timers: Timers<K>, key: K::View<'_>, time: i64) -> Result<()> {
        self.put(timers, (time, key), ())
    }

    /// Cancels the timer for a key and a time, if there is one.
    pub fn cancel_timer<K: Codec>(&mut self, timers: Timers<K>, key: K::View<'_>, time: i64) -> Result<()> {
        self.delete(timers, (time, key))
    }

    /// Moves a timed store's soonest entry into `entry`, and gives it unless it was deleted.
    pub(crate) fn pop_timer<'e>(&mut self, index: usize, entry: &'e mut Vec<u8>) -> Result<Option<(Timer<'e>, Clock)>> {
        let shelf = shelf_at(&mut self.shelves, index)?;
        let bucket = if shelf.cache.pop_timer(entry) { shelf.load(entry, &mut self.effects)? } else { None };
        let (Some(value), Kind::Timed { clock, delay }) = (shelf.cache.value(bucket), shelf.kind) else {
            return Ok(None);
        };
        let key_end = entry.len();
        entry.extend_from_slice(value);
        let (key, value) = entry.split_at(key_end);
        shelf.cache.write(bucket, key, None);
        Ok(Some((Timer { time: split(key).0.saturating_add(delay), index, key, value }, clock)))
    }
}

/// Finding the next timer.
#[easy_ext::ext(DueTimers)]
pub impl State {
    /// When the soonest timer by a clock is due, and its store.
    #[inline]
    fn soonest_timer(&mut self, wanted: Clock) -> Result<Option<(i64, usize)>> {
        let mut soonest = None;
        for (index, shelf) in self.shelves.iter_mut().enumerate() {
            if let Some(shelf) = shelf
                && let Kind::Timed { clock, delay } = shelf.kind
                && clock == wanted
                && let (timer_queue, disk) = shelf.cache.timer_queue()
                && let Some(due) = timer_queue.soonest(disk)?.map(|time| time.saturating_add(delay))
                && soonest.is_none_or(|(other, _)| due < other)
            {
                soonest = Some((due, index));
            }
        }
        Ok(soonest)
    }
}
