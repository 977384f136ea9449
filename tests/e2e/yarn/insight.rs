//! The page, the logs and Samza's scripts, on a cluster.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::job::Job;
use crate::support::browser::Browser;
use crate::support::hadoop::{self, package};
use crate::support::kafka::output;
use crate::support::sandbox::{example, signal, until};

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
    job.await_healthy();
    let link = |selector: &str| {
        hadoop::fetch(browser.evaluate(&format!("document.querySelector('{selector}').href")).as_str().unwrap())
    };
    assert!(link("header a").contains("grete_container_memory_bytes"));
    let logs = link("tr.dim a");
    assert!(logs.contains(&victim.id) && logs.contains("stderr"), "{logs}");
}

#[test]
#[ignore = "needs YARN, HDFS, Kafka and Chromium"]
fn the_page_follows_a_failover_and_shows_a_failure_whose_words_only_the_owner_can_read() {
    let mut job = Job::new("obey", 1);
    job.submit("");
    hadoop::await_known_to_run("rm1", &job.await_containers(1, &[])[0].id);
    let (browser, url) = (Browser::start(), job.status()["url"].as_str().unwrap().to_owned());
    browser.open(&url);
    browser.await_verdict("healthy");
    signal(job.master_pid(), Signal::SIGSTOP);
    browser.await_verdict("unknown");
    job.sandbox.await_diagnosis(&job.run, "am-unreachable");
    job.kill_master();
    browser.await_text("as attempt 2, and adopted 1 containers");
    browser.await_verdict("healthy");
    job.await_healthy();

    job.send("add a\nunmentionable a\n");
    assert!(browser.await_verdict("failed").contains("partition 0, offset 1"));
    let status = job.await_status("it has failed", |status| status["state"] == "failed");
    assert!(status["trouble"].as_str().unwrap().contains("cannot unmentionable"), "{status}");
    assert!(status["records"]["records_in"].is_u64(), "{status}");
    until("YARN is done with it", || hadoop::rest(&format!("apps/{}", job.run))["app"]["state"] == "FINISHED");
    browser.await_verdict("failed");
    let for_all = [
        hadoop::fetch(&url),
        hadoop::rest(&format!("apps/{}", job.run)).to_string(),
        hadoop::client(example("trials")).run(&format!("status {}", job.run)),
    ];
    for text in for_all {
        assert!(text.contains("partition 0, offset 1") && !text.contains("unmentionable"), "{text}");
    }
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_crash_leaves_the_records_place_in_the_diagnostics_and_its_words_only_in_the_log() {
    let mut job = Job::new("obey", 1);
    job.submit("--config yarn.container.retry.count=2");
    job.send("add a\nabort unmentionable\n");
    let status = job.await_status("it has failed", |status| status["state"] == "failed");
    let trouble = status["trouble"].as_str().unwrap();
    // The AM knows of a crash only what the NodeManager has put into the container's diagnostics.
    assert!(trouble.contains("SIGABRT") && trouble.contains("partition 0, offset 1"), "{trouble}");
    assert!(!trouble.contains("unmentionable"), "{trouble}");
    assert!(job.grete("logs @ --container 0").contains("aborting at unmentionable"));
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_colleague_neither_stops_a_job_by_its_name_nor_sees_a_page_that_is_not_for_them() {
    let mut job = Job::new("probe", 1);
    job.submit("--config yarn.job.view.acl=ann");
    let colleague = hadoop::client(example("trials")).with("HADOOP_USER_NAME", "colleague");
    for command in ["stop", "kill"] {
        colleague.fails(&format!("{command} {}", job.name), 1, &["belongs to", &job.run]);
    }
    assert_eq!(colleague.status(&job.name)["state"], "running");

    let code = |arguments: &[&str]| {
        let mut curl = Command::new("curl");
        output(curl.args(["-sL", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}"]).args(arguments), b"")
    };
    let proxied = job.sandbox.await_healthy(&job.run)["url"].as_str().unwrap().to_owned();
    for (user, expected) in [("ann", "200"), (&job.user(), "200"), ("colleague", "403")] {
        for page in ["", "metrics"] {
            assert_eq!(code(&[&format!("{proxied}{page}?user.name={user}")]), expected, "{user}");
        }
    }
    let direct =
        format!("http://{}/", hadoop::rest(&format!("apps/{}", job.run))["app"]["amRPCAddress"].as_str().unwrap());
    assert_eq!(code(&[&direct]), "403");
    assert_eq!(code(&[&direct, "--cookie", "proxy-user=ann", "--interface", "127.0.0.3"]), "403");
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
        until("the log is rotated", || size("syslog") < 1 << 20 && size("syslog.1") > 1 << 20);
    }
    assert!(size("syslog.1") < 4 << 20 && size("syslog.2") == 0);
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
