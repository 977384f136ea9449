//! The loop over a batch's records. It is compiled for each task and its codecs, so a record costs no dynamic call.

use std::any::Any;
use std::sync::atomic::{AtomicI64, Ordering};

use grete_core::batch::{Batch, HeaderList};
use grete_core::format::{CSV_COLUMNS, Framing};
use grete_core::{Error, ErrorKind, Result};
use grete_plan::envelope::{self, Announcement, Contents};
use grete_plan::time::Screen;

use crate::codec::Codec;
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
    /// Which times may move that.
    pub screen: Screen,
    /// Whether records are judged by the times of those before them. Those of an input that ends are not.
    pub can_be_late: bool,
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
    /// The container has other things to do. If the record at hand is late, it is not consumed.
    Yield,
    /// It consumed an announcement by a task of the stage before.
    Announcement(Announcement),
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
        self.run_self_timed(
            batch,
            cursor,
            cx,
            #[inline(always)]
            |mut record, admission, cx| {
                if let Some(event_time) = self.event_time.as_ref().filter(|_| admission.cursor.time.is_some()) {
                    record.timestamp = event_time(&record).map_err(Admission::no_time)?;
                }
                if admission.admit(record.timestamp, cx)? { process(record, cx) } else { Ok(()) }
            },
        )
    }

    #[inline(always)]
    pub(crate) fn run_self_timed(
        &self,
        batch: &Batch,
        cursor: &mut Cursor,
        cx: &mut Context,
        mut process: impl FnMut(Record<'_, K, V>, &mut Admission, &mut Context) -> Result<()>,
    ) -> Result<Halt> {
        let mut records = batch.records();
        // Where the watermark counts rounds, or is only the end of the input, it makes nothing late.
        let watermark = cx.watermark().filter(|_| cursor.can_be_late).unwrap_or(i64::MIN);
        let latest = if cursor.can_be_late { i64::MAX } else { i64::MIN };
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
                    Contents::Control(announcement) => {
                        consume(cursor);
                        return Ok(announcement.map_or(Halt::Yield, Halt::Announcement));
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
            let record = Record { headers, ..Record::decode(&raw)? };
            let mut admission =
                Admission { cursor, timestamp: raw.timestamp, source_time, watermark, latest, is_admitted: false };
            process(record, &mut admission, cx)?;
            if !admission.is_admitted {
                return Ok(Halt::Yield);
            }
            cursor.records += 1;
            if cx.scope.late.is_some() {
                return Ok(Halt::Yield);
            }
            consume(cursor);
            cx.state.warm_after(raw.key, &records);
            if cursor.single_step | cx.should_yield() {
                return Ok(Halt::Yield);
            }
        }
        Ok(Halt::BatchEnd)
    }
}

/// Stands between a record and its effects, until its time is known.
pub struct Admission<'a, 'c> {
    cursor: &'a mut Cursor<'c>,
    /// The record's own.
    timestamp: i64,
    /// The time by which it is judged late or not, where that comes with it, and the bounds on that time.
    source_time: i64,
    watermark: i64,
    latest: i64,
    is_admitted: bool,
}

impl Admission<'_, '_> {
    /// Takes the record's event time, and says whether it may be processed now. If not, it comes again.
    #[inline(always)]
    pub fn admit(&mut self, event_time: i64, cx: &mut Context) -> Result<bool> {
        let cursor = &mut *self.cursor;
        if let Some(time) = &mut cursor.time {
            cursor.screen.check(event_time, *time)?;
            if event_time > *time {
                if cursor.screen.is_wild(event_time, self.timestamp) {
                    count_wild(cx);
                } else {
                    // The time moves on although the record waits, so that what is due before it goes first.
                    *time = event_time;
                    if *time > cursor.time_limit || *time >= cx.state.effects.soonest_set {
                        return Ok(false);
                    }
                }
            }
            self.source_time = *time;
        }
        cx.out.timestamp = event_time;
        cx.out.source_time = self.source_time.min(self.latest).max(self.watermark);
        self.is_admitted = true;
        Ok(true)
    }

    /// Makes the error for a record whose time cannot be told.
    #[cold]
    pub fn no_time(cause: Error) -> Error {
        cause.with_kind(ErrorKind::Permanent).context("no event time")
    }
}

#[cold]
fn count_wild(cx: &mut Context) {
    *cx.scope.counts.entry("wild-times".into()).or_default() += 1;
}
