//! `checkpoint`: where a job will go on, and moving it elsewhere.

use std::collections::BTreeMap;

use grete_am::stopped_job::{Checkpoints, read_checkpoints, rewrite_checkpoints};
use grete_connector::Systems;
use grete_connector::system::{At, Extent, Patience, Position, Purpose};
use grete_core::{Error, Result, Split, StreamName, tell};
use grete_plan::checkpoint::{Checkpoint, InputMark};
use grete_plan::replay::Rewind;
use grete_plan::{JobModel, Plan};
use serde::Serialize;

use super::job::{JobArguments, Prepared};
use super::place::{self, Place};
use super::printer::Printer;
use super::table::{print_json, write_table};
use crate::App;

/// Shows the offsets from which a job goes on, or moves those of a stopped job
#[derive(clap::Args)]
#[command(after_help = "Name the job with the arguments that it is run with.

Examples:
  grete checkpoint --config-path config/clicks.properties
  grete checkpoint --config-path config/clicks.properties --to 2025-03-01T12:00:00Z --reset-state
  grete checkpoint --config-path config/clicks.properties --to 1043 --stream clicks --partition 2 --keep-state")]
pub struct ShowCheckpoint {
    #[command(flatten)]
    pub job: JobArguments,
    /// Moves the inputs to oldest, newest, an offset, or a time like 2025-03-01T12:00:00Z
    #[arg(long, value_name = "PLACE")]
    to: Option<Place>,
    /// Moves only the stream with this id, which may be a repartition stream
    #[arg(long, value_name = "ID", requires = "to")]
    stream: Option<String>,
    /// Moves only this partition
    #[arg(long, value_name = "N", requires = "to")]
    partition: Option<u32>,
    /// Leaves the stores as they are, so that records which are read again count again
    #[arg(long, requires = "to", conflicts_with = "reset_state")]
    keep_state: bool,
    /// Empties all stores and repartition streams
    #[arg(long, requires = "to")]
    reset_state: bool,
    /// Has event time start again with the next record, and keeps offsets and state; --to does so too
    #[arg(long, conflicts_with = "to")]
    reset_time: bool,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    task: String,
    stream: String,
    partition: u32,
    offset: i64,
    newest: Option<i64>,
}

/// By stream and partition.
type Moves = BTreeMap<(StreamName, u32), Position>;

impl ShowCheckpoint {
    pub async fn run(self, app: &App) -> Result<()> {
        let mut configured = self.job.configure(app)?;
        let _printer = Printer::attach(&mut configured)?;
        let Prepared { config, plan, migration, .. } = configured.prepare(false).await?;
        let model = migration.after.model;
        let systems = Systems::new(&config, Patience::Brief);
        if let Some(to) = self.to {
            let moves = self.find_moves(to, &plan, &model, &systems).await?;
            let change = async |model: &JobModel, checkpoints: &mut Checkpoints| {
                let rewound = rewound(&moves, model, checkpoints, self.reset_state);
                let entries = super::dead_letters::supersede(rewound, &plan, &systems).await?;
                if self.reset_state {
                    empty_state(&plan, model, &systems, checkpoints).await?;
                }
                checkpoints.values_mut().for_each(Checkpoint::forget_time);
                apply(&moves, &plan, model, checkpoints).map(|()| entries)
            };
            rewrite_checkpoints(&plan, &config, &systems, change).await?;
        } else if self.reset_time {
            let change = async |_: &JobModel, checkpoints: &mut Checkpoints| {
                checkpoints.values_mut().for_each(Checkpoint::forget_time);
                Ok(Vec::new())
            };
            rewrite_checkpoints(&plan, &config, &systems, change).await?;
        }

        // What is shown is what is stored, which may still be that of an earlier shape of the job.
        let model = grete_am::recorded_model(&plan, &systems).await?.unwrap_or(model);
        let rows = rows(&model, &read_checkpoints(&plan, &systems, &model).await?, &systems).await?;
        if self.json {
            return print_json(&rows);
        }
        if rows.is_empty() {
            tell!("job {} has no checkpoint", plan.job);
            return Ok(());
        }
        let cells = |Row { task, stream, partition, offset, newest }| {
            let known = |number: Option<i64>| number.map_or("-".into(), |number| number.to_string());
            [
                task,
                stream,
                partition.to_string(),
                offset.to_string(),
                known(newest),
                known(newest.map(|end| end - offset)),
            ]
        };
        let titles = ["TASK", "STREAM", "PARTITION", "OFFSET", "NEWEST", "LAG"];
        Ok(write_table(&mut super::stdout::Stdout, titles, rows.into_iter().map(cells))?)
    }

    /// Checks the request and looks its positions up, before anything changes.
    async fn find_moves(&self, to: Place, plan: &Plan, model: &JobModel, systems: &Systems) -> Result<Moves> {
        if model.stages.iter().any(|stage| !stage.stores.is_empty()) && !self.keep_state && !self.reset_state {
            return Err(Error::config(format!("job {} has state, which holds what it has read so far", plan.job))
                .remedy("add --reset-state to empty it, or --keep-state to leave it as it is"));
        }
        let movable = model.streams.iter().filter(|(_, stream)| stream.is_input() || !self.reset_state);
        let is_meant = |id: &String, is_input| self.stream.as_ref().map_or(is_input, |named| named == id);
        let chosen: Vec<_> = movable.clone().filter(|(id, stream)| is_meant(id, stream.is_input())).collect();
        if chosen.is_empty() || chosen.len() > 1 && matches!(to, Place::Offset(_)) {
            let ids: Vec<&str> = movable.map(|(id, _)| id.as_str()).collect();
            return Err(Error::config("it is not clear which stream to move")
                .remedy(format!("pass --stream with one of: {}", ids.join(", "))));
        }
        let mut moves = Moves::new();
        for stream in chosen.iter().flat_map(|(_, stream)| stream.members()) {
            let splits = place::splits(&stream.name.name, stream.partitions, self.partition)?;
            let positions = to.find(&*systems.source(&stream.name.system)?, &splits).await?;
            moves.extend(splits.iter().map(|split| (stream.name.clone(), split.partition)).zip(positions));
        }
        Ok(moves)
    }
}

/// By stream and partition, from where on the job meets its records again. Repartition streams are filled again.
fn rewound(moves: &Moves, model: &JobModel, checkpoints: &Checkpoints, resets_state: bool) -> Rewind {
    let mut rewind = Rewind::default();
    for mark in checkpoints.values().flat_map(|checkpoint| &checkpoint.inputs) {
        let to = moves.get(&(mark.stream.clone(), mark.partition)).filter(|to| to.offset < mark.position.offset);
        to.map(|to| rewind.from.entry(mark.stream.name.clone()).or_default().insert(mark.partition, to.offset));
    }
    if resets_state || !rewind.from.is_empty() {
        for stream in model.streams.values().filter(|stream| stream.is_repartition()) {
            rewind.from.entry(stream.name.name.clone()).or_insert((0..stream.partitions).map(|it| (it, 0)).collect());
        }
    }
    rewind
}

/// The streams go first. If the checkpoints do not follow, the job refuses to run rather than miss its state.
async fn empty_state(plan: &Plan, model: &JobModel, systems: &Systems, checkpoints: &mut Checkpoints) -> Result<()> {
    let mut streams = model.own_streams(plan);
    streams.retain(|stream| stream.purpose != Purpose::Table);
    let names: Vec<String> = streams.iter().map(|stream| stream.name.clone()).collect();
    let log = systems.log(&plan.log_system)?;
    log.delete(&names).await?;
    log.create(&streams).await?;
    for checkpoint in checkpoints.values_mut() {
        let Checkpoint { inputs, promises, .. } = std::mem::take(checkpoint);
        let inputs = inputs.into_iter().filter(|mark| !names.contains(&mark.stream.name));
        *checkpoint = Checkpoint { inputs: inputs.collect(), promises, ..Checkpoint::default() };
    }
    Ok(())
}

fn apply(moves: &Moves, plan: &Plan, model: &JobModel, checkpoints: &mut Checkpoints) -> Result<()> {
    for (task, checkpoint) in checkpoints {
        let Some(stage) = plan.graph.stages.iter().find(|stage| *stage.name == *task.stage) else { continue };
        for (_, stream, partition) in model.partitions_of(stage, task) {
            let Some(position) = moves.get(&(stream.clone(), partition)).cloned() else {
                continue;
            };
            if checkpoint.progress.ended {
                return Err(Error::config(format!("task {task} has finished, and cannot go back"))
                    .remedy("choose another --partition, add --reset-state, or start afresh with `grete reset`"));
            }
            match checkpoint.inputs.iter_mut().find(|mark| (&mark.stream, mark.partition) == (stream, partition)) {
                Some(mark) => mark.position = position,
                None => checkpoint.inputs.push(InputMark {
                    stream: stream.clone(),
                    partition,
                    position,
                    time: None,
                    timestamp: None,
                }),
            }
        }
    }
    Ok(())
}

async fn rows(model: &JobModel, checkpoints: &Checkpoints, systems: &Systems) -> Result<Vec<Row>> {
    let mut newest = BTreeMap::<&StreamName, Vec<Position>>::new();
    for stream in model.streams.values().flat_map(|stream| stream.members()) {
        let (source, name) = (systems.source(&stream.name.system)?, &stream.name.name);
        if source.extent(name) == Extent::Endless && source.describe(name).await?.is_some() {
            let splits = Split::all(name, stream.partitions);
            // A watched folder cannot tell.
            newest.insert(&stream.name, source.locate(&splits, At::Newest).await.unwrap_or_default());
        }
    }
    let marks =
        model.tasks().flat_map(|task| checkpoints[&task].inputs.iter().map(move |mark| (task.to_string(), mark)));
    let row = |(task, mark): (String, &InputMark)| {
        let (id, stream) = model.streams.iter().find(|(_, stream)| stream.member(&mark.stream).is_some())?;
        let id = if stream.matches.is_empty() { id } else { &mark.stream.name };
        let newest = newest.get(&mark.stream).and_then(|ends| ends.get(mark.partition as usize)).map(|end| end.offset);
        Some(Row { task, stream: id.clone(), partition: mark.partition, offset: mark.position.offset, newest })
    };
    Ok(marks.filter_map(row).collect())
}
