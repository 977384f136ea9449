//! Cuts CSV text into rows, and writes each in one dialect: that of RFC 4180.

use std::io::{self, Read, Take};

use csv::ByteRecord;
use grete_connector::system::CSV_COLUMNS;
use grete_core::batch::HeaderList;
use grete_core::{Error, Result};

use super::csv_layout::{CsvSettings, Layout, SAMPLE_ROWS, line_at, parser, span};
use super::csv_notes::{Notes, is_totals, starts_with_units};
use super::cursor::{CHUNK_BYTES, Framer, LONGEST_RECORD, Records, Text};

const SAMPLE_BYTES: u64 = 128 << 10;

/// Text that ends in a line feed, so the parser looks past the end for a row only if a quote is open.
struct Watched {
    text: Take<Text>,
    ended: bool,
}

impl Read for Watched {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.text.read(into).inspect(|bytes| self.ended = *bytes == 0)
    }
}

pub struct CsvRows {
    parser: csv::Reader<Watched>,
    lines_above: u64,
    row: ByteRecord,
    header: ByteRecord,
    headers: HeaderList,
    line: Vec<u8>,
    notes: Notes,
    /// The number of the line at hand, if it holds totals unless another row follows.
    held: Option<u64>,
}

impl CsvRows {
    pub fn new(mut text: Text, settings: CsvSettings, name: &str) -> Result<Self> {
        let mut sample = Vec::new();
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        let Layout { separator, header_at } = Layout::find(&sample, settings)?;
        let lines_above = line_at(&sample, header_at) as u64 - 1;
        if lines_above > 0 {
            tracing::info!("{name}: line {} is taken for the header, and what is above it skipped", lines_above + 1);
        }
        let sampled = parser(&sample[header_at..], separator)
            .into_byte_records()
            .map_while(Result::ok)
            .filter(|row| span(row) > 0);
        let has_units = starts_with_units(&Vec::from_iter(sampled.skip(1).take(SAMPLE_ROWS)));
        let text: Text = Box::new(io::Cursor::new(sample.split_off(header_at)).chain(text).chain(&b"\n"[..]));
        let mut rows = Self {
            parser: parser(Watched { text: text.take(0), ended: false }, separator),
            lines_above,
            row: ByteRecord::new(),
            header: ByteRecord::new(),
            headers: HeaderList::default(),
            line: Vec::new(),
            notes: settings.notes,
            held: None,
        };
        if rows.read_row()? {
            rows.header = rows.row.clone();
            rows.row.trim();
            write_row(&rows.row, 0, &mut rows.line);
            rows.headers.push(CSV_COLUMNS, Some(&rows.line));
        }
        if has_units && rows.notes != Notes::Keep && rows.read_row()? {
            rows.notes.keeps(rows.line_number(), "the columns' units")?;
        }
        Ok(rows)
    }

    fn line_number(&self) -> u64 {
        self.lines_above + self.row.position().map_or(0, csv::Position::line)
    }

    /// Reads the next row that is not blank.
    fn read_row(&mut self) -> Result<bool> {
        loop {
            self.parser.get_mut().text.set_limit(LONGEST_RECORD as u64);
            if !self.parser.read_byte_record(&mut self.row)? {
                return Ok(false);
            }
            if self.parser.get_ref().ended {
                let line = self.line_number();
                let problem = match self.parser.get_ref().text.limit() {
                    0 => format!("is longer than {} MiB", LONGEST_RECORD >> 20),
                    _ => "opens a quote that is never closed".into(),
                };
                return Err(Error::permanent(format!("the row at line {line} {problem}"))
                    .remedy("close the quote; within a quoted cell, write a quote twice"));
            }
            if span(&self.row) > 0 {
                return Ok(true);
            }
        }
    }
}

impl Framer for CsvRows {
    fn cut(&mut self, into: &mut Records) -> Result<bool> {
        let (columns, mut bytes) = (span(&self.header), 0);
        while bytes < CHUNK_BYTES {
            let more = self.read_row()?;
            if let Some(line) = self.held.take()
                && (more || self.notes.keeps(line, "the table's totals")?)
            {
                into.push(&self.line, self.headers.as_headers());
            }
            if !more {
                return Ok(false);
            }
            // Files that were joined end to end repeat their header.
            if columns == 1 || self.row != self.header {
                write_row(&self.row, columns, &mut self.line);
                match columns > 1 && is_totals(&self.row) {
                    true => self.held = Some(self.line_number()),
                    false => into.push(&self.line, self.headers.as_headers()),
                }
            }
            bytes += self.line.len() + self.header.as_slice().len();
        }
        Ok(true)
    }
}

/// Blank cells beyond the named columns are left out.
fn write_row(row: &ByteRecord, columns: usize, line: &mut Vec<u8>) {
    let special = |byte: &u8| matches!(byte, b',' | b'"' | b'\r' | b'\n');
    let plain = !row.as_slice().iter().fold(false, |any, byte| any | special(byte));
    line.clear();
    for cell in row.iter().take(columns.max(span(row))) {
        if plain || !cell.iter().any(special) {
            line.extend_from_slice(cell);
        } else {
            line.push(b'"');
            cell.iter().for_each(|&byte| line.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
            line.push(b'"');
        }
        line.push(b',');
    }
    line.pop();
}
