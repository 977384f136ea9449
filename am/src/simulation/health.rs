//! What the AM makes of its workers' reports.

use grete_connector::system::HoldupKind;
use grete_control::messages::{InputReport, Silence};
use grete_control::{Diagnosis, StageStatus};
use grete_core::metrics::CustomMetric;
use grete_core::{Error, StreamName};
use grete_plan::StreamModel;

use super::tests::{give_lag, settled, status};
use super::*;
use crate::machine::{Event, Exit};

fn stream(name: &str) -> StreamName {
    StreamName { system: "kafka".into(), name: name.into() }
}

/// A job of two containers whose stages each read a stream of their own name, in two partitions.
fn running() -> World {
    let mut model = (*job_model(2, 2)).clone();
    for stage in &mut model.stages {
        stage.inputs.push(stage.name.to_string());
        model.streams.insert(stage.name.to_string(), StreamModel::new(stream(&stage.name), 2));
    }
    settled(&[("job.container.count", 2)], model.into(), Cluster::new(2, 4))
}

/// The diagnoses after the workers have reported like this for so many seconds.
fn diagnoses(world: &mut World, seconds: u64, dress: fn(&mut WorkerReport, Time, usize)) -> Vec<Diagnosis> {
    world.dress = dress;
    world.run_for(seconds);
    let status = status(world);
    assert_eq!(status.is_healthy(), status.trouble.is_none());
    status.troubles().inspect(|it| assert!(it.error.help().is_some())).map(|it| it.diagnosis).collect()
}

fn inputs(report: &mut WorkerReport) -> impl Iterator<Item = &mut InputReport> {
    give_lag(report, 0);
    report.tasks.iter_mut().flat_map(|task| &mut task.inputs)
}

#[test]
fn work_without_commits_is_trouble_and_idleness_is_not() {
    let stuck: [fn(&mut WorkerReport, Time, usize); 3] = [
        |report, now, _| {
            report.commits = 0;
            report.records_in = now.as_secs();
        },
        |report, _, _| {
            report.commits = 0;
            give_lag(report, 1);
        },
        |report, _, _| report.age = Some(Time::ZERO),
    ];
    for dress in stuck {
        let world = &mut running();
        assert_eq!(diagnoses(world, 60, |report, _, _| report.commits = 0), []);
        assert_eq!(diagnoses(world, 10, dress), []);
        assert_eq!(diagnoses(world, 10, dress), [Diagnosis::NoCommits]);
        assert_eq!(diagnoses(world, 3, |_, _, _| ()), []);
    }
}

#[test]
fn each_loss_is_trouble_for_a_while_but_not_again_under_a_new_am() {
    let lose: fn(&mut WorkerReport, Time, usize) = |report, _, _| {
        *report = WorkerReport { records_skipped: 3, records_dead_lettered: 2, records_late: 1, ..report.clone() }
    };
    let world = &mut running();
    let all = [Diagnosis::RecordsSkipped, Diagnosis::RecordsLate, Diagnosis::RecordsDeadLettered];
    assert_eq!(diagnoses(world, 25, lose), all);
    assert_eq!(diagnoses(world, 10, lose), []);
    world.kill_master();
    world.run_until(60, World::unsettled);
    assert_eq!(diagnoses(world, 1, lose), []);
    assert_eq!(status(world).load().records_late, 2);
}

#[test]
fn every_kind_of_holdup_has_its_diagnosis() {
    let world = &mut running();
    let hanging: fn(&mut WorkerReport, Time, usize) = |report, _, _| {
        let is_first = report.tasks.first().is_some_and(|task| task.id.partition == 0);
        let kind = if is_first { HoldupKind::Throttled } else { HoldupKind::HangingTransaction };
        report.trouble = Some(kind.because("so"));
    };
    assert_eq!(diagnoses(world, 3, hanging), [Diagnosis::HangingTransaction, Diagnosis::Throttled]);
    let away = diagnoses(world, 3, |report, _, _| report.trouble = Some(HoldupKind::ServiceAway.because("so")));
    assert_eq!(away, [Diagnosis::ServiceAway]);
}

/// Partition 0 is at ten minutes, and partition 1 at this time. Both are silent.
fn quiet(report: &mut WorkerReport, time: Option<i64>, seconds: u64, is_idle: bool) {
    for input in inputs(report) {
        input.time = if input.partition == 0 { Some(600_000) } else { time };
        input.silence = Some(Silence { duration: Time::from_secs(seconds), is_idle });
    }
}

#[test]
fn only_a_silent_partition_that_is_well_behind_holds_time_back() {
    let world = &mut running();
    assert_eq!(diagnoses(world, 3, |report, _, _| quiet(report, Some(590_000), 3600, false)), []);
    assert_eq!(diagnoses(world, 3, |report, _, _| quiet(report, Some(0), 2, false)), []);
    assert_eq!(diagnoses(world, 3, |report, _, _| quiet(report, None, 3600, true)), []);
    assert_eq!(diagnoses(world, 3, |report, _, _| quiet(report, Some(0), 20, false)), [Diagnosis::TimeHeldBack]);
    assert_eq!(diagnoses(world, 3, |report, _, _| quiet(report, None, 20, false)), []);
    assert_eq!(diagnoses(world, 3, |report, _, _| quiet(report, None, 70, false)), [Diagnosis::TimeHeldBack]);
    let status = status(world);
    assert!(status.stages()[0].partitions.iter().map(|it| it.holds_time).eq([false, true]));
    let said = status.trouble.unwrap().error.to_string();
    assert!(said.contains("partition 1") && said.contains("task.watermark.idle.ms"), "{said}");
}

#[test]
fn lag_follows_the_ends_of_partitions_that_are_behind() {
    let mut world = running();
    world.dress = |report, _, _| inputs(report).for_each(|input| input.has_queue = input.partition == 1);
    world.run_for(2);
    for second in 1..=15 {
        let ends = status(&world)
            .stages()
            .into_iter()
            .map(|it| (stream(&it.name), [0, 1].map(|it| (it, 1000 * second)).into()));
        let ends = Event::Ends(ends.collect());
        world.with_machine(|machine, now| machine.handle(ends, now));
        world.run_for(1);
    }
    let status = status(&world);
    let lags = Vec::from_iter(status.stages()[0].partitions.iter().map(|it| it.lag.unwrap()));
    assert!(matches!(lags[..], [0, 12_000..=15_000]), "{lags:?}");
    assert_eq!(status.trouble.unwrap().diagnosis, Diagnosis::FallingBehind);
}

#[test]
fn bursts_are_trouble_only_if_more_is_left_of_each() {
    let world = &mut running();
    for _ in 0..100 {
        assert_eq!(diagnoses(world, 7, |report, now, _| give_lag(report, 5000 - 100 * (now.as_secs() % 40))), []);
    }
    let outrun: fn(&mut WorkerReport, Time, usize) =
        |report, now, _| give_lag(report, 5000 * (now.as_secs() / 40) - 100 * now.as_secs());
    diagnoses(world, 200, outrun);
    for _ in 0..100 {
        assert_eq!(diagnoses(world, 7, outrun), [Diagnosis::FallingBehind]);
    }
    assert_eq!(diagnoses(world, 2, |report, _, _| give_lag(report, 1000)), []);
}

#[test]
fn while_a_container_is_down_its_partitions_are_unknown_and_no_counter_falls() {
    let mut world = running();
    world.dress = |report, _, _| {
        give_lag(report, 5);
        report.custom.insert("seen".into(), CustomMetric::Counter(10 * report.tasks.len() as u64));
    };
    let look = |world: &mut World, seconds| {
        world.run_for(seconds);
        world.with_machine(|machine, _| machine.read_counters());
        let status = status(world);
        assert_eq!(status.load().counters()["seen"], 40);
        let partitions = StageStatus::streams(&status.stages()).concat();
        assert!(partitions.iter().map(|it| it.partition).eq([0, 1, 0, 1]));
        let unknown = partitions.iter().filter(|it| it.lag.is_none()).count();
        (status.load().lag, unknown, status.trouble.map(|it| it.diagnosis))
    };
    assert_eq!(look(&mut world, 3), (Some(20), 0, None));
    world.cluster.full_until = world.now + Time::from_secs(2);
    let victim = world.processes.keys().next().unwrap().clone();
    world.end_process(&victim, Exit::Failed(Error::transient("killed")));
    assert_eq!(look(&mut world, 2), (None, 2, Some(Diagnosis::ContainerFailed)));
    assert_eq!(look(&mut world, 20), (Some(20), 0, Some(Diagnosis::ContainerFailed)));
    assert_eq!(look(&mut world, 15), (Some(20), 0, None));
}

#[test]
fn a_container_that_falls_silent_is_trouble_before_it_is_given_up() {
    let mut world = running();
    world.processes.values_mut().next().unwrap().paused_until = world.now + Time::from_secs(7);
    assert_eq!(diagnoses(&mut world, 6, |_, _, _| ()), [Diagnosis::Stalled]);
    assert_eq!(diagnoses(&mut world, 4, |_, _, _| ()), []);
}
