//! A job is edited and rescaled between runs.

use std::collections::BTreeMap;
use std::time::Duration;

use grete::prelude::*;
use proptest::prelude::*;

use crate::scenario::{check, sorted};

const TASKS: &str = "job.intermediate.stream.partitions";
const TOTALS: Topic<U64, U64> = Topic::new("totals");
const SUMS: Topic<Windowed<U64>, U64> = Topic::new("sums");
const SIZE: i64 = 10;

/// Each event's value is its key and a bit of its own.
fn events(id: &'static str) -> Topic<U64, (U64, U64)> {
    Topic::new(id)
}

fn tumbling() -> Windows {
    Windows::tumbling(Duration::from_millis(SIZE as u64))
}

/// What can be edited in a job that keeps a total and windowed sums for each key.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Shape {
    input_id: &'static str,
    topic: &'static str,
    source_tasks: Option<u32>,
    tasks: u32,
    /// Whether records pass an explicit repartition, which the folds then share.
    repartitions: bool,
    takes_late: bool,
    deduplicates: bool,
    /// The window's name. Under another it starts empty.
    window: &'static str,
}

const FIRST: Shape = Shape {
    input_id: "events",
    topic: "main",
    source_tasks: None,
    tasks: 2,
    repartitions: false,
    takes_late: false,
    deduplicates: false,
    window: "sums-a",
};

impl Shape {
    fn declare(self, job: &Job) {
        let mut source = job.read(events(self.input_id));
        if let Some(tasks) = self.source_tasks {
            source = source.parallelism(tasks);
        }
        if self.deduplicates {
            let by_bit = source.key_by::<U64>(|_, (_, bit)| *bit);
            source = by_bit.deduplicate("once", Duration::from_millis(1));
        }
        let mut bits =
            source.filter(|_, (_, bit)| *bit != 0).flat_map::<U64, U64>(|_, &(key, bit), out| out.send(key, bit));
        if self.repartitions {
            bits = bits.repartition("by-key");
        }
        bits.reduce("totals", |a, b| a + b).write(TOTALS);
        let windowed = bits.window(tumbling());
        let windowed = if self.takes_late { windowed.on_late(|late| late.write(Topic::new("late"))) } else { windowed };
        windowed.reduce(self.window, |a, b| a + b).write(SUMS);
    }

    fn deploy(self, job: &mut TestJob, drop: &str) -> Result<Vec<String>> {
        let (binding, tasks) = (format!("streams.{}.samza.physical.name", self.input_id), self.tasks.to_string());
        job.change(move |job| self.declare(job), &[(&binding, self.topic), (TASKS, &tasks), ("job.drop", drop)])
    }
}

#[derive(Clone, Copy, Debug)]
enum Edit {
    RenameInput,
    Rebind,
    SourceTasks(u32),
    Tasks(u32),
    Repartition,
    TakeLate,
    Deduplicate,
    RenameWindow,
}

impl Edit {
    fn apply(self, shape: Shape) -> Shape {
        let other = |now, [a, b]: [&'static str; 2]| if now == a { b } else { a };
        match self {
            Self::RenameInput => Shape { input_id: other(shape.input_id, ["events", "clicks"]), ..shape },
            Self::Rebind => Shape { topic: other(shape.topic, ["main", "repairs"]), ..shape },
            Self::SourceTasks(tasks) => Shape { source_tasks: Some(tasks), ..shape },
            Self::Tasks(tasks) => Shape { tasks, ..shape },
            Self::Repartition => Shape { repartitions: !shape.repartitions, ..shape },
            Self::TakeLate => Shape { takes_late: !shape.takes_late, ..shape },
            Self::Deduplicate => Shape { deduplicates: !shape.deduplicates, ..shape },
            Self::RenameWindow => Shape { window: other(shape.window, ["sums-a", "sums-b"]), ..shape },
        }
    }

    /// The state that it gives up, if it does.
    fn drops(self, shape: Shape) -> &'static str {
        match self {
            Self::Deduplicate if shape.deduplicates => "once,once-timers,once-earlier,once-earlier-timers",
            Self::RenameWindow => shape.window,
            _ => "",
        }
    }

    /// Whether it can leave a repartition stream without a reader.
    fn may_need_a_drain(self) -> bool {
        matches!(self, Self::Repartition | Self::TakeLate | Self::Deduplicate | Self::RenameWindow)
    }
}

fn edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        Just(Edit::RenameInput),
        Just(Edit::Rebind),
        (1..5u32).prop_map(Edit::SourceTasks),
        (1..6u32).prop_map(Edit::Tasks),
        (1..6u32).prop_map(Edit::Tasks),
        Just(Edit::Repartition),
        Just(Edit::TakeLate),
        Just(Edit::Deduplicate),
        Just(Edit::RenameWindow),
    ]
}

#[test]
fn edits_and_rescaling_keep_the_results_of_an_undisturbed_job() {
    let step = (0..5u64, 0..9u64, 0..4i64, proptest::option::weighted(0.3, (edit(), 0..3u32)));
    check((1..5u32, proptest::collection::vec(step, 0..50)), |(partitions, steps)| {
        let (mut job, mut shape, mut time) = (TestJob::new(|_| ()).partitions(partitions).workers(3), FIRST, 0);
        shape.deploy(&mut job, "").unwrap();
        let (mut totals, mut sums) = (BTreeMap::new(), BTreeMap::new());
        // The spans of time in which a window may be missing, because its operator was replaced then.
        let mut replaced = Vec::new();
        for ((key, route, step, edit), number) in steps.into_iter().zip(0..) {
            time += step;
            job.send_at(time, events(shape.input_id), route, (key, 1 << number));
            *totals.entry(key).or_insert(0) += 1 << number;
            *sums.entry((Window { start: time / SIZE * SIZE, end: time / SIZE * SIZE + SIZE }, key)).or_insert(0) +=
                1 << number;
            let Some((edit, worker)) = edit else { continue };
            // Some records stay unread, in the input and between the stages.
            job.commit_worker(worker);
            if let Edit::Rebind = edit {
                job.commit();
            }
            if edit.apply(shape).deploy(&mut job, edit.drops(shape)).is_err_and(|refusal| {
                assert!(edit.may_need_a_drain() && refusal.to_string().contains("--drain"), "{refusal}");
                true
            }) {
                job.drain();
                edit.apply(shape).deploy(&mut job, edit.drops(shape)).unwrap();
            }
            replaced.extend(matches!(edit, Edit::RenameWindow).then_some(time));
            shape = edit.apply(shape);
        }
        // Time must still move, without the help of an end.
        (0..40).for_each(|route| job.send_at(time + 1000, events(shape.input_id), route, (0, 0)));

        assert_eq!(BTreeMap::from_iter(job.store::<U64, U64>("totals").pairs()), totals);
        let found = sorted(job.output(SUMS).pairs());
        let may_be_missing = |window: &Window| replaced.iter().any(|time| window.start <= *time);
        sums.retain(|result, _| !may_be_missing(&result.0) || found.iter().any(|(other, _)| other == result));
        assert_eq!(found, sorted(sums));
    });
}

#[test]
fn a_change_that_abandons_state_is_refused_until_it_is_named() {
    let mut job = TestJob::new(|_| ());
    FIRST.deploy(&mut job, "").unwrap();
    [5, 12].into_iter().for_each(|time| job.send_at(time, events("events"), 0, (7, 1)));
    job.expect(SUMS, [((Window { start: 0, end: 10 }, 7), 1)]);
    let renamed = Edit::RenameWindow.apply(FIRST);
    let refusal = renamed.deploy(&mut job, "").unwrap_err().to_string();
    assert!(refusal.contains("store sums-a holds state") && refusal.contains("--drop sums-a"), "{refusal}");

    let changes = renamed.deploy(&mut job, "sums-a").unwrap();
    for words in [
        "input events: embedded:main goes on from 2",
        "kept       store totals",
        "abandoned  store sums-a",
        "up to the time 12",
    ] {
        assert!(changes.iter().any(|change| change.contains(words)), "{changes:#?}");
    }
    [13, 20, 30].into_iter().for_each(|time| job.send_at(time, events("events"), 0, (7, 2)));
    job.expect(SUMS, [((Window { start: 20, end: 30 }, 7), 2)]);
    assert_eq!(job.counter("sums-b-partial"), 1);
}

#[test]
fn another_gap_or_step_is_no_longer_the_same_window() {
    let ms = Duration::from_millis;
    let pairs = [
        [Windows::session(ms(5)), Windows::session(ms(9))],
        [Windows::hopping(ms(8), ms(4)), Windows::hopping(ms(8), ms(2))],
    ];
    for [before, after] in pairs {
        let counting = |windows| move |job: &Job| job.read(events("events")).window(windows).count("n").write(SUMS);
        let mut job = TestJob::new(counting(before));
        job.send_at(1, events("events"), 0, (0, 0));
        job.commit();
        assert!(job.change(counting(after), &[]).unwrap_err().to_string().contains("was filled with a"));
    }
}

#[test]
fn a_longer_grace_opens_no_closed_window_again() {
    let ms = Duration::from_millis;
    for (windows, is_shuffled) in [(tumbling(), false), (tumbling(), true), (Windows::session(ms(5)), false)] {
        let counting = |grace| {
            move |job: &Job| {
                let events = job.read(events("events"));
                let events = if is_shuffled { events.key_by::<U64>(|key, _| *key) } else { events };
                events.window(windows.grace(ms(grace))).count("n").write(SUMS)
            }
        };
        let mut job = TestJob::new(counting(0)).partitions(1);
        [1, 2, 100].into_iter().for_each(|time| job.send_at(time, events("events"), 0, (0, 0)));
        job.commit();
        job.change(counting(500), &[]).unwrap();
        // The first belongs to a closed window. The third is on time only under the new grace.
        [3, 300, 200, 2000].into_iter().for_each(|time| job.send_at(time, events("events"), 0, (0, 0)));
        job.commit();
        assert_eq!(Vec::from_iter(job.output(SUMS).iter().map(|sum| sum.value)), [2, 1, 1, 1]);
        assert_eq!(job.counter("n-late"), 1);
    }
}

#[test]
fn a_new_inputs_old_records_are_kept_as_they_came() {
    let counting =
        |job: &Job| job.read(events("events")).key_by::<U64>(|key, _| *key).window(tumbling()).count("n").write(SUMS);
    let mut job = TestJob::new(counting).partitions(1);
    job.send_at(100, events("events"), 0, (0, 0));
    job.commit();
    job.change(counting, &[("streams.events.samza.physical.name", "other")]).unwrap();
    job.send_at(1, events("events"), 7, (8, 9));
    job.commit();
    assert_eq!(job.dead_letters::<U64, (U64, U64)>().pairs(), [(7, (8, 9))]);
}

#[test]
fn a_tasks_store_moves_only_if_it_says_how_it_is_keyed() {
    let counting = |keys: Option<KeyedBy>, tasks| {
        move |job: &Job| {
            let stage = job.stage();
            let (counts, totals) = (stage.store::<(U64, U64), U64>("counts"), stage.output(TOTALS));
            keys.map(|keys| stage.keyed_by(keys, counts));
            stage.parallelism(tasks);
            stage.on_record(events("events"), move |event, cx| {
                let count = cx.state.update(counts, (event.key, 0), |count| *count += 1)?;
                cx.out.send(totals, event.key, count)
            });
        }
    };
    let mut job = TestJob::new(counting(None, 2)).partitions(6);
    let round = |job: &mut TestJob, count| {
        (0..20).for_each(|key| job.send(events("events"), key, (0, 0)));
        job.expect(TOTALS, (0..20).map(|key| (key, count)));
    };
    round(&mut job, 1);
    assert!(job.change(counting(None, 3), &[]).unwrap_err().to_string().contains("does not say how it is keyed"));
    assert!(job.change(counting(Some(KeyedBy::Key), 3), &[]).unwrap_err().to_string().contains("does not lead to it"));
    round(&mut job, 2);
    for (tasks, count) in [(3, 3), (6, 4), (1, 5)] {
        job.change(counting(Some(KeyedBy::FirstOfPair), tasks), &[]).unwrap();
        round(&mut job, count);
    }
}

#[test]
fn state_of_another_type_is_not_blamed_on_the_record() {
    #[derive(Default, serde::Serialize, serde::Deserialize)]
    struct Before {
        count: u64,
    }
    #[derive(Default, serde::Serialize, serde::Deserialize)]
    struct After {
        count: u64,
        sum: u64,
    }
    let mut job = TestJob::new(|job| {
        job.read(events("events")).aggregate::<Json<Before>>("n", |n, _| n.count += 1).sink(|_, _, _| Ok(()))
    });
    job.send(events("events"), 0, (0, 0));
    job.commit();
    let after =
        |job: &Job| job.read(events("events")).aggregate::<Json<After>>("n", |n, _| n.sum += 1).sink(|_, _, _| Ok(()));
    job.change(after, &[("streams.events.on.error", "skip")]).unwrap();
    job.send(events("events"), 0, (0, 0));
    let error = job.try_commit().unwrap_err().to_string();
    assert!(error.contains("#[serde(default)]") && !error.contains("on.error"), "{error}");
}
