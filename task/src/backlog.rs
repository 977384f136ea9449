//! Finished batches that wait for their writers. One callback may send more than fits in memory, and cannot wait.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use grete_core::batch::OutBatch;
use grete_core::{Result, ResultExt};

/// Beyond this, batches wait on disk.
const MEMORY_BYTES: usize = 16 << 20;

/// A queue of batches, each with a `T`.
#[derive(Default)]
pub struct Backlog<T> {
    queue: VecDeque<(T, Waiting)>,
    bytes_in_memory: usize,
    /// Where its file is made. Without one, all stays in memory.
    folder: Option<Rc<Path>>,
    /// The file, which has no name, and its length.
    file: Option<(File, u64)>,
}

enum Waiting {
    InMemory(OutBatch),
    OnDisk { at: u64, bytes: usize },
}

impl<T> Backlog<T> {
    pub fn new(folder: Option<Rc<Path>>) -> Self {
        Self { queue: VecDeque::new(), bytes_in_memory: 0, folder, file: None }
    }

    pub fn folder(&self) -> Option<Rc<Path>> {
        self.folder.clone()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn push(&mut self, tag: T, batch: OutBatch) {
        if self.bytes_in_memory >= MEMORY_BYTES
            // A disk that fails leaves the batch in memory, which may do.
            && let Ok(Some(at)) = self.write(batch.as_ref())
        {
            return self.queue.push_back((tag, Waiting::OnDisk { at, bytes: batch.as_ref().len() }));
        }
        self.push_in_memory(tag, batch);
    }

    /// For a batch that is about to be taken.
    pub fn push_in_memory(&mut self, tag: T, batch: OutBatch) {
        self.bytes_in_memory += batch.as_ref().len();
        self.queue.push_back((tag, Waiting::InMemory(batch)));
    }

    #[cold]
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<Option<u64>> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let (file, length) = match &mut self.file {
            Some(open) => open,
            None => {
                std::fs::create_dir_all(folder)?;
                self.file.insert((tempfile::tempfile_in(folder)?, 0))
            }
        };
        file.write_all_at(bytes, *length)?;
        Ok(Some(std::mem::replace(length, *length + bytes.len() as u64)))
    }

    /// Takes the oldest.
    pub fn pop(&mut self) -> Result<Option<(T, OutBatch)>> {
        let Some((tag, waiting)) = self.queue.pop_front() else {
            self.file = None;
            return Ok(None);
        };
        let batch = match waiting {
            Waiting::InMemory(batch) => {
                self.bytes_in_memory -= batch.as_ref().len();
                batch
            }
            Waiting::OnDisk { at, bytes } => {
                let (file, _) = self.file.as_ref().expect("the file stays while anything waits");
                let mut buffer = vec![0; bytes];
                file.read_exact_at(&mut buffer, at).context(|| "cannot read back output that waited on disk")?;
                OutBatch::from_bytes(buffer)?
            }
        };
        Ok(Some((tag, batch)))
    }
}
