//! How a store says which task its entries belong to.

use grete_plan::graph::Routing;

/// How a store's keys relate to the keys of its stage's records, so that its entries can move to another number of
/// tasks. The time in the key of a timer or a timed store does not count.
///
/// ```
/// # use grete_task::{Job, KeyedBy, codec::{U64, Utf8}};
/// # fn job(job: &Job) {
/// let stage = job.stage();
/// let totals = stage.keyed_by(KeyedBy::Key, stage.store::<Utf8, U64>("totals"));
/// let per_day = stage.keyed_by(KeyedBy::FirstOfPair, stage.store::<(Utf8, U64), U64>("per-day"));
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyedBy {
    /// An entry's key is its record's key.
    Key,
    /// It is a pair, whose first part is the record's key.
    FirstOfPair,
    /// It is the record's key with more bytes around it.
    Wrapped {
        /// How many come before.
        front: usize,
        /// How many follow.
        back: usize,
    },
    /// Every task has the same entries, from a broadcast input.
    Broadcast,
    /// The entries can be fetched again, so the store may start empty.
    Cache,
}

impl KeyedBy {
    /// For a store whose keys start with so many bytes of Grete's.
    pub(super) fn routing(self, prefix: usize) -> Routing {
        match self {
            Self::Key => Routing::Trimmed(prefix, 0),
            Self::FirstOfPair => Routing::Prefixed(prefix),
            Self::Wrapped { front, back } => Routing::Trimmed(prefix + front, back),
            Self::Broadcast => Routing::Everywhere,
            Self::Cache => Routing::Cache,
        }
    }
}
