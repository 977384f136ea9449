//! Cuts a file's text at line ends, so that its splits together have each line once.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use grete_connector::system::Framing;

use super::framer::Text;
use super::json_document::is_document;
use super::unpack::{HEAD_BYTES, is_plain};
use crate::file_system::FileSystem;

/// The lines that start within some bytes.
///
/// A line feed may end no record in CSV, in a JSON document, in UTF-16 or in what is compressed. There the first split has everything.
pub fn open(disk: &dyn FileSystem, path: &Path, bytes: Range<u64>, framing: Framing) -> io::Result<Text> {
    let (_, head) = disk.read(path, &|size| 0..size.min(HEAD_BYTES as u64))?;
    let is_json_document = framing == Framing::JsonLines && is_document(&head) == Some(true);
    if framing == Framing::CsvRows || is_json_document || !is_plain(&path.to_string_lossy(), &head) {
        return if bytes.start == 0 { disk.open(path, 0) } else { Ok(Box::new(io::empty())) };
    }
    // A line starts at a byte if the one before it is a line feed.
    let mut at = bytes.start.saturating_sub(1);
    let mut text = BufReader::new(disk.open(path, at)?);
    if bytes.start > 0 {
        at += text.by_ref().take(bytes.end - at).skip_until(b'\n')? as u64;
    }
    Ok(Box::new(UpToLineEnd { text, owed: bytes.end - at, within_line: false }))
}

/// Gives so many bytes, and then the rest of the line that they end in.
struct UpToLineEnd {
    text: BufReader<Text>,
    owed: u64,
    within_line: bool,
}

impl Read for UpToLineEnd {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let mut read = 0;
        if self.owed > 0 {
            read = self.text.by_ref().take(self.owed).read(into)?;
            self.owed -= read as u64;
        } else if self.within_line {
            read = self.text.read(into)?;
            read = memchr::memchr(b'\n', &into[..read]).map_or(read, |end| end + 1);
        }
        self.within_line = into[..read].last().map_or(self.within_line, |last| *last != b'\n');
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::file_system::LocalDisk;

    proptest! {
        #[test]
        fn splits_have_whole_lines_and_each_once(text in "[ab\r\n]{1,60}", size in 1..20u64) {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &text).unwrap();
            let (mut joined, end) = (String::new(), text.len() as u64);
            for start in (0..end).step_by(size as usize) {
                let split = open(&LocalDisk, file.path(), start..end.min(start + size), Framing::Lines).unwrap();
                joined += &io::read_to_string(split).unwrap();
                prop_assert!(joined.ends_with('\n') || joined == text);
            }
            prop_assert_eq!(joined, text);
        }
    }
}
