//! Chooses the container count from lag and from how busy the workers are.
//!
//! It does not flap because it shrinks only when the remaining workers would be far less busy than growing requires,
//! and because each change, restore or move starts the observation again.

use std::time::Duration;

use grete_control::{Diagnosis, Load, State};

use super::{Machine, Time};

const GROW_ABOVE_BUSY: f64 = 0.85;
/// Busy workers are enough if the backlog would be gone within this many seconds of their work.
const GROW_ABOVE_BACKLOG_SECONDS: f64 = 5.0;
const GROW_AFTER: Duration = Duration::from_secs(30);
const SHRINK_BELOW_BUSY: f64 = 0.5;
const SHRINK_AFTER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Autoscaler {
    /// The count that has seemed right without a break, and since when.
    trend: Option<(u32, Time)>,
}

impl Machine {
    pub(super) fn autoscale(&mut self, now: Time) {
        let Some(range) = self.policy.autoscale.clone().filter(|_| self.policy.can_restart) else { return };
        let count = self.seat_count();
        let candidates = self.candidates();
        let load = Load::of(candidates.values().flat_map(|seat| &seat[0].workers).map(|worker| &worker.report));
        let backlog = load.lag.unwrap_or(0) as f64 > load.rate_in * GROW_ABOVE_BACKLOG_SECONDS;
        // Under less pressing troubles, the load still shows what the job needs.
        let is_disturbed = self.troubles(now).any(|trouble| trouble.diagnosis <= Diagnosis::NoCommits);
        let better = if self.state() != State::Running || is_disturbed {
            count
        } else if backlog && load.busy > GROW_ABOVE_BUSY {
            (count + count.div_ceil(2)).min(*range.end()).min(self.task_count())
        } else if !backlog && load.busy * f64::from(count) < SHRINK_BELOW_BUSY * f64::from(count - 1) {
            (count - count.div_ceil(4)).max(*range.start()).min(count)
        } else {
            count
        };
        let since = self.autoscaler.trend.filter(|(trend, _)| *trend == better).map_or(now, |(_, since)| since);
        self.autoscaler.trend = (better != count).then_some((better, since));
        if better != count && now >= since + if better > count { GROW_AFTER } else { SHRINK_AFTER } {
            let busy = 100.0 * load.busy;
            self.history
                .note(now, format!("scaling from {count} to {better} containers, as workers are {busy:.0}% busy"));
            self.intent.containers = better;
            self.autoscaler.trend = None;
        }
    }
}
