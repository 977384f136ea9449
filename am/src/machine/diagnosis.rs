//! Says what is wrong with the job, and what to do about it.

use std::time::Duration;

use grete_control::messages::{Phase, WorkerReport};
use grete_control::{Diagnosis, Trouble};
use grete_core::Error;

use super::{Machine, Time};

/// Shorter waits are normal, and not worth a word.
const NOTABLE_WAIT: Duration = Duration::from_secs(3);
/// So many failures of one container within this time are a crash loop.
const CRASH_LOOP: (usize, Duration) = (3, Duration::from_secs(60));
const LAG_SPAN: Duration = Duration::from_secs(4);

/// Whether a worker's lag keeps growing.
#[derive(Default)]
pub struct LagTrend {
    /// The lag at the end of the last span, and when that was.
    last: (u64, Time),
    /// How many spans in a row it has grown in, while it was more than a second's work.
    rises: u32,
}

impl LagTrend {
    pub fn observe(&mut self, report: &WorkerReport, now: Time) {
        if now >= self.last.1 + LAG_SPAN {
            let lag = report.lag().unwrap_or(0);
            // Markers and open transactions leave a few offsets even in an idle job.
            let has_risen = lag > self.last.0 && lag as f64 > report.rate_in + 100.0;
            (self.last, self.rises) = ((lag, now), if has_risen { self.rises + 1 } else { 0 });
        }
    }
}

impl Machine {
    /// The most pressing reason why the job is not simply running.
    pub(super) fn trouble(&self, now: Time) -> Option<Trouble> {
        let taking_over =
            || Diagnosis::TakingOver.of(Error::transient("getting ready to take over from the running job"));
        let holdups = self.workers().filter_map(|worker| worker.report.trouble.as_ref());
        (holdups.min_by_key(|holdup| holdup.kind).cloned().map(Trouble::from))
            .or_else(|| self.stalled())
            .or_else(|| self.crash_loop(now))
            .or_else(|| self.waiting_for_room(now))
            .or_else(|| self.restoring(now))
            .or_else(|| (!self.holds_job).then(taking_over))
            .or_else(|| self.falling_behind())
    }

    fn stalled(&self) -> Option<Trouble> {
        let stall = self.live_containers().find_map(|container| container.stall.as_ref())?;
        let error = Error::transient(format!(
            "{}: a callback has not returned for {} s",
            stall.place,
            stall.duration.as_secs()
        ));
        Some(Diagnosis::Stalled.of(error.remedy("look at that record, and at what the callback waits for")))
    }

    fn crash_loop(&self, now: Time) -> Option<Trouble> {
        let (times, span) = CRASH_LOOP;
        let recent = self.history.departures.iter().rev().take_while(|departure| now < departure.at + span);
        let failures = recent.filter_map(|departure| Some((departure.seat, departure.cause.as_ref()?)));
        failures.clone().find_map(|(seat, cause)| {
            let count = failures.clone().filter(|(other, _)| *other == seat).count();
            let error = || cause.clone().context(format!("container {seat} has failed {count} times in a minute"));
            (count >= times)
                .then(|| Diagnosis::CrashLoop.of(error().remedy(format!("see `grete logs --container {seat}`"))))
        })
    }

    fn waiting_for_room(&self, now: Time) -> Option<Trouble> {
        let mut asks =
            self.seats.values().filter_map(|seat| seat.ask.as_ref()).filter(|ask| now >= ask.since + NOTABLE_WAIT);
        Some(
            Diagnosis::NoRoom.of(match (&asks.next()?.host, asks.count()) {
                (Some(host), 0) => Error::transient(format!("waiting for room on {host}")),
                (_, others) => Error::transient(format!(
                    "waiting for the cluster to find room for {} of the job's containers",
                    others + 1
                ))
                .remedy("free capacity in the queue, or ask for fewer or smaller containers"),
            }),
        )
    }

    /// Offsets replayed, and to replay in all, by the tasks that wait for that.
    fn restore_progress(&self) -> Option<(u64, u64)> {
        let progress = |phase| if let Phase::Restoring { done, total } = phase { Some((done, total)) } else { None };
        self.active_phases().filter_map(progress).reduce(|a, b| (a.0 + b.0, a.1 + b.1)).filter(|(done, all)| done < all)
    }

    pub(super) fn time_restore(&mut self, now: Time) {
        let left = self.restore_progress().map(|(done, total)| total - done);
        self.restore = left.map(|left| self.restore.filter(|(_, before)| *before >= left).unwrap_or((now, left)));
    }

    fn restoring(&self, now: Time) -> Option<Trouble> {
        let (done, total) = self.restore_progress()?;
        let left = total - done;
        let time_left = self.restore.filter(|(_, before)| *before > left).map(|(since, before)| {
            format!(", about {:.0} s left", ((now - since).as_secs_f64() * left as f64 / (before - left) as f64).ceil())
        });
        let error =
            Error::transient(format!("restoring state, {}% done{}", 100 * done / total, time_left.unwrap_or_default()));
        Some(Diagnosis::Restoring.of(error.remedy("wait; job.standbytasks.replication.factor=2 avoids such waits")))
    }

    fn falling_behind(&self) -> Option<Trouble> {
        let behind = self.workers().filter(|worker| worker.lag_trend.rises >= 2);
        let inputs = behind.flat_map(|worker| worker.report.active_tasks()).flat_map(|task| &task.inputs);
        let worst = inputs.max_by_key(|input| input.lag)?;
        let (stream, partition, lag) = (&worst.stream.name, worst.partition, worst.lag?);
        let error =
            Error::transient(format!("stream {stream}, partition {partition} is falling behind, by {lag} records"));
        let can_grow = self.seat_count() * self.policy.workers < self.task_count();
        Some(Diagnosis::FallingBehind.of(error.remedy(match can_grow {
            true => "add containers with `grete scale`; if it is the only such partition, look for a hot key",
            false => "each task has a worker to itself, so add partitions or make the task quicker",
        })))
    }
}
