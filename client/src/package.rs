//! Packages: `bin/`, `config/` and `lib/` in a gzipped tar, with no top folder.

use std::fs::File;
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use grete_core::{Error, Result, ResultExt};

const MASTER_SCRIPT: &str = "bin/run-am.sh";

/// A package that is being put together. Equal contents give equal bytes, so an unchanged one is uploaded once.
pub struct Package(tar::Builder<GzEncoder<Vec<u8>>>);

impl Default for Package {
    fn default() -> Self {
        Self(tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default())))
    }
}

impl Package {
    /// Adds a file.
    pub fn add(&mut self, path: impl AsRef<Path>, contents: &[u8], executable: bool) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(if executable { 0o755 } else { 0o644 });
        // Some versions of tar warn of a time of zero.
        header.set_mtime(1_000_000_000);
        Ok(self.0.append_data(&mut header, path, contents)?)
    }

    /// Adds the files under a folder, if there is one.
    pub fn add_folder(&mut self, path: &Path, folder: &Path) -> Result<()> {
        if !folder.is_dir() {
            return Ok(());
        }
        let mut names = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        names.sort();
        for name in names {
            let source = folder.join(&name);
            if source.is_dir() {
                self.add_folder(&path.join(name), &source)?;
            } else {
                self.add(path.join(name), &std::fs::read(&source).context(|| source.display().to_string())?, false)?;
            }
        }
        Ok(())
    }

    /// Writes the package, replacing any earlier one in a single step.
    pub fn save(self, path: &Path) -> Result<()> {
        let save = || -> Result<()> {
            let partial = path.with_extension("partial");
            std::fs::create_dir_all(path.with_file_name(""))?;
            std::fs::write(&partial, self.0.into_inner()?.finish()?)?;
            Ok(std::fs::rename(partial, path)?)
        };
        save().context(|| format!("cannot write {}", path.display()))
    }
}

/// Unpacks a package into a folder.
pub fn unpack(package: &Path, folder: &Path) -> Result<()> {
    check(package)?;
    open(package)?.unpack(folder).map_err(|cause| unreadable(package, &cause))
}

/// Refuses a file that is not a package.
pub(crate) fn check(package: &Path) -> Result<()> {
    let has_script = || -> Result<bool> {
        for entry in open(package)?.entries()? {
            let entry = entry.map_err(|cause| unreadable(package, &cause))?;
            if [Path::new(MASTER_SCRIPT), &Path::new(".").join(MASTER_SCRIPT)].contains(&&*entry.path()?) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    has_script()?.then_some(()).ok_or_else(|| unreadable(package, &format_args!("it holds no {MASTER_SCRIPT}")))
}

fn open(package: &Path) -> Result<tar::Archive<GzDecoder<File>>> {
    Ok(tar::Archive::new(GzDecoder::new(File::open(package).map_err(|cause| unreadable(package, &cause))?)))
}

fn unreadable(package: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::config(format!("cannot read the package {}: {cause}", package.display()))
        .remedy("build it with `grete package`, and name it with --package or yarn.package.path")
}
