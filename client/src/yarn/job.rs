//! A job on YARN, seen through the ResourceManager and, where possible, its AM.

use async_trait::async_trait;
use grete_control::{Command, Counters, Diagnosis, Endpoint, Outcome, Secret, StatusQuery, Trouble};
use grete_core::query::{Findings, StateQuery};
use grete_core::{Error, Result, now_ms};
use grete_hadoop::{Application, ApplicationId, Phase, ResourceManager, Site, Submission, gist_of};
use tokio::sync::Mutex;

use super::{explain, staging};
use crate::registry::{self, Entry};
use crate::{JobStatus, Standing, StreamJob};

/// An AM normally registers sooner than this, so YARN's account of the wait is not worth showing before.
const NOTABLE_WAIT_MS: i64 = 3000;
const FAILURES_KEPT_MS: i64 = 7 * 24 * 60 * 60 * 1000;
/// What a shell or the loader says of a binary that was built for another machine.
const WRONG_BINARY_SIGNS: [&str; 5] =
    ["exitCode: 126", "exitCode: 127", "Exec format error", "GLIBC_", "cannot execute"];

pub struct YarnJob {
    site: Site,
    resource_manager: Mutex<ResourceManager>,
    id: ApplicationId,
    name: String,
    secret: Option<Secret>,
    unsubmitted: Option<Submission>,
}

impl YarnJob {
    pub(super) fn new(site: Site, resource_manager: ResourceManager, submission: Submission, secret: Secret) -> Self {
        let (id, name) = (submission.id, submission.name.clone());
        Self {
            site,
            resource_manager: resource_manager.into(),
            id,
            name,
            secret: Some(secret),
            unsubmitted: Some(submission),
        }
    }

    pub async fn attach(site: Site, application: &Application) -> Result<Self> {
        let run = application.id.to_string();
        let secret = match registry::get(&run) {
            None if !application.phase.is_final() => staging::staged_secret(&site, &run).await,
            entry => entry.map(|entry| entry.secret),
        };
        let resource_manager = ResourceManager::new(&site).map_err(explain)?.into();
        Ok(Self {
            site,
            resource_manager,
            id: application.id,
            name: application.name.clone(),
            secret,
            unsubmitted: None,
        })
    }

    /// Whether the user has submitted an application.
    pub fn is_own(site: &Site, application: &Application) -> bool {
        // Under Kerberos, YARN knows a principal by a short name.
        site.user().is_some_and(|user| user.split(['/', '@']).next() == Some(&application.user))
            || registry::get(&application.id.to_string()).is_some()
    }

    async fn application(&self) -> Result<Option<Application>> {
        self.resource_manager.lock().await.application(self.id).await.map_err(explain)
    }

    fn master(&self, application: Option<&Application>) -> Result<Endpoint> {
        application.map_or(Ok(()), |application| summary(application).require_going())?;
        let secret = self.secret.clone().ok_or_else(|| {
            Error::transient("you do not have this run's secret").remedy("use the account that submitted it")
        })?;
        let address = application.and_then(|application| application.master_address.as_ref());
        Endpoint::new(
            format!("http://{}/", address.ok_or_else(|| Error::transient("the job's AM is not running"))?),
            secret,
        )
    }

    /// Stages this run's secret for the user's other machines, and clears away those of runs that have ended.
    async fn tidy_secrets(&self, entry: &Entry) -> Result<()> {
        let applications = super::applications(&self.site).await?;
        let ended = applications.iter().filter(|application| application.phase.is_final());
        let ended: Vec<String> = ended.map(|application| application.id.to_string()).collect();
        // The secret of a run that failed opens its error, so it stays for a while.
        let is_spent = |application: &&Application| match application.phase {
            Phase::Failed => application.finished_ms.is_some_and(|ended| now_ms() > ended + FAILURES_KEPT_MS),
            phase => phase.is_final(),
        };
        applications.iter().filter(is_spent).for_each(|application| registry::remove(&application.id.to_string()));
        staging::stage_secret(&self.site, entry, &ended).await
    }
}

#[async_trait(?Send)]
impl StreamJob for YarnJob {
    async fn submit(&mut self) -> Result<()> {
        let (Some(submission), Some(secret)) = (self.unsubmitted.take(), self.secret.clone()) else {
            return Err(Error::permanent("the job has been submitted already"));
        };
        let entry = Entry {
            job: self.name.clone(),
            run: self.id.to_string(),
            secret,
            started_ms: now_ms(),
            local: None,
            counters: Counters::new(),
            totals: None,
        };
        entry.save();
        let submitted = self.resource_manager.get_mut().submit(&submission).await;
        submitted.map_err(|error| explain(error).context("YARN did not accept the job"))?;
        if let Err(error) = self.tidy_secrets(&entry).await {
            tracing::warn!("the job can be scaled and drained only from this machine: {error}");
        }
        Ok(())
    }

    async fn status(&self) -> Result<JobStatus> {
        let Some(application) = self.application().await? else {
            return Ok(JobStatus::new(self.name.clone(), self.id.to_string(), Standing::NotFound));
        };
        let status = summary(&application);
        if application.phase != Phase::Running {
            return Ok(status);
        }
        Ok(status.with_view(async { self.master(Some(&application))?.call(&StatusQuery {}).await }.await))
    }

    async fn query(&self, query: StateQuery) -> Result<Findings> {
        self.master(self.application().await?.as_ref())?.call(&query).await?
    }

    async fn command(&self, command: Command) -> Result<()> {
        self.master(self.application().await?.as_ref())?.command(command).await
    }

    async fn require_meant(&self, name: &str) -> Result<()> {
        let is_anothers = |it: &Application| name != it.id.to_string() && !Self::is_own(&self.site, it);
        let Some(Application { name, user, id, .. }) = self.application().await?.filter(is_anothers) else {
            return Ok(());
        };
        Err(Error::permanent(format!("job {name} belongs to {user}"))
            .remedy(format!("if you mean it, name it as {id}")))
    }

    async fn kill(&self) -> Result<()> {
        self.resource_manager.lock().await.kill(self.id, "Killed with grete.").await.map_err(explain)
    }
}

/// What the ResourceManager alone can tell.
pub fn summary(application: &Application) -> JobStatus {
    let secret = registry::get(&application.id.to_string()).map(|entry| entry.secret);
    let ending = grete_am::yarn::ending_from(&application.diagnostics, secret.as_ref());
    let said = ending.as_ref().map(|ending| ending.result.clone());
    let standing = match application.phase {
        Phase::Pending => Standing::Pending,
        Phase::Running => Standing::Running,
        Phase::Killed => Standing::Killed,
        Phase::Succeeded => Standing::Ended(said.and_then(Result::ok).unwrap_or(Outcome::Finished)),
        Phase::Failed => Standing::Failed(said.and_then(Result::err).unwrap_or_else(|| master_failure(application))),
    };
    let waits = standing == Standing::Pending && now_ms() > application.started_ms + NOTABLE_WAIT_MS;
    JobStatus {
        started_ms: application.started_ms,
        url: application.tracking_url.clone(),
        note: wait_for_master(application).filter(|_| waits),
        totals: ending.as_ref().and_then(|ending| ending.totals),
        counters: ending.map(|ending| ending.counters).unwrap_or_default(),
        ..JobStatus::new(application.name.clone(), application.id.to_string(), standing)
    }
}

fn wait_for_master(Application { queue, diagnostics, .. }: &Application) -> Option<Trouble> {
    // YARN opens with the time in brackets, and closes with the queue's figures.
    let reason = diagnostics.split_once("] ")?.1.split("Details :").next()?.trim();
    let error = Error::transient(format!("waiting for YARN to start the AM in queue {queue}. {reason}"));
    let remedy = "free capacity in the queue, or choose another with yarn.queue";
    (!reason.contains("launched") && !reason.contains("assigned")).then(|| Diagnosis::NoRoom.of(error.remedy(remedy)))
}

fn master_failure(Application { diagnostics, attempt, .. }: &Application) -> Error {
    let gist = gist_of(diagnostics);
    if WRONG_BINARY_SIGNS.iter().any(|sign| diagnostics.contains(sign)) {
        Error::permanent(format!("the node cannot execute the job's binary: {gist}"))
            .remedy(grete_am::WRONG_BINARY_REMEDY)
    } else if diagnostics.contains("exitCode: -1000") {
        Error::permanent(format!("the node cannot fetch or unpack the package: {gist}"))
            .remedy("check that every node can read yarn.package.path and yarn.resources.*")
    } else if diagnostics.contains("exitCode:") {
        Error::permanent(format!("the job's AM failed in attempt {attempt}: {gist}")).remedy("see `grete logs`")
    } else {
        Error::permanent(format!("YARN gave the job up: {gist}"))
    }
}
