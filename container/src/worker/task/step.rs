//! Decides what a running task does next: replies, timers, its window, records, or its end.

use grete_core::Result;
use grete_plan::time::Over;
use grete_task::engine::{ContextControl, DueTimers, Firing, Hook, OutputsControl, StateControl, Sweeping, tick};
use grete_task::{Clock, Outputs, Step};

use super::input::choose;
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

/// One step.
enum Action {
    TakeReplies,
    Replay,
    /// Fire a clock's timers, up to a time.
    Fire(Clock, i64),
    Finish(Over),
    Window,
    /// Process records of an input, up to an event time.
    Process(usize, i64),
    Sweep,
    /// Nothing, at the latest until this time by the wall clock.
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
        next.and_then(|next| self.announce_if_due(out).map(|()| next))
    }

    fn step(&mut self, out: &mut Outputs) -> Result<Next> {
        if self.life != TaskState::Running {
            return Ok(Next::Wait(None));
        }
        self.move_time(out)?;
        match self.next_action()? {
            Action::TakeReplies => self.take_replies(out)?,
            Action::Replay => self.replay(out)?,
            Action::Fire(clock, limit) => self.fire_timers(out, clock, limit)?,
            Action::Finish(over) => {
                if self.finish(out, over)? == Step::Later && self.shared.manual_time.get().is_none() {
                    return Ok(Next::Wait(Some(self.state.now() + LATER)));
                }
            }
            Action::Window => {
                self.call(out, None, |code, instance, cx| code.hook(instance, Hook::Window, cx))?;
                self.next_window = self.shared.tuning.window_interval.map(|interval| self.shared.now() + interval);
            }
            Action::Process(input, time_limit) => {
                self.turn = input + 1;
                self.process(out, input, time_limit)?;
            }
            Action::Sweep => self.call(out, None, |_, _, cx| cx.state.sweep())?,
            Action::Wait(until) => return Ok(Next::Wait(until)),
        }
        self.shared.storage.check()?;
        Ok(Next::Again)
    }

    /// Moves the watermark to where the inputs are.
    fn move_time(&mut self, out: &mut Outputs) -> Result<()> {
        self.inputs.iter_mut().for_each(|input| input.follow_progress(&self.run));
        let watermark = self.input_watermark();
        let ending = self.inputs_over() == Some(Over::Ended);
        if ending && !self.scope.ending {
            // What is buffered belongs into the windows that are about to close.
            self.call(out, None, |code, instance, cx| code.hook(instance, Hook::Flush, cx))?;
        }
        self.time_has_moved |= watermark != self.scope.watermark;
        self.scope.watermark = watermark;
        self.scope.ending = ending;
        Ok(())
    }

    /// What is most pressing.
    fn next_action(&mut self) -> Result<Action> {
        if self.scope.calls.has_reply() {
            return Ok(Action::TakeReplies);
        }
        if self.can_replay() {
            return Ok(Action::Replay);
        }
        let now = self.state.now();
        let event_timer = self.state.soonest_timer(Clock::Event)?.map(|(time, _)| time);
        let clock_timer = self.state.soonest_timer(Clock::Processing)?.map(|(time, _)| time);
        let interruption = self.interruption(event_timer, clock_timer);
        // A call's record is not done with until its reply is, so nothing that follows it in time may overtake it.
        if self.scope.calls.count() > 0 && (interruption.is_some() || self.scope.calls.are_full()) {
            return Ok(Action::Wait(None));
        }
        if let Some(action) = interruption {
            return Ok(action);
        }
        // A sweep takes turns with records, so that it never holds them up for long.
        let is_sweep_due = self.state.sweep_due().is_some_and(|time| time <= now);
        let chosen = choose(&self.inputs, self.turn);
        self.sweeps_next = is_sweep_due && (chosen.is_none() || !self.sweeps_next);
        if self.sweeps_next {
            return Ok(Action::Sweep);
        }
        let Some((input, merge_limit)) = chosen else {
            return Ok(Action::Wait(
                [clock_timer, self.next_window, self.state.sweep_due()].into_iter().flatten().min(),
            ));
        };
        // A timer that another input holds back cannot come due through this one.
        let timer_limit = event_timer.filter(|time| self.inputs[input].clock.time() < Some(*time));
        Ok(Action::Process(input, timer_limit.map_or(merge_limit, |time| merge_limit.min(time - 1))))
    }

    /// What must happen before any further record, given the soonest timers.
    fn interruption(&self, event_timer: Option<i64>, clock_timer: Option<i64>) -> Option<Action> {
        let over = self.inputs_over();
        let now = self.state.now();
        // Every timer is due at the end. Those that a scan sets wait for it, or windows would close part by part.
        let is_scanning = over.is_some() && self.scope.scans.values().any(Option::is_some);
        let fire = |clock, soonest: Option<i64>, limit: Option<i64>| {
            let limit = limit.filter(|_| !is_scanning)?;
            (soonest? <= limit).then_some(Action::Fire(clock, limit))
        };
        fire(Clock::Event, event_timer, self.scope.watermark)
            .or_else(|| fire(Clock::Processing, clock_timer, Some(if self.scope.ending { i64::MAX } else { now })))
            .or(over.map(Action::Finish))
            .or(self.next_window.filter(|time| *time <= now).map(|_| Action::Window))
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
        // What is buffered may be meant for an operator in this stage, which is about to give its last results.
        self.call(out, None, |code, instance, cx| code.hook(instance, Hook::Flush, cx))?;
        if !matches!(self.next_action()?, Action::Finish(_)) {
            return Ok(Step::Again);
        }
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
