//! A job's graph, tasks and checkpoints, as plain data. Nothing here does I/O.

pub mod checkpoint;
pub mod envelope;
pub mod graph;
mod job_model;
mod plan;
pub mod replay;
pub mod time;

pub use job_model::{Grouping, JobModel, StageModel, StreamModel, wants_one_container};
pub use plan::Plan;
