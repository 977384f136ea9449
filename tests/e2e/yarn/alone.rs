//! The cluster itself fails, or has no room.

use super::job::{Container, Job};
use super::tally::Tally;
use crate::support::hadoop::{OwnGrid, grid, is_alive};
use crate::support::sandbox::until;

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
    job.await_progress();
    job.grete("scale @ 2");
    assert!(client.wait().success());

    // A NodeManager that comes back has forgotten its containers, which run on as orphans.
    let (orphan, node) = job.far_container();
    let pid = job.pid(&orphan);
    grid(&format!("kill {node}"));
    grid(&format!("start {node}"));
    job.await_containers(2, &[&orphan]);
    until("the orphan has exited", || !is_alive(pid));
    job.await_progress();

    // YARN takes ten minutes to notice a silent node, and the other has no room, so its container takes all tasks.
    grid(&format!("kill {node} --containers"));
    job.await_progress();
    assert!(job.grete("status @").contains("no heartbeat for 10 s"));
    job.check();
}
