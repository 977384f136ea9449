//! Cuts a JSON array, or objects that spread over several lines, into one line for each record.

use std::io::{BufRead, BufReader};

use grete_core::batch::Headers;
use grete_core::{Error, Result};

use super::framer::{BYTE_ORDER_MARK, CHUNK_BYTES, Framer, LONGEST_RECORD, Records, Text};

/// Whether text that starts like this is an array of objects, or has a line that only opens an object.
pub fn is_document(head: &[u8]) -> Option<bool> {
    let (first, rest) = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).trim_ascii_start().split_first()?;
    match first {
        b'[' => Some(b"{]".contains(rest.trim_ascii_start().first()?)),
        b'{' => Some(b"\r\n".contains(rest.iter().find(|byte| !b" \t".contains(byte))?)),
        _ => Some(false),
    }
}

pub struct JsonDocument {
    text: BufReader<Text>,
    scan: Scan,
}

/// It follows only strings and brackets. What lies between them is for the codec to judge.
#[derive(Default)]
struct Scan {
    record: Vec<u8>,
    /// The brackets that are open within the record.
    depth: usize,
    in_array: bool,
    in_string: bool,
    escaped: bool,
    lines: u64,
}

impl JsonDocument {
    pub fn new(text: Text) -> Self {
        Self { text: BufReader::with_capacity(CHUNK_BYTES, text), scan: Scan::default() }
    }
}

impl Framer for JsonDocument {
    fn cut(&mut self, into: &mut Records) -> Result<bool> {
        let text = self.text.fill_buf()?;
        let scan = &mut self.scan;
        text.iter().try_for_each(|byte| scan.take(*byte, into))?;
        if scan.record.len() > LONGEST_RECORD {
            return Err(scan.fault(&format!("a record is longer than {} MiB", LONGEST_RECORD >> 20)));
        }
        let read = text.len();
        self.text.consume(read);
        if read == 0 && (scan.in_array || scan.depth > 0) {
            return Err(scan.fault("the JSON breaks off with a bracket still open"));
        } else if read == 0 {
            scan.end_record(into);
        }
        Ok(read > 0)
    }
}

impl Scan {
    fn take(&mut self, byte: u8, into: &mut Records) -> Result<()> {
        match byte {
            b'\n' if self.in_string => return Err(self.fault("a string is not closed")),
            _ if self.in_string => {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                self.record.push(byte);
            }
            b' ' | b'\t' | b'\r' | b'\n' => {
                self.lines += u64::from(byte == b'\n');
                // Two words must not become one.
                self.record.extend(self.record.last().is_some_and(u8::is_ascii_alphanumeric).then_some(b' '));
            }
            b'[' if self.depth == 0 && !self.in_array => {
                self.end_record(into);
                self.in_array = true;
            }
            b',' | b']' if self.depth == 0 && self.in_array => {
                self.end_record(into);
                self.in_array = byte == b',';
            }
            b'}' | b']' if self.depth == 0 => return Err(self.fault("a bracket closes that was not opened")),
            b'}' | b']' => {
                self.record.push(byte);
                self.depth -= 1;
                if self.depth == 0 {
                    self.end_record(into);
                }
            }
            _ => {
                self.in_string = byte == b'"';
                self.depth += usize::from(matches!(byte, b'{' | b'['));
                self.record.push(byte);
            }
        }
        Ok(())
    }

    fn end_record(&mut self, into: &mut Records) {
        let record = self.record.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.record);
        if !record.is_empty() {
            into.push(record, Headers::default());
        }
        self.record.clear();
    }

    fn fault(&self, problem: &str) -> Error {
        Error::permanent(format!("line {}: {problem}", self.lines + 1))
            .remedy("check that the file is whole, valid JSON")
    }
}
