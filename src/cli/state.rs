//! `state`: committed values in a store of a job or of a savepoint.

use std::io::Write;

use grete_connector::Systems;
use grete_connector::system::Patience;
use grete_container::worker::search_changelog;
use grete_control::migration::Supply;
use grete_control::{discovery, stored};
use grete_core::query::{Findings, StateQuery};
use grete_core::{Error, Result, tell};
use grete_plan::JobModel;
use grete_plan::migrate::Cargo;
use serde_json::json;

use super::job::JobArguments;
use super::printer::Printer;
use super::table::print_json;
use crate::App;
use crate::savepoint::Savepoint;

const AS_IT_IS_RUN: &str = "with the arguments that the job is run with, and a script's file in place of its name";

/// Under this name, clap takes it for one value.
type RawKey = Vec<u8>;

/// Prints committed entries of a store: key, value and task, with tabs between
#[derive(clap::Args)]
#[command(mut_arg("job", |job| job.index(1).required(true).help("A job's name, its NAME_ID, or an application id")))]
#[command(after_help = "Keys are written as they are shown, and ordered by their stored bytes.

Examples:
  grete state clicks totals ada
  grete state clicks totals --from a --to b --limit 1000 --json
  grete state clicks totals ada --stopped --config-path config/clicks.properties
  grete state clicks totals ada --savepoint hdfs:///savepoints/clicks-monday")]
pub struct ShowState {
    #[command(flatten)]
    job: JobArguments,
    /// The store's name
    #[arg(index = 2)]
    store: String,
    /// Only this key; it is an error if no task has it
    #[arg(index = 3, conflicts_with_all = ["from", "from_raw", "to"], allow_negative_numbers = true)]
    key: Option<String>,
    /// Only keys from this one on
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    from: Option<String>,
    /// The same, by the key's stored bytes, as the end of a long listing gives them
    #[arg(long, value_name = "HEX", conflicts_with = "from", value_parser = |text: &str| hex::decode(text))]
    from_raw: Option<RawKey>,
    /// Only keys before this one
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    to: Option<String>,
    /// Only the task with this partition number
    #[arg(long, value_name = "N")]
    task: Option<u32>,
    /// At most so many entries [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: Option<u16>,
    /// Reads what a job that is not running has stored; add the arguments that it is run with
    #[arg(long, conflicts_with = "savepoint")]
    stopped: bool,
    /// Reads the savepoint in this folder
    #[arg(long, value_name = "URL")]
    savepoint: Option<String>,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

impl ShowState {
    /// The job whose code must decode the entries, unless a running job does that.
    pub fn stored_job(&self) -> Option<&JobArguments> {
        (self.stopped || self.savepoint.is_some()).then_some(&self.job)
    }

    pub async fn run(self, app: &App) -> Result<()> {
        let is_stored = self.stored_job().is_some();
        let Self { job, store, key, from, from_raw, to, task, limit, savepoint, json, .. } = self;
        let query = StateQuery {
            store,
            key,
            from,
            from_raw: from_raw.unwrap_or_default(),
            to,
            task,
            limit: limit.map(usize::from),
        };
        let findings = match is_stored {
            true => search_stored(app, job, savepoint.as_deref(), &query).await?,
            false => search_running(&job.job.unwrap_or_default(), &query).await?,
        };
        if let Some(key) = query.key.filter(|_| findings.entries.is_empty()) {
            return Err(Error::permanent(format!("store {} has no key {key:?}", query.store)));
        }
        let entries = findings.entries.iter();
        if json {
            print_json(&Vec::from_iter(entries.map(|it| json!({"key": it.key, "value": it.value, "task": it.task}))))?;
        } else {
            let mut out = super::stdout::Stdout;
            entries.into_iter().try_for_each(|it| {
                writeln!(out, "{}\t{}\t{}", on_one_line(&it.key), on_one_line(&it.value), it.task)
            })?;
        }
        if let Some(next) = findings.next {
            tell!("There is more, from {} on: use --from-raw {}", on_one_line(&next.key), hex::encode(next.raw_key));
        }
        Ok(())
    }
}

async fn search_running(name: &str, query: &StateQuery) -> Result<Findings> {
    let job = grete_client::find_job(name).await?;
    match job.query(query.clone()).await {
        Err(error) if job.status().await.is_ok_and(|status| status.result().is_some()) => {
            Err(error.remedy(format!("add --stopped, {AS_IT_IS_RUN}")))
        }
        findings => findings,
    }
}

async fn search_stored(app: &App, job: JobArguments, savepoint: Option<&str>, query: &StateQuery) -> Result<Findings> {
    let unclear = |error: Error| error.context(format!("a job that is not running is found {AS_IT_IS_RUN}"));
    let mut configured = job.named_in(app).configure(app).map_err(unclear)?;
    let (program, config) = (configured.definition.program(&configured.config)?, configured.config.clone());
    let cargo = Cargo::State(query.store.clone());
    let search = async |model: &JobModel, changelog: Supply<'_>| {
        let (stage, _) = model.store(&query.store).ok_or_else(|| {
            let names = Vec::from_iter(model.stages.iter().flat_map(|stage| &stage.stores).map(|it| it.name.as_str()));
            Error::config(format!("there is no store {}", query.store))
                .remedy(format!("name one of: {}", names.join(", ")))
        })?;
        let mut findings = Findings::default();
        for task in (0..stage.tasks).filter(|task| query.task.is_none_or(|only| only == *task)) {
            let found = search_changelog(&program, &config, query, task, changelog(&cargo, task)).await?;
            findings = findings.merge(found, query)?;
        }
        Ok(findings)
    };
    if let Some(url) = savepoint {
        let savepoint = Savepoint::open(url, &config)?;
        return search(&savepoint.recorded.model, &|cargo, task| savepoint.contents(cargo, task)).await;
    }
    let _printer = Printer::attach(&mut configured).map_err(unclear)?;
    let plan = discovery::bind(configured.graph, &configured.config).map_err(unclear)?;
    let systems = Systems::new(&configured.config, Patience::Brief);
    let model = grete_am::recorded_model(&plan, &systems).await?.ok_or_else(|| {
        Error::config(format!("job {} has nothing stored", plan.job)).remedy("add the arguments that it is run with")
    })?;
    let recorded = stored::recorded(&plan, &systems, model, false).await?;
    search(&recorded.model, &|cargo, task| stored::contents(&plan, &systems, &recorded, cargo, task)).await
}

/// Stored text must not break the columns, or steer the terminal.
pub fn on_one_line(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() }).collect()
}
