//! What a job does about its topics on Kafka.

use super::Obey;
use super::tally::input_line;
use crate::support::kafka::Brokers;
use crate::support::proxy::{END_TXN, Fate, INIT_PRODUCER_ID, Proxy};
use crate::support::sandbox::until;
use crate::support::streams::{Owned, PATIENCE, kafka_log, run, write};

#[test]
#[ignore = "needs Kafka"]
fn plan_refuses_a_changelog_that_would_lose_state() {
    for (options, problem) in
        [("--partitions 2 --config cleanup.policy=compact", "has 2 partitions"), ("", "cleanup.policy=delete")]
    {
        let job = Obey::kafka();
        job.order("add a\n");
        Brokers::shared().grid(&format!("topics --create --topic grete.{}.1.changelog.counts {options}", job.name));
        job.fails("plan", 2, &["changelog.counts", problem]);
    }
}

#[test]
#[ignore = "needs Kafka"]
fn repartition_topics_are_purged_and_lag_tools_see_the_job() {
    let (job, brokers) = (Obey::kafka(), Brokers::shared());
    let (numbers, name) = (job.url("numbers"), &job.name);
    job.sandbox.feed(&format!("produce {numbers} --key-separator |"), (0..500).map(input_line).collect::<String>());
    let _running =
        job.sandbox.start(&format!("run tally --name {name} --input {numbers} --output {}", job.url("tallies")));
    until("all is written", || {
        job.sandbox.output(&format!("consume {}", job.url("tallies")), "").stdout.split(|byte| *byte == b'\n').count()
            > 500
    });
    until("it is purged", || brokers.read(&format!("grete.{name}.1.repartition.by-key"), "%o").is_empty());
    let row = [&format!("{name}_1"), &format!("{name}-numbers"), "0", "500", "500", "0"];
    until("the group has no lag", || {
        brokers
            .grid(&format!("groups --describe --group {name}_1"))
            .lines()
            .any(|line| line.split_whitespace().take(6).eq(row))
    });
}

#[test]
#[ignore = "needs Kafka"]
fn an_input_that_was_made_anew_stops_the_job_until_it_is_rewound() {
    let job = Obey::kafka();
    job.order("add a\n");
    job.catch_up("");
    Brokers::shared().grid(&format!("topics --delete --topic {}-orders", job.name));
    until("it is gone", || job.sandbox.output(&format!("consume {}", job.url("orders")), "").status.code() == Some(2));
    job.order("add a\nadd b\n");
    job.fails("run", 1, &["created anew", "grete checkpoint"]);
    job.sandbox.run(&job.line("checkpoint --to oldest --keep-state"));
    job.catch_up("");
    assert_eq!(job.answers(), "a=1 a=2 b=1");
}

#[test]
#[ignore = "needs Kafka"]
fn at_least_once_takes_no_transactional_id() {
    let brokers = Brokers::shared();
    let proxy = Proxy::new(&brokers.ports);
    proxy.set_rule(|api, request| {
        // The first is in the client's id.
        let names_id = api == INIT_PRODUCER_ID && request.windows(6).filter(|window| window == b"grete.").count() > 1;
        if names_id || api == END_TXN { Fate::Lose } else { Fate::Pass }
    });
    let job = Obey::new(format!("kafka://{}/", proxy.bootstrap()));
    for answers in ["a=1", "a=1 a=2"] {
        job.order("add a\n");
        assert!(
            job.sandbox
                .start(&job.line("run --until-caught-up --config processing.guarantee=at-least-once"))
                .wait()
                .success()
        );
        assert_eq!(job.answers(), answers);
        std::fs::remove_dir_all(job.sandbox.path(".grete/state")).unwrap();
    }
}

#[test]
#[ignore = "needs Kafka"]
fn plan_names_the_client_settings_that_mean_nothing() {
    let job = Obey::kafka();
    job.order("add a\n");
    let output = job.sandbox.output(
        &job.line("plan --config systems.kafka.producer.linger.ms=5 --config systems.kafka.producer.client.id=a"),
        "",
    );
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(said.contains("producer.linger.ms") && !said.contains("client.id"), "{said}");
}

#[test]
#[ignore = "needs Kafka"]
fn under_a_quota_a_job_commits_and_says_why_it_is_slow() {
    let (job, brokers) = (Obey::kafka(), Brokers::shared());
    job.order(format!("add {}\n", "k".repeat(1000)).repeat(20_000));
    let client = format!("grete.{}.1", job.name);
    brokers.grid(&format!(
        "configs --alter --entity-type clients --entity-name {client} --add-config producer_byte_rate=200000"
    ));
    let running = job.sandbox.start(&job.line("run"));
    until("status names the quota", || job.sandbox.status(&job.name)["trouble"].to_string().contains(&client));
    job.sandbox.await_diagnosis(&job.name, "throttled");
    // A broker lets about 2 MB pass before it throttles.
    until("it commits all the same", || brokers.read(&format!("{}-answers", job.name), "%o").len() > 4000);
    assert!(!running.said().contains("going back"), "a transaction timed out");
    brokers.grid(&format!(
        "configs --alter --entity-type clients --entity-name {client} --delete-config producer_byte_rate"
    ));
    job.sandbox.await_healthy(&job.name);
}

#[test]
#[ignore = "needs Kafka"]
fn a_changelog_that_has_lost_its_start_stops_the_job() {
    let (job, brokers) = (Obey::kafka(), Brokers::shared());
    job.order("add a\n");
    job.catch_up("");
    let changelog = format!("grete.{}.1.changelog.counts", job.name);
    brokers.grid(&format!("configs --alter --topic {changelog} --add-config cleanup.policy=delete"));
    let before = [(grete_core::Split::new(changelog.as_str(), 0), 1)].into();
    run(async { kafka_log(&brokers.bootstrap(), &[]).trim(&before).await });
    brokers.grid(&format!("configs --alter --topic {changelog} --add-config cleanup.policy=compact"));
    std::fs::remove_dir_all(job.sandbox.path(".grete/state")).unwrap();
    job.fails("run", 1, &["store counts", "lost its records before offset 1"]);
}

#[test]
#[ignore = "needs Kafka"]
fn an_open_transaction_on_the_checkpoint_topic_or_an_input_is_named() {
    let job = Obey::kafka();
    job.order("add a\n");
    job.catch_up("");
    let checkpoints = grete_core::Split::new(format!("grete.{}.1.checkpoint", job.name), 0);
    run(async {
        let mut stranger = kafka_log(&Brokers::shared().bootstrap(), &[]).take(&job.name, PATIENCE).await?;
        write(&mut *stranger, &checkpoints, &[Owned::keyed("stranger", "{}")]).await?;
        stranger.flush().await?;
        job.order("add a\n");
        let running = job.sandbox.start(&job.line("run"));
        let named = format!("an open transaction has hidden {checkpoints}");
        until("the client names it", || running.said().contains(&named));
        stranger.commit().await?;
        until("it goes on", || job.answers() == "a=1 a=2");

        let orders = grete_core::Split::new(format!("{}-orders", job.name), 0);
        write(&mut *stranger, &orders, &[Owned::text("add a")]).await?;
        stranger.flush().await?;
        job.sandbox.await_diagnosis(&job.name, "hanging-transaction");
        assert!(job.sandbox.status(&job.name)["trouble"].to_string().contains(&format!("has hidden {orders}")));
        job.sandbox.await_healthy(&job.name);
        Ok(())
    });
}
