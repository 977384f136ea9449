//! What a job's code declares, before any config is applied.

use std::collections::{BTreeMap, BTreeSet};

use grete_core::format::{Framing, RecordFormat};

/// A job's stages, each after those that write to its inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Graph {
    /// The stages.
    pub stages: Vec<Stage>,
    /// What keeps its outputs up to date.
    pub queries: Queries,
    /// The names of a fold without a window, and of a later one that takes its results as separate records.
    pub refold: Option<[String; 2]>,
}

/// By the id of an output whose rows are replaced or deleted later, the fingerprints of the queries that do so.
pub type Queries = BTreeMap<String, BTreeSet<String>>;

/// One kind of task.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stage {
    /// Its name, which is the id of its first input. Checkpoints are kept under it.
    pub name: String,
    /// What it reads.
    pub inputs: Vec<Input>,
    /// What it writes.
    pub outputs: Vec<Stream>,
    /// Its state.
    pub stores: Vec<Store>,
    /// How many tasks it is to have, if its code says so.
    pub parallelism: Option<u32>,
    /// Whether it may find records late that the job does not take itself.
    pub keeps_late: bool,
    /// Whether it only delivers its first output, from the repartition stream that is its input.
    pub delivers: bool,
}

impl Stage {
    /// Whether Grete, and not an input's producer, brings each key to its task.
    pub fn is_by_key(&self) -> bool {
        self.inputs.iter().any(Input::is_by_key)
    }

    /// Whether it works in rounds.
    pub fn has_feedback(&self) -> bool {
        self.inputs.iter().any(|input| input.feedback)
    }
}

/// A stream as the job's code knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stream {
    /// What the config and the command line call it.
    pub id: String,
    /// Whether it is the job's own, between two stages.
    pub repartition: bool,
    /// How its keys and values are encoded.
    pub format: RecordFormat,
}

/// A stream that a stage reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Input {
    /// The stream.
    pub stream: Stream,
    /// How its records are cut from text.
    pub framing: Framing,
    /// The header row of CSV records that bring none.
    pub columns: Option<String>,
    /// Whether every task reads all its partitions.
    pub broadcast: bool,
    /// For a repartition stream, whether each task reads what the writing task with its own number sent.
    pub one_to_one: bool,
    /// For a repartition stream, whether the stage writes it too, round after round.
    pub feedback: bool,
    /// Whether it is read to its current end before the stage's other inputs.
    pub bootstrap: bool,
    /// Among inputs that have records, the highest goes first.
    pub priority: i32,
    /// Whether its order means nothing to the job, so that a large file may be split among tasks.
    pub unordered: bool,
    /// Whether its records' times drive the watermark.
    pub timed: bool,
    /// Whether event timers, in its stage or a later one, wait for it.
    pub awaited: bool,
    /// Whether only its current rows count, so that it holds no time back once it has been read to its end.
    pub table: bool,
    /// Whether those times come from the records' content, not their timestamps.
    pub has_event_time: bool,
}

impl Input {
    /// Whether it is a repartition stream whose keys pick the tasks.
    pub fn is_by_key(&self) -> bool {
        self.stream.repartition && !self.broadcast && !self.one_to_one && !self.feedback
    }
}

/// A key-value store, of which each of a stage's tasks has its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Store {
    /// Its name, which is unique in the job.
    pub name: String,
    /// How its changelog's keys and values are encoded.
    pub format: String,
    /// In words, the settings under which alone its entries are right.
    pub settings: Option<String>,
    /// Which task an entry belongs to.
    pub routing: Routing,
    /// If its entries are timers in event time, how many milliseconds after their times they come due.
    pub event_delay: Option<i64>,
}

/// Which task a store's entry belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Routing {
    /// Nobody can tell.
    #[default]
    Unknown,
    /// That of the record key which is left of its key without so many bytes at the front and at the back.
    Trimmed(usize, usize),
    /// That of the record key which stands after so many bytes, behind its length as a big-endian `i32`.
    Prefixed(usize),
    /// Every task has it.
    Everywhere,
    /// Any, or none.
    Cache,
}

impl Routing {
    /// By the whole key.
    pub const WHOLE: Self = Self::Trimmed(0, 0);

    /// The record key in a stored key.
    pub fn key_in(self, stored: &[u8]) -> Option<&[u8]> {
        match self {
            Self::Trimmed(front, back) => stored.get(front..stored.len().checked_sub(back)?),
            Self::Prefixed(front) => {
                let (length, rest) = stored.get(front..)?.split_first_chunk()?;
                rest.get(..usize::try_from(i32::from_be_bytes(*length)).ok()?)
            }
            Self::Unknown | Self::Everywhere | Self::Cache => None,
        }
    }
}

impl Graph {
    /// The stage of that name.
    pub fn stage(&self, name: &str) -> Option<&Stage> {
        self.stages.iter().find(|stage| stage.name == name)
    }

    /// The streams that the job reads from outside, each once.
    pub fn inputs(&self) -> Vec<&Stream> {
        distinct(self.stages.iter().flat_map(|stage| &stage.inputs).map(|input| &input.stream), false)
    }

    /// The streams that the job writes for others, each once.
    pub fn outputs(&self) -> Vec<&Stream> {
        distinct(self.stages.iter().flat_map(|stage| &stage.outputs), false)
    }

    /// The streams between its stages, each once.
    pub fn repartitions(&self) -> Vec<&Stream> {
        distinct(self.stages.iter().flat_map(|stage| &stage.outputs), true)
    }

    /// The stages that write a stream.
    pub fn writers<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Stage> + Clone {
        self.stages.iter().filter(move |stage| stage.outputs.iter().any(|output| output.id == id))
    }
}

fn distinct<'a>(streams: impl Iterator<Item = &'a Stream>, repartition: bool) -> Vec<&'a Stream> {
    let mut found: Vec<&Stream> = Vec::new();
    for stream in streams.filter(|stream| stream.repartition == repartition) {
        if found.iter().all(|earlier| earlier.id != stream.id) {
            found.push(stream);
        }
    }
    found
}
