//! Files as streams: lines or CSV rows in, part files out.
//!
//! It registers four systems: `files` and `hdfs`, whose URLs are paths, folders and globs; `console`, whose URL is
//! `-`; and `folder-log`, which keeps a bounded job's own streams in a folder. The feature `s3` adds a system of that
//! name, and `parquet` that format.

mod catalog;
mod compression;
mod console;
mod deliver;
mod download;
mod file_system;
mod folders;
mod hash;
#[cfg_attr(not(feature = "parquet"), expect(dead_code))]
mod hive;
mod listing;
mod log;
mod pieces;
mod read;
mod write;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use grete_connector::delivery::Destination;
use grete_connector::system::{
    At, Extent, Folders, Holdup, Location, Position, Reader, Sink, Source, StreamInfo, StreamSpec, System,
    SystemProvider, Target, Writer, async_trait,
};
use grete_core::config::{Setting, Value};
use grete_core::schema::Schema;
use grete_core::settings::STREAM_NAME;
use grete_core::{Config, Error, Result, Split, inventory, setting};

use crate::catalog::Catalog;
pub use crate::catalog::SPLIT_BYTES;
pub use crate::compression::{COMPRESSION, Compression};
pub use crate::console::{is_closed_pipe, print};
pub use crate::download::download;
use crate::file_system::hdfs::{self, Hdfs};
use crate::file_system::{Entry, FileSystem, Kind, LocalDisk, aside};
use crate::read::{Awaited, CsvSettings, FileReader};
pub use crate::read::{COLUMNS as CSV_COLUMNS, USED_COLUMNS};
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
    let path = match url.strip_prefix("file://").or(url.strip_prefix("file:").filter(|path| path.starts_with('/'))) {
        Some(path) => path,
        None if url == console::URL || url.contains("://") || is_like_a_url(url) => return Ok(None),
        None => url,
    };
    Ok((!path.is_empty()).then(|| Location { settings: Vec::new(), stream: path.to_owned() }))
}

/// Whether a path that is not there begins with a scheme or an address, rightly written or not.
fn is_like_a_url(path: &str) -> bool {
    let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let is_word = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_port = |text: &str| text.len() > 2 && text.parse::<u16>().is_ok();
    let has_start = match first.split_once(':') {
        Some((before, after)) => is_word(before) || is_port(after),
        None => rest.starts_with("//") && ["kafka", "hdfs", "file", "viewfs"].contains(&first.trim_end_matches(';')),
    };
    has_start && (path.starts_with("embedded:") || path.starts_with("hdfs:") || !Path::new(path).exists())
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
    fn new(config: &Config) -> Self {
        Self(Rc::new(config.clone()))
    }

    fn of<T: Value>(&self, stream: &str, setting: &Setting<T>) -> Result<Option<T>> {
        let ids = self.0.under("streams.").filter_map(|(key, _)| key.split('.').next());
        let mut ids = ids.filter(|id| self.0.text(&STREAM_NAME.of(id).key()).map_or(*id, str::trim) == stream);
        ids.find_map(|id| self.0.optional(&setting.of(id)).transpose()).transpose()
    }
}

struct Files {
    disk: Arc<dyn FileSystem>,
    settings: StreamSettings,
    catalog: Rc<Catalog>,
    csv: CsvSettings,
    rolling: Rolling,
    awaited: Rc<Awaited>,
}

impl Files {
    fn open(disk: Arc<dyn FileSystem>, name: &str, config: &Config) -> Result<Rc<dyn System>> {
        let settings = StreamSettings::new(config);
        let catalog = Rc::new(Catalog::new(disk.clone(), settings.clone()));
        Ok(Rc::new(Self {
            disk,
            settings,
            awaited: Rc::default(),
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

    fn folders(self: Rc<Self>) -> Option<Rc<dyn Folders>> {
        Some(self)
    }

    fn destination(self: Rc<Self>) -> Option<Rc<dyn Destination>> {
        Some(self)
    }

    fn settings_for_other_hosts(&self) -> Result<Vec<(String, String)>> {
        Ok(self.disk.settings_for_other_hosts())
    }

    fn is_shared(&self) -> bool {
        self.disk.is_shared()
    }

    fn trouble(&self) -> Option<Holdup> {
        self.disk.trouble().or_else(|| self.awaited.trouble())
    }

    fn log_for_bounded_jobs(&self) -> Option<&'static str> {
        (self.disk.is_shared() && self.disk.can_sync()).then_some(log::NAME)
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
        self.catalog.describe(stream).await
    }

    fn listing(&self, stream: &str) -> Option<String> {
        self.catalog.listing(stream)
    }

    fn keep_listing(&self, stream: &str, listing: &str) {
        self.catalog.keep(stream, listing);
    }

    fn file_of(&self, split: &Split) -> Option<String> {
        self.catalog.url(split)
    }

    fn written_at(&self, split: &Split) -> Option<std::time::SystemTime> {
        self.catalog.written_at(split)
    }

    async fn schemas_of(&self, split: &Split) -> Result<Vec<Schema>> {
        self.catalog.schemas(split).await
    }

    async fn hosts(&self, stream: &str) -> Result<Vec<Vec<String>>> {
        self.catalog.hosts(stream).await
    }

    async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>> {
        only_oldest(at)?;
        for splits in splits.chunk_by(|a, b| a.stream == b.stream) {
            self.catalog.prepare(&splits[0].stream).await?;
        }
        splits.iter().map(|split| self.catalog.start(split)).collect()
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(FileReader::new(self.catalog.clone(), self.csv.clone(), self.settings.clone(), self.awaited.clone()))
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
        if is_like_a_url(stream) {
            return Err(Error::config(format!("the output {stream} looks like a URL, but is bound as a folder"))
                .remedy("bind it with --output; to name a folder so, put ./ before it"));
        }
        let folder = PathBuf::from(stream);
        aside(&self.disk, move |disk| write::check_unused(disk, &folder)).await
    }

    async fn create(&self, streams: &[StreamSpec]) -> Result<()> {
        let folders = Vec::from_iter(streams.iter().map(|spec| PathBuf::from(&spec.name)));
        aside(&self.disk, move |disk| folders.iter().try_for_each(|folder| write::make_folder(disk, folder))).await
    }

    async fn writer(&self) -> Result<Box<dyn Writer>> {
        if !self.disk.can_sync() {
            return Err(write::format::only_by_jobs("S3"));
        }
        Ok(Box::new(PartWriter::new(self.disk.clone(), self.settings.clone(), self.rolling)))
    }

    async fn complete(&self, stream: &str) -> Result<()> {
        let folder = PathBuf::from(stream);
        let success = deliver::Success::of(&self.settings, stream)?;
        aside(&self.disk, move |disk| {
            deliver::mark_all(disk, &folder, success.as_ref())?;
            write::complete(disk, &folder)
        })
        .await
    }
}
