//! Cuts text at line feeds. A carriage return before one goes with it.

use std::io::{self, BufRead, BufReader, Read};

use grete_connector::system::Framing;
use grete_core::batch::Headers;
use grete_core::{Error, Result};

use super::framer::{BYTE_ORDER_MARK, CHUNK_BYTES, Framer, LONGEST_RECORD, Records, Text};
use super::unpack::look_ahead;

/// From this length on, a line of words is cut at its next space. No read is as long, so reads do not move the cuts.
const FRAGMENT_BYTES: usize = 2 * CHUNK_BYTES;

pub struct Lines {
    text: BufReader<Text>,
    framing: Framing,
    /// The start of a line whose end has not been read yet.
    unfinished: Vec<u8>,
    /// So much of that has no place to cut it.
    searched: usize,
    finished: u64,
}

impl Lines {
    /// Carriage returns end lines by themselves in JSON, and in text whose first line ends so.
    pub fn new(text: Text, framing: Framing) -> io::Result<Self> {
        let (has_returns, text) = match framing {
            Framing::Lines | Framing::Words => look_ahead(text, ends_with_return)?,
            _ => (framing.is_json(), text),
        };
        let text = if has_returns { Box::new(ReturnsAsFeeds { text, after_return: false }) } else { text };
        let text = BufReader::with_capacity(CHUNK_BYTES, text);
        Ok(Self { text, framing, unfinished: Vec::new(), searched: 0, finished: 0 })
    }
}

/// Whether the first line ends with a carriage return alone.
fn ends_with_return(head: &[u8]) -> Option<bool> {
    let end = &head[memchr::memchr2(b'\r', b'\n', head)?..];
    Some(*end.iter().find(|byte| **byte != b'\r')? != b'\n')
}

impl Framer for Lines {
    fn cut(&mut self, into: &mut Records) -> Result<bool> {
        let framing = self.framing;
        let mut push = |line: &[u8]| {
            if framing == Framing::ExactLines {
                return into.push(line, Headers::default());
            }
            // Files that were joined end to end have a mark each.
            let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
            if !(framing.is_json()
                && matches!(line.trim_ascii_start(), [] | [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..]))
            {
                into.push(line.strip_suffix(b"\r").unwrap_or(line), Headers::default());
            }
        };
        let text = self.text.fill_buf()?;
        let first_end = memchr::memchr(b'\n', text);
        self.unfinished.extend_from_slice(&text[..first_end.unwrap_or(text.len())]);
        while self.framing == Framing::Words && self.unfinished.len() > FRAGMENT_BYTES.max(self.searched) {
            let from = FRAGMENT_BYTES.max(self.searched);
            self.searched = self.unfinished.len();
            if let Some(space) = self.unfinished[from..].iter().position(u8::is_ascii_whitespace) {
                push(self.unfinished.drain(..from + space).as_slice());
                self.searched = 0;
            }
        }
        if self.unfinished.len() > LONGEST_RECORD {
            let line = self.finished + 1;
            return Err(Error::permanent(format!("line {line} is longer than {} MiB", LONGEST_RECORD >> 20))
                .remedy("check that it is text, with one record per line"));
        }
        if first_end.is_some() || text.is_empty() && !self.unfinished.is_empty() {
            push(&std::mem::take(&mut self.unfinished));
            self.searched = 0;
            self.finished += 1;
        }
        if let Some(first_end) = first_end {
            let rest = &text[first_end + 1..];
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', rest) {
                push(&rest[start..end]);
                self.finished += 1;
                start = end + 1;
            }
            self.unfinished.extend_from_slice(&rest[start..]);
        }
        let read = text.len();
        self.text.consume(read);
        Ok(read > 0)
    }
}

/// Makes a line feed of each carriage return, and of each that a line feed follows.
struct ReturnsAsFeeds {
    text: Text,
    after_return: bool,
}

impl Read for ReturnsAsFeeds {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.text.read(into)?;
            if read == 0 || !self.after_return && memchr::memchr(b'\r', &into[..read]).is_none() {
                return Ok(read);
            }
            let mut kept = 0;
            for index in 0..read {
                let byte = into[index];
                into[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!(self.after_return && byte == b'\n'));
                self.after_return = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}
