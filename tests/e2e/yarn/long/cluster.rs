//! What operators and schedulers do to a cluster.

use nix::sys::signal::Signal;

use crate::support::hadoop::{self, OwnGrid, grid, log_count};
use crate::support::sandbox::until;
use crate::yarn::alone::{LARGE, QUICK_RECONNECT};
use crate::yarn::job::{Job, containers};
use crate::yarn::tally::Tally;

fn settings(prefix: &str, settings: &[&str]) -> String {
    settings.iter().map(|setting| format!(" --set {prefix}{setting}")).collect()
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn a_job_outlives_token_rolls_and_a_restart_of_the_resource_manager() {
    let rolls = [
        "am.liveness-monitor.expiry-interval-ms=10000",
        "nm.liveness-monitor.expiry-interval-ms=10000",
        "resourcemanager.am-rm-tokens.master-key-rolling-interval-secs=31",
        "resourcemanager.nm-tokens.master-key-rolling-interval-secs=31",
    ];
    let _grid = OwnGrid::start(&format!("--ha {QUICK_RECONNECT} {}", settings("yarn.", &rolls)));
    let job = Tally::start("--containers 2");
    let activations = || log_count("rm1", "AMRMTokenSecretManager: Activating next master key");
    for _ in 0..2 {
        let before = activations();
        until("a new key is activated", || activations() > before);
    }
    assert!(log_count("rm1", "NMTokenSecretManagerInRM: Activating next master key") >= 2);
    // An open connection would hide a token that is out of date.
    for line in ["kill rm2", "kill rm1", "start rm1"] {
        grid(line);
    }
    let before = job.await_containers(2, &[]);
    job.signal(&before[0], Signal::SIGKILL);
    job.await_containers(2, &[&before[0]]);
    assert_eq!(job.attempts().len(), 1);
    job.await_healthy();
    job.await_progress();
    job.check();
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn tasks_leave_a_node_that_is_being_decommissioned_before_it_goes() {
    let excluded = tempfile::NamedTempFile::new().unwrap();
    let _grid = OwnGrid::start(&format!(
        "--nodes 3 --set yarn.resourcemanager.nodes.exclude-path={}",
        excluded.path().display()
    ));
    let job = Tally::start(&format!("--containers 2 {LARGE}"));
    let (leaving, _) = job.far_container();
    std::fs::write(&excluded, &leaving.host).unwrap();
    grid("yarn rmadmin -refreshNodes -g 600 -server");
    assert!(job.await_containers(2, &[&leaving]).iter().all(|container| container.host != leaving.host));
    assert_eq!(job.status()["failures"], serde_json::json!([]));
    job.await_progress();
    job.check();
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn a_preempted_container_costs_no_retry_and_its_tasks_run_elsewhere() {
    let queues = ["queues=default,urgent", "default.capacity=20", "default.user-limit-factor=10", "urgent.capacity=80"];
    let monitor = [
        "scheduler.monitor.enable=true",
        "monitor.capacity.preemption.monitoring_interval=1000",
        "monitor.capacity.preemption.max_wait_before_kill=3000",
        "monitor.capacity.preemption.total_preemption_per_round=1",
        "monitor.capacity.preemption.natural_termination_factor=1",
    ];
    let _grid = OwnGrid::start(
        &(settings("yarn.scheduler.capacity.root.", &queues) + &settings("yarn.resourcemanager.", &monitor)),
    );
    let job = Tally::start(&format!("--containers 2 {LARGE} --config yarn.container.retry.count=0"));
    let mut urgent = Job::new("probe", 1);
    urgent.submit(&format!("{LARGE} --config yarn.queue=urgent"));
    assert_eq!(hadoop::rest(&format!("apps/{}", urgent.run))["app"]["queue"], "root.urgent");
    job.await_progress();
    assert!(job.grete("status @").contains("preempted"));
    job.sandbox.await_diagnosis(&job.run, "no-room");
    drop(urgent);
    job.await_containers(2, &[]);
    job.await_healthy();
    job.check();
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn containers_go_to_the_nodes_with_their_label() {
    let store = tempfile::tempdir().unwrap();
    let labels = ["enabled=true", &format!("fs-store.root-dir=file://{}", store.path().display())];
    let shares = ["accessible-node-labels.fast.capacity=100", "default.accessible-node-labels.fast.capacity=100"];
    let _grid =
        OwnGrid::start(&(settings("yarn.node-labels.", &labels) + &settings("yarn.scheduler.capacity.root.", &shares)));
    grid("yarn rmadmin -addToClusterNodeLabels fast");
    grid("yarn rmadmin -replaceLabelsOnNode 127.0.0.3=fast");
    grid("yarn rmadmin -refreshQueues");
    let job = Tally::start("--containers 2 --config yarn.container.label=fast");
    let before = containers(&job.status());
    job.signal(&before[0], Signal::SIGKILL);
    assert!(
        job.await_containers(2, &[&before[0]]).iter().chain(&before).all(|container| container.host == "127.0.0.3")
    );
    assert_eq!(job.attempts()[0]["nodeId"], "127.0.0.2:8041");
    job.await_healthy();
    job.check();
}
