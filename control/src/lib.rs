//! What a job's client, AM and containers tell each other, and what they do to its streams.

mod calls;
pub mod coordinator;
pub mod discovery;
mod endpoint;
mod lookup;
pub mod messages;
pub mod reporter;
mod status;
pub mod streams;
mod summary;

pub use calls::{
    AllocationId, Call, Command, CommandCall, HEARTBEAT_INTERVAL, Heartbeat, Hosting, Identity, Outcome, Reply,
    StateDir, StatusQuery,
};
pub use endpoint::{Endpoint, PROOF_HEADER, Secret};
pub use lookup::{PendingQuery, QueryAnswer};
pub use status::{ContainerStatus, Counters, Departure, Diagnosis, Happening, Role, State, Status, Trouble, Usage};
pub use summary::{Load, StageStatus};
