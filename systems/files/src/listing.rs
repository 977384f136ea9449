//! Turns a path, folder or glob into its files, in an order that every container agrees on.

use std::path::{Path, PathBuf};

use grete_model::{Error, Result};

use crate::file_system::{Entry, FileSystem, Kind, failed};

/// Deeper than any real tree, and met soon in a loop of symbolic links.
const DEEPEST: usize = 32;

/// As in Hadoop, these are no data: `_SUCCESS`, and files that are still being written.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

/// The files of a stream, by path. A path that exists is never taken for a glob.
pub fn files(disk: &dyn FileSystem, stream: &str) -> Result<Vec<Entry>> {
    let mut files = Vec::new();
    let path = Path::new(stream);
    match entry(disk, path)? {
        Some(found) if found.kind != Kind::Folder => files.push(found),
        Some(_) => {
            collect(disk, path, 0, &mut files)?;
            if files.is_empty() {
                return Err(Error::config(format!("the folder {stream} holds no files"))
                    .remedy("check the path; names that start with a dot or an underscore do not count"));
            }
        }
        None => expand(disk, path)?.iter().try_for_each(|path| collect(disk, path, 0, &mut files))?,
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// Changes when a file is added, removed, renamed or written to. It is 64-bit FNV-1a, because it is stored.
pub fn identity(files: &[Entry]) -> String {
    let facts = files.iter().map(|file| format!("{}\0{}\0{}\0", file.path.display(), file.bytes, file.modified_ns));
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    format!("{:016x}", facts.flat_map(String::into_bytes).fold(0xcbf2_9ce4_8422_2325, mix))
}

fn entry(disk: &dyn FileSystem, path: &Path) -> Result<Option<Entry>> {
    disk.entry(path).map_err(|error| failed("read", path, error))
}

fn names(disk: &dyn FileSystem, folder: &Path) -> Result<Vec<String>> {
    disk.list(folder).map_err(|error| failed("list", folder, error))
}

fn collect(disk: &dyn FileSystem, path: &Path, depth: usize, files: &mut Vec<Entry>) -> Result<()> {
    match entry(disk, path)? {
        Some(file @ Entry { kind: Kind::File, .. }) => files.push(file),
        Some(Entry { kind: Kind::Folder, .. }) if depth == DEEPEST => {
            return Err(Error::config(format!("{} is more than {DEEPEST} folders deep", path.display()))
                .remedy("look for a symbolic link to a folder above it"));
        }
        Some(Entry { kind: Kind::Folder, .. }) => {
            for name in names(disk, path)?.iter().filter(|name| !is_hidden(name)) {
                collect(disk, &path.join(name), depth + 1, files)?;
            }
        }
        Some(Entry { kind: Kind::Pipe, .. }) | None => {}
    }
    Ok(())
}

/// The paths that a glob stands for. Each wildcard stays within one name.
fn expand(disk: &dyn FileSystem, glob: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::new()];
    for part in glob.iter().map(|part| part.to_string_lossy()) {
        if !part.contains(['*', '?', '[']) {
            paths.iter_mut().for_each(|path| path.push(&*part));
            continue;
        }
        let refuse = |why: &str| {
            Error::config(format!("{} is no file, and no valid glob: {why}", glob.display()))
                .remedy("use *, ? and [a-z] within a name; a folder is read with all that is below it")
        };
        if part == "**" {
            return Err(refuse("** is not supported"));
        }
        let pattern = glob::Pattern::new(&part).map_err(|error| refuse(error.msg))?;
        let wanted = |name: &String| pattern.matches(name) && (is_hidden(&part) || !is_hidden(name));
        for folder in std::mem::take(&mut paths) {
            if folder.as_os_str().is_empty() || entry(disk, &folder)?.is_some_and(|found| found.kind == Kind::Folder) {
                paths.extend(names(disk, &folder)?.into_iter().filter(wanted).map(|name| folder.join(name)));
            }
        }
    }
    Ok(paths)
}
