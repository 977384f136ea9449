//! Which files, or which split of one, are which partition.

use std::cell::RefCell;
use std::collections::HashMap;
use std::num::NonZeroU64;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use grete_connector::refusals;
use grete_connector::system::{Framing, Position, StreamInfo};
use grete_core::schema::Schema;
use grete_core::{Error, Result, Split, setting};

use crate::file_system::{Entry, FileSystem, Kind, aside, failed};
use crate::hash::hash;
use crate::pieces::{Partitions, Piece};
use crate::read::{Feed, Input, Inputs, ParquetInput, Start, Watch, cut};
use crate::{StreamSettings, console, listing};

/// Less than this is read from any host about as quickly as a container could be placed near it.
const WORTH_A_HOST: u64 = 16 << 20;

setting! {
    /// The size of the splits that an input's files are cut into. Unless it is set, each file is read whole and in order.
    pub SPLIT_BYTES: NonZeroU64 = ["streams.*.split.bytes"];
    /// Whether an input never ends, and takes in the files that appear later.
    WATCH: bool = ["streams.*.watch"];
}

/// A stream is listed once, however many of its files are opened.
pub struct Catalog {
    disk: Arc<dyn FileSystem>,
    settings: StreamSettings,
    /// By stream, the listing whose partitions must stay.
    kept: RefCell<HashMap<String, String>>,
    listed: RefCell<HashMap<String, Rc<Partitions>>>,
}

impl Catalog {
    pub fn new(disk: Arc<dyn FileSystem>, settings: StreamSettings) -> Self {
        Self { disk, settings, kept: RefCell::default(), listed: RefCell::default() }
    }

    pub fn is_watched(&self, stream: &str) -> bool {
        self.settings.of(stream, &WATCH) == Ok(Some(true))
    }

    pub async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        let name = stream.to_owned();
        if self.is_watched(stream) {
            let find = move |disk: &dyn FileSystem| {
                let folder = Path::new(&name).ancestors().find(|path| !listing::is_glob(&path.to_string_lossy()));
                let folder = folder.unwrap_or(Path::new(""));
                disk.entry(folder).map_err(|error| failed("read", folder, error))
            };
            return Ok(aside(&self.disk, find).await?.map(|_| StreamInfo { partitions: 1, identity: None }));
        }
        let list = move |disk: &dyn FileSystem| {
            let files = listing::find(disk, &name)?.files;
            if files.is_empty() && matches!(disk.entry(Path::new(&name)), Ok(Some(_))) {
                return Err(Error::config(format!("the folder {name} holds no files"))
                    .remedy("check the path; names that start with a dot or an underscore do not count"));
            }
            Ok(files)
        };
        let files = aside(&self.disk, list).await?;
        let partitions = self.number(stream, &files)?;
        let mut identity = listing::identity(&files);
        if let Some(size) = self.settings.of(stream, &SPLIT_BYTES)? {
            let is_gathered = partitions.pieces.iter().flatten().any(|pieces| pieces.len() > 1);
            identity += &format!("/{size}{}", if is_gathered { "/gathered" } else { "" });
        }
        let info = StreamInfo { partitions: partitions.pieces.len() as u32, identity: Some(identity) };
        Ok(Some(info).filter(|info| info.partitions > 0))
    }

    fn number(&self, stream: &str, files: &[Entry]) -> Result<Rc<Partitions>> {
        let size = self.settings.of(stream, &SPLIT_BYTES)?;
        let partitions =
            Rc::new(Partitions::new(files, size, self.kept.borrow().get(stream).map_or("", String::as_str)));
        self.listed.borrow_mut().insert(stream.to_owned(), partitions.clone());
        Ok(partitions)
    }

    pub fn listing(&self, stream: &str) -> Option<String> {
        Some(self.listed.borrow().get(stream)?.listing.clone())
    }

    pub fn keep(&self, stream: &str, listing: &str) {
        self.kept.borrow_mut().insert(stream.to_owned(), listing.to_owned());
        self.listed.borrow_mut().remove(stream);
    }

    /// Lists a stream without blocking, unless that has been done.
    pub async fn prepare(&self, stream: &str) -> Result<()> {
        if self.listed.borrow().contains_key(stream) { Ok(()) } else { self.describe(stream).await.map(drop) }
    }

    fn partitions(&self, stream: &str) -> Result<Rc<Partitions>> {
        let listed = self.listed.borrow().get(stream).cloned();
        listed.map_or_else(|| self.number(stream, &listing::find(&*self.disk, stream)?.files), Ok)
    }

    fn pieces(&self, split: &Split) -> Result<Vec<Piece>> {
        let partitions = self.partitions(&split.stream)?;
        let pieces = partitions.pieces.get(split.partition as usize).ok_or_else(|| refusals::missing(split))?;
        pieces.clone().ok_or_else(|| changed().context(format!("cannot read a file of {}", split.stream)))
    }

    pub fn url(&self, split: &Split) -> Option<String> {
        Some(self.disk.url(&self.only_piece(split)?.file.path))
    }

    pub fn written_at(&self, split: &Split) -> Option<SystemTime> {
        let pieces = (!self.is_watched(&split.stream)).then(|| self.pieces(split))?.ok()?;
        let newest_ns = pieces.iter().map(|piece| piece.file.modified_ns).max()?;
        UNIX_EPOCH.checked_add(Duration::from_nanos(newest_ns as u64))
    }

    /// The columns of each Parquet file in a partition.
    pub async fn schemas(&self, split: &Split) -> Result<Vec<Schema>> {
        let pieces = if self.is_watched(&split.stream) { Vec::new() } else { self.pieces(split)? };
        let parquet = ParquetInput::new(&self.disk, &self.settings, &split.stream, Framing::JsonLines)?;
        aside(&self.disk, move |_| {
            let schema = |piece: &Piece| parquet.schema(piece).map_err(|error| failed("open", &piece.file.path, error));
            pieces.iter().filter_map(|piece| schema(piece).transpose()).collect()
        })
        .await
    }

    pub fn only_piece(&self, split: &Split) -> Option<Piece> {
        let mut pieces = (!self.is_watched(&split.stream)).then(|| self.pieces(split))?.ok()?;
        pieces.pop().filter(|_| pieces.is_empty())
    }

    pub fn start(&self, split: &Split) -> Result<Position> {
        let pieces = (!self.is_watched(&split.stream)).then(|| self.pieces(split)).transpose()?;
        Ok(Position { identity: pieces.as_deref().map(identity), ..Position::default() })
    }

    /// By partition, the hosts that store the middle of its first piece.
    pub async fn hosts(&self, stream: &str) -> Result<Vec<Vec<String>>> {
        self.prepare(stream).await?;
        let firsts =
            Vec::from_iter(self.partitions(stream)?.pieces.iter().map(|pieces| pieces.as_ref()?.first().cloned()));
        aside(&self.disk, move |disk| {
            let file_of = |piece: &Option<Piece>| piece.as_ref().map(|piece| piece.file.clone());
            let mut hosts = Vec::new();
            for pieces in firsts.chunk_by(|a, b| file_of(a) == file_of(b)) {
                let file = file_of(&pieces[0]).filter(|file| file.bytes >= WORTH_A_HOST);
                let blocks = file.map(|file| disk.block_hosts(&file.path)).unwrap_or_default();
                for piece in pieces {
                    let middle = piece.as_ref().map_or(0, |piece| piece.bytes.start.midpoint(piece.bytes.end));
                    let before = blocks.partition_point(|(start, _)| *start <= middle);
                    hosts.push(blocks[..before].last().map(|(_, hosts)| hosts.clone()).unwrap_or_default());
                }
            }
            Ok(if hosts.iter().all(Vec::is_empty) { Vec::new() } else { hosts })
        })
        .await
    }

    fn input(&self, piece: Piece, from: &Position, is_as_begun: bool, parquet: ParquetInput) -> Input {
        let path = piece.file.path.display();
        let (name, start) = match piece.bytes.start {
            0 => (path.to_string(), Start::File),
            byte => (format!("{path} from byte {byte} on"), Start::Line),
        };
        let disk = self.disk.clone();
        let is_resumed = from.offset > 0;
        let open = move || {
            let path = &piece.file.path;
            let unreadable = |error| failed("open", path, error);
            if !is_as_begun || disk.entry(path).map_err(unreadable)?.as_ref() != Some(&piece.file) {
                return Err(changed());
            } else if piece.file.kind == Kind::Pipe && is_resumed {
                return Err(console::read_twice());
            } else if disk.is_being_written(path).map_err(unreadable)? {
                return Err(Error::permanent("it is still open for writing, so its last block cannot be read")
                    .remedy("wait for its writer; if that has died, close it with `hdfs debug recoverLease -path`"));
            }
            let lines = || cut::open(&*disk, path, piece.bytes.clone(), parquet.framing);
            match piece.file.kind {
                Kind::Pipe => disk.open(path, 0),
                _ if piece.is_whole() => disk.open(path, 0).and_then(|file| parquet.or_text(&piece, file)),
                _ => parquet.of_split(&piece).and_then(|rows| rows.map_or_else(lines, Ok)),
            }
            .map_err(unreadable)
        };
        Input { name, start, open: Box::new(open) }
    }
}

fn identity(pieces: &[Piece]) -> String {
    match pieces {
        [only] => only.identity(),
        _ => format!("{:016x}", hash(pieces.iter().flat_map(|piece| piece.identity().into_bytes()))),
    }
}

fn changed() -> Error {
    Error::permanent("it has changed since the job began to read it")
        .remedy("put the old file back, or start afresh with `grete reset`")
}

impl Inputs for Catalog {
    fn find(&self, split: &Split, from: &Position, framing: Framing) -> Result<Feed> {
        let parquet = ParquetInput::new(&self.disk, &self.settings, &split.stream, framing)?;
        if self.is_watched(&split.stream) {
            return Ok(Feed::Folder(Box::new(Watch::new(self.disk.clone(), &split.stream, from, parquet)?)));
        }
        let pieces = self.pieces(split)?;
        let is_as_begun = from.identity.as_ref().is_none_or(|then| *then == identity(&pieces));
        if !is_as_begun && pieces.len() > 1 {
            return Err(changed().context(format!("cannot read a file of {}", split.stream)));
        }
        Ok(Feed::Files(pieces.into_iter().map(|piece| self.input(piece, from, is_as_begun, parquet.clone())).collect()))
    }
}
