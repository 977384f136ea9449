//! The values of the coordinator and checkpoint streams: JSON objects with a format version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// A value that outlives the release that wrote it.
pub trait Stored: Serialize + DeserializeOwned {
    /// The format that this release writes. It reads all earlier ones too, by its fields' defaults.
    const VERSION: u32;
    /// What it is, for error messages.
    const WHAT: &'static str;

    /// The value as it is stored.
    fn to_stored(&self) -> Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            version: u32,
            #[serde(flatten)]
            value: &'a T,
        }
        Ok(serde_json::to_vec(&Versioned { version: Self::VERSION, value: self })?)
    }

    /// Reads a stored value. One that cannot be read is never taken for missing.
    fn from_stored(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            version: u32,
        }
        let unreadable = |error| {
            Error::from(error)
                .with_kind(ErrorKind::Permanent)
                .context(format!("the stored {} is unreadable", Self::WHAT))
                .remedy("start the job afresh with `grete reset`, or under another job.id")
        };
        match serde_json::from_slice(bytes).map_err(unreadable)? {
            Version { version } if (1..=Self::VERSION).contains(&version) => {
                serde_json::from_slice(bytes).map_err(unreadable)
            }
            Version { version } => Err(Error::permanent(format!("the stored {} has format {version}", Self::WHAT))
                .remedy("run the job with the release of Grete that wrote it, or a newer one")),
        }
    }
}
