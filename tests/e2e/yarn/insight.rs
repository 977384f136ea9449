//! The page, the logs and Samza's scripts, on a cluster.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::job::Job;
use crate::support::browser::Browser;
use crate::support::hadoop::{self, package};
use crate::support::kafka::output;
use crate::support::sandbox::until;

#[test]
#[ignore = "needs YARN, HDFS, Kafka and Chromium"]
fn the_page_is_live_behind_the_proxy_and_links_to_the_logs_of_a_lost_container() {
    let mut job = Job::new("obey", 2);
    job.submit("--containers 2");
    job.send("k|add k\nk|add k\n");
    job.outputs(2, "%s");
    assert!(job.grete("state @ counts k").starts_with("k\t2\t"));

    let (browser, url) = (Browser::start(), job.status()["url"].as_str().unwrap().to_owned());
    assert!(url.contains(":8088/proxy/"));
    browser.open(&url);
    browser.await_text("healthy — 2 of 2 tasks");
    let victim = &job.await_containers(2, &[])[0];
    job.signal(victim, Signal::SIGKILL);
    browser.await_text("ago: it was killed by SIGKILL");
    let link = |selector: &str| {
        hadoop::fetch(browser.evaluate(&format!("document.querySelector('{selector}').href")).as_str().unwrap())
    };
    assert!(link("header a").contains("grete_container_memory_bytes"));
    let logs = link("tr.dim a");
    assert!(logs.contains(&victim.id) && logs.contains("stderr"), "{logs}");
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn logs_are_named_bounded_and_followed_and_samzas_scripts_address_the_job() {
    let mut job = Job::new("probe", 1);
    let logging = "task.log.format=json\ntask.log.level=info,trials=debug\ntask.log.file.mb=1";
    job.sandbox.write("job.properties", logging);
    job.submit("--config-path job.properties");
    let mut follower = job.sandbox.start(&format!("logs {} --container 0 --follow", job.run));
    let container = &job.await_containers(1, &[])[0];
    let folder = std::fs::read_link(format!("/proc/{}/cwd/logs", job.pid(container))).unwrap();
    let size = |name| folder.join(name).metadata().map_or(0, |file| file.len());
    for _ in 0..3 {
        job.probe("log 2");
        until("the log is rotated", || size("stderr") < 1 << 20 && size("stderr.1") > 1 << 20);
    }
    assert!(size("stderr.1") < 4 << 20 && size("stderr.2") == 0);
    let logs = job.grete("logs @ --container 0");
    let line: Value = serde_json::from_str(logs.lines().rfind(|line| line.contains("as ordered")).unwrap()).unwrap();
    assert_eq!([&line["spans"][0]["container"], &line["spans"][1]["task"]], [&container.id[..], "orders/0"]);

    let unpacked = hadoop::client("bash").with("XDG_STATE_HOME", job.sandbox.path(".state").to_str().unwrap());
    output(Command::new("tar").arg("xzf").arg(package("trials")).current_dir(unpacked.path("")), b"");
    assert!(unpacked.run("bin/list-yarn-job.sh").contains(&job.run));
    assert!(unpacked.run(&format!("bin/stat-yarn-job.sh {}", job.run)).contains("healthy"));
    assert!(unpacked.run(&job.line("bin/checkpoint-tool.sh")).contains("orders/0"));
    unpacked.run(&job.line("bin/validate-yarn-job.sh"));
    unpacked.run("bin/kill-yarn-job-by-name.sh absent_1");
    unpacked.fails("bin/kill-yarn-job.sh application_1_0001", 1, &["not found"]);
    unpacked.run(&format!("bin/kill-yarn-job-by-name.sh {}_1", job.name));
    unpacked.fails(&job.line("bin/validate-yarn-job.sh"), 1, &["not healthy"]);
    assert!(follower.wait().success() && follower.said().contains("as ordered"));
}
