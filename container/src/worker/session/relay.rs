//! A worker's side of the progress stream: it reports on its own tasks, and passes others' progress on to them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use grete_connector::system::{At, Chunk, Framing, Writer};
use grete_core::batch::{HeaderList, OutBatch, RawRecord};
use grete_core::stored::Stored;
use grete_core::{Error, Result, ResultExt, Split, now_ms};
use grete_plan::time::{Board, Progress, Report, Reporter};
use grete_plan::{JobModel, envelope};

use super::Session;
use crate::worker::readers::{Feeds, Readers, Start, TaskKey};
use crate::worker::shared::Shared;
use crate::worker::task::{Input, Task, TaskState};

/// What the subscription to the progress stream is known by. No task has it.
pub(super) const PROGRESS: TaskKey = 0;

pub struct Relay {
    /// Absent in a job whose tasks need to hear nothing of each other.
    pub stream: Option<Split>,
    pub board: Board,
    /// The next offset to read.
    pub offset: i64,
    is_caught_up: bool,
    has_news: bool,
    /// By stage.
    reporters: BTreeMap<Arc<str>, Reporter>,
}

impl Relay {
    pub async fn open(shared: &Shared, model: &JobModel, run: &str, readers: &mut Readers) -> Result<Self> {
        let stream = shared.plan.has_progress_stream().then(|| Split::new(shared.plan.progress_stream(), 0));
        let mut offset = 0;
        if let Some(split) = &stream {
            let position = &shared.log.locate(std::slice::from_ref(split), At::Oldest).await?.pop().unwrap_or_default();
            let start = Start { system: &shared.plan.log_system, split, position, framing: Framing::Lines };
            readers.subscribe(&shared.systems, PROGRESS, Feeds::Input(0), start)?;
            offset = position.offset;
        }
        let board =
            Board::new(model.generation, run, model.stages.iter().map(|stage| (stage.name.clone(), stage.tasks)));
        Ok(Self { stream, board, offset, is_caught_up: false, has_news: false, reporters: BTreeMap::new() })
    }

    pub fn receive(&mut self, chunk: &Chunk) -> Result<()> {
        for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
            let record = record?;
            if let Some(value) = record.value {
                self.board.read(record.key.unwrap_or_default(), Report::from_stored(value)?);
                self.has_news = true;
            }
        }
        self.offset = chunk.next;
        self.is_caught_up = chunk.end.is_some_and(|end| chunk.next >= end);
        Ok(())
    }

    /// After the worker has taken on tasks: it knows neither what they have written, nor where their inputs end.
    pub fn start_anew(&mut self) {
        self.reporters.clear();
        self.board.forget_ends();
        self.has_news = true;
    }
}

fn is_relayed(input: &Input) -> bool {
    input.declaration.stream.repartition && input.flow.over.is_none()
}

impl Session<'_> {
    /// In a commit, after its flush: reports on each stage whose tasks have moved on. Says whether there was one.
    pub async fn report_progress(&mut self) -> Result<bool> {
        let Some(stream) = &self.relay.stream else { return Ok(false) };
        let written = self.writers.repartition_ends();
        let mut has_reported = false;
        for (stage, modelled) in self.shared.plan.graph.stages.iter().zip(&self.model.stages) {
            let is_heard = stage.outputs.iter().any(|output| output.repartition) || self.shared.tuning.needs_front;
            let is_reported = |task: &&Task| task.id.stage == modelled.name && task.life != TaskState::Standby;
            let tasks = self.tasks.values().filter(is_reported);
            let numbers = BTreeSet::from_iter(tasks.clone().map(|task| task.id.partition));
            if !is_heard || numbers.is_empty() {
                continue;
            }
            let new = || Reporter::new(self.model.generation, modelled.name.clone());
            let reporter = self.relay.reporters.entry(modelled.name.clone()).or_insert_with(new);
            for (id, partition, end) in written.iter().filter(|(id, ..)| stage.outputs.iter().any(|it| it.id == **id)) {
                reporter.wrote(id, *partition, *end);
            }
            let progress = Progress::of_all(tasks.map(|task| &task.progress), &self.owner.run);
            let Some(report) = reporter.report(&numbers, progress, || RandomState::new().hash_one(())) else {
                continue;
            };
            let (key, value) = (format!("{}/{}", stage.name, self.owner.slot), report.to_stored()?);
            let record = RawRecord {
                timestamp: now_ms(),
                key: Some(key.as_bytes()),
                value: Some(&value),
                ..RawRecord::default()
            };
            self.writers.log().write(stream, OutBatch::of(&record)).await?;
            has_reported = true;
        }
        Ok(has_reported)
    }

    /// Tells the partitions of repartition streams what their writers have reported.
    pub async fn relay_progress(&mut self) -> Result<()> {
        // Among old reports there are many gaps, and one look at the ends does for all.
        if !self.relay.has_news || self.relay.board.lacks_ends() && !self.relay.is_caught_up {
            return Ok(());
        }
        self.relay.has_news = false;
        let graph = &self.shared.plan.graph;
        let of_writers = |id| self.relay.board.progress(graph.writers(id).map(|stage| stage.name.as_str()));
        let progress = BTreeMap::from_iter(graph.repartitions().into_iter().map(|it| (&it.id, of_writers(&it.id))));
        let news = |input: &Input| {
            let progress = progress.get(&input.declaration.stream.id).filter(|_| is_relayed(input))?;
            input.clock.is_news(progress).then(|| progress.clone())
        };
        if !self.tasks.values().flat_map(|task| &task.inputs).any(|input| news(input).is_some()) {
            return Ok(());
        }
        if self.relay.board.lacks_ends() {
            self.find_ends().await.context(|| "cannot find the ends of the repartition streams")?;
        }
        for (key, task) in &mut self.tasks {
            for input in &mut task.inputs {
                let Some(progress) = news(input) else { continue };
                let end = self.relay.board.end(&input.declaration.stream.id, input.split.partition);
                self.deliveries.expect(*key, end, &progress, &self.owner.run);
                input.clock.expect(end, progress);
                self.ready.insert(*key);
            }
        }
        Ok(())
    }

    async fn find_ends(&mut self) -> Result<()> {
        let inputs = Vec::from_iter(self.tasks.values().flat_map(|task| &task.inputs).filter(|it| is_relayed(it)));
        let splits = Vec::from_iter(inputs.iter().map(|input| input.split.clone()));
        let ends = self.ends_of(&splits).await?;
        let names = inputs.iter().map(|input| (input.declaration.stream.id.as_str(), input.split.partition));
        self.relay.board.found_ends(names.zip(ends).map(|((id, partition), end)| (id, partition, end)));
        Ok(())
    }

    /// Where partitions of repartition streams end, beyond doubt.
    pub async fn ends_of(&self, splits: &[Split]) -> Result<Vec<i64>> {
        let log = &self.shared.log;
        match log.needs_barriers() {
            _ if splits.is_empty() => Ok(Vec::new()),
            true => write_barriers(&mut *log.writer().await?, splits).await,
            false => Ok(log.locate(splits, At::Newest).await?.into_iter().map(|end| end.offset).collect()),
        }
    }
}

/// Appends a marker to each partition, and gives the offsets after them. Only a true leader can take one.
async fn write_barriers(writer: &mut dyn Writer, splits: &[Split]) -> Result<Vec<i64>> {
    let mut headers = HeaderList::default();
    let marker = envelope::control(None, &mut headers);
    for split in splits {
        writer.write(split, OutBatch::of(&marker)).await?;
    }
    writer.commit().await?;
    let end =
        |split| writer.end_offset(split).ok_or_else(|| Error::transient(format!("{split}: the barrier has no offset")));
    splits.iter().map(end).collect()
}
