//! A job as its client sees it, wherever it runs.

use std::fmt::{self, Display};
use std::time::Duration;

use async_trait::async_trait;
use grete_control::{Command, Counters, Diagnosis, Outcome, Status, Totals, Trouble};
use grete_core::query::{Findings, StateQuery};
use grete_core::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// One run of a job.
#[async_trait(?Send)]
pub trait StreamJob {
    /// Starts it. A job that was looked up has been started already.
    async fn submit(&mut self) -> Result<()> {
        Err(Error::permanent("the job has been submitted already"))
    }

    /// How it is doing.
    async fn status(&self) -> Result<JobStatus>;

    /// Gives its AM a command, without waiting for the effect.
    async fn command(&self, command: Command) -> Result<()>;

    /// Looks up committed values in one of its stores.
    async fn query(&self, _query: StateQuery) -> Result<Findings> {
        Err(Error::permanent("this kind of job answers no state queries"))
    }

    /// Ends it at once. What it has not committed is done again by the next run.
    async fn kill(&self) -> Result<()>;

    /// Before it is ended: refuses if it is another user's, and was found by a name that anyone's job may have.
    async fn require_meant(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// Whether it goes on after this process has exited.
    fn is_detached(&self) -> bool {
        true
    }

    /// Asks it to commit and end, after emptying its repartition streams if `drain` is set.
    async fn stop(&self, drain: bool) -> Result<()> {
        self.command(if drain { Command::Drain } else { Command::Stop }).await
    }

    /// Waits until its status is as wanted, or it has ended.
    async fn wait_for_status(&self, wanted: &dyn for<'a> Fn(&'a JobStatus) -> bool) -> Result<JobStatus> {
        loop {
            let status = self.status().await?;
            if wanted(&status) || status.result().is_some() {
                return Ok(status);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Waits for its end. A job that failed, was killed or has vanished is an error.
    async fn wait_for_finish(&self) -> Result<Outcome> {
        let result = self.wait_for_status(&|_| false).await?.result();
        result.unwrap_or_else(|| Err(Error::transient("the job has not ended")))
    }
}

/// How a run is doing.
#[derive(Clone, Debug)]
pub struct JobStatus {
    /// The job, as `name_id`.
    pub job: String,
    /// The run's name: on YARN, its application id.
    pub run: String,
    /// How far it has come.
    pub standing: Standing,
    /// When it was submitted, in epoch milliseconds.
    pub started_ms: i64,
    /// Its page.
    pub url: String,
    /// Its AM's view, if that could be had.
    pub master: Option<Status>,
    /// Why there is no such view of a run that has not ended.
    pub note: Option<Trouble>,
    /// What it counted, once it has ended.
    pub counters: Counters,
    /// What became of its records, once it has ended.
    pub totals: Option<Totals>,
}

/// How far a run has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Its AM is not running yet, or is being restarted.
    Pending,
    /// Its AM is running.
    Running,
    /// It ended well.
    Ended(Outcome),
    /// It failed.
    Failed(Error),
    /// It was killed.
    Killed,
    /// Whatever ran it no longer knows it.
    NotFound,
}

impl JobStatus {
    /// A run of which nothing more is known.
    pub fn new(job: String, run: String, standing: Standing) -> Self {
        Self {
            job,
            run,
            standing,
            started_ms: 0,
            url: String::new(),
            master: None,
            note: None,
            counters: Counters::new(),
            totals: None,
        }
    }

    /// Adds the AM's view, or why there is none.
    pub(crate) fn with_view(self, view: Result<Status>) -> Self {
        let remedy = "the job may well be working; try from a host that reaches the nodes, or see its page";
        match view {
            Ok(master) => Self { master: Some(master), ..self },
            Err(error) => Self { note: Some(Diagnosis::MasterUnreachable.of(error.remedy(remedy))), ..self },
        }
    }

    /// Refuses a run that has ended.
    pub(crate) fn require_going(&self) -> Result<()> {
        self.result()
            .map_or(Ok(()), |_| Err(Error::permanent(format!("job {} is not running: {}", self.job, self.standing))))
    }

    /// Whether this is its job's name, its `name_id` or its run's name.
    pub fn is_named(&self, name: &str) -> bool {
        self.run == name || self.job == name || self.job.rsplit_once('_').is_some_and(|(job, _)| job == name)
    }

    /// Whether all its tasks run where they belong, and nothing is wrong.
    pub fn is_healthy(&self) -> bool {
        self.master.as_ref().is_some_and(Status::is_healthy)
    }

    /// How it ended, if it has.
    pub fn result(&self) -> Option<Result<Outcome>> {
        match &self.standing {
            Standing::Pending | Standing::Running => None,
            Standing::Ended(outcome) => Some(Ok(*outcome)),
            Standing::Failed(error) => Some(Err(error.clone())),
            Standing::Killed => Some(Err(Error::permanent(format!("job {} was killed", self.job)))),
            Standing::NotFound => Some(Err(Error::permanent(format!("run {} was not found", self.run)))),
        }
    }

    /// Its state in one word.
    pub fn state(&self) -> String {
        self.master.as_ref().map_or_else(|| self.standing.to_string(), |master| master.state.to_string())
    }

    /// What it is waiting for, or what is wrong.
    pub fn trouble(&self) -> Option<Trouble> {
        match &self.standing {
            Standing::Failed(error) => Some(Diagnosis::Failed.of(error.clone())),
            _ => self.master.as_ref().and_then(|master| master.trouble.clone()).or_else(|| self.note.clone()),
        }
    }
}

impl From<Result<Outcome>> for Standing {
    fn from(result: Result<Outcome>) -> Self {
        result.map_or_else(Self::Failed, Self::Ended)
    }
}

impl Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Ended(Outcome::Finished) => "succeeded",
            Self::Ended(Outcome::Stopped) => "stopped",
            Self::Failed(_) => "failed",
            Self::Killed => "killed",
            Self::NotFound => "not-found",
        })
    }
}
