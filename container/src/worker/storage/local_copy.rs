//! A store's copy on local disk, and whether it can be trusted.
//!
//! A tag says up to where the copy has all of the changelog. It is saved together with changes, so the two cannot part.
//! The copy may also have later changes, which a replay from the tag simply repeats.

use std::cell::RefCell;
use std::fs::{self, File};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use grete_connector::store::{DiskEntry, KeyRange, SortedMap};
use grete_core::stored::Stored;
use grete_core::{Error, Result, Split};
use grete_task::engine::{Disk, Slice};
use serde::{Deserialize, Serialize};

use super::Storage;
use crate::worker::panic::catch_panic;

const TAG_KEY: &[u8] = &[0];
/// Goes before every key of the store, which may be empty.
const ENTRY: u8 = 1;
/// The file whose absence condemns a copy. Deleting it works even on a full disk.
const TRUSTED: &str = "trusted";
/// The file that is there while a former owner's last save or compaction runs, and how long the next one waits for that.
const CLOSING: &str = "closing";
const CLOSING_PATIENCE: Duration = Duration::from_secs(10);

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
    map: Arc<dyn SortedMap>,
    storage: Storage,
    folder: Arc<Folder>,
    saving: RefCell<Option<JoinHandle<Result<Saved>>>>,
}

/// A slice that is on disk, and how long that took.
pub(super) type Saved = (Slice, Duration);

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
        let began = Instant::now();
        while let Err(error) = lock.try_lock() {
            if !path.join(CLOSING).exists() || began.elapsed() > CLOSING_PATIENCE {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        // It is there only after a close that had to wait.
        let _ = fs::remove_file(path.join(CLOSING));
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
    pub fn find(storage: &Storage, store: &str, changelog: &Split) -> Option<(Self, Tag)> {
        let folder = Folder::lock(storage.folder_of(changelog), true).ok()?;
        let trusted = folder.path.join(TRUSTED);
        let found = catch_panic(|| {
            fs::remove_file(&trusted)?;
            let copy = Self::open(storage, store, folder)?;
            let tag = Tag::from_stored(&copy.map.get(TAG_KEY)?.unwrap_or_default())?;
            File::create(&trusted)?;
            Ok((copy, tag))
        });
        found.inspect_err(|error| tracing::warn!("rebuilding the local copy of {changelog}: {}", error.message())).ok()
    }

    /// An empty copy. If a zombie or a standby holds the usual folder, it gets a temporary one.
    pub fn create(storage: &Storage, store: &str, changelog: &Split) -> Result<Self> {
        let usual = storage.folder_of(changelog);
        let create = || {
            fs::create_dir_all(&usual)?;
            super::keep_private(&storage.root)?;
            let folder = Folder::lock(usual.clone(), true)
                .or_else(|_| Folder::lock(tempfile::tempdir_in(&storage.root)?.keep(), false))?;
            for engine in fs::read_dir(&folder.path)?.flatten().filter(|entry| entry.path().is_dir()) {
                fs::remove_dir_all(engine.path())?;
            }
            File::create(folder.path.join(TRUSTED))?;
            Self::open(storage, store, folder)
        };
        create().map_err(|error| describe(error, &usual))
    }

    /// Each engine has a subfolder, so that none is given another's files.
    fn open(storage: &Storage, store: &str, folder: Folder) -> Result<Self> {
        let (name, engine) = storage.engine(store)?;
        let map = engine.open(&folder.path.join(name))?.into();
        Ok(Self { map, storage: storage.clone(), folder: Arc::new(folder), saving: RefCell::default() })
    }

    /// Adds changes, in key order, together with their tag.
    pub fn save(&self, tag: &Tag, changes: &mut dyn Iterator<Item = (&[u8], Option<&[u8]>)>) -> Result<()> {
        assert!(self.saving.borrow().is_none(), "saves follow each other");
        save(&*self.map, Some(tag), changes).map_err(|error| self.condemn(error))
    }

    /// The same on another thread. Without a tag, the earlier one stands.
    pub fn begin_save(&self, tag: Option<Tag>, mut slice: Slice) -> Result<()> {
        let map = self.map.clone();
        let thread = std::thread::Builder::new().name("save".into()).spawn(move || {
            let began = Instant::now();
            slice.sort();
            save(&*map, tag.as_ref(), &mut slice.changes())?;
            Ok((slice, began.elapsed()))
        })?;
        assert!(self.saving.replace(Some(thread)).is_none(), "saves follow each other");
        Ok(())
    }

    pub fn is_saving(&self) -> bool {
        self.saving.borrow().as_ref().is_some_and(|thread| !thread.is_finished())
    }

    /// Waits for the save that was begun, if there is one.
    pub fn end_save(&self) -> Result<Option<Saved>> {
        self.saving.take().map(join).transpose().map_err(|error| self.condemn(error))
    }

    pub fn bytes(&self) -> u64 {
        self.map.bytes()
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

fn save(
    map: &dyn SortedMap,
    tag: Option<&Tag>,
    changes: &mut dyn Iterator<Item = (&[u8], Option<&[u8]>)>,
) -> Result<()> {
    let tag = tag.map(Tag::to_stored).transpose()?;
    let tag = tag.iter().map(|tag| (TAG_KEY.to_vec(), Some(&tag[..])));
    map.save(&mut tag.chain(changes.map(|(key, value)| (stored(key), value))))
}

fn join(saving: JoinHandle<Result<Saved>>) -> Result<Saved> {
    saving.join().map_err(|_| Error::transient("its save panicked"))?
}

fn describe(error: Error, folder: &Path) -> Error {
    Error::transient(format!("the local state in {} failed: {}", folder.display(), error.message())).remedy(
        "if the disk is full, free some space; the state itself is safe in its changelog, and is rebuilt from there",
    )
}

fn stored(key: &[u8]) -> Vec<u8> {
    [&[ENTRY], key].concat()
}

impl Disk for LocalCopy {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.map.get(&stored(key)).map_err(|error| self.condemn(error))
    }

    fn range(&self, (from, to): &KeyRange) -> Box<dyn Iterator<Item = Result<DiskEntry>> + '_> {
        let bound = |bound: &Bound<Vec<u8>>| bound.as_ref().map(|key| stored(key));
        let from = if *from == Bound::Unbounded { Bound::Included(vec![ENTRY]) } else { bound(from) };
        Box::new(self.map.range((from, bound(to))).map(|entry| {
            let (mut key, value) = entry.map_err(|error| self.condemn(error))?;
            key.drain(..key.len().min(1));
            Ok((key, value))
        }))
    }
}

impl Drop for LocalCopy {
    /// The folder stays locked until the engine is done with it. For a copy that is kept, the worker need not wait.
    fn drop(&mut self) {
        let must_wait = self.is_saving() || self.map.is_busy();
        let (saving, map, folder) = (self.saving.take(), self.map.clone(), self.folder.clone());
        let close = move || {
            if saving.map(join).transpose().is_err() || map.close().is_err() {
                let _ = fs::remove_file(folder.path.join(TRUSTED));
            }
            // The engine goes before the lock.
            drop(map);
        };
        let path = &self.folder.path;
        match must_wait
            && self.folder.lasting
            && path.join(TRUSTED).exists()
            && File::create(path.join(CLOSING)).is_ok()
        {
            true => drop(std::thread::spawn(close)),
            false => close(),
        }
    }
}
