//! The diagnoses of a job whose tasks all run, and which still does not do its work.

use std::collections::BTreeSet;
use std::time::Duration;

use grete_control::coordinator::Goal;
use grete_control::messages::InputReport;
use grete_control::{Diagnosis, Load, Trouble};
use grete_core::Error;

use super::{Machine, Time};

/// A shorter silence is a gap between records.
const NOTABLE_SILENCE: Duration = Duration::from_secs(10);
/// At a trickle, the first records take a while to reach all partitions of a stream.
const NOTABLE_EMPTINESS: Duration = Duration::from_secs(60);
/// Partitions whose event times are closer than this have merely fallen quiet one after the other.
const NOTABLE_SKEW_MS: i64 = 60_000;

/// One way in which records go missing from a job's results.
pub struct Loss {
    pub diagnosis: Diagnosis,
    pub count: fn(&Load) -> u64,
    what: &'static str,
    remedy: &'static str,
}

pub const LOSSES: [Loss; 3] = [
    Loss {
        diagnosis: Diagnosis::RecordsSkipped,
        count: |load| load.records_skipped.saturating_sub(load.records_dead_lettered),
        what: "bad records are being skipped",
        remedy: "set streams.ID.on.error to dead-letter, which keeps each with its error; then mend the source or the job",
    },
    Loss {
        diagnosis: Diagnosis::RecordsLate,
        count: |load| load.records_late,
        what: "records are coming too late for their window or join",
        remedy: "look at their times with `grete dead-letters`, and allow that much lateness; a rewind mends closed windows",
    },
    Loss {
        diagnosis: Diagnosis::RecordsDeadLettered,
        count: |load| load.records_dead_lettered,
        what: "bad records are being dead-lettered",
        remedy: "see why with `grete dead-letters`; then mend the source or the job",
    },
];

impl Machine {
    pub(super) fn no_commits(&self, now: Time) -> Option<Trouble> {
        let lag_is_work = self.policy.is_endless && self.intent.goal == Goal::Run;
        let stuck = self.live_containers().flat_map(|container| {
            container.workers.iter().filter_map(move |it| Some((it.trends.stuck_since(lag_is_work)?, container.seat)))
        });
        let (since, seat) = stuck.min().filter(|(since, _)| now > *since + self.policy.commit_timeout)?;
        let waited = (now - since).as_secs();
        let error = Error::transient(format!("container {seat} has work, and has committed nothing for {waited} s"));
        Some(Diagnosis::NoCommits.of(error.remedy(
            "see its log; if its transactions time out, raise task.transaction.timeout.ms or lower task.max.concurrency",
        )))
    }

    pub(super) fn losses(&self, now: Time) -> impl Iterator<Item = Trouble> {
        LOSSES.iter().filter_map(move |loss| {
            let ago = now.saturating_sub(*self.history.lost_at.get(&loss.diagnosis)?);
            (ago < self.policy.recent).then(|| {
                let count = (loss.count)(&self.counts());
                let facts = format!("{}: {count} so far, the latest {} s ago", loss.what, ago.as_secs());
                loss.diagnosis.of(Error::transient(facts).remedy(loss.remedy))
            })
        })
    }

    pub(super) fn time_held_back(&self) -> Option<Trouble> {
        // An input that has ended is at the end of time.
        let newest = self.inputs().filter_map(|input| input.time).filter(|time| *time < i64::MAX).max()?;
        let begun: BTreeSet<_> =
            self.inputs().filter(|input| input.time.is_some()).map(|input| &input.stream).collect();
        let holds = |input: &&InputReport| {
            let is_filling = input.time.is_none() && begun.contains(&input.stream);
            let notable = if is_filling { NOTABLE_EMPTINESS } else { NOTABLE_SILENCE };
            input.silence.is_some_and(|silence| !silence.is_idle && silence.duration >= notable)
                && input.time.is_none_or(|time| newest.saturating_sub(time) > NOTABLE_SKEW_MS)
        };
        let holders = self.inputs().filter(holds);
        let worst = holders.clone().min_by_key(|input| (input.time, &input.stream, input.partition))?;
        let place = format!("stream {}, partition {}", worst.stream.name, worst.partition);
        let state = match worst.time {
            Some(time) => format!("is {} s behind the newest", newest.saturating_sub(time) / 1000),
            None => "has no time yet".into(),
        };
        let others = match holders.count() - 1 {
            0 => String::new(),
            count => format!("; {count} more are like it"),
        };
        let silent = worst.silence?.duration.as_secs();
        let facts =
            format!("event time is held back by {place}, which has been silent for {silent} s and {state}{others}");
        Some(Diagnosis::TimeHeldBack.of(Error::transient(facts).remedy(
            "see to whatever writes it; or set task.watermark.idle.ms to let the others go on without it, and \
             task.watermark.follow.clock=true to let time run on when all are quiet",
        )))
    }

    pub(super) fn falling_behind(&self) -> Option<Trouble> {
        let behind = self.workers().filter(|worker| worker.trends.is_falling_behind());
        let inputs = behind.flat_map(|worker| worker.report.active_tasks()).flat_map(|task| &task.inputs);
        let worst = inputs.max_by_key(|input| input.lag)?;
        let place = format!("stream {}, partition {}", worst.stream.name, worst.partition);
        let error = Error::transient(format!("{place} is falling behind, by {} records", worst.lag?));
        let can_grow = self.seat_count() * self.policy.workers < self.task_count();
        Some(Diagnosis::FallingBehind.of(error.remedy(match can_grow {
            true => "add containers with `grete scale`; if it is the only such partition, look for a hot key",
            false => "each task has a worker to itself, so add partitions or make the task quicker",
        })))
    }
}
