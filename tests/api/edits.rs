//! The edits that tests make to a job, and what must come out of it all the same.

#[allow(dead_code, reason = "each test program uses a part")]
#[path = "../jobs/trials/reshape.rs"]
pub mod reshape;

use std::collections::BTreeMap;

use grete::prelude::Window;

use self::reshape::{SIZE, Shape};

pub const TASKS: &str = "job.intermediate.stream.partitions";

pub fn first() -> Shape {
    Shape { tasks: 2, ..Shape::default() }
}

/// What the shape's input is bound to.
pub fn topic(shape: Shape) -> &'static str {
    if shape.is_rebound { "repairs" } else { "main" }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    RenameInput,
    Rebind,
    SourceTasks(u32),
    Tasks(u32),
    Repartition,
    TakeLate,
    Deduplicate,
    RenameWindow,
}

impl Edit {
    /// Each kind, and rescaling twice.
    pub fn all(tasks: u32) -> [Self; 9] {
        use Edit::*;
        [
            RenameInput,
            Rebind,
            SourceTasks(tasks),
            Tasks(tasks),
            Tasks(6 - tasks),
            Repartition,
            TakeLate,
            Deduplicate,
            RenameWindow,
        ]
    }

    pub fn apply(self, shape: Shape) -> Shape {
        match self {
            Self::RenameInput => Shape { is_input_renamed: !shape.is_input_renamed, ..shape },
            Self::Rebind => Shape { is_rebound: !shape.is_rebound, ..shape },
            Self::SourceTasks(tasks) => Shape { source_tasks: Some(tasks), ..shape },
            Self::Tasks(tasks) => Shape { tasks, ..shape },
            Self::Repartition => Shape { repartitions: !shape.repartitions, ..shape },
            Self::TakeLate => Shape { takes_late: !shape.takes_late, ..shape },
            Self::Deduplicate => Shape { deduplicates: !shape.deduplicates, ..shape },
            Self::RenameWindow => Shape { is_window_renamed: !shape.is_window_renamed, ..shape },
        }
    }

    /// The state that it gives up, if it does.
    pub fn drops(self, shape: Shape) -> &'static str {
        match self {
            Self::Deduplicate if shape.deduplicates => "once,once-timers,once-earlier,once-earlier-timers",
            Self::RenameWindow => shape.window(),
            _ => "",
        }
    }

    /// Whether it can leave a repartition stream without a reader.
    pub fn may_need_a_drain(self) -> bool {
        matches!(self, Self::Repartition | Self::TakeLate | Self::Deduplicate | Self::RenameWindow)
    }
}

/// The results of a job that nobody disturbs.
#[derive(Clone, Default)]
pub struct Model {
    pub totals: BTreeMap<u64, u64>,
    sums: BTreeMap<(Window, u64), u64>,
    /// The newest time when the window's operator was last replaced. Windows that had begun by then may be missing.
    pub replaced_at: Option<i64>,
}

impl Model {
    pub fn add(&mut self, time: i64, key: u64, amount: u64) {
        let start = time / SIZE * SIZE;
        *self.totals.entry(key).or_default() += amount;
        *self.sums.entry((Window { start, end: start + SIZE }, key)).or_default() += amount;
    }

    /// The sums that must be there, given those that are, in order.
    pub fn sums(&self, found: &[((Window, u64), u64)]) -> Vec<((Window, u64), u64)> {
        let is_due = |result: &(Window, u64)| {
            Some(result.0.start) > self.replaced_at || found.iter().any(|(other, _)| other == result)
        };
        self.sums.iter().filter(|(result, _)| is_due(result)).map(|(result, sum)| (*result, *sum)).collect()
    }
}
