//! What one worker's reports show only over time.

use std::time::Duration;

use grete_control::messages::{Phase, WorkerReport};

use super::Time;

/// Input that comes in bursts leaves a lag that falls between them. Its growth shows only over a longer span.
const LAG_SPANS: [Duration; 3] = [Duration::from_secs(4), Duration::from_secs(60), Duration::from_secs(900)];

/// Follows the lowest lag in each span of one length.
#[derive(Default)]
struct LagFloor {
    span_start: Time,
    /// In this span so far.
    lowest: u64,
    /// In the span before.
    last: u64,
    /// How many spans in a row it has risen in.
    rises: u32,
}

impl LagFloor {
    fn observe(&mut self, lag: u64, span: Duration, now: Time) {
        self.lowest = self.lowest.min(lag);
        if self.lowest < self.last {
            self.rises = 0;
        }
        if now >= self.span_start + span {
            let rises = if self.lowest > self.last { self.rises + 1 } else { 0 };
            *self = Self { span_start: now, lowest: lag, last: self.lowest, rises };
        }
    }
}

#[derive(Default)]
pub struct Trends {
    floors: [LagFloor; LAG_SPANS.len()],
    /// Since when it has had records that are processed and not committed.
    uncommitted_since: Option<Time>,
    /// Since when it has had lag and made no commit.
    backlog_since: Option<Time>,
    /// When its loop was last seen to turn.
    turned_at: Option<Time>,
}

impl Trends {
    pub fn observe(&mut self, before: &WorkerReport, report: &WorkerReport, now: Time) {
        let lag = report.lag().unwrap_or(0);
        // A second's work is no backlog, and markers and open transactions leave a few offsets even in an idle job.
        let backlog = if lag as f64 > report.rate_in + 100.0 { lag } else { 0 };
        self.floors.iter_mut().zip(LAG_SPANS).for_each(|(floor, span)| floor.observe(backlog, span, now));

        let runs = report.tasks.iter().any(|task| task.phase == Phase::Running);
        let waits = runs && report.commits == before.commits;
        let has_processed = report.records_in > before.records_in;
        self.uncommitted_since = self.uncommitted_since.or(has_processed.then_some(now)).filter(|_| waits);
        self.backlog_since = self.backlog_since.or(Some(now)).filter(|_| waits && lag > 0);
        self.turned_at = if report.age == before.age { self.turned_at } else { Some(now) }.filter(|_| runs);
    }

    pub fn is_falling_behind(&self) -> bool {
        self.floors.iter().any(|floor| floor.rises >= 2)
    }

    /// Since when it has had work and made no commit. Lag is no work in a run that leaves some input unread, or waits
    /// for one stage to end before it begins the next.
    pub fn stuck_since(&self, lag_is_work: bool) -> Option<Time> {
        let backlog_since = self.backlog_since.filter(|_| lag_is_work);
        [self.uncommitted_since, backlog_since, self.turned_at].into_iter().flatten().min()
    }
}
