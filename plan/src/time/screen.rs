//! Which times may move a partition's clock.

use std::ops::Range;

use grete_core::{Error, Result};

use super::{ALLOWANCE, Role, Rules};

/// Kafka's timestamp for a record that has none.
const MISSING: i64 = -1;
/// The years 2001 to 2096 in seconds, which as milliseconds are five weeks of 1970.
const SECONDS: Range<i64> = 1_000_000_000..4_000_000_000;
/// A day in 1973. Earlier timestamps come from tests and mistakes, not from a clock.
const FIRST_DATE: i64 = 100_000_000_000;

/// Whether milliseconds since 1970 can have been read from a real clock.
#[inline]
pub fn is_a_date(time: i64) -> bool {
    time >= FIRST_DATE
}

/// Judges the times of one partition's records, at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Screen {
    /// Whether a time that is missing, or in seconds, makes a bad record.
    is_strict: bool,
    allowance: i64,
    /// The latest time that the wall clock allows.
    horizon: i64,
}

impl Screen {
    /// The screen for a partition at a time by the wall clock.
    pub fn new(rules: &Rules, role: Role, now: i64) -> Self {
        // A partition that ends moves no watermark, so none of its times can do harm.
        let allowance = rules.allowance.filter(|_| role != Role::Ends).unwrap_or(i64::MAX);
        let is_strict = rules.allowance.is_some() && role != Role::Follows;
        Self { is_strict, allowance, horizon: now.saturating_add(allowance) }
    }

    /// Refuses what is no time in milliseconds. `newest` is the partition's time so far, or `i64::MIN`.
    #[inline(always)]
    pub fn check(&self, time: i64, newest: i64) -> Result<()> {
        if time == MISSING || SECONDS.contains(&time) { self.check_suspect(time, newest) } else { Ok(()) }
    }

    #[cold]
    fn check_suspect(&self, time: i64, newest: i64) -> Result<()> {
        // Made-up data that counts from 0 gets there step by step.
        let has_crept_up = (0..FIRST_DATE).contains(&newest);
        if !self.is_strict || time != MISSING && has_crept_up {
            return Ok(());
        }
        let (problem, cure) = match time {
            MISSING => {
                ("it has no time, since -1 stands for none".into(), "take the time from its content with event_time")
            }
            _ => (
                format!("its time {time} looks like seconds since 1970, but times are milliseconds"),
                "multiply it by 1000 in event_time",
            ),
        };
        Err(Error::permanent(problem).remedy(format!("{cure}; or, if it is meant, set {}=-1", ALLOWANCE.key())))
    }

    /// Whether a time is too far ahead of the wall clock, or of its record's own timestamp, to move anything.
    #[inline(always)]
    pub fn is_wild(&self, time: i64, timestamp: i64) -> bool {
        time > self.horizon || time > timestamp.saturating_add(self.allowance) && is_a_date(timestamp)
    }

    /// Refuses to go on from a stored time that makes every record late.
    pub fn check_stored(&self, time: i64) -> Result<()> {
        /// The host that stored it may have had another clock.
        const SKEW: i64 = 5 * 60_000;
        if time <= self.horizon.saturating_add(SKEW) {
            return Ok(());
        }
        let problem = format!("its event time {time} has run ahead of the clock, so every record would be late");
        Err(Error::permanent(problem).remedy("run `grete checkpoint --reset-time`, which keeps offsets and state"))
    }
}
