//! Cuts a program's output into keys and values, and packs those into blocks.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use grete_core::{Error, Result};
use grete_task::codec::{Codec, Raw};

/// The size at which a block, or a part of a key's values, is closed.
pub const BLOCK_BYTES: usize = 64 << 10;
/// With the block that it ends, a line must fit one of Kafka's records.
const LONGEST_LINE: usize = 800 << 10;
/// What a key costs in memory beyond its bytes.
const KEY_OVERHEAD: usize = 96;

/// Where a line's key ends.
#[derive(Clone)]
pub struct Fields {
    pub separator: Vec<u8>,
    pub in_key: usize,
}

impl Fields {
    pub fn tab() -> Self {
        Self { separator: b"\t".into(), in_key: 1 }
    }

    /// A line with too few separators is all key.
    pub fn split<'a>(&self, line: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let end = match self.separator[..] {
            [byte] => memchr::memchr_iter(byte, line).nth(self.in_key - 1),
            _ => memchr::memmem::find_iter(line, &self.separator).nth(self.in_key - 1),
        };
        end.map_or((line, &[]), |end| (&line[..end], &line[end + self.separator.len()..]))
    }

    /// Hands over the key and value of each line.
    pub fn read(&self, output: impl Read, mut take: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let (mut output, mut line) = (BufReader::with_capacity(BLOCK_BYTES, output), Vec::new());
        while output.by_ref().take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line)? > 0 {
            if line.len() > LONGEST_LINE {
                return Err(Error::permanent(format!("it wrote a line of over {LONGEST_LINE} bytes"))
                    .remedy("have it write shorter lines"));
            }
            let text = line.strip_suffix(b"\n").unwrap_or(&line);
            let (key, value) = self.split(text.strip_suffix(b"\r").unwrap_or(text));
            take(key, value)?;
            line.clear();
        }
        Ok(())
    }
}

/// Writes a line for each of a key's values.
pub fn expand(key: &[u8], values: &[u8], into: &mut Vec<u8>) {
    for value in values.split_inclusive(|byte| *byte == b'\n') {
        into.extend_from_slice(key);
        into.push(b'\t');
        into.extend_from_slice(value);
    }
}

/// Values by key, each ended by a newline.
#[derive(Default)]
pub struct Groups {
    pub values: HashMap<Vec<u8>, Vec<u8>, foldhash::fast::RandomState>,
    /// The memory that they take, or that their lines would.
    pub bytes: usize,
}

impl Groups {
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        self.bytes += key.len() + value.len() + 2;
        let values = match self.values.get_mut(key) {
            Some(values) => values,
            None => {
                self.bytes += KEY_OVERHEAD;
                self.values.entry(key.to_vec()).or_default()
            }
        };
        values.extend_from_slice(value);
        values.push(b'\n');
    }

    /// Their lines, sorted by key.
    pub fn into_lines(self) -> Vec<u8> {
        let (mut sorted, mut lines) = (Vec::from_iter(self.values), Vec::new());
        sorted.sort_unstable();
        sorted.iter().for_each(|(key, values)| expand(key, values, &mut lines));
        lines
    }
}

/// Packs keys and values into blocks.
pub struct Packer<F> {
    block: Vec<u8>,
    deliver: F,
}

impl<F: FnMut(Vec<u8>) -> Result<()>> Packer<F> {
    pub fn new(deliver: F) -> Self {
        Self { block: Vec::new(), deliver }
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        // Lists are joined by joining their bytes.
        grete_task::codec::List::<(Raw, Raw)>::encode(&vec![(key, value)], &mut self.block)?;
        if self.block.len() < BLOCK_BYTES { Ok(()) } else { self.close_block() }
    }

    pub fn add_groups(&mut self, groups: Groups) -> Result<()> {
        for (key, values) in &groups.values {
            let mut rest = &values[..];
            while !rest.is_empty() {
                let line_end = rest.get(BLOCK_BYTES..).and_then(|beyond| memchr::memchr(b'\n', beyond));
                let (part, later) = rest.split_at(line_end.map_or(rest.len(), |end| BLOCK_BYTES + end + 1));
                self.add(key, part)?;
                rest = later;
            }
        }
        Ok(())
    }

    pub fn close_block(&mut self) -> Result<()> {
        (self.deliver)(std::mem::take(&mut self.block))
    }
}
