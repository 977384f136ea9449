//! The factories for one machine, and their jobs as seen from this process and from others.

use async_trait::async_trait;
use grete_am::Ending;
use grete_am::local::{Containers, LocalRun};
use grete_control::coordinator::{Home, Run};
use grete_control::{Command, Counters, Endpoint, Outcome, StatusQuery};
use grete_core::query::{Findings, StateQuery};
use grete_core::{Error, Result, inventory, now_ms};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::registry::{self, Entry};
use crate::yarn::predecessor_secret;
use crate::{JobRunner, JobStatus, Standing, StreamJob, StreamJobFactory};

/// How many of the local runs that have ended are remembered.
const ENDED_KEPT: usize = 20;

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
            started_ms: self.started_ms,
            url: self.local.as_ref().map(|run| run.url.clone()).unwrap_or_default(),
            counters: self.counters.clone(),
            totals: self.totals,
            ..JobStatus::new(self.job.clone(), self.run.clone(), standing)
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

    async fn ending(&self) -> Result<Ending> {
        let mut ended = self.started()?.0.ended.clone();
        let ending = ended.wait_for(Option::is_some).await.ok().and_then(|ending| ending.clone());
        Ok(ending.unwrap_or_else(|| Err(Error::permanent("the job's AM has crashed")).into()))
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
            counters: Counters::new(),
            totals: None,
        };
        NeighbourJob::forget_the_oldest();
        entry.save();
        self.started = Some((run, entry));
        Ok(())
    }

    async fn status(&self) -> Result<JobStatus> {
        let (run, entry) = self.started()?;
        Ok(match run.handle.status().await {
            Some(master) => JobStatus { master: Some(master), ..entry.status(Standing::Running) },
            None => {
                let Ending { result, counters, totals } = self.ending().await?;
                JobStatus { counters, totals, ..entry.status(result.into()) }
            }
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
        self.ending().await?.result
    }
}

impl Drop for OwnJob {
    fn drop(&mut self) {
        let Some((LocalRun { run, ended, .. }, entry)) = self.started.take() else { return };
        if let Some(Ending { result, counters, totals }) = ended.borrow().clone() {
            Entry { local: Some(Run { ended: Some(result), ..run }), counters, totals, ..entry }.save();
        }
    }
}

/// A job whose AM is, or was, in another process on this machine.
pub struct NeighbourJob {
    entry: Entry,
    run: Run,
}

impl NeighbourJob {
    /// The user's local runs.
    pub fn all() -> Vec<Self> {
        let jobs = registry::all().into_iter().filter_map(|entry| Some(Self { run: entry.local.clone()?, entry }));
        jobs.filter(|job| job.run.ended.is_some() || grete_am::process_exists(&job.run.home).is_some()).collect()
    }

    fn forget_the_oldest() {
        let mut ended: Vec<_> = Self::all().iter().map(Self::summary).filter(|run| run.result().is_some()).collect();
        ended.sort_by_key(|run| -run.started_ms);
        ended.iter().skip(ENDED_KEPT).for_each(|run| registry::remove(&run.run));
    }

    pub fn summary(&self) -> JobStatus {
        // A process records its end before it exits, so the record is read second.
        let standing = if self.exists() { Standing::Running } else { Standing::Killed };
        let entry = registry::get(&self.entry.run).unwrap_or_else(|| self.entry.clone());
        entry.status(entry.local.as_ref().and_then(|run| run.ended.clone()).map_or(standing, Standing::from))
    }

    fn exists(&self) -> bool {
        grete_am::process_exists(&self.run.home) == Some(true)
    }

    fn master(&self) -> Result<Endpoint> {
        self.summary().require_going()?;
        Endpoint::new(&self.run.url, self.entry.secret.clone())
    }
}

#[async_trait(?Send)]
impl StreamJob for NeighbourJob {
    async fn status(&self) -> Result<JobStatus> {
        let view = async { self.master()?.call(&StatusQuery {}).await }.await;
        let summary = self.summary();
        Ok(if summary.result().is_some() { summary } else { summary.with_view(view) })
    }

    async fn command(&self, command: Command) -> Result<()> {
        self.master()?.command(command).await
    }

    async fn query(&self, query: StateQuery) -> Result<Findings> {
        self.master()?.call(&query).await?
    }

    async fn kill(&self) -> Result<()> {
        match self.run.home {
            Home::Process { pid, .. } if self.summary().result().is_none() => {
                Ok(kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL)?)
            }
            _ => Ok(()),
        }
    }
}
