//! Durable timers. Each set of them is a store whose keys are the time, then the user's key, and whose values are empty.

use std::marker::PhantomData;

use grete_model::{Error, Result};

use super::agenda::{split, time_prefix};
use super::{Kind, State, Write, decode, shelf_at};
use crate::Context;
use crate::codec::Codec;

/// What makes timers due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The watermark: a timer fires once all inputs have reached its time.
    Event,
    /// The wall clock.
    Processing,
}

/// A set of timers with keys `K`. Get one from [`Stage::timers`](crate::Stage::timers).
pub struct Timers<K> {
    pub(crate) index: usize,
    pub(crate) codec: PhantomData<fn() -> K>,
}

impl<K> Copy for Timers<K> {}

impl<K> Clone for Timers<K> {
    fn clone(&self) -> Self {
        *self
    }
}

/// A timer that is due.
#[derive(Clone, Copy)]
pub struct Timer<'a> {
    /// The time that it was set for, which is also the timestamp of what its callback sends.
    pub time: i64,
    index: usize,
    key: &'a [u8],
}

impl<'a> Timer<'a> {
    /// Whether it is one of these timers.
    pub fn is<K>(&self, timers: Timers<K>) -> bool {
        self.index == timers.index
    }

    /// Its key. It must be one of these timers.
    pub fn key<K: Codec>(&self, timers: Timers<K>) -> Result<K::View<'a>> {
        if !self.is(timers) {
            return Err(Error::config("the timer belongs to another set").remedy("check with timer.is(…) first"));
        }
        decode::<K>(self.key, "timer's key")
    }
}

impl State {
    /// Sets a timer for a key and a time in epoch milliseconds. Setting the same one again changes nothing.
    /// Timers with the same time fire in no promised order.
    pub fn set_timer<K: Codec>(&mut self, timers: Timers<K>, key: K::View<'_>, time: i64) -> Result<()> {
        self.write_timer(timers, &key, time, true)
    }

    /// Cancels the timer for a key and a time, if there is one.
    pub fn cancel_timer<K: Codec>(&mut self, timers: Timers<K>, key: K::View<'_>, time: i64) -> Result<()> {
        self.write_timer(timers, &key, time, false)
    }

    fn write_timer<K: Codec>(&mut self, timers: Timers<K>, key: &K::View<'_>, time: i64, set: bool) -> Result<()> {
        let shelf = shelf_at(&mut self.shelves, timers.index)?;
        self.key.clear();
        self.key.extend_from_slice(&time_prefix(time));
        K::encode(key, &mut self.key)?;
        let key = &self.key;
        let bucket = if self.undo.is_some() { shelf.load(key, &mut self.grown)? } else { shelf.cache.find(key) };
        if set && shelf.cache.value(bucket).is_some() {
            return Ok(());
        }
        if set {
            shelf.check_key(key)?;
            shelf.cache.agenda().0.push(key);
        }
        let write = Write { store: timers.index, bucket, key, value: set.then_some(&[]) };
        shelf.write(write, &mut self.undo, &mut self.grown)?;
        if set && shelf.kind == Kind::Timers(Clock::Event) {
            self.soonest_set = self.soonest_set.min(time);
        }
        Ok(())
    }

    /// The time of the soonest timer by a clock, and its store.
    #[doc(hidden)]
    pub fn soonest_timer(&mut self, clock: Clock) -> Result<Option<(i64, usize)>> {
        let mut soonest = None;
        for (index, shelf) in self.shelves.iter_mut().enumerate() {
            if let Some(shelf) = shelf.as_mut().filter(|shelf| shelf.kind == Kind::Timers(clock)) {
                let (agenda, disk) = shelf.cache.agenda();
                soonest = soonest.into_iter().chain(agenda.soonest(disk)?.map(|time| (time, index))).min();
            }
        }
        Ok(soonest)
    }
}

impl Context<'_> {
    /// Removes a store's soonest timer and, unless it was cancelled, hands it to `fire`.
    #[doc(hidden)]
    pub fn fire_timer(&mut self, index: usize, fire: impl FnOnce(Timer<'_>, &mut Context) -> Result<()>) -> Result<()> {
        let (shelf, mut stored) = (shelf_at(&mut self.state.shelves, index)?, std::mem::take(&mut self.state.firing));
        let bucket =
            if shelf.cache.agenda().0.pop(&mut stored) { shelf.load(&stored, &mut self.state.grown)? } else { None };
        if shelf.cache.value(bucket).is_some() {
            shelf.cache.write(bucket, &stored, None);
            let (time, key) = split(&stored);
            self.out.timestamp = time;
            if shelf.kind == Kind::Timers(Clock::Event) {
                self.out.source_time = time;
            }
            fire(Timer { time, index, key }, self)?;
        }
        self.state.firing = stored;
        Ok(())
    }
}
