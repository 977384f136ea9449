//! What Grete's parts share: config, plans, record batches, system traits and messages.
//!
//! Job authors import the `grete` crate instead.

pub mod batch;
pub mod checkpoint;
pub mod config;
pub mod control;
pub mod coordinator;
mod error;
pub mod graph;
mod ids;
mod job_model;
pub mod messages;
pub mod metrics;
mod plan;
pub mod refusals;
pub mod reporter;
mod runtime;
pub mod settings;
pub mod store;
pub mod stored;
pub mod system;
mod systems;
mod table;

pub use config::Config;
pub use error::{Error, ErrorKind, Result, ResultExt};
pub use ids::{JobId, Owner, Split, StreamName, TaskId};
pub use job_model::{Grouping, JobModel, StageModel, StreamModel, pattern_for, wants_one_container};
pub use plan::Plan;
pub use runtime::{block_on, now_ms};
pub use systems::Systems;
pub use table::Table;

#[doc(hidden)]
pub use inventory;
