//! Sorts records into folders by their time.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use grete_core::batch::OutBatch;
use grete_core::config::Value;
use grete_core::{Error, Result, setting};
use jiff::Timestamp;

const MINUTE_MS: i64 = 60_000;

setting! {
    /// The folder in which a record appears: a `strftime` pattern for its time in UTC, to the minute.
    pub TIME_FOLDERS: TimeFolders = ["streams.*.time.folders"];
}

pub struct TimeFolders(String);

impl Value for TimeFolders {
    fn parse(text: &str) -> Result<Self, String> {
        let pattern = Self(text.trim().to_owned());
        let is_plain =
            |name| matches!(name, Component::Normal(name) if !crate::listing::is_hidden(&name.to_string_lossy()));
        match pattern.folder(0) {
            Ok(folder)
                if text.contains('%') && !folder.contains(':') && Path::new(&folder).components().all(is_plain) =>
            {
                Ok(pattern)
            }
            _ => Err("a relative path with strftime fields and no colon, like dt=%Y-%m-%d/hour=%H".into()),
        }
    }
}

impl TimeFolders {
    pub fn folder(&self, minute: i64) -> Result<String, jiff::Error> {
        jiff::fmt::strtime::format(&self.0, Timestamp::from_millisecond(minute.saturating_mul(MINUTE_MS))?)
    }

    /// By folder, a batch's records as text.
    pub fn render(&self, batch: OutBatch) -> Result<BTreeMap<String, Vec<u8>>> {
        let (mut folders, mut names) = (BTreeMap::<_, Vec<u8>>::new(), BTreeMap::new());
        for record in batch.into_batch(0).records() {
            let record = record?;
            let minute = record.timestamp.div_euclid(MINUTE_MS);
            if let std::collections::btree_map::Entry::Vacant(name) = names.entry(minute) {
                let folder = name.insert(self.folder(minute).map_err(|_| {
                    Error::permanent(format!("a record's time, {}, lies in no year", record.timestamp))
                        .remedy("give event times in milliseconds since 1970")
                })?);
                folders.entry(folder.clone()).or_default();
            }
            folders.get_mut(&names[&minute]).map_or(Ok(()), |lines| record.write_line(b"\t", lines))?;
        }
        Ok(folders)
    }
}
