//! Cuts text at line feeds. A carriage return before one goes with it, and in JSON Lines ends a line by itself.

use std::io::{BufRead, BufReader};

use grete_core::batch::Headers;
use grete_core::{Error, Result};

use super::cursor::{CHUNK_BYTES, Framer, LONGEST_RECORD, Records, Text};

pub struct Lines {
    text: BufReader<Text>,
    skip_blank: bool,
    /// The start of a line whose end has not been read yet.
    unfinished: Vec<u8>,
    finished: u64,
}

impl Lines {
    pub fn new(text: Text, skip_blank: bool) -> Self {
        Self { text: BufReader::with_capacity(CHUNK_BYTES, text), skip_blank, unfinished: Vec::new(), finished: 0 }
    }
}

impl Framer for Lines {
    fn cut(&mut self, into: &mut Records) -> Result<bool> {
        let mut push = |line: &[u8]| {
            if !(self.skip_blank && line.trim_ascii_start().is_empty()) {
                into.push(line.strip_suffix(b"\r").unwrap_or(line), Headers::default());
            }
        };
        let (text, other_end) = (self.text.fill_buf()?, if self.skip_blank { b'\r' } else { b'\n' });
        if text.is_empty() {
            if !self.unfinished.is_empty() {
                push(&self.unfinished);
            }
            return Ok(false);
        }
        if self.unfinished.len() + memchr::memchr2(b'\n', other_end, text).unwrap_or(text.len()) > LONGEST_RECORD {
            return Err(Error::permanent(format!(
                "line {} is longer than {} MiB",
                self.finished + 1,
                LONGEST_RECORD >> 20
            ))
            .remedy("check that it is text, with one record per line"));
        }
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', other_end, text) {
            if self.unfinished.is_empty() {
                push(&text[start..end]);
            } else {
                self.unfinished.extend_from_slice(&text[..end]);
                push(&std::mem::take(&mut self.unfinished));
            }
            self.finished += u64::from(text[end] == b'\n');
            start = end + 1;
        }
        self.unfinished.extend_from_slice(&text[start..]);
        let read = text.len();
        self.text.consume(read);
        Ok(true)
    }
}
