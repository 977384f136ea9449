//! Records that wait for their files, by folder. Beyond some memory they wait on the local disk, however many folders
//! there are. Nothing here need outlive a crash, because the log still has them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

const MEMORY_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Spool {
    folders: HashMap<String, Folder>,
    /// It has no name, so a crash leaves nothing.
    file: Option<File>,
    spilled: u64,
    in_memory: usize,
    largest: u64,
}

#[derive(Default)]
pub struct Folder {
    pub bytes: u64,
    on_disk: Vec<Range<u64>>,
    newest: Vec<u8>,
}

impl Spool {
    pub fn folders(&self) -> &HashMap<String, Folder> {
        &self.folders
    }

    /// The size of the largest folder.
    pub fn largest(&self) -> u64 {
        self.largest
    }

    pub fn spilled(&self) -> u64 {
        self.spilled
    }

    pub fn push(&mut self, folder: &str, record: &[u8]) {
        let folder = match self.folders.get_mut(folder) {
            Some(folder) => folder,
            None => self.folders.entry(folder.to_owned()).or_default(),
        };
        folder.newest.extend_from_slice(record);
        folder.bytes += record.len() as u64;
        self.in_memory += record.len();
        self.largest = self.largest.max(folder.bytes);
    }

    pub fn make_room(&mut self) -> io::Result<()> {
        if self.in_memory < MEMORY_BYTES {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(scratch_folder())?),
        };
        for folder in self.folders.values_mut().filter(|folder| !folder.newest.is_empty()) {
            let bytes = std::mem::take(&mut folder.newest);
            file.write_all(&bytes)?;
            folder.on_disk.push(self.spilled..self.spilled + bytes.len() as u64);
            self.spilled += bytes.len() as u64;
        }
        self.in_memory = 0;
        Ok(())
    }

    /// A folder's records in order, in pieces.
    pub fn read(&self, folder: &Folder) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        let read = |range: &Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            let file = self.file.as_ref().expect("what was spilled has a file");
            file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
        };
        folder.on_disk.iter().map(read).chain((!folder.newest.is_empty()).then(|| Ok(folder.newest.clone())))
    }
}

/// On YARN, one of the node's data disks.
fn scratch_folder() -> PathBuf {
    let of_yarn = std::env::var("LOCAL_DIRS").ok().and_then(|all| all.split(',').next().map(PathBuf::from));
    of_yarn.unwrap_or_else(std::env::temp_dir)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_folders_keep_their_order_in_bounded_memory() {
        let mut spool = Spool::default();
        for round in 0..30 {
            (0..1000).for_each(|folder| spool.push(&folder.to_string(), &[round; 1000]));
            spool.make_room().unwrap();
            assert!(spool.folders.values().map(|folder| folder.newest.capacity()).sum::<usize>() <= 2 * MEMORY_BYTES);
        }
        let read: Vec<_> = spool.read(&spool.folders["7"]).flat_map(Result::unwrap).collect();
        assert!(read == Vec::from_iter((0..30).flat_map(|round| [round; 1000])));
    }
}
