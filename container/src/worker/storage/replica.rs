//! Keeps one store's cache, changelog and local copy in step.

use std::ops::Bound;
use std::rc::Rc;
use std::time::{Duration, Instant};

use grete_connector::system::{Chunk, DELETIONS_KEPT, Position, Writer};
use grete_core::batch::{BATCH_BYTES, BatchBuilder, RawRecord};
use grete_core::{Error, Result, Split, now_ms};
use grete_plan::checkpoint::ChangelogMark;
use grete_task::State;
use grete_task::engine::{Disk, StateControl};

use super::Storage;
use super::local_copy::{LocalCopy, Tag};

/// A local copy up to this size is read into memory at once, so that its store never waits for the disk.
const PRELOAD_BYTES: u64 = 2 << 20;
/// A cache up to this size is saved when its task leaves. A larger one would hold up the worker's other tasks, or the next run.
const PARTING_BYTES: usize = 8 << 20;
const REPLAY_STRIDE: usize = 64;
const BETWEEN_SAVES: Duration = Duration::from_secs(10);
/// An unchanged copy is tagged anew this often, so that it stays young enough to be used.
const BETWEEN_TAGS: Duration = Duration::from_secs(3600);

/// What is known of a changelog partition when a task is taken on.
pub struct Bounds<'a> {
    pub oldest: &'a Position,
    pub newest: &'a Position,
    pub mark: Option<&'a ChangelogMark>,
}

/// A save in slices.
#[derive(Default)]
struct Pass {
    /// As of its beginning.
    tag: Tag,
    took: Duration,
    is_at_last_slice: bool,
}

pub struct Replica {
    pub name: String,
    pub changelog: Split,
    /// The changelog's next offset, and what a save would tag the copy with.
    tag: Tag,
    /// Where the replay began.
    start: i64,
    /// The offset up to which the changelog is known to reach.
    end: Option<i64>,
    index: usize,
    max_batch_bytes: usize,
    copy: Option<Rc<LocalCopy>>,
    /// When the copy was last saved.
    saved: Instant,
    /// Whether the cache has changes that the copy lacks.
    unsaved: bool,
    pass: Option<Pass>,
    /// Whether the changelog has shown any record.
    has_records: bool,
}

impl Replica {
    /// Starts from the local copy if that is beyond doubt, and otherwise from nothing.
    pub fn open(
        storage: &Storage,
        state: &mut State,
        (name, changelog): (&str, Split),
        max_batch_bytes: usize,
        Bounds { oldest, newest, mark }: &Bounds<'_>,
    ) -> Result<Self> {
        let index = state.attach(name, max_batch_bytes)?;
        let (lineage, identity) = (mark.map(|mark| mark.lineage.clone()), oldest.identity.clone());
        let mut tag = Tag { lineage, identity, offset: oldest.offset, as_of: now_ms() };
        let mut copy = None;
        if let Some((found, its)) = LocalCopy::find(storage, name, &changelog) {
            // Past that age, the tail may have lost deletions to compaction.
            let young = (0..DELETIONS_KEPT.as_millis() as i64 / 2).contains(&(tag.as_of - its.as_of));
            let ours = its.lineage.is_some() && (&its.lineage, &its.identity) == (&tag.lineage, &tag.identity);
            if young && ours && (oldest.offset..=newest.offset).contains(&its.offset) {
                let (found, cache) = (Rc::new(found), state.cache(index)?);
                if found.bytes() > PRELOAD_BYTES {
                    cache.evict(found.clone());
                    (tag, copy) = (its, Some(found));
                } else if let Ok(entries) =
                    found.range(&(Bound::Unbounded, Bound::Unbounded)).collect::<Result<Vec<_>>>()
                {
                    entries.iter().for_each(|(key, value)| cache.restore(key, Some(value), true));
                    (tag, copy) = (its, Some(found.clone()));
                }
                // A copy that could not be read is rebuilt now, so it is no fault.
                let _ = storage.check();
            } else {
                tracing::info!("rebuilding the local copy of {changelog}, which is stale or belongs to other state");
                found.discard();
            }
        }
        // Compaction leaves a partition's start where it is. Only retention or a person moves it.
        if copy.is_none() && oldest.offset > 0 {
            let problem =
                format!("has lost its records before offset {}, so the store's state is incomplete", oldest.offset);
            return Err(mismatch(name, &changelog, &problem));
        }
        let (name, start, saved) = (name.to_owned(), tag.offset, Instant::now());
        Ok(Self {
            name,
            changelog,
            tag,
            start,
            end: None,
            index,
            max_batch_bytes,
            copy,
            saved,
            unsaved: false,
            pass: None,
            has_records: false,
        })
    }

    /// Sets how far the replay must get before the task may run.
    pub fn aim(&mut self, Bounds { newest, mark, .. }: &Bounds<'_>) -> Result<()> {
        if let Some(mark) = mark {
            if mark.end.identity.is_some() && mark.end.identity != self.tag.identity || mark.end.offset > newest.offset
            {
                return Err(self.mismatch("was deleted or cut short, so the store's state is lost"));
            }
            self.tag.lineage = Some(mark.lineage.clone());
        }
        self.end = Some(newest.offset);
        Ok(())
    }

    fn mismatch(&self, problem: &str) -> Error {
        mismatch(&self.name, &self.changelog, problem)
    }

    pub fn position(&self) -> Position {
        Position { offset: self.tag.offset, epoch: None, identity: self.tag.identity.clone() }
    }

    /// Takes in committed changes. A standby follows the changelog's end as it moves.
    pub fn replay(&mut self, state: &mut State, chunk: &Chunk, follows_end: bool) -> Result<()> {
        let cache = state.cache(self.index)?;
        let (mut records, mut stride) = (chunk.batches.iter().flat_map(|batch| batch.records()), Vec::new());
        loop {
            for record in records.by_ref().take(REPLAY_STRIDE) {
                stride.push(record.map(|record| (record.key.unwrap_or_default(), record.value))?);
            }
            if stride.is_empty() {
                break;
            }
            cache.warm_places(stride.iter().map(|(key, _)| *key));
            stride.drain(..).for_each(|(key, value)| cache.restore(key, value, false));
            (self.unsaved, self.has_records) = (true, true);
        }
        self.tag.offset = chunk.next;
        if follows_end {
            self.end = chunk.end.or(self.end);
        }
        Ok(())
    }

    /// Offsets replayed, and to replay in all once that is known.
    pub fn progress(&self) -> (u64, Option<u64>) {
        let since_start = |offset: i64| (offset - self.start).max(0) as u64;
        (since_start(self.tag.offset), self.end.map(|end| since_start(end.max(self.tag.offset))))
    }

    pub fn is_caught_up(&self) -> bool {
        self.end.is_some_and(|end| self.tag.offset >= end)
    }

    /// Makes a store that no checkpoint knows the start of a new lineage. With transactions it must be empty.
    pub fn begin(&mut self, transactional: bool) -> Result<()> {
        if self.tag.lineage.is_none() && self.has_records && transactional {
            return Err(self.mismatch("holds state that no checkpoint accounts for"));
        }
        self.tag.lineage.get_or_insert_with(|| format!("{:x}-{:x}", now_ms(), std::process::id()));
        Ok(())
    }

    /// Writes each key that changed since the last commit, once.
    pub async fn log_changes(&mut self, state: &mut State, writer: &mut dyn Writer) -> Result<()> {
        let (cache, mut open) = (state.cache(self.index)?, BatchBuilder::default());
        let (timestamp, limit) = (now_ms(), BATCH_BYTES.min(self.max_batch_bytes));
        self.unsaved |= cache.is_dirty();
        while let Some(full) = cache.log_next(|key, value| {
            open.push(&RawRecord { timestamp, key: Some(key), value, ..RawRecord::default() }, limit)
        }) {
            if let Some(batch) = full {
                writer.write(&self.changelog, batch).await?;
            }
        }
        match open.finish() {
            Some(batch) => writer.write(&self.changelog, batch).await,
            None => Ok(()),
        }
    }

    /// What the checkpoint must say, once the changes are flushed.
    pub fn mark(&mut self, writer: &dyn Writer) -> ChangelogMark {
        self.tag.offset = writer.end_offset(&self.changelog).unwrap_or(0).max(self.tag.offset);
        ChangelogMark { end: self.position(), lineage: self.tag.lineage.clone().unwrap_or_default() }
    }

    /// For how long a save has been due, if it is.
    pub fn overdue(&self) -> Option<Duration> {
        let interval = if self.unsaved { BETWEEN_SAVES } else { self.copy.as_ref().map(|_| BETWEEN_TAGS)? };
        self.saved.elapsed().checked_sub(interval)
    }

    /// Begins to bring the local copy up to the cache, slice by slice.
    pub fn begin_pass(&mut self) {
        self.pass = Some(Pass::default());
    }

    /// Hands the next slice to another thread, unless that is still at the last. Nothing may be uncommitted.
    ///
    /// Once the pass is over, it says how long the slices took.
    pub fn go_on_saving(
        &mut self,
        storage: &Storage,
        state: &mut State,
        slice_bytes: usize,
    ) -> Result<Option<Duration>> {
        let Some(mut pass) = self.pass.take() else { return Ok(Some(Duration::ZERO)) };
        let copy = self.copy(storage)?;
        if !copy.is_saving() {
            let cache = state.cache(self.index)?;
            if let Some((slice, took)) = copy.end_save()? {
                cache.slice_saved(&slice);
                pass.took += took;
            }
            if pass.is_at_last_slice {
                return Ok(Some(pass.took));
            }
            if cache.is_between_passes() {
                pass.tag = self.tag_now();
            }
            let slice = cache.next_slice(slice_bytes);
            pass.is_at_last_slice = cache.is_between_passes();
            copy.begin_save(pass.is_at_last_slice.then(|| pass.tag.clone()), slice)?;
        }
        self.pass = Some(pass);
        Ok(None)
    }

    /// Brings the local copy up to the cache, all of which must be committed, and empties the cache if asked.
    pub fn save(&mut self, storage: &Storage, state: &mut State, evict: bool) -> Result<()> {
        let copy = self.copy(storage)?;
        copy.end_save()?;
        self.pass = None;
        let tag = self.tag_now();
        let cache = state.cache(self.index)?;
        cache.save(|changes| copy.save(&tag, changes))?;
        if evict {
            cache.evict(copy);
        }
        Ok(())
    }

    /// When its task leaves: saves the cache if that takes no time to speak of, and lets go of it.
    pub fn leave(&mut self, storage: &Storage, state: &mut State) -> Result<()> {
        let is_quick = self.cache_bytes(state) <= PARTING_BYTES && !self.copy.as_ref().is_some_and(|it| it.is_saving());
        if is_quick && (self.unsaved || self.pass.is_some()) {
            self.save(storage, state, false)?;
        }
        state.cache(self.index).map(|cache| cache.abandon())
    }

    fn copy(&mut self, storage: &Storage) -> Result<Rc<LocalCopy>> {
        match &self.copy {
            Some(copy) => Ok(copy.clone()),
            None => Ok(self.copy.insert(Rc::new(LocalCopy::create(storage, &self.name, &self.changelog)?)).clone()),
        }
    }

    /// The tag for a save of all that the cache has now.
    fn tag_now(&mut self) -> Tag {
        if self.is_caught_up() {
            self.tag.as_of = now_ms();
        }
        self.saved = Instant::now();
        self.unsaved = false;
        self.tag.clone()
    }

    /// Has the local copy deleted with the task.
    pub fn discard(&mut self) {
        self.unsaved = false;
        self.pass = None;
        self.copy.take().inspect(|copy| copy.discard());
    }

    pub fn cache_bytes(&self, state: &State) -> usize {
        state.cache_bytes(self.index)
    }

    pub fn disk_bytes(&self) -> u64 {
        self.copy.as_ref().map_or(0, |copy| copy.bytes())
    }
}

fn mismatch(store: &str, changelog: &Split, problem: &str) -> Error {
    Error::permanent(format!("the changelog of store {store} ({changelog}) {problem}"))
        .remedy("start the job afresh with `grete reset`, or give the store a new name")
}
