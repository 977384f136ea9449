//! One partition's part files.
//!
//! A part grows under a hidden name that only its writer uses. Each checkpoint promises its first so many bytes.
//! A successor never appends to it, because a zombie may still hold it open: it reveals a copy of the promised bytes.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use grete_model::stored::Stored;
use grete_model::{Error, Result, Split};
use serde::{Deserialize, Serialize};

use super::{Rolling, make_folder};
use crate::file_system::{FileSystem, NewFile, failed};

pub const HIDDEN_PREFIX: &str = ".part-";

/// The newest part. All before it have been revealed.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Promise {
    part: u32,
    writer: u64,
    bytes: u64,
}

impl Stored for Promise {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "promise of a part file";
}

struct Open {
    file: Box<dyn NewFile>,
    since: Instant,
    committed: bool,
    synced: bool,
}

pub struct Partition {
    disk: Arc<dyn FileSystem>,
    folder: PathBuf,
    number: u32,
    newest: Option<Promise>,
    /// The newest part's file, until it is revealed.
    open: Option<Open>,
    closing: bool,
    /// What earlier writers left hidden. Only a commit proves that none of them is our successor.
    litter: Vec<PathBuf>,
}

impl Partition {
    pub fn resume(disk: Arc<dyn FileSystem>, split: &Split, promise: Option<&str>) -> Result<Self> {
        let folder = PathBuf::from(&*split.stream);
        make_folder(&*disk, &folder)?;
        let names = disk.list(&folder).map_err(|error| failed("list", &folder, error))?;
        let ours = format!("{HIDDEN_PREFIX}{:05}-", split.partition);
        let litter = names.iter().filter(|name| name.starts_with(&ours)).map(|name| folder.join(name)).collect();
        let newest = promise.map(|promise| Promise::from_stored(promise.as_bytes())).transpose()?;
        let partition = Self { disk, folder, number: split.partition, newest, open: None, closing: false, litter };
        newest.map_or(Ok(()), |promise| partition.keep(promise))?;
        Ok(partition)
    }

    pub fn promise(&self) -> Option<String> {
        String::from_utf8(self.newest?.to_stored().ok()?).ok()
    }

    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        let (mut newest, mut open) = match (self.newest, self.open.take()) {
            (Some(newest), Some(open)) => (newest, open),
            _ => self.begin()?,
        };
        open.file.write_all(lines).map_err(|error| failed("write", &self.hidden(newest), error))?;
        newest.bytes += lines.len() as u64;
        (self.newest, self.open) = (Some(newest), Some(Open { committed: false, synced: false, ..open }));
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        if let Some(open) = self.open.as_mut().filter(|open| !open.synced) {
            open.file.sync().map_err(|error| failed("write into", &self.folder, error))?;
            open.synced = true;
        }
        Ok(())
    }

    pub fn close(&mut self) {
        self.closing = true;
    }

    /// The checkpoint now holds the newest promise.
    pub fn commit(&mut self, rolling: Rolling) -> Result<()> {
        if let Some(open) = &mut self.open {
            open.committed = true;
            for path in std::mem::take(&mut self.litter) {
                self.disk.remove(&path).map_err(|error| failed("remove", &path, error))?;
            }
        }
        self.roll(rolling)
    }

    /// Reveals the open part if it is due, and holds nothing but committed records.
    pub fn roll(&mut self, rolling: Rolling) -> Result<()> {
        if let (Some(newest), Some(open)) = (self.newest, &self.open)
            && open.committed
            && (self.closing || newest.bytes >= rolling.bytes || open.since.elapsed() >= rolling.age)
        {
            self.reveal(newest)?;
            self.open = None;
        }
        Ok(())
    }

    fn begin(&self) -> Result<(Promise, Open)> {
        let part = self.newest.map_or(0, |newest| newest.part + 1);
        let promise = Promise { part, writer: rand::random(), bytes: 0 };
        let path = self.hidden(promise);
        let file = self.disk.create(&path).map_err(|error| failed("create", &path, error))?;
        Ok((promise, Open { file, since: Instant::now(), committed: false, synced: false }))
    }

    /// Keeps a predecessor's promise.
    fn keep(&self, promise: Promise) -> Result<()> {
        let (hidden, copy) = (self.hidden(promise), Promise { writer: rand::random(), ..promise });
        if !self.is_revealed(promise)? {
            let copied = self.disk.open(&hidden).and_then(|original| {
                let mut file = self.disk.create(&self.hidden(copy))?;
                let bytes = io::copy(&mut original.take(promise.bytes), &mut file)?;
                file.sync().map(|()| bytes)
            });
            match copied {
                Ok(bytes) if bytes == promise.bytes => self.reveal(copy)?,
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed("copy", &hidden, error)),
                _ if self.is_revealed(promise)? => {}
                _ => {
                    let path = self.revealed(promise);
                    return Err(Error::permanent(format!(
                        "{} is gone, but the job's checkpoint counts on it",
                        path.display()
                    ))
                    .remedy("put it back, or start afresh with `grete reset`"));
                }
            }
        }
        self.disk.remove(&hidden).map_err(|error| failed("remove", &hidden, error))
    }

    fn reveal(&self, promise: Promise) -> Result<()> {
        let hidden = self.hidden(promise);
        let done = match self.is_revealed(promise)? {
            true => self.disk.remove(&hidden),
            false => self.disk.rename(&hidden, &self.revealed(promise)),
        };
        done.map_err(|error| failed("reveal", &hidden, error))
    }

    /// A predecessor or a successor may have been quicker. A file of another size is somebody else's.
    fn is_revealed(&self, promise: Promise) -> Result<bool> {
        let path = self.revealed(promise);
        match self.disk.entry(&path).map_err(|error| failed("read", &path, error))? {
            Some(file) if file.bytes != promise.bytes => {
                Err(Error::permanent(format!("{} exists, and is not what this job wrote", path.display()))
                    .remedy("move it away, and let only one job write into the folder"))
            }
            file => Ok(file.is_some()),
        }
    }

    fn hidden(&self, promise: Promise) -> PathBuf {
        self.folder.join(format!("{HIDDEN_PREFIX}{:05}-{:05}.{:016x}", self.number, promise.part, promise.writer))
    }

    fn revealed(&self, promise: Promise) -> PathBuf {
        self.folder.join(format!("part-{:05}-{:05}", self.number, promise.part))
    }
}
