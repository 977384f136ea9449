//! Reads many files, a few at a time. Each chunk is cut on a helper thread while the caller works on the last.

mod bookmark;
mod csv_cells;
mod csv_layout;
mod csv_notes;
mod csv_rows;
mod cursor;
pub mod cut;
mod framer;
mod json_document;
mod lines;
mod parquet;
#[cfg(test)]
mod tests;
mod unfinished;
mod unpack;
mod watch;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::Read;
use std::rc::Rc;

use futures_util::future::select_all;
use grete_connector::system::{Chunk, Framing, Position, Reader, Subscription, async_trait};
use grete_core::{Result, Split};
use tokio::task::{JoinHandle, spawn_blocking};

use self::bookmark::Trail;
pub use self::csv_layout::{COLUMNS, CsvSettings};
use self::cursor::{Cursor, Cutting};
pub use self::parquet::{ParquetInput, USED_COLUMNS};
pub use self::unfinished::Awaited;
pub use self::watch::Watch;
use crate::StreamSettings;

/// How many files are read at once, apart from paused ones. The others wait, unopened.
const MOST_OPEN: usize = 8;

/// A file that has been found, but not opened.
pub struct Input {
    /// For error messages.
    pub name: String,
    pub start: Start,
    pub open: Box<dyn FnOnce() -> Result<Box<dyn Read + Send>> + Send>,
}

/// What an input's first bytes are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// Those of a file, which tell how it is compressed and encoded.
    File,
    /// Those of a file whose compression has been undone.
    Decompressed,
    /// Those of a line further on.
    Line,
}

/// What a partition is read from.
pub enum Feed {
    /// One after the other.
    Files(Vec<Input>),
    Folder(Box<Watch>),
}

pub trait Inputs {
    fn find(&self, split: &Split, from: &Position, framing: Framing) -> Result<Feed>;
}

/// Gives one chunk after the other, and blocks.
type Chunks = Box<dyn FnMut() -> Result<Chunk> + Send>;
type Reading = JoinHandle<Result<(Chunks, Chunk)>>;

fn read_next(mut chunks: Chunks) -> Result<(Chunks, Chunk)> {
    chunks().map(|chunk| (chunks, chunk))
}

pub struct FileReader {
    inputs: Rc<dyn Inputs>,
    csv: CsvSettings,
    settings: StreamSettings,
    waiting: BTreeMap<Subscription, (Split, Position, Framing)>,
    /// Waiting subscriptions that have had no chunk yet.
    unannounced: BTreeSet<Subscription>,
    /// The one that was served last is at the back.
    reading: VecDeque<(Subscription, Reading)>,
    paused: BTreeSet<Subscription>,
    trails: BTreeMap<Subscription, Trail>,
    awaited: Rc<Awaited>,
}

impl FileReader {
    pub fn new(inputs: Rc<dyn Inputs>, csv: CsvSettings, settings: StreamSettings, awaited: Rc<Awaited>) -> Self {
        Self {
            inputs,
            csv,
            settings,
            waiting: BTreeMap::new(),
            unannounced: BTreeSet::new(),
            reading: VecDeque::new(),
            paused: BTreeSet::new(),
            trails: BTreeMap::new(),
            awaited,
        }
    }

    fn open_more(&mut self) -> Result<()> {
        // A watched folder never ends, and so would never make room.
        let takes_room = |subscription: &Subscription| {
            !self.paused.contains(subscription) && !self.trails.contains_key(subscription)
        };
        let open = self.reading.iter().filter(|(subscription, _)| takes_room(subscription)).count();
        let due = self.waiting.extract_if(.., |subscription, _| !self.paused.contains(subscription));
        for (subscription, (split, from, framing)) in due.take(MOST_OPEN.saturating_sub(open)) {
            let csv = CsvSettings { columns: self.settings.of(&split.stream, &COLUMNS)?, ..self.csv.clone() };
            let cutting = Cutting { framing, csv };
            let first = match self.inputs.find(&split, &from, framing)? {
                Feed::Files(inputs) => spawn_blocking(move || {
                    let mut cursor = Cursor::new(subscription, inputs, 0..from.offset, cutting);
                    read_next(Box::new(move || cursor.read()))
                }),
                Feed::Folder(mut watch) => {
                    self.trails.insert(subscription, watch.trail.clone());
                    self.awaited.add(&watch.unfinished);
                    spawn_blocking(move || read_next(Box::new(move || watch.read(subscription, &cutting))))
                }
            };
            self.reading.push_back((subscription, first));
            self.unannounced.remove(&subscription);
        }
        Ok(())
    }

    fn announce(&mut self) -> Option<Chunk> {
        let subscription =
            self.unannounced.extract_if(.., |subscription| !self.paused.contains(subscription)).next()?;
        let (_, from, _) = self.waiting.get(&subscription)?;
        Some(Chunk { subscription, batches: Vec::new(), next: from.offset, end: None, last: false })
    }
}

#[async_trait(?Send)]
impl Reader for FileReader {
    fn subscribe(&mut self, subscription: Subscription, split: Split, from: Position, framing: Framing) {
        self.unsubscribe(subscription);
        self.waiting.insert(subscription, (split, from, framing));
        self.unannounced.insert(subscription);
    }

    fn unsubscribe(&mut self, subscription: Subscription) {
        self.waiting.remove(&subscription);
        self.unannounced.remove(&subscription);
        self.reading.retain(|(other, _)| *other != subscription);
        self.paused.remove(&subscription);
        self.trails.remove(&subscription);
    }

    fn bookmark(&mut self, subscription: Subscription, position: &mut Position) -> Result<()> {
        self.trails.get(&subscription).map_or(Ok(()), |trail| trail.update(position))
    }

    fn pause(&mut self, subscription: Subscription, paused: bool) {
        if paused {
            self.paused.insert(subscription);
        } else {
            self.paused.remove(&subscription);
        }
    }

    async fn next(&mut self) -> Result<Chunk> {
        self.open_more()?;
        if let Some(chunk) = self.announce() {
            return Ok(chunk);
        }
        // A chunk is usually ready, and the thread's other work would starve.
        tokio::task::consume_budget().await;
        let (places, reads): (Vec<usize>, Vec<&mut Reading>) = (self.reading.iter_mut().enumerate())
            .filter(|(_, (subscription, _))| !self.paused.contains(subscription))
            .map(|(place, (_, read))| (place, read))
            .unzip();
        if reads.is_empty() {
            return std::future::pending().await;
        }
        let (read, first, _) = select_all(reads).await;
        self.reading.remove(places[first]);
        let (chunks, chunk) = read??;
        if !chunk.last {
            self.reading.push_back((chunk.subscription, spawn_blocking(|| read_next(chunks))));
        }
        Ok(chunk)
    }
}
