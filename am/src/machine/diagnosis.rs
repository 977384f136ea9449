//! Says what is wrong with the job, and what to do about it.

use std::time::Duration;

use grete_control::messages::Phase;
use grete_control::{Departure, Diagnosis, Trouble};
use grete_core::Error;

use super::{Machine, Time};

/// Shorter waits are normal, and not worth a word.
const NOTABLE_WAIT: Duration = Duration::from_secs(3);
/// So many failures of one container within this time are a crash loop.
const CRASH_LOOP: (usize, Duration) = (3, Duration::from_secs(60));
/// Several heartbeats are missing by then.
const NOTABLE_SILENCE: Duration = Duration::from_secs(5);

impl Machine {
    /// Every reason why the job is not simply running, in no order.
    pub(super) fn troubles(&self, now: Time) -> impl Iterator<Item = Trouble> {
        let taking_over =
            || Diagnosis::TakingOver.of(Error::transient("getting ready to take over from the running job"));
        let holdups = self.workers().filter_map(|worker| worker.report.trouble.clone()).map(Trouble::from);
        let others = [
            self.stalled().or_else(|| self.silent_container(now)),
            self.crash_loop(now).or_else(|| self.recent_failure(now)),
            self.waiting_for_room(now),
            self.restoring(now),
            (!self.holds_job).then(taking_over),
            self.no_commits(now),
            self.time_held_back(),
            self.falling_behind(),
        ];
        holdups.chain(others.into_iter().flatten()).chain(self.losses(now))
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

    fn silent_container(&self, now: Time) -> Option<Trouble> {
        let heard = self.live_containers().filter(|container| container.has_run);
        let container = heard.min_by_key(|it| it.heard_at).filter(|it| now >= it.heard_at + NOTABLE_SILENCE)?;
        let silence = (now - container.heard_at).as_secs();
        let facts = format!("container {} on {} has not been heard for {silence} s", container.seat, container.host);
        let remedy = format!("it is replaced after {} s; look at that host", self.policy.heartbeat_timeout.as_secs());
        Some(Diagnosis::Stalled.of(Error::transient(facts).remedy(remedy)))
    }

    /// The containers that have failed within a span, the latest first.
    fn failures(&self, span: Duration, now: Time) -> impl Iterator<Item = (&Departure, &Error)> + Clone {
        let recent = self.history.departures.iter().rev().take_while(move |departure| now < departure.at + span);
        recent.filter_map(|departure| Some((departure, departure.cause.as_ref()?)))
    }

    fn crash_loop(&self, now: Time) -> Option<Trouble> {
        let (times, span) = CRASH_LOOP;
        let failures = self.failures(span, now);
        failures.clone().find_map(|(departure, cause)| {
            let count = failures.clone().filter(|(other, _)| other.seat == departure.seat).count();
            let what = || format!("has failed {count} times in a minute");
            (count >= times && now < departure.at + self.policy.recent)
                .then(|| Diagnosis::CrashLoop.of(explain(departure, cause, &what())))
        })
    }

    fn recent_failure(&self, now: Time) -> Option<Trouble> {
        let (departure, cause) = self.failures(self.policy.recent, now).next()?;
        let what = format!("failed {} s ago", now.saturating_sub(departure.at).as_secs());
        Some(Diagnosis::ContainerFailed.of(explain(departure, cause, &what)))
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
}

fn explain(Departure { seat, logs, .. }: &Departure, cause: &Error, what: &str) -> Error {
    cause.clone().context(format!("container {seat} {what}")).remedy(match logs {
        Some(_) => format!("see `grete logs JOB --container {seat}`"),
        None => "see the terminal that the job runs in".into(),
    })
}
