//! Cuts text into keys and values, and packs those into blocks.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use grete_core::{Error, Result};
use grete_task::codec::{Codec, List, Raw};

use super::key_fields::KeyFields;

/// The size at which a block, or a part of a key's values, is closed.
pub const BLOCK_BYTES: usize = 64 << 10;
/// With the block that it ends, a program's line must fit one of Kafka's records.
pub const LONGEST_OUTPUT_LINE: usize = 800 << 10;
/// What a key costs in memory beyond its bytes.
const KEY_OVERHEAD: usize = 96;

/// Keys and values side by side. Blocks are joined by joining their bytes.
pub type Block = List<(Raw, Raw)>;

/// Where keys and values go.
pub type Take<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

/// Hands over each line with its offset. As in Hadoop, a line feed, a carriage return or both end one.
pub fn read_lines(text: impl Read, longest: usize, mut take: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
    let mut text = BufReader::with_capacity(BLOCK_BYTES, text);
    let mut line = Vec::new();
    let mut offset = 0;
    let mut after_return = false;
    loop {
        let bytes = text.fill_buf()?;
        let Some(first) = bytes.first() else { return if line.is_empty() { Ok(()) } else { take(offset, &line) } };
        if std::mem::take(&mut after_return) && *first == b'\n' {
            offset += 1;
            text.consume(1);
            continue;
        }
        let end = memchr::memchr2(b'\n', b'\r', bytes);
        line.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
        if line.len() > longest {
            return Err(Error::permanent(format!("a line has over {longest} bytes")).remedy("write shorter lines"));
        }
        let read = end.map_or(bytes.len(), |end| end + 1);
        if let Some(end) = end {
            after_return = bytes[end] == b'\r';
            take(offset, &line)?;
            offset += line.len() as u64 + 1;
            line.clear();
        }
        text.consume(read);
    }
}

/// Where a line's key ends.
#[derive(Clone)]
pub struct Fields {
    pub separator: Vec<u8>,
    pub in_key: usize,
}

impl Fields {
    /// A line with too few separators is all key.
    pub fn split<'a>(&self, line: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let end = match self.separator[..] {
            [byte] => memchr::memchr_iter(byte, line).nth(self.in_key - 1),
            _ => memchr::memmem::find_iter(line, &self.separator).nth(self.in_key - 1),
        };
        end.map_or((line, &[]), |end| (&line[..end], &line[end + self.separator.len()..]))
    }
}

/// Hands over each of a key's values, which newlines end.
pub fn expand(key: &[u8], values: &[u8], take: Take<'_>) -> Result<()> {
    values.split_inclusive(|byte| *byte == b'\n').try_for_each(|value| take(key, &value[..value.len() - 1]))
}

/// Values by key, each ended by a newline.
#[derive(Default)]
pub struct Groups {
    values: HashMap<Vec<u8>, Vec<u8>, foldhash::fast::RandomState>,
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

    /// Hands over all values, in the order of their keys.
    pub fn drain_sorted(self, order: Option<&KeyFields>, take: Take<'_>) -> Result<()> {
        let mut sorted = Vec::from_iter(self.values);
        match order {
            Some(order) => sorted.sort_by_cached_key(|(key, _)| order.sort_key(key)),
            None => sorted.sort_unstable(),
        }
        sorted.iter().try_for_each(|(key, values)| expand(key, values, take))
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
        Block::encode(&vec![(key, value)], &mut self.block)?;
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
