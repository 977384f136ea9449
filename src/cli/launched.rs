//! The hidden commands by which Grete starts its own processes.

use std::sync::Arc;

use grete_am::Parcel;
use grete_model::settings::JOB_CLASS;
use grete_model::{Config, Plan, Result};
use grete_task::Definition;

use crate::App;

pub async fn master(app: &App) -> Result<()> {
    let parcel = Parcel::inherited()?;
    super::logging::start(&parcel.config)?;
    let _named = tracing::error_span!("container", container = %"application-master").entered();
    grete_am::yarn::run(parcel, |config| Ok(job_of(app, config)?.1)).await.map(drop)
}

/// It runs a runtime of its own, so it must not be called inside one.
pub fn container(app: &App) -> Result<()> {
    let parcel = Parcel::inherited()?;
    super::logging::start(&parcel.config)?;
    let (definition, plan) = job_of(app, &parcel.config)?;
    let assignment = parcel.assignment(&plan)?;
    tracing::info!(container = %assignment.allocation, "running for {}", assignment.run);
    grete_container::run(definition, parcel.config, Arc::new(plan), assignment)
}

fn job_of(app: &App, config: &Config) -> Result<(Definition, Plan)> {
    let definition = app.find(Some(&config.get(&JOB_CLASS)?))?;
    let plan = Plan::new(definition.graph(config)?, config)?;
    Ok((definition, plan))
}
