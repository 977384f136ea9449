//! Reads a part of a file in large pieces, since each may be a call to a server.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};

const PIECE_BYTES: u64 = 1 << 20;

/// Gives exactly these bytes of a file.
pub type Fetch = Arc<dyn Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync>;

#[derive(Clone)]
pub struct Window {
    fetch: Fetch,
    end: u64,
    /// The last piece, and where it starts.
    piece: Arc<Mutex<(u64, Bytes)>>,
    /// Where it is read next.
    position: u64,
}

impl Window {
    pub fn new(fetch: &Fetch, end: u64) -> Self {
        Self { fetch: fetch.clone(), end, piece: Arc::default(), position: 0 }
    }

    /// At least so many bytes.
    fn at(&self, start: u64, least: u64) -> io::Result<Bytes> {
        let end = start.checked_add(least).filter(|end| *end <= self.end).ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut piece = self.piece.lock().unwrap_or_else(PoisonError::into_inner);
        if start < piece.0 || end > piece.0 + piece.1.len() as u64 {
            *piece = (start, (self.fetch)(start..(start + PIECE_BYTES).clamp(end, self.end))?);
        }
        Ok(piece.1.slice((start - piece.0) as usize..))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.end
    }
}

impl ChunkReader for Window {
    type T = Self;

    fn get_read(&self, start: u64) -> Result<Self> {
        Ok(Self { position: start, ..self.clone() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.at(start, length as u64)?.slice(..length))
    }
}

impl Read for Window {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = if self.position < self.end { self.at(self.position, 1)?.as_ref().read(into)? } else { 0 };
        self.position += read as u64;
        Ok(read)
    }
}
