//! Watermarks, idleness, wild and missing times, late records, and the merging of inputs by time.

use std::time::Duration;

use grete::prelude::*;

const TICKS: Topic<Unit, U64> = Topic::new("ticks");
const COUNTS: Topic<I64, U64> = Topic::new("counts");
const SECOND: Duration = Duration::from_secs(1);
const TIMES: Topic<Unit, I64> = Topic::new("times");
const NOW: i64 = 1_700_000_000_000;
const IDLE: &str = "task.watermark.idle.ms";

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
fn a_paused_partition_is_waited_for_however_long_it_takes() {
    let mut job = per_second();
    job.pause(TICKS, 0);
    [100, 200, 5000, 300, 6000, 1000].into_iter().for_each(|time| job.send_at(time, TICKS, (), 7));
    job.advance_clock(86_400 * SECOND);
    job.crash_and_restart();
    job.expect(COUNTS, []);
    job.resume(TICKS, 0);
    job.expect(COUNTS, [(0, 3)]);
}

#[test]
fn an_idle_partition_stalls_nothing_and_what_it_brings_later_is_kept_as_late() {
    let mut job = per_second().workers(2).config(IDLE, 10_000);
    [100, 200, 5000].into_iter().for_each(|time| job.send_at(time, TICKS, (), 7));
    job.advance_clock(9 * SECOND);
    job.expect(COUNTS, []);
    job.advance_clock(SECOND);
    job.expect(COUNTS, [(0, 2)]);
    job.send_at(300, TICKS, (), 7);
    job.expect(COUNTS, []);
    assert_eq!(job.counter("n-late"), 1);
    let letters = job.dead_letters::<Unit, U64>();
    let reasons = Vec::from_iter(letters.iter().map(|letter| letter.headers.get("grete.error").unwrap()));
    assert_eq!(reasons, [b"late for n: its time is 300, and event time had reached 5000"]);
}

#[test]
fn after_a_lull_the_first_partition_to_wake_does_not_speak_for_the_others() {
    for restart in [false, true] {
        let mut job = per_second().workers(2).config(IDLE, 10_000);
        [100, 200].into_iter().for_each(|time| job.send_at(time, TICKS, (), 7));
        job.advance_clock(60 * SECOND);
        if restart {
            job.crash_and_restart();
        }
        job.pause(TICKS, 0);
        [300, 400, 5000, 5000].into_iter().for_each(|time| job.send_at(time, TICKS, (), 7));
        job.advance_clock(9 * SECOND);
        job.resume(TICKS, 0);
        job.expect(COUNTS, [(0, 4)]);
    }
}

#[test]
fn the_last_windows_close_if_time_may_run_on_with_the_clock() {
    let mut job = per_second().config(IDLE, 10_000).config("task.watermark.follow.clock", true);
    job.send_at(100, TICKS, (), 7);
    job.advance_clock(Duration::from_millis(10_899));
    job.expect(COUNTS, []);
    job.advance_clock(Duration::from_millis(1));
    job.expect(COUNTS, [(0, 1)]);
}

/// Counts per second, by the time in each record's value.
fn by_content() -> TestJob {
    TestJob::new(|job| {
        let times = job.read(Input::new(TIMES).event_time(|record| Ok(record.value)));
        let counts = times.key_by::<U64>(|(), _| 0).window(Windows::tumbling(SECOND)).count("n");
        counts.key_by::<I64>(|(window, _), _| window.start - NOW).write(COUNTS);
    })
    .starting_at(NOW)
}

#[test]
fn a_time_ahead_of_the_clock_or_of_its_records_timestamp_moves_nothing() {
    const HOUR: i64 = 3_600_000;
    for (timestamp, wild) in [(NOW, NOW * 1000), (NOW + HOUR, NOW + HOUR), (NOW - 9 * HOUR, NOW - HOUR)] {
        let (mut job, start) = (by_content(), NOW - 10 * HOUR);
        job.send_at(start, TIMES, (), start);
        job.send_at(timestamp, TIMES, (), wild);
        [start + 1, start + 1000].into_iter().for_each(|time| job.send_at(time, TIMES, (), time));
        job.expect(COUNTS, [(start - NOW, 2)]);
        assert_eq!(job.counter("wild-times"), 1);
        job.end();
        job.expect(COUNTS, [(start + 1000 - NOW, 1), (wild - NOW, 1)]);
    }
}

#[test]
fn a_result_bears_no_timestamp_from_the_future() {
    let mut job = by_content();
    job.send(TIMES, (), NOW + 86_400_000);
    job.end();
    assert_eq!(Vec::from_iter(job.output(COUNTS).iter().map(|result| result.timestamp)), [NOW]);
}

#[test]
fn a_missing_time_and_one_in_seconds_make_bad_records() {
    for (time, words) in [(-1, "has no time"), (NOW / 1000, "looks like seconds")] {
        let mut job = by_content();
        job.send(TIMES, (), time);
        let error = job.try_commit().unwrap_err().to_string();
        assert!(error.contains(words) && error.contains("offset 0"), "{error}");

        let mut job = by_content().config("task.watermark.allowance.ms", -1);
        job.send(TIMES, (), time);
        job.end();
        assert_eq!(job.output(COUNTS).pairs().len(), 1);
    }
}

#[test]
fn a_record_that_is_late_after_a_call_is_kept_too() {
    let mut job = TestJob::new(|job| {
        let replies = job.read(TICKS).map_async::<U64, _>(|(), number| std::future::ready(Ok(number + 1)));
        let counts = replies.key_by::<U64>(|(), _| 0).window(Windows::tumbling(SECOND)).count("n");
        counts.key_by::<I64>(|(window, _), _| window.start).write(COUNTS);
    });
    [5000, 100].into_iter().for_each(|time| job.send_at(time, TICKS, (), time as u64));
    assert_eq!(job.dead_letters::<U64, U64>().pairs(), [(0, 101)]);
}

#[test]
fn a_table_that_has_caught_up_holds_nothing_back() {
    const ORDERS: Topic<Unit, U64> = Topic::new("orders");
    const PRICES: Topic<Unit, (U64, U64)> = Topic::new("prices");
    const PRICED: Topic<U64, U64> = Topic::new("priced");
    let mut job = TestJob::new(|job| {
        let prices = job.read(PRICES).flat_map::<U64, U64>(|(), (item, price), out| out.send(*item, *price)).latest();
        let orders = job.read(ORDERS).key_by::<U64>(|(), item| *item);
        orders.join_table("price", &prices).inner(|_, _, price| *price).write(PRICED);
    })
    .partitions(2)
    .workers(3);
    job.send_at(10, PRICES, (), (1, 99));
    (0..2).for_each(|_| job.send_at(5000, ORDERS, (), 1));
    job.expect(PRICED, [(1, 99), (1, 99)]);
}

#[test]
fn a_wild_or_unsorted_record_hides_no_others_as_its_duplicates() {
    const SEEN: Topic<U64, I64> = Topic::new("seen");
    let mut job = TestJob::new(|job| {
        let times = job.read(Input::new(TIMES).event_time(|record| Ok(record.value)));
        times.key_by::<U64>(|(), _| 0).deduplicate("once", SECOND).write(SEEN);
    })
    .bounded();
    [9000, NOW * 1000, 100, 9001, 5000, 101, 4999].into_iter().for_each(|time| job.send(TIMES, (), time));
    job.end();
    job.expect(SEEN, [9000, NOW * 1000, 100, 5000].map(|time| (0, time)));
}

#[test]
fn what_is_combined_at_the_end_reaches_a_fold_in_the_same_stage() {
    const NUMBERS: Topic<U64, U64> = Topic::new("numbers");
    const SUMS: Topic<U64, U64> = Topic::new("sums");
    let sum = |job: &Job| job.read(NUMBERS).combine(|a, b| a + b).reduce("sum", |a, b| a + b).write(SUMS);
    let mut job = TestJob::new(sum).bounded();
    (1..=3).for_each(|number| job.send(NUMBERS, 7, number));
    job.end();
    job.expect(SUMS, [(7, 6)]);
}

#[test]
fn a_partition_with_a_backlog_is_neither_idle_nor_late() {
    let mut job = per_second().config(IDLE, 1);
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
