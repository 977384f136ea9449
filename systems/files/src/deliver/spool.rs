//! Records that wait for their files, by folder. Beyond some memory they wait on the local disk, however many folders
//! there are. Nothing here need outlive a crash, because the log still has them.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use foldhash::HashMap;

const MEMORY_BYTES: usize = 8 << 20;
/// The busiest folder's records are taken in pieces of at least this size.
const PIECE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Spool {
    folders: Vec<Folder>,
    places: HashMap<String, usize>,
    /// The place of the folder that records go to.
    current: usize,
    /// The place of the first folder to fill half of the memory by itself. Its records are taken out as they come.
    busiest: Option<usize>,
    /// It has no name, so a crash leaves nothing.
    file: Option<File>,
    spilled: u64,
    in_memory: usize,
    largest: u64,
}

#[derive(Default)]
pub struct Folder {
    pub name: String,
    pub bytes: u64,
    on_disk: Vec<Range<u64>>,
    newest: Vec<u8>,
}

impl Spool {
    pub fn folders(&self) -> &[Folder] {
        &self.folders
    }

    /// The size of the largest folder.
    pub fn largest(&self) -> u64 {
        self.largest
    }

    pub fn spilled(&self) -> u64 {
        self.spilled
    }

    /// Has records go to a folder, if it has any yet.
    #[inline]
    pub fn turn_to(&mut self, name: &str) -> bool {
        // The C library is slow to compare empty strings, whose addresses lie in no page.
        let is_it = |folder: &Folder| if name.is_empty() { folder.name.is_empty() } else { folder.name == name };
        self.folders.get(self.current).is_some_and(is_it)
            || self.places.get(name).map(|place| self.current = *place).is_some()
    }

    /// Has records go to a new folder.
    pub fn begin(&mut self, name: &str) {
        self.current = self.folders.len();
        self.places.insert(name.to_owned(), self.current);
        self.folders.push(Folder { name: name.to_owned(), ..Folder::default() });
    }

    #[inline]
    pub fn push(&mut self, record: &[u8]) {
        let folder = &mut self.folders[self.current];
        folder.newest.extend_from_slice(record);
        folder.bytes += record.len() as u64;
        self.in_memory += record.len();
        self.largest = self.largest.max(folder.bytes);
    }

    pub fn busiest(&self) -> Option<usize> {
        self.busiest
    }

    /// The place of the busiest folder and its records, once they are worth writing.
    pub fn take_busiest(&mut self) -> Option<(usize, Vec<u8>)> {
        let folder = self.folders.get(self.current)?;
        if folder.on_disk.is_empty() && folder.newest.len() >= MEMORY_BYTES / 2 {
            self.busiest.get_or_insert(self.current);
        }
        let place = self.busiest.filter(|place| self.folders[*place].newest.len() >= PIECE_BYTES)?;
        let records = std::mem::take(&mut self.folders[place].newest);
        self.in_memory -= records.len();
        Some((place, records))
    }

    /// Takes back the memory in which they were.
    pub fn give_back(&mut self, room: Vec<u8>) {
        self.folders[self.busiest.expect("its records were taken")].newest = room;
    }

    pub fn make_room(&mut self) -> io::Result<()> {
        if self.in_memory < MEMORY_BYTES {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(scratch_folder())?),
        };
        for (place, folder) in self.folders.iter_mut().enumerate().filter(|(place, _)| Some(*place) != self.busiest) {
            let bytes = folder.newest.len() as u64;
            file.write_all(&folder.newest)?;
            folder.on_disk.extend((bytes > 0).then_some(self.spilled..self.spilled + bytes));
            self.spilled += bytes;
            folder.newest.clear();
            // The folder at hand will most likely need its memory again.
            if place != self.current {
                folder.newest.shrink_to_fit();
            }
        }
        self.in_memory = self.busiest.map_or(0, |place| self.folders[place].newest.len());
        Ok(())
    }

    /// A folder's records in order, in pieces.
    pub fn read<'a>(&'a self, folder: &'a Folder) -> impl Iterator<Item = io::Result<Cow<'a, [u8]>>> {
        let read = |range: &Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            let file = self.file.as_ref().expect("what was spilled has a file");
            file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())
        };
        folder.on_disk.iter().map(read).chain((!folder.newest.is_empty()).then(|| Ok(Cow::from(&folder.newest))))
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
            for name in (0..1000).map(|folder| folder.to_string()) {
                if !spool.turn_to(&name) {
                    spool.begin(&name);
                }
                spool.push(&[round; 1000]);
            }
            spool.make_room().unwrap();
            assert!(spool.folders.iter().map(|folder| folder.newest.capacity()).sum::<usize>() <= 2 * MEMORY_BYTES);
        }
        let read: Vec<_> = spool.read(&spool.folders[7]).flat_map(|piece| piece.unwrap().into_owned()).collect();
        assert!(read == Vec::from_iter((0..30).flat_map(|round| [round; 1000])));
    }
}
