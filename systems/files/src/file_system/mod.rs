//! The few file operations that the source, the sink and the log need.

mod block_hosts;
pub mod hdfs;
mod local;

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use grete_core::{Error, ErrorKind};

pub use self::local::LocalDisk;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    /// Anything that can be read only once: a named pipe, a terminal, a device.
    Pipe,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
    pub bytes: u64,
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

    /// Makes all of a file readable that its writer, who may have died, has synced.
    fn settle(&self, _path: &Path) -> io::Result<()> {
        Ok(())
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

/// An error that names its path, and is permanent unless the disk may do better next time.
pub fn failed(doing: &str, path: &Path, error: io::Error) -> Error {
    use io::ErrorKind::*;
    let remedy = match error.kind() {
        PermissionDenied | ReadOnlyFilesystem => Some("check its permissions"),
        StorageFull | QuotaExceeded => Some("free some space, and run the job again"),
        NotFound | NotADirectory | AlreadyExists | InvalidFilename => Some("check the path"),
        _ => None,
    };
    let error = Error::from(error).context(format!("cannot {doing} {}", path.display()));
    match remedy {
        Some(remedy) => error.with_kind(ErrorKind::Permanent).remedy(remedy),
        None => error,
    }
}
