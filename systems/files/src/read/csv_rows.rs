//! Cuts CSV text into rows, and writes each in one dialect: that of RFC 4180.

use std::io::Read;

use csv::ByteRecord;
use grete_connector::system::CSV_COLUMNS;
use grete_core::batch::HeaderList;
use grete_core::{Error, Result};

use super::csv_cells::{Uncut, cut_last_row, cut_row, span};
use super::csv_layout::{CsvSettings, Layout, header_row, line_at, rows};
use super::csv_notes::{Notes, footer_kind, starts_with_units};
use super::framer::{CHUNK_BYTES, Framer, LONGEST_RECORD, Records, Text};

const SAMPLE_BYTES: usize = 128 << 10;
/// More rows than this are no footer.
const LONGEST_FOOTER: usize = 20;

/// Text as rows that are not blank.
struct Rows {
    text: Text,
    buffer: Vec<u8>,
    /// So much of the buffer has been cut.
    taken: usize,
    /// Whether the buffer holds the rest of the text, and a line feed.
    ended: bool,
    separator: u8,
    row: ByteRecord,
    scratch: Vec<u8>,
    /// Where the row starts.
    line: usize,
    next_line: usize,
}

impl Rows {
    /// Reads at least so many bytes, unless the text ends.
    fn fill(&mut self, least: usize) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let mut filled = self.buffer.len();
        let wanted = filled + least;
        self.buffer.resize(filled + least.max(SAMPLE_BYTES), 0);
        while filled < wanted && !self.ended {
            let read = self.text.read(&mut self.buffer[filled..])?;
            self.ended = read == 0;
            filled += read;
        }
        self.buffer.truncate(filled);
        self.buffer.extend(self.ended.then_some(b'\n'));
        Ok(())
    }

    fn next(&mut self) -> Result<bool> {
        loop {
            let rest = &self.buffer[self.taken..];
            self.line = self.next_line;
            let cut = match cut_row(rest, self.separator, &mut self.row, &mut self.scratch) {
                Err(Uncut::Incomplete) if self.ended && rest.is_empty() => return Ok(false),
                Err(Uncut::Incomplete) if self.ended => cut_last_row(rest, self.separator, &mut self.row),
                Err(Uncut::Incomplete) if rest.len() <= LONGEST_RECORD => {
                    // A long row is cut anew after each fill, so those must grow with it.
                    self.fill(if rest.len() > SAMPLE_BYTES { rest.len() / 2 } else { 1 })?;
                    continue;
                }
                cut => cut,
            };
            let length = cut.map_err(|uncut| {
                let problem = match uncut {
                    Uncut::Incomplete => format!("is longer than {} MiB", LONGEST_RECORD >> 20),
                    Uncut::OpenQuote => "opens a quote that is never closed".into(),
                };
                Error::permanent(format!("the row at line {} {problem}", self.line))
                    .remedy("close the quote; within a quoted cell, write a quote twice")
            })?;
            let length = length.min(rest.len());
            self.next_line += memchr::memchr_iter(b'\n', &rest[..length]).count();
            self.taken += length;
            if span(&self.row) > 0 {
                return Ok(true);
            }
        }
    }
}

pub struct CsvRows {
    rows: Rows,
    /// The file's own, or else the job's. It is empty if there is neither.
    header: ByteRecord,
    headers: HeaderList,
    /// How many columns the table has.
    width: usize,
    line: Vec<u8>,
    settings: CsvSettings,
    /// Rows that are notes on the table unless a record follows them.
    footer: Vec<Vec<u8>>,
    /// Where those start, and what the first looks like.
    footer_start: (usize, &'static str),
}

impl CsvRows {
    pub fn new(text: Text, settings: CsvSettings, name: &str) -> Result<Self> {
        let row = ByteRecord::new();
        let mut source = Rows {
            text,
            buffer: Vec::new(),
            taken: 0,
            ended: false,
            separator: b',',
            row,
            scratch: Vec::new(),
            line: 0,
            next_line: 0,
        };
        source.fill(SAMPLE_BYTES)?;
        let Layout { separator, start, has_header } = Layout::find(&source.buffer, &settings)?;
        let sampled = Vec::from_iter(rows(&source.buffer, start, separator).into_iter().map(|row| row.cells));
        source.separator = separator;
        source.taken = start;
        source.next_line = line_at(&source.buffer, start);
        if source.next_line > 1 {
            tracing::info!("{name}: the table starts at line {}, and what is above it is skipped", source.next_line);
        }
        let header = match has_header && source.next()? {
            true => source.row.clone(),
            false => settings.columns.as_deref().map(header_row).unwrap_or_default(),
        };
        let mut headers = HeaderList::default();
        let mut line = Vec::new();
        if !header.is_empty() {
            write_row(&header.iter().map(<[u8]>::trim_ascii).collect(), 0, &mut line);
            headers.push(CSV_COLUMNS, Some(&line));
        }
        let has_units = has_header && sampled.get(1..).is_some_and(starts_with_units);
        if has_units && settings.notes != Notes::Keep && source.next()? {
            settings.notes.keeps(source.line, "the columns' units")?;
        }
        let width = if header.is_empty() { sampled.first().map_or(0, ByteRecord::len) } else { span(&header) };
        Ok(Self { rows: source, header, headers, width, line, settings, footer: Vec::new(), footer_start: (0, "") })
    }

    fn release_footer(&mut self, into: &mut Records) {
        self.footer.drain(..).for_each(|line| into.push(&line, self.headers.as_headers()));
    }

    fn take_row(&mut self, into: &mut Records) {
        let row = &mut self.rows.row;
        let is_comment =
            row[0].starts_with(b"#") && (row.len() < self.width || row[0].starts_with(b"# ") && span(row) == 1);
        let is_code_fence = row.len() == 1 && row[0].starts_with(b"```");
        // Files that were joined end to end repeat their header.
        if self.width > 1 && (is_comment || is_code_fence || *row == self.header) {
            return;
        }
        if !self.settings.nulls.is_empty() {
            let is_null = |cell: &[u8]| self.settings.nulls.iter().any(|null| null.as_bytes() == cell.trim_ascii());
            *row = row.iter().map(|cell| if is_null(cell) { &[] } else { cell }).collect();
        }
        write_row(row, self.width, &mut self.line);
        let kind = footer_kind(row, !self.footer.is_empty()).filter(|_| self.width > 1);
        if kind.is_none() || self.footer.len() == LONGEST_FOOTER {
            self.release_footer(into);
        }
        let Some(kind) = kind else { return into.push(&self.line, self.headers.as_headers()) };
        if self.footer.is_empty() {
            self.footer_start = (self.rows.line, kind);
        }
        self.footer.push(self.line.clone());
    }
}

impl Framer for CsvRows {
    fn cut(&mut self, into: &mut Records) -> Result<bool> {
        let mut bytes = 0;
        while bytes < CHUNK_BYTES {
            if !self.rows.next()? {
                let (line, kind) = self.footer_start;
                if !self.footer.is_empty() && self.settings.notes.keeps(line, kind)? {
                    self.release_footer(into);
                }
                return Ok(false);
            }
            self.take_row(into);
            bytes += self.rows.row.as_slice().len() + self.rows.row.len() + self.header.as_slice().len();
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
    // A lone cell that has been emptied would be no row at all.
    if line.is_empty() {
        line.extend_from_slice(b"\"\"");
    }
}
