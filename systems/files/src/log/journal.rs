//! A log's numbered files. A change is written aside, and takes effect when it wins the rename to the next number.
//!
//! Whoever wins has read all files before that number, so what it checked against them still holds.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use grete_core::stored::Stored;
use grete_core::{Error, ErrorKind, Result};

use super::view::{Manifest, Piece, View};
use crate::file_system::{FileSystem, NewFile, failed};

/// One read of this size usually brings a file's manifest and its checkpoints.
pub const TAIL_BYTES: usize = 64 << 10;
/// How many files are read at once by one who is far behind.
const MOST_AT_ONCE: u64 = 16;
const OWNER_ONLY: u32 = 0o700;

/// Its calls block.
pub struct Journal {
    pub disk: Arc<dyn FileSystem>,
    root: PathBuf,
    view: Mutex<View>,
}

/// A file that has no number yet.
pub struct Draft {
    life: String,
    path: PathBuf,
    file: Box<dyn NewFile>,
    bytes: u64,
    /// What was written last, if that was little.
    tail: Vec<u8>,
}

impl Draft {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.tail.len() + bytes.len() > TAIL_BYTES {
            self.tail.clear();
        }
        self.tail.extend_from_slice(if bytes.len() <= TAIL_BYTES { bytes } else { &[] });
        self.bytes += bytes.len() as u64;
        self.file.write_all(bytes).map_err(|error| lost("write", &self.path, error))
    }
}

/// The log may have been removed under a zombie, which is then no failure of the job.
fn lost(doing: &str, path: &Path, error: io::Error) -> Error {
    let kind = error.kind();
    let error = failed(doing, path, error);
    if kind == io::ErrorKind::NotFound || error.kind() == ErrorKind::Transient {
        error.with_kind(ErrorKind::Fenced)
    } else {
        error
    }
}

impl Journal {
    pub fn new(disk: Arc<dyn FileSystem>, root: PathBuf) -> Self {
        Self { disk, root, view: Mutex::default() }
    }

    /// Runs calls on another thread.
    pub fn blocking<T: Send + 'static, F: FnOnce(&Self) -> Result<T> + Send + 'static>(
        self: &Arc<Self>,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let journal = self.clone();
        let running = tokio::task::spawn_blocking(move || work(&journal));
        async { running.await? }
    }

    pub fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn place(&self) -> (Option<String>, u64) {
        let view = self.view();
        (view.life.clone(), view.files)
    }

    fn path(&self, life: &str, file: u64) -> PathBuf {
        self.root.join(life).join(format!("{file:010}"))
    }

    /// Reads what is new, also if the log has been removed or made anew.
    pub fn refresh(&self) -> Result<()> {
        let (before, _) = self.place();
        let life = match self.disk.list(&self.root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => {
                found.map_err(|error| failed("list", &self.root, error))?.first().map(|life| life.name().to_owned())
            }
        };
        let mut view = self.view();
        if view.life == before && life != before {
            *view = View::of(life);
        }
        drop(view);
        self.follow()
    }

    /// Reads what is new.
    pub fn follow(&self) -> Result<()> {
        for round in 0u64.. {
            let (Some(life), first) = self.place() else { break };
            let found: Vec<_> = std::thread::scope(|scope| {
                let (life, ahead) = (&life, first + 1..first + round.min(MOST_AT_ONCE));
                let others = Vec::from_iter(ahead.map(|file| scope.spawn(move || self.load(life, file))));
                [self.load(life, first)]
                    .into_iter()
                    .chain(others.into_iter().map_while(|other| other.join().ok()))
                    .collect()
            });
            for (file, loaded) in (first..).zip(found) {
                let Some((manifest, tail_start, tail)) = loaded? else { return Ok(()) };
                self.apply(&life, file, &manifest, tail_start, &tail);
            }
        }
        Ok(())
    }

    /// Another thread may have been quicker.
    fn apply(&self, life: &str, file: u64, manifest: &Manifest, tail_start: u64, tail: &[u8]) {
        let mut view = self.view();
        if view.life.as_deref() == Some(life) && view.files == file {
            view.apply(manifest, tail_start, tail);
        }
    }

    fn load(&self, life: &str, file: u64) -> Result<Option<(Manifest, u64, Bytes)>> {
        let path = self.path(life, file);
        // A NameNode logs each attempt to open a file that is not there.
        if self.disk.entry(&path).map_err(|error| failed("read", &path, error))?.is_none() {
            return Ok(None);
        }
        let mut wanted = TAIL_BYTES;
        loop {
            let (start, tail) = match self.disk.read(&path, &|size| size.saturating_sub(wanted as u64)..size) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                read => read.map_err(|error| failed("read", &path, error))?,
            };
            let (body, length) = tail
                .split_last_chunk()
                .map_or((&[][..], 1), |(body, length)| (body, u32::from_be_bytes(*length) as usize));
            if length <= body.len() || start == 0 {
                let manifest = Manifest::from_stored(&body[body.len().saturating_sub(length)..]);
                return Ok(Some((manifest.map_err(|error| error.context(path.display()))?, start, tail)));
            }
            wanted = length + TAIL_BYTES;
        }
    }

    pub fn read(&self, life: &str, piece: &Piece) -> Result<Bytes> {
        let path = self.path(life, piece.file);
        let read =
            || Ok(self.disk.read(&path, &|_| piece.bytes.clone()).map_err(|error| lost("read", &path, error))?.1);
        piece.kept.clone().map_or_else(read, Ok)
    }

    /// Makes the log's folder, unless it or somebody else has.
    pub fn begin(&self) -> Result<()> {
        if self.view().life.is_some() {
            return Ok(());
        }
        let life = format!("{:016x}", rand::random::<u64>());
        let aside = self.root.with_file_name(format!(".{life}"));
        self.disk.make_folder(&aside.join(&life), OWNER_ONLY).map_err(|error| {
            let remedy = "set systems.folder-log.folder to a place that you may write to";
            Error::permanent(failed("create the folder", &aside, error).message()).remedy(remedy)
        })?;
        let renamed = self.disk.rename(&aside, &self.root);
        if renamed.is_err() {
            self.disk.remove_folder(&aside).map_err(|error| failed("remove", &aside, error))?;
        }
        self.refresh()?;
        renamed
            .or_else(|error| if self.view().life.is_some() { Ok(()) } else { Err(failed("create", &self.root, error)) })
    }

    pub fn remove(&self) -> Result<()> {
        self.disk.remove_folder(&self.root).map_err(|error| failed("remove", &self.root, error))?;
        *self.view() = View::default();
        Ok(())
    }

    pub fn draft(&self) -> Result<Draft> {
        let life = self.place().0.ok_or_else(|| Error::fenced(format!("{} has been removed", self.root.display())))?;
        let path = self.root.join(&life).join(format!(".{:016x}", rand::random::<u64>()));
        let file = self.disk.create(&path).map_err(|error| lost("create", &path, error))?;
        Ok(Draft { life, path, file, bytes: 0, tail: Vec::new() })
    }

    /// Commits a change that has no records, and gives its stamp.
    pub fn record(&self, manifest: &Manifest) -> Result<String> {
        self.commit(self.draft()?, manifest, |view| Ok(view.stamp()))
    }

    /// Gives a draft the next number, if `check` accepts the log as it is just before that.
    pub fn commit<T>(&self, mut draft: Draft, manifest: &Manifest, check: impl Fn(&View) -> Result<T>) -> Result<T> {
        let (tail_start, tail) = (draft.bytes - draft.tail.len() as u64, std::mem::take(&mut draft.tail));
        let stored = manifest.to_stored()?;
        draft.write(&[&stored[..], &(stored.len() as u32).to_be_bytes()].concat())?;
        let Draft { life, path, file, .. } = draft;
        file.finish().map_err(|error| lost("write", &path, error))?;
        loop {
            self.follow()?;
            let view = self.view();
            let (checked, number) = (check(&view), view.files);
            let is_alive = view.life.as_ref() == Some(&life);
            drop(view);
            if checked.is_err() || !is_alive {
                // What stays goes with the folder.
                let _ = self.disk.remove(&path);
                return checked.and(Err(Error::fenced(format!("{} has been removed", self.root.display()))));
            }
            match self.disk.claim(&path, &self.path(&life, number)) {
                Ok(()) => {
                    self.apply(&life, number, manifest, tail_start, &tail);
                    return checked;
                }
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(lost("commit", &path, error)),
            }
        }
    }
}
