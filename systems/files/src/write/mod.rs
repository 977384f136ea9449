//! Writes each partition as a row of part files, of which each appears whole and exactly once.

mod partition;
mod time_folders;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use grete_connector::system::{Writer, async_trait};
use grete_core::batch::OutBatch;
use grete_core::{Config, Error, Result, Split, setting};

use self::partition::{HIDDEN_PREFIX, Partition};
use self::time_folders::{TIME_FOLDERS, TimeFolders};
use crate::StreamSettings;
use crate::file_system::{FileSystem, Kind, failed};

const SUCCESS: &str = "_SUCCESS";

setting! {
    /// The size from which a part file is published at the next commit.
    ROLL_BYTES: u64 = ["systems.*.roll.bytes"], default "134217728";
    /// The age from which a part file is published.
    ROLL_AGE: Duration = ["systems.*.roll.ms"], default "60000";
}

/// When a part file is finished.
#[derive(Clone, Copy)]
pub struct Rolling {
    bytes: u64,
    age: Duration,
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

/// Every task has published its parts, so what is still hidden was left by a writer that died.
pub fn complete(disk: &dyn FileSystem, folder: &Path) -> Result<()> {
    make_folder(disk, folder)?;
    let finish = || {
        let files = disk.list(folder)?;
        files
            .iter()
            .filter(|file| file.name().starts_with(HIDDEN_PREFIX))
            .try_for_each(|file| disk.remove(&file.path))?;
        if files.iter().any(|file| file.name() == SUCCESS) {
            Ok(())
        } else {
            disk.create(&folder.join(SUCCESS))?.finish()
        }
    };
    finish().map_err(|error| failed("complete", folder, error))
}

type Partitions = RefCell<BTreeMap<Split, Partition>>;

pub struct PartWriter {
    disk: Arc<dyn FileSystem>,
    settings: StreamSettings,
    rolling: Rolling,
    partitions: Rc<Partitions>,
    time_folders: BTreeMap<Arc<str>, Option<TimeFolders>>,
    lines: Vec<u8>,
}

impl PartWriter {
    pub fn new(disk: Arc<dyn FileSystem>, settings: StreamSettings, rolling: Rolling) -> Self {
        let partitions = Rc::default();
        tokio::task::spawn_local(roll_while_idle(Rc::downgrade(&partitions), rolling));
        Self { disk, settings, rolling, partitions, time_folders: BTreeMap::new(), lines: Vec::new() }
    }
}

/// An idle job commits nothing, but its last records should not stay hidden for that.
async fn roll_while_idle(partitions: Weak<Partitions>, rolling: Rolling) {
    while let Some(partitions) = partitions.upgrade() {
        if let Err(error) = partitions.borrow_mut().values_mut().try_for_each(|partition| partition.roll(rolling)) {
            tracing::warn!("{error}");
        }
        drop(partitions);
        tokio::time::sleep((rolling.age / 4).max(Duration::from_millis(10))).await;
    }
}

#[async_trait(?Send)]
impl Writer for PartWriter {
    async fn write(&mut self, to: &Split, batch: OutBatch) -> Result<()> {
        let mut partitions = self.partitions.borrow_mut();
        let partition = match partitions.entry(to.clone()) {
            Entry::Occupied(partition) => partition.into_mut(),
            Entry::Vacant(place) => place.insert(Partition::resume(self.disk.clone(), to, None)?),
        };
        if !self.time_folders.contains_key(&to.stream) {
            self.time_folders.insert(to.stream.clone(), self.settings.of(&to.stream, &TIME_FOLDERS)?);
        }
        match &self.time_folders[&to.stream] {
            Some(folders) => {
                folders.render(batch)?.iter().try_for_each(|(folder, lines)| partition.append(folder, lines))
            }
            None => render(batch, &mut self.lines).and_then(|()| partition.append("", &self.lines)),
        }
    }

    fn is_full(&self) -> bool {
        self.time_folders.values().any(Option::is_some) && self.partitions.borrow().values().any(Partition::is_full)
    }

    async fn flush(&mut self) -> Result<()> {
        self.partitions.borrow_mut().values_mut().try_for_each(|partition| partition.sync(self.rolling))
    }

    async fn commit(&mut self) -> Result<()> {
        self.flush().await?;
        self.partitions.borrow_mut().values_mut().try_for_each(|partition| partition.commit(self.rolling))
    }

    fn promise(&self, split: &Split) -> Option<String> {
        self.partitions.borrow().get(split)?.promise()
    }

    async fn resume(&mut self, split: &Split, promise: Option<&str>) -> Result<()> {
        let partition = Partition::resume(self.disk.clone(), split, promise)?;
        self.partitions.borrow_mut().insert(split.clone(), partition);
        Ok(())
    }

    fn close(&mut self, split: &Split) {
        self.partitions.borrow_mut().get_mut(split).into_iter().for_each(Partition::close);
    }
}
