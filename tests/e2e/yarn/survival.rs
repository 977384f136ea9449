//! Processes die or hang, and the job goes on without losing or repeating a record.

use grete_core::now_ms;
use nix::sys::signal::Signal;

use super::job::{Job, containers};
use super::tally::Tally;
use crate::support::hadoop::{self, is_alive};
use crate::support::sandbox::{signal, until};

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn containers_work_on_without_their_am_and_the_next_attempts_adopt_them() {
    // Failures are forgotten after the validity interval, so YARN's two attempts last.
    let job = Tally::start("--containers 2 --config yarn.am.failures.validity.ms=1000");
    let before = job.await_containers(2, &[]);
    before.iter().for_each(|container| hadoop::await_known_to_run("rm1", &container.id));
    signal(job.master_pid(), Signal::SIGSTOP);
    job.await_progress();
    job.sandbox.await_diagnosis(&job.run, "am-unreachable");
    for _ in 0..3 {
        job.kill_master();
        job.await_progress();
        let restarted = job.attempts().last().unwrap()["startTime"].as_i64().unwrap();
        until("YARN has forgotten the failure", || now_ms() > restarted + 1000);
    }
    assert_eq!((job.await_containers(2, &[]), job.attempts().last().unwrap()["id"].as_u64()), (before, Some(4)));
    job.await_healthy();
    job.check();
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_killed_or_terminated_container_comes_back_on_its_host() {
    let job = Tally::start("--containers 2");
    for which in [Signal::SIGTERM, Signal::SIGKILL] {
        let before = job.await_containers(2, &[]);
        job.signal(&before[0], which);
        job.sandbox.await_diagnosis(&job.run, "container-failed");
        let after = job.await_containers(2, &[&before[0]]);
        assert_eq!((&after[0].host, &after[0].tasks, &after[1]), (&before[0].host, &before[0].tasks, &before[1]));
        job.await_progress();
        job.await_healthy();
    }
    let state = hadoop::on_nodes(&format!("local/usercache/{}/appcache/{}/state", job.user(), job.run));
    assert!(state.iter().flat_map(|folder| hadoop::files(folder)).any(|file| file.ends_with("trusted")));
    job.check().grete("stop @");
    until("the state is removed", || state.iter().all(|folder| !folder.exists()));
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_paused_container_is_noticed_and_replaced() {
    let job = Tally::start("--containers 2");
    let victim = &job.await_containers(2, &[])[1];
    let pid = job.pid(victim);
    signal(pid, Signal::SIGSTOP);
    job.sandbox.await_diagnosis(&job.run, "stalled");
    job.await_containers(2, &[victim]);
    assert!(job.grete("status @").contains("no heartbeat for 10 s"));
    signal(pid, Signal::SIGCONT);
    until("it has exited", || !is_alive(pid));
    job.await_healthy();
    job.await_progress();
    job.check();
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_stuck_callback_is_reported_with_its_task_and_position() {
    let mut job = Job::new("obey", 1);
    job.submit("--config yarn.container.retry.count=0");
    job.send("add a\nsleep a 600000\n");
    for state in ["running", "failed"] {
        let place = format!("task orders/0, stream {}, partition 0, offset 1", job.topic("in"));
        job.await_status(state, |it| {
            it["state"] == state && it["trouble"].as_str().is_some_and(|it| it.contains(&place))
        });
        job.sandbox.await_unhealthy(&job.run);
    }
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_standby_on_another_host_takes_over() {
    let job = Tally::start("--config job.standbytasks.replication.factor=2");
    let [active, standby] = &job.await_containers(2, &[])[..] else { panic!() };
    assert_eq!([&active.role, &standby.role], ["active", "standby"]);
    assert_ne!(active.host, standby.host);
    job.signal(active, Signal::SIGKILL);
    job.sandbox.await_diagnosis(&job.run, "container-failed");
    let after = job.await_containers(2, &[active]);
    assert_eq!((&after[0].id, &after[0].tasks), (&standby.id, &active.tasks));
    job.await_healthy();
    job.await_progress();
    job.check();
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_node_on_which_every_launch_fails_is_avoided() {
    // A standby asks for the other node by name, where YARN's own choice might miss it.
    let job = Tally::start("--config job.standbytasks.replication.factor=2 --config task.opts=broken:127.0.0.3");
    until("the node is avoided", || job.grete("logs @ --container am").contains("avoiding 127.0.0.3"));
    job.await_status("both containers are on the other node", |status| {
        containers(status).iter().map(|container| container.host.as_str()).eq(["127.0.0.2"; 2])
    });
    job.await_progress();
    job.check();
}
