//! Finds the factory that is to run a job, and hands the job to it.

use futures_util::future::LocalBoxFuture;
use grete_connector::Systems;
use grete_connector::provider::Provider;
use grete_connector::system::Patience;
use grete_core::{Config, Error, Result, inventory, setting};
use grete_hadoop::Site;

use crate::{JobRunner, StreamJob};

setting! {
    /// The factory that `submit` hands the job to.
    pub FACTORY_CLASS: String = ["job.factory.class"];
    FRAMEWORK: String = ["mapreduce.framework.name"];
}

/// What a factory returns.
pub type JobFuture = LocalBoxFuture<'static, Result<Box<dyn StreamJob>>>;

/// A way to run jobs. Register one from any crate with `inventory::submit!`.
pub struct StreamJobFactory {
    /// The values of `job.factory.class` that choose it, without `org.apache.` or `samza.`; the short one first.
    pub classes: &'static [&'static str],
    /// The values of `mapreduce.framework.name` that it accepts when no class is named.
    pub frameworks: &'static [&'static str],
    /// Factories are asked in rising order of this, and then of their short names. Grete's own have 100.
    pub rank: u32,
    /// Whether its containers run on the client's machine, so that `run` may use it.
    pub is_local: bool,
    /// Makes a job that is ready to be submitted, or says why it cannot.
    pub job: fn(JobRunner) -> JobFuture,
}

inventory::collect!(StreamJobFactory);

impl Provider for StreamJobFactory {
    fn names(&self) -> &'static [&'static str] {
        self.classes
    }
}

impl JobRunner {
    /// Starts it on this machine: on threads, unless its config names another local factory.
    pub async fn run_here(mut self) -> Result<Box<dyn StreamJob>> {
        let class = self.config.optional(&FACTORY_CLASS)?;
        if !class.map(|class| named(&class)).transpose()?.is_some_and(|factory| factory.is_local) {
            self.config.set(&FACTORY_CLASS, "thread");
        }
        self.submit().await
    }

    /// Starts it with the factory that its config asks for.
    pub async fn submit(mut self) -> Result<Box<dyn StreamJob>> {
        grete_am::check_config(&self.config)?;
        // The AM decides this for good; looking now only spares the wait for one.
        self.predecessor = grete_am::live_run(&self.plan, &Systems::new(&self.config, Patience::Brief)).await?;
        if let Some(run) = self.predecessor.as_ref().filter(|_| !self.replaces) {
            return Err(grete_am::already_running(&self.plan, run));
        }
        let mut job = make_job(self).await?;
        job.submit().await?;
        Ok(job)
    }
}

fn factories() -> Vec<&'static StreamJobFactory> {
    let mut factories = StreamJobFactory::all();
    factories.sort_by_key(|factory| factory.rank);
    factories
}

fn named(class: &str) -> Result<&'static StreamJobFactory> {
    StreamJobFactory::named(class)
        .ok_or_else(|| StreamJobFactory::unknown(format!("there is no job factory {class}"), &FACTORY_CLASS.key()))
}

/// The config's framework, or else the one in `mapred-site.xml`.
fn framework(config: &Config) -> Result<Option<String>> {
    let framework = match (config.optional(&FRAMEWORK)?, Site::directory()) {
        (None, Some(directory)) => Site::load(&directory).map_err(Error::config)?.get(&FRAMEWORK.key()),
        (framework, _) => framework,
    };
    Ok(framework.map(|framework| framework.trim().to_lowercase()))
}

/// Whether `submit` would run the job on other machines, which reach only shared systems.
pub fn is_for_yarn(config: &Config) -> Result<bool> {
    if let Some(class) = config.optional(&FACTORY_CLASS)? {
        return Ok(!named(&class)?.is_local);
    }
    let framework = framework(config)?.unwrap_or_default();
    Ok(factories().iter().any(|factory| factory.frameworks.contains(&framework.as_str()) && !factory.is_local))
}

/// The job of the factory that the config names, or else of the first that accepts its framework and can serve.
async fn make_job(runner: JobRunner) -> Result<Box<dyn StreamJob>> {
    if let Some(class) = runner.config.optional(&FACTORY_CLASS)? {
        return (named(&class)?.job)(runner).await;
    }
    let undefined = || StreamJobFactory::unknown("no job factory class defined", &FACTORY_CLASS.key());
    let framework = framework(&runner.config)?.ok_or_else(undefined)?;
    let for_cluster = is_for_yarn(&runner.config)?;
    let mut reasons = String::new();
    for factory in factories() {
        let reason = if !factory.frameworks.contains(&framework.as_str()) {
            format!("does not serve {framework}")
        } else if for_cluster && factory.is_local {
            "would run a cluster's job on this machine".to_owned()
        } else {
            match (factory.job)(runner.clone()).await {
                Ok(job) => return Ok(job),
                Err(error) => {
                    tracing::info!("job factory {} cannot serve: {error}", factory.name());
                    error.to_string().replace('\n', "\n  ")
                }
            }
        };
        reasons += &format!("\n  {}: {reason}", factory.name());
    }
    Err(Error::config(format!("Cannot initialize Cluster for {} = {framework}:{reasons}", FRAMEWORK.key())))
}
