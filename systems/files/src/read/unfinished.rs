//! The files in a watched folder that their writers have not finished.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, UNIX_EPOCH};

use grete_connector::system::{Holdup, HoldupKind};
use grete_core::{Error, Result};

use super::parquet::is_parquet;
use crate::compression::{Compression, is_broken_off};
use crate::file_system::{Entry, FileSystem};

/// Programs write under names that end so, and rename the file when it is whole.
const ENDINGS: [&str; 8] =
    ["._copying_", ".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".inprogress"];
/// A file that breaks off, and has not been written to for so many hours, has lost its writer.
const HOURS_OF_PATIENCE: u64 = 1;
/// So many of the newest are looked at every second. The others wait for the next listing.
const MOST_AWAITED: usize = 100;
/// After so long without a write, the wait is worth a word.
const NOTABLE_AGE: Duration = Duration::from_secs(30);
/// A compressed file with more text than this is decoded once to find its end, and again to be read.
const MOST_KEPT_BYTES: u64 = 8 << 20;

/// What is known of a file before it is read.
pub enum Finding {
    BreaksOff,
    Readable,
    /// It is compressed and whole, and this is its text.
    Decoded(Vec<u8>),
}

/// Files as they were when they were found to break off.
type BrokenOff = Mutex<HashMap<PathBuf, Entry>>;

fn locked(files: &BrokenOff) -> MutexGuard<'_, HashMap<PathBuf, Entry>> {
    files.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The files that all of a system's watched folders wait for.
#[derive(Default)]
pub struct Awaited(std::cell::RefCell<Vec<Weak<BrokenOff>>>);

impl Awaited {
    pub fn add(&self, folder: &Unfinished) {
        let mut folders = self.0.borrow_mut();
        folders.retain(|other| other.strong_count() > 0);
        folders.push(Arc::downgrade(&folder.broken_off));
    }

    pub fn trouble(&self) -> Option<Holdup> {
        self.0.borrow().iter().filter_map(Weak::upgrade).find_map(|files| {
            let files = locked(&files);
            let file = files.values().find(|file| age(file) > NOTABLE_AGE)?;
            let facts =
                format!("{} breaks off, and was last written {} s ago", file.path.display(), age(file).as_secs());
            Some(HoldupKind::UnfinishedFile.because(facts))
        })
    }
}

#[derive(Default)]
pub struct Unfinished {
    broken_off: Arc<BrokenOff>,
}

impl Unfinished {
    /// Takes them out of a stream's files, which are sorted by time. Gives those that will be finished under their names.
    pub fn set_aside(
        &mut self,
        stream: &str,
        files: &mut Vec<Entry>,
        was_read: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<Entry>> {
        let stream = stream.to_ascii_lowercase();
        files.retain(|file| {
            let name = file.name().to_ascii_lowercase();
            !ENDINGS.iter().any(|ending| name.ends_with(ending) && !stream.ends_with(ending))
        });
        let mut known = locked(&self.broken_off);
        let is_awaited = |file: &mut Entry| file.bytes == 0 && !was_read(file) || known.get(&file.path) == Some(file);
        let mut awaited = Vec::from_iter(files.extract_if(.., is_awaited));
        let broken_off = awaited.iter().filter(|file| file.bytes > 0);
        *known = broken_off.map(|file| (file.path.clone(), file.clone())).collect();
        known.values().try_for_each(refuse_abandoned)?;
        Ok(awaited.split_off(awaited.len().saturating_sub(MOST_AWAITED)))
    }

    /// Finds out whether a file that starts so has to wait for its end. Only decoding all of a compressed one can tell.
    pub fn examine(&mut self, disk: &dyn FileSystem, file: &Entry, head: &[u8]) -> Finding {
        // Any other failure comes up again when the file is read.
        let breaks_off = match Compression::of_file(file.name(), head) {
            Some(compression) => match decode(disk, file, compression) {
                Ok(Some(text)) => return Finding::Decoded(text),
                decoded => decoded.is_err_and(|error| is_broken_off(&error)),
            },
            None if is_parquet(head) => {
                disk.read(&file.path, &|size| size.saturating_sub(4)..size).is_ok_and(|(_, end)| end != head[..4])
            }
            None => false,
        };
        if !breaks_off {
            return Finding::Readable;
        }
        tracing::warn!("waiting for the rest of {}, which breaks off", file.path.display());
        locked(&self.broken_off).insert(file.path.clone(), file.clone());
        Finding::BreaksOff
    }
}

/// Decodes all of a file. Gives its text, unless that is too long to keep, or another file has taken the name.
fn decode(disk: &dyn FileSystem, file: &Entry, compression: Compression) -> io::Result<Option<Vec<u8>>> {
    let mut decoder = compression.decoder(disk.open(&file.path, 0)?.take(file.bytes))?;
    let mut text = Vec::new();
    decoder.by_ref().take(MOST_KEPT_BYTES).read_to_end(&mut text)?;
    let is_all = io::copy(&mut decoder, &mut io::sink())? == 0;
    Ok((is_all && disk.entry(&file.path)?.as_ref() == Some(file)).then_some(text))
}

fn age(file: &Entry) -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(Duration::from_nanos(file.modified_ns as u64))
}

fn refuse_abandoned(file: &Entry) -> Result<()> {
    if age(file) < Duration::from_hours(HOURS_OF_PATIENCE) {
        return Ok(());
    }
    let path = file.path.display();
    Err(Error::permanent(format!("{path} breaks off, and has not been written to for over {HOURS_OF_PATIENCE} h"))
        .remedy("put the whole file in its place, or move it away; none of it has been read"))
}
