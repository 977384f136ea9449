//! The records of the coordinator stream.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::stored::Stored;
use crate::{Owner, TaskId};

/// The key of the [`JobModel`](crate::JobModel).
pub const MODEL_KEY: &str = "model";

/// The tasks that a worker may write for. Committing it without a task revokes that task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The worker.
    pub owner: Owner,
    /// Its tasks.
    pub tasks: BTreeSet<TaskId>,
}

impl Grant {
    /// The key under which a worker confirms its grant.
    pub fn key(owner: &Owner) -> String {
        format!("grant/{owner}")
    }
}

impl Stored for Grant {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "grant";
}
