//! A log in a folder, usually on HDFS, so that a bounded job needs no Kafka.
//!
//! Each change is one file with the next number. Nothing is compacted or trimmed: the folder goes with its last stream.

mod journal;
mod reader;
mod view;
mod writer;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use grete_connector::refusals;
use grete_connector::system::{
    At, Holdup, Log, Patience, Position, Reader, Sink, Source, StreamInfo, StreamSpec, System, SystemProvider, Target,
    Writer, async_trait,
};
use grete_core::settings::{JOB_ID, JOB_NAME};
use grete_core::{Config, Error, Result, Split, inventory, setting};

use self::journal::Journal;
use self::reader::LogReader;
use self::view::{Manifest, View};
use self::writer::LogWriter;
use crate::NAME_NODE;
use crate::file_system::hdfs::{self, Hdfs};
use crate::file_system::{FileSystem, LocalDisk};

pub const NAME: &str = "folder-log";
/// In the user's home.
const USUAL_FOLDER: &str = ".grete/logs";
const MAX_BATCH_BYTES: usize = 128 << 20;

setting! {
    /// Where a folder log keeps a folder for each job: an `hdfs:` URL or a local path.
    FOLDER: String = ["systems.*.folder"];
}

inventory::submit!(SystemProvider { factories: &[NAME], locate: |_| Ok(None), open });

fn open(name: &str, config: &Config, patience: Patience) -> Result<Rc<dyn System>> {
    let url = config.optional(&FOLDER.of(name))?;
    let (root, folder) = match url.as_deref().map(str::trim) {
        Some(url) => hdfs::split_url(url)?.map_or((None, url), |(root, folder)| (Some(root), folder)),
        None => (Some(config.optional(&NAME_NODE.of("hdfs"))?.map_or_else(hdfs::default_root, Ok)?), USUAL_FOLDER),
    };
    let disk: Arc<dyn FileSystem> = match root {
        Some(root) => Arc::new(Hdfs::new(&root, patience)?),
        None => Arc::new(LocalDisk),
    };
    let job = format!("{}.{}", config.get(&JOB_NAME)?.trim(), config.get(&JOB_ID)?.trim());
    Ok(Rc::new(FolderLog(Arc::new(Journal::new(disk, Path::new(folder).join(job))))))
}

struct FolderLog(Arc<Journal>);

impl FolderLog {
    /// Looks at all that has been committed.
    async fn look<T>(&self, look: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        self.0.blocking(Journal::refresh).await?;
        look(&self.0.view())
    }
}

impl System for FolderLog {
    fn source(self: Rc<Self>) -> Option<Rc<dyn Source>> {
        Some(self)
    }

    fn sink(self: Rc<Self>) -> Option<Rc<dyn Sink>> {
        Some(self)
    }

    fn log(self: Rc<Self>) -> Option<Rc<dyn Log>> {
        Some(self)
    }

    fn is_shared(&self) -> bool {
        self.0.disk.is_shared()
    }

    fn trouble(&self) -> Option<Holdup> {
        self.0.disk.trouble()
    }
}

#[async_trait(?Send)]
impl Source for FolderLog {
    async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        let info = |stream: &view::Stream| StreamInfo {
            partitions: stream.spec.partitions,
            identity: Some(stream.identity.clone()),
        };
        self.look(|view| Ok(view.streams.get(stream).map(info))).await
    }

    async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>> {
        let locate = |view: &View, split| {
            let offset = match at {
                At::Oldest => 0,
                At::Newest => view.end(split)?,
                At::Time(_) => {
                    return Err(Error::config("a folder log cannot be searched by time").remedy("name an offset"));
                }
            };
            Ok(Position { offset, epoch: None, identity: Some(view.partition(split)?.0.identity.clone()) })
        };
        self.look(|view| splits.iter().map(|split| locate(view, split)).collect()).await
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(LogReader::new(self.0.clone()))
    }
}

#[async_trait(?Send)]
impl Sink for FolderLog {
    async fn target(&self, stream: &str) -> Result<Option<Target>> {
        Ok(self
            .describe(stream)
            .await?
            .map(|info| Target { partitions: Some(info.partitions), max_batch_bytes: MAX_BATCH_BYTES }))
    }

    async fn create(&self, streams: &[StreamSpec]) -> Result<()> {
        let missing =
            |view: &View| Ok(streams.iter().filter(|spec| !view.streams.contains_key(&spec.name)).cloned().collect());
        let create: Vec<StreamSpec> = self.look(missing).await?;
        if create.is_empty() {
            return Ok(());
        }
        self.0
            .blocking(move |journal| {
                journal.begin().and_then(|()| journal.record(&Manifest { create, ..Manifest::default() }))
            })
            .await
            .map(drop)
    }

    async fn writer(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(LogWriter::new(self.0.clone(), None)))
    }
}

#[async_trait(?Send)]
impl Log for FolderLog {
    fn needs_barriers(&self) -> bool {
        false
    }

    fn frees_space(&self) -> bool {
        false
    }

    /// An open transaction holds up nobody here, so it needs no timeout.
    async fn take(&self, id: &str, _timeout: Duration) -> Result<Box<dyn Writer>> {
        let manifest = Manifest { take: Some(id.to_owned()), ..Manifest::default() };
        // An id of a log that is gone is good for nothing, and must not bring the folder back.
        let taken = match self.look(|view| Ok(view.life.is_some())).await? {
            true => self.0.blocking(move |journal| journal.record(&manifest)).await?,
            false => String::new(),
        };
        Ok(Box::new(LogWriter::new(self.0.clone(), Some((id.to_owned(), taken)))))
    }

    async fn check(&self, streams: &[StreamSpec]) -> Result<()> {
        let check = |view: &View, spec: &StreamSpec| {
            let Some(found) = view.streams.get(&spec.name) else { return Ok(()) };
            refusals::check_partitions(spec, found.spec.partitions)?;
            if found.spec.purpose == spec.purpose { Ok(()) } else { Err(refusals::other_purpose(spec)) }
        };
        self.look(|view| streams.iter().try_for_each(|spec| check(view, spec))).await
    }

    async fn delete(&self, streams: &[String]) -> Result<()> {
        let sort = |view: &View| Ok(view.streams.keys().cloned().partition(|name| streams.contains(name)));
        match self.look::<(Vec<String>, Vec<String>)>(sort).await? {
            (delete, _) if delete.is_empty() => Ok(()),
            (_, left) if left.is_empty() => self.0.blocking(Journal::remove).await,
            (delete, _) => self
                .0
                .blocking(move |journal| journal.record(&Manifest { delete, ..Manifest::default() }))
                .await
                .map(drop),
        }
    }

    async fn trim(&self, _before: &BTreeMap<Split, i64>) -> Result<()> {
        Ok(())
    }
}
