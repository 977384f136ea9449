//! What a system offers: a [`Source`], a [`Sink`], or a [`Log`], which is both plus transactions.
//!
//! Systems are used from one thread, inside [`block_on`](crate::block_on). Their background work advances only
//! while the caller awaits.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

pub use async_trait::async_trait;
use grete_core::batch::{Batch, OutBatch};
pub use grete_core::format::{CSV_COLUMNS, Framing};
use grete_core::schema::Schema;
pub use grete_core::stream::{
    DELETIONS_KEPT, Extent, OutputSpec, Position, Purpose, StreamSettings, StreamSpec, TABLE_DELETIONS_KEPT,
};
use grete_core::{Config, Result, Split, inventory};

pub use crate::folders::{Folders, WholeFile};
pub use crate::holdup::{Holdup, HoldupKind};
use crate::provider::Provider;
pub use crate::rules::{PackedSize, Rules};

/// A kind of system. Register one from any crate with `inventory::submit!`.
pub struct SystemProvider {
    /// The values of `systems.S.samza.factory` that choose it, without `org.apache.` or `samza.`; the short one first.
    pub factories: &'static [&'static str],
    /// Recognises this kind's stream URLs.
    pub locate: fn(url: &str) -> Result<Option<Location>>,
    /// Opens the named system from its `systems.NAME.*` settings. It does no I/O.
    pub open: fn(name: &str, config: &Config, patience: Patience) -> Result<Rc<dyn System>>,
}

inventory::collect!(SystemProvider);

impl Provider for SystemProvider {
    fn names(&self) -> &'static [&'static str] {
        self.factories
    }
}

/// What a stream URL stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The system's settings, without `systems.S.`. URLs with equal settings share a system.
    pub settings: Vec<(String, String)>,
    /// The stream's name in that system.
    pub stream: String,
}

/// How long to wait for servers that do not answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// A few seconds, because a person is waiting.
    Brief,
    /// For ever: an outage pauses a job, and [`System::trouble`] says why.
    Endless,
}

/// A place where streams live.
pub trait System {
    /// Its reading side.
    fn source(self: Rc<Self>) -> Option<Rc<dyn Source>> {
        None
    }

    /// Its writing side.
    fn sink(self: Rc<Self>) -> Option<Rc<dyn Sink>> {
        None
    }

    /// Its side that publishes committed records at its own pace.
    fn destination(self: Rc<Self>) -> Option<Rc<dyn crate::delivery::Destination>> {
        None
    }

    /// Its transactional side.
    fn log(self: Rc<Self>) -> Option<Rc<dyn Log>> {
        None
    }

    /// Its files, if it has any.
    fn folders(self: Rc<Self>) -> Option<Rc<dyn Folders>> {
        None
    }

    /// Whether other hosts reach the same streams, as containers on YARN must.
    fn is_shared(&self) -> bool;

    /// The settings that other hosts need on top, such as the contents of a key file. Their keys must mark them secret.
    fn settings_for_other_hosts(&self) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// The system that holds the own streams of a bounded job that writes to this one, if this is no log itself.
    fn log_for_bounded_jobs(&self) -> Option<&'static str> {
        None
    }

    /// What holds its calls up right now. It is asked every second, and does no I/O.
    fn trouble(&self) -> Option<Holdup> {
        None
    }

    /// Its config keys that are set but mean nothing here.
    fn ignored_keys(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What is known of a stream that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamInfo {
    /// How many partitions it has: one per file, for files.
    pub partitions: u32,
    /// Changes when the stream is made anew, or its files change.
    pub identity: Option<String>,
}

/// A place in a partition, to be looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// The oldest record that is kept.
    Oldest,
    /// After the newest record, committed or not. All that is committed by now lies before it.
    Newest,
    /// The first record at or after this time in epoch milliseconds, or else [`At::Newest`].
    Time(i64),
}

/// A system's reading side.
#[async_trait(?Send)]
pub trait Source {
    /// How the stream ends. It does no I/O.
    fn extent(&self, _stream: &str) -> Extent {
        Extent::Endless
    }

    /// Describes a stream, or gives `None` if it does not exist.
    async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>>;

    /// The names of all its streams, for an input that is a pattern.
    async fn list(&self) -> Result<Vec<String>> {
        Err(grete_core::Error::config("this system cannot list its streams, so an input in it cannot be a pattern"))
    }

    /// For a stream of files: which of them was which partition when it was last described.
    fn listing(&self, _stream: &str) -> Option<String> {
        None
    }

    /// Keeps the partitions of an earlier [listing](Self::listing), and puts newer files after them. It does no I/O.
    fn keep_listing(&self, _stream: &str, _listing: &str) {}

    /// The URL of the file that a partition is read from, if it is one file or a part of one.
    fn file_of(&self, _split: &Split) -> Option<String> {
        None
    }

    /// When a partition's files were last written to, if it is made of files. It follows [`describe`](Self::describe).
    fn written_at(&self, _split: &Split) -> Option<std::time::SystemTime> {
        None
    }

    /// The columns that a partition's files declare, for each that does. It follows [`describe`](Self::describe).
    async fn schemas_of(&self, _split: &Split) -> Result<Vec<Schema>> {
        Ok(Vec::new())
    }

    /// By partition, the hosts that store it, if that is known and worth placing tasks by.
    async fn hosts(&self, _stream: &str) -> Result<Vec<Vec<String>>> {
        Ok(Vec::new())
    }

    /// The settings that decide what a stream keeps, for a copy of it to be created with.
    async fn retention(&self, _stream: &str) -> Result<StreamSettings> {
        Ok(StreamSettings::new())
    }

    /// Looks up one position per split, with its identity. Streams that end by themselves know only the oldest.
    async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>>;

    /// A reader with no subscriptions.
    fn reader(&self) -> Box<dyn Reader>;
}

/// The caller's name for a subscription. Several may read the same split.
pub type Subscription = u64;

/// Reads the committed records of many partitions, fairly, in bounded memory.
#[async_trait(?Send)]
pub trait Reader {
    /// Starts to read. An existing subscription of that name is replaced, and what was prefetched for it dropped.
    fn subscribe(&mut self, subscription: Subscription, split: Split, from: Position, framing: Framing);

    /// Stops reading. No further chunk names the subscription.
    fn unsubscribe(&mut self, subscription: Subscription);

    /// Holds back a subscription's chunks, or lets them come again. What was prefetched is kept.
    fn pause(&mut self, subscription: Subscription, paused: bool);

    /// Before a position is stored: adds to its identity what a later reader needs beside the offset.
    fn bookmark(&mut self, _subscription: Subscription, _position: &mut Position) -> Result<()> {
        Ok(())
    }

    /// The next chunk. It waits while there is none, and may be dropped at any point without loss.
    ///
    /// Each subscription gets a chunk soon after it starts, and whenever its `next` or `end` moves, even with no
    /// records. A position that is gone, or belongs to another identity, is a permanent error.
    async fn next(&mut self) -> Result<Chunk>;
}

/// Consecutive records of one partition: about a mebibyte at most, unless one batch is larger.
#[derive(Debug)]
pub struct Chunk {
    /// Whose they are.
    pub subscription: Subscription,
    /// Committed records, none before the subscribed position.
    pub batches: Vec<Batch>,
    /// The offset after this chunk, past markers, aborted records and gaps.
    pub next: i64,
    /// The offset up to which records can be read now, if known. The reader has caught up when `next` reaches it.
    pub end: Option<i64>,
    /// Whether this is the last chunk of a stream that ends by itself.
    pub last: bool,
}

/// What is known of a stream that can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its partition count. `None` means that each task writes a partition of its own, under its number.
    pub partitions: Option<u32>,
    /// The largest batch that it takes.
    pub max_batch_bytes: usize,
}

/// A system's writing side.
#[async_trait(?Send)]
pub trait Sink {
    /// Whether records become lines of text.
    fn is_text(&self) -> bool {
        false
    }

    /// Whether its writers make [promises](Writer::promise), and so write exactly once outside the job's log.
    fn makes_promises(&self) -> bool {
        false
    }

    /// Describes a stream, or gives `None` if it must be created first.
    async fn target(&self, stream: &str) -> Result<Option<Target>>;

    /// What a stream demands of each record, as [`target`](Self::target) last found it.
    fn rules(&self, _stream: &str) -> Rules {
        Rules::default()
    }

    /// Refuses an output that a job without a checkpoint must not write to, such as a folder with results in it.
    async fn check_unused(&self, _stream: &str) -> Result<()> {
        Ok(())
    }

    /// Creates those of the streams that do not exist, and returns once they can be written.
    async fn create(&self, streams: &[StreamSpec]) -> Result<()>;

    /// The same for a job's outputs, which must take and keep records of any timestamp. `id` is a transactional id
    /// that it may use.
    async fn create_outputs(&self, outputs: &[OutputSpec], _id: Option<&str>) -> Result<()> {
        self.create(&Vec::from_iter(outputs.iter().map(|output| output.stream.clone()))).await
    }

    /// A writer outside any transaction: records are visible once they are flushed, or as they were promised.
    async fn writer(&self) -> Result<Box<dyn Writer>>;

    /// Marks the output of a bounded job as whole. It may be called again.
    async fn complete(&self, _stream: &str) -> Result<()> {
        Ok(())
    }
}

/// Writes batches to many partitions, in order within each. After an error, or a dropped call, it is discarded.
#[async_trait(?Send)]
pub trait Writer {
    /// Queues a batch. It waits while too much is in flight.
    async fn write(&mut self, to: &Split, batch: OutBatch) -> Result<()>;

    /// Whether it holds so much that it should be committed now.
    fn is_full(&self) -> bool {
        false
    }

    /// How many more bytes the open transaction can take in good time, if a server has limited its rate.
    fn room(&self) -> Option<usize> {
        None
    }

    /// Waits until all that was written is durable, or will be with the commit. A commit follows at once.
    async fn flush(&mut self) -> Result<()>;

    /// The offset after this writer's last flushed record in a partition of a log.
    fn end_offset(&self, _split: &Split) -> Option<i64> {
        None
    }

    /// Flushes, and makes all that was written since the last commit visible together.
    ///
    /// An error of kind [`Fenced`](grete_core::ErrorKind::Fenced), here or in any other call, leaves the outcome unknown.
    async fn commit(&mut self) -> Result<()> {
        self.flush().await
    }

    /// After a flush: what the checkpoint must hold so that the partition's records so far can be published later.
    /// The writer publishes them in its own `commit`, which follows the checkpoint's.
    fn promise(&self, _split: &Split) -> Option<String> {
        None
    }

    /// Before a task's first write: publishes what the checkpoint's promise names, and discards anything newer.
    async fn resume(&mut self, _split: &Split, _promise: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Before a task's last flush: the next promise is to cover everything, with nothing left open.
    fn close(&mut self, _split: &Split) {}
}

/// A system that can hold a job's own streams.
#[async_trait(?Send)]
pub trait Log: Source + Sink {
    /// Whether [`At::Newest`] can be out of date, so that only a record of one's own shows where the end is.
    fn needs_barriers(&self) -> bool {
        true
    }

    /// Whether it compacts and trims, as the log of a job that never ends must.
    fn frees_space(&self) -> bool {
        true
    }

    /// Takes a transactional id. Once this succeeds, the id's earlier holder is fenced and its transaction is over.
    ///
    /// A transaction begins with the first write after a commit. Committing an empty one does nothing.
    async fn take(&self, id: &str, timeout: Duration) -> Result<Box<dyn Writer>>;

    /// The same, and it also ends what the earlier holder's last transaction has left open in these streams.
    async fn take_over(&self, id: &str, timeout: Duration, _written: &[String]) -> Result<Box<dyn Writer>> {
        self.take(id, timeout).await
    }

    /// For a reader that is stuck: ends a transaction that hangs in one of the job's tables, as it was decided.
    async fn mend(&self, _split: &Split) -> Result<()> {
        Ok(())
    }

    /// Refuses any of the streams that exists with another partition count, or would not keep what its purpose needs.
    async fn check(&self, streams: &[StreamSpec]) -> Result<()>;

    /// Deletes those of the streams that exist.
    async fn delete(&self, streams: &[String]) -> Result<()>;

    /// Lets go of the records before each offset.
    async fn trim(&self, before: &BTreeMap<Split, i64>) -> Result<()>;

    /// Shows positions under a group's name to the system's own lag tools.
    async fn mirror(&self, _group: &str, _offsets: &BTreeMap<Split, i64>) -> Result<()> {
        Ok(())
    }
}
