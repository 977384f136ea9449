//! The few file operations that the source, the sink and the log need.

pub mod hdfs;
mod local;
#[cfg(feature = "s3")]
mod s3;

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use grete_connector::system::Holdup;
use grete_core::{Error, ErrorKind, Result};

pub use self::local::LocalDisk;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    /// Anything that can be read only once: a named pipe, a terminal, a device.
    Pipe,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
    pub bytes: u64,
    /// A folder's changes with the names in it, or is 0 where that is not so.
    pub modified_ns: u128,
}

impl Entry {
    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }
}

/// Calls block. Symbolic links are followed.
pub trait FileSystem: Send + Sync {
    /// Whether other hosts see the same files.
    fn is_shared(&self) -> bool;
    /// A path as a URL, written as Hadoop writes it.
    fn url(&self, path: &Path) -> String;
    fn entry(&self, path: &Path) -> io::Result<Option<Entry>>;
    /// What is in a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>>;
    /// Reads from a byte on.
    fn open(&self, path: &Path, from: u64) -> io::Result<Box<dyn Read + Send>>;
    /// Reads the bytes that `choose` picks, given the file's size. Gives where they start.
    fn read(&self, path: &Path, choose: &dyn Fn(u64) -> Range<u64>) -> io::Result<(u64, Bytes)>;
    /// Creates a file that must not exist yet, in a folder that must.
    fn create(&self, path: &Path) -> io::Result<Box<dyn NewFile>>;
    /// Creates a folder and those above it. The mode is reduced by the user's mask.
    fn make_folder(&self, path: &Path, mode: u32) -> io::Result<()>;
    /// Renames a file or a folder atomically and durably. It never replaces a folder that holds anything.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Renames a file unless the new name is taken. Of several that race for a name, exactly one gets it.
    fn claim(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file if it exists.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Removes a folder with all that is in it, at once as far as others can tell.
    fn remove_folder(&self, path: &Path) -> io::Result<()>;

    /// Whether a file can be made durable while it grows. An object store's cannot.
    fn can_sync(&self) -> bool {
        true
    }

    /// The settings that other hosts need to reach it.
    fn settings_for_other_hosts(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Makes all of a file readable that its writer, who may have died, has synced.
    fn settle(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Whether a writer is known to have it open, so that its end cannot be read.
    fn is_being_written(&self, _path: &Path) -> io::Result<bool> {
        Ok(false)
    }

    /// The outage that calls are waiting out.
    fn trouble(&self) -> Option<Holdup> {
        None
    }

    /// Where each of a file's blocks starts, and the hosts that store it, as far as that is known.
    fn block_hosts(&self, _path: &Path) -> Vec<(u64, Vec<String>)> {
        Vec::new()
    }
}

pub trait NewFile: Write + Send {
    /// Makes all that was written durable.
    fn sync(&mut self) -> io::Result<()>;
    /// The same, for the last time.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// Makes blocking calls on another thread, so that this one goes on while a file system is away.
pub async fn aside<T: Send + 'static>(
    disk: &Arc<dyn FileSystem>,
    calls: impl FnOnce(&dyn FileSystem) -> Result<T> + Send + 'static,
) -> Result<T> {
    let disk = disk.clone();
    tokio::task::spawn_blocking(move || calls(&*disk)).await?
}

/// The kind of error that ends a write which an outage has broken off. Going back to the last commit mends that.
pub const BROKEN_OFF: io::ErrorKind = io::ErrorKind::ConnectionAborted;

/// An error that names its path, and is permanent unless the disk may do better next time.
pub fn failed(doing: &str, path: &Path, error: io::Error) -> Error {
    use io::ErrorKind::*;
    let remedy = match error.kind() {
        PermissionDenied | ReadOnlyFilesystem => Some("check its permissions"),
        StorageFull | QuotaExceeded => Some("free some space, and run the job again"),
        NotFound | NotADirectory | AlreadyExists | InvalidFilename => Some("check the path"),
        _ => None,
    };
    let kind = if error.kind() == BROKEN_OFF { ErrorKind::Fenced } else { ErrorKind::Transient };
    let error = Error::from(error).with_kind(kind).context(format!("cannot {doing} {}", path.display()));
    match remedy {
        Some(remedy) => error.with_kind(ErrorKind::Permanent).remedy(remedy),
        None => error,
    }
}
