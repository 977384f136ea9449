//! The loop over a batch's records. It is compiled for each task and its codecs, so a record costs no dynamic call.

use std::any::Any;
use std::sync::atomic::{AtomicI64, Ordering};

use grete_core::batch::{Batch, HeaderList};
use grete_core::format::{CSV_COLUMNS, Framing};
use grete_core::{ErrorKind, Result};
use grete_plan::checkpoint::Progress;

use crate::codec::Codec;
use crate::envelope::{self, Contents};
use crate::topic::EventTime;
use crate::{Context, Record};

/// Where the loop is in a partition, and how far it may go. After an error or a panic it names the record at fault.
pub struct Cursor<'a> {
    /// The size of the batch's records that are not consumed.
    pub remaining: usize,
    /// The offset after the last record consumed.
    pub next: i64,
    /// The offset of the record at hand, where another thread can see it.
    pub at_hand: &'a AtomicI64,
    /// The first offset not to consume.
    pub until: i64,
    /// The newest event time seen, or `None` if the input takes no part in event time.
    pub time: Option<i64>,
    /// The event time past which a timer or another input goes first.
    pub time_limit: i64,
    /// Whether to halt after each record.
    pub single_step: bool,
    /// Records processed.
    pub records: u64,
}

/// Why the loop returned.
pub enum Halt {
    /// The batch is consumed.
    BatchEnd,
    /// The next record is at or after [`Cursor::until`].
    Until,
    /// The container has other things to do.
    Yield,
    /// It consumed an announcement by the named task of the stage before.
    Announcement(Box<(String, Progress)>),
}

pub(crate) type Feed = Box<dyn Fn(&mut dyn Any, &Batch, &mut Cursor, &mut Context) -> Result<Halt>>;

pub(crate) struct Decoding<K: Codec, V: Codec> {
    repartition: bool,
    event_time: Option<EventTime<K, V>>,
    columns: Option<(String, HeaderList)>,
}

impl<K: Codec, V: Codec> Decoding<K, V> {
    pub(crate) fn new(input: crate::Input<K, V>) -> Self {
        let columns = input.declaration.columns.map(|header| {
            let mut headers = HeaderList::default();
            headers.push(CSV_COLUMNS, Some(header.as_bytes()));
            (header, headers)
        });
        Self { repartition: input.declaration.stream.repartition, event_time: input.event_time, columns }
    }

    #[inline(always)]
    pub(crate) fn run(
        &self,
        batch: &Batch,
        cursor: &mut Cursor,
        cx: &mut Context,
        mut process: impl FnMut(Record<'_, K, V>, &mut Context) -> Result<()>,
    ) -> Result<Halt> {
        let (mut records, watermark) = (batch.records(), cx.watermark().unwrap_or(i64::MIN));
        let mut other_headers = HeaderList::default();
        while let Some(raw) = records.next() {
            let mut raw = raw?;
            if raw.offset >= cursor.until {
                return Ok(Halt::Until);
            }
            cursor.at_hand.store(raw.offset, Ordering::Relaxed);
            let consume = |cursor: &mut Cursor| (cursor.remaining, cursor.next) = (records.remaining(), raw.offset + 1);

            let mut source_time = if self.repartition { raw.timestamp } else { i64::MIN };
            if self.repartition && !raw.headers.is_empty() {
                match envelope::open(&raw)? {
                    Contents::Data { behind, headers } => {
                        (source_time, raw.headers) = (raw.timestamp.saturating_add(behind), headers);
                    }
                    Contents::Announcement(announcement) => {
                        consume(cursor);
                        return Ok(Halt::Announcement(announcement));
                    }
                }
            }
            if let Some((header, headers)) = self.columns.as_ref().filter(|_| raw.headers.get(CSV_COLUMNS).is_none()) {
                if raw.value.is_some_and(|row| row.trim_ascii() == header.as_bytes()) {
                    consume(cursor);
                    continue;
                }
                raw.headers = headers.as_headers();
            }

            let mut headers = raw.headers;
            if V::FRAMING == Framing::CsvRows {
                // The columns describe the row as it was read, and would mislead whoever reads what is sent on.
                other_headers.clear();
                let others = raw.headers.filter(|(name, _)| *name != CSV_COLUMNS.as_bytes());
                others.for_each(|(name, value)| other_headers.push(name, value));
                headers = other_headers.as_headers();
            }
            let mut record = Record { headers, ..Record::decode(&raw)? };
            if let Some(time) = &mut cursor.time {
                if let Some(event_time) = &self.event_time {
                    let unreadable =
                        |error: grete_core::Error| error.with_kind(ErrorKind::Permanent).context("no event time");
                    record.timestamp = event_time(&record).map_err(unreadable)?;
                }
                // The time moves on although the record waits, so that what is due before it goes first.
                let advances = record.timestamp > *time;
                *time = record.timestamp.max(*time);
                if advances && (*time > cursor.time_limit || *time >= cx.state.effects.soonest_set) {
                    return Ok(Halt::Yield);
                }
                source_time = *time;
            }
            (cx.out.timestamp, cx.out.source_time) = (record.timestamp, source_time.max(watermark));
            process(record, cx)?;
            consume(cursor);
            cursor.records += 1;
            if cursor.single_step | cx.should_yield() {
                return Ok(Halt::Yield);
            }
        }
        Ok(Halt::BatchEnd)
    }
}
