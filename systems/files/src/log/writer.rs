//! Writes a transaction into one file.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use grete_connector::system::{Writer, async_trait};
use grete_core::batch::OutBatch;
use grete_core::{Error, Result, Split};

use super::journal::{Draft, Journal};
use super::view::{Manifest, Run, View};

/// So much is gathered before it goes into the file, so that each partition's batches lie side by side.
const GATHERED_BYTES: usize = 4 << 20;
/// A run is read at once.
pub const RUN_BYTES: usize = 1 << 20;

pub struct LogWriter {
    journal: Arc<Journal>,
    /// The transactional id, and the stamp with which it was taken.
    holder: Option<(String, String)>,
    gathered: BTreeMap<Split, Vec<OutBatch>>,
    gathered_bytes: usize,
    draft: Option<Draft>,
    manifest: Manifest,
    pending: BTreeMap<Split, Pending>,
    ends: BTreeMap<Split, i64>,
}

#[derive(Default)]
struct Pending {
    records: i64,
    /// Where the partition was said to end before these. The commit fails rather than make that untrue.
    told_start: Cell<Option<i64>>,
}

impl LogWriter {
    pub fn new(journal: Arc<Journal>, holder: Option<(String, String)>) -> Self {
        Self {
            journal,
            holder,
            gathered: BTreeMap::new(),
            gathered_bytes: 0,
            draft: None,
            manifest: Manifest::default(),
            pending: BTreeMap::new(),
            ends: BTreeMap::new(),
        }
    }

    async fn spill(&mut self) -> Result<()> {
        let (gathered, draft) = (std::mem::take(&mut self.gathered), self.draft.take());
        self.gathered_bytes = 0;
        for (split, batches) in &gathered {
            if self.manifest.append.last().is_none_or(|(stream, _)| **stream != *split.stream) {
                self.manifest.append.push((split.stream.to_string(), Vec::new()));
            }
            let Some((_, runs)) = self.manifest.append.last_mut() else { continue };
            for batch in batches {
                let (size, count) = (batch.as_ref().len() as u32, batch.header().records as u32);
                match runs.last_mut() {
                    Some(Run(partition, bytes, records))
                        if *partition == split.partition && (*bytes + size) as usize <= RUN_BYTES =>
                    {
                        (*bytes, *records) = (*bytes + size, *records + count);
                    }
                    _ => runs.push(Run(split.partition, size, count)),
                }
            }
        }
        let write = move |journal: &Journal| {
            let is_known = |split| journal.view().partition(split).map(drop);
            if gathered.keys().try_for_each(is_known).is_err() {
                journal.refresh()?;
                gathered.keys().try_for_each(is_known)?;
            }
            let mut draft = draft.map_or_else(|| journal.draft(), Ok)?;
            gathered.values().flatten().try_for_each(|batch| draft.write(batch.as_ref()))?;
            Ok((draft, gathered))
        };
        // The batches come back, because their buffers are used again on the thread that drops them.
        self.draft = Some(self.journal.blocking(write).await?.0);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Writer for LogWriter {
    async fn write(&mut self, to: &Split, batch: OutBatch) -> Result<()> {
        self.gathered_bytes += batch.as_ref().len();
        self.pending.entry(to.clone()).or_default().records += i64::from(batch.header().records);
        self.gathered.entry(to.clone()).or_default().push(batch);
        if self.gathered_bytes >= GATHERED_BYTES { self.spill().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<()> {
        match self.holder {
            None => self.commit().await,
            // What is written after the flush is a checkpoint, which is best read along with the manifest.
            Some(_) if self.gathered_bytes > super::journal::TAIL_BYTES / 2 => self.spill().await,
            Some(_) => Ok(()),
        }
    }

    fn end_offset(&self, split: &Split) -> Option<i64> {
        let Some(Pending { records, told_start }) = self.pending.get(split) else {
            return self.ends.get(split).copied();
        };
        told_start.set(told_start.get().or_else(|| self.journal.view().end(split).ok()));
        Some(told_start.get()? + records)
    }

    async fn commit(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.spill().await?;
        let (holder, pending, manifest) =
            (self.holder.clone(), std::mem::take(&mut self.pending), std::mem::take(&mut self.manifest));
        let check = move |view: &View| {
            if let Some((id, _)) = holder.as_ref().filter(|(id, stamp)| view.holders.get(id) != Some(stamp)) {
                return Err(Error::fenced(format!("the transactional id {id} has been taken by another writer")));
            }
            let end = |(split, Pending { records, told_start }): (&Split, &Pending)| match view.end(split)? {
                start if told_start.get().is_none_or(|told| told == start) => Ok((split.clone(), start + records)),
                _ => Err(Error::fenced(format!("{split} got other records during a commit"))),
            };
            pending.iter().map(end).collect::<Result<Vec<_>>>()
        };
        if let Some(draft) = self.draft.take() {
            self.ends.extend(self.journal.blocking(move |journal| journal.commit(draft, &manifest, check)).await?);
        }
        Ok(())
    }
}
