//! Reads and writes a compacted stream of one partition as a map.

use std::collections::BTreeMap;
use std::rc::Rc;

use grete_core::batch::{OutBatch, RawRecord};
use grete_core::stored::Stored;
use grete_core::{Error, Result, Split, now_ms};

use crate::system::{At, Framing, Log, Position, Writer};

const BARRIER_KEY: &str = "barrier";

/// The coordinator or checkpoint stream, as of the last [`catch_up`](Self::catch_up).
pub struct Compacted {
    log: Rc<dyn Log>,
    split: Split,
    position: Option<Position>,
    entries: BTreeMap<String, Vec<u8>>,
}

impl Compacted {
    /// A table of which nothing has been read.
    pub fn new(log: Rc<dyn Log>, stream: &str) -> Self {
        Self { log, split: Split::new(stream, 0), position: None, entries: BTreeMap::new() }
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

    async fn read_to(&mut self, end: i64) -> Result<()> {
        let mut position = match self.position.clone() {
            Some(position) => position,
            None => self.locate(At::Oldest).await?,
        };
        let mut reader = self.log.reader();
        reader.subscribe(0, self.split.clone(), position.clone(), Framing::Lines);
        while position.offset < end {
            let chunk = reader.next().await?;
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
