//! A record that cannot be processed stops the job, or goes where its policy says, and leaves no other trace.

use super::Obey;
use crate::support::kafka::Brokers;
use crate::support::sandbox::{GRETE, Sandbox, example, until};

const MIXED: &[u8] = b"add a\nfail a\nadd \xff\npanic a\nadd a\n";

#[test]
fn by_default_it_stops_the_job_and_is_named() {
    for (order, cause) in [(&b"fail a"[..], "cannot fail"), (b"add \xff", "cannot decode"), (b"panic a", "as ordered")]
    {
        let job = Obey::embedded();
        job.order([b"add a\n", order, b"\nadd a\n"].concat());
        let place = format!("task orders/0, stream {}-orders, partition 0, offset 1", job.name);
        job.fails("run", 1, &[&place, cause, "streams.orders.on.error"]);
        job.catch_up("--config streams.orders.on.error=skip");
        assert_eq!(job.answers(), "a=1 a=2");
    }
}

#[test]
fn skipped_records_are_counted() {
    let job = Obey::embedded();
    job.order(MIXED);
    let _running = job.sandbox.start(&job.line("run --config streams.orders.on.error=skip"));
    until("three are counted", || job.sandbox.status(&job.name)["total"]["records_skipped"] == 3);
    until("the others are answered", || job.answers() == "a=1 a=2");
}

#[test]
#[ignore = "needs Kafka"]
fn dead_letters_keep_their_bytes_and_say_why() {
    let job = Obey::kafka();
    job.order(MIXED);
    job.catch_up("--config streams.orders.on.error=dead-letter");
    assert_eq!(job.answers(), "a=1 a=2");
    let letters = Brokers::shared().read(&format!("grete.{}.1.dead-letters", job.name), "%S|%s|%h");
    let expected = [("6|fail a|", "cannot fail"), ("5|add \u{fffd}|", "cannot decode"), ("7|panic a|", "as ordered")];
    assert_eq!(letters.len(), expected.len());
    for ((offset, letter), (start, cause)) in (1..).zip(&letters).zip(expected) {
        let origin = format!("grete.stream={}-orders,grete.partition=0,grete.offset={offset}", job.name);
        assert!(letter.starts_with(start) && letter.contains(cause) && letter.contains(&origin), "{letter}");
    }
}

#[test]
fn one_that_aborts_the_process_is_found_within_the_retries() {
    let job = Obey::embedded();
    job.order("add a\n".repeat(5000) + "abort a\nadd a\n");
    job.fails("run --config job.factory.class=process", 1, &["SIGABRT", "partition 0, offset 5000"]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_callback_that_outlasts_its_transaction_names_the_setting() {
    let job = Obey::kafka();
    // A full batch of answers opens the transaction before the slow callback begins.
    job.order(format!("add {}\n", "k".repeat(900)).repeat(600) + "sleep a 7000\n");
    let options =
        "--config task.transaction.timeout.ms=3000 --config task.commit.ms=1500 --config task.callback.timeout.ms=-1";
    job.fails(&format!("run {options}"), 1, &["offset 600", "twice outlasted", "task.transaction.timeout.ms"]);
}

#[test]
fn a_callback_that_never_returns_is_named() {
    let job = Obey::embedded();
    job.order("add a\nsleep a 600000\n");
    let options = "--config task.transaction.timeout.ms=1000 --config cluster-manager.container.retry.count=0";
    job.fails(&format!("run {options}"), 1, &["offset 1", "has not returned", "task.transaction.timeout.ms"]);
}

#[test]
fn code_that_exits_with_status_0_fails_the_job() {
    let job = Obey::embedded();
    job.order("exit\n");
    let line = job.line("run --config job.factory.class=process --config cluster-manager.container.retry.count=1");
    job.sandbox.fails(&line.replace(" obey ", " depend "), 1, &["status 0", "partition 0, offset 0"]);
}

#[test]
fn a_service_that_is_away_pauses_the_job_and_costs_no_record() {
    let job = Obey::embedded();
    job.sandbox.write("there", "first");
    job.order("there\naway\nthere\n");
    let line = job.line("run --config streams.orders.on.error=skip --config cluster-manager.container.retry.count=0");
    let mut running = job.sandbox.start(&line.replace(" obey ", " depend "));
    let trouble = || job.sandbox.status(&job.name)["trouble"].to_string();
    until("status explains the pause", || {
        trouble().contains("waiting for a service") && running.said().contains("again in 1.6s")
    });
    job.sandbox.await_diagnosis(&job.name, "service-away");
    assert_eq!(job.answers(), "first", "what comes before it is committed");
    job.sandbox.write("ready", "second");
    std::fs::rename(job.sandbox.path("ready"), job.sandbox.path("away")).unwrap();
    until("it goes on", || job.answers() == "first second first" && !trouble().contains("service"));
    job.sandbox.await_healthy(&job.name);
    running.interrupt();
}

#[test]
#[ignore = "needs Kafka"]
fn a_record_that_the_topic_would_refuse_follows_the_policy() {
    let brokers = Brokers::shared();
    let url = |topic: &str| format!("kafka://{}/{topic}", brokers.bootstrap());
    let (input, output) =
        (brokers.topic("--config max.message.bytes=5000000"), brokers.topic("--config cleanup.policy=compact"));
    let noise = String::from_iter((0..2_000_000).map(|_| rand::random_range('!'..='z')));
    let lines = format!("no key\nsqueezed|{}\nnoisy|{noise}\nplain|text\n", "x".repeat(2_000_000));
    brokers.kcat(&format!("-P -t {input} -K | -X message.max.bytes=5000000 -X batch.num.messages=1"), lines.as_bytes());
    let sandbox = Sandbox::new(GRETE);
    let copy = format!("run copy --name {output} --until-caught-up --input {} --output {}", url(&input), url(&output));
    sandbox.fails(&copy, 1, &["offset 0", "without a key", "streams.input.on.error"]);
    sandbox.run(&format!("{copy} --config streams.input.on.error=dead-letter"));
    assert_eq!(brokers.read(&output, "%k:%S"), ["squeezed:2000000", "plain:4"]);
    assert_eq!(brokers.read(&format!("grete.{output}.1.dead-letters"), "%S"), ["6", "2000000"]);

    let (sandbox, output) =
        (Sandbox::new(example("trials")), brokers.topic("--config message.timestamp.after.max.ms=60000"));
    let now = grete_core::now_ms();
    sandbox.write("times", format!("{now}\n{}\n{now}\n", now + 7_200_000));
    let stamp = format!("run stamp --name {output} --input times --output {}", url(&output));
    sandbox.fails(&stamp, 1, &["offset 1", "message.timestamp"]);
    sandbox.run(&format!("{stamp} --config streams.times.on.error=skip"));
    assert_eq!(brokers.read(&output, "%T"), [now.to_string(), now.to_string()]);
}
