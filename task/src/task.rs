//! The trait that job authors implement.

use grete_core::Result;

use crate::codec::Codec;
use crate::{Context, Record, Step, Timer};

/// Processes one partition of a stream. The value given to [`Job::task`](crate::Job::task) is cloned for each.
///
/// All that a callback does to stores, timers and outputs is committed together with the record's offset. The
/// task's own fields are not: after a crash they start again as a fresh clone.
#[expect(unused_variables, reason = "the names document the callbacks")]
pub trait Task<K: Codec, V: Codec>: Clone + 'static {
    /// Handles one record.
    fn process(&mut self, record: Record<'_, K, V>, cx: &mut Context) -> Result<()>;

    /// Runs when the task starts or restarts, after its stores are restored.
    fn init(&mut self, cx: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Runs every `task.window.ms`, if that is set.
    fn window(&mut self, cx: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Runs when a timer is due.
    fn timer(&mut self, timer: Timer<'_>, cx: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Runs before each commit. Send what the task has [buffered](crate::Stage::buffer) here.
    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Runs when all inputs have ended and all timers have fired, and again until it answers [`Step::Done`].
    fn end(&mut self, cx: &mut Context) -> Result<Step> {
        Ok(Step::Done)
    }

    /// Runs when the job drains and this task has no more to read. The job may resume later.
    fn drain(&mut self, cx: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Runs after the task's last commit, when it stops or moves. It does not run after a failure.
    fn close(&mut self) {}
}
