//! `savepoint`: a copy of a job's offsets and state, in a folder.

use grete_core::{Result, tell};
use indicatif::HumanBytes;

use super::job::JobArguments;
use super::printer::Printer;
use crate::App;

/// Copies the offsets and state of a running or a stopped job into a folder; a running job pauses meanwhile
#[derive(clap::Args)]
#[command(after_help = "Name the job with the arguments that it is run with.

Examples:
  grete savepoint --config-path config/clicks.properties --to hdfs:///savepoints/clicks-monday
  grete submit --config-path config/clicks.properties --name clicks-2 --from-savepoint hdfs:///savepoints/clicks-monday")]
pub struct TakeSavepoint {
    #[command(flatten)]
    pub job: JobArguments,
    /// A new or empty folder, here or on HDFS
    #[arg(long, value_name = "URL")]
    to: String,
}

impl TakeSavepoint {
    pub async fn run(self, app: &App) -> Result<()> {
        let mut configured = self.job.configure(app)?;
        let _printer = Printer::attach(&mut configured)?;
        let plan = configured.plan().await?;
        let bytes = crate::savepoint::take(&plan, &configured.config, &self.to).await?;
        tell!("Saved job {} with {} of state to {}.", plan.job, HumanBytes(bytes), self.to);
        Ok(())
    }
}
