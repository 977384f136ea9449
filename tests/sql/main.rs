//! SQL, judged by what real Flink answers.

#![allow(clippy::unwrap_used)]

mod differential;
mod random;
