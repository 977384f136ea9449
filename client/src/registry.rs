//! The owner-only files in which a user's runs keep their secrets.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use grete_control::coordinator::Run;
use grete_control::{Counters, Secret, Totals};
use grete_core::stored::Stored;
use grete_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// What it takes to control a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub job: String,
    pub run: String,
    pub secret: Secret,
    pub started_ms: i64,
    /// For a local run, where it is. YARN knows that of the others.
    pub local: Option<Run>,
    /// What a local run counted, once it has ended.
    pub counters: Counters,
    /// What became of its records, likewise.
    #[serde(default)]
    pub totals: Option<Totals>,
}

impl Stored for Entry {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "record of a run";
}

fn directory() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let state = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
    Ok(state.ok_or_else(|| Error::config("neither XDG_STATE_HOME nor HOME is set"))?.join("grete/runs"))
}

/// The file with a run's key and certificate, for other programs that call its AM.
fn pem_of(run: &str) -> String {
    format!("{run}.pem")
}

impl Entry {
    /// A run without its entry still runs, so a failure is only a warning.
    pub fn save(&self) {
        let save = || -> Result<()> {
            let directory = directory()?;
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
            for (name, contents) in
                [(pem_of(&self.run), self.secret.pem()?.into()), (self.run.clone(), self.to_stored()?)]
            {
                let mut file = tempfile::NamedTempFile::new_in(&directory)?;
                file.write_all(&contents)?;
                file.persist(directory.join(name))?;
            }
            Ok(())
        };
        if let Err(error) = save() {
            tracing::warn!(
                "other commands may not be able to control this run, as its secret cannot be saved: {error}"
            );
        }
    }
}

pub fn get(run: &str) -> Option<Entry> {
    Entry::from_stored(&std::fs::read(directory().ok()?.join(run)).ok()?).ok()
}

pub fn all() -> Vec<Entry> {
    let files = directory().ok().and_then(|directory| std::fs::read_dir(directory).ok()).into_iter().flatten();
    files.filter_map(|file| get(file.ok()?.file_name().to_str()?)).collect()
}

/// An entry that stays behind does no harm: its secret opens nothing.
pub fn remove(run: &str) {
    for name in [run, &pem_of(run)] {
        let _ = directory().map(|directory| std::fs::remove_file(directory.join(name)));
    }
}
