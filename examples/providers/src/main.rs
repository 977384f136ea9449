//! Adds a job factory, a system and a metrics reporter to Grete, without changing it.
//!
//! ```sh
//! cargo run -p providers -- submit --input count-to:1000 --output - --config mapreduce.framework.name=timed
//! ```

mod count_to;
mod timed;

use grete::prelude::*;
use grete::provider::inventory;
use grete::provider::reporter::{Report, Reporter, ReporterProvider};
use grete::provider::system::async_trait;

fn squares(job: &Job) {
    let stage = job.stage();
    let squares = stage.output(Topic::<Unit, Text<u64>>::new("squares"));
    stage.on_record(Topic::<Unit, Text<u64>>::new("numbers"), move |number, cx| {
        cx.out.send(squares, (), number.value.wrapping_pow(2))
    });
}

// Chosen by `metrics.reporters=stderr`.
inventory::submit!(ReporterProvider { classes: &["stderr"], open: |_, _| Ok(Box::new(Stderr)) });

struct Stderr;

#[async_trait(?Send)]
impl Reporter for Stderr {
    async fn report(&mut self, report: Report<'_>) -> Result<()> {
        eprintln!("{} has processed {} records", report.plan.job, report.status.load().records_in);
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    grete::main("squares", squares)
}
