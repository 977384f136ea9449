//! Shows other threads which callback a worker is in.

use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use grete_control::messages::Stall;

/// The task loop hands back control every 20 ms, so a callback that has run for this long stands out.
const STALLED_AFTER: Duration = Duration::from_secs(5);
const NO_RECORD: i64 = -1;

/// Where a task's callbacks run, in words: the task itself, then each of its inputs.
pub(super) type Places = Arc<[String]>;

/// A worker's callback at hand.
#[derive(Clone, Default)]
pub struct Activity(Arc<Inner>);

#[derive(Default)]
struct Inner {
    running: Mutex<Option<(Places, Instant)>>,
    /// Which of those places.
    place: AtomicUsize,
    offset: AtomicI64,
}

impl Activity {
    /// The callback that has not returned for some seconds, if there is one.
    pub fn stall(&self) -> Option<Stall> {
        let (places, since) = self.running().clone()?;
        let duration = since.elapsed();
        (duration >= STALLED_AFTER).then(|| Stall { place: self.describe(&places), duration })
    }

    fn running(&self) -> MutexGuard<'_, Option<(Places, Instant)>> {
        self.0.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs a task's callbacks, and says how long they took.
    pub(super) fn during<T>(&self, places: Places, callbacks: impl FnOnce() -> T) -> (T, Duration) {
        let since = Instant::now();
        self.enter(None);
        *self.running() = Some((places, since));
        let result = callbacks();
        *self.running() = None;
        (result, since.elapsed())
    }

    /// Notes for which input the next callbacks run, if for any.
    pub(super) fn enter(&self, input: Option<usize>) {
        self.0.offset.store(NO_RECORD, Ordering::Relaxed);
        self.0.place.store(input.map_or(0, |input| input + 1), Ordering::Relaxed);
    }

    /// Where the record loop keeps the offset at hand.
    pub(super) fn offset(&self) -> &AtomicI64 {
        &self.0.offset
    }

    /// The place that was last entered, with the offset that was last at hand there.
    pub(super) fn describe(&self, places: &[String]) -> String {
        let place = places.get(self.0.place.load(Ordering::Relaxed)).map_or("", String::as_str);
        match self.0.offset.load(Ordering::Relaxed) {
            // Nor has a record that has taken a shortcut any.
            ..=NO_RECORD => place.to_owned(),
            offset => format!("{place}, offset {offset}"),
        }
    }
}
