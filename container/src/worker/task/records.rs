//! Feeds an input's records to the job's code, and deals with those that fail.

use std::rc::Rc;
use std::sync::atomic::Ordering;

use grete_core::batch::RawRecord;
use grete_core::settings::{OnError, STREAM_ON_ERROR};
use grete_core::{Culprit, Error, ErrorKind, Result, tell};
use grete_plan::envelope::{self, Contents};
use grete_plan::time::{Role, Screen};
use grete_task::Outputs;
use grete_task::engine::{Cursor, DeadLetter, Halt, Origin, OutputsControl, StateControl};

use super::Task;
use super::input::Input;

/// A careful task commits this often, and names twice as many records when it starts. After one more crash, the
/// record that kills the process is so among those named.
const CAREFUL_STRIDE: u64 = 2048;

impl Task<'_> {
    /// Processes records of one input, up to an event time, until something else needs doing.
    pub(super) fn process(&mut self, out: &mut Outputs, index: usize, time_limit: i64) -> Result<()> {
        let shared = self.shared;
        if !shared.condemned.is_empty() && self.pass_over_condemned(out, index)? {
            return Ok(());
        }
        let mut inputs = std::mem::take(&mut self.inputs);
        let input = &mut inputs[index];
        let (guarded, careful) = (input.on_error != OnError::Stop, shared.is_careful());
        if careful
            && self.records < 2 * CAREFUL_STRIDE
            && let Some(record) = first_record(input)
        {
            let line = format!("processing {}, offset {}", self.places[index + 1], record.offset);
            tell!("{line}");
            crate::last_words::leave(&line);
        }
        if guarded {
            self.hold(out);
        }
        let batch = input.flow.queue.front().filter(|_| guarded).cloned();

        let calls = self.scope.calls.count();
        let generation = self.generation;
        let mut cursor = Cursor {
            remaining: 0,
            next: input.position.offset,
            at_hand: shared.activity.offset(),
            until: input.until.map_or(i64::MAX, |(until, _)| until),
            time: input.keeps_time().then(|| input.clock.time().unwrap_or(i64::MIN)),
            screen: Screen::new(&shared.plan.time, input.clock.role(), shared.date()),
            can_be_late: !shared.plan.bounded && input.clock.role() != Role::Ends,
            time_limit,
            single_step: guarded || careful || shared.stride.is_limited(),
            records: 0,
        };
        self.scope.has_record = true;
        let result = self.call(out, Some(index), |code, instance, cx| {
            while let Some(batch) = input.flow.queue.front() {
                cursor.remaining = batch.bytes();
                let halt = code.feed(instance, input.number, batch, &mut cursor, cx);
                input.consume(cursor.next, cursor.remaining);
                match halt? {
                    Halt::BatchEnd => continue,
                    Halt::Yield => {}
                    Halt::Until => input.until.into_iter().for_each(|(_, over)| input.stop(over)),
                    Halt::Announcement(heard) if heard.generation == generation => {
                        input.clock.hear(heard.task, heard.watermark, input.writers);
                    }
                    Halt::Announcement(_) => {}
                }
                break;
            }
            Ok(())
        });
        shared.storage.check()?;
        self.scope.has_record = false;
        self.touched = true;
        input.clock.advance(cursor.time.filter(|time| *time > i64::MIN), self.state.now());
        self.records += cursor.records;
        self.scope.wants_commit |= careful && self.records.is_multiple_of(CAREFUL_STRIDE);
        self.scope.wants_commit |= shared.stride.take(cursor.records);

        let has_effects = guarded && self.release(out, result.is_ok())?;
        match (result, self.scope.late.take()) {
            (Ok(()), None) => {}
            (Ok(()), Some(reason)) => {
                self.send_dead_letter(
                    out,
                    input,
                    first_record(input).expect("a late record is not consumed"),
                    &reason,
                    true,
                )?;
                consume_first(input);
            }
            (Err(error), _) => {
                self.scope.calls.truncate(calls);
                let Some(record) = first_record(input) else { return Err(error) };
                self.reject(out, input, record, &check_blame(input, error)?)?;
                consume_first(input);
            }
        }
        if self.scope.calls.count() > calls {
            // The loop halts after a record that has started a call.
            let offset = shared.activity.offset().load(Ordering::Relaxed);
            let batch = batch.map(|mut batch| batch.skip_to(offset).map(|()| batch)).transpose()?;
            self.scope
                .calls
                .adopt(calls, &Rc::new(Origin { input: index, offset, batch, has_effects: has_effects.into() }));
        }
        self.inputs = inputs;
        Ok(())
    }

    /// Says whether the input's first record was one whose call has failed.
    fn pass_over_condemned(&mut self, out: &mut Outputs, index: usize) -> Result<bool> {
        let input = &self.inputs[index];
        let Some(record) = first_record(input) else { return Ok(false) };
        let Some(reason) = self.shared.condemned.reason(&self.id, &input.split, record.offset) else {
            return Ok(false);
        };
        self.reject(out, input, record, &reason)?;
        consume_first(&mut self.inputs[index]);
        self.touched = true;
        Ok(true)
    }

    /// Holds back the effects of the next callback, so that they can be undone.
    pub(super) fn hold(&mut self, out: &mut Outputs) {
        self.state.hold();
        self.scope.hold_counts();
        out.hold();
    }

    /// Keeps or undoes them. Says whether it has kept any.
    pub(super) fn release(&mut self, out: &mut Outputs, keep: bool) -> Result<bool> {
        let has_written = keep && self.state.holds_writes();
        let sent = out.sent();
        self.state.release(keep)?;
        out.release(keep)?;
        Ok(self.scope.release_counts(keep) || has_written || out.sent() > sent)
    }

    /// Skips a record that has left no effects, or keeps it as a dead letter.
    pub(super) fn reject(&self, out: &mut Outputs, input: &Input, record: RawRecord<'_>, reason: &Error) -> Result<()> {
        if input.on_error == OnError::DeadLetter {
            self.send_dead_letter(out, input, record, reason.message(), false)?;
        }
        self.shared.meter.borrow_mut().skipped(input.on_error);
        Ok(())
    }

    fn send_dead_letter(
        &self,
        out: &mut Outputs,
        input: &Input,
        mut record: RawRecord<'_>,
        reason: &str,
        is_late: bool,
    ) -> Result<()> {
        if input.declaration.stream.repartition
            && let Ok(Contents::Data { headers, .. }) = envelope::open(&record)
        {
            record.headers = headers;
        }
        // A record that has taken a shortcut is at no place in the log.
        let origin = Some(&input.split).filter(|_| record.offset >= 0);
        let letter = DeadLetter { record, reason, origin, is_late };
        letter.send(self.shared.now(), out).map_err(|cause| cause.context(reason))
    }
}

/// Gives the error back as the reason to pass a record over. It fails if the record is not at fault, or must stop the job.
pub(super) fn check_blame(input: &Input, error: Error) -> Result<Error> {
    if matches!(error.kind(), ErrorKind::Config | ErrorKind::Unavailable) || error.culprit() != Culprit::Record {
        return Err(error);
    }
    if input.on_error != OnError::Stop {
        return Ok(error);
    }
    let key = STREAM_ON_ERROR.of(&input.declaration.stream.id).key();
    let kind = if error.kind() == ErrorKind::Fenced { ErrorKind::Transient } else { error.kind() };
    Err(error.with_kind(kind).remedy(format!("fix the record or the job; or set {key} to dead-letter or skip")))
}

fn consume_first(input: &mut Input) {
    let mut records = input.flow.queue.front().expect("the record at hand is not consumed").records();
    let offset = records.next().and_then(Result::ok).expect("the record at hand has been read").offset;
    input.consume(offset + 1, records.remaining());
}

fn first_record(input: &Input) -> Option<RawRecord<'_>> {
    input.flow.queue.front()?.records().next()?.ok()
}
