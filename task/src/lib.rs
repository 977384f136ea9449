//! Grete's Task API: codecs, stores, outputs and the job builder.
//!
//! Job authors import the `grete` crate, which has all of this except [`engine`].

mod backlog;
pub mod codec;
mod context;
mod dead_letter;
mod feed;
mod job;
mod metrics;
mod outputs;
mod record;
pub mod samza;
mod state;
mod task;
mod topic;

pub use grete_core::batch::{HeaderList, Headers, partition_for};
pub use grete_core::{Config, Error, ErrorKind, Result, ResultExt};

pub use context::{Context, Step};
pub use job::{Definition, Job, KeyedBy, Stage, TaskStage};
pub use metrics::{Counter, Gauge, Histogram};
pub use outputs::{Output, Outputs};
pub use record::Record;
pub use state::{At, Clock, Entry, Scan, State, Store, Timer, Timers};
pub use task::Task;
pub use topic::{Input, Topic};

/// What a container needs to run tasks. Its traits add methods to types that jobs see, and keep them out of their sight.
pub mod engine {
    pub use crate::context::calls::{Calls, Origin, Replying};
    pub use crate::context::stores::Firing;
    pub use crate::context::{ContextControl, Scope, tick};
    pub use crate::dead_letter::DeadLetter;
    pub use crate::feed::{Admission, Cursor, Halt};
    pub use crate::job::{Hook, Program, StageKeying, StageProgram, StageTiming, TimeUse, Updating};
    pub use crate::outputs::{Lane, OutputsControl, Route};
    pub use crate::state::{
        Cache, Disk, DueTimers, Rewriting, Slice, StateControl, Sweeping, decode_stored, stored_prefix_bytes,
    };
}
