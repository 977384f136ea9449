//! Bad input gets its cause and a remedy, and leaves no application running.

use std::process::Command;

use super::job::Job;
use crate::support::hadoop;
use crate::support::kafka::output;
use crate::support::sandbox::{GRETE, Sandbox, example, free_address};

impl Job {
    #[track_caller]
    pub fn is_refused(&self, options: &str, status: i32, words: &[&str]) {
        self.sandbox.fails(&self.submission(options), status, words);
        assert!(hadoop::unfinished(&format!("{}_1", self.name)).is_empty());
    }
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn wrong_settings_are_refused_before_anything_is_submitted() {
    let job = Job::new("probe", 1);
    job.sandbox.write("text.tar.gz", "no archive");
    let server = hadoop::serve(job.sandbox.path(""));
    for (setting, words) in [
        ("yarn.package.path=absent.tar.gz", &["cannot read the package absent.tar.gz", "grete package"][..]),
        ("yarn.package.path=text.tar.gz", &["cannot read the package text.tar.gz", "grete package"]),
        ("yarn.package.path=hdfs:///absent.tar.gz", &["cannot read the package", "absent.tar.gz", "--package"]),
        (&format!("yarn.package.path={server}/absent.tar.gz"), &["404", "--package"]),
        ("yarn.package.path=job.rar", &["would not unpack", ".tar.gz"]),
        ("cluster-manager.container.memory.mb=100000", &["maximum is 8192", "8192 or less"]),
        ("yarn.am.container.memory.mb=100000", &["yarn.am.container.memory.mb", "8192 or less"]),
        ("task.commit.ms=soon", &["task.commit.ms is \"soon\"", "milliseconds"]),
        ("yarn.pakage.path=x", &["did you mean yarn.package.path?"]),
        ("job.factory.class=mesos", &["no job factory mesos", "yarn"]),
    ] {
        job.is_refused(&format!("--config {setting}"), 2, words);
    }
    job.sandbox.fails(&job.line("submit"), 2, &["no job factory class defined"]);
    job.sandbox.fails(
        &job.line("submit --config job.factory.class=yarn"),
        2,
        &["No YARN package path defined in config."],
    );
    job.sandbox.fails(
        &job.submission("").replace(&job.topic("in"), "absent"),
        2,
        &["absent does not exist", "create it"],
    );
    let broker = free_address();
    job.sandbox.fails(&job.submission("").replace(&job.brokers.bootstrap(), &broker), 1, &[&broker, "help:"]);
    job.sandbox.fails(&job.submission("").replace(&job.url("out"), "embedded:out"), 2, &["cannot reach", "kafka://"]);
    job.is_refused("--config yarn.queue=absent", 1, &["queue", "absent"]);
    job.is_refused("--config yarn.am.container.label=absent", 1, &["YARN did not accept", "label"]);
    job.sandbox.fails("status absent", 1, &["not found"]);
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_cluster_that_is_not_configured_or_not_reachable_is_named() {
    let job = Job::new("probe", 1);
    let sandbox = Sandbox::new(example("trials")).with("HADOOP_CONF_DIR", "conf");
    sandbox.fails(&job.submission(""), 2, &["no yarn-site.xml in conf", "HADOOP_CONF_DIR"]);
    let address = free_address();
    let site =
        format!(r#"<configuration><property name="yarn.resourcemanager.address" value="{address}"/></configuration>"#);
    sandbox.write("conf/yarn-site.xml", site);
    sandbox.fails(&job.submission(""), 1, &["cannot reach the ResourceManager", &address, "yarn-site.xml"]);
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_panic_in_a_task_is_printed_by_the_client() {
    let job = Job::new("obey", 1);
    job.send("add a\npanic a\n");
    job.is_refused("--follow --config yarn.container.retry.count=1", 1, &["failed 2 times", "offset 1", "as ordered"]);
    let status = job.sandbox.status(&job.name);
    assert!(status["state"] == "failed" && status["trouble"].as_str().unwrap().contains("as ordered"), "{status}");
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_binary_that_the_node_cannot_execute_is_named_as_the_cause() {
    let job = Job::new("probe", 1);
    // A real program, marked as one for IBM's mainframes.
    let mut program = std::fs::read("/bin/true").unwrap();
    program[18] = 22;
    job.sandbox.write("foreign", program);
    let mut pack = Command::new(GRETE);
    output(
        pack.args(["package", "--binary", "foreign", "-o", "foreign.tar.gz"]).current_dir(job.sandbox.path("")),
        b"",
    );
    job.is_refused(
        "--package foreign.tar.gz",
        1,
        &["cannot execute the job's binary", "s390x", "grete package --target"],
    );
}

#[test]
fn a_package_says_what_it_needs_and_a_machine_that_lacks_it_says_so() {
    let sandbox = Sandbox::new(GRETE);
    let said = sandbox.output("package --binary /bin/true --output true.tar.gz", "").stderr;
    let needs = format!("{} with glibc 2.", std::env::consts::ARCH);
    assert!(String::from_utf8(said).unwrap().contains(&needs));
    let node = Sandbox::new("bash");
    output(Command::new("tar").arg("xzf").arg(sandbox.path("true.tar.gz")).current_dir(node.path("")), b"");
    node.run("bin/run-am.sh");
    node.write("lib/platform.conf", format!("{} 2.100\n", std::env::consts::ARCH));
    node.fails("bin/run-am.sh", 126, &["needs", "glibc 2.100 or newer", &format!("is {needs}")]);
    sandbox.fails("package --binary /etc/passwd", 2, &["not one for Linux", "--target"]);
}

#[test]
fn the_framework_chooses_the_factory_and_never_falls_back_to_this_machine() {
    let sandbox = Sandbox::new(GRETE).with("HADOOP_CONF_DIR", "conf");
    let framework =
        |name| format!(r#"<configuration><property name="mapreduce.framework.name" value="{name}"/></configuration>"#);
    sandbox.write("text", "word");
    sandbox.write("conf/mapred-site.xml", framework("local"));
    sandbox.run("submit word-count --input text --output counts");
    assert!(sandbox.path("counts/_SUCCESS").exists());
    let line = "submit word-count --input text --output more";
    let reasons = ["Cannot initialize Cluster", "process: does not serve spark", "thread: does not", "yarn: does not"];
    sandbox.fails(&format!("{line} --config mapreduce.framework.name=spark"), 2, &reasons);
    sandbox.write("conf/mapred-site.xml", framework("yarn-tez"));
    sandbox.fails(line, 2, &["YARN"]);
    assert!(!sandbox.path("more").exists());
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_provider_that_cannot_serve_gives_its_reason() {
    let job = Job::new("probe", 1);
    let reasons = ["Cannot initialize Cluster", "thread: does not serve yarn", "yarn: No YARN package path"];
    job.sandbox.fails(&job.line("submit --config mapreduce.framework.name=yarn"), 2, &reasons);
}
