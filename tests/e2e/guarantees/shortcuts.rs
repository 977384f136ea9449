//! Records that go straight to a task on the same worker give the results that they give through the log.

use super::tally::{Written, good, input_line};
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{Sandbox, example};

const RECORDS_PER_RUN: u64 = 20_000;

/// The sum of a topic's end offsets, as librdkafka finds them. Trimming does not lower it.
fn logged(brokers: &Brokers, topic: &str, partitions: u32) -> u64 {
    let end = |partition| {
        let answer = brokers.kcat(&format!("-Q -t {topic}:{partition}:-1"), b"");
        answer.split_whitespace().last().unwrap().parse::<u64>().unwrap()
    };
    (0..partitions).map(end).sum()
}

#[test]
#[ignore = "needs Kafka"]
fn a_job_keeps_its_order_and_state_as_shortcuts_come_and_go() {
    let (brokers, sandbox, name) = (Brokers::shared(), Sandbox::new(example("trials")), unique("tally"));
    let url = format!("kafka://{}/{name}", brokers.bootstrap());
    let mut fed = 0;
    // Gives the share of the run's records that went through the log.
    let mut run = |options: &str| {
        let lines = String::from_iter((fed..fed + RECORDS_PER_RUN).map(input_line));
        sandbox.feed(&format!("produce {url} --key-separator | --partitions 4"), lines);
        let ends = || logged(&brokers, &format!("grete.{name}.1.repartition.by-key"), 4);
        let before = if fed == 0 { 0 } else { ends() };
        fed += RECORDS_PER_RUN;
        sandbox.run(&format!(
            "run tally --name {name} --input {url} --output {url}-out --until-caught-up \
             --config streams.numbers.on.error=dead-letter --config task.commit.ms=5000 {options}"
        ));
        (ends() - before) as f64 / good(RECORDS_PER_RUN) as f64
    };
    let shares = ["", "--config task.shortcuts=false", "--containers 2", ""].map(&mut run);
    let [first, off, two_workers, again] = shares;
    assert!(first < 0.1 && off >= 1.0 && (0.3..1.0).contains(&two_workers) && again < 0.1, "{shares:?}");

    let read = |topic: String, format| brokers.read(&topic, format).iter().map(|line| line.replace('|', " ")).collect();
    let written = Written {
        tallies: read(format!("{name}-out"), "%k|%s"),
        dead_letters: read(format!("grete.{name}.1.dead-letters"), "%s"),
        totals: read(format!("grete.{name}.1.changelog.totals"), "%k|%s"),
    };
    assert_eq!(written.check(fed), Ok(()));
}

#[test]
fn what_does_not_fit_a_shortcut_follows_through_the_log_in_order() {
    let sandbox = Sandbox::new(example("trials"));
    let counts = [3, 12_000, 5];
    sandbox.feed("produce embedded:counts --partitions 1", String::from_iter(counts.map(|count| format!("{count}\n"))));
    sandbox.run(
        "run fan-through --input embedded:counts --output embedded:lines --until-caught-up \
         --config cluster-manager.container.memory.mb=128",
    );
    let lines = sandbox.run("consume embedded:lines");
    assert!(lines.lines().map(|line| line.parse::<u32>().unwrap()).eq(counts.into_iter().flat_map(|count| 0..count)));
}
