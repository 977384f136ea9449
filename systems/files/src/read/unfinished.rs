//! The files in a watched folder that their writers have not finished.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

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

#[derive(Default)]
pub struct Unfinished {
    /// As they were when they were found to break off.
    broken_off: HashMap<PathBuf, Entry>,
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
        let is_awaited =
            |file: &mut Entry| file.bytes == 0 && !was_read(file) || self.broken_off.get(&file.path) == Some(file);
        let mut awaited = Vec::from_iter(files.extract_if(.., is_awaited));
        let broken_off = awaited.iter().filter(|file| file.bytes > 0);
        self.broken_off = broken_off.map(|file| (file.path.clone(), file.clone())).collect();
        self.broken_off.values().try_for_each(refuse_abandoned)?;
        Ok(awaited.split_off(awaited.len().saturating_sub(MOST_AWAITED)))
    }

    /// Whether a file that starts so has to wait for its end. Only decoding all of a compressed one can tell.
    pub fn holds_back(&mut self, disk: &dyn FileSystem, file: &Entry, head: &[u8]) -> bool {
        // Any other failure comes up again when the file is read.
        let breaks_off = match Compression::of_file(file.name(), head) {
            Some(compression) => (disk.open(&file.path, 0))
                .and_then(|bytes| compression.decoder(bytes.take(file.bytes)))
                .and_then(|mut text| io::copy(&mut text, &mut io::sink()))
                .is_err_and(|error| is_broken_off(&error)),
            None if is_parquet(head) => {
                disk.read(&file.path, &|size| size.saturating_sub(4)..size).is_ok_and(|(_, end)| end != head[..4])
            }
            None => false,
        };
        if breaks_off {
            tracing::warn!("waiting for the rest of {}, which breaks off", file.path.display());
            self.broken_off.insert(file.path.clone(), file.clone());
        }
        breaks_off
    }
}

fn refuse_abandoned(file: &Entry) -> Result<()> {
    let age_ns = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().saturating_sub(file.modified_ns);
    if age_ns < Duration::from_hours(HOURS_OF_PATIENCE).as_nanos() {
        return Ok(());
    }
    let path = file.path.display();
    Err(Error::permanent(format!("{path} breaks off, and has not been written to for over {HOURS_OF_PATIENCE} h"))
        .remedy("put the whole file in its place, or move it away; none of it has been read"))
}
