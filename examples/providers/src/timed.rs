//! A factory that runs a job on this machine, and stops it after `timed.limit.ms`.

use std::time::Duration;

use grete::provider::system::async_trait;
use grete::provider::{Command, Outcome};
use grete::provider::{JobRunner, JobStatus, StreamJob, StreamJobFactory};
use grete::provider::{inventory, setting};
use grete::{Error, Result};

setting! {
    LIMIT: Duration = ["timed.limit.ms"], default "60000";
}

inventory::submit!(StreamJobFactory {
    classes: &["timed"],
    frameworks: &["timed"],
    rank: 50,
    is_local: true,
    job: |runner| Box::pin(async {
        Ok(Box::new(Timed { limit: runner.config.get(&LIMIT)?, runner, started: None }) as _)
    }),
});

struct Timed {
    runner: JobRunner,
    limit: Duration,
    started: Option<Box<dyn StreamJob>>,
}

impl Timed {
    fn started(&self) -> Result<&dyn StreamJob> {
        self.started.as_deref().ok_or_else(|| Error::permanent("the job has not been submitted"))
    }
}

#[async_trait(?Send)]
impl StreamJob for Timed {
    async fn submit(&mut self) -> Result<()> {
        self.runner.config.set(&grete::provider::FACTORY_CLASS, "thread");
        self.started = Some(self.runner.clone().submit().await?);
        Ok(())
    }

    async fn status(&self) -> Result<JobStatus> {
        self.started()?.status().await
    }

    async fn command(&self, command: Command) -> Result<()> {
        self.started()?.command(command).await
    }

    async fn kill(&self) -> Result<()> {
        self.started()?.kill().await
    }

    fn is_detached(&self) -> bool {
        false
    }

    async fn wait_for_finish(&self) -> Result<Outcome> {
        if tokio::time::timeout(self.limit, self.started()?.wait_for_finish()).await.is_err() {
            self.stop(false).await?;
        }
        self.started()?.wait_for_finish().await
    }
}
