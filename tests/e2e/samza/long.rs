//! Takes over from Samza 1.8 itself, and writes for it.

use std::collections::BTreeMap;
use std::process::Command;

use super::take_over::properties;
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{GRETE, Running, Sandbox, example, until};

const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/bench/peers/peer");
const KEYS: usize = 500;

fn take_over(versions: &str) {
    let (brokers, name, sandbox) = (Brokers::shared(), unique("samza"), Sandbox::new(example("trials")));
    let (input, checkpoints) = (format!("{name}-in"), format!("__samza_checkpoint_ver_1_for_{name}_1"));
    for topic in [&input, &name] {
        brokers.grid(&format!("topics --create --topic {topic} --partitions 12"));
    }
    let round: String = (0..KEYS).map(|key| format!("k{key}|x\n")).collect();
    let feed = |rounds| {
        brokers.kcat(&format!("-P -K| -X partitioner=murmur2_random -t {input}"), round.repeat(rounds).as_bytes())
    };
    let written = || brokers.read(&name, "%o").len();

    assert!(Command::new(PEER).args(["build", "samza"]).status().unwrap().success());
    let mut samza = Command::new(PEER);
    samza.args(["samza", "count", "at-least-once", &brokers.bootstrap(), &input, &name]).arg(sandbox.path("samza"));
    // It logs each change at once, so that its changelog runs ahead of its checkpoint.
    let settings = [
        "task.commit.ms=8000",
        "stores.counts.write.batch.size=0",
        "stores.counts.object.cache.size=0",
        &format!("task.checkpoint.write.versions={versions}"),
        &format!("task.checkpoint.read.versions={versions}"),
    ];
    samza.env("PEER_JAVA_OPTS", settings.map(|setting| format!("-Dpeer.{setting}")).join(" "));
    feed(20);
    let samza = Running::new(samza);
    until("Samza has counted", || written() == 20 * KEYS);
    let before = brokers.read(&checkpoints, "%o").len();
    until("Samza has committed", || brokers.read(&checkpoints, "%o").len() >= before + 12);
    feed(10);
    until("Samza has counted on", || written() == 30 * KEYS);
    drop(samza);
    feed(10);

    let samzas = || [&checkpoints, &format!("{name}-changelog")].map(|topic| brokers.read(topic, "%o").len());
    let left = samzas();
    sandbox.write("job.properties", properties(&brokers, &name));
    sandbox.run("run successor --config-path job.properties --until-caught-up --from-samza");
    let counts = brokers.kcat(&format!("-C -e -t {name}-on -s value=>q -f %k=%s\\n"), b"");
    let last: BTreeMap<_, _> = counts.lines().filter_map(|line| line.split_once('=')).collect();
    assert!(last.len() == KEYS && last.values().all(|count| *count == "40"), "{last:?}");
    assert!(counts.lines().count() <= 20 * KEYS, "it started afresh");
    assert_eq!(samzas(), left);
}

#[test]
#[ignore = "needs Kafka and Maven"]
fn every_count_is_right_after_taking_over_from_either_checkpoint_version() {
    ["1", "2"].into_iter().for_each(take_over);
}

/// Samza reads a bootstrap input up to its last offset before all others, and a commit's marker never reaches it.
#[test]
#[ignore = "needs Kafka and Maven"]
fn samza_bootstraps_from_an_output_at_once_only_if_it_has_no_markers() {
    assert!(Command::new(PEER).args(["build", "samza"]).status().unwrap().success());
    let brokers = Brokers::shared();
    for guarantee in ["at-least-once", "exactly-once"] {
        let name = unique("downstream");
        let grete = Sandbox::new(GRETE);
        let [rows, table, events] = ["rows", "table", "events"].map(|topic| format!("{name}-{topic}"));
        let url = |topic: &str| format!("kafka://{}/{topic}", brokers.bootstrap());
        grete.feed(&format!("produce {}", url(&rows)), "row\n");
        grete.feed(&format!("produce {}", url(&events)), "event\n");
        grete.run(&format!("produce {}", url(&name)));
        grete.run(&format!(
            "run copy --name {name} --input {} --output {} --until-caught-up --config processing.guarantee={guarantee}",
            url(&rows),
            url(&table)
        ));

        let mut samza = Command::new(PEER);
        samza.args(["samza", "copy", "at-least-once", &brokers.bootstrap(), &events, &name]).arg(grete.path("samza"));
        let inputs = format!("-Dpeer.task.inputs=kafka.{table},kafka.{events}");
        samza.env(
            "PEER_JAVA_OPTS",
            format!("{inputs} -Dpeer.systems.kafka.streams.{table}.samza.bootstrap=true -Dpeer.task.commit.ms=200"),
        );
        let _samza = Running::new(samza);
        let mut expected = vec!["row"];
        if guarantee == "exactly-once" {
            until("Samza has read the table", || !brokers.read(&name, "%s").is_empty());
            let commits = || brokers.read(&format!("__samza_checkpoint_ver_1_for_{name}_1"), "%o").len();
            let before = commits();
            until("Samza has had time for the event", || commits() > before + 10);
            brokers.kcat(&format!("-P -t {table}"), b"next row\n");
            expected.push("next row");
        }
        expected.push("event");
        until("Samza has gone on", || brokers.read(&name, "%s").iter().any(|value| value == "event"));
        assert_eq!(brokers.read(&name, "%s"), expected);
    }
}
