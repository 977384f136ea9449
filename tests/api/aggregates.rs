//! Folds without windows, and operators that look at one record at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use grete::prelude::*;

use crate::scenario::{LEFT, Order, RIGHT, assert_empty, check, scenario, sorted};

const COUNTS: Topic<U64, U64> = Topic::new("counts");
const SUMS: Topic<U64, U64> = Topic::new("sums");
const LISTS: Topic<U64, List<U64>> = Topic::new("lists");
const BEST: Topic<U64, List<U64>> = Topic::new("best");

#[test]
fn each_fold_ends_with_the_value_of_all_its_records() {
    check(scenario(2, Order::Loose), |scenario| {
        let mut job = scenario.run(|read| {
            let (left, right) = (read(LEFT), read(RIGHT));
            left.count("counts").write(COUNTS);
            left.aggregate::<List<U64>>("lists", |list, bit| list.push(*bit)).write(LISTS);
            right.top("best", 2, |bit| *bit).write(BEST);
            left.merge(&right).reduce("sums", |a, b| a + b).write(SUMS);
        });
        let (counts, sums) =
            (BTreeMap::from_iter(job.output(COUNTS).pairs()), BTreeMap::from_iter(job.output(SUMS).pairs()));
        let (lists, best) =
            (BTreeMap::from_iter(job.output(LISTS).pairs()), BTreeMap::from_iter(job.output(BEST).pairs()));
        for key in 0..3 {
            let bits =
                |side| Vec::from_iter(scenario.side(side).filter(|event| event.key == key).map(|event| event.bit));
            assert_eq!(counts.get(&key).copied().unwrap_or(0) as usize, bits(LEFT).len());
            assert_eq!(sorted(lists.get(&key).cloned().unwrap_or_default()), bits(LEFT));
            assert_eq!(
                best.get(&key).cloned().unwrap_or_default(),
                Vec::from_iter(bits(RIGHT).into_iter().rev().take(2))
            );
            assert_eq!(sums.get(&key).copied().unwrap_or(0), bits(LEFT).iter().chain(&bits(RIGHT)).sum::<u64>());
        }
    });
}

#[test]
fn duplicates_within_the_span_are_dropped_and_then_forgotten() {
    check((scenario(1, Order::Strict), 1..30i64), |(scenario, within)| {
        let mut job =
            scenario.run(move |read| read(LEFT).deduplicate("seen", Duration::from_millis(within as u64)).write(SUMS));
        let mut passed = BTreeMap::new();
        let expected = scenario.events.iter().filter(|event| {
            let is_new = passed.get(&event.key).is_none_or(|time| event.time >= time + within);
            passed.extend(is_new.then_some((event.key, event.time)));
            is_new
        });
        assert_eq!(sorted(job.output(SUMS).pairs()), sorted(expected.map(|event| (event.key, event.bit))));
        assert_empty(&mut job, &["seen", "seen-timers"]);
    });
}

const NUMBERS: Topic<U64, U64> = Topic::new("numbers");

#[test]
fn counts_are_combined_before_a_repartition() {
    let mut job = TestJob::new(|job| job.read(NUMBERS).key_by::<U64>(|_, number| number % 2).count("n").write(COUNTS));
    (0..100).for_each(|number| job.send(NUMBERS, 0, number));
    job.expect(COUNTS, [(0, 50), (1, 50)]);
}

#[test]
fn a_bounded_count_gives_final_values_that_a_window_takes_whole() {
    const TOTAL: Topic<Unit, U64> = Topic::new("total");
    let mut job = TestJob::new(|job| {
        let counts = job.read(NUMBERS).count("n");
        let windowed = counts.key_by::<Unit>(|_, _| ()).window(Windows::tumbling(Duration::from_secs(1)));
        windowed.reduce("total", |a, b| a + b).key_by::<Unit>(|_, _| ()).write(TOTAL);
    })
    .partitions(2)
    .bounded();
    (0..3000).for_each(|number| job.send(NUMBERS, number / 2, 0));
    job.expect(TOTAL, []);
    job.end();
    job.expect(TOTAL, [((), 3000)]);
}

#[test]
fn records_branch_merge_and_reach_every_task() {
    let mut job = TestJob::new(|job| {
        let (even, odd) = job.read(NUMBERS).filter(|_, number| *number > 0).branch(|_, number| number % 2 == 0);
        let everywhere = even.map::<U64>(|_, number| number * 10).merge(&odd).broadcast("all");
        let seen = everywhere.stage().output(SUMS);
        everywhere.sink(move |_, number, cx| cx.out.send(seen, cx.partition().into(), *number));
    })
    .partitions(2);
    (0..3).for_each(|number| job.send(NUMBERS, 0, number));
    job.expect(SUMS, [(0, 1), (0, 20), (1, 1), (1, 20)]);
}

#[test]
fn a_csv_row_is_read_right_after_a_repartition() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Row {
        b: u64,
        a: u64,
    }
    let mut job = TestJob::new(|job| {
        let rows = job.read(Input::<Unit, Csv<Row>>::new(Topic::new("rows")).columns("a,b"));
        rows.key_by::<U64>(|(), row| row.a).repartition("by-a").map(|_, row| row.b).write(SUMS);
    });
    job.send(Topic::<Unit, Utf8>::new("rows"), (), "1,2");
    job.expect(SUMS, [(1, 2)]);
}

#[test]
fn text_is_reduced_as_strings() {
    const NAMES: Topic<U64, Utf8> = Topic::new("names");
    const LONGEST: Topic<U64, Utf8> = Topic::new("longest");
    const JOINED: Topic<Windowed<U64>, Utf8> = Topic::new("joined");
    let mut job = TestJob::new(|job| {
        let names = job.read(NAMES);
        names.reduce("longest", |a, b| if b.len() > a.len() { b } else { a }).write(LONGEST);
        let windows = names.window(Windows::tumbling(std::time::Duration::from_secs(1)));
        windows.reduce("joined", |a, b| a + "," + &b).write(JOINED);
    });
    ["ada", "grace", "bo"].into_iter().for_each(|name| job.send(NAMES, 1, name));
    job.end();
    job.expect(LONGEST, [(1, "ada"), (1, "grace"), (1, "grace")]);
    job.expect(JOINED, [((Window { start: 0, end: 1000 }, 1), "ada,grace,bo")]);
}

#[test]
fn a_fold_keeps_the_values_of_a_codec_of_ones_own() {
    struct Braced<T>(std::marker::PhantomData<T>);
    impl<T: serde::Serialize + serde::de::DeserializeOwned + 'static> Codec for Braced<T> {
        type View<'a> = T;
        fn name() -> String {
            "braced".into()
        }
        fn decode(field: grete::codec::Field<'_>) -> Result<T> {
            Ok(serde_json::from_slice::<[T; 1]>(field.required()?).map(|[value]| value)?)
        }
        fn encode(value: &T, into: &mut Vec<u8>) -> Result<()> {
            Ok(serde_json::to_writer(into, &[value])?)
        }
    }
    // Generic code must need no further bound for it.
    fn sum<T>(numbers: &Stream<Utf8, U64>) -> Stream<Utf8, Braced<T>>
    where
        T: serde::Serialize + serde::de::DeserializeOwned + Default + std::ops::AddAssign<u64> + 'static,
    {
        numbers.aggregate::<Braced<T>>("sums", |sum, number| *sum += *number)
    }
    const IN: Topic<Utf8, U64> = Topic::new("in");
    const OUT: Topic<Utf8, Braced<u64>> = Topic::new("out");
    let mut job = TestJob::new(|job| sum::<u64>(&job.read(IN)).write(OUT));
    job.send(IN, "a", 2);
    job.send(IN, "a", 3);
    assert_eq!(job.output(OUT).pairs().last(), Some(&("a", 5)));
}
