//! The hidden commands by which Grete starts its own processes.

use std::sync::Arc;

use grete_am::LaunchContext;
use grete_control::discovery;
use grete_core::settings::JOB_CLASS;
use grete_core::{Config, Result};
use grete_plan::Plan;
use grete_task::Definition;

use crate::App;

pub async fn master(app: &App) -> Result<()> {
    let launch_context = LaunchContext::inherited()?;
    super::logging::start_launched(&launch_context.config)?;
    let _named = tracing::error_span!("container", container = %"application-master").entered();
    grete_am::yarn::run(launch_context, |config| Ok(job_of(app, config)?.1)).await
}

/// It runs a runtime of its own, so it must not be called inside one.
pub fn container(app: &App) -> Result<()> {
    let launch_context = LaunchContext::inherited()?;
    super::logging::start_launched(&launch_context.config)?;
    let (definition, plan) = job_of(app, &launch_context.config)?;
    let identity = launch_context.identity(&plan)?;
    tracing::info!(container = %identity.allocation, "running for {}", identity.run);
    grete_container::run(definition, launch_context.config, Arc::new(plan), identity)
}

fn job_of(app: &App, config: &Config) -> Result<(Definition, Plan)> {
    let definition = app.find(Some(&config.get(&JOB_CLASS)?))?;
    let plan = discovery::bind(definition.graph(config)?, config)?;
    Ok((definition, plan))
}
