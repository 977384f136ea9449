//! A record that cannot be processed stops the job, or goes where its policy says, and leaves no other trace.

use super::Obey;
use crate::support::kafka::Brokers;
use crate::support::sandbox::until;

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
        assert!(letter.starts_with(start) && letter.contains(cause) && letter.ends_with(&origin), "{letter}");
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
