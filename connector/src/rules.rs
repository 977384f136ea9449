//! What a stream demands of each record. A server would refuse a whole batch, long after its records were sent.

use std::ops::RangeInclusive;
use std::rc::Rc;

use grete_core::batch::{OutBatch, RawRecord};
use grete_core::{Error, Result};

/// The timestamp of a record that has none, which any stream takes.
const NO_TIME: i64 = -1;

/// Gives the size of a batch once it is compressed.
pub type PackedSize = Rc<dyn Fn(&OutBatch) -> usize>;

/// What a stream demands of each record. By default, nothing.
#[derive(Clone)]
pub struct Rules {
    /// Whether a record must have a key.
    pub needs_keys: bool,
    /// By how many milliseconds a timestamp may be ahead of the clock.
    pub ahead_ms: RangeInclusive<i64>,
    /// If it takes a batch that is too large as long as that fits when compressed: how to measure one.
    pub packed_size: Option<PackedSize>,
}

impl Default for Rules {
    fn default() -> Self {
        Self { needs_keys: false, ahead_ms: i64::MIN..=i64::MAX, packed_size: None }
    }
}

impl Rules {
    /// Refuses a record whose key or timestamp the stream would refuse.
    #[inline(always)]
    pub fn check(&self, record: &RawRecord<'_>, now: i64) -> Result<()> {
        let is_timely = self.ahead_ms.contains(&record.timestamp.saturating_sub(now));
        if is_timely && (record.key.is_some() || !self.needs_keys) { Ok(()) } else { self.refuse(record) }
    }

    #[cold]
    fn refuse(&self, record: &RawRecord<'_>) -> Result<()> {
        if self.needs_keys && record.key.is_none() {
            return Err(Error::permanent("the topic is compacted, so it takes no record without a key"));
        }
        if record.timestamp == NO_TIME {
            return Ok(());
        }
        Err(Error::permanent(format!(
            "the timestamp {} is further from the present than the topic's message.timestamp.*.max.ms allow",
            record.timestamp
        )))
    }
}
