//! From a file's bytes to its text: undoes compression, and refuses what is no text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use grete_core::{Error, Result};

use super::framer::Text;
use crate::compression::Compression;

/// So much of a file's start tells what it is.
pub const HEAD_BYTES: usize = 8 << 10;

const AS_CSV: &str = "save the table as CSV";
const AS_TEXT: &str = "write its records out as lines of text, JSON or CSV";
const AS_UTF8: &str = "if it is text, save it as UTF-8";

/// Where each binary format has its mark, what it is called, and what to do with it. The first that fits counts.
const BINARY: [(usize, &[u8], &str, &str); 14] = [
    (30, b"[Content_Types].xml", "an Excel or Word document", AS_CSV),
    (30, b"mimetypeapplication/vnd.oasis", "an OpenDocument file", AS_CSV),
    (0, b"PK\x03\x04", "a zip archive", "unpack it with `unzip`; if it is a workbook, save the table as CSV"),
    (0, b"PK\x05\x06", "an empty zip archive", "take it out of the input"),
    (257, b"ustar", "a tar archive", "unpack it with `tar -xf`, and read the files that it holds"),
    (0, b"7z\xbc\xaf", "a 7z archive", "unpack it with `7z x`, and read the files that it holds"),
    (0, b"SEQ", "a SequenceFile", "turn it into lines with `hadoop fs -text`"),
    (0, b"PAR1", "a Parquet file", "read it as a file of its own, neither piped nor compressed"),
    (0, b"ORC", "an ORC file", AS_TEXT),
    (0, b"Obj\x01", "an Avro file", AS_TEXT),
    (0, b"\x89LZO", "compressed with LZO", "unpack it with `lzop -d`"),
    (0, b"\xd0\xcf\x11\xe0", "an Excel or Word document", AS_CSV),
    (0, b"SQLite format 3", "an SQLite database", AS_TEXT),
    (0, b"\xff\xfe\0\0", "text in UTF-32", AS_UTF8),
];

/// Whether a file of this name that starts like this is neither compressed nor in UTF-16.
pub fn is_plain(name: &str, head: &[u8]) -> bool {
    Compression::of_file(name, head).is_none() && !is_utf16(head)
}

fn is_utf16(head: &[u8]) -> bool {
    matches!(head, [0xfe, 0xff, ..] | [0xff, 0xfe, ..]) && !head.starts_with(b"\xff\xfe\0\0")
}

/// Undoes a file's compression, if it has any.
pub fn decompressed(name: &str, file: Text) -> Result<Text> {
    let mut file = BufReader::with_capacity(HEAD_BYTES, file);
    Ok(match Compression::of_file(name, file.fill_buf()?) {
        Some(compression) => compression.decoder(file)?,
        None => Box::new(file),
    })
}

/// Drops the byte order mark of a file that is not compressed. UTF-16 becomes UTF-8.
pub fn text_of(plain: Text) -> Result<Text> {
    let mut plain = BufReader::with_capacity(HEAD_BYTES, plain);
    let head = plain.fill_buf()?;
    if let Some((what, remedy)) = binary_format(head).filter(|_| !is_utf16(head)) {
        return Err(Error::permanent(format!("it is {what}, and not text in UTF-8")).remedy(remedy));
    }
    // The decoder would hold back a pipe's first line until it has three bytes.
    Ok(match head {
        [0xef | 0xfe | 0xff, ..] => {
            Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain))
        }
        _ => Box::new(plain),
    })
}

/// A line of text may begin with a format's mark, and may hold a stray zero.
fn binary_format(head: &[u8]) -> Option<(&'static str, &'static str)> {
    let found = BINARY.iter().find(|(at, mark, ..)| head.get(*at..).is_some_and(|rest| rest.starts_with(mark)));
    if let Some((.., what, remedy)) = found.filter(|_| head.iter().any(|byte| *byte < b'\t')) {
        return Some((what, remedy));
    }
    let zeros = memchr::memchr_iter(0, head).count();
    let is_garbled = || str::from_utf8(head).is_err_and(|error| error.error_len().is_some());
    (zeros > 0 && (zeros > 2 && zeros * 5 > head.len() || is_garbled()))
        .then_some(("binary data, or UTF-16 without a byte order mark", AS_UTF8))
}

/// Reads until the text's start answers a question, and gives the whole text back. No answer counts as no.
pub fn look_ahead(mut text: Text, question: impl Fn(&[u8]) -> Option<bool>) -> io::Result<(bool, Text)> {
    let mut head = vec![0; HEAD_BYTES];
    let mut filled = 0;
    let answer = loop {
        let read = text.read(&mut head[filled..])?;
        filled += read;
        match question(&head[..filled]) {
            None if read > 0 && filled < head.len() => {}
            answer => break answer.unwrap_or(false),
        }
    };
    head.truncate(filled);
    Ok((answer, Box::new(io::Cursor::new(head).chain(text))))
}
