//! Files as streams: lines or CSV rows in, part files out.
//!
//! It registers four systems: `files` and `hdfs`, whose URLs are paths, folders and globs; `console`, whose URL is
//! `-`; and `folder-log`, which keeps a bounded job's own streams in a folder.

mod catalog;
mod console;
mod file_system;
mod listing;
mod log;
mod read;
mod write;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use grete_connector::system::{
    At, Extent, Location, Position, Reader, Sink, Source, StreamInfo, StreamSpec, System, SystemProvider, Target,
    Writer, async_trait,
};
use grete_core::config::{Setting, Value};
use grete_core::settings::STREAM_NAME;
use grete_core::{Config, Error, Result, Split, inventory, setting};

use crate::catalog::Catalog;
pub use crate::catalog::SPLIT_BYTES;
pub use crate::console::{is_closed_pipe, print};
use crate::file_system::hdfs::{self, Hdfs};
use crate::file_system::{Entry, FileSystem, Kind, LocalDisk};
use crate::read::{CsvSettings, FileReader};
use crate::write::{PartWriter, Rolling};

/// Each task writes a partition of its own, in batches of any size.
const TARGET: Target = Target { partitions: None, max_batch_bytes: i32::MAX as usize };

setting! {
    /// An HDFS, as `hdfs://HOST:PORT` or `hdfs://NAMESERVICE`, if it is not `fs.defaultFS`.
    NAME_NODE: String = ["systems.*.namenode"];
}

inventory::submit!(SystemProvider {
    factories: &["files", "system.filereader.FileReaderSystemFactory"],
    locate: locate_here,
    open: |name, config, _| Files::open(Arc::new(LocalDisk), name, config),
});
inventory::submit!(SystemProvider {
    factories: &["hdfs", "system.hdfs.HdfsSystemFactory"],
    locate: locate_on_hdfs,
    open: |name, config, patience| {
        let root = config.optional(&NAME_NODE.of(name))?.map_or_else(hdfs::default_root, Ok)?;
        Files::open(Arc::new(Hdfs::new(root.trim().trim_end_matches('/'), patience)?), name, config)
    },
});

fn locate_here(url: &str) -> Result<Option<Location>> {
    let path = match url.strip_prefix("file://") {
        Some(path) => path,
        None if url.contains("://")
            || url.starts_with("embedded:")
            || url.starts_with("hdfs:")
            || url == console::URL =>
        {
            return Ok(None);
        }
        None => url,
    };
    Ok((!path.is_empty()).then(|| Location { settings: Vec::new(), stream: path.to_owned() }))
}

fn locate_on_hdfs(url: &str) -> Result<Option<Location>> {
    let location =
        |(root, path): (String, &str)| Location { settings: vec![("namenode".into(), root)], stream: path.into() };
    Ok(hdfs::split_url(url)?.map(location))
}

/// The settings under `streams.ID`, found by the stream's path.
#[derive(Clone)]
struct StreamSettings(Rc<Config>);

impl StreamSettings {
    fn of<T: Value>(&self, stream: &str, setting: &Setting<T>) -> Result<Option<T>> {
        let ids = self.0.under("streams.").filter_map(|(key, _)| key.split('.').next());
        let mut ids = ids.filter(|id| self.0.text(&STREAM_NAME.of(id).key()).unwrap_or(id) == stream);
        ids.find_map(|id| self.0.optional(&setting.of(id)).transpose()).transpose()
    }
}

struct Files {
    disk: Arc<dyn FileSystem>,
    settings: StreamSettings,
    catalog: Rc<Catalog>,
    csv: CsvSettings,
    rolling: Rolling,
}

impl Files {
    fn open(disk: Arc<dyn FileSystem>, name: &str, config: &Config) -> Result<Rc<dyn System>> {
        let settings = StreamSettings(Rc::new(config.clone()));
        let catalog = Rc::new(Catalog::new(disk.clone(), settings.clone()));
        Ok(Rc::new(Self {
            disk,
            settings,
            catalog,
            csv: CsvSettings::of(name, config)?,
            rolling: Rolling::of(name, config)?,
        }))
    }
}

/// Files have no other place to start from than their first record.
fn only_oldest(at: At) -> Result<()> {
    match at {
        At::Oldest => Ok(()),
        _ => Err(Error::config("files can be read only from their start, and their end is not known beforehand")
            .remedy("start at the oldest record; to read the files that a folder has now, do not watch it")),
    }
}

impl System for Files {
    fn source(self: Rc<Self>) -> Option<Rc<dyn Source>> {
        Some(self)
    }

    fn sink(self: Rc<Self>) -> Option<Rc<dyn Sink>> {
        Some(self)
    }

    fn is_shared(&self) -> bool {
        self.disk.is_shared()
    }

    fn log_for_bounded_jobs(&self) -> Option<&'static str> {
        self.disk.is_shared().then_some(log::NAME)
    }
}

#[async_trait(?Send)]
impl Source for Files {
    fn extent(&self, stream: &str) -> Extent {
        let is_pipe = || matches!(self.disk.entry(Path::new(stream)), Ok(Some(Entry { kind: Kind::Pipe, .. })));
        match self.catalog.is_watched(stream) {
            true => Extent::Endless,
            false if !self.disk.is_shared() && is_pipe() => Extent::Fleeting,
            false => Extent::Bounded,
        }
    }

    async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        self.catalog.describe(stream)
    }

    fn file_of(&self, split: &Split) -> Option<String> {
        self.catalog.path(split)
    }

    async fn hosts(&self, stream: &str) -> Result<Vec<Vec<String>>> {
        self.catalog.hosts(stream)
    }

    async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>> {
        only_oldest(at)?;
        splits.iter().map(|split| self.catalog.start(split)).collect()
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(FileReader::new(self.catalog.clone(), self.csv))
    }
}

#[async_trait(?Send)]
impl Sink for Files {
    fn is_text(&self) -> bool {
        true
    }

    fn makes_promises(&self) -> bool {
        true
    }

    async fn target(&self, _stream: &str) -> Result<Option<Target>> {
        Ok(Some(TARGET))
    }

    async fn check_unused(&self, stream: &str) -> Result<()> {
        write::check_unused(&*self.disk, Path::new(stream))
    }

    async fn create(&self, streams: &[StreamSpec]) -> Result<()> {
        streams.iter().try_for_each(|spec| write::make_folder(&*self.disk, Path::new(&spec.name)))
    }

    async fn writer(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(PartWriter::new(self.disk.clone(), self.settings.clone(), self.rolling)))
    }

    async fn complete(&self, stream: &str) -> Result<()> {
        write::complete(&*self.disk, Path::new(stream))
    }
}
