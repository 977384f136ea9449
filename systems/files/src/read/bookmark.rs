//! A position in a watched folder. Names and times cannot tell which files are new, so it lists those that have been
//! read and are still there.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use bytes::{Buf, BufMut};
use grete_connector::system::Position;
use grete_core::stored::Stored;
use grete_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::file_system::Entry;
use crate::hash::{hash, shortened};
use crate::listing;

const PATH_BYTES: usize = 6;
const VERSION_BYTES: usize = 3;
const CONTENTS_BYTES: usize = 5;
const WHAT: &str = "position in a watched folder";

/// Hashes that stand for a file.
#[derive(Clone, Copy, PartialEq)]
pub struct Mark {
    pub path: u64,
    /// Of its path, size and time.
    pub version: u32,
    /// Of what stays when it is renamed, or 0 if that is not known.
    pub contents: u64,
}

impl Mark {
    pub fn of(file: &Entry) -> Self {
        let path = hash(file.path.display().to_string().into_bytes());
        Self::of_hashes(path, listing::version(std::slice::from_ref(file)))
    }

    fn of_hashes(path: u64, version: u64) -> Self {
        Self { path: shortened(path, PATH_BYTES), version: shortened(version, VERSION_BYTES) as u32, contents: 0 }
    }

    pub fn with_contents(self, file: &Entry, head: &[u8]) -> Self {
        let facts = format!("{}\0{}\0", file.bytes, file.modified_ns);
        Self { contents: shortened(hash(facts.bytes().chain(head.iter().copied())), CONTENTS_BYTES), ..self }
    }
}

#[derive(Clone, Default)]
pub struct Bookmark {
    /// By path.
    pub done: BTreeMap<u64, Mark>,
    /// The file that is being read.
    pub current: Option<Mark>,
    /// The offset of its first record.
    pub base: i64,
}

#[derive(Clone, Copy)]
pub enum Change {
    Began(Mark),
    /// The file that is being read has another name.
    Moved(Mark),
    Ended,
    /// The file that was to be read is gone.
    Abandoned,
    /// A file has been read under another name.
    Found(Mark),
    Vanished(u64),
}

/// Marks side by side, in base 64.
#[derive(Serialize, Deserialize)]
struct Packed {
    done: String,
    current: String,
    base: i64,
}

impl Stored for Packed {
    const VERSION: u32 = 2;
    const WHAT: &'static str = WHAT;
}

/// The whole hashes of paths and versions, in hexadecimal.
#[derive(Serialize, Deserialize)]
struct Version1 {
    done: BTreeMap<String, String>,
    current: Option<(String, String)>,
    base: i64,
}

impl Stored for Version1 {
    const VERSION: u32 = 1;
    const WHAT: &'static str = WHAT;
}

impl Bookmark {
    pub fn parse(stored: &str) -> Result<Self> {
        let damaged =
            || Error::permanent(format!("the stored {WHAT} is damaged")).remedy("start afresh with `grete reset`");
        let of = |done: Option<Vec<Mark>>, current: Option<Vec<Mark>>, base| {
            let done = done?.into_iter().map(|mark| (mark.path, mark)).collect();
            Some(Self { done, current: current?.pop(), base })
        };
        if let Ok(Version1 { done, current, base }) = Version1::from_stored(stored.as_bytes()) {
            let number = |hex: String| u64::from_str_radix(&hex, 16).ok();
            let mark = |(path, version)| Some(Mark::of_hashes(number(path)?, number(version)?));
            return of(done.into_iter().map(mark).collect(), current.into_iter().map(mark).collect(), base)
                .ok_or_else(damaged);
        }
        let Packed { done, current, base } = Packed::from_stored(stored.as_bytes())?;
        of(unpack(&done), unpack(&current), base).ok_or_else(damaged)
    }

    fn to_stored(&self) -> Result<String> {
        let packed = Packed { done: pack(self.done.values()), current: pack(self.current.iter()), base: self.base };
        Ok(String::from_utf8(packed.to_stored()?)?)
    }

    pub fn apply(&mut self, offset: i64, change: Change) {
        match change {
            Change::Began(mark) => {
                self.current = Some(mark);
                self.base = offset;
            }
            Change::Moved(mark) => self.current = Some(mark),
            Change::Ended => self.done.extend(self.current.take().map(|mark| (mark.path, mark))),
            Change::Abandoned => self.current = None,
            Change::Found(mark) => drop(self.done.insert(mark.path, mark)),
            Change::Vanished(path) => drop(self.done.remove(&path)),
        }
    }
}

fn pack<'a>(marks: impl Iterator<Item = &'a Mark>) -> String {
    let mut bytes = Vec::new();
    for mark in marks {
        bytes.put_uint(mark.path, PATH_BYTES);
        bytes.put_uint(mark.version.into(), VERSION_BYTES);
        bytes.put_uint(mark.contents, CONTENTS_BYTES);
    }
    BASE64_STANDARD_NO_PAD.encode(bytes)
}

fn unpack(text: &str) -> Option<Vec<Mark>> {
    let mark = |mut bytes: &[u8]| {
        Some(Mark {
            path: bytes.try_get_uint(PATH_BYTES).ok()?,
            version: bytes.try_get_uint(VERSION_BYTES).ok()? as u32,
            contents: bytes.try_get_uint(CONTENTS_BYTES).ok()?,
        })
    };
    BASE64_STANDARD_NO_PAD.decode(text).ok()?.chunks(PATH_BYTES + VERSION_BYTES + CONTENTS_BYTES).map(mark).collect()
}

/// The bookmark as far as the caller has got, and the changes that the reading ahead has made since.
#[derive(Clone)]
pub struct Trail(Arc<Mutex<Behind>>);

struct Behind {
    bookmark: Bookmark,
    changes: VecDeque<(i64, Change)>,
}

impl Trail {
    pub fn new(bookmark: Bookmark) -> Self {
        Self(Arc::new(Mutex::new(Behind { bookmark, changes: VecDeque::new() })))
    }

    fn lock(&self) -> MutexGuard<'_, Behind> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, offset: i64, change: Change) {
        self.lock().changes.push_back((offset, change));
    }

    /// Brings the position's bookmark up to its offset.
    pub fn update(&self, position: &mut Position) -> Result<()> {
        let Behind { bookmark, changes } = &mut *self.lock();
        while let Some((offset, change)) = changes.pop_front_if(|(offset, _)| *offset <= position.offset) {
            bookmark.apply(offset, change);
        }
        position.identity = Some(bookmark.to_stored()?);
        Ok(())
    }
}
