//! Grete's container: workers, the task loop, commits and local state.

mod abandoned_state;
mod crew;
mod heartbeat;
mod usage;
pub mod worker;

use std::sync::Arc;

use grete_model::control::Assignment;
use grete_model::settings::{CONTAINER_CORES, CONTAINER_MEMORY_MB};
use grete_model::{Config, Plan, Result, block_on};
use grete_task::Definition;

/// Runs a container on this thread, until its AM stops it or one of its workers fails.
pub fn run(job: Definition, config: Config, plan: Arc<Plan>, assignment: Assignment) -> Result<()> {
    let memory_bytes = (config.get(&CONTAINER_MEMORY_MB)?.get() as usize) << 20;
    let setup = worker::Setup {
        memory_bytes: memory_bytes / config.get(&CONTAINER_CORES)?.get() as usize,
        state_dir: assignment.state_dir.clone(),
        activity: worker::Activity::default(),
        job,
        config,
        plan,
    };
    let _named = tracing::error_span!("container", container = %assignment.allocation).entered();
    block_on(heartbeat::run(setup, assignment))
}
