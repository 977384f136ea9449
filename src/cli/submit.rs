//! `submit`: hands a job to its factory.

use std::io::Write;
use std::path::PathBuf;

use grete_client::{FACTORY_CLASS, PACKAGE_PATH, is_for_yarn};
use grete_control::Outcome;
use grete_core::settings::{JOB_ID, JOB_NAME};
use grete_core::{JobId, Result, tell};

use super::follow::{Summary, follow, require_whole, until_running};
use super::job::JobArguments;
use super::stdout::Stdout;
use super::{kill, silent, status};
use crate::App;

/// Starts a job with the factory in job.factory.class; on YARN, returns once it runs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  grete submit --config-path config/clicks.properties
  grete submit copy --package grete-0.1.0-dist.tar.gz --input kafka://a:9092/clicks --output kafka://b:9092/clicks")]
pub struct Submit {
    #[command(flatten)]
    pub job: JobArguments,
    /// Uploads this package to HDFS, and runs the job on YARN from it
    #[arg(long, value_name = "FILE")]
    pub package: Option<PathBuf>,
    /// Waits for the job's end, and exits with its status; Ctrl-C leaves it running
    #[arg(long)]
    follow: bool,
    /// Takes over from the job's current run once the new containers are ready; if they fail, that run goes on
    #[arg(long)]
    replace: bool,
    /// Samza's way to say `status`, `status --check` or `kill` of the job that the config names
    #[arg(long, value_enum, default_value = "run")]
    operation: Operation,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Operation {
    Run,
    Status,
    Validate,
    Kill,
}

impl Submit {
    pub async fn run(self, app: &App) -> Result<()> {
        let mut configured = self.job.configure(app)?;
        let config = &mut configured.config;
        let name =
            JobId { name: config.get(&JOB_NAME)?.trim().into(), id: config.get(&JOB_ID)?.trim().into() }.to_string();
        match self.operation {
            Operation::Run => {}
            Operation::Status | Operation::Validate => {
                let check = self.operation == Operation::Validate;
                return status::Status { job: name, check, ..Default::default() }.run().await;
            }
            Operation::Kill => return kill::Kill { job: name, if_running: false }.run().await,
        }
        if let Some(package) = &self.package {
            config.set(&PACKAGE_PATH, package.display());
            if config.optional(&FACTORY_CLASS)?.is_none() {
                config.set(&FACTORY_CLASS, "yarn");
            }
        }
        #[cfg(feature = "sql")]
        let _package = super::script::ship(config)?;
        let is_remote = is_for_yarn(config)?;
        let prepared = configured.prepare(is_remote).await?;
        silent::warn(&prepared).await?;
        let runner = prepared.runner().await?;
        let plan = runner.plan.clone();
        let job = runner.replacing(self.replace).submit().await?;
        if !job.is_detached() {
            return require_whole(follow(&*job, true, Summary::Always).await?, &plan);
        }
        let submitted = job.status().await?;
        // The job is under way, so how it fares decides the exit status, whoever reads this.
        let _ = writeln!(Stdout, "{}", submitted.run);
        tell!("Submitted {name}: {}", submitted.url);
        let outcome =
            if self.follow { Some(follow(&*job, true, Summary::Always).await?) } else { until_running(&*job).await? };
        outcome.map_or(Ok(()), |outcome| require_whole(outcome, &plan))?;
        match outcome {
            None => tell!("{name} is running. See `grete status {name}`."),
            Some(Outcome::Finished) => tell!("{name} has finished."),
            Some(Outcome::Stopped) => tell!("{name} was stopped."),
        }
        Ok(())
    }
}
