//! Finds the runs that were started earlier: this user's local ones, and those on the configured cluster.

use std::path::Path;

use grete_core::{Error, JobId, Result};
use grete_hadoop::{Application, ResourceManager, Site};

use crate::local::NeighbourJob;
use crate::yarn::{self, YarnJob, cluster};
use crate::{JobStatus, StreamJob};

/// Every known run, oldest first, without asking any AM.
pub async fn list_jobs() -> Result<Vec<JobStatus>> {
    let mut runs: Vec<_> = NeighbourJob::all().iter().map(NeighbourJob::summary).collect();
    if let Some(site) = cluster()? {
        runs.extend(yarn::applications(&site).await?.iter().map(yarn::summary));
    }
    runs.sort_by_key(|run| run.started_ms);
    Ok(runs)
}

/// The run that a job's name, its `name_id` or a run's name stands for: the one that is going, or else the latest.
///
/// A local run that is going comes first, so that it can be controlled while the cluster cannot be reached. Then come
/// the user's own applications.
pub async fn find_job(name: &str) -> Result<Box<dyn StreamJob>> {
    let local = choose(name, NeighbourJob::all(), NeighbourJob::summary)?;
    let known = local.as_ref().map(NeighbourJob::summary);
    let site =
        if known.as_ref().is_some_and(|run| run.result().is_none() || run.run == name) { None } else { cluster()? };
    let applications = if let Some(site) = &site { candidates(site, name).await? } else { Vec::new() };
    let is_better =
        |it: &Application| !it.phase.is_final() || known.as_ref().is_none_or(|run| run.started_ms < it.started_ms);
    let missing = Error::permanent(format!("job {name} was not found"));
    match (site, choose(name, applications, yarn::summary)?.filter(is_better), local) {
        (Some(site), Some(application), _) => Ok(Box::new(YarnJob::attach(site, &application).await?)),
        (.., Some(job)) => Ok(Box::new(job)),
        _ if let Some(similar) = similar_job(name).await => Err(missing.remedy(format!("did you mean {similar}?"))),
        (None, ..) => Err(missing.remedy("no local run has that name; to look on YARN, set HADOOP_CONF_DIR")),
        (Some(_), ..) => Err(missing.remedy("`grete list --all` shows the jobs that there are")),
    }
}

/// The latest job whose name goes on from this one, as that of a script's job does from its file's.
async fn similar_job(name: &str) -> Option<String> {
    let start = format!("{}-", Path::new(name).file_stem()?.display());
    list_jobs().await.ok()?.into_iter().map(|run| run.job).rfind(|job| job.starts_with(&start))
}

/// The applications of that name. While one of the user's own is going, those of others do not count.
async fn candidates(site: &Site, name: &str) -> Result<Vec<Application>> {
    let mut named = yarn::applications(site).await?;
    named.retain(|application| yarn::summary(application).is_named(name));
    if named.iter().any(|application| !application.phase.is_final() && YarnJob::is_own(site, application)) {
        named.retain(|application| YarnJob::is_own(site, application));
    }
    Ok(named)
}

fn choose<T>(name: &str, runs: Vec<T>, summary: impl Fn(&T) -> JobStatus) -> Result<Option<T>> {
    let mut runs: Vec<_> = runs.into_iter().map(|run| (summary(&run), run)).collect();
    runs.retain(|(status, _)| status.is_named(name));
    let going: Vec<_> = runs.iter().map(|(status, _)| status).filter(|status| status.result().is_none()).collect();
    if going.len() > 1 {
        let names: Vec<_> = going.iter().map(|status| format!("{} ({})", status.run, status.job)).collect();
        return Err(Error::config(format!("{name} could mean several runs"))
            .remedy(format!("name one of {}", names.join(", "))));
    }
    Ok(runs.into_iter().max_by_key(|(status, _)| (status.result().is_none(), status.started_ms)).map(|(_, run)| run))
}

/// Refuses to go on while the cluster, if one is configured, runs a Samza job of this name.
pub(crate) async fn refuse_running_samza(job: &JobId) -> Result<()> {
    let Some(site) = cluster()? else { return Ok(()) };
    let applications = ResourceManager::new(&site)?.applications("Samza").await?;
    match applications.iter().find(|it| it.name == job.to_string() && !it.phase.is_final()) {
        Some(running) => Err(Error::permanent(format!("Samza is still running job {job}"))
            .remedy(format!("end it with `yarn application -kill {}`", running.id))),
        None => Ok(()),
    }
}
