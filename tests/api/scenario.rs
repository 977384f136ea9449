//! Random input for property tests: disorder, partition counts, repartitions, commits and crashes.

use std::collections::BTreeMap;

use grete::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Under the key that picks the partition: the real key, and the event's bit.
type Source = Topic<U64, (U64, U64)>;

pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;
const SOURCES: [&str; 2] = ["left", "right"];

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub side: usize,
    pub key: u64,
    /// No other event has it, so a sum of bits says exactly which events went into it.
    pub bit: u64,
    pub time: i64,
    /// The newest time in its partition so far.
    pub stream_time: i64,
    route: u64,
    then: Then,
}

#[derive(Clone, Copy, Debug)]
enum Then {
    Nothing,
    Commit,
    Crash,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub partitions: u32,
    /// By side, whether the input is partitioned by something other than the key.
    pub scattered: [bool; 2],
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// Times go back and forth.
    Loose,
    /// Times rise, and each key stays in one partition.
    Strict,
}

pub fn scenario(sides: usize, order: Order) -> impl Strategy<Value = Scenario> {
    let then = prop_oneof![20 => Just(Then::Nothing), 3 => Just(Then::Commit), 1 => Just(Then::Crash)];
    let behind = prop_oneof![3 => Just(0i64), 2 => 0..10i64, 1 => 0..40i64];
    let steps = proptest::collection::vec((0..sides, 0..3u64, 0..8u64, 0..6i64, behind, then), 0..60);
    (1..=4u32, any::<[bool; 2]>(), steps).prop_map(move |(partitions, scattered, steps)| {
        let (mut clock, mut newest) = (-30, BTreeMap::new());
        let events = steps.into_iter().zip(0..).map(|((side, key, route, step, behind, then), number)| {
            clock += step + i64::from(order == Order::Strict);
            let (time, route) = if order == Order::Strict { (clock, key + 3) } else { (clock - behind, route) };
            let route = if scattered[side] { route } else { key };
            let partition = grete_task::partition_for(&route.to_be_bytes(), partitions);
            let stream_time =
                *newest.entry((side, partition)).and_modify(|seen| *seen = time.max(*seen)).or_insert(time);
            Event { side, key, bit: 1 << number, time, stream_time, route, then }
        });
        Scenario { partitions, scattered, events: events.collect() }
    })
}

impl Scenario {
    /// Runs a job over all events, to the end. `declare` is given a function that reads a side's keys and bits.
    pub fn run(&self, declare: impl Fn(&dyn Fn(usize) -> Stream<U64, U64>) + Send + Sync + 'static) -> TestJob {
        let scattered = self.scattered;
        let mut job = TestJob::new(move |job| {
            declare(&|side| match job.read(Source::new(SOURCES[side])) {
                source if scattered[side] => source.flat_map(|_, &(key, bit), out| out.send(key, bit)),
                source => source.map(|_, &(_, bit)| bit),
            });
        })
        .partitions(self.partitions);
        for event in &self.events {
            job.send_at(event.time, Source::new(SOURCES[event.side]), event.route, (event.key, event.bit));
            match event.then {
                Then::Nothing => {}
                Then::Commit => job.commit(),
                Then::Crash => job.crash_and_restart(),
            }
        }
        job.end();
        job
    }

    pub fn side(&self, side: usize) -> impl Iterator<Item = &Event> + Clone {
        self.events.iter().filter(move |event| event.side == side)
    }
}

/// Checks a property on `PROPTEST_CASES` cases, from a seed that `PROPTEST_RNG_SEED` can repeat.
#[track_caller]
pub fn check<S: Strategy>(strategy: S, property: impl Fn(S::Value)) {
    let number = |variable| std::env::var(variable).ok().map(|text| text.parse::<u64>().unwrap());
    let seed = number("PROPTEST_RNG_SEED").unwrap_or_else(rand::random);
    println!("PROPTEST_RNG_SEED={seed}");
    let cases = number("PROPTEST_CASES").unwrap_or(16) as u32;
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let passes = |case| {
        property(case);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, passes).unwrap();
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

#[track_caller]
pub fn assert_empty(job: &mut TestJob, stores: &[&str]) {
    for store in stores {
        assert_eq!(job.store::<Raw, Raw>(store).pairs(), [], "{store} is not empty");
    }
}
