//! What a factory is given.

use std::sync::Arc;

use grete_control::coordinator::Run;
use grete_core::Config;
use grete_plan::Plan;

use crate::RunContainer;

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
    pub(crate) replaces: bool,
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
}
