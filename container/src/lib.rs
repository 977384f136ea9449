//! Grete's container: workers, the task loop, commits and local state.

pub mod worker;
