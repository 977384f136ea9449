//! The topics that Grete creates take and keep what a job writes, and its tables stay small.

use std::collections::BTreeMap;
use std::time::Duration;

use grete_connector::Compacted;
use grete_connector::system::Purpose;
use grete_core::now_ms;

use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{GRETE, Sandbox, example, until};
use crate::support::streams::{Owned, create, kafka_log, run, write};

const IN_2001: i64 = 1_000_000_000_000;

/// What is set on the topic itself, as the stock tool shows it.
pub fn settings_of(brokers: &Brokers, topic: &str) -> BTreeMap<String, String> {
    let described = brokers.grid(&format!("configs --describe --topic {topic}"));
    let settings = described.lines().filter_map(|line| line.split_whitespace().next()?.split_once('='));
    settings.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// The job `stamp`, over these times.
fn stamp(brokers: &Brokers, times: &[i64], topic: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new(example("trials"));
    sandbox.write("times", times.iter().map(|time| format!("{time}\n")).collect::<String>());
    (sandbox, format!("run stamp --name {topic} --input times --output kafka://{}/{topic}", brokers.bootstrap()))
}

#[test]
#[ignore = "needs Kafka"]
fn a_new_output_takes_any_time_and_keeps_by_size() {
    let (brokers, topic) = (Brokers::shared(), unique("stamped"));
    let times = [IN_2001, now_ms() + 86_400_000];
    let (sandbox, line) = stamp(&brokers, &times, &topic);
    sandbox.run(&format!("{line} --config streams.stamped.segment.jitter.ms=7 --config streams.stamped.colour=red"));
    assert_eq!(brokers.read(&topic, "%T"), times.map(|time| time.to_string()));
    let settings = settings_of(&brokers, &topic);
    assert_eq!(settings["retention.ms"], "-1");
    assert_eq!(settings["retention.bytes"], (32_i64 << 30).to_string());
    assert_eq!(settings["segment.jitter.ms"], "7");
}

#[test]
#[ignore = "needs Kafka"]
fn a_topic_that_would_drop_the_output_at_once_stops_the_job() {
    let brokers = Brokers::shared();
    let topic = brokers.topic("");
    let (sandbox, line) = stamp(&brokers, &[IN_2001], &topic);
    sandbox.fails(&line, 1, &[&topic, "retention.ms=604800000"]);
    assert!(brokers.read(&topic, "%s").is_empty());

    // Kafka deletes from the start only, so a recent record shelters what follows it.
    brokers.kcat(&format!("-P -t {topic}"), b"recent\n");
    sandbox.run(&line);
    assert_eq!(brokers.read(&topic, "%s"), ["recent".to_owned(), IN_2001.to_string()]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_copy_has_the_retention_of_its_source_and_outlives_the_next_check() {
    let brokers =
        Brokers::start(1, &[("KAFKA_SETTINGS", "log.retention.check.interval.ms=200 log.initial.task.delay.ms=0")]);
    let source = brokers.topic("--config cleanup.policy=compact,delete --config retention.ms=3600000");
    let canary = brokers.topic("");
    let append = |topic: &str, timestamp: i64| {
        run(async {
            let mut writer = kafka_log(&brokers.bootstrap(), &[]).writer().await?;
            let record = Owned { timestamp, ..Owned::keyed(timestamp, timestamp) };
            write(&mut *writer, &grete_core::Split::new(topic, 0), &[record]).await?;
            writer.commit().await
        });
    };
    let url = format!("kafka://{}", brokers.bootstrap());
    let copy = format!("run copy --input {url}/{source} --output {url}/copy --until-caught-up");
    let sandbox = Sandbox::new(GRETE);
    // The copy starts behind the recent record that keeps the source alive.
    append(&source, now_ms());
    sandbox.run(&format!("{copy} --config streams.input.samza.offset.default=upcoming"));
    append(&source, IN_2001);
    sandbox.run(&copy);

    append(&canary, IN_2001);
    until("retention has been checked", || brokers.read(&canary, "%s").is_empty());
    assert_eq!(brokers.read("copy", "%T"), [IN_2001.to_string()]);
    let settings = settings_of(&brokers, "copy");
    assert_eq!(settings["cleanup.policy"], "compact,delete");
    assert_eq!(settings["retention.ms"], "3600000");
}

#[test]
#[ignore = "needs Kafka"]
fn a_table_of_the_first_release_sheds_its_commit_markers() {
    let brokers = Brokers::shared();
    let topic = brokers.topic("--config cleanup.policy=compact --config delete.retention.ms=86400000");
    let stored_bytes = || -> u64 {
        let sizes = brokers.grid(&format!(
            "java org.apache.kafka.tools.LogDirsCommand --bootstrap-server {} --describe --topic-list {topic}",
            brokers.bootstrap()
        ));
        sizes.split_once("\"size\":").unwrap().1.split(',').next().unwrap().parse().unwrap()
    };
    run(async {
        let log = kafka_log(&brokers.bootstrap(), &[]);
        let new = create(&*log, 1, Purpose::Table).await?.remove(0);
        log.create(&[grete_connector::system::StreamSpec {
            name: topic.clone(),
            partitions: 1,
            purpose: Purpose::Table,
        }])
        .await?;
        for settings in [settings_of(&brokers, &topic), settings_of(&brokers, &new.stream)] {
            assert_eq!(settings["delete.retention.ms"], "600000");
            assert_eq!(settings["segment.ms"], "600000");
        }

        let mut table = Compacted::new(log.clone(), &topic);
        let mut writer = log.take(&unique("id"), Duration::from_secs(60)).await?;
        table.write(&mut *writer, "first", Some(b"{}")).await?;
        for _ in 0..200 {
            table.write(&mut *writer, "again", Some(b"{}")).await?;
            writer.commit().await?;
        }
        let before = stored_bytes();
        // Ten minutes pass in a tenth of a second.
        brokers.grid(&format!("configs --alter --topic {topic} --add-config delete.retention.ms=100,segment.ms=100"));
        while stored_bytes() > before / 10 {
            table.write(&mut *writer, "again", Some(b"{}")).await?;
            writer.commit().await?;
        }
        table.catch_up().await?;
        assert_eq!(Vec::from_iter(table.keys("")), ["again", "barrier", "first"]);
        Ok(())
    });
}
