//! Sorts records into the folders that their keys name.

use std::collections::BTreeMap;
use std::path::Path;

use grete_core::batch::{OutBatch, RawRecord};
use grete_core::{Error, Result, choices, setting};

use crate::file_system::{FileSystem, Kind, failed};
use crate::listing::is_hidden;

setting! {
    /// Whether each record's key is the folder that it goes into, as in `day=2024-01-01/hour=12`.
    pub KEY_FOLDERS: KeyFolders = ["streams.*.key.folders"];
}

choices! {
    /// What becomes of those folders when the job ends.
    pub enum KeyFolders {
        /// Nothing.
        Plain = "plain",
        /// Each gets a `_SUCCESS` of its own.
        Marked = "marked",
    }
}

/// By folder, a batch's values as text.
pub fn render(batch: OutBatch) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut folders = BTreeMap::<String, Vec<u8>>::new();
    for record in batch.into_batch(0).records() {
        let record = record?;
        let folder = String::from_utf8_lossy(record.key.unwrap_or_default());
        if !folders.contains_key(&*folder) {
            if folder.contains(':') || folder.split('/').any(|name| name.is_empty() || is_hidden(name)) {
                return Err(Error::permanent("a record's key names no folder below the output"));
            }
            folders.insert(folder.to_string(), Vec::new());
        }
        let line = RawRecord { key: None, ..record };
        folders.get_mut(&*folder).map_or(Ok(()), |lines| line.write_line(b"", lines))?;
    }
    Ok(folders)
}

/// Completes each folder below this one that has no folder in it. Says whether this one has any.
pub fn complete_below(disk: &dyn FileSystem, folder: &Path) -> Result<bool> {
    let mut entries = disk.list(folder).map_err(|error| failed("read", folder, error))?;
    entries.retain(|entry| matches!(entry.kind, Kind::Folder) && !is_hidden(entry.name()));
    for entry in &entries {
        if !complete_below(disk, &entry.path)? {
            super::complete(disk, &entry.path)?;
        }
    }
    Ok(!entries.is_empty())
}
