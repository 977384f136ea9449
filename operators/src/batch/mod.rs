//! Operators for input that ends: sorted groups, as in MapReduce, and supersteps over a graph.

mod groups;
mod sorter;
mod supersteps;

pub use groups::Group;
pub use sorter::{Reading, Sorter};
pub use supersteps::{Aggregator, Vertex, VertexProgram};
