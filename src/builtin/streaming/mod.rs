//! Runs any program as mapper, combiner and reducer, with Hadoop Streaming's line protocol.
//!
//! A program may keep state from line to line, so each task runs it once, over all its input. The task keeps that
//! input in a store, runs the program when it is whole, and sends the output on only after the program has succeeded.

mod aggregate;
mod key_fields;
mod lines;
mod options;
mod program;
mod settings;
mod shell;
mod shipped;

use std::sync::Arc;

use grete_core::Result;
use grete_operators::{Reading, Sorter};
use grete_task::codec::{Codec, Field, Format, Framing, Raw, RecordFormat, Text, U32, U64, Unit};
use grete_task::{Context, Job, Output, Record, Stage, Step, Store, Task, Topic};

use lines::{BLOCK_BYTES, Block};

pub(crate) use options::{HELP, translate};
use program::{Event, Role, Running};
use settings::Settings;

/// Under the number of its reducer: a key, and some of its values, each ended by a newline.
const SHUFFLE: Topic<U32, (Raw, Raw)> = Topic::repartition("shuffle");
const OUTPUT: Topic<Unit, Raw> = Topic::new("output");

pub(crate) fn streaming(job: &Job) {
    let settings = match Settings::new(job.config()) {
        Ok(settings) => Arc::new(settings),
        Err(error) => return job.refuse(error),
    };
    let format = RecordFormat { key: Unit::format(), value: Format { framing: Framing::ExactLines, ..Raw::format() } };
    for input in 0..settings.inputs {
        let id = settings::input_id(input);
        let lines = Topic::<Unit, Raw>::named(id.clone()).with_format(format.clone());
        job.task(lines, |stage| Pipe::new(stage, &id, Role::Mapper(input), &settings));
    }
    if settings.reducers > 0 {
        job.task(SHUFFLE, |stage| {
            stage.parallelism(settings.reducers);
            Pipe::new(stage, "reduce", Role::Reducer, &settings)
        });
    }
}

#[derive(Clone, Copy)]
enum Destination {
    Shuffle(Output<U32, (Raw, Raw)>),
    Output(Output<Unit, Raw>),
}

/// One run of a program.
struct Pipe {
    role: Role,
    settings: Arc<Settings>,
    /// A mapper's lines, in blocks under one key, or a reducer's values under their keys. Where those
    /// have an order of their own, each item is a block with its key, under bytes that sort so.
    input: Sorter,
    /// The program's output by block number, and under the two marks how far it is sent.
    blocks: Store<U64, Raw>,
    destination: Destination,
    unstored: Vec<u8>,
    attempt: Option<Attempt>,
}

/// Present once the program has succeeded: how many blocks it wrote.
const WRITTEN: u64 = u64::MAX;
const SENT: u64 = u64::MAX - 1;

struct Attempt {
    running: Running,
    reading: Reading,
    written: u64,
}

impl Clone for Pipe {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), unstored: Vec::new(), attempt: None, ..*self }
    }
}

impl Pipe {
    fn new(stage: &Stage, name: &str, role: Role, settings: &Arc<Settings>) -> Self {
        Self {
            role,
            settings: settings.clone(),
            input: Sorter::new(stage, &format!("{name}-read")),
            blocks: stage.store(&format!("{name}-written")),
            destination: match role {
                Role::Mapper(_) if settings.reducers > 0 => Destination::Shuffle(stage.output(SHUFFLE)),
                _ => Destination::Output(stage.output(OUTPUT)),
            },
            unstored: Vec::new(),
            attempt: None,
        }
    }

    fn store_lines(&mut self, cx: &mut Context) -> Result<()> {
        self.unstored.chunks(BLOCK_BYTES).try_for_each(|block| self.input.add(b"", block, cx))?;
        self.unstored.clear();
        Ok(())
    }

    fn mark(&self, mark: u64, cx: &mut Context) -> Result<Option<u64>> {
        cx.state.get(self.blocks, mark)?.map(|digits| Text::<u64>::decode(Field::of(digits))).transpose()
    }

    fn set_mark(&self, mark: u64, number: u64, cx: &mut Context) -> Result<()> {
        cx.state.put(self.blocks, mark, number.to_string().as_bytes())
    }

    fn advance(&mut self, cx: &mut Context) -> Result<Step> {
        self.store_lines(cx)?;
        let Some(written) = self.mark(WRITTEN, cx)? else { return self.run_program(cx) };
        let sent = self.mark(SENT, cx)?.unwrap_or(0);
        if sent == written {
            return Ok(Step::Done);
        }
        let block = cx.state.get(self.blocks, sent)?.unwrap_or_default();
        for (key, value) in Block::decode(Field::of(block))? {
            match self.destination {
                Destination::Shuffle(shuffle) => {
                    cx.out.send_by_hash_code(shuffle, self.settings.reducer_of(key), (key, value))?
                }
                Destination::Output(output) => {
                    cx.out.send(output, (), &[key, &self.settings.output_separator, value].concat())?
                }
            }
        }
        cx.state.delete(self.blocks, sent)?;
        self.set_mark(SENT, sent + 1, cx).map(|()| Step::Again)
    }

    fn run_program(&mut self, cx: &mut Context) -> Result<Step> {
        let mut attempt = match self.attempt.take() {
            Some(attempt) => attempt,
            None => match Running::start(self.role, &self.settings, cx)? {
                Some(running) => Attempt { running, reading: Reading::default(), written: 0 },
                None => return Ok(Step::Later),
            },
        };
        let fed = attempt.running.feed(|| self.next_input(&mut attempt.reading, cx))?;
        let step = match attempt.running.poll()? {
            Some(Event::Block(block)) => {
                cx.state.put(self.blocks, attempt.written, &block)?;
                attempt.written += 1;
                Step::Again
            }
            Some(Event::Succeeded(counts)) => {
                counts.iter().try_for_each(|(name, amount)| cx.count(name, *amount))?;
                return self.set_mark(WRITTEN, attempt.written, cx).map(|()| Step::Again);
            }
            None if fed => Step::Again,
            None => Step::Later,
        };
        self.attempt = Some(attempt);
        Ok(step)
    }

    /// A mapper's next text, or a reducer's next block. No bytes mean the end.
    fn next_input(&self, reading: &mut Reading, cx: &mut Context) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < BLOCK_BYTES
            && let Some((key, item)) = self.input.next(reading, cx)?
        {
            match self.role {
                Role::Reducer if self.settings.order.is_none() => Block::encode(&vec![(key, &item[..])], &mut bytes)?,
                _ => bytes.extend_from_slice(&item),
            }
        }
        Ok(bytes)
    }
}

impl Task<Unit, Raw> for Pipe {
    fn process(&mut self, line: Record<'_, Unit, Raw>, cx: &mut Context) -> Result<()> {
        self.unstored.extend_from_slice(line.value);
        self.unstored.push(b'\n');
        if self.unstored.len() < 16 * BLOCK_BYTES { Ok(()) } else { self.store_lines(cx) }
    }

    fn init(&mut self, cx: &mut Context) -> Result<()> {
        cx.require_bounded("a streaming program")
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        self.store_lines(cx)
    }

    fn end(&mut self, cx: &mut Context) -> Result<Step> {
        self.advance(cx)
    }
}

impl Task<U32, (Raw, Raw)> for Pipe {
    fn process(&mut self, group: Record<'_, U32, (Raw, Raw)>, cx: &mut Context) -> Result<()> {
        let (key, values) = group.value;
        let Some(order) = &self.settings.order else { return self.input.add(key, values, cx) };
        let mut block = Vec::new();
        Block::encode(&vec![(key, values)], &mut block)?;
        self.input.add(&order.sort_key(key), &block, cx)
    }

    fn end(&mut self, cx: &mut Context) -> Result<Step> {
        self.advance(cx)
    }
}
