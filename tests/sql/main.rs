//! SQL, judged by what real Flink answers.

#![allow(clippy::unwrap_used)]

mod answers;
mod delays;
mod differential;
mod expiry;
mod random;
