//! Each kind of window against a plain model.

use std::collections::BTreeMap;
use std::time::Duration;

use grete::prelude::*;
use proptest::prelude::any;

use crate::scenario::{Event, LEFT, Order, Scenario, assert_empty, check, scenario, sorted};

const SUMS: Topic<Windowed<U64>, U64> = Topic::new("sums");
const LATE: Topic<U64, U64> = Topic::new("late");

type Sums = BTreeMap<(Window, u64), u64>;

fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis as u64)
}

/// The results in their order, after checking the late records and that no state is left.
fn run(
    scenario: &Scenario,
    (windows, stores): (Windows, &[&str]),
    with_late: bool,
    late: Vec<&Event>,
) -> Vec<((Window, u64), u64)> {
    let mut job = scenario.run(move |read| {
        let windowed = read(LEFT).window(windows);
        let windowed = if with_late { windowed.on_late(|late| late.write(LATE)) } else { windowed };
        windowed.reduce("sums", |a, b| a + b).write(SUMS);
    });
    if with_late {
        assert_eq!(job.counter("sums-late"), late.len() as u64);
        assert_eq!(sorted(job.output(LATE).pairs()), sorted(late.iter().map(|event| (event.key, event.bit))));
    } else {
        scenario.assert_late(&mut job, "sums-late", &late);
    }
    assert_empty(&mut job, stores);
    job.output(SUMS).pairs()
}

fn fixed(events: &[Event], size: i64, step: i64, grace: i64) -> (Sums, Vec<&Event>) {
    let (mut sums, mut late) = (Sums::new(), Vec::new());
    for event in events {
        let windows = (event.time - size + 1..=event.time).filter(|start| start % step == 0);
        let (open, closed): (Vec<_>, Vec<_>) = windows.partition(|start| event.stream_time < start + size + grace);
        for start in open {
            *sums.entry((Window { start, end: start + size }, event.key)).or_default() += event.bit;
        }
        late.extend((!closed.is_empty()).then_some(event));
    }
    (sums, late)
}

#[test]
fn tumbling_and_hopping_windows_give_one_final_result_each() {
    let shapes = (1..15i64, proptest::option::of(0..25i64), 0..12i64, any::<bool>());
    check((scenario(1, Order::Loose), shapes), |(scenario, (step, overlap, grace, with_late))| {
        let size = step + overlap.unwrap_or(0);
        let (expected, late) = fixed(&scenario.events, size, step, grace);
        let windows = Windows::hopping(ms(size), ms(step)).grace(ms(grace));
        assert_eq!(sorted(run(&scenario, (windows, &["sums"]), with_late, late)), sorted(expected));
    });
}

#[test]
fn cumulating_windows_start_together_and_end_step_by_step() {
    check(
        (scenario(1, Order::Loose), 1..9i64, 1..5i64, 0..12i64, any::<bool>()),
        |(scenario, step, steps, grace, with_late)| {
            let size = step * steps;
            let mut expected = Sums::new();
            let mut late = Vec::new();
            for event in &scenario.events {
                let start = event.time - event.time.rem_euclid(size);
                let ends = (event.time + 1..=start + size).filter(|end| end % step == 0);
                let (open, closed): (Vec<_>, Vec<_>) = ends.partition(|end| event.stream_time < end + grace);
                for end in open {
                    *expected.entry((Window { start, end }, event.key)).or_default() += event.bit;
                }
                late.extend((!closed.is_empty()).then_some(event));
            }
            let windows = Windows::cumulating(ms(size), ms(step)).grace(ms(grace));
            assert_eq!(sorted(run(&scenario, (windows, &["sums"]), with_late, late)), sorted(expected));
        },
    );
}

#[test]
fn records_are_sorted_by_time_and_framed_by_those_before_them() {
    const SORTED: Topic<U64, U64> = Topic::new("sorted");
    /// Each record's bit, and the bits of its frame.
    const FRAMES: Topic<U64, (U64, U64)> = Topic::new("frames");
    let shapes = (0..12i64, 0..3usize, 0..4usize, 0..12i64);
    check((scenario(1, Order::Loose), shapes), |(scenario, (grace, kind, rows, span))| {
        let mut job = scenario.run(move |read| match kind {
            0 => read(LEFT).sort_by_time("order", ms(grace)).write(SORTED),
            1 => read(LEFT).over_rows("order", rows, ms(grace), |bit, frame| (*bit, frame.iter().sum())).write(FRAMES),
            _ => read(LEFT)
                .over_span("order", ms(span), ms(grace), |bit, frame| (*bit, frame.iter().sum()))
                .write(FRAMES),
        });
        let (late, in_time): (Vec<&Event>, Vec<&Event>) =
            scenario.events.iter().partition(|event| event.stream_time > event.time + grace);
        scenario.assert_late(&mut job, "order-late", &late);
        let found = match kind {
            0 => Vec::from_iter(job.output(SORTED).pairs().into_iter().map(|(key, bit)| (key, (bit, bit)))),
            _ => job.output(FRAMES).pairs(),
        };
        assert_eq!(
            sorted(found.iter().map(|(key, (bit, _))| (*key, *bit))),
            sorted(in_time.iter().map(|it| (it.key, it.bit)))
        );
        let time_of = |bit: u64| scenario.events[bit.ilog2() as usize].time;
        for key in 0..3 {
            let own = Vec::from_iter(found.iter().filter(|(its_key, _)| *its_key == key).map(|(_, bits)| *bits));
            assert!(own.is_sorted_by_key(|(bit, _)| time_of(*bit)));
            for (at, (bit, frame)) in own.iter().enumerate() {
                let is_in_frame = |(place, (other, _)): &(usize, &(u64, u64))| match kind {
                    0 => *place == at,
                    1 => (at.saturating_sub(rows)..=at).contains(place),
                    _ => (0..=span).contains(&(time_of(*bit) - time_of(*other))),
                };
                assert_eq!(*frame, own.iter().enumerate().filter(is_in_frame).map(|(_, (bit, _))| bit).sum::<u64>());
            }
        }
    });
}

#[test]
#[should_panic(expected = "left == right")]
fn results_depend_on_pauses_if_the_clock_may_decide() {
    let scenarios = proptest::collection::vec(scenario(1, Order::Loose), 12);
    check(proptest::prelude::Strategy::no_shrink(scenarios), |scenarios| {
        for scenario in scenarios.into_iter().map(|scenario| scenario.with_idleness(10_000)) {
            let (expected, late) = fixed(&scenario.events, 5, 5, 0);
            assert_eq!(sorted(run(&scenario, (Windows::tumbling(ms(5)), &["sums"]), true, late)), sorted(expected));
        }
    });
}

#[test]
fn early_results_grow_by_one_record_to_the_final_ones() {
    check((scenario(1, Order::Loose), 1..15i64, 0..20i64, 0..12i64), |(scenario, step, overlap, grace)| {
        let (expected, late) = fixed(&scenario.events, step + overlap, step, grace);
        let mut latest = Sums::new();
        let windows = Windows::hopping(ms(step + overlap), ms(step)).grace(ms(grace)).early();
        for (window, sum) in run(&scenario, (windows, &["sums"]), false, late) {
            assert!((sum - latest.insert(window, sum).unwrap_or(0)).is_power_of_two());
        }
        assert_eq!(latest, expected);
    });
}

#[test]
fn sessions_are_the_runs_of_records_closer_than_the_gap() {
    check((scenario(1, Order::Loose), 1..12i64, 0..45i64, any::<bool>()), |(scenario, gap, grace, early)| {
        let (late, in_time): (Vec<&Event>, Vec<&Event>) =
            scenario.events.iter().partition(|event| event.stream_time > event.time + grace);
        let mut expected: Vec<((Window, u64), u64)> = Vec::new();
        for (key, time, bit) in sorted(in_time.iter().map(|event| (event.key, event.time, event.bit))) {
            match expected.last_mut() {
                Some(((window, its_key), sum)) if *its_key == key && time < window.end => {
                    (window.end, *sum) = (time + gap, *sum + bit);
                }
                _ => expected.push(((Window { start: time, end: time + gap }, key), bit)),
            }
        }
        let windows = Windows::session(ms(gap)).grace(ms(grace));
        let windows = if early { windows.early() } else { windows };
        let mut found = run(&scenario, (windows, &["sums", "sums-older", "sums-timers"]), true, late);
        if early {
            assert_eq!(found.len(), in_time.len());
            let all = found.clone();
            found.retain(|(_, sum)| !all.iter().any(|(_, other)| other != sum && other & sum == *sum));
        }
        assert_eq!(sorted(found), sorted(expected));
    });
}

#[test]
fn a_window_over_windows_misses_none_of_their_results() {
    check((scenario(1, Order::Loose), 1..9i64, 0..12i64), |(scenario, size, grace)| {
        let mut expected = Sums::new();
        for ((window, _), sum) in fixed(&scenario.events, size, size, grace).0 {
            let start = (window.end - 1).div_euclid(20) * 20;
            *expected.entry((Window { start, end: start + 20 }, 0)).or_default() += sum;
        }
        let mut job = scenario.run(move |read| {
            let inner = read(LEFT).window(Windows::tumbling(ms(size)).grace(ms(grace))).reduce("inner", |a, b| a + b);
            inner.key_by::<U64>(|_, _| 0).window(Windows::tumbling(ms(20))).reduce("outer", |a, b| a + b).write(SUMS);
        });
        assert_eq!(sorted(job.output(SUMS).pairs()), sorted(expected));
    });
}

#[test]
fn windows_in_processing_time_close_by_the_clock() {
    const TICKS: Topic<U64, Unit> = Topic::new("ticks");
    for (windows, end) in [(Windows::tumbling(ms(1000)), 1000), (Windows::session(ms(600)), 1100)] {
        let mut job =
            TestJob::new(move |job| job.read(TICKS).window(windows.in_processing_time()).count("n").write(SUMS));
        job.send_at(99_999, TICKS, 7, ());
        job.advance_clock(ms(500));
        job.send_at(-5, TICKS, 7, ());
        job.advance_clock(ms(end - 501));
        job.expect(SUMS, []);
        job.crash_and_restart();
        job.advance_clock(ms(1));
        job.expect(SUMS, [((Window { start: 0, end }, 7), 2)]);
    }
}
