//! A real broker that is made to behave as hosted clusters and Redpanda are known to.

use std::process::Command;

use super::topic_settings::settings_of;
use crate::support::kafka::{Brokers, output, unique};
use crate::support::proxy::{END_TXN, FETCH, Fate, INIT_PRODUCER_ID, METADATA, PRODUCE, Proxy, WRITE_TXN_MARKERS};
use crate::support::sandbox::{Sandbox, example};

/// Runs a job with state twice, the second time from its changelog.
fn counts_across_a_restart(brokers: &Brokers, servers: &str, name: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new(example("trials"));
    let line = format!("run obey --name {name} --input kafka://{servers}/{name} --until-caught-up");
    for _ in 0..2 {
        sandbox.feed(&format!("produce kafka://{servers}/{name}"), "add a\n");
        sandbox.run(&format!("{line} --output kafka://{servers}/{name}-out"));
        std::fs::remove_dir_all(sandbox.path(".grete/state")).unwrap();
    }
    assert_eq!(brokers.read(&format!("{name}-out"), "%s"), ["a=1", "a=2"]);
    (sandbox, line)
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_policy_gets_milder_settings_or_none() {
    let classes = tempfile::tempdir().unwrap();
    let grid = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/grid");
    let jars = output(Command::new(format!("{grid}/kafka-grid")).arg("classpath"), b"");
    let mut javac = Command::new("javac");
    javac.args(["-Xlint:all,-path", "-Werror", "-proc:none", "-cp", jars.trim(), "-d"]).arg(classes.path());
    output(javac.arg(format!("{grid}/HostedPolicy.java")), b"");
    let policy = ("KAFKA_SETTINGS", "create.topic.policy.class.name=HostedPolicy");
    let brokers = Brokers::start(1, &[policy, ("KAFKA_CLASSPATH", classes.path().to_str().unwrap())]);

    counts_across_a_restart(&brokers, &brokers.bootstrap(), "cloud");
    let settings = settings_of(&brokers, "grete.cloud.1.checkpoint");
    assert_eq!(settings["segment.bytes"], "52428800");
    assert_eq!(settings["segment.ms"], "14400000");
    assert_eq!(settings["delete.retention.ms"], "600000");

    let (sandbox, line) = counts_across_a_restart(&brokers, &brokers.bootstrap(), "serverless");
    let settings = settings_of(&brokers, "grete.serverless.1.changelog.counts");
    assert_eq!(Vec::from_iter(settings.keys()), ["cleanup.policy", "max.message.bytes"]);

    // What the user asks for is never left out.
    let output = format!("--output kafka://{}/other --config streams.answers.segment.ms=5", brokers.bootstrap());
    sandbox.fails(&format!("{line} {output}"), 1, &["topic other", "segment.ms cannot be 5"]);
}

#[test]
#[ignore = "needs Kafka"]
fn the_versions_that_redpanda_speaks_will_do() {
    const LIST_OFFSETS: i16 = 2;
    const OFFSET_COMMIT: i16 = 8;
    const FIND_COORDINATOR: i16 = 10;
    const CREATE_TOPICS: i16 = 19;
    let caps = [
        (PRODUCE, 7),
        (FETCH, 11),
        (LIST_OFFSETS, 4),
        (METADATA, 8),
        (OFFSET_COMMIT, 8),
        (FIND_COORDINATOR, 3),
        (CREATE_TOPICS, 6),
        (INIT_PRODUCER_ID, 3),
        (END_TXN, 3),
        (WRITE_TXN_MARKERS, -1),
    ];
    let brokers = Brokers::shared();
    let proxy = Proxy::new(&brokers.ports).hide_v2().cap_versions(&caps);
    proxy.set_rule(move |api, request| {
        let version = i16::from_be_bytes([request[6], request[7]]);
        assert!(caps.iter().all(|(capped, newest)| api != *capped || version <= *newest), "request {api} in {version}");
        Fate::Pass
    });
    counts_across_a_restart(&brokers, &proxy.bootstrap(), &unique("capped"));
}
