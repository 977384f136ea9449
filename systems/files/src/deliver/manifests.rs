//! A task's numbered manifests, in `.grete/PARTITION` below the output's folder.
//!
//! Claiming the next number is the one atomic step. It decides that the manifest's parts are published, and it fences
//! whoever else would have used the number. A successor first finishes the newest manifest's work.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use grete_connector::delivery::{DeliveryTask, Receipt};
use grete_core::stored::Stored;
use grete_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::file_system::{Entry, FileSystem, failed};
use crate::write::make_folder;

pub const FOLDER: &str = ".grete";
/// The name of every file there starts with the number of the manifest that it is for.
const DIGITS: usize = 12;
const ENDING: &str = ".manifest";

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    pub lineage: String,
    pub receipt: Receipt,
    pub parts: Vec<Part>,
    /// The event time up to which all records are published.
    pub watermark: Option<i64>,
    /// The folders that may lack their success marker, each with the time that must have passed.
    pub unmarked: BTreeMap<String, i64>,
}

impl Stored for Manifest {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "manifest of part files";
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    hidden: String,
    /// Below the output's folder.
    published: PathBuf,
}

#[derive(Clone)]
pub struct Manifests {
    pub output: PathBuf,
    pub task: DeliveryTask,
    folder: PathBuf,
    writer: u64,
    next: u64,
}

fn number_of(file: &Entry) -> Option<u64> {
    file.name().trim_start_matches('.').get(..DIGITS)?.parse().ok()
}

fn numbers(files: &[Entry]) -> impl Iterator<Item = u64> {
    files.iter().filter(|file| file.name().ends_with(ENDING)).filter_map(number_of)
}

pub fn list(disk: &dyn FileSystem, folder: &Path) -> Result<Vec<Entry>> {
    match disk.list(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        files => files.map_err(|error| failed("list", folder, error)),
    }
}

fn path_of(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number:0DIGITS$}{ENDING}"))
}

fn folder_of(output: &Path, partition: u32) -> PathBuf {
    output.join(FOLDER).join(format!("{partition:05}"))
}

/// The newest manifest in a folder, with its number.
pub fn newest(disk: &dyn FileSystem, folder: &Path) -> Result<Option<(u64, Manifest)>> {
    let mut gone = None;
    while let Some(number) = numbers(&list(disk, folder)?).max() {
        let path = path_of(folder, number);
        match disk.read(&path, &|size| 0..size) {
            // A newer one has replaced it.
            Err(error) if error.kind() == io::ErrorKind::NotFound && gone.replace(number) != Some(number) => {}
            Err(error) => return Err(failed("read", &path, error)),
            Ok((_, bytes)) => return Ok(Some((number, Manifest::from_stored(&bytes)?))),
        }
    }
    Ok(None)
}

/// The event time up to which a task's records can be seen. It is not known while some of its parts are still hidden.
pub fn published_time(disk: &dyn FileSystem, output: &Path, partition: u32) -> Result<Option<i64>> {
    let folder = folder_of(output, partition);
    let Some((_, manifest)) = newest(disk, &folder)? else { return Ok(None) };
    let files = list(disk, &folder)?;
    let is_hidden = |part: &Part| files.iter().any(|file| file.name() == part.hidden);
    // Parts are published in order.
    Ok(manifest.watermark.filter(|_| !manifest.parts.last().is_some_and(is_hidden)))
}

impl Manifests {
    /// Finishes a predecessor's work, and fences it. Gives what it has come to.
    pub fn take_over(disk: &dyn FileSystem, output: PathBuf, task: DeliveryTask) -> Result<(Self, Manifest)> {
        let folder = folder_of(&output, task.partition);
        make_folder(disk, &folder)?;
        let (next, mut last) = newest(disk, &folder)?.map(|(number, last)| (number + 1, last)).unwrap_or_default();
        let mut manifests = Self { output, task, folder, writer: rand::random(), next };
        manifests.publish(disk, &std::mem::take(&mut last.parts), &list(disk, &manifests.folder)?)?;
        if last.lineage != manifests.task.lineage {
            last = Manifest { unmarked: last.unmarked, ..Manifest::default() };
        }
        let last = manifests.append(disk, last)?;
        // Some stores that speak S3 ignore the condition on a write.
        if manifests.claim(disk, next, &last)? {
            return Err(Error::permanent(format!(
                "the store of {} overwrites what it is told not to",
                manifests.output.display()
            ))
            .remedy("use one that supports conditional writes, by If-None-Match"));
        }
        Ok((manifests, last))
    }

    /// One of the parts for the next manifest.
    pub fn new_part(&self, index: usize, folder: &str, suffix: &str) -> Part {
        let Self { task: DeliveryTask { partition, lineage, .. }, writer, next, .. } = self;
        let published = Path::new(folder).join(format!("part-{partition:05}-{next:08}-{lineage:.8}{suffix}"));
        Part { hidden: format!("{next:0DIGITS$}-{writer:016x}-{index}"), published }
    }

    pub fn hidden(&self, part: &Part) -> PathBuf {
        self.folder.join(&part.hidden)
    }

    fn fenced(&self) -> Error {
        Error::fenced(format!("another task has taken over {}", self.folder.display()))
    }

    /// A successor clears away what is being written, and that is no reason to stop the job.
    pub fn unless_superseded(&self, disk: &dyn FileSystem, error: Error) -> Error {
        let is_superseded = list(disk, &self.folder).is_ok_and(|files| numbers(&files).max() >= Some(self.next));
        if is_superseded { self.fenced() } else { error }
    }

    /// Makes a manifest the newest, publishes its parts, and clears away all that is older.
    pub fn append(&mut self, disk: &dyn FileSystem, manifest: Manifest) -> Result<Manifest> {
        let manifest = Manifest { lineage: self.task.lineage.clone(), ..manifest };
        let number = self.next;
        if !self.claim(disk, number, &manifest).map_err(|error| self.unless_superseded(disk, error))? {
            return Err(self.fenced());
        }
        // A number is free again once its manifest has been cleared away, but then the one before it is gone too.
        let mut files = list(disk, &self.folder)?;
        let follows = number.checked_sub(1).is_none_or(|before| numbers(&files).any(|found| found == before));
        if !follows || numbers(&files).max() != Some(number) {
            return Err(self.fenced());
        }
        self.next += 1;
        self.publish(disk, &manifest.parts, &files)?;

        let kept = path_of(&self.folder, number);
        let published = HashSet::<_>::from_iter(manifest.parts.iter().map(|part| part.hidden.as_str()));
        files.retain(|file| number_of(file) <= Some(number) && file.path != kept && !published.contains(file.name()));
        files.sort_by_key(number_of);
        files
            .iter()
            .try_for_each(|file| disk.remove(&file.path).map_err(|error| failed("remove", &file.path, error)))?;
        Ok(manifest)
    }

    /// Stores a manifest under a number, unless that is taken.
    fn claim(&self, disk: &dyn FileSystem, number: u64, manifest: &Manifest) -> Result<bool> {
        let draft = self.folder.join(format!("{number:0DIGITS$}-{:016x}-draft", self.writer));
        let bytes = manifest.to_stored()?;
        let written = disk.create(&draft).and_then(|mut file| file.write_all(&bytes).and_then(|()| file.finish()));
        written.map_err(|error| failed("write", &draft, error))?;
        match disk.claim(&draft, &path_of(&self.folder, number)) {
            Ok(()) => Ok(true),
            Err(error) if matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound) => {
                disk.remove(&draft).map(|()| false).map_err(|error| failed("remove", &draft, error))
            }
            Err(error) => Err(failed("rename", &draft, error)),
        }
    }

    /// Renames those parts that are still among the hidden files. Another task may be doing the same.
    fn publish(&self, disk: &dyn FileSystem, parts: &[Part], files: &[Entry]) -> Result<()> {
        let hidden = HashSet::<_>::from_iter(files.iter().map(Entry::name));
        for part in parts.iter().filter(|part| hidden.contains(&*part.hidden)) {
            let from = self.hidden(part);
            let to = self.output.join(&part.published);
            make_folder(disk, to.parent().unwrap_or(&self.output))?;
            match disk.rename(&from, &to) {
                Err(_) if disk.entry(&from).is_ok_and(|still| still.is_none()) => {}
                renamed => renamed.map_err(|error| failed("publish", &to, error))?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file_system::LocalDisk;

    #[test]
    fn a_successor_publishes_what_was_claimed_and_drops_what_was_not() {
        let output = tempfile::tempdir().unwrap();
        let task = DeliveryTask { lineage: "ab".into(), partition: 0, partitions: 1, stops_at_bad_records: true };
        let take_over = || Manifests::take_over(&LocalDisk, output.path().into(), task.clone()).unwrap();
        let write = |manifests: &Manifests, folder: &str| {
            let part = manifests.new_part(0, folder, "");
            std::fs::write(manifests.hidden(&part), folder).unwrap();
            Manifest {
                lineage: "ab".into(),
                receipt: Receipt { next: 7, rejected: Vec::new() },
                parts: vec![part],
                ..Manifest::default()
            }
        };
        let (crashed, _) = take_over();
        assert!(crashed.claim(&LocalDisk, crashed.next, &write(&crashed, "claimed")).unwrap());
        let (second, last) = take_over();
        assert_eq!(last.receipt.next, 7);
        write(&second, "unclaimed");
        let (third, _) = take_over();
        let published = crate::listing::find(&LocalDisk, output.path().to_str().unwrap()).unwrap().files;
        assert_eq!(Vec::from_iter(published.iter().map(|file| std::fs::read(&file.path).unwrap())), [b"claimed"]);
        assert_eq!(list(&LocalDisk, &third.folder).unwrap().len(), 1);
    }
}
