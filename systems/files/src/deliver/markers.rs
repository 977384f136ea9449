//! Puts a success marker into each folder once time has passed it. Event time must have, in all of an output's tasks.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use grete_core::{Result, now_ms};

use super::MINUTE_MS;
use super::manifests::{self, Manifest, Manifests};
use super::success::{Success, Trigger};
use crate::file_system::{FileSystem, Kind, NewFile, failed};
use crate::listing::is_hidden;
use crate::write::{SUCCESS, TimeFolders};

/// Which folders get markers.
#[derive(Clone)]
pub enum Marked {
    Nothing,
    /// Those that records' times name.
    ByTime(Arc<TimeFolders>),
    /// The innermost.
    AsSet(Arc<Success>),
}

#[derive(Clone)]
pub struct Markers {
    marked: Marked,
    watermark: Option<i64>,
    /// The watermark in the newest manifest.
    published: Option<i64>,
    /// By folder, the time that must have passed.
    unmarked: BTreeMap<String, i64>,
}

impl Markers {
    pub fn new(marked: Marked, watermark: Option<i64>, unmarked: BTreeMap<String, i64>) -> Self {
        Self { marked, watermark, published: watermark, unmarked }
    }

    /// Notes a record's time, and the folder that this names.
    pub fn note_time(&mut self, folder: &str, time: i64) {
        if matches!(self.marked, Marked::ByTime(_)) {
            match self.unmarked.get_mut(folder) {
                Some(newest) => *newest = time.max(*newest),
                None => drop(self.unmarked.insert(folder.to_owned(), time)),
            }
        }
    }

    /// Notes a folder's first record since the last manifest.
    pub fn note_folder(&mut self, folder: &str) {
        if let Marked::AsSet(success) = &self.marked
            && !folder.is_empty()
            && !self.unmarked.contains_key(folder)
        {
            self.unmarked.extend(success.due(folder).map(|due| (folder.to_owned(), due)));
        }
    }

    pub fn advance(&mut self, watermark: i64) {
        self.watermark = self.watermark.max(Some(watermark));
    }

    fn goes_by_clock(&self) -> bool {
        matches!(&self.marked, Marked::AsSet(success) if success.trigger == Trigger::Clock)
    }

    fn folder_at(&self, time: Option<i64>) -> Option<String> {
        let Marked::ByTime(folders) = &self.marked else { return None };
        folders.folder(time?.div_euclid(MINUTE_MS)).ok()
    }

    fn passed_by(&self, time: Option<i64>) -> impl Iterator<Item = &String> {
        let current = self.folder_at(time);
        let is_passed = move |folder: &String, due: i64| time > Some(due) && current.as_ref() != Some(folder);
        self.unmarked.iter().filter(move |(folder, due)| is_passed(folder, **due)).map(|(folder, _)| folder)
    }

    /// Whether a folder waits for its marker, here or perhaps in another of so many tasks.
    pub fn has_news(&self, tasks: u32) -> bool {
        if self.goes_by_clock() {
            return !self.unmarked.is_empty();
        }
        let others_may_wait = match self.marked {
            Marked::Nothing => false,
            Marked::ByTime(_) => self.folder_at(self.watermark) != self.folder_at(self.published),
            Marked::AsSet(_) => tasks > 1 && self.watermark != self.published,
        };
        others_may_wait || self.passed_by(self.watermark).next().is_some()
    }

    pub fn record_in(&mut self, manifest: Manifest) -> Manifest {
        self.published = self.watermark;
        Manifest { watermark: self.watermark, unmarked: self.unmarked.clone(), ..manifest }
    }

    /// Runs once this task has published all that it has.
    pub fn mark(&mut self, disk: &dyn FileSystem, manifests: &Manifests) -> Result<()> {
        let time = if self.goes_by_clock() { Some(now_ms()) } else { self.watermark_of_all(disk, manifests)? };
        let name = if let Marked::AsSet(success) = &self.marked { &success.file } else { SUCCESS };
        for folder in Vec::from_iter(self.passed_by(time).cloned()) {
            mark(disk, &manifests.output.join(&folder), name)?;
            self.unmarked.remove(&folder);
        }
        Ok(())
    }

    fn watermark_of_all(&self, disk: &dyn FileSystem, manifests: &Manifests) -> Result<Option<i64>> {
        let mut watermark = self.watermark;
        for other in (0..manifests.task.partitions).filter(|other| *other != manifests.task.partition) {
            if self.passed_by(watermark).next().is_some() {
                watermark = watermark.min(manifests::published_time(disk, &manifests.output, other)?);
            }
        }
        Ok(watermark)
    }
}

/// Marks the folders that are left when the input has ended.
pub fn mark_all(disk: &dyn FileSystem, output: &Path, success: Option<&Success>) -> Result<()> {
    if let Some(success) = success {
        return mark_innermost(disk, output, &success.file).map(drop);
    }
    for task in manifests::list(disk, &output.join(manifests::FOLDER))? {
        let unmarked = manifests::newest(disk, &task.path)?.map(|(_, manifest)| manifest.unmarked);
        unmarked.unwrap_or_default().keys().try_for_each(|folder| mark(disk, &output.join(folder), SUCCESS))?;
    }
    Ok(())
}

/// Marks each folder below this one that has no folder in it. Says whether this one has any.
fn mark_innermost(disk: &dyn FileSystem, folder: &Path, name: &str) -> Result<bool> {
    let mut entries = manifests::list(disk, folder)?;
    entries.retain(|entry| entry.kind == Kind::Folder && !is_hidden(entry.name()));
    for entry in &entries {
        if !mark_innermost(disk, &entry.path, name)? {
            mark(disk, &entry.path, name)?;
        }
    }
    Ok(!entries.is_empty())
}

fn mark(disk: &dyn FileSystem, folder: &Path, name: &str) -> Result<()> {
    match disk.create(&folder.join(name)).and_then(NewFile::finish) {
        // The folder may have been moved away.
        Err(error) if matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound) => Ok(()),
        marked => marked.map_err(|error| failed("mark", folder, error)),
    }
}
