//! Feeds an input's records to the job's code, and deals with those that fail.

use grete_core::batch::{HeaderList, RawRecord};
use grete_core::settings::{OnError, STREAM_ON_ERROR};
use grete_core::{Error, ErrorKind, Result};
use grete_task::Outputs;
use grete_task::engine::{Cursor, Halt};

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

        let (calls, run) = (self.scope.calls.count(), std::mem::take(&mut self.run));
        let mut cursor = Cursor {
            remaining: 0,
            next: input.mark.position.offset,
            at_hand: shared.activity.offset(),
            until: input.until.map_or(i64::MAX, |(until, _)| until),
            time: input.keeps_time().then(|| input.mark.time.unwrap_or(i64::MIN)),
            time_limit,
            single_step: guarded || careful,
            records: 0,
        };
        let result = self.call(out, Some(index), |code, instance, cx| {
            while let Some(batch) = input.flow.queue.front() {
                cursor.remaining = batch.bytes();
                let halt = code.feed(instance, input.number, batch, &mut cursor, cx);
                input.consume(cursor.next, cursor.remaining);
                match halt? {
                    Halt::BatchEnd => continue,
                    Halt::Yield => {}
                    Halt::Until => input.until.into_iter().for_each(|(_, over)| input.stop(over)),
                    Halt::Announcement(announcement) => input.hear(announcement.0, announcement.1, &run),
                }
                break;
            }
            Ok(())
        });
        shared.storage.check()?;
        (self.run, self.touched) = (run, true);
        self.records += cursor.records;
        self.scope.wants_commit |= careful && self.records.is_multiple_of(CAREFUL_STRIDE);

        if guarded {
            self.state.release(result.is_ok())?;
            out.release(result.is_ok())?;
        }
        match result {
            Ok(()) => input.mark.time = cursor.time.filter(|time| *time > i64::MIN).or(input.mark.time),
            Err(error) => {
                self.scope.calls.truncate(calls);
                self.skip(out, input, error)?;
            }
        }
        self.inputs = inputs;
        Ok(())
    }

    /// Applies the input's policy to its first record, whose effects have been undone.
    fn skip(&self, out: &mut Outputs, input: &mut Input, error: Error) -> Result<()> {
        let Some(batch) = input.flow.queue.front().cloned() else { return Err(error) };
        let (mut records, is_its_fault) =
            (batch.records(), !matches!(error.kind(), ErrorKind::Config | ErrorKind::Unavailable));
        let Some(Ok(record)) = records.next().filter(|_| is_its_fault) else { return Err(error) };
        match input.on_error {
            OnError::Stop => {
                let key = STREAM_ON_ERROR.of(&input.declaration.stream.id).key();
                let kind = if error.kind() == ErrorKind::Fenced { ErrorKind::Transient } else { error.kind() };
                return Err(error
                    .with_kind(kind)
                    .remedy(format!("fix the record or the job; or set {key} to dead-letter or skip")));
            }
            OnError::Skip => {}
            OnError::DeadLetter => {
                let mut headers = HeaderList::default();
                headers.extend(record.headers);
                headers.push("grete.error", Some(shortened(error.message()).as_bytes()));
                headers.push("grete.stream", Some(input.split.stream.as_bytes()));
                headers.push("grete.partition", Some(input.split.partition.to_string().as_bytes()));
                headers.push("grete.offset", Some(record.offset.to_string().as_bytes()));
                // The record's own time may be long past, and retention goes by it.
                let letter = RawRecord { headers: headers.as_headers(), timestamp: self.shared.now(), ..record };
                out.send_raw(self.shared.program.lanes.len(), &letter)
                    .map_err(|cause| cause.context(error.message()))?;
            }
        }
        self.shared.meter.borrow_mut().totals.records_skipped += 1;
        input.consume(record.offset + 1, records.remaining());
        Ok(())
    }
}

fn first_record(input: &Input) -> Option<RawRecord<'_>> {
    input.flow.queue.front()?.records().next()?.ok()
}

/// A reason may quote the whole record, which would double its size.
fn shortened(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(1000)]
}
