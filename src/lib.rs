//! Stateful, exactly-once stream processing on Hadoop YARN, with no JVM.
//!
//! A job is a function that declares stages. [`main`] makes it a program that is the job's client, application
//! master and container.
//!
//! ```no_run
//! use grete::prelude::*;
//!
//! const UPLOADS: Topic<Utf8, Raw> = Topic::new("uploads");
//! const USAGE: Topic<Utf8, U64> = Topic::new("usage");
//!
//! #[derive(Clone)]
//! struct Usage {
//!     totals: Store<Utf8, U64>,
//!     usage: Output<Utf8, U64>,
//! }
//!
//! impl Task<Utf8, Raw> for Usage {
//!     fn process(&mut self, upload: Record<'_, Utf8, Raw>, cx: &mut Context) -> Result<()> {
//!         let total = cx.state.update(self.totals, upload.key, |sum| *sum += upload.value.len() as u64)?;
//!         cx.out.send(self.usage, upload.key, total)
//!     }
//! }
//!
//! fn usage(job: &Job) {
//!     job.task(UPLOADS, |stage| Usage { totals: stage.store("totals"), usage: stage.output(USAGE) });
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     grete::main("usage", usage)
//! }
//! ```

// Those macros panic when their reader has gone away.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod app;
mod builtin;
mod cli;
pub mod provider;
mod savepoint;
#[cfg(feature = "sql")]
pub mod sql;
mod test_kit;

pub use app::{App, main};
pub use grete_operators::{
    Aggregate, Aggregator, Emit, Group, GroupedTable, Join, Lookup, Read, RowJoin, Stream, Table, TableJoin, Vertex,
    VertexProgram, Window, Windowed, WindowedStream, Windows,
};
#[cfg(feature = "postgres")]
pub use grete_postgres as postgres;
pub use grete_task::{
    At, Clock, Config, Context, Counter, Entry, Error, ErrorKind, Gauge, HeaderList, Headers, Histogram, Input, Job,
    KeyedBy, Output, Outputs, Record, Result, ResultExt, Scan, Stage, State, Step, Store, Task, TaskStage, Timer,
    Timers, Topic, codec, samza,
};
pub use test_kit::{Records, TestJob};
// Systems register themselves, but only a crate that is named is linked.
use {grete_embedded as _, grete_files as _, grete_kafka as _};

/// All that a typical job needs, with `use grete::prelude::*`.
pub mod prelude {
    pub use crate::codec::{
        Borrowing, Codec, Csv, F64, I32, I64, Json, JsonRef, List, Owned, Raw, Text, U32, U64, Unit, Utf8,
    };
    pub use crate::{
        Aggregate, Clock, Context, Error, Input, Job, KeyedBy, Output, Read, Record, Result, Step, Store, Stream, Task,
        TestJob, Timer, Timers, Topic, Window, Windowed, Windows,
    };
}

/// Has the README's job compiled with the other examples.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
