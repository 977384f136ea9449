//! `dead-letters`: the records that a job could not use, and handing them back to it.

use std::io::{self, Write};
use std::ops::ControlFlow;

use grete_am::stopped_job::Entries;
use grete_connector::system::{At, Extent, Framing, Patience, Position};
use grete_connector::{Compacted, Systems};
use grete_core::batch::{HeaderList, RawRecord};
use grete_core::stored::Stored;
use grete_core::{Error, Result, Split, StreamName, tell};
use grete_plan::replay::{Replay, Replayed, Rewind};
use grete_plan::{JobModel, Plan, envelope};
use grete_task::engine::DeadLetter;

use super::job::{JobArguments, Prepared};
use super::printer::Printer;
use super::state::on_one_line;
use crate::App;

/// Every worker holds in memory what waits to be replayed.
const MOST_REPLAYED_BYTES: usize = 16 << 20;

/// Lists the bad and late records that a job has kept, or hands them back to it
#[derive(clap::Args)]
#[command(after_help = "Name the job with the arguments that it is run with.

Examples:
  grete dead-letters --config-path config/clicks.properties
  grete dead-letters --config-path config/clicks.properties --replay")]
pub struct DeadLetters {
    #[command(flatten)]
    pub job: JobArguments,
    /// Has the job process the bad ones once more when it next starts. Its inputs are not written to
    #[arg(long)]
    replay: bool,
    /// Lists those too that have been replayed
    #[arg(long, conflicts_with = "replay")]
    all: bool,
    /// Prints a JSON object for each
    #[arg(long, conflicts_with = "replay")]
    json: bool,
}

impl DeadLetters {
    pub async fn run(self, app: &App) -> Result<()> {
        let mut configured = self.job.configure(app)?;
        let _printer = Printer::attach(&mut configured)?;
        let plan = configured.plan().await?;
        let systems = Systems::new(&configured.config, Patience::Brief);
        let stream = plan.streams.get(Plan::DEAD_LETTERS).ok_or_else(|| {
            Error::config(format!("job {} keeps no dead letters", plan.job))
                .remedy("set streams.ID.on.error=dead-letter")
        })?;
        if systems.source(&stream.system)?.extent(&stream.name) != Extent::Endless {
            return Err(Error::config(format!("the dead letters are in files: {}", stream.name)).remedy(
                "read them with `grete consume`: each line is JSON with the record, its origin and the reason. \
                 To replay dead letters, have the job send them to a topic",
            ));
        }
        let log = systems.log(&plan.log_system)?;
        let has_checkpoints = log.describe(&plan.checkpoint_stream()).await?.is_some();
        let mut table = Compacted::new(log, &plan.checkpoint_stream());
        if self.replay {
            if plan.bounded || !has_checkpoints {
                return Err(Error::config(format!("job {} has no state to replay anything into", plan.job))
                    .remedy("run it again on its input"));
            }
            let Prepared { plan, migration, .. } = configured.prepare(false).await?;
            return replay(&plan, &migration.after.model, &systems, stream, table).await;
        }
        if has_checkpoints && !self.all {
            table.look().await?;
        }
        let mut replayed = table.get(Replayed::KEY)?.unwrap_or_default();
        let mut out = io::BufWriter::new(super::stdout::Stdout);
        visit(&systems, stream, &mut replayed, |letter| self.print(letter, &mut out).map(ControlFlow::Continue))
            .await?;
        Ok(out.flush()?)
    }

    fn print(&self, letter: DeadLetter<'_>, out: &mut impl Write) -> Result<()> {
        if self.json {
            return Ok(writeln!(out, "{}", letter.to_json()?)?);
        }
        let DeadLetter { record, reason, origin, .. } = letter;
        let [key, value] = [record.key, record.value].map(|bytes| String::from_utf8_lossy(bytes.unwrap_or_default()));
        let place =
            origin.map_or("-".into(), |origin| format!("{}/{}@{}", origin.stream, origin.partition, record.offset));
        let cells = [&place, reason, &key, &value];
        Ok(writeln!(out, "{}", cells.map(on_one_line).join("\t"))?)
    }
}

/// Moves the letters into the checkpoint stream, in one transaction with the position after them.
async fn replay(
    plan: &Plan,
    model: &JobModel,
    systems: &Systems,
    stream: &StreamName,
    mut table: Compacted,
) -> Result<()> {
    let log = systems.log(&plan.log_system)?;
    let mut writer = grete_control::streams::take_id(plan, model, &*log, Plan::DEAD_LETTERS).await?;
    table.catch_up().await?;
    let mut replayed: Replayed = table.get(Replayed::KEY)?.unwrap_or_default();
    if table.keys(Replay::ALL).next().is_some() {
        return Err(Error::config(format!("job {} has not processed the last replay yet", plan.job))
            .remedy("start or restart it, and then replay again"));
    }
    let largest = log.target(&plan.checkpoint_stream()).await?.map_or(0, |target| target.max_batch_bytes) * 9 / 10;
    let mut entries = Vec::new();
    let mut bytes = 0;
    let mut left_out = 0;
    let mut late = 0;
    let first = replayed.count;
    let take = |letter: DeadLetter<'_>| {
        if letter.is_late {
            late += 1;
            return Ok(ControlFlow::Continue(()));
        }
        let entry = entry_for(letter, first + entries.len() as u64, plan, model)?;
        match entry.filter(|(_, value)| value.len() <= largest) {
            Some(entry) => bytes += entries.push_mut(entry).1.len(),
            None => left_out += 1,
        }
        Ok(if bytes < MOST_REPLAYED_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    };
    let is_all = visit(systems, stream, &mut replayed, take).await?;
    replayed.count += entries.len() as u64;
    for (key, value) in &entries {
        table.write(&mut *writer, key, Some(value)).await?;
    }
    table.put(&mut *writer, Replayed::KEY, &replayed).await?;
    writer.commit().await?;

    tell!("job {} processes {} dead letters when it next starts", plan.job, entries.len());
    if left_out > 0 {
        tell!(
            "{left_out} were left out: rows that an output has refused, which could overwrite newer ones; records of a \
             broadcast input; or ones that are too large. --all lists them"
        );
    }
    if late > 0 {
        tell!(
            "{late} were only late, and would count twice. --all lists them; to have them in their windows, allow that much \
             lateness and rewind with `grete checkpoint --to oldest --reset-state`"
        );
    }
    if !is_all {
        tell!("more may be left; replay again after that");
    }
    Ok(())
}

/// What keeps the dead letters of the records that a rewind goes over from being replayed, now or later.
pub async fn supersede(mut rewind: Rewind, plan: &Plan, systems: &Systems) -> Result<Entries> {
    let Some(stream) = plan.streams.get(Plan::DEAD_LETTERS).filter(|_| !rewind.from.is_empty()) else {
        return Ok(Vec::new());
    };
    let source = systems.source(&stream.system)?;
    if source.extent(&stream.name) != Extent::Endless {
        return Ok(Vec::new());
    }
    let Some(info) = source.describe(&stream.name).await? else { return Ok(Vec::new()) };
    let ends = source.locate(&Split::all(&stream.name, info.partitions), At::Newest).await?;
    rewind.letters_until = ends.iter().map(|end| end.offset).collect();

    let mut table = Compacted::new(systems.log(&plan.log_system)?, &plan.checkpoint_stream());
    table.look().await?;
    let mut entries = Entries::new();
    for key in table.keys(Replay::ALL) {
        let waiting = Replay::origin(key).zip(table.get::<Replay>(key)?);
        if waiting.is_some_and(|(origin, replay)| rewind.covers(&origin, replay.offset)) {
            entries.push((key.to_owned(), None));
        }
    }
    let mut replayed: Replayed = table.get(Replayed::KEY)?.unwrap_or_default();
    replayed.rewinds.push(rewind);
    entries.push((Replayed::KEY.into(), Some(replayed.to_stored()?)));
    Ok(entries)
}

/// The letter's key and value in the checkpoint stream, if just one task reads the partition that it came from.
fn entry_for(letter: DeadLetter<'_>, number: u64, plan: &Plan, model: &JobModel) -> Result<Option<(String, Vec<u8>)>> {
    let Some(origin) = letter.origin else { return Ok(None) };
    let has_it = |id: &String| model.streams[id].members().iter().any(|member| member.name.name == *origin.stream);
    let inputs = plan.graph.stages.iter().filter(|stage| !stage.delivers).flat_map(|stage| &stage.inputs);
    let [input] = Vec::from_iter(inputs.filter(|input| has_it(&input.stream.id)))[..] else { return Ok(None) };
    let mut record = letter.record;
    let mut wrapped = HeaderList::default();
    if input.stream.repartition {
        record.headers = envelope::wrap(0, record.headers, &mut wrapped);
    }
    let entry = (Replay::key(origin, number), Replay::new(&record).to_stored()?);
    Ok(Some(entry).filter(|_| !input.broadcast))
}

/// Goes through the letters from the positions on, and moves those past them. Says whether it came to the end.
async fn visit(
    systems: &Systems,
    stream: &StreamName,
    Replayed { positions, rewinds, .. }: &mut Replayed,
    mut take: impl FnMut(DeadLetter<'_>) -> Result<ControlFlow<()>>,
) -> Result<bool> {
    let source = systems.source(&stream.system)?;
    let Some(info) = source.describe(&stream.name).await? else { return Ok(true) };
    let splits = Split::all(&stream.name, info.partitions);
    let ends = source.locate(&splits, At::Newest).await?;
    for ((split, oldest), end) in splits.iter().zip(source.locate(&splits, At::Oldest).await?).zip(ends) {
        let position = positions.entry(split.partition.to_string()).or_default();
        if position.identity != oldest.identity || position.offset < oldest.offset {
            *position = oldest;
        }
        let mut take = |offset, letter: DeadLetter<'_>| {
            let is_earlier = |rewind: &&Rewind| rewind.letters_until.get(split.partition as usize) > Some(&offset);
            let covers = |rewind: &Rewind| letter.origin.is_some_and(|it| rewind.covers(it, letter.record.offset));
            if rewinds.iter().filter(is_earlier).any(covers) { Ok(ControlFlow::Continue(())) } else { take(letter) }
        };
        if visit_partition(&*source, split, position, end.offset, &mut take).await?.is_break() {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn visit_partition(
    source: &dyn grete_connector::system::Source,
    split: &Split,
    position: &mut Position,
    end: i64,
    take: &mut impl FnMut(i64, DeadLetter<'_>) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let mut reader = source.reader();
    reader.subscribe(0, split.clone(), position.clone(), Framing::Lines);
    while position.offset < end {
        let chunk = reader.next().await?;
        for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
            let record: RawRecord<'_> = record?;
            position.offset = record.offset + 1;
            if DeadLetter::open(&record, |letter| take(record.offset, letter))?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        position.offset = chunk.next;
    }
    Ok(ControlFlow::Continue(()))
}
