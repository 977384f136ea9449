//! Grete's application master: one state machine, and the drivers that connect it to threads, processes and YARN.
//!
//! [`local::start`] runs one in this process, and [`yarn::run`] is the entry of one that YARN has started.

mod coordinator_log;
mod exits;
mod handle;
mod launch_context;
mod liveness;
pub mod local;
mod machine;
mod master;
mod reporters;
#[cfg(test)]
mod simulation;
mod state_dir;
mod web;
pub mod yarn;

pub use coordinator_log::{already_running, live_run, preview, recorded_model, stopped_job};
pub use handle::Handle;
pub use launch_context::LaunchContext;
pub use liveness::process_exists;
pub use master::{Ending, check_config};

/// What to do about a binary that a node cannot execute.
pub const WRONG_BINARY_REMEDY: &str =
    "build it for the nodes, such as with `grete package --target x86_64-unknown-linux-gnu.2.17` for glibc 2.17";
