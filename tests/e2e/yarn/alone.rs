//! The cluster itself fails, or has no room.

use std::process::Command;

use nix::sys::signal::Signal;

use super::job::{Container, Job};
use super::tally::Tally;
use crate::support::hadoop::{self, OwnGrid, grid, is_alive};
use crate::support::kafka::output;
use crate::support::sandbox::{GRETE, until};

/// Without this, nodes take a minute to find a new ResourceManager.
pub const QUICK_RECONNECT: &str = "--set yarn.resourcemanager.connect.retry-interval.ms=500";
/// A node holds one container of this size, so two of them are on two nodes.
pub const LARGE: &str = "--config yarn.container.memory.mb=6000";

impl Job {
    /// One of two containers that is not on the AM's node, and that node's name.
    pub fn far_container(&self) -> (Container, String) {
        let master = self.attempts().last().unwrap()["nodeId"].as_str().unwrap().replace(":8041", "");
        let container = self.await_containers(2, &[]).into_iter().find(|container| container.host != master).unwrap();
        let node = format!("nm{}", container.host.rsplit('.').next().unwrap().parse::<u8>().unwrap() - 1);
        (container, node)
    }
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn a_job_outlives_its_nodes_and_explains_a_wait_for_room() {
    let _grid = OwnGrid::start("");
    let job = Tally::start(&format!("--containers 2 {LARGE}"));
    let mut client = job.sandbox.start(&format!("scale {} 3", job.run));
    until("the wait is explained", || client.said().contains("waiting for the cluster to find room for 1 of"));
    job.sandbox.await_diagnosis(&job.run, "no-room");
    job.await_progress();
    job.grete("scale @ 2");
    assert!(client.wait().success());
    job.await_healthy();

    // A NodeManager that comes back has forgotten its containers, which run on as orphans.
    let (orphan, node) = job.far_container();
    let pid = job.pid(&orphan);
    grid(&format!("kill {node}"));
    grid(&format!("start {node}"));
    job.await_containers(2, &[&orphan]);
    until("the orphan has exited", || !is_alive(pid));
    job.await_healthy();
    job.await_progress();

    // YARN takes ten minutes to notice a silent node, and the other has no room, so its container takes all tasks.
    grid(&format!("kill {node} --containers"));
    until("the silence is noticed", || job.grete("status @").contains("no heartbeat for 10 s"));
    job.sandbox.await_diagnosis(&job.run, "no-room");
    job.check();
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn a_job_under_kerberos_outlives_a_failover_and_only_its_acl_may_kill_it() {
    let acls = ["acl.enable=true", "admin.acl=yarn", "scheduler.capacity.root.acl_administer_queue=yarn"];
    let acls = acls.map(|setting| format!("--set yarn.{setting}")).join(" ");
    let _grid =
        OwnGrid::start(&format!("--kerberos --ha --set hadoop.rpc.protection=privacy {QUICK_RECONNECT} {acls}"));
    hadoop::client(GRETE).with("KRB5CCNAME", "FILE:absent").fails("list", 2, &["demands Kerberos", "kinit"]);
    // The web service, which names the AM's container, takes this test for `dr.who`.
    let job = Tally::start("--containers 2 --config yarn.job.view.acl=hdfs,dr.who --config yarn.job.modify.acl=HTTP");
    assert!(job.said.contains("the job's access to HDFS ends at 2"), "{}", job.said);

    let before = job.await_containers(2, &[]);
    grid("kill rm1");
    job.await_progress();
    assert_eq!(job.await_containers(2, &[]), before);
    job.signal(&before[0], Signal::SIGKILL);
    let after = job.await_containers(2, &[&before[0]]);
    hadoop::await_known_to_run("rm2", &after[0].id);
    job.kill_master();
    assert_eq!(job.await_containers(2, &[]), after);
    job.await_healthy();
    let job = job.check();

    let [viewer, operator] = ["hdfs", "HTTP"].map(|user| {
        let sandbox = hadoop::client(GRETE).with("KRB5CCNAME", "FILE:ticket");
        let mut kinit = Command::new("kinit");
        kinit
            .args(["-c", "ticket", "-kt"])
            .arg(hadoop::root().join("conf/services.keytab"))
            .arg(format!("{user}/localhost"));
        output(kinit.envs(hadoop::variables()).current_dir(sandbox.path("")), b"");
        sandbox
    });
    viewer.fails(&format!("kill {}", job.run), 1, &["MODIFY_APP"]);
    operator.run(&format!("kill {}", job.run));
    assert_eq!(job.status()["state"], "killed");
}
