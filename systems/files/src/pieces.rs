//! Makes partitions of files: cuts large ones up, puts many small ones together, and keeps the numbers once given.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use crate::file_system::Entry;
use crate::hash::{hash, shortened};
use crate::{Compression, listing};

/// Each partition costs a task, so beyond so many, small files share one.
const MOST_ALONE: usize = 64;
const FINGERPRINT_BYTES: usize = 6;
const FINGERPRINT_LETTERS: usize = FINGERPRINT_BYTES / 3 * 4;

/// The lines of a file that start within some bytes.
#[derive(Clone)]
pub struct Piece {
    pub file: Entry,
    pub bytes: Range<u64>,
}

impl Piece {
    pub fn is_whole(&self) -> bool {
        self.bytes == (0..self.file.bytes)
    }

    pub fn identity(&self) -> String {
        let file = listing::identity(std::slice::from_ref(&self.file));
        if self.is_whole() { file } else { format!("{file}:{:?}", self.bytes) }
    }

    /// It stays the same while the file grows, unless that cuts it differently.
    fn fingerprint(&self) -> String {
        let end = Some(self.bytes.end).filter(|end| *end < self.file.bytes);
        let hash =
            hash(format!("{}\0{}\0{}", self.bytes.start, end.unwrap_or(0), self.file.path.display()).into_bytes());
        BASE64_STANDARD_NO_PAD.encode(&shortened(hash, FINGERPRINT_BYTES).to_le_bytes()[..FINGERPRINT_BYTES])
    }
}

/// A stream's partitions.
#[derive(Default)]
pub struct Partitions {
    /// By partition, its pieces, unless one of them is no longer there.
    pub pieces: Vec<Option<Vec<Piece>>>,
    /// By partition, the fingerprints of its pieces, with commas between the partitions.
    pub listing: String,
}

impl Partitions {
    /// The partitions of an earlier listing, followed by new ones for the other files.
    ///
    /// A `size` says that the order of lines does not matter, and about how large a partition may be.
    pub fn new(files: &[Entry], size: Option<NonZeroU64>, earlier: &str) -> Self {
        let mut unplaced = Vec::from_iter(files.iter().flat_map(|file| cut(file, size)).map(Some));
        let places: HashMap<String, usize> = unplaced.iter().flatten().map(Piece::fingerprint).zip(0..).collect();
        let mut listing = Vec::from_iter(earlier.split_terminator(',').map(String::from));
        let mut take = |fingerprint: &[u8]| unplaced[*places.get(str::from_utf8(fingerprint).ok()?)?].take();
        let mut pieces = Vec::new();
        for partition in &listing {
            // All are taken even if one is missing, or the others would count as new.
            let found = Vec::from_iter(partition.as_bytes().chunks(FINGERPRINT_LETTERS).map(&mut take));
            pieces.push(found.into_iter().collect());
        }
        for partition in gather(unplaced.into_iter().flatten().collect(), size) {
            listing.push(partition.iter().map(Piece::fingerprint).collect());
            pieces.push(Some(partition));
        }
        Self { pieces, listing: listing.join(",") }
    }
}

/// The last piece takes in a rest of up to a tenth.
fn cut(file: &Entry, size: Option<NonZeroU64>) -> impl Iterator<Item = Piece> {
    let size = size.filter(|_| Compression::of_name(file.name()).is_none()).map_or(u64::MAX, u64::from);
    let count = file.bytes.saturating_sub(size / 10).div_ceil(size).max(1);
    (0..count).map(move |index| Piece {
        file: file.clone(),
        bytes: index * size..if index + 1 == count { file.bytes } else { (index + 1) * size },
    })
}

fn gather(pieces: Vec<Piece>, size: Option<NonZeroU64>) -> Vec<Vec<Piece>> {
    let most_pieces = pieces.len().div_ceil(MOST_ALONE);
    let mut partitions: Vec<Vec<Piece>> = Vec::new();
    let mut bytes = 0;
    for piece in pieces {
        let length = piece.bytes.end - piece.bytes.start;
        bytes += length;
        match partitions.last_mut() {
            Some(last) if last.len() < most_pieces && size.is_some_and(|size| bytes <= size.get()) => last.push(piece),
            _ => {
                bytes = length;
                partitions.push(vec![piece]);
            }
        }
    }
    partitions
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::file_system::Kind;

    fn identities(partitions: &Partitions) -> Vec<Vec<String>> {
        partitions.pieces.iter().map(|pieces| pieces.iter().flatten().map(Piece::identity).collect()).collect()
    }

    proptest! {
        #[test]
        fn files_that_come_later_move_no_partition(files in prop::collection::vec((0..300u64, any::<bool>()), 0..300), size in 0..200u64) {
            let entry = |(name, (bytes, _)): (usize, &(u64, bool))| {
                Entry { path: name.to_string().into(), kind: Kind::File, bytes: *bytes, modified_ns: 0 }
            };
            let all = Vec::from_iter(files.iter().enumerate().map(entry));
            let old = Vec::from_iter(files.iter().enumerate().filter(|(_, (_, is_old))| *is_old).map(entry));
            let size = NonZeroU64::new(size / 50 * 50);
            let first = Partitions::new(&old, size, "");
            let later = Partitions::new(&all, size, &first.listing);
            prop_assert!(identities(&later).starts_with(&identities(&first)));
            prop_assert_eq!(identities(&Partitions::new(&all, size, &later.listing)), identities(&later));
            let mut read = identities(&later).concat();
            read.sort();
            let mut expected = Vec::from_iter(all.iter().flat_map(|file| cut(file, size)).map(|piece| piece.identity()));
            expected.sort();
            prop_assert_eq!(read, expected);
        }
    }
}
