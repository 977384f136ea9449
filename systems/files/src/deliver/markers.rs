//! Puts a success marker into each folder of time, once event time has passed it in all of an output's tasks.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use grete_core::Result;

use super::MINUTE_MS;
use super::manifests::{self, Manifest, Manifests};
use crate::file_system::{FileSystem, NewFile, failed};
use crate::write::{SUCCESS, TimeFolders};

#[derive(Clone)]
pub struct Markers {
    folders: Option<Arc<TimeFolders>>,
    watermark: Option<i64>,
    /// The watermark in the newest manifest.
    published: Option<i64>,
    /// By folder, its newest record's time.
    unmarked: BTreeMap<String, i64>,
}

impl Markers {
    pub fn new(folders: Option<Arc<TimeFolders>>, watermark: Option<i64>, unmarked: BTreeMap<String, i64>) -> Self {
        Self { folders, watermark, published: watermark, unmarked }
    }

    pub fn note(&mut self, folder: &str, time: i64) {
        match self.unmarked.get_mut(folder) {
            Some(newest) => *newest = time.max(*newest),
            None if folder.is_empty() => {}
            None => drop(self.unmarked.insert(folder.to_owned(), time)),
        }
    }

    pub fn advance(&mut self, watermark: i64) {
        self.watermark = self.watermark.max(Some(watermark));
    }

    fn folder_at(&self, time: Option<i64>) -> Option<String> {
        self.folders.as_ref()?.folder(time?.div_euclid(MINUTE_MS)).ok()
    }

    fn passed_by(&self, watermark: Option<i64>) -> impl Iterator<Item = &String> {
        let current = self.folder_at(watermark);
        let is_passed =
            move |folder: &String, newest: i64| watermark > Some(newest) && current.as_ref() != Some(folder);
        self.unmarked.iter().filter(move |(folder, newest)| is_passed(folder, **newest)).map(|(folder, _)| folder)
    }

    /// Whether a folder waits for its marker, here or perhaps in another task.
    pub fn has_news(&self) -> bool {
        self.passed_by(self.watermark).next().is_some()
            || self.folder_at(self.watermark) != self.folder_at(self.published)
    }

    pub fn record_in(&mut self, manifest: Manifest) -> Manifest {
        self.published = self.watermark;
        Manifest { watermark: self.watermark, unmarked: self.unmarked.clone(), ..manifest }
    }

    /// Runs once this task has published all that it has.
    pub fn mark(&mut self, disk: &dyn FileSystem, manifests: &Manifests) -> Result<()> {
        let mut watermark = self.watermark;
        for other in (0..manifests.task.partitions).filter(|other| *other != manifests.task.partition) {
            if self.passed_by(watermark).next().is_some() {
                watermark = watermark.min(manifests::published_time(disk, &manifests.output, other)?);
            }
        }
        for folder in Vec::from_iter(self.passed_by(watermark).cloned()) {
            mark(disk, &manifests.output.join(&folder))?;
            self.unmarked.remove(&folder);
        }
        Ok(())
    }
}

/// Marks the folders that are left when the input has ended.
pub fn mark_all(disk: &dyn FileSystem, output: &Path) -> Result<()> {
    for task in manifests::list(disk, &output.join(manifests::FOLDER))? {
        let unmarked = manifests::newest(disk, &task.path)?.map(|(_, manifest)| manifest.unmarked);
        unmarked.unwrap_or_default().keys().try_for_each(|folder| mark(disk, &output.join(folder)))?;
    }
    Ok(())
}

fn mark(disk: &dyn FileSystem, folder: &Path) -> Result<()> {
    match disk.create(&folder.join(SUCCESS)).and_then(NewFile::finish) {
        // The folder may have been moved away.
        Err(error) if matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound) => Ok(()),
        marked => marked.map_err(|error| failed("mark", folder, error)),
    }
}
