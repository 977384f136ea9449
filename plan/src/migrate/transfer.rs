//! Records that move into a new stream, and which of its partitions each goes to.

use std::ops::Range;

use grete_core::batch::partition_for;
use grete_core::{Error, Result};

use crate::graph::Routing;

/// A copy of a changelog, or of what is unread in a repartition stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// What it is.
    pub cargo: Cargo,
    /// How many partitions it has now.
    pub from: u32,
    /// How many it will have.
    pub to: u32,
    /// Where its records go.
    pub route: Route,
}

/// The records of one of a job's own streams.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cargo {
    /// The changes of the store with this name.
    State(String),
    /// The unread records of the repartition stream with this id.
    Unread(String),
}

/// Which new partitions get a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The one that its routing key picks.
    ByKey {
        /// How that is found in its key.
        routing: Routing,
        /// Whether the stage's keys are null, which a store holds as no bytes.
        has_null_keys: bool,
        /// Whether that key must also pick the partition that the record is in now.
        is_checked: bool,
    },
    /// The one with its old number, modulo the new count.
    Fold,
    /// Those whose numbers, modulo the old count, are its own.
    Copy,
}

impl Transfer {
    /// The new partitions for a record with a key in an old one.
    pub fn targets(&self, partition: u32, key: Option<&[u8]>) -> Result<std::iter::StepBy<Range<u32>>> {
        let only = |target: u32| Ok((target..target + 1).step_by(1));
        let (routing, has_null_keys, is_checked) = match self.route {
            Route::Fold => return only(partition % self.to),
            Route::Copy => return Ok((partition..self.to).step_by(self.from as usize)),
            Route::ByKey { routing, has_null_keys, is_checked } => (routing, has_null_keys, is_checked),
        };
        let misplaced = || {
            Error::config(format!("task {partition} has an entry whose key does not lead to it, so nobody can tell where it belongs"))
                .remedy("go back to the old number of tasks, or check the store's keyed_by; if the input's producer does not partition by murmur2, repartition it in the job")
        };
        let key = key.filter(|_| !has_null_keys).map(|key| routing.key_in(key).ok_or_else(misplaced)).transpose()?;
        let among = |partitions| key.map_or(0, |key| partition_for(key, partitions));
        if is_checked && among(self.from) != partition { Err(misplaced()) } else { only(among(self.to)) }
    }
}
