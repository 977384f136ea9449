//! Runs a task's program on threads beside the worker, which must never wait for it.

use std::cell::Cell;
use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, TrySendError, sync_channel};

use grete_core::settings::JOB_EDITION;
use grete_core::{Error, Result};
use grete_task::Context;
use grete_task::codec::{Codec, Field};

use super::aggregate::Aggregate;
use super::lines::{Block, Groups, LONGEST_OUTPUT_LINE, Packer, Take, expand, read_lines};
use super::settings::{Program, Settings};
use super::shell::{Counts, Shell, Source};

/// How many blocks may wait on their way to a program, and from it.
const QUEUE_BLOCKS: usize = 64;
/// How much of a mapper's output is grouped, and combined, at a time.
const GROUP_BYTES: usize = 32 << 20;

thread_local! {
    /// A worker stands for one core, so it runs one program at a time.
    static BUSY: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// With the number of its input.
    Mapper(u32),
    Reducer,
}

pub enum Event {
    Block(Vec<u8>),
    Succeeded(Counts),
}

/// Dropping it kills the program.
pub struct Running {
    input: Option<SyncSender<Vec<u8>>>,
    refused: Option<Vec<u8>>,
    events: Receiver<Result<Event>>,
    shell: Arc<Shell>,
}

impl Running {
    /// Gives `None` while another of the worker's tasks runs its program.
    pub fn start(role: Role, settings: &Arc<Settings>, cx: &Context) -> Result<Option<Self>> {
        if BUSY.get() {
            return Ok(None);
        }
        let shell = Arc::new(Shell::new(settings.clone(), variables(role, settings, cx)?));
        let (input, blocks) = sync_channel(QUEUE_BLOCKS);
        let (tell, events) = sync_channel(QUEUE_BLOCKS);
        let work = Work { settings: settings.clone(), shell: shell.clone() };
        std::thread::Builder::new().name("program".into()).spawn(move || {
            let mut packer = Packer::new(|block| Ok(tell.send(Ok(Event::Block(block)))?));
            let outcome = match role {
                Role::Mapper(_) => work.map(blocks, &mut packer),
                Role::Reducer => work.reduce(blocks, &mut |key, value| packer.add(key, value)),
            };
            let outcome = outcome.and_then(|()| packer.close_block()).map(|()| Event::Succeeded(work.shell.counts()));
            // The task must be the last to hold the folders, or the process could end before they are removed.
            drop(work);
            // The task may be gone.
            let _ = tell.send(outcome);
        })?;
        BUSY.set(true);
        Ok(Some(Self { input: Some(input), refused: None, events, shell }))
    }

    /// Offers the program the next bytes, of which none mean the end. Says whether it took any.
    pub fn feed(&mut self, next: impl FnOnce() -> Result<Vec<u8>>) -> Result<bool> {
        let Some(input) = &self.input else { return Ok(false) };
        let bytes = self.refused.take().map_or_else(next, Ok)?;
        match (!bytes.is_empty()).then(|| input.try_send(bytes)) {
            Some(Ok(())) => return Ok(true),
            Some(Err(TrySendError::Full(bytes))) => self.refused = Some(bytes),
            None | Some(Err(TrySendError::Disconnected(_))) => self.input = None,
        }
        Ok(false)
    }

    pub fn poll(&self) -> Result<Option<Event>> {
        match self.events.try_recv() {
            Ok(event) => event.map(Some),
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::Disconnected) => Err(Error::transient("the program's thread has died")),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        BUSY.set(false);
        self.shell.kill();
    }
}

/// What Hadoop tells a program of its task, under the new names and the old, and then the job's own variables.
fn variables(role: Role, settings: &Settings, cx: &Context) -> Result<Vec<(String, String)>> {
    let (letter, number, given) = match role {
        Role::Mapper(input) => ('m', cx.partition() * settings.inputs + input, &settings.map_variables),
        Role::Reducer => ('r', cx.partition(), &settings.reduce_variables),
    };
    let job = format!("{}_0001", cx.config().optional(&JOB_EDITION)?.unwrap_or_else(|| "0".into()));
    let task = format!("{job}_{letter}_{number:06}");
    let mut facts = vec![
        (["mapreduce_job_id", "mapred_job_id"], format!("job_{job}")),
        (["mapreduce_task_id", "mapred_tip_id"], format!("task_{task}")),
        (["mapreduce_task_attempt_id", "mapred_task_id"], format!("attempt_{task}_0")),
        (["mapreduce_task_partition", "mapred_task_partition"], number.to_string()),
        (["mapreduce_task_ismap", "mapred_task_is_map"], (role != Role::Reducer).to_string()),
    ];
    facts.extend(cx.file().map(|file| (["mapreduce_map_input_file", "map_input_file"], file.to_owned())));
    if let Some(bytes) = cx.file_bytes() {
        facts.push((["mapreduce_map_input_start", "map_input_start"], bytes.start.to_string()));
        facts.push((["mapreduce_map_input_length", "map_input_length"], (bytes.end - bytes.start).to_string()));
    }
    let facts = facts.into_iter().flat_map(|(names, value)| names.map(|name| (name.to_owned(), value.clone())));
    Ok(facts.chain(given.iter().cloned()).collect())
}

struct Work {
    settings: Arc<Settings>,
    shell: Arc<Shell>,
}

impl Work {
    fn run(&self, program: &Program, source: Source, take: Take<'_>) -> Result<()> {
        match program {
            Program::Command(command) => self.shell.run(command, source, take),
            Program::Identity => source(&mut |key, value| match key.len() + value.len() {
                ..=LONGEST_OUTPUT_LINE => take(key, value),
                _ => Err(Error::permanent(format!("a line has over {LONGEST_OUTPUT_LINE} bytes"))),
            }),
            Program::Aggregate => {
                let mut aggregate = Aggregate::default();
                source(&mut |key, value| aggregate.add(key, value, take))?;
                aggregate.finish(take)
            }
        }
    }

    fn map(&self, blocks: Receiver<Vec<u8>>, packer: &mut Packer<impl FnMut(Vec<u8>) -> Result<()>>) -> Result<()> {
        let Settings { mapper, line_fields, reducers, .. } = &*self.settings;
        let needs_keys = !matches!(mapper, Program::Command(command) if command.input_separator.is_none());
        let line_fields = line_fields.clone();
        let source: Source = Box::new(move |take| {
            let mut digits = Vec::new();
            read_lines(Joined { blocks, block: io::Cursor::default() }, usize::MAX, |offset, line| {
                digits.clear();
                let (key, value) = match &line_fields {
                    Some(fields) => fields.split(line),
                    None if needs_keys => write!(digits, "{offset}").map(|()| (&digits[..], line))?,
                    None => (&[][..], line),
                };
                take(key, value)
            })
        });
        if *reducers == 0 {
            return self.run(mapper, source, &mut |key, value| packer.add(key, value));
        }
        let mut groups = Groups::default();
        self.run(mapper, source, &mut |key, value| {
            groups.add(key, value);
            if groups.bytes < GROUP_BYTES { Ok(()) } else { self.combine(std::mem::take(&mut groups), packer) }
        })?;
        self.combine(groups, packer)
    }

    fn combine(&self, groups: Groups, packer: &mut Packer<impl FnMut(Vec<u8>) -> Result<()>>) -> Result<()> {
        let Some(combiner) = self.settings.combiner.as_ref().filter(|_| groups.bytes > 0) else {
            return packer.add_groups(groups);
        };
        let order = self.settings.order.clone();
        let mut combined = Groups::default();
        self.run(combiner, Box::new(move |take| groups.drain_sorted(order.as_ref(), take)), &mut |key, value| {
            combined.add(key, value);
            if combined.bytes < GROUP_BYTES { Ok(()) } else { packer.add_groups(std::mem::take(&mut combined)) }
        })?;
        packer.add_groups(combined)
    }

    fn reduce(&self, blocks: Receiver<Vec<u8>>, take: Take<'_>) -> Result<()> {
        // Hadoop drops whatever a reducer without input writes.
        let Ok(first) = blocks.recv() else { return Ok(()) };
        let source: Source = Box::new(move |take| {
            for block in std::iter::once(first).chain(blocks) {
                Block::decode(Field::of(&block))?
                    .into_iter()
                    .try_for_each(|(key, values)| expand(key, values, take))?;
            }
            Ok(())
        });
        self.run(&self.settings.reducer, source, take)
    }
}

/// Blocks of text as one.
struct Joined {
    blocks: Receiver<Vec<u8>>,
    block: io::Cursor<Vec<u8>>,
}

impl Read for Joined {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.block.fill_buf()?.is_empty() {
            self.block = io::Cursor::new(self.blocks.recv().unwrap_or_default());
        }
        self.block.read(into)
    }
}
