//! Grete's operators: transforms, aggregates, windows and joins, built on the Task API.
//!
//! Operators between two repartitions run in one task, and hand each other borrowed keys and values. Those that keep
//! state take a name, from which their stores and repartition streams are named.
//!
//! Job authors import the `grete` crate instead.

mod aggregate;
mod batch;
mod calls;
mod deduplicate;
mod frame;
mod join;
mod kafka_streams;
mod keys;
mod list_state;
mod matches;
mod partitioner;
mod reduce_text;
pub mod relation;
mod rows;
mod stream;
mod table;
mod transform;
mod window;

pub use aggregate::Aggregate;
pub use batch::{Aggregator, Group, Reading, Sorter, Vertex, VertexProgram};
pub use join::{Join, Lookup};
#[doc(hidden)]
pub use partitioner::is_in_place;
pub use rows::{GroupedTable, RowJoin};
pub use stream::{Read, Stream};
pub use table::{Table, TableJoin};
pub use transform::Emit;
pub use window::{Window, Windowed, WindowedStream, Windows};

fn millis(duration: std::time::Duration) -> i64 {
    // Far above any real duration, and far enough below the limit for sums of a few.
    duration.as_millis().min(1 << 56) as i64
}

fn span(millis: i64) -> std::time::Duration {
    std::time::Duration::from_millis(millis as u64)
}
