//! The few file operations that the source and the sink need, and the local disk's way to do them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use grete_model::{Error, ErrorKind};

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

/// Calls block. Symbolic links are followed.
pub trait FileSystem: Send + Sync {
    fn entry(&self, path: &Path) -> io::Result<Option<Entry>>;
    /// The names in a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>>;
    /// Creates a file that must not exist yet.
    fn create(&self, path: &Path) -> io::Result<Box<dyn NewFile>>;
    fn make_folder(&self, path: &Path) -> io::Result<()>;
    /// Renames atomically and durably, within one folder.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file if it exists.
    fn remove(&self, path: &Path) -> io::Result<()>;
}

pub trait NewFile: Write {
    /// Makes all that was written durable.
    fn sync(&mut self) -> io::Result<()>;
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

pub struct LocalDisk;

fn or_here(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(or_here(path.parent().unwrap_or(path)))?.sync_all()
}

impl FileSystem for LocalDisk {
    fn entry(&self, path: &Path) -> io::Result<Option<Entry>> {
        let found = match fs::metadata(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            found => found?,
        };
        let path = path.to_owned();
        if !found.is_file() {
            let kind = if found.is_dir() { Kind::Folder } else { Kind::Pipe };
            return Ok(Some(Entry { path, kind, bytes: 0, modified_ns: 0 }));
        }
        let modified_ns = found.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        Ok(Some(Entry { path, kind: Kind::File, bytes: found.len(), modified_ns }))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let not_text = |name| io::Error::new(io::ErrorKind::InvalidFilename, format!("the name {name:?} is not UTF-8"));
        fs::read_dir(or_here(folder))?.map(|entry| entry?.file_name().into_string().map_err(not_text)).collect()
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(File::open(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewFile>> {
        let file = File::create_new(path)?;
        sync_folder_of(path)?;
        Ok(Box::new(BufWriter::new(file)))
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        sync_folder_of(to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }
}

impl NewFile for BufWriter<File> {
    fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.get_ref().sync_data()
    }
}
