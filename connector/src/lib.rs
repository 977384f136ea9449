//! What Grete asks of the systems that hold streams and stores, and how it finds their providers.
//!
//! Providers import all of this as `grete::provider`.

mod compacted;
pub mod delivery;
mod folders;
mod holdup;
pub mod lookup;
pub mod provider;
pub mod refusals;
mod rules;
mod runtime;
pub mod store;
pub mod system;
mod systems;

pub use compacted::Compacted;
pub use runtime::block_on;
pub use systems::{Systems, locate};
