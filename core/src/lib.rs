//! Grete's errors, config, ids, record batches and formats.
//!
//! Job authors import the `grete` crate instead.

pub mod batch;
mod clock;
pub mod config;
mod culprit;
mod error;
pub mod format;
#[cfg(feature = "http")]
mod http;
mod ids;
pub mod java_hash;
pub mod json;
pub mod metrics;
pub mod query;
pub mod schema;
pub mod settings;
mod short;
pub mod stderr;
pub mod stored;
pub mod stream;

pub use clock::now_ms;
pub use config::Config;
pub use culprit::Culprit;
pub use error::{Error, ErrorKind, Result, ResultExt};
#[cfg(feature = "http")]
pub use http::http_client;
pub use ids::{JobId, Owner, Split, StreamName, TaskId};
#[doc(hidden)]
pub use inventory;
pub use short::same;
