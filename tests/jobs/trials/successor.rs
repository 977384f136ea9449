//! The `count` job of the Samza peer in bench/, placing its output as Samza's keyed envelopes do.

use grete::prelude::*;

pub fn job(job: &Job) {
    let stage = job.stage();
    let (counts, output) = (stage.store::<Utf8, I64>("counts"), stage.output(Topic::<Utf8, I64>::new("output")));
    stage.on_record(Topic::<Utf8, Unit>::new("input"), move |record, cx| {
        let count = cx.state.update(counts, record.key, |count| *count += 1)?;
        cx.out.send_by_hash_code(output, record.key, count)
    });
}
