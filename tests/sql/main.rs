//! SQL, judged by what real Flink answers.

#![allow(clippy::unwrap_used)]

mod answers;
mod differential;
mod edits;
mod expiry;
mod random;
