//! Turns a path, folder or glob into its files.

use std::fmt::Display;
use std::path::Path;

use grete_core::{Error, Result};

use crate::file_system::{Entry, FileSystem, Kind, failed};
use crate::hash::hash;

/// Deeper than any real tree, and met soon in a loop of symbolic links.
const DEEPEST: usize = 32;
const MOST_CHOICES: usize = 10_000;

/// As in Hadoop, these are no data: `_SUCCESS`, and files that are still being written.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

#[derive(Default)]
pub struct Found {
    /// By path.
    pub files: Vec<Entry>,
    /// The folders in which a new file would appear, as they were before they were listed.
    pub folders: Vec<Entry>,
}

/// The files of a stream. A path that exists is never taken for a glob.
pub fn find(disk: &dyn FileSystem, stream: &str) -> Result<Found> {
    let mut all = Found::default();
    match entry(disk, Path::new(stream))? {
        Some(found) if found.kind != Kind::Folder => all.files.push(found),
        Some(folder) => collect(disk, folder, 0, &mut all)?,
        None => {
            for glob in choices(stream)? {
                for found in expand(disk, Path::new(&glob), &mut all.folders)? {
                    collect(disk, found, 0, &mut all)?;
                }
            }
        }
    }
    all.files.sort_by(|a, b| a.path.cmp(&b.path));
    all.files.dedup_by(|a, b| a.path == b.path);
    Ok(all)
}

/// Changes when a file is added, removed, renamed or written to.
pub fn version(files: &[Entry]) -> u64 {
    let facts = |file: &Entry| format!("{}\0{}\0{}\0", file.path.display(), file.bytes, file.modified_ns);
    hash(files.iter().map(facts).flat_map(String::into_bytes))
}

/// Their [`version`], as it is stored.
pub fn identity(files: &[Entry]) -> String {
    format!("{:016x}", version(files))
}

fn entry(disk: &dyn FileSystem, path: &Path) -> Result<Option<Entry>> {
    disk.entry(path).map_err(|error| failed("read", path, error))
}

fn list(disk: &dyn FileSystem, folder: &Path) -> Result<Vec<Entry>> {
    disk.list(folder).map_err(|error| failed("list", folder, error))
}

fn collect(disk: &dyn FileSystem, found: Entry, depth: usize, all: &mut Found) -> Result<()> {
    match found.kind {
        Kind::File => all.files.push(found),
        Kind::Folder if depth == DEEPEST => {
            return Err(Error::config(format!("{} is more than {DEEPEST} folders deep", found.path.display()))
                .remedy("look for a symbolic link to a folder above it"));
        }
        Kind::Folder => {
            for inner in list(disk, &found.path)?.into_iter().filter(|inner| !is_hidden(inner.name())) {
                collect(disk, inner, depth + 1, all)?;
            }
            all.folders.push(found);
        }
        Kind::Pipe => {}
    }
    Ok(())
}

fn invalid(glob: impl Display, why: &str) -> Error {
    Error::config(format!("{glob} is no file, and no valid glob: {why}"))
        .remedy("use *, ?, [a-z] and {a,b}; a folder is read with all that is below it")
}

/// The globs that one with braces stands for.
fn choices(glob: &str) -> Result<Vec<String>> {
    let mut parts = glob.split('{');
    let mut globs = Vec::from_iter(parts.next().map(str::to_owned));
    for part in parts {
        let (choices, after) =
            part.split_once('}').ok_or_else(|| invalid(glob, "a brace is left open, or holds another"))?;
        globs = globs
            .iter()
            .flat_map(|start| choices.split(',').map(move |choice| format!("{start}{choice}{after}")))
            .collect();
        if globs.len() > MOST_CHOICES {
            return Err(invalid(glob, &format!("its braces give more than {MOST_CHOICES} choices")));
        }
    }
    Ok(globs)
}

/// What a glob stands for. Each wildcard stays within one name.
fn expand(disk: &dyn FileSystem, glob: &Path, listed: &mut Vec<Entry>) -> Result<Vec<Entry>> {
    let Some((folder, name)) = glob.parent().zip(glob.file_name()).filter(|_| is_glob(&glob.to_string_lossy())) else {
        let found = entry(disk, glob)?;
        // No folder's time tells when this appears.
        listed.extend(found.is_none().then(|| Entry {
            path: glob.to_owned(),
            kind: Kind::Folder,
            bytes: 0,
            modified_ns: 0,
        }));
        return Ok(Vec::from_iter(found));
    };
    let name = name.to_string_lossy();
    if name == "**" {
        return Err(invalid(glob.display(), "** is not supported"));
    }
    let pattern = glob::Pattern::new(&name).map_err(|error| invalid(glob.display(), error.msg))?;
    let wanted = |found: &Entry| pattern.matches(found.name()) && (is_hidden(&name) || !is_hidden(found.name()));
    let mut found = Vec::new();
    for folder in expand(disk, folder, listed)?.into_iter().filter(|folder| folder.kind == Kind::Folder) {
        found.extend(list(disk, &folder.path)?.into_iter().filter(wanted));
        listed.push(folder);
    }
    Ok(found)
}
