//! `list`: the known runs.

use grete_core::Result;
use serde_json::json;

use super::stdout::Stdout;
use super::table::{age, print_json, write_table};

/// Lists your local runs, and the Grete jobs on the cluster in HADOOP_CONF_DIR
#[derive(clap::Args)]
#[command(after_help = "Example:\n  grete list --all")]
pub struct List {
    /// Includes those that have ended, as far as YARN remembers them
    #[arg(long)]
    all: bool,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub async fn run(self) -> Result<()> {
        let runs = grete_client::list_jobs().await?.into_iter().filter(|run| self.all || run.result().is_none());
        if self.json {
            let runs = runs.map(|run| json!({"job": run.job, "run": run.run, "state": run.state(), "started_ms": run.started_ms, "url": run.url}));
            return print_json(&runs.collect::<Vec<_>>());
        }
        let rows = runs.map(|run| [run.job.clone(), run.state(), age(run.started_ms), run.run]);
        Ok(write_table(&mut Stdout, ["JOB", "STATE", "STARTED", "RUN"], rows)?)
    }
}
