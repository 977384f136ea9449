//! One partition's files: from their bytes, through decompression and framing, to numbered records in batches.

use std::ops::Range;

use grete_connector::system::{Chunk, Framing, Subscription};
use grete_core::{Error, ErrorKind, Result, now_ms};

use super::csv_rows::CsvRows;
use super::framer::{CHUNK_BYTES, Framer, Records};
use super::json_document::{JsonDocument, is_document};
use super::lines::Lines;
use super::unpack::{decompressed, look_ahead, text_of};
use super::{CsvSettings, Input, Start};

/// How a stream's text is cut into records.
#[derive(Clone)]
pub struct Cutting {
    pub framing: Framing,
    pub csv: CsvSettings,
}

impl Cutting {
    fn framer(&self, Input { name, start, open }: Input) -> Result<Box<dyn Framer>> {
        let text = match start {
            Start::File => text_of(decompressed(&name, open()?)?)?,
            Start::Decompressed => text_of(open()?)?,
            Start::Line => open()?,
        };
        Ok(match self.framing {
            Framing::CsvRows => Box::new(CsvRows::new(text, self.csv.clone(), &name)?),
            Framing::JsonLines if start != Start::Line => match look_ahead(text, is_document)? {
                (true, text) => Box::new(JsonDocument::new(text)),
                (false, text) => Box::new(Lines::new(text, self.framing)?),
            },
            _ => Box::new(Lines::new(text, self.framing)?),
        })
    }
}

pub struct Cursor {
    subscription: Subscription,
    cutting: Cutting,
    /// The file that was opened last.
    name: String,
    framer: Option<Box<dyn Framer>>,
    unopened: std::vec::IntoIter<Input>,
    records: Records,
}

impl Cursor {
    /// Records are numbered from the start of `skipped`, through all the inputs, and given from its end.
    pub fn new(subscription: Subscription, inputs: Vec<Input>, skipped: Range<i64>, cutting: Cutting) -> Self {
        let records = Records { next: skipped.start, from: skipped.end, ..Records::default() };
        Self { subscription, cutting, name: String::new(), framer: None, unopened: inputs.into_iter(), records }
    }

    pub fn read(&mut self) -> Result<Chunk> {
        let start = self.records.next.max(self.records.from);
        let is_enough = |cursor: &Self| {
            let Records { next, builder, batches, .. } = &cursor.records;
            // A small file makes no chunk by itself.
            let is_small = cursor.unopened.len() > 0 && batches.is_empty() && builder.bytes() < CHUNK_BYTES;
            *next > start && !is_small
        };
        while !self.has_ended() && !is_enough(self) {
            self.cut().map_err(|error| {
                // A file system waits out its own outages, and a damaged file will not do better next time.
                (error.context(format!("cannot read {}", self.name)).with_kind(ErrorKind::Permanent))
                    .remedy("check that it is a whole file of text or Parquet, and that you may read it")
            })?;
        }
        let next = self.records.next;
        if next < start {
            return Err(Error::permanent(format!(
                "{} has {next} records, but is to be read from record {start}",
                self.name
            ))
            .remedy("choose where to go on with `grete checkpoint`"));
        }
        let rest = self.records.builder.finish();
        self.records.place(rest);
        let batches = std::mem::take(&mut self.records.batches);
        let last = self.has_ended();
        Ok(Chunk { subscription: self.subscription, batches, next, end: last.then_some(next), last })
    }

    fn has_ended(&self) -> bool {
        self.framer.is_none() && self.unopened.len() == 0
    }

    fn cut(&mut self) -> Result<()> {
        if let Some(framer) = &mut self.framer {
            self.records.timestamp = now_ms();
            if !framer.cut(&mut self.records)? {
                self.framer = None;
            }
        } else if let Some(input) = self.unopened.next() {
            self.name.clone_from(&input.name);
            self.framer = Some(self.cutting.framer(input)?);
        }
        Ok(())
    }
}
