//! Reads and writes a compacted stream of one partition as a map.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use grete_core::batch::{OutBatch, RawRecord};
use grete_core::stored::Stored;
use grete_core::{Error, Result, Split, now_ms};

use crate::system::{At, Framing, Log, Position, TABLE_DELETIONS_KEPT, Writer};

const BARRIER_KEY: &str = "barrier";
const STUCK_AFTER: Duration = Duration::from_secs(5);
/// For how long after a read has begun the stream surely still has each deletion that the read has not come to.
const TRUSTED_MS: i64 = TABLE_DELETIONS_KEPT.as_millis() as i64 * 9 / 10;

/// The coordinator or checkpoint stream, as of the last [`catch_up`](Self::catch_up).
pub struct Compacted {
    log: Rc<dyn Log>,
    split: Split,
    position: Option<Position>,
    /// When the read began that came to that position.
    read_at: i64,
    entries: BTreeMap<String, Vec<u8>>,
}

impl Compacted {
    /// A table of which nothing has been read.
    pub fn new(log: Rc<dyn Log>, stream: &str) -> Self {
        Self { log, split: Split::new(stream, 0), position: None, read_at: 0, entries: BTreeMap::new() }
    }

    /// Reads all that was committed before this call. The caller must hold no open transaction.
    ///
    /// It appends a barrier and reads up to that, because a commit can hide behind another writer's open
    /// transaction, and a deposed leader still answers reads.
    pub async fn catch_up(&mut self) -> Result<()> {
        if !self.log.needs_barriers() {
            return self.look().await;
        }
        let mut writer = self.log.writer().await?;
        writer.write(&self.split, entry(BARRIER_KEY, Some(b"{}"))).await?;
        writer.commit().await?;
        let barrier = writer.end_offset(&self.split);
        self.read_to(barrier.ok_or_else(|| Error::transient(format!("{}: the barrier has no offset", self.split)))?)
            .await
    }

    /// Reads up to the current end and writes nothing, for commands that only look.
    pub async fn look(&mut self) -> Result<()> {
        let end = self.locate(At::Newest).await?;
        self.read_to(end.offset).await
    }

    async fn locate(&self, at: At) -> Result<Position> {
        Ok(self.log.locate(std::slice::from_ref(&self.split), at).await?.pop().unwrap_or_default())
    }

    /// Starts from nothing if a deletion may have been compacted away unseen, since the last read or during this one.
    async fn read_to(&mut self, mut end: i64) -> Result<()> {
        loop {
            let began = now_ms();
            if self.position.is_none() || began - self.read_at > TRUSTED_MS {
                self.position = None;
                self.entries.clear();
                self.read_at = began;
            }
            self.read_on(end).await?;
            if now_ms() - self.read_at <= TRUSTED_MS {
                self.read_at = began;
                return Ok(());
            }
            end = end.max(self.locate(At::Newest).await?.offset);
        }
    }

    async fn read_on(&mut self, end: i64) -> Result<()> {
        let mut position = match self.position.clone() {
            Some(position) => position,
            None => self.locate(At::Oldest).await?,
        };
        let mut reader = self.log.reader();
        reader.subscribe(0, self.split.clone(), position.clone(), Framing::Lines);
        while position.offset < end {
            let Ok(chunk) = tokio::time::timeout(STUCK_AFTER, reader.next()).await else {
                // Whoever would end it by taking its id over may be waiting for this very read.
                self.log.mend(&self.split).await?;
                continue;
            };
            let chunk = chunk?;
            for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
                let record = record?;
                let key = String::from_utf8_lossy(record.key.unwrap_or_default()).into_owned();
                match record.value {
                    Some(value) => self.entries.insert(key, value.to_vec()),
                    None => self.entries.remove(&key),
                };
            }
            position.offset = chunk.next;
        }
        self.position = Some(position);
        Ok(())
    }

    /// The value under a key.
    pub fn get<T: Stored>(&self, key: &str) -> Result<Option<T>> {
        let read = |bytes: &Vec<u8>| {
            T::from_stored(bytes).map_err(|error| error.context(format!("{}, key {key}", self.split)))
        };
        self.entries.get(key).map(read).transpose()
    }

    /// The keys that start with a prefix.
    pub fn keys<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.entries.keys().map(String::as_str).filter(move |key| key.starts_with(prefix))
    }

    /// Writes a value in the writer's transaction. This copy sees it after the next catch-up.
    pub async fn put<T: Stored>(&self, writer: &mut dyn Writer, key: &str, value: &T) -> Result<()> {
        self.write(writer, key, Some(&value.to_stored()?)).await
    }

    /// Deletes a key in the writer's transaction.
    pub async fn delete(&self, writer: &mut dyn Writer, key: &str) -> Result<()> {
        self.write(writer, key, None).await
    }

    /// Writes a value that is in its stored form already, or a deletion.
    pub async fn write(&self, writer: &mut dyn Writer, key: &str, value: Option<&[u8]>) -> Result<()> {
        writer.write(&self.split, entry(key, value)).await
    }

    /// The stream's only partition.
    pub fn split(&self) -> &Split {
        &self.split
    }
}

fn entry(key: &str, value: Option<&[u8]>) -> OutBatch {
    OutBatch::of(&RawRecord { timestamp: now_ms(), key: Some(key.as_bytes()), value, ..RawRecord::default() })
}
