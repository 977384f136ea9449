//! Small jobs that try where keys are, how much memory is held, and what becomes of late records.

use std::time::Duration;

use grete::prelude::*;

/// Counts each key's records.
pub fn count(job: &Job) {
    let counts = job.read(Topic::<Utf8, Raw>::new("left")).count("counts");
    counts.map::<Text<u64>>(|_, count| *count).write(Topic::new("results"));
}

/// Pairs the records of two streams that have equal keys in JSON.
pub fn join(job: &Job) {
    let read = |id| job.read(Topic::<Json<serde_json::Value>, Utf8>::new(id));
    let pairs = read("left").join("pairs", &read("right"), Duration::from_secs(3600), Duration::from_secs(3600));
    pairs.inner::<Utf8>(|_, left, _| *left).write(Topic::new("results"));
}

/// Merges two streams by time, as a join does.
pub fn merge(job: &Job) {
    let stage = job.stage();
    stage.merge_inputs_by_time();
    for id in ["left", "right"] {
        stage.on_record(Topic::<Unit, Raw>::new(id), |_, _| Ok(()));
    }
}

/// Answers a number with so many kilobytes.
pub fn fan_out(job: &Job) {
    fan_out_to(job, Topic::new("results"));
}

/// The same, through a second stage.
pub fn fan_through(job: &Job) {
    let shuffle = Topic::<Unit, Utf8>::repartition("lines");
    fan_out_to(job, shuffle.clone());
    let stage = job.stage();
    let results = stage.output(Topic::<Unit, Utf8>::new("results"));
    stage.on_record(shuffle, move |record, cx| cx.out.send(results, (), record.value));
}

fn fan_out_to(job: &Job, topic: Topic<Unit, Utf8>) {
    let stage = job.stage();
    let lines = stage.output(topic);
    stage.on_record(Topic::<Unit, Text<u32>>::new("left"), move |record, cx| {
        (0..record.value).try_for_each(|number| cx.out.send(lines, (), &format!("{number:01000}")))
    });
}

/// Counts times by the minute.
pub fn minutes(job: &Job) {
    let times = job.read(Input::new(Topic::<Unit, Text<i64>>::new("times")).event_time(|record| Ok(record.value)));
    let counts = times.key_by::<Utf8>(|_, _| "all").window(Windows::tumbling(Duration::from_secs(60))).count("minutes");
    counts.key_by::<Utf8>(|_, _| "all").write(Topic::new("counts"));
}
