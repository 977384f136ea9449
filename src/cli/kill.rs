//! `kill`: ends a job at once.

use grete_core::{Result, tell};

/// Ends a job at once; its next run resumes from its last commit
#[derive(clap::Args)]
#[command(after_help = "Example:\n  grete kill application_1700000000000_0042")]
pub struct Kill {
    /// A job's name, its NAME_ID, or an application id
    pub job: String,
    /// Succeeds without doing anything if no such job is running
    #[arg(long)]
    pub if_running: bool,
}

impl Kill {
    pub async fn run(self) -> Result<()> {
        if self.if_running
            && !grete_client::list_jobs().await?.iter().any(|run| run.result().is_none() && run.is_named(&self.job))
        {
            return Ok(());
        }
        let job = grete_client::find_job(&self.job).await?;
        job.require_meant(&self.job).await?;
        job.kill().await?;
        let ended = job.wait_for_status(&|_| false).await?;
        tell!("{} has ended.", ended.job);
        Ok(())
    }
}
