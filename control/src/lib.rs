//! What a job's client, AM and containers tell each other, and what they do to its streams.

mod calls;
pub mod coordinator;
mod diagnosis;
pub mod discovery;
mod endpoint;
mod lookup;
pub mod messages;
pub mod migration;
pub mod reporter;
mod secret;
mod stages;
mod status;
pub mod stored;
pub mod streams;
mod summary;

pub use calls::{
    AllocationId, Call, Command, HEARTBEAT_INTERVAL, Heartbeat, Hosting, Identity, LONGEST_PAUSE, Outcome, Reply,
    StatusQuery,
};
pub use diagnosis::{Diagnosis, Trouble};
pub use endpoint::Endpoint;
pub use lookup::{PendingQuery, QueryAnswer};
pub use secret::Secret;
pub use stages::{PartitionStatus, StageStatus};
pub use status::{ContainerStatus, Counters, Departure, Happening, Role, State, Status, Usage};
pub use summary::{Load, Totals};
