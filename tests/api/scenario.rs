//! Random input for property tests: disorder, wild times, the job's shape, pauses, commits and crashes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use grete::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Under the key that picks the partition: the real key, and the event's bit.
type Source = Topic<U64, (U64, U64)>;

pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;
const SOURCES: [&str; 2] = ["left", "right"];
const TASKS: &str = "job.intermediate.stream.partitions";
/// A time in 2023.
const DATE: i64 = 1_700_000_000_000;
/// How much too large a time in microseconds is.
const WILD: i64 = 999 * DATE;

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub side: usize,
    pub key: u64,
    /// No other event has it, so a sum of bits says exactly which events went into it.
    pub bit: u64,
    pub time: i64,
    /// The newest sound time in its partition so far.
    pub stream_time: i64,
    route: u64,
    then: Then,
}

#[derive(Clone, Copy, Debug)]
enum Then {
    Nothing,
    Commit,
    /// Only this worker commits.
    CommitWorker(u32),
    Crash,
    /// The stages behind repartitions get so many tasks.
    Rescale(u32),
    /// The event's partition pauses, or goes on.
    Pause,
    Resume,
    Wait(Duration),
}

/// How a scenario's last windows close.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Finish {
    /// Every partition gets a much later record.
    TimePasses,
    /// The inputs are cut off.
    CutOff,
    /// The inputs were known to end, so nothing is late.
    Bounded,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub partitions: u32,
    shuffle_tasks: u32,
    workers: u32,
    finish: Finish,
    /// For how long the job waits for a silent partition, if not for ever.
    idle_ms: Option<u64>,
    /// By side, whether the input is partitioned by something other than the key.
    pub scattered: [bool; 2],
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// Times go back and forth, some are wild, and partitions pause.
    Loose,
    /// Times rise, and each key stays in one partition.
    Strict,
}

fn then(order: Order) -> impl Strategy<Value = Then> {
    let pauses = if order == Order::Loose { 2 } else { 0 };
    prop_oneof![
        20 => Just(Then::Nothing),
        3 => Just(Then::Commit),
        2 => (0..3u32).prop_map(Then::CommitWorker),
        1 => Just(Then::Crash),
        1 => (1..6u32).prop_map(Then::Rescale),
        pauses => Just(Then::Pause),
        1 => Just(Then::Resume),
        2 => (0..30u32).prop_map(|power| Then::Wait(Duration::from_millis(1 << power))),
    ]
}

pub fn scenario(sides: usize, order: Order) -> impl Strategy<Value = Scenario> {
    let behind = prop_oneof![15 => Just(0i64), 10 => 0..10i64, 5 => 0..40i64, 1 => Just(-WILD)];
    let steps = proptest::collection::vec((0..sides, 0..3u64, 0..8u64, 0..6i64, behind, then(order)), 0..60);
    let finish = prop_oneof![2 => Just(Finish::TimePasses), 2 => Just(Finish::CutOff), 1 => Just(Finish::Bounded)];
    let shape = (1..=4u32, 1..=5u32, 1..=3u32, any::<[bool; 2]>());
    (shape, prop_oneof![Just(-30), Just(DATE)], finish, steps).prop_map(move |(shape, mut clock, finish, steps)| {
        let (partitions, shuffle_tasks, workers, scattered) = shape;
        let mut newest = BTreeMap::new();
        let events = steps.into_iter().zip(0..).map(|((side, key, route, step, behind, then), number)| {
            clock += step + 2 * i64::from(order == Order::Strict);
            // Time never gets as far as a wild one.
            let behind = if order == Order::Strict || behind < 0 && finish == Finish::TimePasses { 0 } else { behind };
            // That one stands for no time.
            let time = Some(clock - behind).filter(|time| *time != -1).unwrap_or(0);
            let route = if order == Order::Strict { key + 3 } else { route };
            let route = if scattered[side] { route } else { key };
            let stream_time = newest.entry((side, partition_of(route, partitions))).or_insert(i64::MIN);
            if behind >= 0 && finish != Finish::Bounded {
                *stream_time = time.max(*stream_time);
            }
            Event { side, key, bit: 1 << number, time, stream_time: *stream_time, route, then }
        });
        Scenario { partitions, shuffle_tasks, workers, finish, idle_ms: None, scattered, events: events.collect() }
    })
}

fn partition_of(route: u64, partitions: u32) -> u32 {
    grete_task::partition_for(&route.to_be_bytes(), partitions)
}

impl Scenario {
    /// Runs a job over all events, until all windows have closed. `declare` is given a function that reads a side's
    /// keys and bits.
    pub fn run(&self, declare: impl Fn(&dyn Fn(usize) -> Stream<U64, U64>) + Send + Sync + 'static) -> TestJob {
        let scattered = self.scattered;
        let sides = Arc::new(AtomicUsize::new(0));
        let sides_read = sides.clone();
        let declare = Arc::new(declare);
        let whole = move |job: &Job| {
            declare(&|side| {
                sides_read.fetch_max(side + 1, Ordering::Relaxed);
                match job.read(Source::new(SOURCES[side])).filter(|_, (_, bit)| *bit != 0) {
                    source if scattered[side] => source.flat_map(|_, &(key, bit), out| out.send(key, bit)),
                    source => source.map(|_, &(_, bit)| bit),
                }
            });
        };
        let mut job = TestJob::new(whole.clone())
            .partitions(self.partitions)
            .workers(self.workers)
            .starting_at(DATE + 1_000_000)
            .config(TASKS, self.shuffle_tasks);
        if self.finish == Finish::Bounded {
            job = job.bounded();
        }
        if let Some(idle_ms) = self.idle_ms {
            job = job.config("task.watermark.idle.ms", idle_ms);
        }
        for event in &self.events {
            let (source, partition) = (Source::new(SOURCES[event.side]), partition_of(event.route, self.partitions));
            job.send_at(event.time, source.clone(), event.route, (event.key, event.bit));
            match event.then {
                Then::Nothing => {}
                Then::Commit => job.commit(),
                Then::CommitWorker(worker) => job.commit_worker(worker),
                Then::Crash => job.crash_and_restart(),
                Then::Rescale(tasks) => {
                    job.commit_worker(tasks);
                    job.change(whole.clone(), &[(TASKS, &tasks.to_string())]).unwrap();
                }
                Then::Pause => job.pause(source, partition),
                Then::Resume => job.resume(source, partition),
                Then::Wait(span) => job.advance_clock(span),
            }
        }
        job.commit();
        match self.finish {
            Finish::TimePasses => self.let_time_pass(&mut job, &SOURCES[..sides.load(Ordering::Relaxed)]),
            Finish::CutOff | Finish::Bounded => job.end(),
        }
        job
    }

    pub fn with_idleness(self, idle_ms: u64) -> Self {
        Self { idle_ms: Some(idle_ms), ..self }
    }

    fn let_time_pass(&self, job: &mut TestJob, sources: &[&'static str]) {
        let later = self.events.iter().map(|event| event.time).max().unwrap_or(0) + 1000;
        for (source, partition) in sources.iter().flat_map(|source| (0..self.partitions).map(move |it| (source, it))) {
            let route = (0..).find(|route| partition_of(*route, self.partitions) == partition).unwrap();
            job.resume(Source::new(source), partition);
            job.send_at(later, Source::new(source), route, (0, 0));
        }
        job.commit();
    }

    /// Asserts that the late events are counted, and that exactly they are kept as dead letters.
    #[track_caller]
    pub fn assert_late(&self, job: &mut TestJob, counter: &str, late: &[&Event]) {
        assert_eq!(job.counter(counter), late.len() as u64);
        if self.finish != Finish::Bounded {
            // An event's bit comes last, both in its input and after a repartition.
            let letters = job.dead_letters::<Raw, Option<Raw>>();
            let bits =
                letters.iter().map(|letter| letter.value.map(|value| u64::from_be_bytes(*value.last_chunk().unwrap())));
            assert_eq!(sorted(bits), sorted(late.iter().map(|event| Some(event.bit))));
        }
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
    let cases = number("PROPTEST_CASES").unwrap_or(24) as u32;
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 200,
        max_shrink_time: 20_000,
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
