//! Dead letters: bad and late records, kept with the reason.

use grete_core::batch::{HeaderList, RawRecord};
use grete_core::{Result, Split};
use serde::Serialize;

use crate::codec::{self, Codec};
use crate::{Context, Counter, Outputs};

/// A reason may quote the whole record, which would double its size.
const LONGEST_REASON: usize = 1000;

/// A record that the job could not use.
pub struct DeadLetter<'a> {
    /// The record.
    pub record: RawRecord<'a>,
    /// Why not.
    pub reason: &'a str,
    /// Where it was read, if it is as it was read.
    pub origin: Option<&'a Split>,
    /// Whether it was only late for one operator. The job's others have had it.
    pub is_late: bool,
}

/// A dead letter as JSON.
#[derive(Serialize)]
struct Line<'a> {
    stream: Option<&'a str>,
    partition: Option<u32>,
    offset: Option<i64>,
    timestamp: i64,
    late: bool,
    reason: &'a str,
    key: Option<Content<'a>>,
    value: Option<Content<'a>>,
    headers: Vec<(Content<'a>, Option<Content<'a>>)>,
}

/// A string, or an array of numbers for bytes that are not UTF-8.
#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl<'a> Content<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes).map_or(Self::Bytes(bytes), Self::Text)
    }
}

impl DeadLetter<'_> {
    /// All of it, as a JSON object on one line.
    pub fn to_json(&self) -> Result<String> {
        let Self { record, reason, origin, is_late } = *self;
        Ok(serde_json::to_string(&Line {
            stream: origin.map(|origin| &*origin.stream),
            partition: origin.map(|origin| origin.partition),
            offset: origin.map(|_| record.offset),
            timestamp: record.timestamp,
            late: is_late,
            reason,
            key: record.key.map(Content::of),
            value: record.value.map(Content::of),
            headers: record.headers.map(|(name, value)| (Content::of(name), value.map(Content::of))).collect(),
        })?)
    }

    /// Reads one back as it was sent.
    pub fn open<T>(sent: &RawRecord<'_>, take: impl FnOnce(DeadLetter<'_>) -> T) -> T {
        // The record may have been another job's dead letter.
        let is_reason = |(index, (name, _)): (usize, (&[u8], _))| (name == b"grete.error").then_some(index);
        let own = sent.headers.enumerate().filter_map(is_reason).last().unwrap_or(usize::MAX);
        let mut headers = HeaderList::default();
        sent.headers.take(own).for_each(|(name, value)| headers.push(name, value));
        let text = |wanted: &str| {
            std::str::from_utf8(sent.headers.skip(own).find(|(name, _)| *name == wanted.as_bytes())?.1?).ok()
        };
        let number = |name: &str| text(name)?.parse::<i64>().ok();
        let origin = text("grete.stream").zip(text("grete.partition").and_then(|number| number.parse().ok()));
        let record = RawRecord {
            offset: number("grete.offset").unwrap_or_default(),
            timestamp: number("grete.timestamp").unwrap_or(sent.timestamp),
            headers: headers.as_headers(),
            ..*sent
        };
        let origin = origin.map(|(stream, partition)| Split::new(stream, partition));
        let reason = text("grete.error").unwrap_or_default();
        take(DeadLetter { record, reason, origin: origin.as_ref(), is_late: text("grete.late").is_some() })
    }

    /// Sends it at a time by the wall clock. The record's own time may be long past, and retention goes by it.
    pub fn send(&self, now: i64, out: &mut Outputs) -> Result<()> {
        let Self { record, reason, origin, is_late } = *self;
        let reason = &reason[..reason.floor_char_boundary(LONGEST_REASON)];
        // A line in a file has no headers.
        if out.dead_letters_are_lines() {
            let line = DeadLetter { reason, ..*self }.to_json()?;
            let record = RawRecord { value: Some(line.as_bytes()), timestamp: now, ..RawRecord::default() };
            return out.send_dead_letter(&record);
        }
        let mut headers = HeaderList::default();
        headers.extend(record.headers);
        headers.push("grete.error", Some(reason.as_bytes()));
        if let Some(origin) = origin {
            headers.push("grete.stream", Some(origin.stream.as_bytes()));
            headers.push("grete.partition", Some(origin.partition.to_string().as_bytes()));
            headers.push("grete.offset", Some(record.offset.to_string().as_bytes()));
        }
        if is_late {
            headers.push("grete.late", Some(b"true"));
        }
        headers.push("grete.timestamp", Some(record.timestamp.to_string().as_bytes()));
        out.send_dead_letter(&RawRecord { headers: headers.as_headers(), timestamp: now, ..record })
    }
}

impl Context<'_> {
    /// From a record's callback: counts the record at hand as late, and keeps it as a dead letter unless
    /// `job.on.late` is `drop`. Get the counter from [`Stage::late_counter`](crate::Stage::late_counter).
    #[cold]
    pub fn late(&mut self, counter: Counter) {
        counter.add(1, self);
        self.scope.late_records += 1;
        if self.scope.keeps_late && self.scope.has_record {
            let (time, stream_time) = (self.out.timestamp, self.stream_time());
            self.scope.late = Some(self.why_late(counter, time, stream_time));
        }
    }

    /// Like [`late`](Self::late), from any callback. Where no record is at hand, this key and value are kept.
    #[cold]
    pub fn late_as<K: Codec, V: Codec>(
        &mut self,
        counter: Counter,
        (key, value): (&K::View<'_>, &V::View<'_>),
        timestamp: i64,
    ) -> Result<()> {
        self.late(counter);
        if !self.scope.keeps_late || self.scope.has_record {
            return Ok(());
        }
        let (mut key_bytes, mut value_bytes) = (Vec::new(), Vec::new());
        let key = codec::encode::<K>(key, &mut key_bytes)?;
        let value = codec::encode::<V>(value, &mut value_bytes)?;
        let record = RawRecord { key, value, timestamp, ..RawRecord::default() };
        let reason = self.why_late(counter, timestamp, self.stream_time());
        DeadLetter { record, reason: &reason, origin: None, is_late: true }.send(self.now(), self.out)
    }

    fn why_late(&self, counter: Counter, time: i64, stream_time: i64) -> String {
        let name = self.scope.metric_names.get(counter.0).map_or("", String::as_str);
        let operator = name.strip_suffix("-late").unwrap_or(name);
        format!("late for {operator}: its time is {time}, and event time had reached {stream_time}")
    }
}
