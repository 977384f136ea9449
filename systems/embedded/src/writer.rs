//! Keeps a transaction in memory, and stores it in one short SQLite transaction.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use grete_connector::system::{Writer, async_trait};
use grete_core::batch::OutBatch;
use grete_core::{Error, Result, Split, now_ms};
use rusqlite::{Connection, params};

use crate::compaction;
use crate::database::{Attempt, Database};
use crate::partition::Partition;

const FULL_BYTES: usize = 8 << 20;
/// An id that is not used for this long is forgotten, as in Kafka.
const HOLDER_KEPT_MS: i64 = 7 * 24 * 60 * 60 * 1000;

pub struct EmbeddedWriter {
    database: Rc<Database>,
    holder: Option<Holder>,
    pending: BTreeMap<Split, Pending>,
    pending_bytes: usize,
    ends: BTreeMap<Split, i64>,
}

struct Holder {
    id: String,
    token: i64,
}

#[derive(Default)]
struct Pending {
    batches: Vec<OutBatch>,
    /// Where the partition ended at the first flush, and where it will end if nobody else writes to it.
    foreseen: Option<(i64, i64)>,
    /// Whether the caller was told that end. The commit fails rather than make it untrue.
    told: Cell<bool>,
}

impl EmbeddedWriter {
    pub fn new(database: Rc<Database>) -> Self {
        Self { database, holder: None, pending: BTreeMap::new(), pending_bytes: 0, ends: BTreeMap::new() }
    }

    pub async fn take(database: Rc<Database>, id: &str) -> Result<Self> {
        let claim = |sql: &Connection| {
            sql.execute("DELETE FROM holders WHERE used_at < ?", [now_ms() - HOLDER_KEPT_MS])?;
            let replace = "REPLACE INTO holders VALUES (?, random(), ?) RETURNING token";
            Ok(sql.query_one(replace, params![id, now_ms()], |row| row.get(0))?)
        };
        let token = database.write(claim).await?;
        Ok(Self { holder: Some(Holder { id: id.to_owned(), token }), ..Self::new(database) })
    }

    fn store(&self, sql: &Connection) -> Attempt<Vec<Partition>> {
        let now = now_ms();
        if let Some(Holder { id, token }) = &self.holder {
            let mut renew = sql.prepare_cached("UPDATE holders SET used_at = ? WHERE id = ? AND token = ?")?;
            if renew.execute(params![now, id, token])? == 0 {
                return Err(Error::fenced(format!("the transactional id {id} has been taken by another writer")).into());
            }
        }
        let append = |(split, pending): (&Split, &Pending)| {
            let mut partition = Partition::find(sql, split)?;
            if pending.told.get() && pending.foreseen.is_some_and(|(start, _)| start != partition.offsets.end) {
                return Err(Error::fenced(format!("{split} got other records during a commit")).into());
            }
            partition.append(sql, &pending.batches, now)?;
            Ok(partition)
        };
        self.pending.iter().map(append).collect()
    }
}

#[async_trait(?Send)]
impl Writer for EmbeddedWriter {
    async fn write(&mut self, to: &Split, batch: OutBatch) -> Result<()> {
        self.pending_bytes += batch.as_ref().len();
        self.pending.entry(to.clone()).or_default().batches.push(batch);
        if self.holder.is_none() && self.is_full() { self.commit().await } else { Ok(()) }
    }

    fn is_full(&self) -> bool {
        self.pending_bytes >= FULL_BYTES
    }

    /// Offsets are foreseen, not reserved: holding the lock until the commit would stall every other writer.
    async fn flush(&mut self) -> Result<()> {
        if self.holder.is_none() {
            return self.commit().await;
        }
        let foresee = |sql: &Connection| {
            for (split, pending) in &mut self.pending {
                let start = match pending.foreseen {
                    Some((start, _)) => start,
                    None => Partition::find(sql, split)?.offsets.end,
                };
                let records: i64 = pending.batches.iter().map(|batch| i64::from(batch.header().records)).sum();
                pending.foreseen = Some((start, start + records));
            }
            Ok(())
        };
        self.database.read(foresee).await
    }

    fn end_offset(&self, split: &Split) -> Option<i64> {
        let Some(Pending { foreseen: Some((_, end)), told, .. }) = self.pending.get(split) else {
            return self.ends.get(split).copied();
        };
        told.set(true);
        Some(*end)
    }

    async fn commit(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let partitions = self.database.write(|sql| self.store(sql)).await?;
        self.pending_bytes = 0;
        for (split, partition) in std::mem::take(&mut self.pending).into_keys().zip(partitions) {
            if compaction::is_due(&partition)
                && let Err(error) = compaction::compact(&self.database, &split, now_ms()).await
            {
                tracing::warn!("{split} was not compacted: {error}");
            }
            self.ends.insert(split, partition.offsets.end);
        }
        Ok(())
    }
}
