//! Encodes what tasks send, straight into the open batch of its partition.

use std::marker::PhantomData;
use std::path::Path;

use grete_connector::delivery;
use grete_connector::system::{PackedSize, Rules};
use grete_core::batch::{
    BATCH_BYTES, BatchBuilder, HEADER_BYTES, HeaderList, Headers, OutBatch, RawRecord, partition_for,
};
use grete_core::{Error, Result};
use grete_plan::envelope::{self, Announcement};
use grete_plan::{Plan, graph};

use crate::Record;
use crate::backlog::Backlog;
use crate::codec::{Codec, Framing, encoded};

/// What the open batches of all partitions may take together, as long as each can have the least.
const OPEN_BYTES: usize = 32 << 20;
const LEAST_BATCH_BYTES: usize = 16 << 10;

/// A stream that a stage writes. Get one from [`Stage::output`](crate::Stage::output).
pub struct Output<K, V> {
    pub(crate) lane: usize,
    pub(crate) codecs: PhantomData<fn() -> (K, V)>,
}

impl<K, V> Copy for Output<K, V> {}

impl<K, V> Clone for Output<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

/// How a stream's records find their partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// By key, among so many partitions. Without a key, by the task's partition.
    Keyed(u32),
    /// To each of so many partitions.
    Broadcast(u32),
    /// To the one of so many partitions that is numbered like the task's own.
    OneToOne(u32),
    /// To the partition that has the task's number.
    PerTask,
}

/// One stream that a worker's tasks write.
pub struct Lane {
    /// The stream's id.
    pub id: String,
    /// How records find their partition.
    pub route: Route,
    /// Whether it is a repartition stream.
    pub repartition: bool,
    /// Whether people read it.
    pub text: bool,
    /// Whether each record ends up as a line in a file.
    pub has_lines: bool,
    /// The largest batch that it takes.
    pub max_batch_bytes: usize,
    /// What else it demands.
    pub rules: Rules,
}

/// What a task sends records through, as `cx.out`.
#[derive(Default)]
pub struct Outputs {
    key: Vec<u8>,
    value: Vec<u8>,
    envelope: HeaderList,
    batches: Batches,
    /// The timestamp of the record or timer at hand.
    pub(crate) timestamp: i64,
    /// The event time by which it is judged late or not.
    pub(crate) source_time: i64,
    /// The wall clock.
    date: i64,
}

#[derive(Default)]
struct Batches {
    lanes: Vec<(Lane, Vec<BatchBuilder>)>,
    /// The size at which an open batch is finished.
    batch_bytes: usize,
    /// With their lanes and partitions.
    full: Backlog<(usize, u32)>,
    /// While a record may still be undone, what it sends waits here.
    held: Option<Held>,
    sender: Sender,
    sent: u64,
}

struct Held {
    /// Each batch comes with the lanes and partitions of its records, in runs.
    full: Backlog<Places>,
    open: BatchBuilder,
    places: Places,
}

/// A lane, a partition, and how many records in a row go there.
type Places = Vec<(u32, u32, u32)>;

impl Held {
    fn push(&mut self, lane: u32, partition: u32, record: &RawRecord<'_>) {
        if let Some(batch) = self.open.push(record, BATCH_BYTES) {
            self.full.push(std::mem::take(&mut self.places), batch);
        }
        match self.places.last_mut().filter(|last| (last.0, last.1) == (lane, partition)) {
            Some((.., count)) => *count += 1,
            None => self.places.push((lane, partition, 1)),
        }
    }
}

/// What picks a record's partition, where its output leaves a choice.
#[derive(Clone, Copy, PartialEq)]
enum Placing {
    ByKey,
    Kept,
    ByHash(i32),
}

/// The task at hand.
#[derive(Clone, Copy, Default)]
struct Sender {
    partition: u32,
    stage_tasks: u32,
    number: u32,
}

impl Outputs {
    /// Sends a record with the timestamp of the one at hand. Its key picks the partition, as in Java's producer.
    #[inline(always)]
    pub fn send<K: Codec, V: Codec>(&mut self, to: Output<K, V>, key: K::View<'_>, value: V::View<'_>) -> Result<()> {
        self.send_parts(to, (&key, &value), self.timestamp, Headers::default())
    }

    /// Like [`send`](Self::send), but the key's Java `hashCode()` picks the partition, as with Samza's low-level API.
    pub fn send_by_hash_code<'k, K: Codec<View<'k>: crate::samza::HashCode>, V: Codec>(
        &mut self,
        to: Output<K, V>,
        key: K::View<'k>,
        value: V::View<'_>,
    ) -> Result<()> {
        let placing = Placing::ByHash(crate::samza::HashCode::hash_code(&key));
        self.emit(
            to,
            &key,
            &value,
            RawRecord { timestamp: self.stamp(to.lane, self.timestamp), ..RawRecord::default() },
            placing,
        )
    }

    /// Sends a record with its own timestamp and headers.
    #[inline(always)]
    pub fn send_record<K: Codec, V: Codec>(&mut self, to: Output<K, V>, record: &Record<'_, K, V>) -> Result<()> {
        self.emit(to, &record.key, &record.value, frame_of(record), Placing::ByKey)
    }

    /// Sends a key and a value that are only borrowed, with a time and headers.
    ///
    /// Brokers refuse timestamps from the future, such as the end of today. An output gets the present in their place.
    #[inline(always)]
    pub fn send_parts<K: Codec, V: Codec>(
        &mut self,
        to: Output<K, V>,
        (key, value): (&K::View<'_>, &V::View<'_>),
        timestamp: i64,
        headers: Headers<'_>,
    ) -> Result<()> {
        let timestamp = self.stamp(to.lane, timestamp);
        self.emit(to, key, value, RawRecord { timestamp, headers, ..RawRecord::default() }, Placing::ByKey)
    }

    /// Like [`send_record`](Self::send_record), but if the output has as many partitions as the stage has tasks, the
    /// record keeps its partition number, whatever its key.
    #[inline(always)]
    pub fn forward<K: Codec, V: Codec>(&mut self, to: Output<K, V>, record: &Record<'_, K, V>) -> Result<()> {
        self.emit(to, &record.key, &record.value, frame_of(record), Placing::Kept)
    }

    /// A time, or the present if that time is more than a minute ahead of the wall clock.
    #[inline(always)]
    pub fn at_most_now(&self, time: i64) -> i64 {
        if time > self.date + 60_000 { self.date } else { time }
    }

    #[inline(always)]
    fn stamp(&self, lane: usize, time: i64) -> i64 {
        if self.batches.lanes[lane].0.repartition { time } else { self.at_most_now(time) }
    }

    #[inline(always)]
    fn emit<K: Codec, V: Codec>(
        &mut self,
        to: Output<K, V>,
        key: &K::View<'_>,
        value: &V::View<'_>,
        frame: RawRecord<'_>,
        placing: Placing,
    ) -> Result<()> {
        let lane = &self.batches.lanes[to.lane].0;
        let key = encoded::<K>(key, lane.text, &mut self.key)?;
        let mut record = RawRecord { key, value: encoded::<V>(value, lane.text, &mut self.value)?, ..frame };
        lane.rules.check(&record, self.date).map_err(|error| error.context(format!("output {}", lane.id)))?;
        // A CSV row quotes its line breaks.
        if lane.has_lines && V::FRAMING != Framing::CsvRows {
            check_one_line(&record, lane)?;
        }
        if lane.repartition && (self.source_time > record.timestamp || !record.headers.is_empty()) {
            let behind = self.source_time.saturating_sub(record.timestamp).max(0);
            record.headers = envelope::wrap(behind, record.headers, &mut self.envelope);
        }
        self.batches.route(to.lane, &record, placing)
    }
}

#[inline(always)]
fn frame_of<'a, K: Codec, V: Codec>(record: &Record<'a, K, V>) -> RawRecord<'a> {
    RawRecord { timestamp: record.timestamp, headers: record.headers, ..RawRecord::default() }
}

impl Batches {
    fn route(&mut self, lane: usize, record: &RawRecord<'_>, placing: Placing) -> Result<()> {
        let Lane { route, repartition, max_batch_bytes, ref id, ref rules, .. } = self.lanes[lane].0;
        check_size(record, max_batch_bytes, rules.packed_size.as_ref())
            .map_err(|error| error.context(format!("output {id}")))?;
        let partition = match (route, record.key) {
            (Route::Keyed(1), _) => 0,
            (Route::Keyed(all), _) if placing == Placing::Kept && !repartition && all == self.sender.stage_tasks => {
                self.sender.partition
            }
            // Samza counts the one number that has no positive twin as 0.
            (Route::Keyed(all), _) if let Placing::ByHash(hash) = placing => {
                hash.checked_abs().unwrap_or(0) as u32 % all
            }
            (Route::Keyed(all), Some(key)) => partition_for(key, all),
            // Only an operator needs null keys together, and its stream is never text.
            (Route::Keyed(_), None) if repartition && !self.lanes[lane].0.text => 0,
            (Route::Keyed(all), None) | (Route::OneToOne(all), _) => self.sender.partition % all,
            (Route::PerTask, _) => self.sender.number,
            (Route::Broadcast(all), _) => {
                (1..all).for_each(|partition| self.hold_or_append(lane, partition, record));
                0
            }
        };
        self.hold_or_append(lane, partition, record);
        Ok(())
    }

    #[inline(always)]
    fn hold_or_append(&mut self, lane: usize, partition: u32, record: &RawRecord<'_>) {
        if let Some(held) = &mut self.held {
            return held.push(lane as u32, partition, record);
        }
        let (Lane { max_batch_bytes, .. }, builders) = &mut self.lanes[lane];
        if builders.len() <= partition as usize {
            builders.resize_with(partition as usize + 1, BatchBuilder::default);
        }
        if let Some(batch) = builders[partition as usize].push(record, self.batch_bytes.min(*max_batch_bytes)) {
            self.full.push((lane, partition), batch);
        }
        self.sent += 1;
    }
}

/// Refuses a record that a text file would turn into several.
fn check_one_line(record: &RawRecord<'_>, lane: &Lane) -> Result<()> {
    if [record.key, record.value].into_iter().flatten().any(|bytes| bytes.contains(&b'\n')) {
        let output = delivery::output_of(&lane.id).filter(|_| lane.repartition).unwrap_or(&lane.id);
        return Err(Error::permanent(format!(
            "output {output} has a line for each record, and this one holds a line break"
        ))
        .remedy("send it as Json or Csv, which escape line breaks, or send each line by itself")
        .plain());
    }
    Ok(())
}

/// Refuses a record that no batch within the limit can hold.
#[inline(always)]
pub(crate) fn check_size(record: &RawRecord<'_>, max_batch_bytes: usize, packed: Option<&PackedSize>) -> Result<()> {
    #[cold]
    fn measure(record: &RawRecord<'_>, max_batch_bytes: usize, packed: Option<&PackedSize>) -> Result<()> {
        let batch = OutBatch::of(record);
        match batch.as_ref().len() {
            bytes if bytes <= max_batch_bytes || packed.is_some_and(|size| size(&batch) <= max_batch_bytes) => Ok(()),
            bytes => Err(Error::permanent(format!(
                "a record of {bytes} bytes is over the stream's limit of {max_batch_bytes}"
            ))
            .remedy("make the record smaller, or raise the topic's max.message.bytes")
            .plain()),
        }
    }
    let content = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len) + record.headers.bytes();
    if content + 2 * HEADER_BYTES > max_batch_bytes { measure(record, max_batch_bytes, packed) } else { Ok(()) }
}

impl Outputs {
    pub(crate) fn send_dead_letter(&mut self, record: &RawRecord<'_>) -> Result<()> {
        self.batches.route(self.dead_letter_lane(), record, Placing::ByKey)
    }

    pub(crate) fn dead_letters_are_lines(&self) -> bool {
        self.batches.lanes[self.dead_letter_lane()].0.has_lines
    }

    fn dead_letter_lane(&self) -> usize {
        let lane = self.batches.lanes.iter().rposition(|(lane, _)| lane.id == Plan::DEAD_LETTERS);
        lane.expect("the plan gives a lane to whoever writes dead letters")
    }

    /// The lane and number of each partition of a stage's repartition streams.
    fn audience(&self, stage: &graph::Stage) -> impl Iterator<Item = (usize, u32)> {
        let is_written = |lane: &Lane| lane.repartition && stage.outputs.iter().any(|output| output.id == lane.id);
        let lanes = self.batches.lanes.iter().enumerate().filter(move |(_, (lane, _))| is_written(lane));
        lanes.flat_map(|(number, (lane, _))| match lane.route {
            Route::Keyed(all) | Route::Broadcast(all) | Route::OneToOne(all) => std::iter::repeat(number).zip(0..all),
            Route::PerTask => std::iter::repeat(number).zip(0..0),
        })
    }
}

/// The container's side of a worker's outputs.
#[easy_ext::ext(OutputsControl)]
pub impl Outputs {
    /// Empty outputs with these lanes.
    fn new(lanes: Vec<Lane>) -> Self {
        let partitions = |lane: &Lane| match lane.route {
            Route::Keyed(all) | Route::Broadcast(all) => all as usize,
            Route::OneToOne(_) | Route::PerTask => 1,
        };
        let share = OPEN_BYTES / lanes.iter().map(partitions).sum::<usize>().max(1);
        // Buffers grow by doubling.
        let batch_bytes = 1 << share.clamp(LEAST_BATCH_BYTES, BATCH_BYTES).ilog2();
        let lanes = lanes.into_iter().map(|lane| (lane, Vec::new())).collect();
        Self { batches: Batches { lanes, batch_bytes, ..Batches::default() }, ..Self::default() }
    }

    /// Has what a callback sends wait in this folder, once it is too much for memory.
    fn spilling_to(mut self, folder: &Path) -> Self {
        self.batches.full = Backlog::new(Some(folder.into()));
        self
    }

    /// Says which task sends from now on.
    fn set_sender(&mut self, partition: u32, stage_tasks: u32, number: u32) {
        self.batches.sender = Sender { partition, stage_tasks, number };
    }

    /// Says what time it is by the wall clock.
    fn set_date(&mut self, date: i64) {
        self.date = date;
    }

    /// Tells the next stages of a task's watermark, behind all that it has sent.
    fn announce(&mut self, stage: &graph::Stage, announcement: Announcement) {
        let audience = Vec::from_iter(self.audience(stage));
        let sent = self.batches.sent;
        let record = envelope::control(Some(announcement), &mut self.envelope);
        audience.into_iter().for_each(|(lane, partition)| self.batches.hold_or_append(lane, partition, &record));
        self.batches.sent = sent;
    }

    /// Holds back what is sent from now on, until it is released.
    fn hold(&mut self) {
        let full = Backlog::new(self.batches.full.folder());
        self.batches.held = Some(Held { full, open: BatchBuilder::default(), places: Places::new() });
    }

    /// Sends what was held back, or drops it.
    fn release(&mut self, send: bool) -> Result<()> {
        let Some(Held { mut full, mut open, places }) = self.batches.held.take().filter(|_| send) else {
            return Ok(());
        };
        let mut last = open.finish().map(|batch| (places, batch));
        while let Some((places, batch)) = full.pop()?.or_else(|| last.take()) {
            let places =
                places.into_iter().flat_map(|(lane, partition, count)| (0..count).map(move |_| (lane, partition)));
            for (record, (lane, partition)) in batch.into_batch(0).records().zip(places) {
                self.batches.hold_or_append(lane as usize, partition, &record?);
            }
        }
        Ok(())
    }

    /// Finishes all open batches if together they are larger than `bytes`.
    fn finish_over(&mut self, bytes: usize) {
        let lanes = &self.batches.lanes;
        if lanes.iter().flat_map(|(_, builders)| builders).map(BatchBuilder::bytes).sum::<usize>() > bytes {
            (0..lanes.len()).for_each(|lane| self.finish_lane(lane, |_| true));
        }
    }

    /// Finishes the open batches of some partitions in one lane.
    fn finish_lane(&mut self, lane: usize, is_wanted: impl Fn(u32) -> bool) {
        let Batches { lanes, full, .. } = &mut self.batches;
        for (open, partition) in lanes[lane].1.iter_mut().zip(0..).filter(|(_, partition)| is_wanted(*partition)) {
            open.finish().into_iter().for_each(|batch| full.push_in_memory((lane, partition), batch));
        }
    }

    #[inline(always)]
    /// Whether a batch is ready to be written.
    fn has_full(&self) -> bool {
        !self.batches.full.is_empty()
    }

    /// The oldest finished batch, with its lane and partition.
    fn take_full(&mut self) -> Result<Option<((usize, u32), OutBatch)>> {
        self.batches.full.pop()
    }

    /// How many records have been sent.
    fn sent(&self) -> u64 {
        self.batches.sent
    }
}
