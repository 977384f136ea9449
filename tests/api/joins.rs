//! Each kind of join against a plain model.

use std::collections::BTreeMap;
use std::time::Duration;

use grete::prelude::*;

use crate::scenario::{Event, LEFT, Order, RIGHT, assert_empty, check, scenario, sorted};

/// The bits of both sides, with 0 for a side that is missing.
const PAIRS: Topic<U64, (U64, U64)> = Topic::new("pairs");

fn bits(left: Option<&u64>, right: Option<&u64>) -> (u64, u64) {
    (left.copied().unwrap_or(0), right.copied().unwrap_or(0))
}

/// As a change to a table, every fourth event is a deletion.
fn row(bit: u64) -> Option<u64> {
    Some(bit).filter(|bit| bit.ilog2() % 4 != 3)
}

fn table(changes: &Stream<U64, U64>) -> grete::Table<U64, U64> {
    changes.map::<Option<U64>>(|_, bit| row(*bit)).table()
}

/// The rows that the newest changes up to an event's time made, or 0 if there are none.
fn rows_as_of<'a>(changes: impl Iterator<Item = &'a Event> + Clone, event: &Event) -> Vec<u64> {
    let earlier = changes.filter(|change| change.key == event.key && change.time <= event.time);
    let Some(newest) = earlier.clone().map(|change| change.time).max() else { return vec![0] };
    earlier.filter(|change| change.time == newest).map(|change| row(change.bit).unwrap_or(0)).collect()
}

#[test]
fn streams_join_within_a_span() {
    let bounds = (0..12i64, proptest::option::of(0..12i64));
    check(
        (scenario(2, Order::Loose), bounds, 0..15i64, 0..3usize),
        |(scenario, (before, after), grace, sides_alone)| {
            let mut job = scenario.run(move |read| {
                let ms = |millis: i64| Duration::from_millis(millis as u64);
                let join = match after {
                    None => read(LEFT).join("join", &read(RIGHT), ms(before), ms(grace)),
                    Some(after) => read(LEFT).join_between("join", &read(RIGHT), ms(before), ms(after), ms(grace)),
                };
                match sides_alone {
                    0 => join.inner(|_, left, right| (*left, *right)),
                    1 => join.left(|_, left, right| bits(Some(left), right)),
                    _ => join.outer(|_, left, right| bits(left, right)),
                }
                .write(PAIRS);
            });
            let in_time =
                Vec::from_iter(scenario.events.iter().filter(|event| event.stream_time <= event.time + grace));
            let mut expected = Vec::new();
            for event in &in_time {
                let is_partner = |other: &&&Event| {
                    let right_less_left =
                        if event.side == LEFT { other.time - event.time } else { event.time - other.time };
                    let is_near = (-before..=after.unwrap_or(before)).contains(&right_less_left);
                    other.side != event.side && other.key == event.key && is_near
                };
                let partners = Vec::from_iter(in_time.iter().filter(is_partner));
                match event.side {
                    _ if partners.is_empty() && event.side >= sides_alone => {}
                    LEFT if partners.is_empty() => expected.push((event.key, (event.bit, 0))),
                    _ if partners.is_empty() => expected.push((event.key, (0, event.bit))),
                    LEFT => expected.extend(partners.iter().map(|right| (event.key, (event.bit, right.bit)))),
                    _ => {}
                }
            }
            assert_eq!(sorted(job.output(PAIRS).pairs()), sorted(expected));
            let late = Vec::from_iter(scenario.events.iter().filter(|event| event.stream_time > event.time + grace));
            scenario.assert_late(&mut job, "join-late", &late);
            assert_empty(&mut job, &["join-left", "join-right", "join-left-timers", "join-right-timers"]);
        },
    );
}

#[test]
fn a_join_holds_many_records_of_any_size_under_one_key() {
    const MANY: Topic<Utf8, Utf8> = Topic::new("many");
    const ONE: Topic<Utf8, Utf8> = Topic::new("one");
    const FOUND: Topic<Utf8, Text<String>> = Topic::new("found");
    let size = proptest::prop_oneof![12 => 0..20usize, 2 => 100..400usize, 1 => 700..2000usize];
    check((proptest::collection::vec(size, 1..80), 0..80usize), |(sizes, matched)| {
        let mut job = TestJob::new(|job| {
            let join = job.read(MANY).join("join", &job.read(ONE), Duration::from_millis(100), Duration::from_secs(1));
            join.left(|_, left, right| format!("{left} {}", right.is_some())).write(FOUND);
        });
        let texts = Vec::from_iter(sizes.iter().enumerate().map(|(time, size)| format!("{time}{}", "x".repeat(*size))));
        for (text, time) in texts.iter().zip(1000..) {
            job.send_at(time, MANY, "key", text);
            if time % 23 == 0 {
                job.commit();
                job.crash_and_restart();
            }
        }
        job.send_at(899 + matched as i64, ONE, "key", "partner");
        job.end();
        let expected = texts.iter().enumerate().map(|(time, text)| format!("{text} {}", time < matched));
        assert_eq!(sorted(job.output(FOUND).pairs().into_iter().map(|(_, text)| text)), sorted(expected));
        assert_empty(&mut job, &["join-left", "join-left-timers"]);
    });
}

#[test]
fn a_window_behind_a_join_and_a_shuffle_misses_none_of_its_results() {
    const SUMS: Topic<Windowed<U64>, U64> = Topic::new("sums");
    check((scenario(2, Order::Loose), 0..12i64, 0..15i64), |(scenario, within, grace)| {
        let ms = |millis: i64| Duration::from_millis(millis as u64);
        let mut job = scenario.run(move |read| {
            let join = read(LEFT).join("join", &read(RIGHT), ms(within), ms(grace));
            let pairs = join.left::<U64>(|key, _, _| *key).key_by::<U64>(|key, _| key % 2);
            pairs.window(Windows::tumbling(ms(7))).count("sums").write(SUMS);
        });
        let in_time = |side| scenario.side(side).filter(|event| event.stream_time <= event.time + grace);
        let mut expected = BTreeMap::new();
        for left in in_time(LEFT) {
            let partners = in_time(RIGHT).filter(|it| it.key == left.key && (it.time - left.time).abs() <= within);
            let times = Vec::from_iter(partners.map(|right| right.time.max(left.time)));
            for time in if times.is_empty() { vec![left.time] } else { times } {
                let start = time.div_euclid(7) * 7;
                *expected.entry((Window { start, end: start + 7 }, left.key % 2)).or_default() += 1;
            }
        }
        assert_eq!(sorted(job.output(SUMS).pairs()), sorted(expected));
        assert_eq!(job.counter("sums-late"), 0);
    });
}

#[test]
fn a_stream_joins_a_table_as_of_each_record() {
    check((scenario(2, Order::Loose), 0..20i64), |(scenario, grace)| {
        let mut job = scenario.run(move |read| {
            let lookup = read(LEFT).join_as_of("join", &table(&read(RIGHT)), Duration::from_millis(grace as u64));
            lookup.left(|_, bit, row| bits(Some(bit), row)).write(PAIRS);
        });
        let in_time = |side| scenario.side(side).filter(|event| event.stream_time <= event.time + grace);
        let found = sorted(job.output(PAIRS).pairs().into_iter().map(|(_, bits)| bits));
        assert_eq!(found.len(), in_time(LEFT).count());
        for (event, (bit, found)) in in_time(LEFT).zip(found) {
            let rows = rows_as_of(in_time(RIGHT), event);
            // Of several changes at one time the last wins, unless they race through a repartition.
            let is_right = rows.last() == Some(&found) || scenario.scattered[RIGHT] && rows.contains(&found);
            assert!(bit == event.bit && is_right, "{event:?}: {found}");
        }
        assert_empty(&mut job, &["join-waiting", "join-timers", "join-settled"]);
        assert!(job.store::<Raw, Raw>("join").pairs().len() <= 3, "old versions are kept");
    });
}

#[test]
fn a_stream_joins_a_table_that_has_all_changes_up_to_the_record() {
    check(scenario(2, Order::Strict), |scenario| {
        let mut job = scenario.run(|read| {
            read(LEFT).join_table("join", &table(&read(RIGHT))).left(|_, bit, row| bits(Some(bit), row)).write(PAIRS);
        });
        let found = sorted(job.output(PAIRS).pairs().into_iter().map(|(_, bits)| bits));
        assert_eq!(found.len(), scenario.side(LEFT).count());
        for (event, (bit, found)) in scenario.side(LEFT).zip(found) {
            let mut newer = scenario.side(RIGHT).filter(|change| change.key == event.key && change.time > event.time);
            let is_newer =
                scenario.scattered.contains(&true) && newer.any(|change| row(change.bit).unwrap_or(0) == found);
            assert!(
                bit == event.bit && (rows_as_of(scenario.side(RIGHT), event) == [found] || is_newer),
                "{event:?}: {found}"
            );
        }
    });
}

#[test]
fn a_table_goes_first_at_equal_times() {
    const ORDERS: Topic<U64, U64> = Topic::new("orders");
    const PRICES: Topic<U64, U64> = Topic::new("prices");
    let mut job = TestJob::new(|job| {
        let prices = job.read(PRICES).latest();
        job.read(ORDERS).join_table("join", &prices).inner(|_, order, price| (*order, *price)).write(PAIRS);
    });
    for time in 1..=3 {
        job.send_at(time, ORDERS, 0, time as u64);
        job.send_at(time, PRICES, 0, time as u64 * 10);
    }
    job.expect(PAIRS, [(0, (1, 10)), (0, (2, 20)), (0, (3, 30))]);
}

#[test]
fn two_tables_join_into_one() {
    const CHANGES: Topic<U64, Option<(U64, U64)>> = Topic::new("changes");
    check((scenario(2, Order::Strict), 0..3usize), |(scenario, sides_alone)| {
        let mut job = scenario.run(move |read| {
            let join = table(&read(LEFT)).join("join", &table(&read(RIGHT)));
            let joined = match sides_alone {
                0 => join.inner(|_, left, right| (*left, *right)),
                1 => join.left(|_, left, right| bits(Some(left), right)),
                _ => join.outer(|_, left, right| bits(left, right)),
            };
            joined.changes().write(CHANGES);
        });
        let last =
            |side, key| scenario.side(side).filter(|event| event.key == key).last().and_then(|event| row(event.bit));
        let found = BTreeMap::from_iter(job.output(CHANGES).pairs());
        for key in 0..3 {
            let (left, right) = (last(LEFT, key), last(RIGHT, key));
            let has_row = [left.and(right), left, left.or(right)][sides_alone].is_some();
            assert_eq!(found.get(&key).copied().flatten(), has_row.then(|| bits(left.as_ref(), right.as_ref())));
        }
    });
}

#[test]
fn every_task_has_a_broadcast_table_before_its_first_record() {
    const ORDERS: Topic<U64, (U64, U64)> = Topic::new("orders");
    const PRICES: Topic<Unit, (U64, U64)> = Topic::new("prices");
    let orders = proptest::collection::vec((0..9u64, 0..6u64, proptest::bool::weighted(0.1)), 0..30);
    check((1..5u32, orders), |(partitions, orders)| {
        let mut job = TestJob::new(|job| {
            let by_item = job.read(ORDERS).key_by::<U64>(|_, (item, _)| *item);
            let lookup = by_item.join_broadcast("prices", PRICES, |(), (item, _)| *item);
            lookup.left(|_, (_, order), price| (*order, price.map_or(0, |(_, price)| *price))).write(PAIRS);
        })
        .partitions(partitions);
        (0..4).for_each(|item| job.send(PRICES, (), (item, item + 100)));
        let mut expected = Vec::new();
        for (&(route, item, crash), order) in orders.iter().zip(0..) {
            job.send(ORDERS, route, (item, order));
            expected.push((item, (order, if item < 4 { item + 100 } else { 0 })));
            if crash {
                job.crash_and_restart();
            }
        }
        assert_eq!(sorted(job.output(PAIRS).pairs()), sorted(expected));
    });
}
