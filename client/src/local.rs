//! The factories for one machine, and their jobs as seen from this process and from others.

use async_trait::async_trait;
use grete_am::local::{Containers, LocalRun};
use grete_model::control::{Command, Endpoint, Outcome, StatusQuery};
use grete_model::coordinator::{Home, Run};
use grete_model::{Error, Result, inventory, now_ms};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::directory::predecessor_secret;
use crate::registry::{self, Entry};
use crate::{JobRunner, JobStatus, Standing, StreamJob, StreamJobFactory};

inventory::submit!(StreamJobFactory {
    classes: &[
        "thread",
        "local",
        "ThreadJobFactory",
        "LocalJobFactory",
        "job.local.ThreadJobFactory",
        "job.local.LocalJobFactory"
    ],
    frameworks: &["local"],
    rank: 100,
    is_local: true,
    job: |runner| Box::pin(async { Ok(OwnJob::boxed(Containers::Threads(runner.container.clone()), runner)) }),
});

inventory::submit!(StreamJobFactory {
    classes: &["process", "ProcessJobFactory", "job.local.ProcessJobFactory"],
    frameworks: &[],
    rank: 100,
    is_local: true,
    job: |runner| Box::pin(async { Ok(OwnJob::boxed(Containers::Processes, runner)) }),
});

impl Entry {
    pub fn status(&self, standing: Standing) -> JobStatus {
        JobStatus {
            job: self.job.clone(),
            run: self.run.clone(),
            standing,
            started_ms: self.started_ms,
            url: self.local.as_ref().map(|run| run.url.clone()).unwrap_or_default(),
            master: None,
            note: None,
        }
    }
}

/// A job whose AM is a thread of this process.
struct OwnJob {
    runner: JobRunner,
    containers: Containers,
    started: Option<(LocalRun, Entry)>,
}

impl OwnJob {
    fn boxed(containers: Containers, runner: JobRunner) -> Box<dyn StreamJob> {
        Box::new(Self { runner, containers, started: None })
    }

    fn started(&self) -> Result<&(LocalRun, Entry)> {
        self.started.as_ref().ok_or_else(|| Error::permanent("the job has not been submitted"))
    }
}

#[async_trait(?Send)]
impl StreamJob for OwnJob {
    async fn submit(&mut self) -> Result<()> {
        let JobRunner { config, plan, .. } = self.runner.clone();
        let job = plan.job.to_string();
        let run =
            grete_am::local::start(config, plan, self.containers.clone(), predecessor_secret(&self.runner).await?)?;
        let entry = Entry {
            job,
            run: run.run.id.clone(),
            secret: run.secret.clone(),
            started_ms: now_ms(),
            local: Some(run.run.clone()),
        };
        entry.save();
        self.started = Some((run, entry));
        Ok(())
    }

    async fn status(&self) -> Result<JobStatus> {
        let (run, entry) = self.started()?;
        Ok(match run.handle.status().await {
            Some(master) => JobStatus { master: Some(master), ..entry.status(Standing::Running) },
            None => entry.status(self.wait_for_finish().await.into()),
        })
    }

    async fn command(&self, command: Command) -> Result<()> {
        self.started()?.0.handle.command(command).await.unwrap_or(Ok(()))
    }

    async fn kill(&self) -> Result<()> {
        self.started().map(|(run, entry)| run.handle.abort(Error::permanent(format!("job {} was killed", entry.job))))
    }

    fn is_detached(&self) -> bool {
        false
    }

    async fn wait_for_finish(&self) -> Result<Outcome> {
        let mut ended = self.started()?.0.ended.clone();
        let result = ended.wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
        result.unwrap_or_else(|| Err(Error::permanent("the job's AM has crashed")))
    }
}

impl Drop for OwnJob {
    fn drop(&mut self) {
        self.started.iter().for_each(|(_, entry)| registry::remove(&entry.run));
    }
}

/// A job whose AM is in another process on this machine.
pub struct NeighbourJob {
    entry: Entry,
    run: Run,
    master: Endpoint,
}

impl NeighbourJob {
    /// The user's local runs. The entries of those that were killed are removed on the way.
    pub fn all() -> Result<Vec<Self>> {
        let mut jobs = Vec::new();
        for (run, entry) in registry::all().into_iter().filter_map(|entry| Some((entry.local.clone()?, entry))) {
            match grete_am::process_exists(&run.home) {
                Some(true) => jobs.push(Self { master: Endpoint::new(&run.url, entry.secret.clone())?, entry, run }),
                Some(false) => registry::remove(&entry.run),
                None => {}
            }
        }
        Ok(jobs)
    }

    pub fn summary(&self) -> JobStatus {
        self.entry.status(if self.exists() { Standing::Running } else { Standing::NotFound })
    }

    fn exists(&self) -> bool {
        grete_am::process_exists(&self.run.home) == Some(true)
    }
}

#[async_trait(?Send)]
impl StreamJob for NeighbourJob {
    async fn status(&self) -> Result<JobStatus> {
        let answer = self.master.call(&StatusQuery {}).await;
        Ok(JobStatus { note: answer.as_ref().err().map(Error::to_string), master: answer.ok(), ..self.summary() })
    }

    async fn command(&self, command: Command) -> Result<()> {
        self.master.command(command).await
    }

    async fn kill(&self) -> Result<()> {
        match self.run.home {
            Home::Process { pid, .. } if self.exists() => Ok(kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL)?),
            _ => Ok(()),
        }
    }
}
