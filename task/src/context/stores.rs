//! Hands the entries of buffers and timed stores to callbacks.

use grete_core::Result;

use super::Context;
use crate::codec::Codec;
use crate::state::{Clock, Store, Timer, decode};

impl Context<'_> {
    /// Empties a [buffer](crate::Stage::buffer), handing over each entry, in no order.
    pub fn empty<K: Codec, V: Codec>(
        &mut self,
        buffer: Store<K, V>,
        mut take: impl FnMut(K::View<'_>, V::View<'_>, &mut Context) -> Result<()>,
    ) -> Result<()> {
        let cache = self.state.take_buffer(buffer)?;
        cache.entries().try_for_each(|(key, value)| take(decode::<K>(key, "key")?, decode::<V>(value, "value")?, self))
    }
}

/// Firing timers.
#[easy_ext::ext(Firing)]
pub impl Context<'_> {
    /// Removes a timed store's soonest entry and, unless it was deleted, hands it to `fire`.
    fn fire_timer(&mut self, index: usize, fire: impl FnOnce(Timer<'_>, &mut Context) -> Result<()>) -> Result<()> {
        let mut entry = std::mem::take(&mut self.state.firing);
        if let Some((timer, clock)) = self.state.pop_timer(index, &mut entry)? {
            self.out.timestamp = timer.time;
            if clock == Clock::Event {
                self.out.source_time = timer.time;
            }
            fire(timer, self)?;
        }
        self.state.firing = entry;
        Ok(())
    }
}
