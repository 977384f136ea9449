//! End-to-end tests, in one binary. Those that need servers are ignored, and `tests/run` runs them.

#![allow(clippy::unwrap_used)]

use {grete_files as _, grete_kafka as _};

mod audit;
mod building;
mod changes;
mod conformance;
mod examples;
mod files;
mod fuzz;
mod guarantees;
mod insight;
mod kafka;
mod lines;
mod samza;
#[cfg(feature = "sql")]
mod sql;
mod support;
mod time;
mod yarn;
