//! Hands a job to its factory.

use std::sync::Arc;

use grete_connector::Systems;
use grete_connector::system::Patience;
use grete_control::coordinator::Run;
use grete_core::{Config, Result};
use grete_plan::Plan;

use crate::factory::{self, FACTORY_CLASS};
use crate::{RunContainer, StreamJob};

/// A job that is about to be submitted.
#[derive(Clone)]
pub struct JobRunner {
    /// Its config.
    pub config: Config,
    /// Its plan.
    pub plan: Arc<Plan>,
    /// Runs one of its containers on the calling thread.
    pub container: RunContainer,
    /// The run that it is to take over from.
    pub predecessor: Option<Run>,
    replaces: bool,
}

impl JobRunner {
    /// Prepares a job.
    pub fn new(config: Config, plan: Arc<Plan>, container: RunContainer) -> Self {
        Self { config, plan, container, predecessor: None, replaces: false }
    }

    /// Whether to take over from a run that holds the job, instead of refusing to start.
    #[must_use]
    pub fn replacing(self, replaces: bool) -> Self {
        Self { replaces, ..self }
    }

    /// Starts it on this machine: on threads, unless its config names another local factory.
    pub async fn run_here(mut self) -> Result<Box<dyn StreamJob>> {
        let class = self.config.optional(&FACTORY_CLASS)?;
        if !class.map(|class| factory::named(&class)).transpose()?.is_some_and(|factory| factory.is_local) {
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
        let mut job = factory::make_job(self).await?;
        job.submit().await?;
        Ok(job)
    }
}
