//! What travels with a record from one operator to the next.

use grete_task::{Error, Headers, Result};

/// What a record has beside its key and value.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub timestamp: i64,
    pub headers: Headers<'a>,
}

impl Frame<'_> {
    pub fn at(timestamp: i64) -> Self {
        Self { timestamp, headers: Headers::default() }
    }

    /// The timestamp, such that sums of it and a few durations cannot overflow.
    #[inline]
    pub fn event_time(&self) -> Result<i64> {
        match self.timestamp.unsigned_abs() < 1 << 62 {
            true => Ok(self.timestamp),
            false => Err(Error::permanent(format!("{} is no time in milliseconds", self.timestamp))),
        }
    }
}
