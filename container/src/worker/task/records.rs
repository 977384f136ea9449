//! Feeds an input's records to the job's code, and deals with those that fail.

use grete_core::batch::RawRecord;
use grete_core::settings::{OnError, STREAM_ON_ERROR};
use grete_core::{Error, ErrorKind, Result};
use grete_plan::envelope::{self, Contents};
use grete_plan::time::{Role, Screen};
use grete_task::Outputs;
use grete_task::engine::{Cursor, DeadLetter, Halt};

use super::Task;
use super::input::Input;

/// A careful task commits this often, and names twice as many records when it starts. After one more crash, the
/// record that kills the process is so among those named.
const CAREFUL_STRIDE: u64 = 2048;

impl Task<'_> {
    /// Processes records of one input, up to an event time, until something else needs doing.
    pub(super) fn process(&mut self, out: &mut Outputs, index: usize, time_limit: i64) -> Result<()> {
        let shared = self.shared;
        let mut inputs = std::mem::take(&mut self.inputs);
        let input = &mut inputs[index];
        let (guarded, careful) = (input.on_error != OnError::Stop, shared.is_careful());
        if careful
            && self.records < 2 * CAREFUL_STRIDE
            && let Some(record) = first_record(input)
        {
            eprintln!("processing {}, offset {}", self.places[index + 1], record.offset);
        }
        if guarded {
            self.state.hold();
            out.hold();
        }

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
            single_step: guarded || careful,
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

        if guarded {
            self.state.release(result.is_ok())?;
            out.release(result.is_ok())?;
        }
        match (result, self.scope.late.take()) {
            (Ok(()), None) => {}
            (Ok(()), Some(reason)) => self.pass_over(out, input, Some(&reason))?,
            (Err(error), _) => {
                self.scope.calls.truncate(calls);
                self.skip(out, input, error)?;
            }
        }
        self.inputs = inputs;
        Ok(())
    }

    /// Applies the input's policy to its first record, whose effects have been undone.
    fn skip(&self, out: &mut Outputs, input: &mut Input, error: Error) -> Result<()> {
        let is_its_fault = !matches!(error.kind(), ErrorKind::Config | ErrorKind::Unavailable);
        if !is_its_fault || first_record(input).is_none() {
            return Err(error);
        }
        match input.on_error {
            OnError::Stop => {
                let key = STREAM_ON_ERROR.of(&input.declaration.stream.id).key();
                let kind = if error.kind() == ErrorKind::Fenced { ErrorKind::Transient } else { error.kind() };
                return Err(error
                    .with_kind(kind)
                    .remedy(format!("fix the record or the job; or set {key} to dead-letter or skip")));
            }
            OnError::Skip => self.pass_over(out, input, None)?,
            OnError::DeadLetter => self.pass_over(out, input, Some(error.message()))?,
        }
        self.shared.meter.borrow_mut().totals.records_skipped += 1;
        Ok(())
    }

    /// Consumes the input's first record. With a reason, it is kept as a dead letter.
    fn pass_over(&self, out: &mut Outputs, input: &mut Input, reason: Option<&str>) -> Result<()> {
        let batch = input.flow.queue.front().expect("the record at hand is not consumed").clone();
        let mut records = batch.records();
        let mut record = records.next().expect("a batch in the queue is not empty")?;
        if let Some(reason) = reason {
            if input.declaration.stream.repartition
                && let Ok(Contents::Data { headers, .. }) = envelope::open(&record)
            {
                record.headers = headers;
            }
            let letter = DeadLetter { record, reason, origin: Some(&input.split) };
            letter.send(self.shared.now(), out).map_err(|cause| cause.context(reason))?;
        }
        input.consume(record.offset + 1, records.remaining());
        Ok(())
    }
}

fn first_record(input: &Input) -> Option<RawRecord<'_>> {
    input.flow.queue.front()?.records().next()?.ok()
}
