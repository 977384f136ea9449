//! `scale`: changes a running job's container count.

use grete_control::Command;
use grete_core::{Result, tell};

use super::follow::until_running;

/// Runs a job on more or fewer containers, moving as few tasks as it can and warming their state first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  grete scale clicks 4")]
pub struct Scale {
    /// A job's name, its NAME_ID, or an application id
    job: String,
    /// How many containers should run its tasks
    containers: u32,
    /// Returns without waiting for the tasks to move
    #[arg(long)]
    no_wait: bool,
}

impl Scale {
    pub async fn run(self) -> Result<()> {
        let job = grete_client::find_job(&self.job).await?;
        job.command(Command::Scale(self.containers)).await?;
        if !self.no_wait && until_running(&*job).await?.is_none() {
            tell!("{} is running on {} containers.", self.job, self.containers);
        }
        Ok(())
    }
}
