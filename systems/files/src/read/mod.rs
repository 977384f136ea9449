//! Reads many files, a few at a time. Each chunk is cut on a helper thread while the caller works on the last.

mod csv_layout;
mod csv_rows;
mod cursor;
mod lines;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::Read;
use std::rc::Rc;

use futures_util::future::select_all;
use grete_model::system::{Chunk, Framing, Position, Reader, Subscription, async_trait};
use grete_model::{Result, Split};
use tokio::task::{JoinHandle, spawn_blocking};

pub use self::csv_layout::CsvSettings;
use self::cursor::Cursor;

/// How many files are read at once, apart from paused ones. The others wait, unopened.
const MOST_OPEN: usize = 8;

/// A file that has been found, but not opened.
pub struct Input {
    /// For error messages.
    pub name: String,
    pub open: Box<dyn FnOnce() -> Result<Box<dyn Read + Send>> + Send>,
}

pub trait Inputs {
    fn find(&self, split: &Split, from: &Position) -> Result<Input>;
}

type Reading = JoinHandle<Result<(Cursor, Chunk)>>;

pub struct FileReader {
    inputs: Rc<dyn Inputs>,
    csv: CsvSettings,
    waiting: BTreeMap<Subscription, (Split, Position, Framing)>,
    /// Waiting subscriptions that have had no chunk yet.
    unannounced: BTreeSet<Subscription>,
    /// The one that was served last is at the back.
    reading: VecDeque<(Subscription, Reading)>,
    paused: BTreeSet<Subscription>,
}

impl FileReader {
    pub fn new(inputs: Rc<dyn Inputs>, csv: CsvSettings) -> Self {
        Self {
            inputs,
            csv,
            waiting: BTreeMap::new(),
            unannounced: BTreeSet::new(),
            reading: VecDeque::new(),
            paused: BTreeSet::new(),
        }
    }

    fn open_more(&mut self) -> Result<()> {
        let open = self.reading.iter().filter(|(subscription, _)| !self.paused.contains(subscription)).count();
        let due = self.waiting.extract_if(.., |subscription, _| !self.paused.contains(subscription));
        for (subscription, (split, from, framing)) in due.take(MOST_OPEN.saturating_sub(open)) {
            let (input, csv) = (self.inputs.find(&split, &from)?, self.csv);
            let first = move || Cursor::open(subscription, input, from.offset, framing, csv)?.read();
            self.reading.push_back((subscription, spawn_blocking(first)));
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
        let (cursor, chunk) = read??;
        if !chunk.last {
            self.reading.push_back((chunk.subscription, spawn_blocking(move || cursor.read())));
        }
        Ok(chunk)
    }
}
