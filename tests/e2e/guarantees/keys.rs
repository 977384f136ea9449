//! Joins and folds are right wherever their inputs' producers have put the keys.

use grete_connector::system::At;
use grete_core::Split;

use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{Sandbox, example, sorted, until};
use crate::support::streams::{kafka_log, run};

const JAVA: &str = "-X partitioner=murmur2_random";
const LIBRDKAFKA: &str = "";

struct Trial {
    brokers: Brokers,
    sandbox: Sandbox,
    name: String,
}

impl Trial {
    fn new() -> Self {
        let trial = Self { brokers: Brokers::shared(), sandbox: Sandbox::new(example("trials")), name: unique("keys") };
        for side in ["left", "right"] {
            trial.sandbox.run(&format!("produce {} --partitions 4", trial.url(side)));
        }
        trial
    }

    fn url(&self, topic: &str) -> String {
        format!("kafka://{}/{}-{topic}", self.brokers.bootstrap(), self.name)
    }

    /// Writes a record for each of 20 keys, in which `N` stands for its number.
    fn write(&self, side: &str, options: &str, key: &str) {
        let lines: String =
            (10..30).map(|number| format!("{}|{number}\n", key.replace('N', &number.to_string()))).collect();
        self.brokers.kcat(&format!("-P -t {}-{side} -K | {options}", self.name), lines.as_bytes());
    }

    fn line(&self, job: &str) -> String {
        let right = if job == "join" { format!("--input right={}", self.url("right")) } else { String::new() };
        let (name, left, results) = (&self.name, self.url("left"), self.url("results"));
        format!("run {job} --name {name} --until-caught-up --input left={left} {right} --output {results}")
    }

    fn repartitions(&self) -> usize {
        self.brokers.kcat("-L", b"").matches(&format!("grete.{}.1.repartition.", self.name)).count()
    }

    /// Each key's last count.
    fn counts(&self) -> Vec<String> {
        let results = self.sandbox.run(&format!("consume {}", self.url("results")));
        let last =
            std::collections::BTreeMap::from_iter(sorted(&results).into_iter().filter_map(|it| it.split_once('\t')));
        last.into_values().map(str::to_owned).collect()
    }
}

#[test]
#[ignore = "needs Kafka"]
fn keys_join_whoever_has_placed_and_spelt_them() {
    let (compact, spaced) = (r#"{"id":N}"#, r#"{"id": N}"#);
    for (left, right, repartitions) in [
        ((LIBRDKAFKA, compact), (LIBRDKAFKA, compact), 0),
        ((LIBRDKAFKA, compact), (JAVA, compact), 1),
        ((JAVA, spaced), (JAVA, compact), 1),
        ((LIBRDKAFKA, spaced), (JAVA, spaced), 2),
    ] {
        let trial = Trial::new();
        trial.write("left", left.0, left.1);
        trial.write("right", right.0, right.1);
        trial.sandbox.run(&trial.line("join"));
        let results = trial.sandbox.run(&format!("consume {} --values-only", trial.url("results")));
        assert_eq!(sorted(&results), Vec::from_iter((10..30).map(|number| number.to_string())), "{left:?} {right:?}");
        assert_eq!(trial.repartitions(), repartitions, "{left:?} {right:?}");
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_fold_brings_equal_keys_together_or_stops() {
    let trial = Trial::new();
    trial.write("left", "-p 0", "N");
    trial.write("left", "-p 1", "N");
    trial.sandbox.run(&trial.line("count"));
    assert_eq!(trial.counts(), ["2"; 20]);

    let trial = Trial::new();
    trial.write("left", LIBRDKAFKA, "N");
    trial.sandbox.run(&trial.line("count"));
    assert_eq!(trial.repartitions(), 0);
    trial.write("left", JAVA, "N");
    trial.sandbox.fails(&trial.line("count"), 2, &["not in the partition", "streams.left.partitioner"]);
    assert_eq!(trial.repartitions(), 0, "its state would be lost to a new stage");
}

#[test]
#[ignore = "needs Kafka"]
fn a_rule_is_learnt_from_an_inputs_first_keys_and_kept_when_they_have_expired() {
    let trial = Trial::new();
    trial.sandbox.run(&trial.line("count"));
    trial.write("left", LIBRDKAFKA, "N");
    trial.sandbox.run(&trial.line("count"));
    assert_eq!(trial.counts(), ["1"; 20]);

    let splits = Split::all(&format!("{}-left", trial.name), 4);
    run(async {
        let log = kafka_log(&trial.brokers.bootstrap(), &[]);
        let ends = log.locate(&splits, At::Newest).await?;
        log.trim(&splits.iter().cloned().zip(ends.iter().map(|end| end.offset)).collect()).await
    });
    trial.write("left", JAVA, "N");
    trial.sandbox.fails(&trial.line("count"), 2, &["not in the partition where crc32"]);
    trial.sandbox.run(&format!("{} --config streams.left.partitioner=none", trial.line("count")));
    trial.write("left", LIBRDKAFKA, "N");
    trial.sandbox.run(&trial.line("count"));
    assert_eq!(trial.counts(), ["3"; 20]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_run_that_starts_on_an_empty_input_learns_its_rule_and_goes_on() {
    let trial = Trial::new();
    let mut job = trial.sandbox.start(&trial.line("count").replace("--until-caught-up", ""));
    trial.sandbox.await_healthy(&trial.name);
    for count in ["1", "2"] {
        trial.write("left", LIBRDKAFKA, "N");
        until("all keys are counted", || {
            assert!(!job.has_ended());
            trial.counts() == [count; 20]
        });
    }
    assert_eq!(job.said().matches("Going on from the last commit").count(), 1);
    assert_eq!(trial.repartitions(), 0);

    trial.write("left", JAVA, "N");
    assert_eq!(job.wait().code(), Some(2), "a second rule would split the counts");
}
