//! `plan`: what a job would do.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use grete_connector::Systems;
use grete_connector::system::Patience;
use grete_core::settings::{CONTAINER_CORES, CONTAINER_COUNT, CONTAINER_MEMORY_MB, Guarantee};
use grete_core::{Result, StreamName};
use grete_plan::graph::Stream;
use grete_plan::migrate::Change;
use serde::Serialize;

use super::drawing::{draw, edge};
use super::job::{JobArguments, Prepared};
use super::printer::Printer;
use super::silent::Silent;
use crate::App;

/// Checks a job's config and streams, and shows what would run; changes nothing
#[derive(clap::Args)]
#[command(after_help = "Example:
  grete plan word-count --input kafka://broker:9092/lines --output kafka://broker:9092/counts --containers 2")]
pub struct ShowPlan {
    #[command(flatten)]
    pub job: JobArguments,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Summary {
    job: String,
    bounded: bool,
    containers: u32,
    cores: u32,
    memory_mb: u32,
    stages: Vec<StageSummary>,
    #[serde(skip)]
    drawing: String,
    own_streams: Vec<StreamSummary>,
    changes: Vec<Change>,
    #[serde(skip)]
    changes_in_words: String,
    silent_partitions: Silent,
    ignored_keys: Vec<String>,
    /// By key, how it differs from Samza's.
    notes: BTreeMap<String, &'static str>,
}

#[derive(Serialize)]
struct StageSummary {
    name: String,
    tasks: u32,
    reads: Vec<StreamSummary>,
    stores: Vec<String>,
    writes: Vec<StreamSummary>,
}

#[derive(Serialize)]
struct StreamSummary {
    id: Option<String>,
    stream: String,
    partitions: Option<u32>,
    exists: bool,
    guarantee: Option<String>,
}

impl ShowPlan {
    pub async fn run(self, app: &App) -> Result<()> {
        let mut configured = self.job.configure(app)?;
        let for_yarn = grete_client::is_for_yarn(&configured.config)?;
        let printer = if for_yarn { None } else { Printer::attach(&mut configured)? };
        let summary =
            summarise(&configured.prepare(for_yarn).await?, printer.as_ref().map(|printer| &printer.stream)).await?;
        let stdout = &mut super::stdout::Stdout;
        Ok(if self.json {
            writeln!(stdout, "{}", serde_json::to_string_pretty(&summary)?)
        } else {
            summary.write(stdout)
        }?)
    }
}

async fn summarise(prepared: &Prepared, printed: Option<&StreamName>) -> Result<Summary> {
    let Prepared { config, plan, .. } = prepared;
    let model = prepared.model();
    let systems = Systems::new(config, Patience::Brief);
    let inputs = plan.graph.stages.iter().flat_map(|stage| &stage.inputs);
    let describe = async |Stream { id, repartition, .. }: &Stream| -> Result<StreamSummary> {
        let name = &plan.streams[id];
        let mut summary = StreamSummary {
            id: Some(id.clone()),
            stream: name.to_string(),
            partitions: None,
            exists: true,
            guarantee: None,
        };
        if let Some(read) = model.streams.get(id) {
            summary.partitions = Some(read.partitions);
            summary.stream = match inputs.clone().find(|input| *repartition && input.stream.id == *id) {
                Some(input) => edge(input).into(),
                None => summary.stream,
            };
            return Ok(summary);
        }
        summary.guarantee = Some(plan.guarantee_of(name, &systems)?.to_string());
        if Some(name) == printed {
            summary.stream = "the terminal".into();
            // What a run printed just before it was killed, the next prints again.
            summary.guarantee = Some(Guarantee::AtLeastOnce.to_string());
        } else {
            let target = systems.sink(&name.system)?.target(&name.name).await?;
            summary.partitions = target.map_or(Some(model.output_partitions(plan, id)), |target| target.partitions);
            summary.exists = target.is_some();
        }
        Ok(summary)
    };

    let mut stages = Vec::new();
    for (stage, modelled) in plan.graph.stages.iter().zip(&model.stages) {
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for input in &stage.inputs {
            reads.push(describe(&input.stream).await?);
        }
        for output in &stage.outputs {
            writes.push(describe(output).await?);
        }
        let stores = stage.stores.iter().map(|store| store.name.clone()).collect();
        stages.push(StageSummary { name: stage.name.clone(), tasks: modelled.tasks, reads, stores, writes });
    }
    let mut own_streams = Vec::new();
    for spec in model.own_streams(plan) {
        let exists = systems.log(&plan.log_system)?.describe(&spec.name).await?.is_some();
        let stream = format!("{}:{}", plan.log_system, spec.name);
        own_streams.push(StreamSummary {
            id: None,
            stream,
            partitions: Some(spec.partitions),
            exists,
            guarantee: None,
        });
    }
    let mut ignored_keys = Vec::new();
    for system in plan.streams.values().map(|name| &name.system).chain([&plan.log_system]).collect::<BTreeSet<_>>() {
        ignored_keys.extend(systems.get(system)?.ignored_keys());
    }
    let notes = grete_client::samza::notes(config);
    ignored_keys.retain(|key| !notes.contains_key(key));
    Ok(Summary {
        job: plan.job.to_string(),
        bounded: plan.bounded,
        containers: config.get(&CONTAINER_COUNT)?.get(),
        cores: config.get(&CONTAINER_CORES)?.get(),
        memory_mb: config.get(&CONTAINER_MEMORY_MB)?.get(),
        stages,
        drawing: draw(&plan.graph, model),
        own_streams,
        changes: prepared.migration.changes.clone(),
        changes_in_words: prepared.changes(),
        silent_partitions: Silent::find(plan, model, &systems).await?,
        ignored_keys,
        notes,
    })
}

fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Summary {
    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(
            out,
            "job {}, {}",
            self.job,
            if self.bounded { "until its input ends" } else { "until it is stopped" }
        )?;
        writeln!(
            out,
            "{} of {} and {} MiB",
            counted(self.containers, "container"),
            counted(self.cores, "core"),
            self.memory_mb
        )?;
        if self.stages.len() > 1 {
            write!(out, "\n{}", self.drawing)?;
        }
        for stage in &self.stages {
            writeln!(out, "\nstage {}, {}", stage.name, counted(stage.tasks, "task"))?;
            stage.reads.iter().try_for_each(|stream| writeln!(out, "  reads   {stream}"))?;
            stage.stores.iter().try_for_each(|store| writeln!(out, "  stores  {store}"))?;
            stage.writes.iter().try_for_each(|stream| writeln!(out, "  writes  {stream}"))?;
        }
        writeln!(out, "\nits own streams")?;
        self.own_streams.iter().try_for_each(|stream| writeln!(out, "  {stream}"))?;
        write!(out, "{}{}", self.changes_in_words, self.silent_partitions)?;
        if !self.notes.is_empty() {
            writeln!(out, "\nunlike in Samza")?;
        }
        self.notes.iter().try_for_each(|(key, note)| writeln!(out, "  {key} {note}"))?;
        if !self.ignored_keys.is_empty() {
            writeln!(out, "\nignored, because they mean nothing here")?;
        }
        self.ignored_keys.iter().try_for_each(|key| writeln!(out, "  {key}"))
    }
}

impl std::fmt::Display for StreamSummary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let facts = [
            Some(self.id.as_ref().map_or(self.stream.clone(), |id| format!("{id}: {}", self.stream))),
            self.partitions.map(|partitions| counted(partitions, "partition")),
            (!self.exists).then(|| "to be created".into()),
            self.guarantee.clone(),
        ];
        f.write_str(&facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
