//! The Task API and the operators as job authors use them, on the test kit.

#![allow(clippy::unwrap_used)]

mod aggregates;
mod batch;
mod calls;
mod changes;
mod edits;
mod event_time;
mod joins;
mod manual;
mod mistakes;
mod scenario;
mod tables;
mod tasks;
mod windows;
