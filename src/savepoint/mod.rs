//! Savepoints: a job's checkpoints, state and unread records, in a folder.
//!
//! | File | Holds |
//! |---|---|
//! | `state.STORE.TASK`, `unread.ID.PARTITION` | Kafka-format batches, one after another |
//! | `manifest.json` | The [`Manifest`] |
//! | `manifest.sha256` | The manifest's hash in hex. It is written last, so a savepoint without it is incomplete |

mod restore;
mod take;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::{StreamExt, stream};
use grete_connector::Systems;
use grete_connector::system::{Folders, Patience};
use grete_control::stored::Batches;
use grete_core::batch::{Batch, BatchHeader, HEADER_BYTES};
use grete_core::stored::Stored;
use grete_core::{Config, Error, Result, ResultExt, StreamName, setting};
use grete_plan::JobModel;
use grete_plan::checkpoint::{Checkpoint, Unbound};
use grete_plan::migrate::{Cargo, Recorded};
use indicatif::{ProgressBar, ProgressStyle};
pub use restore::Restore;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
pub use take::take;

setting! {
    /// The URL of the savepoint that a job starts from.
    pub FROM_SAVEPOINT: String = ["job.savepoint"];
    /// Whether inputs that are other topics than the savepoint's go on from the same timestamps.
    pub INPUTS_BY_TIME: bool = ["job.savepoint.inputs.by.time"], default "false";
}

const MANIFEST: &str = "manifest.json";
const SEAL: &str = "manifest.sha256";

/// What a savepoint holds. The model and the checkpoints are in their own stored forms, with their own versions.
#[derive(Serialize, Deserialize)]
struct Manifest {
    id: String,
    job: String,
    model: Value,
    /// In the order of the model's tasks.
    checkpoints: Vec<Value>,
    unbound: Value,
    /// By input id and partition, the timestamp from which on it is unread, where that is known.
    input_times: BTreeMap<String, Vec<Option<i64>>>,
    /// By name. What is empty has no file.
    files: BTreeMap<String, Listing>,
}

#[derive(Serialize, Deserialize)]
struct Listing {
    bytes: u64,
    sha256: String,
}

impl Stored for Manifest {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "savepoint";
}

/// A savepoint's folder.
struct Folder {
    url: String,
    files: Rc<dyn Folders>,
    path: PathBuf,
}

impl Folder {
    fn at(url: &str, config: &Config) -> Result<Self> {
        let mut config = config.clone();
        let StreamName { system, name } = grete_connector::locate(&mut config, url.trim())?;
        let files = Systems::new(&config, Patience::Brief).get(&system)?.folders();
        let no_folder = || Error::config(format!("{url} is no folder")).remedy("use a path, or hdfs:///PATH");
        Ok(Self { url: url.to_owned(), files: files.ok_or_else(no_folder)?, path: name.into() })
    }

    fn open(&self, name: &str) -> Result<Box<dyn Read>> {
        self.files.open_file(&self.path.join(name))?.ok_or_else(|| self.damaged(&format!("it has no {name}")))
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(name)?.read_to_end(&mut bytes).context(|| format!("cannot read {name} in {}", self.url))?;
        Ok(bytes)
    }

    fn damaged(&self, problem: &str) -> Error {
        Error::permanent(format!("{} is not a whole savepoint: {problem}", self.url))
            .remedy("check the path, copy the folder again, or take another savepoint")
    }
}

fn file_name(cargo: &Cargo, partition: u32) -> String {
    match cargo {
        Cargo::State(store) => format!("state.{store}.{partition}"),
        Cargo::Unread(id) => format!("unread.{id}.{partition}"),
    }
}

fn progress_bar(doing: &'static str, total: Option<u64>) -> ProgressBar {
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_message(doing);
    let template = if total.is_some() { "{msg} {bytes} of {total_bytes}" } else { "{msg} {bytes}" };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

/// A savepoint whose manifest is sound. Each file is checked as it is read.
pub struct Savepoint {
    folder: Folder,
    manifest: Manifest,
    /// What the job had stored.
    pub recorded: Recorded,
}

impl Savepoint {
    pub fn open(url: &str, config: &Config) -> Result<Self> {
        let folder = Folder::at(url, config)?;
        let (seal, bytes) = (folder.read(SEAL)?, folder.read(MANIFEST)?);
        if seal.trim_ascii() != hex::encode(Sha256::digest(&bytes)).as_bytes() {
            return Err(folder.damaged(&format!("{MANIFEST} has changed")));
        }
        let manifest = Manifest::from_stored(&bytes)?;
        let model: JobModel = from_value(&manifest.model)?;
        let checkpoints = manifest.checkpoints.iter().map(from_value::<Checkpoint>).collect::<Result<Vec<_>>>()?;
        let checkpoints = model.tasks().zip(checkpoints).collect();
        let recorded = Recorded { model, checkpoints, unbound: from_value::<Unbound>(&manifest.unbound)? };
        Ok(Self { folder, manifest, recorded })
    }

    /// One partition of a store or of a repartition stream. If its file is damaged, the last item is an error.
    pub fn contents(&self, cargo: &Cargo, partition: u32) -> Batches<'_> {
        let name = file_name(cargo, partition);
        let Some(listing) = self.manifest.files.get(&name) else { return stream::empty().boxed_local() };
        let mut file = match self.folder.open(&name) {
            Ok(file) => file,
            Err(error) => return stream::iter([Err(error)]).boxed_local(),
        };
        let (mut left, mut hash) = (listing.bytes, Sha256::new());
        let mut next = move || {
            let damaged = || self.folder.damaged(&format!("{name} has changed, or is cut short"));
            let mut batch = Vec::new();
            file.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut batch)?;
            if batch.is_empty() {
                let is_whole = left == 0 && hex::encode(hash.finalize_reset()) == listing.sha256;
                return if is_whole { Ok(None) } else { Err(damaged()) };
            }
            let header = BatchHeader::parse(&batch).ok_or_else(damaged)?;
            let bytes = u64::try_from(header.length).map_or(0, |length| length + BatchHeader::UNCOUNTED_BYTES as u64);
            if !(HEADER_BYTES as u64..=left).contains(&bytes) {
                return Err(damaged());
            }
            file.by_ref().take(bytes - HEADER_BYTES as u64).read_to_end(&mut batch)?;
            hash.update(&batch);
            left -= bytes;
            let batch = Batch::placed(0, batch.into())?;
            if batch.records().any(|record| record.is_err()) { Err(damaged()) } else { Ok(Some(batch)) }
        };
        stream::iter(std::iter::from_fn(move || next().transpose())).boxed_local()
    }
}

fn from_value<T: Stored>(value: &Value) -> Result<T> {
    T::from_stored(&serde_json::to_vec(value)?)
}

fn to_value(stored: &impl Stored) -> Result<Value> {
    Ok(serde_json::from_slice(&stored.to_stored()?)?)
}
