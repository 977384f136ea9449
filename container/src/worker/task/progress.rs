//! A task's watermark, and what the next stages may hear of it.

use grete_core::Result;
use grete_plan::envelope::Announcement;
use grete_plan::time::{self, Over, Progress, Role};
use grete_task::engine::{DueTimers, Hook, OutputsControl};
use grete_task::{Clock, Outputs};

use super::{Input, Task, TaskState};

/// Between commits, a task announces once it has sent or read so many records for each partition that must be told.
const RECORDS_PER_ANNOUNCEMENT: u64 = 1024;

impl Task<'_> {
    /// Why its inputs give no more records, once none does.
    pub(super) fn inputs_over(&self) -> Option<Over> {
        self.inputs.iter().map(|input| input.flow.over).min().unwrap_or(Some(Over::Ended))
    }

    /// The time up to which its event timers are due. It never goes back.
    pub(super) fn input_watermark(&self) -> Option<i64> {
        if self.inputs_over() == Some(Over::Ended) {
            return Some(i64::MAX);
        }
        if self.stage.has_feedback() {
            let is_loading = |input: &Input| !input.declaration.feedback && input.flow.over != Some(Over::Ended);
            let feedback = self.inputs.iter().filter(|input| input.declaration.feedback);
            let round = feedback.map(|input| input.clock.time().map_or(0, |done| done + 1)).min();
            return round.filter(|_| !self.inputs.iter().any(is_loading));
        }
        self.inputs_time().max(self.scope.watermark)
    }

    fn inputs_time(&self) -> Option<i64> {
        time::watermark(self.inputs.iter().map(|input| (&input.clock, input.flow.over)))
    }

    /// Whether later stages wait for the time in records that it reads from outside the job.
    pub fn leads_time(&self) -> bool {
        self.audience > 0
            && self.inputs.iter().all(|input| input.declaration.awaited && input.clock.role() == Role::Leads)
    }

    /// By how many offsets it is known to be behind.
    pub fn lag(&self) -> u64 {
        self.inputs.iter().filter(|input| input.flow.over.is_none()).filter_map(Input::lag).sum()
    }

    /// The newest event time that it has read from outside the job.
    pub fn newest_time(&self) -> Option<i64> {
        self.inputs.iter().filter_map(|input| input.clock.newest(input.flow.over)).max()
    }

    /// Brings its progress up to date. It must have flushed, and have no calls under way.
    pub fn update_progress(&mut self) -> Result<()> {
        assert_eq!(self.scope.calls.count(), 0, "a call's record is not done with until its reply is");
        let mut watermark = match self.over {
            _ if !self.scope.ending => self.scope.watermark,
            _ if self.stage.has_feedback() => self.inputs.iter().filter_map(|input| input.clock.time()).max(),
            Some(Over::Ended) => self.inputs_time(),
            // What it sends while it ends may bear any time.
            _ => None,
        };
        // What a timer sends has the timer's time, so the next stages must wait for those that are due.
        if let Some((soonest, _)) = self.state.soonest_timer(Clock::Event)? {
            watermark = watermark.min(Some(soonest.saturating_sub(1)));
            self.busy_until = self.busy_until.max(self.stage.has_feedback().then_some(soonest));
        }
        self.progress = Progress {
            watermark: watermark.max(self.progress.watermark),
            newest: self.newest_time().filter(|_| self.shared.tuning.needs_front),
            busy_until: self.busy_until,
            drained: (self.over == Some(Over::Drained)).then(|| self.run.clone()),
            ended: self.over == Some(Over::Ended),
        };
        self.time_has_moved = false;
        Ok(())
    }

    /// In a backlog one commit spans much event time, and the next stages would hold all of it as state.
    pub(super) fn announce_if_due(&mut self, out: &mut Outputs) -> Result<()> {
        let enough = self.audience * RECORDS_PER_ANNOUNCEMENT;
        // An announcement empties the buffers, which should first have combined what they can.
        let combined_until =
            || Some(self.progress.watermark?.saturating_add(self.code.combining_span().saturating_mul(2)));
        let has_read_enough =
            || self.records - self.records_announced >= enough && self.scope.watermark > combined_until();
        let is_due = self.audience > 0
            && self.scope.watermark > self.progress.watermark
            && (self.sent_unannounced >= enough || has_read_enough());
        if !is_due || self.life != TaskState::Running || self.scope.ending || self.stage.has_feedback() {
            return Ok(());
        }
        self.hook(out, Hook::Flush)?;
        if self.scope.calls.count() > 0 {
            return Ok(());
        }
        self.update_progress()?;
        self.sent_unannounced = 0;
        self.records_announced = self.records;
        if let Some(watermark) = self.progress.watermark {
            out.announce(self.stage, Announcement { generation: self.generation, task: self.number, watermark });
            self.has_announced = true;
        }
        Ok(())
    }
}
