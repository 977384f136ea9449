//! Runs any program as mapper, combiner and reducer, with Hadoop Streaming's line protocol.
//!
//! A program may keep state from line to line, so each task runs it once, over all its input. The task keeps that
//! input in a store, runs the program when it is whole, and sends the output on only after the program has succeeded.

mod lines;
mod options;
mod program;
mod settings;

use std::rc::Rc;

use grete_core::Result;
use grete_operators::{Reading, Sorter};
use grete_task::codec::{Codec, Field, List, Raw, Text, U64, Unit};
use grete_task::{Context, Job, Output, Record, Stage, Step, Store, Task, Topic};

use lines::BLOCK_BYTES;

pub(crate) use options::{HELP, translate};
use program::{Event, Role, Running};
use settings::Settings;

/// Under the key that picks the reducer: a whole key, and some of its values, each ended by a newline.
const SHUFFLE: Topic<Raw, (Raw, Raw)> = Topic::repartition("shuffle");
const OUTPUT: Topic<Unit, Raw> = Topic::new("output");

/// Keys and values, as a program's output is stored.
type Block = List<(Raw, Raw)>;

pub(crate) fn streaming(job: &Job) {
    let settings = match Settings::new(job.config()) {
        Ok(settings) => Rc::new(settings),
        Err(error) => return job.refuse(error),
    };
    for id in (0..settings.inputs).map(settings::input_id) {
        let lines: Topic<Unit, Raw> = Topic::named(id.clone());
        job.task(lines, |stage| match settings.reducers {
            0 => Pipe::new(stage, &id, Role::OnlyMapper, &settings),
            _ => Pipe::new(stage, &id, Role::Mapper, &settings),
        });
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
    Shuffle(Output<Raw, (Raw, Raw)>),
    Output(Output<Unit, Raw>),
}

/// One run of a program.
struct Pipe {
    role: Role,
    settings: Rc<Settings>,
    /// A mapper's lines, in blocks under one key, or a reducer's values under their keys.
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
    fn new(stage: &Stage, name: &str, role: Role, settings: &Rc<Settings>) -> Self {
        Self {
            role,
            settings: settings.clone(),
            input: Sorter::new(stage, &format!("{name}-read")),
            blocks: stage.store(&format!("{name}-written")),
            destination: match role {
                Role::Mapper => Destination::Shuffle(stage.output(SHUFFLE)),
                Role::OnlyMapper | Role::Reducer => Destination::Output(stage.output(OUTPUT)),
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
                    cx.out.send(shuffle, self.settings.partition_key(key), (key, value))?
                }
                Destination::Output(output) => cx.out.send(output, (), &[key, b"\t", value].concat())?,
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

    /// The next bytes for the program's stdin. None means the end.
    fn next_input(&self, reading: &mut Reading, cx: &mut Context) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < BLOCK_BYTES
            && let Some((key, item)) = self.input.next(reading, cx)?
        {
            match self.role {
                Role::Reducer => lines::expand(key, &item, &mut bytes),
                Role::Mapper | Role::OnlyMapper => bytes.extend_from_slice(&item),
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

impl Task<Raw, (Raw, Raw)> for Pipe {
    fn process(&mut self, group: Record<'_, Raw, (Raw, Raw)>, cx: &mut Context) -> Result<()> {
        self.input.add(group.value.0, group.value.1, cx)
    }

    fn end(&mut self, cx: &mut Context) -> Result<Step> {
        self.advance(cx)
    }
}
