//! A system's files themselves, as savepoints and Streaming programs need them. Calls block.

use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;

use grete_core::{Result, Split};

/// A system's files, by path.
pub trait Folders {
    /// Creates a folder that only its owner can read. One that exists must be empty.
    fn create_folder(&self, path: &Path) -> Result<()>;

    /// Creates a file that must not exist yet.
    fn create_file(&self, path: &Path) -> Result<Box<dyn WholeFile>>;

    /// Opens a file, or gives `None` if there is none.
    fn open_file(&self, path: &Path) -> Result<Option<Box<dyn Read>>>;

    /// The bytes of [a partition's file](crate::system::Source::file_of) in which its lines start.
    fn bytes_of(&self, split: &Split) -> Option<Range<u64>>;
}

/// A file that is being written.
pub trait WholeFile: Write {
    /// Makes all of it durable.
    fn close(self: Box<Self>) -> std::io::Result<()>;
}
