//! A job that keeps a total and windowed sums for each key, in every shape that tests edit it into.

use std::time::Duration;

use grete::prelude::*;
use serde::{Deserialize, Serialize};

pub const TOTALS: Topic<U64, U64> = Topic::new("totals");
pub const SUMS: Topic<Windowed<U64>, U64> = Topic::new("sums");
pub const SIZE: i64 = 10;

/// Each event's value is its key and an amount that no other has.
pub fn events(id: &'static str) -> Topic<U64, (U64, U64)> {
    Topic::new(id)
}

pub fn tumbling() -> Windows {
    Windows::tumbling(Duration::from_millis(SIZE as u64))
}

/// Its shape is in the config, as JSON.
pub fn job(job: &Job) {
    let shape = job.config().text("reshape.shape").map(serde_json::from_str::<Shape>);
    shape.and_then(Result::ok).expect("the config has the shape").declare(job);
}

/// What can be edited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub is_input_renamed: bool,
    pub is_rebound: bool,
    pub source_tasks: Option<u32>,
    pub tasks: u32,
    /// Whether records pass an explicit repartition, which the folds then share.
    pub repartitions: bool,
    pub takes_late: bool,
    pub deduplicates: bool,
    /// Under another name the window starts empty.
    pub is_window_renamed: bool,
}

impl Shape {
    pub fn input_id(self) -> &'static str {
        if self.is_input_renamed { "clicks" } else { "events" }
    }

    pub fn window(self) -> &'static str {
        if self.is_window_renamed { "sums-b" } else { "sums-a" }
    }

    pub fn declare(self, job: &Job) {
        let mut source = job.read(events(self.input_id()));
        if let Some(tasks) = self.source_tasks {
            source = source.parallelism(tasks);
        }
        if self.deduplicates {
            let by_amount = source.key_by::<U64>(|_, (_, amount)| *amount);
            source = by_amount.deduplicate("once", Duration::from_millis(1));
        }
        let mut amounts = source
            .filter(|_, (_, amount)| *amount != 0)
            .flat_map::<U64, U64>(|_, &(key, amount), out| out.send(key, amount));
        if self.repartitions {
            amounts = amounts.repartition("by-key");
        }
        amounts.reduce("totals", |a, b| a + b).write(TOTALS);
        let windowed = amounts.window(tumbling());
        let windowed = if self.takes_late { windowed.on_late(|late| late.write(Topic::new("late"))) } else { windowed };
        windowed.reduce(self.window(), |a, b| a + b).write(SUMS);
    }
}
