//! Whole files, for savepoints, and where in a file a split lies.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use grete_connector::system::{Folders, WholeFile};
use grete_core::{Error, Result, Split};

use crate::Files;
use crate::file_system::{NewFile, failed};

impl Folders for Files {
    fn create_folder(&self, path: &Path) -> Result<()> {
        self.disk.make_folder(path, 0o700).map_err(|error| failed("create", path, error))?;
        match self.disk.list(path).map_err(|error| failed("list", path, error))?.is_empty() {
            true => Ok(()),
            false => Err(Error::config(format!("{} is not empty", path.display())).remedy("name a new folder")),
        }
    }

    fn create_file(&self, path: &Path) -> Result<Box<dyn WholeFile>> {
        Ok(Box::new(Whole(self.disk.create(path).map_err(|error| failed("create", path, error))?)))
    }

    fn open_file(&self, path: &Path) -> Result<Option<Box<dyn Read>>> {
        match self.disk.open(path, 0) {
            Ok(file) => Ok(Some(file)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed("read", path, error)),
        }
    }

    fn bytes_of(&self, split: &Split) -> Option<Range<u64>> {
        Some(self.catalog.only_piece(split)?.bytes)
    }
}

struct Whole(Box<dyn NewFile>);

impl io::Write for Whole {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl WholeFile for Whole {
    fn close(self: Box<Self>) -> io::Result<()> {
        self.0.finish()
    }
}
