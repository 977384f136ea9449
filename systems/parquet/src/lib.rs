//! Turns rows that are JSON objects into Parquet files, and back. It knows nothing of file systems.

mod decimal;
mod read;
mod write;

pub use read::{Fetch, JsonLines, Selection};
pub use write::{Codec, FileWriter, Layout};
