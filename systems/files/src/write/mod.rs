//! Writes each partition as a row of part files, of which each appears whole and exactly once.

pub mod format;
pub mod key_folders;
mod partition;
mod time_folders;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use grete_connector::system::{Writer, async_trait};
use grete_core::batch::OutBatch;
use grete_core::{Config, Error, Result, Split, setting};
use tokio::sync::Mutex;

use self::format::{is_parquet, only_by_jobs};
use self::partition::{HIDDEN_PREFIX, Partition};
pub use self::time_folders::{TIME_FOLDERS, TimeFolders};
use crate::file_system::{FileSystem, Kind, failed};
use crate::{COMPRESSION, Compression, StreamSettings};

pub const SUCCESS: &str = "_SUCCESS";

setting! {
    /// The size from which a part file is published at the next commit.
    ROLL_BYTES: u64 = ["systems.*.roll.bytes"], default "134217728";
    /// The age from which a part file is published.
    ROLL_AGE: Duration = ["systems.*.roll.ms"], default "60000";
}

/// When a part file is finished.
#[derive(Clone, Copy)]
pub struct Rolling {
    pub bytes: u64,
    pub age: Duration,
}

impl Rolling {
    pub fn of(system: &str, config: &Config) -> Result<Self> {
        Ok(Self { bytes: config.get(&ROLL_BYTES.of(system))?, age: config.get(&ROLL_AGE.of(system))? })
    }
}

/// Replaces `lines` with a batch's records as text.
pub fn render(batch: OutBatch, lines: &mut Vec<u8>) -> Result<()> {
    lines.clear();
    batch.into_batch(0).records().try_for_each(|record| Ok(record?.write_line(b"\t", lines)?))
}

pub fn make_folder(disk: &dyn FileSystem, folder: &Path) -> Result<()> {
    disk.make_folder(folder, 0o777).map_err(|error| failed("create the folder", folder, error))
}

pub fn check_unused(disk: &dyn FileSystem, folder: &Path) -> Result<()> {
    let unreadable = |error| failed("read", folder, error);
    let problem = match disk.entry(folder).map_err(unreadable)?.map(|entry| entry.kind) {
        None => return Ok(()),
        Some(Kind::Folder)
            if disk.list(folder).map_err(unreadable)?.iter().all(|file| file.name().starts_with('.')) =>
        {
            return Ok(());
        }
        Some(Kind::Folder) => "already has files in it",
        Some(Kind::File | Kind::Pipe) => "is a file, but output goes into a folder",
    };
    Err(Error::config(format!("the output {} {problem}", folder.display())).remedy("remove it, or choose another path"))
}

/// Every task has published its parts, so what is still hidden is a receipt, or was left by a writer that died.
pub fn complete(disk: &dyn FileSystem, folder: &Path) -> Result<()> {
    make_folder(disk, folder)?;
    let finish = || {
        let files = disk.list(folder)?;
        if files.iter().all(|file| file.name() != SUCCESS) {
            disk.create(&folder.join(SUCCESS))?.finish()?;
        }
        files.iter().filter(|file| file.name().starts_with(HIDDEN_PREFIX)).try_for_each(|file| disk.remove(&file.path))
    };
    finish().map_err(|error| failed("complete", folder, error))
}

type Partitions = BTreeMap<Split, Partition>;

/// How a stream's records are laid out in files.
struct Layout {
    time_folders: Option<TimeFolders>,
    has_key_folders: bool,
    compression: Option<Compression>,
}

/// Its files are written on other threads, so that the worker can report an outage.
pub struct PartWriter {
    disk: Arc<dyn FileSystem>,
    settings: StreamSettings,
    rolling: Rolling,
    partitions: Arc<Mutex<Partitions>>,
    layouts: BTreeMap<Arc<str>, Layout>,
    /// As of each partition's last flush.
    promises: BTreeMap<Split, String>,
    /// The partitions that have been resumed, written or closed since the last flush.
    touched: BTreeSet<Split>,
    closing: BTreeSet<Split>,
    is_full: bool,
    lines: Vec<u8>,
}

impl PartWriter {
    pub fn new(disk: Arc<dyn FileSystem>, settings: StreamSettings, rolling: Rolling) -> Self {
        let partitions = Arc::default();
        tokio::task::spawn_local(roll_while_idle(Arc::downgrade(&partitions), rolling));
        Self {
            disk,
            settings,
            rolling,
            partitions,
            layouts: BTreeMap::new(),
            promises: BTreeMap::new(),
            touched: BTreeSet::new(),
            closing: BTreeSet::new(),
            is_full: false,
            lines: Vec::new(),
        }
    }
}

async fn with_files<T: Send + 'static>(
    partitions: &Arc<Mutex<Partitions>>,
    work: impl FnOnce(&mut Partitions) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut partitions = partitions.clone().lock_owned().await;
    tokio::task::spawn_blocking(move || work(&mut partitions)).await?
}

/// An idle job commits nothing, but its last records should not stay hidden for that.
async fn roll_while_idle(partitions: Weak<Mutex<Partitions>>, rolling: Rolling) {
    loop {
        tokio::time::sleep((rolling.age / 4).max(Duration::from_millis(10))).await;
        let Some(partitions) = partitions.upgrade() else { return };
        let roll = move |all: &mut Partitions| all.values_mut().try_for_each(|partition| partition.roll(rolling));
        if let Err(error) = with_files(&partitions, roll).await {
            tracing::warn!("{error}");
        }
    }
}

#[async_trait(?Send)]
impl Writer for PartWriter {
    async fn write(&mut self, to: &Split, batch: OutBatch) -> Result<()> {
        let layout = match self.layouts.entry(to.stream.clone()) {
            Entry::Occupied(layout) => layout.into_mut(),
            Entry::Vacant(_) if is_parquet(&self.settings, &to.stream)? => return Err(only_by_jobs("Parquet")),
            Entry::Vacant(place) => place.insert(Layout {
                time_folders: self.settings.of(&to.stream, &TIME_FOLDERS)?,
                has_key_folders: self.settings.of(&to.stream, &key_folders::KEY_FOLDERS)?.unwrap_or(false),
                compression: self.settings.of(&to.stream, &COMPRESSION)?,
            }),
        };
        let mut by_folder = match &layout.time_folders {
            Some(folders) => folders.render(batch)?,
            None if layout.has_key_folders => key_folders::render(batch)?,
            None => {
                render(batch, &mut self.lines)?;
                BTreeMap::from([(String::new(), std::mem::take(&mut self.lines))])
            }
        };
        self.touched.insert(to.clone());
        let compression = layout.compression;
        let disk = self.disk.clone();
        let to = to.clone();
        let append = move |all: &mut Partitions| {
            let partition = match all.entry(to.clone()) {
                Entry::Occupied(partition) => partition.into_mut(),
                Entry::Vacant(place) => place.insert(Partition::resume(disk, &to, None)?),
            };
            by_folder.iter().try_for_each(|(folder, lines)| partition.append(folder, lines, compression))?;
            Ok((partition.is_full(), by_folder.remove("").unwrap_or_default()))
        };
        let (is_full, buffer) = with_files(&self.partitions, append).await?;
        self.is_full |= is_full;
        self.lines = buffer;
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.is_full
    }

    async fn flush(&mut self) -> Result<()> {
        if self.touched.is_empty() {
            return Ok(());
        }
        let touched = std::mem::take(&mut self.touched);
        let closing = std::mem::take(&mut self.closing);
        let rolling = self.rolling;
        let sync = move |all: &mut Partitions| {
            let mut promises = Vec::new();
            for split in touched {
                let Some(partition) = all.get_mut(&split) else { continue };
                if closing.contains(&split) {
                    partition.close();
                }
                partition.sync(rolling)?;
                promises.extend(partition.promise().map(|promise| (split, promise)));
            }
            Ok(promises)
        };
        self.promises.extend(with_files(&self.partitions, sync).await?);
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        self.flush().await?;
        self.is_full = false;
        let rolling = self.rolling;
        with_files(&self.partitions, move |all| all.values_mut().try_for_each(|partition| partition.commit(rolling)))
            .await
    }

    fn promise(&self, split: &Split) -> Option<String> {
        self.promises.get(split).cloned()
    }

    async fn resume(&mut self, split: &Split, promise: Option<&str>) -> Result<()> {
        self.promises.remove(split);
        self.closing.remove(split);
        self.touched.insert(split.clone());
        let disk = self.disk.clone();
        let split = split.clone();
        let promise = promise.map(String::from);
        let resume = move |all: &mut Partitions| {
            all.insert(split.clone(), Partition::resume(disk, &split, promise.as_deref())?);
            Ok(())
        };
        with_files(&self.partitions, resume).await
    }

    fn close(&mut self, split: &Split) {
        self.touched.insert(split.clone());
        self.closing.insert(split.clone());
    }
}
