//! State queries. The AM passes each on to the containers that run the store's tasks, and merges what they find.

use grete_core::Result;
use grete_core::query::{Findings, StateQuery};
use serde::{Deserialize, Serialize};

/// A query on its way to a container.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingQuery {
    /// What the answer must quote.
    pub id: u64,
    /// The query.
    pub query: StateQuery,
}

/// What one worker has found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueryAnswer {
    /// The lookup's id.
    pub id: u64,
    /// The partition numbers of the tasks that were searched.
    pub tasks: Vec<u32>,
    /// What they hold.
    pub findings: Result<Findings>,
}
