//! A job is edited and rescaled between runs.

use std::collections::BTreeMap;
use std::time::Duration;

use grete::prelude::*;
use proptest::prelude::*;

use crate::edits::reshape::{SUMS, Shape, TOTALS, events, tumbling};
use crate::edits::{Edit, Model, TASKS, first, topic};
use crate::scenario::{check, sorted};

fn deploy(shape: Shape, job: &mut TestJob, drop: &str) -> Result<Vec<String>> {
    let binding = format!("streams.{}.samza.physical.name", shape.input_id());
    let settings = [(&*binding, topic(shape)), (TASKS, &shape.tasks.to_string()), ("job.drop", drop)];
    job.change(move |job| shape.declare(job), &settings)
}

#[test]
fn edits_and_rescaling_keep_the_results_of_an_undisturbed_job() {
    let edit = (1..6u32).prop_flat_map(|tasks| proptest::sample::select(Edit::all(tasks).to_vec()));
    let step = (0..5u64, 0..9u64, 0..4i64, proptest::option::weighted(0.3, (edit, 0..3u32)));
    check((1..5u32, proptest::collection::vec(step, 0..50)), |(partitions, steps)| {
        let mut job = TestJob::new(|_| ()).partitions(partitions).workers(3);
        let mut shape = first();
        let mut time = 0;
        let mut model = Model::default();
        deploy(shape, &mut job, "").unwrap();
        for ((key, route, step, edit), number) in steps.into_iter().zip(0..) {
            time += step;
            job.send_at(time, events(shape.input_id()), route, (key, 1 << number));
            model.add(time, key, 1 << number);
            let Some((edit, worker)) = edit else { continue };
            // Some records stay unread, in the input and between the stages.
            job.commit_worker(worker);
            match edit {
                Edit::Rebind => job.commit(),
                Edit::RenameWindow => model.replaced_at = Some(time),
                _ => {}
            }
            if let Err(refusal) = deploy(edit.apply(shape), &mut job, edit.drops(shape)) {
                assert!(edit.may_need_a_drain() && refusal.to_string().contains("--drain"), "{refusal}");
                job.drain();
                deploy(edit.apply(shape), &mut job, edit.drops(shape)).unwrap();
            }
            shape = edit.apply(shape);
        }
        // Time must still move, without the help of an end.
        (0..40).for_each(|route| job.send_at(time + 1000, events(shape.input_id()), route, (0, 0)));

        assert_eq!(BTreeMap::from_iter(job.store::<U64, U64>("totals").pairs()), model.totals);
        let found = sorted(job.output(SUMS).pairs());
        assert_eq!(found, model.sums(&found));
    });
}

#[test]
fn a_change_that_abandons_state_is_refused_until_it_is_named() {
    let mut job = TestJob::new(|_| ());
    deploy(first(), &mut job, "").unwrap();
    [5, 12].into_iter().for_each(|time| job.send_at(time, events("events"), 0, (7, 1)));
    job.expect(SUMS, [((Window { start: 0, end: 10 }, 7), 1)]);
    let renamed = Edit::RenameWindow.apply(first());
    let refusal = deploy(renamed, &mut job, "").unwrap_err().to_string();
    assert!(refusal.contains("store sums-a holds state") && refusal.contains("--drop sums-a"), "{refusal}");

    let changes = deploy(renamed, &mut job, "sums-a").unwrap();
    for words in [
        "input events: embedded:main goes on from 2",
        "kept       store totals",
        "abandoned  store sums-a",
        "up to 1970-01-01T00:00:00.012Z",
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
