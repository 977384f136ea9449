//! Clusters as companies run them.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::hadoop::{self, OwnGrid, grid, package, root};
use crate::support::sandbox::{Running, free_address, until};
use crate::yarn::alone::LARGE;
use crate::yarn::job::Job;
use crate::yarn::tally::Tally;

fn outlive_a_container_and_the_am(job: Tally) {
    let before = job.await_containers(1, &[]);
    job.signal(&before[0], Signal::SIGKILL);
    job.await_containers(1, &[&before[0]]);
    job.kill_master();
    job.await_healthy();
    job.check().grete("stop @");
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn hadoop_3_3_works_under_kerberos_with_integrity() {
    let _grid = OwnGrid::of_release("3.3.6", "--kerberos --set hadoop.rpc.protection=integrity");
    outlive_a_container_and_the_am(Tally::start(""));
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn hadoop_3_5_works_under_kerberos_with_authentication_alone() {
    let _grid = OwnGrid::of_release("3.5.0", "--kerberos");
    outlive_a_container_and_the_am(Tally::start(""));
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn packages_come_from_an_hdfs_nameservice_and_over_https() {
    let _grid = OwnGrid::start("--ha-hdfs --https");
    let job = Tally::start("");
    assert!(grid("hdfs dfs -ls -R hdfs://grid/user").contains("trials.tar.gz"));
    job.check();

    let (address, mut server) = (free_address(), Command::new("openssl"));
    server.args(["s_server", "-WWW", "-accept", &address, "-cert"]).arg(root().join("conf/https.pem"));
    server.current_dir(package("trials").with_file_name("")).stdin(std::process::Stdio::piped());
    let server = Running::new(server);
    until("it listens", || server.said().contains("ACCEPT"));
    Tally::start(&format!("--config yarn.package.path=https://{address}/trials.tar.gz")).check();
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn a_job_with_a_keytab_outlives_its_tickets_and_tokens() {
    const LIFETIME_MS: i64 = 60_000;
    let lifetimes = ["max-lifetime", "renew-interval"]
        .map(|key| format!("--set dfs.namenode.delegation.token.{key}={LIFETIME_MS}"));
    let _grid = OwnGrid::start(&format!("--kerberos {}", lifetimes.join(" ")));
    grid("kadmin modprinc -maxlife 1min -maxrenewlife 0min grete");
    let mut job = Job::new("obey", 2);
    let keytab = format!("--config yarn.kerberos.keytab={}", hadoop::variables()["GRID_KEYTAB"]);
    job.is_refused(
        &format!("{keytab} --config yarn.kerberos.principal=other"),
        2,
        &["its principals are grete@GRID.TEST"],
    );
    let line = job.submission(&format!("--containers 2 {LARGE} {keytab} --config yarn.kerberos.principal=grete"));
    let line = line.replace(&job.url("out"), "hdfs:///counts");
    let without_ticket = job.sandbox.command(&line).env("KRB5CCNAME", "FILE:absent").output().unwrap();
    let (said, submitted) = (String::from_utf8_lossy(&without_ticket.stderr), grete_core::now_ms());
    assert!(without_ticket.status.success() && !said.contains("access to HDFS ends"), "{said}");
    job.run = String::from_utf8_lossy(&without_ticket.stdout).trim().into();
    let count = |job: &Job| {
        job.send("a|add a\nd|add d\n");
        until("they are committed", || job.status()["total"]["lag"].as_u64() == Some(0));
    };
    count(&job);

    until("all that the job began with has expired", || grete_core::now_ms() > submitted + LIFETIME_MS + 10_000);
    // A NodeManager that starts again has lost its copy of the package.
    let (lost, node) = job.far_container();
    grid(&format!("kill {node} --containers"));
    grid(&format!("start {node}"));
    job.await_containers(2, &[&lost]);
    count(&job);
    job.kill_master();
    let before = job.await_containers(2, &[]);
    before.iter().for_each(|container| job.signal(container, Signal::SIGKILL));
    job.await_containers(2, &[&before[0], &before[1]]);
    job.await_healthy();
    count(&job);
    until("all is counted", || {
        ["a", "d"].iter().all(|key| job.grete(&format!("state @ counts {key}")).contains("\t3\t"))
    });
    job.grete("stop @");
    let counts = grid("hdfs dfs -cat /counts/part-*");
    let mut counts: Vec<_> = counts.lines().collect();
    counts.sort_unstable();
    assert_eq!(counts, ["a=1", "a=2", "a=3", "d=1", "d=2", "d=3"]);
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn with_proxy_privileges_a_new_am_gets_its_package_after_the_tokens_greatest_age() {
    const LIFETIME_MS: i64 = 60_000;
    let _grid = OwnGrid::start(&format!(
        "--kerberos --nodes 1 --set dfs.namenode.delegation.token.max-lifetime={LIFETIME_MS} \
         --set dfs.namenode.delegation.token.renew-interval={} \
         --set yarn.resourcemanager.proxy-user-privileges.enabled=true \
         --set hadoop.proxyuser.yarn.hosts=127.0.0.1 --set hadoop.proxyuser.yarn.users=grete",
        LIFETIME_MS * 2 / 3
    ));
    let mut job = Job::new("obey", 1);
    job.submit(&format!("--config yarn.kerberos.keytab={}", hadoop::variables()["GRID_KEYTAB"]));
    let submitted = grete_core::now_ms();
    assert!(!job.said.contains("--replace"), "{}", job.said);
    let lost = job.await_containers(1, &[]).remove(0);

    until("the submission's tokens have ended", || grete_core::now_ms() > submitted + LIFETIME_MS);
    // A NodeManager that starts again has lost its copy of the package.
    grid("kill nm1 --containers");
    grid("start nm1");
    job.await_containers(1, &[&lost]);
    assert!(job.attempts().len() > 1);
    job.send("a|add a\n");
    job.outputs(1, "%s");
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn a_user_who_is_not_root_submits_and_controls_a_job() {
    let _grid = OwnGrid::start("");
    let job = Job::new("probe", 1);
    let (user, switch) = match nix::unistd::geteuid().is_root() {
        true => ("nobody".into(), "setpriv --reuid=nobody --regid=nogroup --clear-groups"),
        false => (std::env::var("USER").unwrap(), ""),
    };
    grid(&format!("hdfs dfs -mkdir -p /user/{user}"));
    grid(&format!("hdfs dfs -chown {user} /user/{user}"));
    let home = hadoop::client("env");
    std::fs::set_permissions(home.path(""), PermissionsExt::from_mode(0o777)).unwrap();
    std::fs::copy(package("trials"), home.path("job.tar.gz")).unwrap();
    home.run("tar xzf job.tar.gz");
    let run = home.run(&format!("{switch} {}", job.line("bin/run-job.sh --package job.tar.gz")));
    assert_eq!(hadoop::rest(&format!("apps/{}", run.trim()))["app"]["user"], user);
    assert_eq!(job.probe("variable USER"), user);
    home.run(&format!("{switch} bin/run-class.sh stop {} --drain", job.name));
}
