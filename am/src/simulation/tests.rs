//! `SEEDS=0..1000000 cargo test --release -p grete-am every_seed` runs more seeds, and `SEEDS=7..8` replays one.

use std::alloc::System;
use std::panic::catch_unwind;

use cap::Cap;
use grete_control::messages::{InputReport, Phase};
use grete_control::{Command, Status};
use grete_core::StreamName;

use super::*;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const CONTAINERS: &str = "job.container.count";
const REPLICAS: &str = "job.standbytasks.replication.factor";

fn stormy_world(seed: u64) -> World {
    let mut rng = SmallRng::seed_from_u64(!seed);
    let mut up_to = |most| rng.random_range(1..=most);
    let config = [(CONTAINERS, up_to(3)), (REPLICAS, up_to(2)), ("cluster-manager.container.cpu.cores", up_to(2))];
    let mut world = World::new(seed, &config, job_model(up_to(3), up_to(4)), Cluster::new(1 + up_to(3), 12));
    (world.stormy, world.holds_job) = (true, up_to(5) > 1);
    world.after(0..8000, World::storm);
    world
}

fn weather(mut world: World) {
    world.run_for(45);
    world.calm();
    world.run_until(120, World::unsettled);
    let command = if world.rng.random_bool(0.5) { Command::Stop } else { Command::Drain };
    if world.rng.random_bool(0.3) {
        world.after(0..400, World::kill_master);
    }
    // The command is lost if the AM dies before recording it, and the operator then gives it again.
    for _ in 0..120 {
        world.command(command);
        world.run_for(1);
        if world.ended.is_some() {
            break;
        }
    }
    assert_eq!(world.ended, Some(Ok(Outcome::Stopped)));
}

#[test]
fn every_seed_keeps_one_writer_leaks_nothing_and_converges() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..2000".into());
    let (first, end) = seeds.split_once("..").map(|(a, b)| (a.parse::<u64>().unwrap(), b.parse().unwrap())).unwrap();
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || {
                for seed in (first..end).skip(thread).step_by(threads) {
                    assert!(catch_unwind(|| weather(stormy_world(seed))).is_ok(), "SEEDS={seed}..{}", seed + 1);
                }
            });
        }
    });
}

#[test]
#[should_panic(expected = "has two writers")]
fn the_checks_notice_a_fence_that_does_nothing() {
    for seed in 0..100 {
        let mut world = stormy_world(seed);
        world.log.ignores_fences = true;
        world.run_for(45);
    }
}

pub fn settled(config: &[(&str, u32)], model: Arc<JobModel>, cluster: Cluster) -> World {
    let mut world = World::new(0, config, model, cluster);
    world.run_until(30, World::unsettled);
    world
}

fn moved_since(before: &BTreeMap<TaskId, Owner>, world: &World) -> usize {
    before.iter().filter(|(task, owner)| world.log.writers.get(task) != Some(owner)).count()
}

#[test]
fn a_new_attempt_adopts_every_container() {
    let mut world = settled(&[(CONTAINERS, 3)], job_model(6, 6), Cluster::new(3, 4));
    let before = world.log.writers.clone();
    world.kill_master();
    world.run_for(60);
    assert_eq!((world.unsettled(), world.attempt, moved_since(&before, &world)), (None, 2, 0));
}

#[test]
fn scaling_moves_only_the_tasks_that_must_go() {
    let mut world = settled(&[(CONTAINERS, 3)], job_model(12, 12), Cluster::new(3, 4));
    let before = world.log.writers.clone();
    world.command(Command::Scale(4));
    world.run_until(30, World::unsettled);
    assert_eq!(moved_since(&before, &world), 6);
}

#[test]
fn tasks_run_where_their_blocks_are() {
    // Each block is on two of the first five hosts, and on one that runs no containers.
    let stored = |block: u32| vec![format!("host{}", block % 5), format!("host{}", (block + 2) % 5), "storage".into()];
    let name = grete_core::StreamName { system: "hdfs".into(), name: "/in".into() };
    let hosts = (0..40).map(stored).collect();
    let input = grete_plan::StreamModel { hosts, ..grete_plan::StreamModel::new(name, 40) };
    let mut model = JobModel { streams: [("in".into(), input)].into(), ..(*job_model(40, 5)).clone() };
    model.stages[0].inputs.push("in".into());
    for seed in 0..10 {
        let mut world = World::new(seed, &[(CONTAINERS, 5)], Arc::new(model.clone()), Cluster::new(20, 4));
        world.run_until(4, World::unsettled);
        let placements = &world.log.coordinator.placements;
        let host_of = |owner: &Owner| &placements.values().find(|placement| placement.seat == owner.slot).unwrap().host;
        let near =
            world.log.writers.iter().filter(|(task, owner)| model.hosts_of(task).contains(host_of(owner))).count();
        assert!(near >= 38, "only {near} of 40 tasks are near their blocks");
    }
}

#[test]
fn a_job_scales_in_a_cluster_without_spare_room() {
    let mut world = settled(&[(CONTAINERS, 2)], job_model(4, 4), Cluster::new(1, 2));
    world.command(Command::Scale(4));
    for _ in 0..60 {
        world.run_for(1);
        assert_eq!(world.log.writers.len(), 8);
    }
    world.command(Command::Scale(1));
    world.run_until(30, World::unsettled);
}

#[test]
fn a_standby_on_another_host_takes_over_without_yarn() {
    let mut world = settled(&[(CONTAINERS, 1), (REPLICAS, 2)], job_model(2, 2), Cluster::new(2, 4));
    let hosts: BTreeSet<_> = world.cluster.allocations.values().map(|allocation| &allocation.host).collect();
    assert_eq!(hosts.len(), 2);
    world.run_for(5);
    world.cluster.full_until = Time::MAX;
    let (active, _) = world.processes.iter().find(|(_, process)| process.running_tasks() > 0).unwrap();
    world.end_process(&active.clone(), crate::machine::Exit::Failed(grete_core::Error::transient("killed")));
    world.run_for(1);
    assert_eq!(world.processes.values().map(Process::running_tasks).sum::<usize>(), 4);
}

#[test]
fn a_host_on_which_every_launch_fails_is_avoided_before_the_retries_run_out() {
    for seed in 0..50 {
        let mut world = World::new(seed, &[(CONTAINERS, 4)], job_model(4, 4), Cluster::new(2, 8));
        world.policy.retries = Some(8);
        world.cluster.hosts.get_mut("host0").unwrap().is_broken = true;
        world.run_until(30, World::unsettled);
    }
}

#[test]
fn a_job_fails_with_the_cause_when_its_retries_run_out() {
    let mut world = World::new(0, &[], job_model(1, 1), Cluster::new(1, 8));
    world.policy.retries = Some(3);
    world.cluster.hosts.get_mut("host0").unwrap().is_broken = true;
    world.run_until(30, World::unfinished);
    assert_eq!(world.ended.unwrap().unwrap_err().message(), "container 0 failed 4 times: it cannot be started");
}

pub fn status(world: &World) -> Status {
    let master = world.master.as_ref().unwrap();
    master.machine.status(world.now - master.born)
}

/// Makes each task read a partition with this lag.
pub fn give_lag(report: &mut WorkerReport, lag: u64) {
    for task in &mut report.tasks {
        let stream = StreamName { system: "kafka".into(), name: task.id.stage.to_string() };
        task.inputs = vec![InputReport {
            stream,
            partition: task.id.partition,
            offset: 0,
            lag: Some(lag),
            has_queue: false,
            rate: 0.0,
            time: None,
            silence: None,
        }];
    }
}

#[test]
fn autoscaling_follows_the_load_up_and_down_without_flapping() {
    let mut world = settled(&[("job.autoscale.max.containers", 8)], job_model(8, 8), Cluster::new(4, 4));
    world.dress = |report, now, containers| {
        let demand = if now.as_secs() < 1500 { 3.6 } else { 0.2 } + 0.1 * (now.as_secs() % 3) as f64;
        (report.busy, report.rate_in) = ((demand / containers as f64).min(1.0), 1000.0);
        give_lag(report, if demand > containers as f64 { 100_000 * now.as_secs() } else { 0 });
    };
    let mut counts = Vec::new();
    for _ in 0..300 {
        world.run_for(10);
        counts.push(status(&world).wanted_containers);
    }
    counts.dedup();
    assert_eq!(counts, [1, 2, 3, 5, 3, 2, 1]);
}

#[test]
fn a_growing_lag_is_trouble_and_a_shrinking_one_is_not() {
    let mut world = settled(&[], job_model(1, 1), Cluster::new(1, 4));
    world.dress = |report, now, _| give_lag(report, 1000 * now.as_secs().min(60 - now.as_secs()));
    world.run_for(15);
    assert!(status(&world).trouble.unwrap().error.message().contains("partition 0 is falling behind"));
    world.run_for(30);
    assert!(status(&world).trouble.is_none());
}

#[test]
fn a_restore_shows_its_share_and_the_time_left() {
    let mut world = World::new(0, &[], job_model(1, 1), Cluster::new(1, 4));
    world.dress = |report, now, _| {
        report
            .tasks
            .iter_mut()
            .for_each(|task| task.phase = Phase::Restoring { done: now.as_millis() as u64, total: 100_000 });
    };
    world.run_for(41);
    let error = status(&world).trouble.unwrap().error;
    let seconds =
        error.message().strip_prefix("restoring state, 40% done, about ").and_then(|rest| rest.strip_suffix(" s left"));
    assert!(seconds.is_some_and(|seconds| (58..=63).contains(&seconds.parse().unwrap())), "{error}");
}

/// The AM's time per heartbeat, and its heap per task, once the job has settled.
fn cost(containers: u32) -> (Time, usize) {
    let tasks = 25 * containers;
    let model = job_model(tasks / 2, tasks / 2);
    let mut world = World::new(0, &[(CONTAINERS, containers)], model, Cluster::new(containers / 10, 20));
    world.dress = |report, _, _| give_lag(report, 7);
    world.lens = master::Lens { poll_delay: Time::from_millis(100), uses_wire: true, ..Default::default() };
    world.run_until(60, World::unsettled);
    let (settled_at, start_up) = (world.now, world.lens.spent);
    (world.lens.spent, world.lens.heartbeats) = (Time::ZERO, 0);
    world.run_for(10);
    let (each, with_master) = (world.lens.spent / world.lens.heartbeats, HEAP.allocated());
    world.master = None;
    let heap = with_master - HEAP.allocated();
    let mebibytes = heap as f64 / f64::from(1 << 20);
    println!(
        "{containers} containers, {tasks} tasks: {each:.0?} per heartbeat, {mebibytes:.1} MiB; \
         running after {settled_at:?}, which took {start_up:.1?} of CPU"
    );
    (each, heap / tasks as usize)
}

#[test]
#[ignore = "a measurement: cargo test --release -p grete-am grows -- --ignored --nocapture"]
fn cost_grows_no_worse_than_linearly() {
    let [(small_time, small_heap), _, (large_time, large_heap)] = [200, 1000, 2000].map(cost);
    assert!(large_time < 10 * small_time && large_heap < small_heap * 3 / 2);
}
