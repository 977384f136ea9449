//! Takes over from Samza: its config files, and the checkpoints and changelogs of its stopped jobs.

mod checkpoints;
mod config;
mod import;
mod notes;
mod outputs;

pub use config::{bind_task_inputs, rewrite};
pub use import::{FROM_SAMZA, continue_if_asked};
pub use notes::notes;
