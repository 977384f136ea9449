//! Tells the next stages how far a task has got.

use grete_core::Result;
use grete_plan::checkpoint::Progress;
use grete_task::engine::Hook;
use grete_task::{Clock, Outputs};

use super::{Over, Task, TaskState};

/// Between commits, a task announces once it has sent so many records for each partition that must be told.
const RECORDS_PER_ANNOUNCEMENT: u64 = 1024;

impl Task<'_> {
    /// Announces its progress, if that has changed. It must have flushed, and have no calls under way.
    pub fn announce(&mut self, out: &mut Outputs) -> Result<()> {
        let progress = self.progress()?;
        if progress != self.announced {
            let partitions = out.announce(self.stage, &self.id, &progress)? as u64;
            self.announce_at = (partitions > 0).then_some(self.sent + partitions * RECORDS_PER_ANNOUNCEMENT);
            self.announced = progress;
        }
        Ok(())
    }

    /// In a backlog one commit spans much event time, and the next stages would hold all of it as state.
    pub(super) fn announce_early(&mut self, out: &mut Outputs) -> Result<()> {
        let is_due =
            self.announce_at.is_some_and(|at| self.sent >= at) && self.scope.watermark > self.announced.watermark;
        if !is_due || self.life != TaskState::Running || self.scope.ending || self.stage.has_feedback() {
            return Ok(());
        }
        self.hook(out, Hook::Flush)?;
        if self.scope.calls.count() == 0 { self.announce(out) } else { Ok(()) }
    }

    /// What the next stages should hear of it now.
    fn progress(&mut self) -> Result<Progress> {
        let mut watermark = self.scope.watermark;
        if self.scope.ending {
            watermark = self.inputs.iter().filter_map(|input| input.mark.time).max();
        }
        // What a timer sends has the timer's time, so the next stages must wait for those that are due.
        if let Some((soonest, _)) = self.state.soonest_timer(Clock::Event)? {
            watermark = watermark.min(Some(soonest.saturating_sub(1)));
            self.busy_until = self.busy_until.max(self.stage.has_feedback().then_some(soonest));
        }
        Ok(Progress {
            watermark: watermark.max(self.announced.watermark),
            idle: self.idle && watermark == self.scope.watermark,
            busy_until: self.busy_until,
            drained: (self.over == Some(Over::Drained)).then(|| self.run.clone()),
            ended: self.over == Some(Over::Ended),
        })
    }
}
