//! Stores with a time to live. Their values start with the time of writing, as a big-endian `i64`.

use std::ops::Bound;
use std::time::Duration;

use grete_core::Result;
use grete_plan::graph;

use super::index::Span;
use super::{Kind, State, not_null};
use crate::codec::{Codec, encoded};

const SWEEP_STRIDE: usize = 2048;
const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);

/// What the format of such a store starts with.
pub(crate) const EXPIRING: &str = "expiring ";

/// How many bytes precede each value in a store's changelog.
pub fn stored_prefix_bytes(store: &graph::Store) -> usize {
    if store.format.starts_with(EXPIRING) { size_of::<i64>() } else { 0 }
}

/// The pass that deletes expired entries, a stride at a time.
#[derive(Default)]
pub(super) struct Sweep {
    due: i64,
    from: Vec<u8>,
}

/// The stored value without its time, unless it has expired.
#[inline(always)]
pub(super) fn live(kind: Kind, stored: Option<&[u8]>, now: i64) -> Option<&[u8]> {
    let Kind::Expiring(time_to_live) = kind else { return stored };
    let (written, value) = stored?.split_first_chunk()?;
    (i128::from(now) - i128::from(i64::from_be_bytes(*written)) < time_to_live.as_millis() as i128).then_some(value)
}

/// The value as it is stored.
#[inline(always)]
pub(super) fn stamped<'a, V: Codec>(
    kind: Kind,
    value: &'a V::View<'_>,
    now: i64,
    scratch: &'a mut Vec<u8>,
) -> Result<&'a [u8]> {
    if !matches!(kind, Kind::Expiring(_)) || V::is_null(value) && size_of_val(value) > 0 {
        return not_null::<V>(encoded::<V>(value, false, scratch)?);
    }
    scratch.clear();
    scratch.extend_from_slice(&now.to_be_bytes());
    V::encode(value, scratch)?;
    Ok(scratch)
}

/// Removing expired entries, a few at a time.
#[easy_ext::ext(Sweeping)]
pub impl State {
    /// When [`sweep`](Self::sweep) has work next, by the wall clock.
    fn sweep_due(&self) -> Option<i64> {
        self.shelves
            .iter()
            .flatten()
            .filter(|shelf| matches!(shelf.kind, Kind::Expiring(_)))
            .map(|shelf| shelf.sweep.due)
            .min()
    }

    /// Deletes some of the entries that have expired.
    fn sweep(&mut self) -> Result<()> {
        for shelf in self.shelves.iter_mut().flatten().filter(|shelf| shelf.sweep.due <= self.now) {
            let Kind::Expiring(time_to_live) = shelf.kind else { continue };
            let (mut expired, mut next) = (Vec::new(), None);
            let range = (Bound::Included(std::mem::take(&mut shelf.sweep.from)), Bound::Unbounded);
            for (seen, entry) in shelf.cache.range(Span::of(&range)).enumerate() {
                let (key, value) = entry?;
                if seen == SWEEP_STRIDE {
                    next = Some(key.into_owned());
                    break;
                } else if live(shelf.kind, Some(&value), self.now).is_none() {
                    expired.push(key.into_owned());
                }
            }
            expired.iter().for_each(|key| shelf.cache.write(shelf.cache.find(key), key, None));
            match next {
                Some(next) => shelf.sweep.from = next,
                None => {
                    let rest = (time_to_live / 2).clamp(Duration::from_secs(1), LONGEST_BETWEEN_SWEEPS);
                    shelf.sweep.due = self.now + rest.as_millis() as i64;
                }
            }
        }
        Ok(())
    }
}
