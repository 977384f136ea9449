//! How much a transaction can take while brokers throttle its producer.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Brokers measure a client's rate over so long, by default.
const MEASURED: Duration = Duration::from_secs(10);
/// A quota may have been lifted after so long without a pause.
const REMEMBERED: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(500);
const SMALLEST_WINDOW: usize = 256 << 10;
const LARGEST_WINDOW: usize = 4 << 20;

/// What one thread has lately written, and how it was slowed down.
#[derive(Default)]
pub struct Quota {
    /// Acknowledged bytes, by the tick that they fall in.
    written: VecDeque<(Instant, usize)>,
    throttled: Option<Throttled>,
}

struct Throttled {
    until: Instant,
    bytes_per_second: f64,
}

impl Quota {
    pub fn acknowledged(&mut self, bytes: usize, now: Instant) {
        while self.written.pop_front_if(|(tick, _)| now.duration_since(*tick) > MEASURED).is_some() {}
        match self.written.back_mut().filter(|(tick, _)| now.duration_since(*tick) < TICK) {
            Some((_, sum)) => *sum += bytes,
            None => self.written.push_back((now, bytes)),
        }
    }

    /// A broker asks for just the pause that brings the rate down to the quota.
    pub fn throttled(&mut self, pause: Duration, now: Instant) {
        let until = self.resumes_at().map_or(now + pause, |until| until.max(now + pause));
        let bytes_per_second = self.recent_bytes(now) as f64 / (MEASURED + pause).as_secs_f64();
        self.throttled = Some(Throttled { until, bytes_per_second });
    }

    fn recent_bytes(&self, now: Instant) -> usize {
        self.written.iter().filter(|(tick, _)| now.duration_since(*tick) <= MEASURED).map(|(_, bytes)| bytes).sum()
    }

    /// When the last pause is over.
    pub fn resumes_at(&self) -> Option<Instant> {
        self.throttled.as_ref().map(|throttled| throttled.until)
    }

    /// The rate that is achieved, if there was a pause within so long.
    pub fn rate(&self, within: Duration, now: Instant) -> Option<f64> {
        let throttled = self.throttled.as_ref().filter(|throttled| now < throttled.until + within)?;
        Some(throttled.bytes_per_second)
    }

    /// Whether more pauses must be expected.
    pub fn is_in_force(&self, now: Instant) -> bool {
        self.rate(REMEMBERED, now).is_some()
    }

    /// The bytes that take a quarter of a transaction's time.
    pub fn allowance(&self, timeout: Duration, now: Instant) -> Option<usize> {
        self.rate(REMEMBERED, now).map(|rate| (rate * timeout.as_secs_f64() / 4.0) as usize)
    }

    /// How much may be unacknowledged. A broker lets ten seconds' worth pass before its first pause, and what is under
    /// way by then must still get through in time.
    pub fn window(&self, now: Instant) -> usize {
        (self.recent_bytes(now) / 8).clamp(SMALLEST_WINDOW, LARGEST_WINDOW)
    }
}
