//! Grete's client: the job runner, job factories and packaging.
//!
//! A [`JobRunner`] finds the [`StreamJobFactory`] that its config asks for, and submits the [`StreamJob`] that it
//! makes. [`find_job`] and [`list_jobs`] reach the jobs that were submitted earlier.

mod directory;
mod factory;
mod job;
mod local;
mod login;
pub mod package;
mod platform;
mod properties;
mod registry;
mod runner;
pub mod samza;
mod secrets;
mod yarn;

pub use directory::{find_job, list_jobs};
pub use factory::{FACTORY_CLASS, JobFuture, StreamJobFactory, is_for_yarn};
pub use grete_am::local::RunContainer;
pub use job::{JobStatus, Standing, StreamJob};
pub use login::log_in;
pub use platform::Platform;
pub use properties::{load_config, local_path};
pub use runner::JobRunner;
pub use secrets::fetch_secrets;
pub use yarn::{LogFile, PACKAGE_PATH, RESOURCE_KIND, RESOURCE_PATH, ResourceKind, YarnLogs};
