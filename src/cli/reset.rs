//! `reset`: a stopped job forgets everything.

use std::io::{self, IsTerminal};

use grete_am::stopped_job::{existing_streams, reset};
use grete_connector::Systems;
use grete_connector::system::Patience;
use grete_control::discovery;
use grete_core::settings::EMBEDDED_SYSTEM;
use grete_core::{Error, Result, stderr, tell};

use super::job::JobArguments;
use super::printer::Printer;
use crate::App;

/// Deletes a stopped job's checkpoint and state, so that it starts afresh
#[derive(clap::Args)]
#[command(
    after_help = "Name the job with the arguments that it is run with. Its inputs, outputs and dead letters stay.

Example:
  grete reset --config-path config/clicks.properties"
)]
pub struct Reset {
    #[command(flatten)]
    pub job: JobArguments,
    /// Also deletes its outputs in the embedded log, which no other tool can empty
    #[arg(long)]
    embedded_outputs: bool,
    /// Does not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Reset {
    pub async fn run(self, app: &App) -> Result<()> {
        let mut configured = self.job.configure(app)?;
        let printer = Printer::attach(&mut configured)?;
        let (plan, config) = (discovery::bind(configured.graph, &configured.config)?, configured.config);
        let systems = Systems::new(&config, Patience::Brief);
        let streams = existing_streams(&plan, &systems).await?;
        let outputs = plan.graph.outputs().into_iter().map(|output| &plan.streams[&output.id]);
        let (deleted, kept): (Vec<_>, Vec<_>) = outputs
            .filter(|output| printer.as_ref().is_none_or(|printer| printer.stream != **output))
            .partition(|output| self.embedded_outputs && output.system == EMBEDDED_SYSTEM);
        if streams.is_empty() {
            tell!("job {} has nothing stored in system {}", plan.job, plan.log_system);
            if deleted.is_empty() {
                return Ok(());
            }
        } else {
            tell!("job {} keeps these streams in system {}:\n  {}", plan.job, plan.log_system, streams.join("\n  "));
        }
        deleted.iter().for_each(|output| tell!("it writes {output}"));
        if !self.yes && !is_confirmed()? {
            return Err(Error::config("nothing was deleted").remedy("answer yes on a terminal, or pass --yes"));
        }
        reset(&plan, &config, &systems).await?;
        for stream in deleted.into_iter().chain(printer.as_ref().map(|printer| &printer.stream)) {
            systems.log(&stream.system)?.delete(std::slice::from_ref(&stream.name)).await?;
        }
        tell!("deleted them");
        for output in kept {
            tell!("note: {output} keeps what the job wrote; empty it, or the next run's results are added to that");
        }
        Ok(())
    }
}

fn is_confirmed() -> Result<bool> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        stderr::write("Delete them for good? [y/N] ");
        io::stdin().read_line(&mut answer)?;
    }
    Ok(matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes"))
}
