//! The `count` job of the Samza peer in bench/.

use grete::prelude::*;

pub fn job(job: &Job) {
    if job.config().text("successor.table").is_some() {
        return with_table(job);
    }
    let stage = job.stage();
    let (counts, output) = (stage.store::<Utf8, I64>("counts"), stage.output(Topic::<Utf8, I64>::new("output")));
    stage.on_record(Topic::<Utf8, Unit>::new("input"), move |record, cx| {
        let count = cx.state.update(counts, record.key, |count| *count += 1)?;
        cx.out.send(output, record.key, count)
    });
}

/// Names each record's key from a table that Samza kept without a changelog.
fn with_table(job: &Job) {
    let stage = job.stage();
    let names = stage.store::<Utf8, Utf8>("names");
    let output = stage.output(Topic::<Utf8, Utf8>::new("output"));
    stage.on_record(Topic::<Utf8, Unit>::new("input"), move |record, cx| {
        let name = cx.state.get(names, record.key)?.unwrap_or("unknown");
        cx.out.send(output, record.key, name)
    });
    let table = Input::new(Topic::<Utf8, Utf8>::new("table")).bootstrap();
    stage.on_record(table, move |record, cx| cx.state.put(names, record.key, record.value));
}
