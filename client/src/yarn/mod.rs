//! The factory for YARN.

mod job;
mod logs;
mod resources;
mod staging;

use std::time::Duration;

use grete_am::LaunchContext;
use grete_control::Secret;
use grete_core::settings::{CONTAINER_CORES, CONTAINER_MEMORY_MB};
use grete_core::{Error, Result, inventory, setting};
use grete_hadoop::{Application, ResourceManager, Resources, Site, Submission};

use crate::{JobRunner, StreamJob, StreamJobFactory, registry};
pub use job::{YarnJob, summary};
pub use logs::{LogFile, YarnLogs};
pub use resources::{RESOURCE_KIND, RESOURCE_PATH, ResourceKind};
use staging::staged_secret;

setting! {
    /// Where the nodes fetch the package from, or a local path to upload it from.
    pub PACKAGE_PATH: String = ["yarn.package.path"];
    QUEUE: String = ["yarn.queue"];
    MASTER_MEMORY_MB: std::num::NonZeroU32 = ["yarn.am.container.memory.mb"], default "256";
    MASTER_LABEL: String = ["yarn.am.container.label"];
    MASTER_ATTEMPTS: u16 = ["yarn.am.max.attempts"], default "10";
    MASTER_FAILURES_VALIDITY: Duration = ["yarn.am.failures.validity.ms"], default "60000";
}

const APPLICATION_TYPE: &str = "Grete";

inventory::submit!(StreamJobFactory {
    classes: &["yarn", "YarnJobFactory", "job.yarn.YarnJobFactory"],
    frameworks: &["yarn", "yarn-tez"],
    rank: 100,
    is_local: false,
    job: |runner| Box::pin(make_job(runner)),
});

async fn make_job(runner: JobRunner) -> Result<Box<dyn StreamJob>> {
    let config = &runner.config;
    let site = site()?;
    let package = config.optional(&PACKAGE_PATH)?.ok_or_else(|| {
        Error::config("No YARN package path defined in config.")
            .remedy("build one with `grete package`, then pass --package FILE or set yarn.package.path to its URL")
    })?;
    let mut resource_manager = ResourceManager::new(&site).map_err(explain)?;
    let (id, largest) = resource_manager.new_application().await.map_err(explain)?;
    let master = Resources { memory_mb: config.get(&MASTER_MEMORY_MB)?.get().into(), cores: 1 };
    let container = grete_am::yarn::container_size(config)?;
    check_size(&MASTER_MEMORY_MB.key(), master.memory_mb, largest.memory_mb)?;
    check_size(&CONTAINER_MEMORY_MB.key(), container.memory_mb, largest.memory_mb)?;
    check_size(&CONTAINER_CORES.key(), container.cores.into(), largest.cores.into())?;

    let resources = resources::resolve(package.trim(), config, &site).await?;
    // Without them, a request for a host only takes longer.
    let nodes = resource_manager.nodes().await.unwrap_or_default();
    let launch_context = LaunchContext {
        predecessor: predecessor_secret(&runner).await?,
        site: site.resource_manager_entries(),
        racks: nodes.into_iter().map(|node| (node.host, node.rack)).collect(),
        resources,
        keytab: crate::login::keytab(config)?,
        ..LaunchContext::new(id.to_string(), config.clone(), Secret::generate())
    };
    let submission = Submission {
        id,
        name: runner.plan.job.to_string(),
        kind: APPLICATION_TYPE.into(),
        queue: config.optional(&QUEUE)?.map(|queue| queue.trim().to_owned()),
        launch: launch_context.master_launch(resources::credentials(&launch_context, &runner.plan, &site).await?)?,
        resources: master,
        label: config.optional(&MASTER_LABEL)?,
        max_attempts: config.get(&MASTER_ATTEMPTS)?,
        failures_validity: config.get(&MASTER_FAILURES_VALIDITY)?,
    };
    Ok(Box::new(YarnJob::new(site, resource_manager, submission, launch_context.secret)))
}

fn check_size(key: &str, wanted: u64, largest: u64) -> Result<()> {
    if wanted <= largest {
        return Ok(());
    }
    Err(Error::config(format!("{key} is {wanted}, but the cluster's maximum is {largest}"))
        .remedy(format!("set it to {largest} or less")))
}

pub fn site() -> Result<Site> {
    Site::for_yarn().map_err(explain)
}

/// Grete's applications, and no others.
pub async fn applications(site: &Site) -> Result<Vec<Application>> {
    ResourceManager::new(site).map_err(explain)?.applications(APPLICATION_TYPE).await.map_err(explain)
}

fn explain(error: grete_hadoop::Error) -> Error {
    match error {
        grete_hadoop::Error::Setup(message) => Error::config(message),
        grete_hadoop::Error::Unreachable { .. } => {
            Error::from(error).remedy("check that it is running, and that yarn-site.xml in HADOOP_CONF_DIR names it")
        }
        _ => Error::permanent(error),
    }
}

/// The cluster that the environment names, if it names one.
pub fn cluster() -> Result<Option<Site>> {
    let exists = Site::directory().is_some_and(|directory| directory.join("yarn-site.xml").is_file());
    exists.then(site).transpose()
}

/// The secret with which a new run will stop the one that it replaces.
pub async fn predecessor_secret(runner: &JobRunner) -> Result<Option<Secret>> {
    let Some(run) = &runner.predecessor else { return Ok(None) };
    let secret = match (registry::get(&run.id), cluster()?) {
        (None, Some(site)) => staged_secret(&site, &run.id).await,
        (entry, _) => entry.map(|entry| entry.secret),
    };
    let unknown = || Error::permanent(format!("the job is running {run}, and you do not have that run's secret"));
    secret.map(Some).ok_or_else(|| unknown().remedy("replace it as the user who submitted it, or stop it first"))
}
