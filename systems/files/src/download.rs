//! Copies a file or a folder from HDFS to this host.

use std::path::Path;
use std::{fs, io};

use grete_connector::system::Patience;
use grete_core::Result;

use crate::file_system::hdfs::{self, Hdfs};
use crate::file_system::{Entry, FileSystem, Kind, failed};

/// Copies what an `hdfs:` or `viewfs:` URL names to a new local path. It blocks, and gives false for any other URL.
pub fn download(url: &str, to: &Path) -> Result<bool> {
    let Some((root, path)) = hdfs::split_url(url)? else { return Ok(false) };
    let disk = Hdfs::new(&root, Patience::Endless)?;
    let path = Path::new(path);
    let copied = disk.entry(path).and_then(|found| copy(&disk, &found.ok_or(io::ErrorKind::NotFound)?, to));
    copied.map(|()| true).map_err(|error| failed("copy", path, error))
}

fn copy(disk: &dyn FileSystem, from: &Entry, to: &Path) -> io::Result<()> {
    if from.kind == Kind::Folder {
        fs::create_dir(to)?;
        return disk.list(&from.path)?.iter().try_for_each(|inner| copy(disk, inner, &to.join(inner.name())));
    }
    io::copy(&mut disk.open(&from.path, 0)?, &mut fs::File::create_new(to)?).map(drop)
}
