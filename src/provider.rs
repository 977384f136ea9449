//! What it takes to add a system, a store engine, a metrics reporter or a job factory, from any crate.
//!
//! Register a provider with `inventory::submit!`. `examples/providers` has three.

pub use grete_client::{FACTORY_CLASS, JobFuture, JobRunner, JobStatus, Standing, StreamJob, StreamJobFactory};
pub use grete_connector::{delivery, refusals, store, system};
pub use grete_control::{Command, Outcome, Status, reporter};
pub use grete_core::{Split, batch, config, inventory, setting};
