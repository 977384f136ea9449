//! Workloads written with operators.

use std::time::Duration;

use grete::prelude::*;

use crate::tasks::{Event, Payment, input, output};

pub fn copy(job: &Job) {
    job.read(input::<Raw, Raw>()).write(output());
}

pub fn json(job: &Job) {
    job.read(input::<Raw, JsonRef<Event>>()).filter_map::<JsonRef<Payment>>(|_, event| event.payment()).write(output());
}

pub fn count(job: &Job) {
    job.read(input::<Raw, Unit>()).count("totals").write(output());
}

/// Repartitioning first keeps `count` from combining, because the workload wants every word's every count.
pub fn words(job: &Job) {
    job.read(input::<Unit, Utf8>())
        .flat_map::<Utf8, Unit>(|(), line, out| line.split_ascii_whitespace().try_for_each(|word| out.send(word, ())))
        .repartition("by-word")
        .count("totals")
        .write(output());
}

fn count_in(job: &Job, windows: Windows) {
    job.read(input::<Raw, Unit>()).window(windows).count("totals").write(output());
}

pub fn hopping(job: &Job) {
    count_in(job, Windows::hopping(Duration::from_secs(60), Duration::from_secs(12)));
}

pub fn session(job: &Job) {
    count_in(job, Windows::session(Duration::from_millis(5001)));
}

pub fn table_join(job: &Job) {
    let table = job.read(Topic::<Raw, Option<Raw>>::new("right")).table();
    let joined = job.read(input::<Raw, Raw>()).join_table("rows", &table);
    joined.inner::<(Raw, Raw)>(|_, value, row| (value, row)).write(output());
}

pub fn stream_join(job: &Job) {
    let right = job.read(Topic::<Raw, Raw>::new("right"));
    let pairs = job.read(input::<Raw, Raw>()).join("pairs", &right, Duration::from_secs(5), Duration::ZERO);
    pairs.inner::<(Raw, Raw)>(|_, left, right| (left, right)).write(output());
}
