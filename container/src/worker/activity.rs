//! Shows other threads which callback a worker is in.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use grete_model::messages::Stall;

/// The task loop hands back control every 20 ms, so a callback that has run for this long stands out.
const STALLED_AFTER: Duration = Duration::from_secs(5);
const NO_RECORD: i64 = -1;

/// A worker's callback at hand.
#[derive(Clone, Default)]
pub struct Activity(Arc<Inner>);

#[derive(Default)]
struct Inner {
    running: Mutex<Option<(Arc<str>, Instant)>>,
    offset: AtomicI64,
}

impl Activity {
    /// The callback that has not returned for some seconds, if there is one.
    pub fn stall(&self) -> Option<Stall> {
        let (place, since) = self.running().clone()?;
        let duration = since.elapsed();
        (duration >= STALLED_AFTER).then(|| Stall { place: self.describe(&place), duration })
    }

    fn running(&self) -> MutexGuard<'_, Option<(Arc<str>, Instant)>> {
        self.0.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs callbacks at a place, such as a task's input, and says how long they took.
    pub(super) fn during<T>(&self, place: &Arc<str>, callbacks: impl FnOnce() -> T) -> (T, Duration) {
        let since = Instant::now();
        self.0.offset.store(NO_RECORD, Ordering::Relaxed);
        *self.running() = Some((place.clone(), since));
        let result = callbacks();
        *self.running() = None;
        (result, since.elapsed())
    }

    /// Where the record loop keeps the offset at hand.
    pub(super) fn offset(&self) -> &AtomicI64 {
        &self.0.offset
    }

    /// The place, with the offset that was last at hand there.
    pub(super) fn describe(&self, place: &str) -> String {
        match self.0.offset.load(Ordering::Relaxed) {
            NO_RECORD => place.to_owned(),
            offset => format!("{place}, offset {offset}"),
        }
    }
}
