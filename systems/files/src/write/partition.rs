//! One partition's part files.
//!
//! A part grows under a hidden name that only its writer uses. Each checkpoint promises its first so many bytes.
//! A successor never appends to it, because a zombie may still hold it open: it publishes a copy of the promised bytes.
//! A hidden receipt shows that a part was published, also if it has been moved away, until no checkpoint names it.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use grete_core::stored::Stored;
use grete_core::{Error, Result, Split};
use serde::{Deserialize, Serialize};

use super::{Rolling, SUCCESS, make_folder};
use crate::Compression;
use crate::file_system::{FileSystem, NewFile, failed};

pub const HIDDEN_PREFIX: &str = ".part-";
/// With more folders than this being written at once, the part that was written longest ago is finished.
const MOST_OPEN: usize = 32;

#[derive(Default, Serialize, Deserialize)]
struct Promise {
    /// The number of the next part.
    next: u32,
    /// The parts that may not have been published. All others have.
    parts: Vec<Part>,
}

impl Stored for Promise {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "promise of part files";
}

#[derive(Clone, Serialize, Deserialize)]
struct Part {
    /// Where it appears, below the output's folder.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    folder: String,
    number: u32,
    /// How its name ends, if it is compressed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    suffix: String,
    writer: u64,
    bytes: u64,
}

struct Unpublished {
    part: Part,
    /// Absent once it is finished.
    file: Option<Box<dyn NewFile>>,
    since: Instant,
    synced: bool,
    committed: bool,
}

pub struct Partition {
    disk: Arc<dyn FileSystem>,
    folder: PathBuf,
    number: u32,
    next: u32,
    /// The one that was written last comes last.
    unpublished: Vec<Unpublished>,
    closing: bool,
    /// What earlier writers left hidden. Only a commit proves that none of them is our successor.
    litter: Vec<PathBuf>,
    /// Those that the checkpoint may still need.
    receipts: Vec<PathBuf>,
}

impl Partition {
    pub fn resume(disk: Arc<dyn FileSystem>, split: &Split, promise: Option<&str>) -> Result<Self> {
        let folder = PathBuf::from(&*split.stream);
        make_folder(&*disk, &folder)?;
        let files = disk.list(&folder).map_err(|error| failed("list", &folder, error))?;
        let ours = format!("{HIDDEN_PREFIX}{:05}-", split.partition);
        let litter = files.into_iter().filter(|file| file.name().starts_with(&ours)).map(|file| file.path).collect();
        let Promise { next, parts } =
            promise.map(|promise| Promise::from_stored(promise.as_bytes())).transpose()?.unwrap_or_default();
        let mut partition = Self {
            disk,
            folder,
            number: split.partition,
            next,
            unpublished: Vec::new(),
            closing: false,
            litter,
            receipts: Vec::new(),
        };
        parts.iter().try_for_each(|part| partition.keep(part))?;
        Ok(partition)
    }

    pub fn promise(&self) -> Option<String> {
        let parts = self.unpublished.iter().map(|unpublished| unpublished.part.clone()).collect();
        String::from_utf8(Promise { next: self.next, parts }.to_stored().ok()?).ok().filter(|_| self.next > 0)
    }

    /// Whether its promise is getting long.
    pub fn is_full(&self) -> bool {
        self.unpublished.len() > 8 * MOST_OPEN
    }

    pub fn append(&mut self, folder: &str, lines: &[u8], compression: Option<Compression>) -> Result<()> {
        // The commit of these lines brings a promise without the parts that have been published.
        self.litter.append(&mut self.receipts);
        let compressed = compression.map(|compression| compression.compress(lines)).transpose()?;
        let lines = compressed.as_deref().unwrap_or(lines);
        let found = self.unpublished.iter().rposition(|open| open.file.is_some() && open.part.folder == folder);
        let open = match found {
            Some(index) => self.unpublished.remove(index),
            None => self.begin(folder, compression.map_or("", Compression::suffix))?,
        };
        let open = self.unpublished.push_mut(Unpublished { synced: false, committed: false, ..open });
        open.part.bytes += lines.len() as u64;
        open.file
            .iter_mut()
            .try_for_each(|file| file.write_all(lines))
            .map_err(|error| failed("write into", &self.folder, error))
    }

    fn begin(&mut self, folder: &str, suffix: &str) -> Result<Unpublished> {
        let open = self.unpublished.iter_mut().rev().filter(|open| open.file.is_some());
        let mut surplus = open.skip(MOST_OPEN - 1).filter_map(|open| open.file.take());
        surplus.try_for_each(NewFile::finish).map_err(|error| failed("write into", &self.folder, error))?;
        let part = Part {
            folder: folder.to_owned(),
            number: self.next,
            suffix: suffix.to_owned(),
            writer: rand::random(),
            bytes: 0,
        };
        let path = self.hidden(&part);
        let file = self.disk.create(&path).map_err(|error| failed("create", &path, error))?;
        self.next += 1;
        Ok(Unpublished { part, file: Some(file), since: Instant::now(), synced: false, committed: false })
    }

    pub fn sync(&mut self, rolling: Rolling) -> Result<()> {
        for open in &mut self.unpublished {
            let synced = match &mut open.file {
                file if self.closing || open.part.bytes >= rolling.bytes => file.take().map_or(Ok(()), NewFile::finish),
                Some(file) if !open.synced => file.sync(),
                _ => Ok(()),
            };
            synced.map_err(|error| failed("write into", &self.folder, error))?;
            open.synced = true;
        }
        Ok(())
    }

    pub fn close(&mut self) {
        self.closing = true;
    }

    /// The checkpoint now holds the newest promise.
    pub fn commit(&mut self, rolling: Rolling) -> Result<()> {
        if self.unpublished.iter().any(|open| !open.committed) {
            self.unpublished.iter_mut().for_each(|open| open.committed = true);
            for path in std::mem::take(&mut self.litter) {
                self.disk.remove(&path).map_err(|error| failed("remove", &path, error))?;
            }
        }
        self.roll(rolling)
    }

    /// Publishes the parts that are due, and hold nothing but committed records.
    pub fn roll(&mut self, rolling: Rolling) -> Result<()> {
        let is_due =
            |open: &Unpublished| open.committed && (open.file.is_none() || open.since.elapsed() >= rolling.age);
        while let Some(index) = self.unpublished.iter().position(is_due) {
            if let Some(file) = self.unpublished[index].file.take() {
                file.finish().map_err(|error| failed("write into", &self.folder, error))?;
            }
            self.publish(&self.unpublished[index].part.clone())?;
            self.unpublished.remove(index);
        }
        Ok(())
    }

    /// Keeps a predecessor's promise.
    fn keep(&mut self, part: &Part) -> Result<()> {
        let (hidden, copy) = (self.hidden(part), Part { writer: rand::random(), ..part.clone() });
        if !self.is_published(part)? {
            let copied = self.disk.settle(&hidden).and_then(|()| self.disk.open(&hidden, 0)).and_then(|original| {
                let mut file = self.disk.create(&self.hidden(&copy))?;
                let bytes = io::copy(&mut original.take(part.bytes), &mut file)?;
                file.finish().map(|()| bytes)
            });
            match copied {
                Ok(bytes) if bytes == part.bytes => self.publish(&copy)?,
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed("copy", &hidden, error)),
                _ if self.is_published(part)? => {}
                Err(_) if self.has_receipt(part)? => {}
                _ => {
                    let path = self.published(part);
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

    fn publish(&mut self, part: &Part) -> Result<()> {
        let hidden = self.hidden(part);
        if !part.folder.is_empty() {
            make_folder(&*self.disk, &self.folder.join(&part.folder))?;
        }
        if !self.is_published(part)? {
            self.write_receipt(part)?;
            match self.disk.rename(&hidden, &self.published(part)) {
                Err(_) if self.is_published(part)? => {}
                // A successor clears away what it finds hidden, so this is no reason to stop the job.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Err(Error::fenced(format!("{} is gone", hidden.display())));
                }
                renamed => return renamed.map_err(|error| failed("publish", &hidden, error)),
            }
        }
        self.disk.remove(&hidden).map_err(|error| failed("remove", &hidden, error))
    }

    fn write_receipt(&mut self, part: &Part) -> Result<()> {
        let path = self.receipt(part);
        match self.disk.create(&path).and_then(NewFile::finish) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(failed("create", &path, error)),
            _ => self.receipts.push(path),
        }
        Ok(())
    }

    /// The mark of a whole output replaces all its receipts.
    fn has_receipt(&self, part: &Part) -> Result<bool> {
        let exists = |path: PathBuf| self.disk.entry(&path).map_err(|error| failed("read", &path, error));
        Ok(exists(self.receipt(part))?.is_some() || exists(self.folder.join(SUCCESS))?.is_some())
    }

    /// A predecessor or a successor may have been quicker. A file of another size is somebody else's.
    fn is_published(&self, part: &Part) -> Result<bool> {
        let path = self.published(part);
        match self.disk.entry(&path).map_err(|error| failed("read", &path, error))? {
            Some(file) if file.bytes != part.bytes => {
                Err(Error::permanent(format!("{} exists, and is not what this job wrote", path.display()))
                    .remedy("move it away, and let only one job write into the folder"))
            }
            file => Ok(file.is_some()),
        }
    }

    fn hidden(&self, part: &Part) -> PathBuf {
        self.folder.join(format!("{HIDDEN_PREFIX}{:05}-{:05}.{:016x}", self.number, part.number, part.writer))
    }

    fn receipt(&self, part: &Part) -> PathBuf {
        self.folder.join(format!("{HIDDEN_PREFIX}{:05}-{:05}.published", self.number, part.number))
    }

    fn published(&self, part: &Part) -> PathBuf {
        self.folder.join(&part.folder).join(format!("part-{:05}-{:05}{}", self.number, part.number, part.suffix))
    }
}
