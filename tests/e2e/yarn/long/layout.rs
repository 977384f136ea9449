//! Clusters with racks, several disks, and rules for users' names.

use nix::sys::signal::Signal;

use crate::support::hadoop::{self, OwnGrid, grid};
use crate::support::sandbox::until;
use crate::yarn::job::Job;

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn racks_names_and_tokens_are_as_the_cluster_has_them() {
    let racks = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&racks, "127.0.0.2 /east\n127.0.0.3 /west\n").unwrap();
    let _grid = OwnGrid::start(&format!(
        "--kerberos --set net.topology.node.switch.mapping.impl=org.apache.hadoop.net.TableMapping \
         --set net.topology.table.file.name={} \
         --set hadoop.security.auth_to_local=RULE:[1:$1](grete)s/.*/renamed/DEFAULT",
        racks.path().display()
    ));
    let mut job = Job::new("obey", 2);
    job.submit("--containers 2");
    assert!(grid("hdfs dfs -ls /user/renamed/.grete").contains("packages"));

    let lost = job.await_containers(2, &[]).remove(0);
    let placed = || hadoop::log_count("rm1", "type=NODE_LOCAL");
    let before = placed();
    job.signal(&lost, Signal::SIGKILL);
    job.await_containers(2, &[&lost]);
    assert!(placed() > before);
    drop(job);

    // A token that the AM fetched would be its owner's to renew, and nobody would.
    let unrenewed = || hadoop::log_count("nn", "renewer=, ");
    let mut job = Job::new("obey", 1);
    let keytab = format!("--config yarn.kerberos.keytab={}", hadoop::variables()["GRID_KEYTAB"]);
    job.submit(&keytab);
    let lost = job.await_containers(1, &[]).remove(0);
    job.kill_master();
    let before = unrenewed();
    job.signal(&lost, Signal::SIGKILL);
    job.await_containers(1, &[&lost]);
    assert!(before > 0 && unrenewed() == before);
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn a_nodes_disks_share_the_state() {
    let _grid = OwnGrid::start("--nodes 1 --set yarn.nodemanager.local-dirs=${grid.home}/local,${grid.home}/second");
    let mut job = Job::new("obey", 2);
    job.submit("--containers 2");
    job.send("a|add a\nd|add d\n");
    let holds_state = |disk| {
        let files = hadoop::files(&hadoop::root().join("nm1").join(disk));
        files.iter().any(|file| file.to_string_lossy().contains(&format!("{}/state/", job.run)))
    };
    until("both disks hold state", || holds_state("local") && holds_state("second"));
}
