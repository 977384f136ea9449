//! A folder as one partition that never ends: its files one after the other, each once, as they appear.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use grete_connector::system::{Chunk, Position, Subscription};
use grete_core::{Error, Result};

use super::bookmark::{Bookmark, Change, Mark, Trail};
use super::cursor::{Cursor, Cutting};
use super::unfinished::{Finding, Unfinished};
use super::{Input, ParquetInput, Start};
use crate::file_system::{Entry, FileSystem, failed};
use crate::pieces::Piece;
use crate::{Compression, listing};

/// How often the folder is looked at. A file is read once two listings in a row show it unchanged.
const INTERVAL: Duration = Duration::from_secs(1);
/// Folders that have not changed are listed again only after so many times as long as that takes.
const LISTING_RESTS: u32 = 200;
/// So many fit into a checkpoint.
const MOST_FILES: usize = 100_000;
/// So much of a file, with its size and its time, identifies it under another name.
const TELLING_BYTES: u64 = 4 << 10;

pub struct Watch {
    disk: Arc<dyn FileSystem>,
    stream: String,
    parquet: ParquetInput,
    pub trail: Trail,
    ahead: Bookmark,
    next: i64,
    cursor: Option<Cursor>,
    /// The chunk that the cursor has given ahead of its turn.
    held: Option<Chunk>,
    pub unfinished: Unfinished,
    /// The files to be read, oldest first.
    due: VecDeque<Entry>,
    last: Option<Look>,
}

/// A file's first bytes, and the rest.
struct Opened {
    mark: Mark,
    head: Vec<u8>,
    rest: Box<dyn Read + Send>,
}

/// What a listing found.
struct Look {
    /// The version of each file, by its path.
    versions: HashMap<u64, u32>,
    /// The folders, and the files that are waited for. One of these changes when there is more to read.
    signs: Vec<Entry>,
    /// The time of the newest file.
    newest_ns: u128,
    /// Whether the listing before found the same, and all of it has been read.
    is_quiet: bool,
    looked_at: Instant,
    /// A file can change without its folder, so it is listed again at this time whatever happens.
    stale_at: Instant,
}

impl Watch {
    pub fn new(disk: Arc<dyn FileSystem>, stream: &str, from: &Position, parquet: ParquetInput) -> Result<Self> {
        let ahead = match &from.identity {
            Some(stored) => Bookmark::parse(stored)?,
            None if from.offset == 0 => Bookmark::default(),
            None => {
                return Err(Error::config("a watched folder has no fixed offsets").remedy("start at the oldest record"));
            }
        };
        let trail = Trail::new(ahead.clone());
        let stream = stream.into();
        Ok(Self {
            disk,
            stream,
            parquet,
            trail,
            ahead,
            next: from.offset,
            cursor: None,
            held: None,
            unfinished: Unfinished::default(),
            due: VecDeque::new(),
            last: None,
        })
    }

    /// The next chunk, which is empty if there is no new file. It waits for one for a second at most.
    pub fn read(&mut self, subscription: Subscription, cutting: &Cutting) -> Result<Chunk> {
        if self.cursor.is_none() && self.due.is_empty() {
            self.look()?;
        }
        while self.cursor.is_none()
            && let Some(file) = self.due.pop_front()
        {
            self.begin(subscription, file, cutting)?;
        }
        let Some(cursor) = &mut self.cursor else {
            let end = self.is_all_read().then_some(self.next);
            return Ok(Chunk { subscription, batches: Vec::new(), next: self.next, end, last: false });
        };
        let mut chunk = self.held.take().map_or_else(|| cursor.read(), Ok)?;
        // A file's end must come with its last records. Or their commit would leave it read in part until the next.
        if !chunk.last {
            match cursor.read()? {
                Chunk { next, end, last, .. } if next == chunk.next => chunk = Chunk { end, last, ..chunk },
                following => self.held = Some(following),
            }
        }
        self.next = chunk.next;
        if chunk.last {
            self.cursor = None;
            self.note(Change::Ended);
        }
        Ok(Chunk { end: chunk.end.filter(|_| self.due.is_empty()), last: false, ..chunk })
    }

    fn is_all_read(&self) -> bool {
        self.last
            .as_ref()
            .is_some_and(|last| last.is_quiet || last.versions.keys().all(|path| self.ahead.done.contains_key(path)))
    }

    /// Opens a file, unless it breaks off, or has been renamed or written to since it was listed.
    fn begin(&mut self, subscription: Subscription, file: Entry, cutting: &Cutting) -> Result<()> {
        let Some(Opened { mark, head, rest }) = self.open(&file)? else {
            if self.ahead.current.is_some() {
                self.due.clear();
            }
            return Ok(());
        };
        let is_new = self.ahead.current.is_none();
        let finding = if is_new { self.unfinished.examine(&*self.disk, &file, &head) } else { Finding::Readable };
        let name = file.path.display().to_string();
        let input = match finding {
            Finding::BreaksOff => return Ok(()),
            Finding::Decoded(text) => {
                Input { name, start: Start::Decompressed, open: Box::new(|| Ok(Box::new(io::Cursor::new(text)))) }
            }
            Finding::Readable => {
                let bytes = Box::new(io::Cursor::new(head).chain(rest));
                let piece = Piece { bytes: 0..file.bytes, file };
                let parquet = self.parquet.clone();
                Input { name, start: Start::File, open: Box::new(move || Ok(parquet.or_text(&piece, bytes)?)) }
            }
        };
        if is_new {
            self.note(Change::Began(mark));
        }
        self.cursor = Some(Cursor::new(subscription, vec![input], self.ahead.base..self.next, cutting.clone()));
        Ok(())
    }

    /// A file's whole mark and its bytes, if it is still as it was listed.
    fn open(&self, file: &Entry) -> Result<Option<Opened>> {
        let open = || {
            let mut rest = self.disk.open(&file.path, 0)?.take(file.bytes);
            if self.disk.entry(&file.path)?.as_ref() != Some(file) || self.disk.is_being_written(&file.path)? {
                return Ok(None);
            }
            let mut head = Vec::new();
            rest.by_ref().take(TELLING_BYTES).read_to_end(&mut head)?;
            let mark = Mark::of(file).with_contents(file, &head);
            io::Result::Ok(Some(Opened { mark, head, rest: Box::new(rest) }))
        };
        match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map_err(|error| failed("open", &file.path, error)),
        }
    }

    fn note(&mut self, change: Change) {
        self.ahead.apply(self.next, change);
        self.trail.note(self.next, change);
    }

    fn look(&mut self) -> Result<()> {
        if let Some(last) = &mut self.last {
            std::thread::sleep(INTERVAL.saturating_sub(last.looked_at.elapsed()));
            last.looked_at = Instant::now();
            // A store without real folders gives them no time.
            let is_unchanged = |sign: &Entry| {
                sign.modified_ns > 0 && self.disk.entry(&sign.path).is_ok_and(|now| now.as_ref() == Some(sign))
            };
            let is_fresh = last.is_quiet && last.looked_at < last.stale_at && !last.signs.is_empty();
            if is_fresh && last.signs.iter().all(is_unchanged) {
                return Ok(());
            }
        }
        let began = Instant::now();
        let listing::Found { mut files, folders: mut signs } = listing::find(&*self.disk, &self.stream)?;
        files.sort_by_key(|file| file.modified_ns);
        let was_read = |file: &Entry| self.ahead.done.contains_key(&Mark::of(file).path);
        signs.extend(self.unfinished.set_aside(&self.stream, &mut files, was_read)?);
        if files.len() > MOST_FILES {
            return Err(Error::permanent(format!(
                "{} has more than {MOST_FILES} files, too many to watch",
                self.stream
            ))
            .remedy("move those that have been read elsewhere"));
        }
        let files = Vec::from_iter(files.into_iter().map(|file| (Mark::of(&file), file)));
        let versions = HashMap::from_iter(files.iter().map(|(mark, _)| (mark.path, mark.version)));
        let newest_ns = files.last().map_or(0, |(_, file)| file.modified_ns);
        self.follow_renames(&files, &versions)?;
        let before = self.last.take().map(|last| last.versions);
        if let Some(before) = &before {
            self.compare(files, &versions, before)?;
        }
        let is_quiet =
            before.as_ref() == Some(&versions) && versions.len() == self.ahead.done.len() && self.due.is_empty();
        let looked_at = Instant::now();
        let stale_at = looked_at + began.elapsed() * LISTING_RESTS;
        self.last = Some(Look { versions, signs, newest_ns, is_quiet, looked_at, stale_at });
        Ok(())
    }

    /// Finds the files that were read under other names, as logs are once they have been rotated.
    fn follow_renames(&mut self, files: &[(Mark, Entry)], versions: &HashMap<u64, u32>) -> Result<()> {
        let known = || self.ahead.done.values().chain(&self.ahead.current);
        let mut gone = HashMap::<u64, Vec<Mark>>::new();
        for mark in known().filter(|mark| versions.get(&mark.path) != Some(&mark.version)) {
            gone.entry(mark.contents).or_default().push(*mark);
        }
        if gone.is_empty() {
            return Ok(());
        }
        let unmoved: HashSet<_> = known().map(|mark| (mark.path, mark.version)).collect();
        let mut renames = Vec::new();
        for (_, file) in files.iter().filter(|(mark, _)| !unmoved.contains(&(mark.path, mark.version))) {
            let Some(Opened { mark: new, .. }) = self.open(file)? else { continue };
            let mut take = |contents| gone.get_mut(&contents)?.pop();
            let old = take(new.contents).or_else(|| take(self.contents_before_compression(file)?));
            renames.extend(old.map(|old| (old, new)));
        }
        // One may take the name that another has left, so all leave first.
        let current = self.ahead.current;
        for (old, _) in renames.iter().filter(|(old, _)| Some(*old) != current) {
            self.note(Change::Vanished(old.path));
        }
        for (old, new) in renames {
            self.note(if Some(old) == current { Change::Moved(new) } else { Change::Found(new) });
        }
        Ok(())
    }

    /// `gzip` and `logrotate` give a compressed file its original's time, so one that is newer than all others is new.
    fn contents_before_compression(&self, file: &Entry) -> Option<u64> {
        let is_old = self.last.as_ref().is_none_or(|last| file.modified_ns <= last.newest_ns);
        let compression = Compression::of_name(file.name()).filter(|_| is_old)?;
        let mut text = compression.decoder(self.disk.open(&file.path, 0).ok()?).ok()?;
        let mut head = Vec::new();
        let head_bytes = text.by_ref().take(TELLING_BYTES).read_to_end(&mut head).ok()? as u64;
        let original = Entry { bytes: head_bytes + io::copy(&mut text, &mut io::sink()).ok()?, ..file.clone() };
        Some(Mark::of(file).with_contents(&original, &head).contents)
    }

    /// Acts on what two listings in a row agree on, since one alone may be taken in the middle of a rename.
    fn compare(
        &mut self,
        files: Vec<(Mark, Entry)>,
        now: &HashMap<u64, u32>,
        before: &HashMap<u64, u32>,
    ) -> Result<()> {
        let current = self.ahead.current;
        if let Some(current) = current.filter(|current| now.get(&current.path) != Some(&current.version)) {
            if now.get(&current.path) != before.get(&current.path) {
                return Ok(());
            } else if self.next > self.ahead.base {
                return Err(Error::permanent(format!(
                    "a file in {} that was read in part has changed or gone",
                    self.stream
                ))
                .remedy("put it back as it was, or read the folder again with `grete checkpoint --to oldest`"));
            }
            self.note(Change::Abandoned);
        }
        let is_changed = |mark: &Mark| self.ahead.done.get(&mark.path).is_some_and(|read| read.version != mark.version);
        let was_changed =
            |mark: &Mark| before.get(&mark.path).is_some_and(|&version| is_changed(&Mark { version, ..*mark }));
        if let Some((_, file)) = files.iter().find(|(mark, _)| is_changed(mark) && was_changed(mark)) {
            return Err(Error::permanent(format!("{} has changed since it was read", file.path.display())).remedy(
                "put what is new into a new file, and move this one away; write files under a name that starts with a dot, and rename them when they are whole",
            ));
        }
        for (mark, file) in files {
            if self.ahead.current.is_some_and(|current| current.path == mark.path) {
                self.due.push_front(file);
            } else if !self.ahead.done.contains_key(&mark.path) && before.get(&mark.path) == Some(&mark.version) {
                self.due.push_back(file);
            }
        }
        let is_gone = |path: &&u64| !now.contains_key(path) && !before.contains_key(path);
        let gone = Vec::from_iter(self.ahead.done.keys().filter(is_gone).copied());
        gone.into_iter().for_each(|path| self.note(Change::Vanished(path)));
        Ok(())
    }
}

#[cfg(test)]
mod tests;
