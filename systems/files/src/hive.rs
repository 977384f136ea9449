//! Folders that are named `COLUMN=VALUE`, as Hive writes them.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use grete_core::{Error, Result};

use crate::file_system::{FileSystem, Kind};
use crate::listing::is_hidden;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &str = "\"#%'*/:=?\\{[]^";
pub const LONGEST_NAME: usize = 255;

/// Adds a folder to a path. Empty text counts as null.
pub fn push_folder(path: &mut String, column: &str, value: Option<&str>) -> Result<()> {
    if !path.is_empty() {
        path.push('/');
    }
    let start = path.len();
    push_escaped(path, column)?;
    path.push('=');
    push_escaped(path, value.filter(|value| !value.is_empty()).unwrap_or(NULL))?;
    match path.len() - start {
        ..=LONGEST_NAME => Ok(()),
        _ => Err(Error::permanent(format!("its {column} is too long for the name of a folder"))),
    }
}

fn push_escaped(path: &mut String, text: &str) -> Result<()> {
    for letter in text.chars() {
        match letter.is_ascii_control() || ESCAPED.contains(letter) {
            true => write!(path, "%{:02X}", u32::from(letter))?,
            false => path.push(letter),
        }
    }
    Ok(())
}

/// The columns and values that a file's folders name. The innermost of a name counts.
pub fn columns_of(file: &Path) -> Vec<(String, Option<String>)> {
    let folders = file.parent().into_iter().flatten().filter_map(|name| column_and_value(name.to_str()?));
    let columns = folders.map(|(column, value)| (column, Some(value).filter(|value| value != NULL)));
    std::collections::BTreeMap::from_iter(columns).into_iter().collect()
}

/// What one folder's name says.
pub fn column_and_value(name: &str) -> Option<(String, String)> {
    let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    name.split_once('=').map(|(column, value)| (decoded(column), decoded(value)))
}

/// The columns that name the folders above one of a table's files, if it has a file.
pub fn layout(disk: &dyn FileSystem, mut folder: PathBuf) -> Option<Vec<String>> {
    let mut columns = Vec::new();
    loop {
        let entry = disk.list(&folder).ok()?.into_iter().find(|entry| !is_hidden(entry.name()))?;
        if entry.kind != Kind::Folder {
            return Some(columns);
        }
        columns.push(column_and_value(entry.name())?.0);
        folder = entry.path;
    }
}
