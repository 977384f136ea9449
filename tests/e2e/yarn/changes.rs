//! A running job is scaled, replaced, drained, or given more input.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;

use super::job::Job;
use super::tally::Tally;
use crate::support::hadoop;
use crate::support::sandbox::{GRETE, signal};

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn scaling_moves_as_few_tasks_as_it_can() {
    let job = Tally::start("--containers 2");
    let two = job.await_containers(2, &[]);
    job.grete("scale @ 4");
    let four = job.await_containers(4, &[]);
    for (before, after) in two.iter().zip(&four) {
        assert!(before.id == after.id && after.tasks.is_subset(&before.tasks) && after.tasks.len() == 2, "{four:?}");
    }
    job.await_progress();
    job.grete("scale @ 1");
    assert_eq!(job.await_containers(1, &[])[0].id, two[0].id);
    job.sandbox.fails(&format!("scale {} 9", job.run), 2, &["8 tasks", "1 to 8"]);
    job.await_progress();
    job.check();
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_job_is_replaced_only_by_one_that_starts_and_can_read_its_state() {
    let mut job = Tally::start("");
    let (first, before) = (job.run.clone(), job.await_containers(1, &[]));
    let other_code = job.submission("--replace --config tally.binary=true");
    job.sandbox.fails(other_code.split(" --output").next().unwrap(), 2, &["misread", "store totals"]);
    let doomed = "--replace --config task.opts=broken:all --config yarn.container.retry.count=1";
    job.sandbox.fails(&job.submission(doomed), 1, &["failed 2 times"]);
    assert_eq!(job.await_containers(1, &[]), before);

    job.submit("--replace --containers 2");
    job.await_containers(2, &[]);
    job.await_progress();
    assert_eq!(job.sandbox.status(&first)["state"], "stopped");
    job.check();
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_busy_job_is_rescaled_saved_and_given_another_repartition() {
    let mut job = Tally::start("--containers 2");
    job.submit("--replace --containers 2 --config job.intermediate.stream.partitions=7");
    assert!(job.said.contains("store totals: from 4 tasks to 7"), "{}", job.said);
    job.await_progress();
    job.sandbox.run(&format!("{} --to saved", job.line("savepoint")));
    assert_eq!(job.sandbox.run("state tally totals --savepoint saved --limit 200").lines().count(), 101);
    job.await_progress();
    // The old stream loses its reader, so the running job must empty it first.
    job.submit("--replace --config job.intermediate.stream.partitions=3 --config tally.shuffle=other");
    job.await_progress();
    job.check();
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_drain_leaves_nothing_between_the_stages_and_the_next_run_resumes() {
    let mut job = Tally::start("--containers 2");
    job.grete("stop @ --drain");
    let seen = job.brokers.kcat(&format!("-C -e -t grete.{}.1.changelog.seen -s value=>Q -f %p:%s\\n", job.name), b"");
    let by_task: BTreeMap<_, _> = seen.lines().filter_map(|line| line.split_once(':')).collect();
    assert_eq!(
        job.outputs(0, "%o").len(),
        by_task.values().map(|count| count.parse::<usize>().unwrap()).sum::<usize>()
    );
    job.submit("");
    job.check();
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn keys_keep_their_state_when_partitions_double_and_other_growth_stops_the_job() {
    let mut job = Job::new("obey", 2);
    job.submit("--config job.coordinator.monitor-partition-change.frequency.ms=200");
    let orders: String = (0..40).map(|key| format!("k{key}|add k{key}\n")).collect();
    let grow = |count| job.brokers.grid(&format!("topics --alter --topic {} --partitions {count}", job.topic("in")));
    job.send(&orders);
    job.outputs(40, "%s");
    grow(4);
    job.send(&orders);
    assert_eq!(job.outputs(80, "%s").iter().filter(|answer| answer.ends_with("=2")).count(), 40);
    grow(5);
    let status = job.await_status("it has failed", |status| status["state"] == "failed");
    assert!(status["remedy"].as_str().unwrap().contains("a multiple of 2 partitions"), "{status}");
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn only_the_submitter_controls_a_job_and_the_resource_manager_is_the_last_resort() {
    let mut job = Job::new("probe", 2);
    job.submit("");
    // On another machine the submitter finds the secret on HDFS, where nobody else can.
    hadoop::client(GRETE).run(&format!("scale {} 2", job.run));
    let stranger = hadoop::client(GRETE).with("HADOOP_USER_NAME", "stranger");
    stranger.fails(&format!("scale {} 1", job.run), 1, &["do not have this run's secret"]);
    stranger.fails(&format!("stop {} --drain", job.run), 1, &["do not have this run's secret"]);

    signal(job.master_pid(), Signal::SIGSTOP);
    let status = job.status();
    assert!(status["state"] == "running" && status["trouble"].as_str().unwrap().contains("cannot reach"), "{status}");
    job.grete("stop @");
    assert_eq!(job.status()["state"], "killed");
}
