//! Runs writers, a progress stream and a reader through moves, restarts and compaction, in a random order.

use std::collections::BTreeSet;

use grete_core::Config;
use grete_core::stored::Stored;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;

const TASKS: usize = 5;
const WORKERS: usize = 3;
const RUN: &str = "run";

struct World {
    /// By upstream task, its worker and its watermark.
    tasks: [(usize, i64); TASKS],
    reporters: Vec<Reporter>,
    chains: u64,
    /// The times of the records in the one partition downstream.
    records: Vec<i64>,
    /// The progress stream, with holes where it was compacted.
    reports: Vec<Option<(u8, Vec<u8>)>>,
    board: Board,
    reports_read: usize,
    clock: PartitionClock,
    records_read: usize,
}

fn reporter() -> Reporter {
    Reporter::new(0, "up".into())
}

fn board() -> Board {
    Board::new(0, RUN, [("up".into(), TASKS as u32)].into_iter())
}

impl World {
    fn commit(&mut self, worker: usize, random: &mut SmallRng) {
        let (mut numbers, mut group) = (BTreeSet::new(), Vec::new());
        for (number, (_, time)) in (0..).zip(&mut self.tasks).filter(|(_, (owner, _))| *owner == worker) {
            if random.random_bool(0.7) {
                self.records.push(*time);
                self.reporters[worker].wrote("shuffle", 0, self.records.len() as i64);
            }
            *time += random.random_range(0..3);
            numbers.insert(number);
            group.push(Progress { watermark: Some(*time), ..Progress::default() });
        }
        self.chains += 1;
        let report = self.reporters[worker].report(&numbers, Progress::of_all(group.iter(), RUN), || self.chains);
        self.reports.extend(report.map(|report| Some((worker as u8, report.to_stored().unwrap()))));
    }

    fn compact(&mut self) {
        let mut keys = BTreeSet::new();
        for report in self.reports.iter_mut().rev() {
            report.take_if(|(key, _)| !keys.insert(*key));
        }
    }

    fn read_report(&mut self) {
        let Some(report) = self.reports.get(self.reports_read) else { return };
        self.reports_read += 1;
        report.iter().for_each(|(key, value)| self.board.read(&[*key], Report::from_stored(value).unwrap()));
        if self.board.lacks_ends() {
            self.board.found_ends([("shuffle", 0, self.records.len() as i64)].into_iter());
        }
        self.clock.expect(self.board.end("shuffle", 0), self.board.progress(["up"].into_iter()));
    }

    fn read_record(&mut self) {
        self.clock.reach(self.records_read as i64);
        if let Some(time) = self.records.get(self.records_read) {
            assert!(self.clock.time() <= Some(*time), "the watermark has passed a record that was on its way");
            self.records_read += 1;
        }
    }
}

#[test]
fn a_watermark_never_overtakes_a_record_and_arrives_in_the_end() {
    for seed in 0..300 {
        println!("seed {seed}");
        let mut random = SmallRng::seed_from_u64(seed);
        let mut world = World {
            tasks: std::array::from_fn(|task| (task % WORKERS, 0)),
            reporters: vec![reporter(); WORKERS],
            chains: 0,
            records: Vec::new(),
            reports: Vec::new(),
            board: board(),
            reports_read: 0,
            clock: PartitionClock::new(Role::Relays, None, 0),
            records_read: 0,
        };
        for _ in 0..300 {
            let worker = random.random_range(0..WORKERS);
            match random.random_range(0..40) {
                0 => {
                    // Whoever lets a task go commits without it before it can come back.
                    let former = std::mem::replace(&mut world.tasks[random.random_range(0..TASKS)].0, worker);
                    world.commit(former, &mut random);
                }
                1 => world.reporters[worker] = reporter(),
                2 => world.compact(),
                3 => {
                    world.board = board();
                    world.reports_read = 0;
                    world.clock = PartitionClock::new(Role::Relays, world.clock.time(), 0);
                }
                4..12 => world.commit(worker, &mut random),
                12..28 => world.read_report(),
                _ => world.read_record(),
            }
        }
        (0..WORKERS).for_each(|worker| world.commit(worker, &mut random));
        (0..world.reports.len()).for_each(|_| world.read_report());
        (0..=world.records.len()).for_each(|_| world.read_record());
        assert_eq!(world.clock.time(), world.tasks.iter().map(|(_, time)| *time).min());
    }
}

fn rules(settings: &[(&str, &str)]) -> Rules {
    Rules::new(&Config::from_iter(settings.iter().copied())).unwrap()
}

#[test]
fn after_a_lull_every_partition_has_the_idle_time_to_bring_its_share() {
    let mut front = Front::new(rules(&[("task.watermark.idle.ms", "10")]));
    let sibling = PartitionClock::new(Role::Leads, Some(100), 0);
    front.observe(Some(100), 0);
    front.observe(Some(9000), 500);
    assert_eq!(front.target(&sibling, 509), None);
    assert_eq!(front.target(&sibling, 510), Some(9000));
    assert_eq!(front.target(&PartitionClock::new(Role::Leads, Some(100), 505), 510), None);
}

#[test]
fn unless_the_job_asks_only_tables_move_without_records() {
    let mut front = Front::new(rules(&[]));
    front.observe(Some(9000), 0);
    let target = |role| front.target(&PartitionClock::new(role, Some(100), 0), i64::MAX);
    assert_eq!([Role::Leads, Role::Ends, Role::Follows].map(target), [None, None, Some(9000)]);
}
