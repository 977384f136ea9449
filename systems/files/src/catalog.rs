//! Which file, or which split of one, is which partition.

use std::cell::RefCell;
use std::collections::HashMap;
use std::num::NonZeroU64;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use grete_connector::refusals;
use grete_connector::system::{Framing, Position, StreamInfo};
use grete_core::{Error, Result, Split, setting};

use crate::file_system::{Entry, FileSystem, Kind, failed};
use crate::read::{Feed, Input, Inputs, Watch, cut};
use crate::{StreamSettings, console, listing};

/// Less than this is read from any host about as quickly as a container could be placed near it.
const WORTH_A_HOST: u64 = 16 << 20;

setting! {
    /// The size of the splits that an input's files are cut into. Unless it is set, each file is read whole and in order.
    pub SPLIT_BYTES: NonZeroU64 = ["streams.*.split.bytes"];
    /// Whether an input never ends, and takes in the files that appear later.
    WATCH: bool = ["streams.*.watch"];
}

/// The lines of a file that start within some bytes.
#[derive(Clone)]
struct Piece {
    file: Entry,
    bytes: std::ops::Range<u64>,
}

impl Piece {
    fn is_whole(&self) -> bool {
        self.bytes == (0..self.file.bytes)
    }

    fn identity(&self) -> String {
        let file = listing::identity(std::slice::from_ref(&self.file));
        if self.is_whole() { file } else { format!("{file}:{:?}", self.bytes) }
    }
}

/// A stream is listed once, however many of its files are opened.
pub struct Catalog {
    disk: Arc<dyn FileSystem>,
    settings: StreamSettings,
    listings: RefCell<HashMap<String, Rc<[Piece]>>>,
}

impl Catalog {
    pub fn new(disk: Arc<dyn FileSystem>, settings: StreamSettings) -> Self {
        Self { disk, settings, listings: RefCell::default() }
    }

    pub fn is_watched(&self, stream: &str) -> bool {
        self.settings.of(stream, &WATCH) == Ok(Some(true))
    }

    pub fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        if self.is_watched(stream) {
            let folder = Path::new(stream).ancestors().find(|path| !listing::is_glob(&path.to_string_lossy()));
            let folder = folder.unwrap_or(Path::new(""));
            let found = self.disk.entry(folder).map_err(|error| failed("read", folder, error))?;
            return Ok(found.map(|_| StreamInfo { partitions: 1, identity: None }));
        }
        let files = listing::files(&*self.disk, stream)?;
        if files.is_empty() && matches!(self.disk.entry(Path::new(stream)), Ok(Some(_))) {
            return Err(Error::config(format!("the folder {stream} holds no files"))
                .remedy("check the path; names that start with a dot or an underscore do not count"));
        }
        let size = self.settings.of(stream, &SPLIT_BYTES)?;
        let pieces: Rc<[Piece]> = files.iter().flat_map(|file| pieces(file, size)).collect();
        let identity = listing::identity(&files) + &size.map(|size| format!("/{size}")).unwrap_or_default();
        let info = StreamInfo { partitions: pieces.len() as u32, identity: Some(identity) };
        self.listings.borrow_mut().insert(stream.to_owned(), pieces);
        Ok(Some(info).filter(|info| info.partitions > 0))
    }

    fn pieces(&self, stream: &str) -> Result<Rc<[Piece]>> {
        if !self.listings.borrow().contains_key(stream) {
            self.describe(stream)?;
        }
        Ok(self.listings.borrow().get(stream).cloned().unwrap_or_default())
    }

    fn piece(&self, split: &Split) -> Result<Piece> {
        self.pieces(&split.stream)?.get(split.partition as usize).cloned().ok_or_else(|| refusals::missing(split))
    }

    pub fn path(&self, split: &Split) -> Option<String> {
        Some(self.piece(split).ok()?.file.path.display().to_string())
    }

    pub fn start(&self, split: &Split) -> Result<Position> {
        let identity = (!self.is_watched(&split.stream)).then(|| self.piece(split)).transpose()?;
        Ok(Position { identity: identity.as_ref().map(Piece::identity), ..Position::default() })
    }

    /// By partition, the hosts that store its middle.
    pub fn hosts(&self, stream: &str) -> Result<Vec<Vec<String>>> {
        let mut hosts = Vec::new();
        for pieces in self.pieces(stream)?.chunk_by(|a, b| a.file.path == b.file.path) {
            let file = &pieces[0].file;
            let blocks = if file.bytes >= WORTH_A_HOST { self.disk.block_hosts(&file.path) } else { Vec::new() };
            for Piece { bytes, .. } in pieces {
                let before = blocks.partition_point(|(start, _)| *start <= bytes.start.midpoint(bytes.end));
                hosts.push(blocks[..before].last().map(|(_, hosts)| hosts.clone()).unwrap_or_default());
            }
        }
        Ok(if hosts.iter().all(Vec::is_empty) { Vec::new() } else { hosts })
    }
}

/// The last piece takes in a rest of up to a tenth.
fn pieces(file: &Entry, size: Option<NonZeroU64>) -> impl Iterator<Item = Piece> {
    let is_packed = [".gz", ".zst"].iter().any(|ending| file.name().to_ascii_lowercase().ends_with(ending));
    let size = size.filter(|_| !is_packed).map_or(u64::MAX, u64::from);
    let count = file.bytes.saturating_sub(size / 10).div_ceil(size).max(1);
    (0..count).map(move |index| Piece {
        file: file.clone(),
        bytes: index * size..if index + 1 == count { file.bytes } else { (index + 1) * size },
    })
}

impl Inputs for Catalog {
    fn find(&self, split: &Split, from: &Position, framing: Framing) -> Result<Feed> {
        if self.is_watched(&split.stream) {
            return Ok(Feed::Folder(Box::new(Watch::new(self.disk.clone(), &split.stream, from)?)));
        }
        let (listed, disk, from) = (self.piece(split)?, self.disk.clone(), from.clone());
        let (path, starts_file) = (listed.file.path.display(), listed.bytes.start == 0);
        let name = if starts_file { path.to_string() } else { format!("{path} from byte {} on", listed.bytes.start) };
        let open = move || {
            let path = &listed.file.path;
            let unreadable = |error| failed("open", path, error);
            let now = disk.entry(path).map_err(unreadable)?.map(|file| Piece { file, ..listed.clone() });
            let Some(piece) = now.filter(|now| from.identity.as_ref().is_none_or(|then| *then == now.identity()))
            else {
                return Err(Error::permanent("it has changed since the job began to read it")
                    .remedy("put the old file back, or start afresh with `grete reset`"));
            };
            if piece.file.kind == Kind::Pipe && from.offset > 0 {
                return Err(console::read_twice());
            }
            if listed.is_whole() { disk.open(path, 0) } else { cut::open(&*disk, path, piece.bytes, framing) }
                .map_err(unreadable)
        };
        Ok(Feed::File(Input { name, starts_file, open: Box::new(open) }))
    }
}
