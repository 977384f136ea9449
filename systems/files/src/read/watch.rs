//! A folder as one partition that never ends: its files one after the other, each once, as they appear.
//!
//! Names and times cannot tell which files are new, so a position lists those that have been read and are still there.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use grete_connector::system::{Chunk, Framing, Position, Subscription};
use grete_core::stored::Stored;
use grete_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use super::{CsvSettings, Input};
use crate::file_system::{Entry, FileSystem, failed};
use crate::listing;

/// How often the folder is listed. A file is read once two listings in a row show it unchanged.
const INTERVAL: Duration = Duration::from_secs(1);
/// So many fit into a checkpoint.
const MOST_FILES: usize = 100_000;

/// A file's path and its version, both as hashes.
type Mark = (String, String);

fn mark_of(file: &Entry) -> Mark {
    (listing::hash([file.path.display().to_string()]), listing::identity(std::slice::from_ref(file)))
}

/// What a position holds beside its offset.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Bookmark {
    done: BTreeMap<String, String>,
    /// The file that is being read.
    current: Option<Mark>,
    /// The offset of its first record.
    base: i64,
}

impl Stored for Bookmark {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "position in a watched folder";
}

enum Change {
    Began(Mark),
    Ended,
    Vanished(String),
}

impl Bookmark {
    fn apply(&mut self, offset: i64, change: &Change) {
        match change {
            Change::Began(mark) => self.current = Some(mark.clone()),
            Change::Ended => self.done.extend(self.current.take()),
            Change::Vanished(path) => drop(self.done.remove(path)),
        }
        self.base = offset;
    }
}

/// The bookmark as far as the caller has got, and the changes that the reading ahead has made since.
#[derive(Clone)]
pub struct Trail(Arc<Mutex<Behind>>);

struct Behind {
    bookmark: Bookmark,
    changes: VecDeque<(i64, Change)>,
}

impl Trail {
    fn lock(&self) -> MutexGuard<'_, Behind> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update(&self, position: &mut Position) -> Result<()> {
        let Behind { bookmark, changes } = &mut *self.lock();
        while let Some((offset, change)) = changes.pop_front_if(|(offset, _)| *offset <= position.offset) {
            bookmark.apply(offset, &change);
        }
        position.identity = Some(String::from_utf8(bookmark.to_stored()?)?);
        Ok(())
    }
}

pub struct Watch {
    disk: Arc<dyn FileSystem>,
    stream: String,
    pub trail: Trail,
    ahead: Bookmark,
    next: i64,
    cursor: Option<Cursor>,
    /// The files to be read, oldest first.
    due: VecDeque<Entry>,
    /// When the folder was last listed, and the versions that it had.
    listed: Option<(Instant, HashMap<String, String>)>,
}

impl Watch {
    pub fn new(disk: Arc<dyn FileSystem>, stream: &str, from: &Position) -> Result<Self> {
        let ahead: Bookmark = match &from.identity {
            Some(stored) => Bookmark::from_stored(stored.as_bytes())?,
            None if from.offset == 0 => Bookmark::default(),
            None => {
                return Err(Error::config("a watched folder has no fixed offsets").remedy("start at the oldest record"));
            }
        };
        let trail = Trail(Arc::new(Mutex::new(Behind { bookmark: ahead.clone(), changes: VecDeque::new() })));
        Ok(Self {
            disk,
            stream: stream.into(),
            trail,
            ahead,
            next: from.offset,
            cursor: None,
            due: VecDeque::new(),
            listed: None,
        })
    }

    /// The next chunk, which is empty if there is no new file. It blocks for a second at most.
    pub fn read(&mut self, subscription: Subscription, framing: Framing, csv: CsvSettings) -> Result<Chunk> {
        if self.cursor.is_none() && self.due.is_empty() {
            self.list()?;
        }
        if self.cursor.is_none()
            && let Some(file) = self.due.pop_front()
        {
            if self.ahead.current.is_none() {
                self.note(Change::Began(mark_of(&file)));
            }
            let (disk, name) = (self.disk.clone(), file.path.display().to_string());
            let open = Box::new(move || disk.open(&file.path, 0).map_err(|error| failed("open", &file.path, error)));
            let input = Input { name, starts_file: true, open };
            self.cursor = Some(Cursor::open(subscription, input, self.ahead.base..self.next, framing, csv)?);
        }
        let Some(cursor) = &mut self.cursor else {
            let is_all_read = self.listed.as_ref().is_some_and(|(_, files)| files.len() == self.ahead.done.len());
            return Ok(Chunk {
                subscription,
                batches: Vec::new(),
                next: self.next,
                end: is_all_read.then_some(self.next),
                last: false,
            });
        };
        let chunk = cursor.read()?;
        self.next = chunk.next;
        if chunk.last {
            self.cursor = None;
            self.note(Change::Ended);
        }
        Ok(Chunk { end: chunk.end.filter(|_| self.due.is_empty()), last: false, ..chunk })
    }

    fn note(&mut self, change: Change) {
        self.ahead.apply(self.next, &change);
        self.trail.lock().changes.push_back((self.next, change));
    }

    fn list(&mut self) -> Result<()> {
        let (listed_at, before) = self.listed.take().unzip();
        std::thread::sleep(listed_at.map_or(Duration::ZERO, |at| INTERVAL.saturating_sub(at.elapsed())));
        let mut files = listing::files(&*self.disk, &self.stream)?;
        if files.len() > MOST_FILES {
            return Err(Error::permanent(format!(
                "{} has more than {MOST_FILES} files, too many to watch",
                self.stream
            ))
            .remedy("move those that have been read elsewhere"));
        }
        files.sort_by_key(|file| file.modified_ns);
        let marks = Vec::from_iter(files.iter().map(mark_of));
        let now: HashMap<String, String> = marks.iter().cloned().collect();
        self.resume(&files, &marks)?;
        for (file, (path, version)) in files.into_iter().zip(marks) {
            match self.ahead.done.get(&path) {
                Some(read) if *read != version => {
                    return Err(Error::permanent(format!("{} has changed since it was read", file.path.display())).remedy(
                        "put what is new into a new file, and move this one away; write files under a name that starts with a dot, and rename them when they are whole",
                    ));
                }
                None if before.as_ref().is_some_and(|before| before.get(&path) == Some(&version)) => {
                    self.due.push_back(file)
                }
                _ => {}
            }
        }
        if self.ahead.current.is_none() {
            let gone = Vec::from_iter(self.ahead.done.keys().filter(|path| !now.contains_key(*path)).cloned());
            gone.into_iter().for_each(|path| self.note(Change::Vanished(path)));
        }
        self.listed = Some((Instant::now(), now));
        Ok(())
    }

    /// In the first listing, finds the file that the position is in.
    fn resume(&mut self, files: &[Entry], marks: &[Mark]) -> Result<()> {
        let Some(current) = &self.ahead.current else { return Ok(()) };
        match marks.iter().position(|mark| mark == current) {
            Some(index) => self.due.push_back(files[index].clone()),
            None if self.next == self.ahead.base => self.ahead.current = None,
            None => {
                return Err(Error::permanent(format!(
                    "a file in {} that was read in part has changed or gone",
                    self.stream
                ))
                .remedy("put it back as it was, or read the folder again with `grete checkpoint --to oldest`"));
            }
        }
        Ok(())
    }
}
