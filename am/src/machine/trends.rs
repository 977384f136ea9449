//! What one worker's reports show only over time.

use std::time::Duration;

use grete_control::messages::{Phase, WorkerReport};

use super::Time;

const LAG_SPAN: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Trends {
    /// The lag at the end of the last span.
    lag: u64,
    span_start: Time,
    /// How many spans in a row the lag has grown in, while it was more than a second's work.
    rises: u32,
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
        if now >= self.span_start + LAG_SPAN {
            // Markers and open transactions leave a few offsets even in an idle job.
            let has_risen = lag > self.lag && lag as f64 > report.rate_in + 100.0;
            self.rises = if has_risen { self.rises + 1 } else { 0 };
            self.lag = lag;
            self.span_start = now;
        }

        let runs = report.tasks.iter().any(|task| task.phase == Phase::Running);
        let waits = runs && report.commits == before.commits;
        let has_processed = report.records_in > before.records_in;
        self.uncommitted_since = self.uncommitted_since.or(has_processed.then_some(now)).filter(|_| waits);
        self.backlog_since = self.backlog_since.or(Some(now)).filter(|_| waits && lag > 0);
        self.turned_at = if report.age == before.age { self.turned_at } else { Some(now) }.filter(|_| runs);
    }

    pub fn is_falling_behind(&self) -> bool {
        self.rises >= 2
    }

    /// Since when it has had work and made no commit. Lag is no work in a run that leaves some input unread, or waits
    /// for one stage to end before it begins the next.
    pub fn stuck_since(&self, lag_is_work: bool) -> Option<Time> {
        let backlog_since = self.backlog_since.filter(|_| lag_is_work);
        [self.uncommitted_since, backlog_since, self.turned_at].into_iter().flatten().min()
    }
}
