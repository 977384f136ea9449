//! Files as streams: lines or CSV rows in, part files out.
//!
//! It registers two systems: `files`, whose URLs are paths, folders and globs, and `console`, whose URL is `-`.

mod console;
mod file_system;
mod listing;
mod read;
mod write;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use grete_model::system::{
    At, Extent, Location, Patience, Position, Reader, Sink, Source, StreamInfo, StreamSpec, System, SystemProvider,
    Target, Writer, async_trait,
};
use grete_model::{Config, Error, Result, Split, inventory, refusals};

pub use crate::console::{is_closed_pipe, print};
use crate::file_system::{Entry, FileSystem, Kind, LocalDisk};
use crate::read::{CsvSettings, FileReader, Input, Inputs};
use crate::write::{PartWriter, Rolling};

/// Each task writes a partition of its own, in batches of any size.
const TARGET: Target = Target { partitions: None, max_batch_bytes: i32::MAX as usize };

inventory::submit!(SystemProvider { factories: &["files", "system.filereader.FileReaderSystemFactory"], locate, open });

fn locate(url: &str) -> Result<Option<Location>> {
    let path = match url.strip_prefix("file://") {
        Some(path) => path,
        None if url.contains("://") || url.starts_with("embedded:") || url == console::URL => return Ok(None),
        None => url,
    };
    Ok((!path.is_empty()).then(|| Location { settings: Vec::new(), stream: path.to_owned() }))
}

fn open(name: &str, config: &Config, _: Patience) -> Result<Rc<dyn System>> {
    let disk: Arc<dyn FileSystem> = Arc::new(LocalDisk);
    Ok(Rc::new(Files {
        catalog: Rc::new(Catalog { disk: disk.clone(), listings: RefCell::default() }),
        disk,
        csv: CsvSettings::of(name, config)?,
        rolling: Rolling::of(name, config)?,
    }))
}

struct Files {
    disk: Arc<dyn FileSystem>,
    catalog: Rc<Catalog>,
    csv: CsvSettings,
    rolling: Rolling,
}

/// Which file is which partition. A stream is listed once, however many of its files are opened.
struct Catalog {
    disk: Arc<dyn FileSystem>,
    listings: RefCell<HashMap<String, Vec<Entry>>>,
}

impl Catalog {
    fn list(&self, stream: &str) -> Result<Option<StreamInfo>> {
        let files = listing::files(&*self.disk, stream)?;
        let info = StreamInfo { partitions: files.len() as u32, identity: Some(listing::identity(&files)) };
        self.listings.borrow_mut().insert(stream.to_owned(), files);
        Ok(Some(info).filter(|info| info.partitions > 0))
    }

    fn file(&self, split: &Split) -> Result<Entry> {
        if !self.listings.borrow().contains_key(&*split.stream) {
            self.list(&split.stream)?;
        }
        let listings = self.listings.borrow();
        listings[&*split.stream].get(split.partition as usize).cloned().ok_or_else(|| refusals::missing(split))
    }
}

impl Inputs for Catalog {
    fn find(&self, split: &Split, from: &Position) -> Result<Input> {
        let (listed, disk, from) = (self.file(split)?, self.disk.clone(), from.clone());
        let name = listed.path.display().to_string();
        let open = move || {
            let unchanged = |file: &Entry| {
                from.identity.as_ref().is_none_or(|then| *then == listing::identity(std::slice::from_ref(file)))
            };
            let Some(file) = disk.entry(&listed.path)?.filter(unchanged) else {
                return Err(Error::permanent("it has changed since the job began to read it")
                    .remedy("put the old file back, or start afresh with `grete reset`"));
            };
            if file.kind == Kind::Pipe && from.offset > 0 {
                return Err(console::read_twice());
            }
            Ok(disk.open(&file.path)?)
        };
        Ok(Input { name, open: Box::new(open) })
    }
}

/// Files have no other place to start from than their first record.
fn only_oldest(at: At) -> Result<()> {
    match at {
        At::Oldest => Ok(()),
        _ => Err(Error::config("a file can be read only from its start").remedy("start at the oldest record")),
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
        false
    }
}

#[async_trait(?Send)]
impl Source for Files {
    fn extent(&self, stream: &str) -> Extent {
        match self.disk.entry(Path::new(stream)) {
            Ok(Some(Entry { kind: Kind::Pipe, .. })) => Extent::Fleeting,
            _ => Extent::Bounded,
        }
    }

    async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        self.catalog.list(stream)
    }

    async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>> {
        only_oldest(at)?;
        let start = |file| Position { identity: Some(listing::identity(&[file])), ..Position::default() };
        splits.iter().map(|split| self.catalog.file(split).map(start)).collect()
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
        Ok(Box::new(PartWriter::new(self.disk.clone(), self.rolling)))
    }

    async fn complete(&self, stream: &str) -> Result<()> {
        write::complete(&*self.disk, Path::new(stream))
    }
}
