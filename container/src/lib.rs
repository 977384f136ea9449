//! Grete's container: workers, the task loop, commits and local state.

// Those macros panic when their reader has gone away.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod abandoned_state;
mod heartbeat;
pub mod last_words;
mod usage;
pub mod worker;
mod workers;

use std::sync::Arc;

use grete_connector::block_on;
use grete_control::Identity;
use grete_core::settings::{CONTAINER_CORES, CONTAINER_MEMORY_MB};
use grete_core::{Config, Result};
use grete_plan::Plan;
use grete_task::Definition;

/// Runs a container on this thread, until its AM stops it or one of its workers fails.
pub fn run(job: Definition, config: Config, plan: Arc<Plan>, identity: Identity) -> Result<()> {
    let memory_bytes = (config.get(&CONTAINER_MEMORY_MB)?.get() as usize) << 20;
    let setup = worker::Setup {
        memory_bytes: memory_bytes / config.get(&CONTAINER_CORES)?.get() as usize,
        state_dir: identity.state_dir.clone(),
        activity: worker::Activity::default(),
        job,
        config,
        plan,
    };
    let _named = tracing::error_span!("container", container = %identity.allocation).entered();
    block_on(heartbeat::run(setup, identity))
}
