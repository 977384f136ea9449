//! Decides what a running task does next: replies, timers, its window, records, or its end.

use grete_core::Result;
use grete_task::engine::{Hook, tick};
use grete_task::{Clock, Outputs, Step};

use super::input::{Input, Over, choose, combine};
use super::{Task, TaskState};

/// How many milliseconds pass before an end callback that is waiting runs again.
const LATER: i64 = 5;

/// What a task needs after a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Another step.
    Again,
    /// Input, a reply, or at the latest this time by the wall clock.
    Wait(Option<i64>),
}

impl Task<'_> {
    /// Takes steps until the worker has batches to write, or other things to look after.
    pub fn work(&mut self, out: &mut Outputs) -> Result<Next> {
        let (records, started) = (self.records, tick());
        let (next, took) = self.take_turn(out, |task, out| {
            loop {
                let next = task.step(out)?;
                let interrupted = out.has_full() || task.state.has_grown() || task.scope.wants_commit;
                if next != Next::Again || interrupted || tick() != started {
                    return Ok(next);
                }
            }
        });
        self.shared.meter.borrow_mut().processed(self.records - records, took);
        next.and_then(|next| self.announce_early(out).map(|()| next))
    }

    fn step(&mut self, out: &mut Outputs) -> Result<Next> {
        if self.life != TaskState::Running {
            return Ok(Next::Wait(None));
        }
        if self.scope.calls.has_reply() {
            return self.take_replies(out).map(|()| Next::Again);
        }
        // A call's record is not done with until its reply is, so nothing that follows it in time may overtake it.
        let calling = self.scope.calls.count() > 0;
        let over = self.inputs.iter().map(|input| input.flow.over).min().unwrap_or(Some(Over::Ended));
        let (watermark, now) = (self.input_watermark(over), self.state.now());
        let event_timer = self.state.soonest_timer(Clock::Event)?;
        // Every timer is due at the end. Those that a scan sets wait for it, or windows would close part by part.
        let scanning = over.is_some() && self.scope.scans.values().any(Option::is_some);
        let event_due = event_timer.filter(|(time, _)| Some(*time) <= watermark && !scanning);
        if !calling || event_due.is_none() {
            self.touched |= watermark != self.scope.watermark;
            (self.scope.watermark, self.scope.ending) = (watermark, over == Some(Over::Ended));
        }

        let clock_timer = self.state.soonest_timer(Clock::Processing)?.map(|(time, _)| time);
        let clock_limit = if over == Some(Over::Ended) { i64::MAX } else { now };
        let due = |time: Option<i64>| time.is_some_and(|time| time <= clock_limit && !scanning);
        let window_due = self.next_window.is_some_and(|time| time <= now);
        let interrupted = event_due.is_some() || due(clock_timer) || window_due || over.is_some();
        if calling && (interrupted || self.scope.calls.are_full()) {
            return Ok(Next::Wait(None));
        }

        if let Some(watermark) = watermark.filter(|_| event_due.is_some()) {
            self.fire_timers(out, Clock::Event, watermark)?;
        } else if due(clock_timer) {
            self.fire_timers(out, Clock::Processing, clock_limit)?;
        } else if let Some(over) = over {
            if self.finish(out, over)? == Step::Later && self.shared.manual_time.get().is_none() {
                return Ok(Next::Wait(Some(now + LATER)));
            }
        } else if window_due {
            self.call(out, None, |code, instance, cx| code.hook(instance, Hook::Window, cx))?;
            self.next_window = self.shared.tuning.window_interval.map(|interval| self.shared.now() + interval);
        } else if self.state.sweep_due().is_some_and(|time| time <= now) {
            self.call(out, None, |_, _, cx| cx.state.sweep())?;
        } else if let Some((input, merge_limit)) = choose(&self.inputs, self.turn) {
            self.turn = input + 1;
            // A timer that another input holds back cannot come due through this one.
            let timer_limit =
                event_timer.map(|(time, _)| time).filter(|time| self.inputs[input].mark.time < Some(*time));
            self.process(out, input, timer_limit.map_or(merge_limit, |time| merge_limit.min(time - 1)))?;
        } else {
            return Ok(Next::Wait([clock_timer, self.next_window, self.state.sweep_due()].into_iter().flatten().min()));
        }
        self.shared.storage.check()?;
        Ok(Next::Again)
    }

    /// The event time that all inputs have reached. It never goes back.
    fn input_watermark(&mut self, over: Option<Over>) -> Option<i64> {
        let timed = self.inputs.iter().filter(|input| input.declaration.timed);
        if over == Some(Over::Ended) {
            return Some(i64::MAX);
        } else if self.stage.has_feedback() {
            let is_loading = |input: &Input| !input.declaration.feedback && input.flow.over != Some(Over::Ended);
            let feedback = self.inputs.iter().filter(|input| input.declaration.feedback);
            let round = feedback.map(|input| input.mark.time.map_or(0, |done| done + 1)).min();
            return round.filter(|_| !self.inputs.iter().any(is_loading));
        } else if timed.clone().next().is_none() && !self.inputs.iter().all(|input| input.declaration.bootstrap) {
            return None;
        }
        let (time, idle) = combine(timed.map(|input| match input.flow.over {
            Some(Over::Ended) => (input.mark.time, true),
            _ if input.undated => (None, false),
            _ => (input.mark.time, input.flow.idle),
        }));
        let idle = idle && !self.inputs.iter().any(Input::is_bootstrapping);
        self.touched |= std::mem::replace(&mut self.idle, idle) != idle;
        time.max(self.scope.watermark)
    }

    /// Stops the watermark from waiting for inputs that have long been caught up. Says whether there were any.
    pub fn notice_idle_inputs(&mut self, now: i64) -> bool {
        let idle_after = self.shared.tuning.idle_after;
        let idle = self.inputs.iter_mut().filter(|input| input.idle_at(idle_after).is_some_and(|time| time <= now));
        idle.map(|input| input.flow.idle = true).count() > 0
    }

    pub fn deliver_replies(&mut self, out: &mut Outputs) -> Result<()> {
        self.take_turn(out, Self::take_replies).0
    }

    fn take_replies(&mut self, out: &mut Outputs) -> Result<()> {
        self.touched = true;
        self.call(out, None, |_, _, cx| {
            while cx.scope().calls.has_reply() {
                cx.deliver_reply()?;
            }
            Ok(())
        })
    }

    fn fire_timers(&mut self, out: &mut Outputs, clock: Clock, limit: i64) -> Result<()> {
        self.touched = true;
        self.call(out, None, |code, instance, cx| {
            while let Some((_, store)) = cx.state.soonest_timer(clock)?.filter(|(time, _)| *time <= limit) {
                cx.fire_timer(store, |timer, cx| code.timer(instance, timer, cx))?;
                if cx.should_yield() || cx.scope().calls.count() > 0 {
                    break;
                }
            }
            Ok(())
        })
    }

    fn finish(&mut self, out: &mut Outputs, over: Over) -> Result<Step> {
        let step = match over {
            Over::Drained => {
                self.call(out, None, |code, instance, cx| code.hook(instance, Hook::Drain, cx)).map(|()| Step::Done)?
            }
            Over::Ended => self.call(out, None, |code, instance, cx| code.end(instance, cx))?,
        };
        self.touched |= step != Step::Later;
        if step == Step::Done {
            (self.over, self.life) = (Some(over), TaskState::Finishing);
        }
        Ok(step)
    }
}
