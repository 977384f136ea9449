//! Passes numbers on, each with itself as its event time.

use grete::prelude::*;

type Numbers = Topic<Unit, Text<i64>>;

pub fn job(job: &Job) {
    let stage = job.stage();
    let stamped = stage.output(Numbers::new("stamped"));
    let times = Input::new(Numbers::new("times")).event_time(|record| Ok(record.value));
    stage.on_record(times, move |record, cx| cx.out.send_record(stamped, &record));
}
