//! What a job's client, AM and containers tell each other, and what they do to its streams.

mod calls;
pub mod coordinator;
mod diagnosis;
pub mod discovery;
mod endpoint;
mod identity;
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

pub use calls::{Call, Command, HEARTBEAT_INTERVAL, Heartbeat, LONGEST_PAUSE, Outcome, Reply, StatusQuery};
pub use diagnosis::{Diagnosis, Trouble};
pub use endpoint::Endpoint;
pub use identity::{Hosting, Identity};
pub use lookup::{PendingQuery, QueryAnswer};
pub use messages::AllocationId;
pub use secret::Secret;
pub use stages::{PartitionStatus, StageStatus};
pub use status::{ContainerStatus, Departure, Happening, Role, State, Status, Usage};
pub use summary::{Counters, Load, Totals};
