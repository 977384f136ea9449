//! `run`: a job here, in the foreground.

use std::io::IsTerminal;

use grete_core::{Config, ErrorKind, Result, tell};

use super::follow::{Summary, follow, is_endless, require_whole};
use super::job::{JobArguments, Prepared};
use super::partitioners::rules_of;
use super::printer::{Over, Printer};
use super::silent;
use crate::App;

/// Runs a job here, in the foreground; Ctrl-C commits and stops
#[derive(clap::Args)]
#[command(after_help = format!("An output that is not bound is printed.

Examples:
  grete run report.sql
  grete run word-count --input book.txt
  grete run copy --input kafka://broker:9092/clicks --output embedded:clicks --until-caught-up

{}", crate::builtin::streaming::HELP))]
pub struct Run {
    #[command(flatten)]
    pub job: JobArguments,
}

impl Run {
    pub async fn run(self, app: &App) -> Result<()> {
        let mut attempt = self.prepare(app).await?;
        // Such a run is over before its status would name them.
        if self.job.until_caught_up {
            silent::warn(&attempt.0).await?;
        }
        loop {
            let (prepared, printer) = attempt;
            let rules = rules_of(&prepared.plan, &prepared.config)?;
            let error = match run(prepared, printer, Summary::Always, Printer::print).await {
                Err(error) if error.kind() == ErrorKind::Config && !rules.is_empty() => error,
                ended => return ended,
            };
            // An input that was empty at the start may by now show by which rule its keys are placed.
            attempt = match self.prepare(app).await {
                Ok((next, printer)) if rules_of(&next.plan, &next.config)? != rules => (next, printer),
                _ => return Err(error),
            };
            tell!("An input's first keys have shown how its producer places them. Going on from the last commit.");
        }
    }

    async fn prepare(&self, app: &App) -> Result<(Prepared, Option<Printer>)> {
        let mut configured = self.job.configure(app)?;
        let printer = Printer::attach(&mut configured)?;
        Ok((configured.prepare(false).await?, printer))
    }
}

/// Runs a job, while `print` takes what the printer has until the job is over.
pub async fn run(
    prepared: Prepared,
    printer: Option<Printer>,
    summary: Summary,
    print: impl AsyncFnOnce(&Printer, &Config, Over) -> Result<()>,
) -> Result<()> {
    let runner = prepared.runner().await?;
    let config = runner.config.clone();
    if let Some(printer) = &printer {
        printer.create(&config).await?;
    }
    let plan = runner.plan.clone();
    let job = runner.run_here().await?;
    if is_endless(&plan) || std::io::stderr().is_terminal() {
        tell!("The job's page: {}", job.status().await?.url);
    }
    let Some(printer) = printer else { return require_whole(follow(&*job, true, summary).await?, &plan) };

    let (running, over) = tokio::sync::oneshot::channel::<()>();
    let follow = async {
        let _running = running;
        // A progress line would be torn by records on the same terminal.
        follow(&*job, !std::io::stdout().is_terminal(), summary).await
    };
    let print = async {
        let printed = print(&printer, &config, over).await;
        if printed.is_err() {
            // The job may have ended by itself, and it is the printing that failed.
            let _ = job.stop(false).await;
        }
        printed
    };
    let (outcome, printed) = tokio::join!(follow, print);
    let outcome = outcome?;
    // If the printing has failed, that is why the job was stopped.
    printed.and_then(|()| require_whole(outcome, &plan))
}
