//! Watermarks, idleness, and the merging of inputs by time.

use std::time::Duration;

use grete::prelude::*;

const TICKS: Topic<Unit, U64> = Topic::new("ticks");
const COUNTS: Topic<I64, U64> = Topic::new("counts");
const SECOND: Duration = Duration::from_secs(1);

/// Counts per second, after a repartition. Records without keys take turns between the two partitions.
fn per_second() -> TestJob {
    TestJob::new(|job| {
        let counts = job.read(TICKS).key_by::<U64>(|(), key| *key).window(Windows::tumbling(SECOND)).count("n");
        counts.key_by::<I64>(|(window, _), _| window.start).write(COUNTS);
    })
    .partitions(2)
}

#[test]
fn a_window_waits_for_the_slowest_partition_across_a_restart() {
    let mut job = per_second();
    [100, 200, 5000, 900].into_iter().for_each(|time| job.send_at(time, TICKS, (), 7));
    job.expect(COUNTS, []);
    job.crash_and_restart();
    [5001, 1000].into_iter().for_each(|time| job.send_at(time, TICKS, (), 7));
    job.expect(COUNTS, [(0, 3)]);
}

#[test]
fn an_idle_partition_stalls_nothing_and_what_it_brings_later_is_counted_as_late() {
    let mut job = per_second();
    [100, 200, 5000].into_iter().for_each(|time| job.send_at(time, TICKS, (), 7));
    job.advance_clock(9 * SECOND);
    job.expect(COUNTS, []);
    job.advance_clock(SECOND);
    job.expect(COUNTS, [(0, 2)]);
    job.send_at(300, TICKS, (), 7);
    job.expect(COUNTS, []);
    assert_eq!(job.counter("n-late"), 1);
}

#[test]
fn a_partition_with_a_backlog_is_neither_idle_nor_late() {
    let mut job = per_second().config("task.watermark.idle.ms", 1);
    for _ in 0..20_000 {
        job.send_at(9000, TICKS, (), 7);
        job.send_at(500, TICKS, (), 7);
    }
    job.advance_clock(SECOND);
    job.expect(COUNTS, [(0, 20_000)]);
    assert_eq!(job.counter("n-late"), 0);
}

#[test]
fn a_backlog_is_merged_by_time_with_timers_in_between() {
    const SEEN: Topic<Unit, I64> = Topic::new("seen");
    let mut job = TestJob::new(|job| {
        let stage = job.stage();
        let (seen, timers) = (stage.output(SEEN), stage.timers::<Unit>("timers", Clock::Event));
        for id in ["a", "b"] {
            let input = Input::<Unit, I64>::new(Topic::new(id)).event_time(|record| Ok(record.value));
            stage.on_record(input, move |record, cx| {
                cx.state.set_timer(timers, (), record.timestamp + 15)?;
                cx.out.send(seen, (), record.timestamp)
            });
        }
        stage.on_timer(timers, move |(), time, cx| cx.out.send(seen, (), time));
    });
    for (id, time) in [("a", 10), ("a", 40), ("a", 50), ("b", 20), ("b", 30), ("b", 60)] {
        job.send(Topic::<Unit, I64>::new(id), (), time);
    }
    job.expect(SEEN, [10, 20, 25, 30, 35, 40, 45, 50, 60].map(|time| ((), time)));
}
