//! Shows a SELECT's result: as a table that is drawn anew as it changes, or as lines for another program.

use std::collections::VecDeque;
use std::io::{IsTerminal, Write};

use console::{Alignment, Term, measure_text_width, pad_str, truncate_str};
use grete_core::Result;
use grete_core::batch::Batch;
use grete_sql::{ResultRow, ResultTable, Type};

use crate::cli::state::on_one_line;
use crate::cli::stdout::Stdout;

/// How many of the newest rows a table of endless input keeps.
const MOST_RECENT: usize = 1000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

pub struct Show {
    table: ResultTable,
    format: Format,
    is_bounded: bool,
    /// For a table of rows that are final, the rows in the order of their arrival.
    arrived: VecDeque<Vec<String>>,
    has_header: bool,
    /// How many lines of the terminal the last drawing took.
    drawn: usize,
}

impl Show {
    pub fn new(table: ResultTable, format: Format, is_bounded: bool) -> Self {
        Self { table, format, is_bounded, arrived: VecDeque::new(), has_header: false, drawn: 0 }
    }

    /// Whether each line is a change, which starts with what it does.
    fn shows_changes(&self) -> bool {
        self.format != Format::Table && !self.table.only_grows() && !self.is_bounded
    }

    pub fn take(&mut self, batches: &[Batch]) -> Result<()> {
        let mut lines = Vec::new();
        for record in batches.iter().flat_map(Batch::records) {
            let record = record?.value.unwrap_or_default();
            let (row, is_added) = ResultTable::change(record)?;
            match self.format {
                _ if !self.table.only_grows() && !self.shows_changes() => self.table.apply(record)?,
                Format::Table => self.arrived.push_back(self.shown(row)?),
                _ => self.line(row, is_added, &mut lines)?,
            }
        }
        if self.format == Format::Table && !self.is_bounded {
            self.arrived.drain(..self.arrived.len().saturating_sub(MOST_RECENT));
            return if std::io::stdout().is_terminal() && !batches.is_empty() { self.redraw() } else { Ok(()) };
        }
        if lines.is_empty() { Ok(()) } else { self.write(&lines) }
    }

    pub fn finish(mut self) -> Result<()> {
        if self.drawn > 0 {
            return Ok(());
        } else if self.format == Format::Table {
            return Ok(Stdout.write_all((self.drawing(usize::MAX)?.join("\n") + "\n").as_bytes())?);
        }
        let mut lines = Vec::new();
        self.table.rows().try_for_each(|row| self.line(row, true, &mut lines))?;
        self.write(&lines)
    }

    fn write(&mut self, lines: &[u8]) -> Result<()> {
        if self.format == Format::Csv && !std::mem::replace(&mut self.has_header, true) {
            let names = self.table.columns().iter().map(|(name, _)| Some(name.clone()));
            Stdout
                .write_all(csv(self.shows_changes().then(|| Some("op".into())).into_iter().chain(names)).as_bytes())?;
        }
        Ok(Stdout.write_all(lines)?)
    }

    fn line(&self, row: ResultRow<'_>, is_added: bool, into: &mut Vec<u8>) -> Result<()> {
        let op = self.shows_changes().then_some(if is_added { "insert" } else { "delete" });
        if self.format == Format::Csv {
            return Ok(
                into.write_all(csv(op.map(|op| Some(op.into())).into_iter().chain(self.table.cells(row)?)).as_bytes())?
            );
        }
        op.iter().try_for_each(|op| write!(into, r#"{{"op":"{op}","row":"#))?;
        self.table.json(row, into)?;
        Ok(into.write_all(if op.is_some() { b"}\n" } else { b"\n" })?)
    }

    fn shown(&self, row: ResultRow<'_>) -> Result<Vec<String>> {
        Ok(self.table.cells(row)?.iter().map(|cell| on_one_line(cell.as_deref().unwrap_or("NULL"))).collect())
    }

    /// The lines of a table with at most so many rows: the newest if they are final, and else the first.
    fn drawing(&self, most: usize) -> Result<Vec<String>> {
        let columns = self.table.columns();
        let mut rows = vec![Vec::from_iter(columns.iter().map(|(name, _)| on_one_line(name)))];
        rows.extend(self.arrived.iter().skip(self.arrived.len().saturating_sub(most)).cloned());
        for row in self.table.rows().take(most) {
            rows.push(self.shown(row)?);
        }
        let widths = Vec::from_iter(
            (0..columns.len()).map(|at| rows.iter().map(|row| measure_text_width(&row[at])).max().unwrap_or(0)),
        );
        rows.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).zip(columns).map(|((cell, width), (_, of))| {
                let is_number = matches!(of, Type::Int(_) | Type::Float(_) | Type::Decimal(..));
                pad_str(cell, *width, if is_number { Alignment::Right } else { Alignment::Left }, None)
            });
            Vec::from_iter(cells).join("  ").trim_end().to_owned()
        };
        Ok(rows.iter().map(line).collect())
    }

    fn redraw(&mut self) -> Result<()> {
        let terminal = Term::buffered_stdout();
        let (height, width) = terminal.size();
        let lines = self.drawing(usize::from(height).saturating_sub(4))?;
        terminal.clear_last_lines(std::mem::replace(&mut self.drawn, lines.len()))?;
        lines.iter().try_for_each(|line| terminal.write_line(&truncate_str(line, width.into(), "…")))?;
        Ok(terminal.flush()?)
    }
}

/// A line in which null is nothing, and empty text is two quotes.
fn csv(cells: impl Iterator<Item = Option<String>>) -> String {
    let quoted = |text: String| {
        if text.is_empty() || text.contains([',', '"', '\n', '\r']) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text
        }
    };
    Vec::from_iter(cells.map(|cell| cell.map(quoted).unwrap_or_default())).join(",") + "\n"
}
