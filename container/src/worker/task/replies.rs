//! Hands the replies of calls to the job's code, and blames a failure on the record that the call was made for.

use std::rc::Rc;
use std::sync::atomic::Ordering;

use grete_core::{Error, Result};
use grete_task::Outputs;
use grete_task::engine::{Origin, Replying};

use super::Task;
use super::records::check_blame;

impl Task<'_> {
    pub fn deliver_replies(&mut self, out: &mut Outputs) -> Result<()> {
        self.take_turn(out, Self::take_replies).0
    }

    pub(super) fn take_replies(&mut self, out: &mut Outputs) -> Result<()> {
        self.touched = true;
        while self.scope.calls.has_reply() {
            match self.scope.calls.oldest_origin() {
                Some(origin) => self.take_reply_for(origin, out)?,
                None => self.call(out, None, |_, _, cx| cx.deliver_reply())?,
            }
        }
        Ok(())
    }

    fn take_reply_for(&mut self, origin: Rc<Origin>, out: &mut Outputs) -> Result<()> {
        let later_calls = self.scope.calls.count() - 1;
        let is_guarded = origin.batch.is_some();
        if is_guarded {
            self.hold(out);
        }
        let at_hand = self.shared.activity.offset();
        let result = self.call(out, Some(origin.input), |_, _, cx| {
            at_hand.store(origin.offset, Ordering::Relaxed);
            cx.deliver_reply()
        });
        self.shared.storage.check()?;
        if is_guarded && self.release(out, result.is_ok())? {
            origin.has_effects.set(true);
        }
        let Err(error) = result else {
            self.scope.calls.adopt(later_calls, &origin);
            return Ok(());
        };
        self.scope.calls.truncate(later_calls);
        let input = &self.inputs[origin.input];
        let error = check_blame(input, error)?;
        let has_other_calls = Rc::strong_count(&origin) > 1;
        if origin.has_effects.get() || has_other_calls {
            self.shared.condemned.add(&self.id, &input.split, origin.offset, error);
            return Err(Error::fenced(format!("a call has failed for {}, offset {}", input.split, origin.offset)));
        }
        let batch = origin.batch.as_ref().expect("under any policy but stop, the record is kept");
        self.reject(out, input, batch.records().next().expect("its batch begins with it")?, &error)
    }
}
