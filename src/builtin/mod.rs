//! The jobs in the `grete` program.

pub(crate) mod streaming;
mod word_count;

use grete_core::settings::STREAM_MODELLED_ON;
use grete_core::{Config, Result};
use grete_task::codec::Raw;
use grete_task::{Job, Topic};
pub(crate) use word_count::word_count;

/// Copies keys, values, headers and timestamps unchanged, and keeps the order within each partition.
pub(crate) fn copy(job: &Job) {
    type Any = Topic<Option<Raw>, Option<Raw>>;
    let stage = job.stage();
    let output = stage.output(Any::new("output"));
    stage.on_record(Any::new("input"), move |record, cx| cx.out.forward(output, &record));
}

/// Sets what a built-in job wants, where the user has said nothing.
pub(crate) fn add_defaults(job: &str, config: &mut Config) -> Result<()> {
    let model = STREAM_MODELLED_ON.of("output");
    if job == "copy" && config.optional(&model)?.is_none() {
        config.set(&model, "input");
    }
    Ok(())
}
