//! Operators on tables that change, over bytes. [`Table`](crate::Table) and SQL are two fronts on them.
//!
//! A table is a stream of [`Change`]s: rows with a weight, which is negative where a row is taken back. Each operator
//! has a stage of its own, behind one repartition stream that brings equal keys together, and hands its results to a
//! closure. All its stores are named after it, so a name that says what it computes keeps them through an edit.
//!
//! A row that is taken back without having been given, as after it has expired, is ignored.

mod bag;
mod exchange;
mod group;
mod interval_join;
mod join;
mod layout;
mod ordered;
mod temporal_join;
mod timeline;
mod top;
mod upserts;
mod windowing;

use std::time::Duration;

use grete_task::codec::Codec;
use grete_task::{Job, KeyedBy, Stage, Store};

pub use bag::{Index, settle};
pub use exchange::{Change, Exchange, Sender, Side, Timing};
pub use group::sessions::{Sessions, group_in_sessions};
pub use group::{Combiner, Fold, Groups, Members, group, group_in_windows};
pub use interval_join::interval_join;
pub(crate) use interval_join::partners;
pub use join::{JoinKind, Pairing, join};
pub use ordered::{Moment, Reach, in_sessions, in_time_order};
pub use temporal_join::temporal_join;
pub use top::{Ranking, top};
pub use upserts::{Coalescer, Materializer, latest, materialize};
pub use windowing::{Shape, Windowing};

/// What every operator is told.
#[derive(Clone)]
pub struct Operator {
    /// The job that gets its stage.
    pub job: Job,
    /// Names its stage, stores and repartition stream.
    pub name: String,
    /// For how long it keeps what has not been written again, by the wall clock, if not for ever.
    pub time_to_live: Option<Duration>,
}

impl Operator {
    /// An operator whose state never expires.
    pub fn new(job: &Job, name: &str) -> Self {
        Self { job: job.clone(), name: name.into(), time_to_live: None }
    }

    /// The counter of results that it leaves out, because it was added to the job after some of their rows.
    fn partial_counter(&self) -> String {
        format!("{}-partial", self.name)
    }

    fn store<K: Codec, V: Codec>(&self, stage: &Stage, suffix: &str, keys: KeyedBy) -> Store<K, V> {
        let name = format!("{}{suffix}", self.name);
        let store = match self.time_to_live {
            Some(time_to_live) => stage.expiring_store(&name, time_to_live),
            None => stage.store(&name),
        };
        stage.keyed_by(keys, store)
    }
}
