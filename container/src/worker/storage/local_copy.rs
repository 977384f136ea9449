//! A store's copy on local disk: an LSM tree that is only ever added to in sorted runs.
//!
//! Each run carries the tag that says how far into the changelog the copy reaches, so the two cannot part.

use std::cell::Cell;
use std::fs::{self, File};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use grete_model::stored::Stored;
use grete_model::{Error, Result, Split};
use grete_task::engine::{Disk, DiskEntry, KeyRange};
use lsm_tree::compaction::Leveled;
use lsm_tree::config::PinningPolicy;
use lsm_tree::{AbstractTree, AnyTree, Guard, SeqNo, SequenceNumberCounter};
use serde::{Deserialize, Serialize};

use super::Storage;
use crate::worker::task::catch_panic;

const TAG_KEY: &[u8] = &[0];
/// Goes before every key of the store, which may be empty.
const ENTRY: u8 = 1;
/// With more uncompacted runs than this, a save waits, or reads would slow without bound.
const MOST_RUNS: usize = 8;
/// The file whose absence condemns a copy. Deleting it works even on a full disk.
const TRUSTED: &str = "trusted";

/// How far a local copy reaches, and into what.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tag {
    pub lineage: Option<String>,
    pub identity: Option<String>,
    /// The changelog's next offset.
    pub offset: i64,
    /// When it last had all of the changelog, or began to read it, in epoch milliseconds.
    pub as_of: i64,
}

impl Stored for Tag {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "tag of the local state";
}

pub(super) struct LocalCopy {
    tree: AnyTree,
    sequence: SequenceNumberCounter,
    compaction: Cell<Option<JoinHandle<lsm_tree::Result<()>>>>,
    storage: Storage,
    folder: Folder,
}

/// A locked folder. Unless it is trusted, it is deleted with its lock.
struct Folder {
    path: PathBuf,
    /// Whether later owners will look for it.
    lasting: bool,
    _lock: File,
}

impl Folder {
    fn lock(path: PathBuf, lasting: bool) -> Result<Self> {
        let lock = File::open(&path)?;
        lock.try_lock()?;
        Ok(Self { path, lasting, _lock: lock })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !self.lasting || !self.path.join(TRUSTED).exists() {
            // What is left over is cleared by the next owner.
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

impl LocalCopy {
    /// The copy that an earlier owner left, if it is there, free and readable.
    pub fn find(storage: &Storage, changelog: &Split) -> Option<(Self, Tag)> {
        let folder = Folder::lock(storage.folder_of(changelog), true).ok()?;
        let trusted = folder.path.join(TRUSTED);
        let found = catch_panic(|| {
            fs::remove_file(&trusted)?;
            let copy = Self::open(storage, folder)?;
            let tag = Tag::from_stored(&copy.tree.get(TAG_KEY, SeqNo::MAX)?.unwrap_or_else(lsm_tree::Slice::empty))?;
            File::create(&trusted)?;
            Ok((copy, tag))
        });
        found.inspect_err(|error| tracing::warn!("rebuilding the local copy of {changelog}: {}", error.message())).ok()
    }

    /// An empty copy. If a zombie or a standby holds the usual folder, it gets a temporary one.
    pub fn create(storage: &Storage, changelog: &Split) -> Result<Self> {
        let usual = storage.folder_of(changelog);
        let create = || {
            fs::create_dir_all(&usual)?;
            let folder = Folder::lock(usual.clone(), true)
                .or_else(|_| Folder::lock(tempfile::tempdir_in(&storage.root)?.keep(), false))?;
            if folder.path.join("tree").exists() {
                fs::remove_dir_all(folder.path.join("tree"))?;
            }
            File::create(folder.path.join(TRUSTED))?;
            Self::open(storage, folder)
        };
        create().map_err(|error| describe(error, &usual))
    }

    fn open(storage: &Storage, folder: Folder) -> Result<Self> {
        let sequence = SequenceNumberCounter::default();
        // Filters and indexes go through the block cache in pieces, so that memory does not grow with the state.
        let tree = lsm_tree::Config::new(folder.path.join("tree"), sequence.clone(), SequenceNumberCounter::default())
            .use_cache(storage.blocks.clone())
            .use_descriptor_table(Some(storage.files.clone()))
            .filter_block_pinning_policy(PinningPolicy::all(false))
            .index_block_pinning_policy(PinningPolicy::all(false))
            .filter_block_partitioning_policy(PinningPolicy::all(true))
            .index_block_partitioning_policy(PinningPolicy::all(true))
            .open()?;
        sequence.set(tree.get_highest_seqno().map_or(1, |highest| highest + 1));
        Ok(Self { tree, sequence, compaction: Cell::default(), storage: storage.clone(), folder })
    }

    /// Adds changes, in key order, together with their tag.
    pub fn save(&self, tag: &Tag, changes: &mut dyn Iterator<Item = (&[u8], Option<&[u8]>)>) -> Result<()> {
        let mut save = || {
            let mut run = self.tree.ingestion()?;
            run.write(TAG_KEY, tag.to_stored()?)?;
            for (key, value) in &mut *changes {
                let key = [&[ENTRY], key].concat();
                match value {
                    Some(value) => run.write(key, value)?,
                    None => run.write_tombstone(key)?,
                }
            }
            run.finish()?;
            self.compact()
        };
        save().map_err(|error| self.condemn(error))
    }

    fn compact(&self) -> Result<()> {
        /// One compaction at a time bounds a container's memory and leaves its cores to the workers.
        static TURN: Mutex<()> = Mutex::new(());
        if let Some(running) = self.compaction.take() {
            if !running.is_finished() && self.tree.l0_run_count() <= MOST_RUNS {
                self.compaction.set(Some(running));
                return Ok(());
            }
            running.join().map_err(|_| Error::transient("its compaction panicked"))??;
        }
        let (tree, sequence) = (self.tree.clone(), self.sequence.clone());
        self.compaction.set(Some(std::thread::Builder::new().name("compaction".into()).spawn(move || {
            let _turn = TURN.lock();
            loop {
                let before = tree.current_version().id();
                tree.compact(Arc::new(Leveled::default()), sequence.get())?;
                if tree.current_version().id() == before {
                    return Ok(());
                }
            }
        })?));
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.tree.disk_space()
    }

    /// Has the copy deleted when it is dropped.
    pub fn discard(&self) {
        // It may be gone already.
        let _ = fs::remove_file(self.folder.path.join(TRUSTED));
    }

    /// After any error the copy is in doubt, so the next owner rebuilds it.
    fn condemn(&self, error: impl Into<Error>) -> Error {
        self.discard();
        let error = describe(error.into(), &self.folder.path);
        self.storage.fault.set(Some(error.clone()));
        error
    }
}

fn describe(error: Error, folder: &Path) -> Error {
    Error::transient(format!("the local state in {} failed: {}", folder.display(), error.message())).remedy(
        "if the disk is full, free some space; the state itself is safe in its changelog, and is rebuilt from there",
    )
}

impl Disk for LocalCopy {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let value = self.tree.get([&[ENTRY], key].concat(), SeqNo::MAX).map_err(|error| self.condemn(error))?;
        Ok(value.map(|value| value.to_vec()))
    }

    fn range(&self, (from, to): &KeyRange) -> Box<dyn Iterator<Item = Result<DiskEntry>> + '_> {
        let stored = |key: &Vec<u8>| [&[ENTRY], &key[..]].concat();
        let from = if *from == Bound::Unbounded { Bound::Included(vec![ENTRY]) } else { from.as_ref().map(stored) };
        Box::new(self.tree.range((from, to.as_ref().map(stored)), SeqNo::MAX, None).map(|entry| {
            let (key, value) = entry.into_inner().map_err(|error| self.condemn(error))?;
            Ok((key[1..].to_vec(), value.to_vec()))
        }))
    }
}

impl Drop for LocalCopy {
    /// The folder stays locked until its compaction is over.
    fn drop(&mut self) {
        if self.compaction.take().is_some_and(|running| !matches!(running.join(), Ok(Ok(())))) {
            self.discard();
        }
    }
}
