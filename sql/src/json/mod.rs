//! JSON text, as both the format and the functions read and write it.

mod scanner;
mod write;

pub use scanner::{Scanner, compact};
pub use write::{Writing, label};
