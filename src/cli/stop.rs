//! `stop`: ends a job gracefully.

use grete_client::Standing;
use grete_core::{ErrorKind, Result, tell};

/// Commits and ends a job, and waits for that; its next run resumes there
#[derive(clap::Args)]
#[command(after_help = "Example:\n  grete stop clicks --drain")]
pub struct Stop {
    /// A job's name, its NAME_ID, or an application id
    job: String,
    /// First empties the streams between the job's stages
    #[arg(long)]
    drain: bool,
}

impl Stop {
    pub async fn run(self) -> Result<()> {
        let job = grete_client::find_job(&self.job).await?;
        let before = job.status().await?;
        if before.result().is_some() {
            tell!("{} had ended already: {}.", before.job, before.standing);
            return Ok(());
        }
        job.require_meant(&self.job).await?;
        match job.stop(self.drain).await {
            Err(error) if error.kind() == ErrorKind::Transient && !self.drain => {
                tell!(
                    "warning: {}. Killing the job instead; its next run resumes from its last commit.",
                    error.message()
                );
                job.kill().await?;
            }
            stopped => stopped?,
        }
        let progress = indicatif::ProgressBar::new_spinner().with_message("stopping");
        progress.enable_steady_tick(std::time::Duration::from_millis(200));
        let after = job.wait_for_status(&|_| false).await;
        progress.finish_and_clear();
        match after?.standing {
            Standing::Failed(error) => return Err(error),
            _ => tell!("{} has stopped.", before.job),
        }
        Ok(())
    }
}
