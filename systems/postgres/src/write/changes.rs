//! The rows and deletions of one batch, as lines for COPY.

use std::ops::Range;

use grete_connector::delivery::json::{self, Fields};
use grete_core::batch::RawRecord;
use grete_core::{Error, Result};

use super::cells::escape;
use super::mapping::{KeyFormat, Mapping};
use super::statements::Statements;

/// Each needs a temporary table.
const MOST_SHAPES: usize = 256;
/// The shape of rows that leave no column to its default.
const WHOLE: usize = 0;

pub struct Changes {
    mapping: Mapping,
    key_fields: Fields,
    /// For each set of fields that rows have left to their defaults, how such rows are written.
    shapes: Vec<(Vec<usize>, Statements)>,
    lines: Vec<u8>,
    changes: Vec<Change>,
    spans: Vec<Range<usize>>,
}

struct Change {
    offset: i64,
    line: Range<usize>,
    /// A deletion has none.
    shape: Option<usize>,
}

fn write_place(place: usize, line: &mut Vec<u8>) {
    line.extend_from_slice(itoa::Buffer::new().format(place).as_bytes());
    line.push(b'\t');
}

impl Changes {
    pub fn new(mapping: Mapping) -> Self {
        let key_fields =
            Fields::new(mapping.key.iter().map(|field| mapping.fields.name(*field).into()).collect(), true);
        let shapes = vec![(Vec::new(), Statements::new(&mapping, WHOLE, &[]))];
        Self { mapping, key_fields, shapes, lines: Vec::new(), changes: Vec::new(), spans: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.changes.len()
    }

    pub fn bytes(&self) -> usize {
        self.lines.len()
    }

    pub fn offset(&self, place: usize) -> i64 {
        self.changes[place].offset
    }

    pub fn clear(&mut self) {
        self.lines.clear();
        self.changes.clear();
    }

    pub fn add(&mut self, record: &RawRecord<'_>) -> Result<()> {
        let start = self.lines.len();
        self.spans.clear();
        let shape = match record.value {
            Some(row) => json::utf8(row).and_then(|row| self.write_row(row)).map(Some),
            None => self.write_deletion(record.key).map(|()| None),
        };
        let shape = shape.inspect_err(|_| self.lines.truncate(start))?;
        // The last tab ends the line.
        self.lines.pop();
        self.lines.push(b'\n');
        self.changes.push(Change { offset: record.offset, line: start..self.lines.len(), shape });
        Ok(())
    }

    fn write_row(&mut self, row: &str) -> Result<usize> {
        let Self { mapping, shapes, lines, spans, changes, .. } = self;
        mapping.fields.find(row, spans)?;
        let is_left_out = |field: &usize| spans[*field].is_empty() && mapping.targets[*field].may_default;
        let left_out = || (0..spans.len()).filter(is_left_out);
        let shape = shapes.iter().position(|(fields, _)| left_out().eq(fields.iter().copied())).unwrap_or(shapes.len());
        if shape == MOST_SHAPES {
            return Err(Error::permanent(format!(
                "rows leave over {MOST_SHAPES} different sets of columns to their defaults"
            )));
        } else if left_out().count() == spans.len() {
            return Err(Error::permanent("it has a field for none of the table's columns"));
        } else if shape == shapes.len() {
            let fields = Vec::from_iter(left_out());
            shapes.push((fields.clone(), Statements::new(mapping, shape, &fields)));
        }
        if shapes[shape].1.staging.is_some() {
            write_place(changes.len(), lines);
        }
        for field in (0..spans.len()).filter(|field| !is_left_out(field)) {
            let target = &mapping.targets[field];
            let written = target.cell.write(&row[spans[field].clone()], lines);
            written.map_err(|error| error.context(&mapping.table.columns[target.column].name))?;
            lines.push(b'\t');
        }
        Ok(shape)
    }

    fn write_deletion(&mut self, key: Option<&[u8]>) -> Result<()> {
        let Self { mapping, key_fields, lines, spans, changes, .. } = self;
        if mapping.key.is_empty() {
            return Err(Error::permanent("a null value deletes a row, but the table is not upserted by a key"));
        }
        let key = json::utf8(key.ok_or_else(|| Error::permanent("it has neither a key nor a value"))?)?;
        write_place(changes.len(), lines);
        if mapping.key_format != KeyFormat::Text && key.starts_with('{') {
            key_fields.find(key, spans)?;
        } else if mapping.key_format == KeyFormat::Json && key.starts_with('[') {
            json::elements(key, |part| {
                let start = part.as_ptr().addr() - key.as_ptr().addr();
                spans.push(start..start + part.len());
                Ok(())
            })?;
        } else if mapping.key_format == KeyFormat::Json {
            spans.push(0..key.len());
        } else if mapping.key.len() == 1 {
            escape(key, lines);
            lines.push(b'\t');
            return Ok(());
        }
        if spans.len() != mapping.key.len() || spans.iter().any(Range::is_empty) {
            let names = mapping.key.iter().map(|field| mapping.targets[*field].column);
            let names = mapping.table.list(names, |column| column.name.clone());
            return Err(Error::permanent(format!("a deletion's key must be a JSON object with {names}")));
        }
        for (field, span) in mapping.key.iter().zip(&*spans) {
            mapping.targets[*field].cell.write(&key[span.clone()], lines)?;
            lines.push(b'\t');
        }
        Ok(())
    }

    fn shape_of(&self, run: Range<usize>) -> usize {
        self.changes[run].iter().find_map(|change| change.shape).unwrap_or(WHOLE)
    }

    /// Cuts the changes into runs that the same statements can apply.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let mut runs = Vec::<Range<usize>>::new();
        let mut current = None;
        for (place, change) in self.changes.iter().enumerate() {
            let joins_deletions = current.is_some_and(|shape: usize| self.shapes[shape].1.staging.is_some());
            match runs.last_mut() {
                Some(run) if change.shape.map_or(joins_deletions, |shape| Some(shape) == current) => run.end += 1,
                _ => {
                    runs.push(place..place + 1);
                    current = change.shape.or(Some(WHOLE));
                }
            }
        }
        runs
    }

    /// The statements for a run or a part of one, and the lines of its rows and of its deletions.
    pub fn render(&self, run: Range<usize>) -> (&Statements, Vec<u8>, Vec<u8>) {
        let mut rows = Vec::with_capacity(self.changes[run.end - 1].line.end - self.changes[run.start].line.start);
        let mut deletions = Vec::new();
        for change in &self.changes[run.clone()] {
            let lines = if change.shape.is_some() { &mut rows } else { &mut deletions };
            lines.extend_from_slice(&self.lines[change.line.clone()]);
        }
        (&self.shapes[self.shape_of(run)].1, rows, deletions)
    }
}
