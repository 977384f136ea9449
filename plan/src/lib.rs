//! A job's graph, tasks and checkpoints, as plain data. Nothing here does I/O.

pub mod checkpoint;
pub mod envelope;
pub mod graph;
mod job_model;
pub mod migrate;
mod plan;
pub mod replay;
pub mod time;

use job_model::named_in;
pub use job_model::{Grouping, JobModel, StageModel, StoreModel, StreamModel, wants_one_container};
pub use plan::Plan;
