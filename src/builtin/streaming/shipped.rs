//! Puts the files that a job ships into a program's working folder. The config holds only where they are.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use grete_client::{RESOURCE_KIND, RESOURCE_PATH, ResourceKind};
use grete_core::{Config, Error, ErrorKind, Result, ResultExt};
use tempfile::TempDir;

/// Each key under this is a name in the working folder, and its value the id of one of the job's `yarn.resources`.
pub const FILES: &str = "streaming.file.";
/// A file up to this size is copied, so that it can be run and finds its neighbours. A larger one is linked.
const LARGEST_COPY: u64 = 16 << 20;

struct File {
    name: String,
    resource: String,
    /// A local path or a URL.
    origin: String,
    is_archive: bool,
}

pub struct Shipped {
    files: Vec<File>,
    /// Holds what had to be fetched or unpacked, with the place of each file.
    fetched: OnceLock<Result<(TempDir, Vec<PathBuf>)>>,
}

fn is_on_yarn() -> bool {
    std::env::var_os("CONTAINER_ID").is_some() && Path::new("__package").exists()
}

/// YARN removes a container's own folder, also after a kill.
fn private_folder() -> Result<TempDir> {
    let parent = if is_on_yarn() { std::env::current_dir()? } else { std::env::temp_dir() };
    Ok(tempfile::Builder::new().prefix("grete-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?)
}

impl Shipped {
    pub fn new(config: &Config) -> Result<Self> {
        let file = |(name, resource): (&str, &str)| {
            if name.contains('/') || ["", ".", ".."].contains(&name) {
                return Err(Error::config(format!("{name:?} is no plain name for a shipped file"))
                    .remedy("pass the file as PATH#NAME"));
            }
            Ok(File {
                name: name.into(),
                resource: resource.into(),
                origin: config.get(&RESOURCE_PATH.of(resource))?,
                is_archive: config.get(&RESOURCE_KIND.of(resource))? == ResourceKind::Archive,
            })
        };
        Ok(Self { files: config.under(FILES).map(file).collect::<Result<_>>()?, fetched: OnceLock::new() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.iter().any(|file| file.name == name)
    }

    /// A new folder with all the files in it, if there are any.
    pub fn working_folder(&self) -> Result<Option<TempDir>> {
        if self.files.is_empty() {
            return Ok(None);
        }
        let (_, places) = self.fetched.get_or_init(|| self.fetch()).as_ref().map_err(Error::clone)?;
        let folder = private_folder()?;
        for (file, place) in self.files.iter().zip(places) {
            let path = folder.path().join(&file.name);
            let put = || match fs::metadata(place)? {
                found if found.is_file() && found.len() <= LARGEST_COPY => {
                    fs::copy(place, &path)?;
                    fs::set_permissions(&path, Permissions::from_mode(0o700))
                }
                _ => symlink(place, &path),
            };
            put().context(|| format!("cannot ship {}", file.name))?;
        }
        Ok(Some(folder))
    }

    fn fetch(&self) -> Result<(TempDir, Vec<PathBuf>)> {
        let folder = private_folder()?;
        let fetch = |(number, file): (usize, &File)| {
            let place = file.fetch(&folder.path().join(number.to_string()));
            place.map_err(|error| error.with_kind(ErrorKind::Permanent).context(format!("cannot ship {}", file.name)))
        };
        let places = self.files.iter().enumerate().map(fetch).collect::<Result<_>>()?;
        Ok((folder, places))
    }
}

impl File {
    /// Where it is on this host. `spare` is a path that it may use.
    fn fetch(&self, spare: &Path) -> Result<PathBuf> {
        if is_on_yarn() {
            return Ok(std::path::absolute(&self.resource)?);
        }
        let download = spare.with_extension("download");
        let place = match grete_files::download(&self.origin, &download)? {
            true => download,
            false => std::path::absolute(grete_client::local_path(&self.origin))?,
        };
        if !self.is_archive {
            return Ok(place);
        }
        fs::create_dir(spare)?;
        let is_zip = [".zip", ".jar"].iter().any(|suffix| self.origin.to_lowercase().ends_with(suffix));
        let (tool, options) = if is_zip { ("unzip", "-qo") } else { ("tar", "-xf") };
        let done = Command::new(tool).arg(options).arg(place).current_dir(spare).output().context(|| tool)?;
        match done.status.success() {
            true => Ok(spare.to_owned()),
            false => Err(Error::permanent(format!("{tool}: {}", String::from_utf8_lossy(&done.stderr).trim()))),
        }
    }
}
