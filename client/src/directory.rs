//! Finds the runs that were started earlier: this user's local ones, and those on the configured cluster.

use grete_hadoop::{Application, Site};
use grete_model::control::Secret;
use grete_model::{Error, Result};

use crate::local::NeighbourJob;
use crate::yarn::{self, YarnJob};
use crate::{JobRunner, JobStatus, StreamJob, registry};

/// Every known run, oldest first, without asking any AM.
pub async fn list_jobs() -> Result<Vec<JobStatus>> {
    let mut runs: Vec<_> = NeighbourJob::all()?.iter().map(NeighbourJob::summary).collect();
    if let Some(site) = cluster()? {
        runs.extend(yarn::applications(&site).await?.iter().map(yarn::summary));
    }
    runs.sort_by_key(|run| run.started_ms);
    Ok(runs)
}

/// The run that a job's name, its `name_id` or a run's name stands for: the one that is going, or else the latest.
///
/// Local runs come first, so that they can be controlled while the cluster cannot be reached.
pub async fn find_job(name: &str) -> Result<Box<dyn StreamJob>> {
    if let Some(job) = choose(name, NeighbourJob::all()?, NeighbourJob::summary)? {
        return Ok(Box::new(job));
    }
    let missing = Error::permanent(format!("job {name} was not found"));
    let Some(site) = cluster()? else {
        return Err(missing.remedy("no local run has that name; to look on YARN, set HADOOP_CONF_DIR"));
    };
    let applications: Vec<Application> = yarn::applications(&site).await?;
    let application = choose(name, applications, yarn::summary)?;
    let application = application.ok_or_else(|| missing.remedy("`grete list --all` shows the jobs that there are"))?;
    Ok(Box::new(YarnJob::attach(site, &application).await?))
}

fn cluster() -> Result<Option<Site>> {
    let exists = Site::directory().is_some_and(|directory| directory.join("yarn-site.xml").is_file());
    exists.then(yarn::site).transpose()
}

fn choose<T>(name: &str, runs: Vec<T>, summary: impl Fn(&T) -> JobStatus) -> Result<Option<T>> {
    let mut runs: Vec<_> = runs.into_iter().map(|run| (summary(&run), run)).collect();
    let is_exact = |status: &JobStatus| status.run == name || status.job == name;
    let has_name = |status: &JobStatus| status.job.rsplit_once('_').is_some_and(|(job, _)| job == name);
    runs.retain(|(status, _)| is_exact(status) || has_name(status));
    let going: Vec<_> = runs.iter().map(|(status, _)| status).filter(|status| status.result().is_none()).collect();
    if going.len() > 1 {
        let names: Vec<_> = going.iter().map(|status| format!("{} ({})", status.run, status.job)).collect();
        return Err(Error::config(format!("{name} could mean several runs"))
            .remedy(format!("name one of {}", names.join(", "))));
    }
    Ok(runs.into_iter().max_by_key(|(status, _)| (status.result().is_none(), status.started_ms)).map(|(_, run)| run))
}

/// The secret with which a new run will stop the one that it replaces.
pub(crate) async fn predecessor_secret(runner: &JobRunner) -> Result<Option<Secret>> {
    let Some(run) = &runner.predecessor else { return Ok(None) };
    let secret = match (registry::get(&run.id), cluster()?) {
        (None, Some(site)) => yarn::staged_secret(&site, &run.id).await,
        (entry, _) => entry.map(|entry| entry.secret),
    };
    let unknown = || Error::permanent(format!("the job is running {run}, and you do not have that run's secret"));
    secret.map(Some).ok_or_else(|| unknown().remedy("replace it as the user who submitted it, or stop it first"))
}
