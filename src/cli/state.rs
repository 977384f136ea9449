//! `state`: committed values in a running job's store.

use std::io::Write;

use grete_core::query::StateQuery;
use grete_core::{Error, Result};
use serde_json::json;

use super::table::print_json;

/// Prints committed entries of a running job's store: key, value and task, with tabs between
#[derive(clap::Args)]
#[command(after_help = "Keys are written as they are shown, and ordered by their stored bytes.

Examples:
  grete state clicks totals ada
  grete state clicks totals --from a --to b --limit 1000 --json")]
pub struct ShowState {
    /// A job's name, its NAME_ID, or an application id
    job: String,
    /// The store's name
    store: String,
    /// Only this key; it is an error if no task has it
    #[arg(conflicts_with_all = ["from", "to"], allow_negative_numbers = true)]
    key: Option<String>,
    /// Only keys from this one on
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    from: Option<String>,
    /// Only keys before this one
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    to: Option<String>,
    /// Only the task with this partition number
    #[arg(long, value_name = "N")]
    task: Option<u32>,
    /// At most so many entries [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: Option<u16>,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

impl ShowState {
    pub async fn run(self) -> Result<()> {
        let Self { job, store, key, from, to, task, limit, json } = self;
        let query = StateQuery { store, key, from, to, task, limit: limit.map(usize::from) };
        let findings = grete_client::find_job(&job).await?.query(query.clone()).await?;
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
        findings.next.iter().for_each(|next| eprintln!("There is more, from {:?} on.", next.key));
        Ok(())
    }
}

/// Stored text must not break the columns, or steer the terminal.
fn on_one_line(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() }).collect()
}
