//! Event time: watermarks, idleness and the end of input. Nothing here does I/O or reads a clock.
//!
//! Time moves in three steps.
//!
//! 1. Each partition that a task reads has a [`PartitionClock`]. Records move it, once their times have passed the
//!    [`Screen`]. A task's [`watermark`] is the oldest time on its clocks.
//! 2. With its commit, a worker writes one [`Report`] for all its tasks of a stage: their [`Progress`], and the offsets
//!    that they have written up to.
//! 3. Every worker reads all reports onto its [`Board`]. The clock of a repartition stream's partition takes on its
//!    writers' progress once it has been read up to those offsets.
//!
//! No partition is ever left out of a watermark. One that is idle, or a table that has caught up, is moved forward to
//! the [`Front`] instead. So there is no flag that could outlive its truth, and a worker that dies only stops time.

mod board;
mod front;
mod partition;
mod screen;
#[cfg(test)]
mod simulation;

use std::time::Duration;

pub use board::{Board, Report, Reporter};
pub use front::Front;
use grete_core::{Config, Error, Result, choices, setting};
pub use partition::{PartitionClock, Role, watermark};
pub use screen::{Screen, is_a_date};
use serde::{Deserialize, Serialize};

setting! {
    /// For how long a partition must stay empty before event time goes on without it.
    pub IDLE_AFTER: Duration = ["task.watermark.idle.ms"];
    /// Whether event time runs on with the wall clock while all partitions are idle.
    pub FOLLOW_CLOCK: bool = ["task.watermark.follow.clock"], default "false";
    ALLOWANCE: i64 = ["task.watermark.allowance.ms"], default "60000";
    ON_LATE: OnLate = ["job.on.late"], default "dead-letter";
}

choices! {
    /// What becomes of a late record that the job does not take itself.
    pub enum OnLate {
        /// It is counted, and kept in the job's dead-letter stream.
        DeadLetter = "dead-letter",
        /// It is only counted.
        Drop = "drop",
    }
}

/// What a job has asked of time. Spans are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// After how long an empty partition is idle, if ever.
    pub idle_after: Option<i64>,
    /// Whether time runs on while all partitions are idle.
    pub follows_clock: bool,
    /// How far a time may be ahead before it is wild. `None` trusts every time.
    pub allowance: Option<i64>,
    /// What becomes of late records.
    pub on_late: OnLate,
}

impl Rules {
    /// The rules in a config.
    pub fn new(config: &Config) -> Result<Self> {
        let idle_after = config.optional(&IDLE_AFTER)?.map(|span| i64::try_from(span.as_millis()).unwrap_or(i64::MAX));
        let follows_clock = config.get(&FOLLOW_CLOCK)?;
        if follows_clock && idle_after.is_none() {
            return Err(Error::config(format!("{} needs to know when a partition is idle", FOLLOW_CLOCK.key()))
                .remedy(format!("set {} too", IDLE_AFTER.key())));
        }
        let allowance = Some(config.get(&ALLOWANCE)?).filter(|allowance| *allowance >= 0);
        Ok(Self { idle_after, follows_clock, allowance, on_late: config.get(&ON_LATE)? })
    }
}

/// Why a partition, or a task, gives no more records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Over {
    /// For this run.
    Drained,
    /// For ever.
    Ended,
}

/// How far a task has got, or all of a group of tasks. It only ever moves forward.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The event time that all its inputs have reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<i64>,
    /// Where the job needs a [`Front`]: the newest time that it has read from outside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest: Option<i64>,
    /// In a stage with feedback, the last round for which it has made work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy_until: Option<i64>,
    /// The run in which it has drained, and will write no more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drained: Option<String>,
    /// Whether its inputs have ended, and it will never write again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ended: bool,
}

impl Progress {
    /// Whether it will write no more in a run, and why.
    pub fn over(&self, run: &str) -> Option<Over> {
        if self.ended {
            return Some(Over::Ended);
        }
        (self.drained.as_deref() == Some(run)).then_some(Over::Drained)
    }

    /// What holds for all of a group.
    pub fn of_all<'a>(group: impl Iterator<Item = &'a Self> + Clone, run: &str) -> Self {
        let over = group.clone().map(|member| member.over(run)).min().flatten();
        Self {
            watermark: oldest_live(group.clone().map(|member| (member.watermark, member.ended))),
            newest: group.clone().filter_map(|member| member.newest).max(),
            busy_until: group.filter_map(|member| member.busy_until).max(),
            drained: (over == Some(Over::Drained)).then(|| run.to_owned()),
            ended: over == Some(Over::Ended),
        }
    }

    /// Adds what another statement about the same task says, which may be an older one.
    fn learn(&mut self, other: &Self, run: &str) {
        self.watermark = self.watermark.max(other.watermark);
        self.newest = self.newest.max(other.newest);
        self.busy_until = self.busy_until.max(other.busy_until);
        self.ended |= other.ended;
        if self.drained.is_none() && other.over(run) == Some(Over::Drained) {
            self.drained = Some(run.to_owned());
        }
    }
}

/// Of times that each come with whether their source has ended: the oldest of the live ones, or else the newest.
fn oldest_live(times: impl Iterator<Item = (Option<i64>, bool)> + Clone) -> Option<i64> {
    let live = times.clone().filter(|(_, ended)| !ended).map(|(time, _)| time);
    live.min().unwrap_or_else(|| times.filter_map(|(time, _)| time).max())
}
