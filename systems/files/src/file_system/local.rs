//! This host's disks.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use bytes::Bytes;

use super::{Entry, FileSystem, Kind, NewFile};

pub struct LocalDisk;

fn or_here(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(or_here(path.parent().unwrap_or(path)))?.sync_all()
}

fn unless_missing(done: io::Result<()>) -> io::Result<()> {
    done.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl FileSystem for LocalDisk {
    fn is_shared(&self) -> bool {
        false
    }

    fn url(&self, path: &Path) -> String {
        format!("file:{}", std::path::absolute(path).as_deref().unwrap_or(path).display())
    }

    fn entry(&self, path: &Path) -> io::Result<Option<Entry>> {
        let found = match fs::metadata(or_here(path)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            found => found?,
        };
        let path = path.to_owned();
        let modified_ns = found.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        Ok(Some(match found.file_type() {
            kind if kind.is_file() => Entry { path, kind: Kind::File, bytes: found.len(), modified_ns },
            kind if kind.is_dir() => Entry { path, kind: Kind::Folder, bytes: 0, modified_ns },
            _ => Entry { path, kind: Kind::Pipe, bytes: 0, modified_ns: 0 },
        }))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let not_text = |name| io::Error::new(io::ErrorKind::InvalidFilename, format!("the name {name:?} is not UTF-8"));
        let entry = |found: io::Result<fs::DirEntry>| {
            self.entry(&folder.join(found?.file_name().into_string().map_err(not_text)?))
        };
        fs::read_dir(or_here(folder))?.map(entry).filter_map(Result::transpose).collect()
    }

    fn open(&self, path: &Path, from: u64) -> io::Result<Box<dyn Read + Send>> {
        let mut file = File::open(path)?;
        if from > 0 {
            file.seek(SeekFrom::Start(from))?;
        }
        Ok(Box::new(file))
    }

    fn read(&self, path: &Path, choose: &dyn Fn(u64) -> Range<u64>) -> io::Result<(u64, Bytes)> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let Range { start, end } =
            Some(choose(size)).filter(|range| range.end <= size).ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        Ok((start, bytes.into()))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(LocalFile { file: BufWriter::new(File::create_new(path)?), unlisted: Some(path.to_owned()) }))
    }

    fn make_folder(&self, path: &Path, mode: u32) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(mode).create(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        sync_folder_of(to)
    }

    fn claim(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)?;
        self.remove(from)?;
        sync_folder_of(to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        unless_missing(fs::remove_file(path))
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        let aside = path.with_file_name(format!(".removed-{:016x}", rand::random::<u64>()));
        unless_missing(fs::rename(path, &aside).and_then(|()| fs::remove_dir_all(aside)))
    }
}

struct LocalFile {
    file: BufWriter<File>,
    /// Its path, until its name is durable.
    unlisted: Option<PathBuf>,
}

impl Write for LocalFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl NewFile for LocalFile {
    fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.file.get_ref().sync_data()?;
        self.unlisted.take().map_or(Ok(()), |path| sync_folder_of(&path))
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.sync()
    }
}
