//! The three main workloads on the Task API.

use std::borrow::Cow;

use grete::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Event<'a> {
    id: u64,
    #[serde(borrow)]
    user: Cow<'a, str>,
    amount: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Payment<'a> {
    id: u64,
    user: &'a str,
    cents: u64,
}

impl Borrowing for Event<'static> {
    type From<'a> = Event<'a>;
}

impl Borrowing for Payment<'static> {
    type From<'a> = Payment<'a>;
}

impl Event<'_> {
    pub fn payment(&self) -> Option<Payment<'_>> {
        self.amount.is_multiple_of(2).then(|| Payment { id: self.id, user: &self.user, cents: self.amount * 100 })
    }
}

pub const fn input<K: Codec, V: Codec>() -> Topic<K, V> {
    Topic::new("input")
}

pub const fn output<K: Codec, V: Codec>() -> Topic<K, V> {
    Topic::new("output")
}

pub fn copy(job: &Job) {
    let stage = job.stage();
    let copies = stage.output(output::<Raw, Raw>());
    stage.on_record(input::<Raw, Raw>(), move |record, cx| cx.out.send(copies, record.key, record.value));
}

pub fn json(job: &Job) {
    let stage = job.stage();
    let payments = stage.output(output::<Raw, JsonRef<Payment>>());
    stage.on_record(input::<Raw, JsonRef<Event>>(), move |event, cx| {
        event.value.payment().map_or(Ok(()), |payment| cx.out.send(payments, event.key, payment))
    });
}

pub fn count(job: &Job) {
    let stage = job.stage();
    let (totals, counts) = (stage.store::<Raw, U64>("totals"), stage.output(output::<Raw, U64>()));
    stage.on_record(input::<Raw, Unit>(), move |record, cx| {
        let total = cx.state.update(totals, record.key, |total| *total += 1)?;
        cx.out.send(counts, record.key, total)
    });
}
