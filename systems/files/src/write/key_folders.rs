//! Sorts records into the folders that their keys name.

use std::collections::BTreeMap;

use grete_core::batch::{OutBatch, RawRecord};
use grete_core::{Error, Result, setting};

use crate::hive::LONGEST_NAME;
use crate::listing::is_hidden;

setting! {
    /// Whether each record's key is the folder that it goes into, as in `day=2024-01-01/hour=12`.
    pub KEY_FOLDERS: bool = ["streams.*.key.folders"];
}

fn no_folder() -> Error {
    Error::permanent("a record's key names no folder below the output")
}

/// The folder that a record names, which has yet to be [checked](check).
pub fn folder_of<'a>(record: &RawRecord<'a>) -> Result<&'a str> {
    str::from_utf8(record.key.unwrap_or_default()).map_err(|_| no_folder())
}

pub fn check(folder: &str) -> Result<()> {
    let is_unfit = |name: &str| name.is_empty() || name.len() > LONGEST_NAME || is_hidden(name);
    if folder.contains([':', '\0']) || folder.split('/').any(is_unfit) { Err(no_folder()) } else { Ok(()) }
}

/// By folder, a batch's values as text.
pub fn render(batch: OutBatch) -> Result<BTreeMap<String, Vec<u8>>> {
    let batch = batch.into_batch(0);
    let mut folders = BTreeMap::<&str, Vec<u8>>::new();
    for record in batch.records() {
        let record = record?;
        let lines = folders.entry(folder_of(&record)?).or_default();
        RawRecord { key: None, ..record }.write_line(b"", lines)?;
    }
    folders.into_iter().map(|(folder, lines)| check(folder).map(|()| (folder.to_owned(), lines))).collect()
}
