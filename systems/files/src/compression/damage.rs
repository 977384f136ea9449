//! Tells a compressed file that ends too early from a damaged one. Each decoder has its own words for both.

use std::fmt;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Compression;

#[derive(Debug)]
struct BrokenOff(Compression);

impl fmt::Display for BrokenOff {
    fn fmt(&self, into: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(into, "its {} data breaks off, so it is still being written or was copied only in part", self.0)
    }
}

impl std::error::Error for BrokenOff {}

/// Whether a decoder has failed for want of more bytes.
pub fn is_broken_off(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<BrokenOff>())
}

/// Decodes a file, with errors that say what is wrong with it.
pub fn explaining<R: Read>(
    compression: Compression,
    file: R,
    decode: impl FnOnce(Packed<R>) -> io::Result<Box<dyn Read + Send>>,
) -> io::Result<Box<dyn Read + Send>> {
    let is_drained = Arc::new(AtomicBool::new(false));
    let decoder = decode(Packed { file, is_drained: is_drained.clone() })?;
    Ok(Box::new(Explaining { compression, decoder, is_drained }))
}

/// A file that notes when it is asked for more than it has.
pub struct Packed<R> {
    file: R,
    is_drained: Arc<AtomicBool>,
}

impl<R: Read> Read for Packed<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(into)?;
        self.is_drained.store(read == 0, Ordering::Relaxed);
        Ok(read)
    }
}

struct Explaining {
    compression: Compression,
    decoder: Box<dyn Read + Send>,
    is_drained: Arc<AtomicBool>,
}

impl Read for Explaining {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        use io::ErrorKind::{InvalidData, InvalidInput};
        self.decoder.read(into).map_err(|error| match error.kind() {
            _ if self.is_drained.load(Ordering::Relaxed) => io::Error::new(InvalidData, BrokenOff(self.compression)),
            InvalidData | InvalidInput => {
                io::Error::new(InvalidData, format!("its {} data is damaged: {error}", self.compression))
            }
            _ => error,
        })
    }
}

/// A file whose end is an error.
pub struct Unending<R>(pub R);

impl<R: Read> Read for Unending<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match self.0.read(into)? {
            0 if !into.is_empty() => Err(io::ErrorKind::InvalidData.into()),
            read => Ok(read),
        }
    }
}
