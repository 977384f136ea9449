//! Event time in running jobs: pauses, wild times, hidden records, and what progress costs.

mod cost;
mod hidden;
mod shop;

use shop::{MINUTE, order, unpaid};

use crate::support::sandbox::{Sandbox, example, sorted, until};

const START: i64 = 1_700_000_040_000;
const ON_EMBEDDED: &str = "--input orders=embedded:orders --input payments=embedded:payments \
                           --output embedded:unpaid --config streams.unpaid.text=true";

/// A payment for no order, which only moves time.
fn tick(time: i64) -> String {
    shop::payment("none", time)
}

#[test]
fn a_backlog_after_a_lull_loses_nothing() {
    for idleness in ["", "--config task.watermark.idle.ms=3000"] {
        let sandbox = Sandbox::new(example("guide"));
        let orders = |minutes: std::ops::Range<i64>| {
            let times = minutes.flat_map(|minute| (0..40).map(move |n| (n, START + minute * MINUTE + n)));
            String::from_iter(times.map(|(n, time)| format!("k{n}|{}", order(&time.to_string(), "s", time))))
        };
        sandbox.feed("produce embedded:orders --partitions 4 --key-separator |", orders(0..1));
        sandbox.feed("produce embedded:payments", tick(START));
        let mut job = sandbox.start(&format!("run {ON_EMBEDDED} {idleness}"));
        let began = std::time::Instant::now();
        until("the lull is longer than the idle time", || began.elapsed().as_millis() > 4000);
        sandbox.feed("produce embedded:payments", tick(START + 500 * MINUTE));
        sandbox.feed("produce embedded:orders --key-separator |", orders(1..100));
        until("the windows close", || sandbox.run("consume embedded:unpaid").lines().count() >= 80);
        job.interrupt();
        let counts = sandbox.run("consume embedded:unpaid");
        assert!(counts.lines().all(|line| line.ends_with("\t40")), "{counts}");
        assert_eq!(sandbox.run("consume embedded:grete.shop.1.dead-letters"), "");
    }
}

#[test]
fn a_file_may_be_in_any_order_and_hold_wild_times() {
    let sandbox = Sandbox::new(example("guide"));
    let times = [START + 90 * MINUTE, START * 1000, START, START + 50 * MINUTE];
    sandbox.write("orders", String::from_iter(times.map(|time| order(&time.to_string(), "s", time))));
    sandbox.write("payments", "");
    let expected = String::from_iter(times.map(|time| unpaid(time, "s", 1) + "\n"));
    assert_eq!(sorted(&sandbox.run("run --input orders=orders --input payments=payments")), sorted(&expected));
}

#[test]
fn a_wild_time_moves_nothing_and_a_run_says_how_many_records_were_late() {
    let sandbox = Sandbox::new(example("guide"));
    let times = [START, START * 1000, START + 1, START + 30 * MINUTE, START + 2];
    sandbox.feed("produce embedded:orders", String::from_iter(times.map(|time| order(&time.to_string(), "s", time))));
    sandbox.feed("produce embedded:payments", tick(START + 30 * MINUTE));
    let said = String::from_utf8(sandbox.output(&format!("run {ON_EMBEDDED} --until-caught-up"), "").stderr).unwrap();
    assert_eq!(sandbox.run("consume embedded:unpaid").trim(), unpaid(START, "s", 2));
    let counts = Vec::from_iter(said.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert!(counts.contains(&vec!["paid-late", "1"]) && counts.contains(&vec!["wild-times", "1"]), "{said}");
    assert!(sandbox.run("consume embedded:grete.shop.1.dead-letters").contains(&(START + 2).to_string()));
}

#[test]
fn a_job_whose_time_has_run_away_stops_and_is_cured_with_its_state() {
    let sandbox = Sandbox::new(example("guide"));
    let line = format!("{ON_EMBEDDED} --until-caught-up");
    sandbox.feed("produce embedded:orders", order("1", "s", START) + &order("2", "s", START * 1000));
    sandbox.feed("produce embedded:payments", tick(START));
    sandbox.run(&format!("run {line} --config task.watermark.allowance.ms=-1"));
    sandbox.feed("produce embedded:orders", order("3", "s", START + 1) + &order("4", "s", START + 30 * MINUTE));
    sandbox.feed("produce embedded:payments", tick(START + 30 * MINUTE));
    sandbox.fails(&format!("run {line}"), 1, &["run ahead of the clock", "--reset-time"]);
    sandbox.run(&format!("checkpoint {ON_EMBEDDED} --reset-time"));
    sandbox.run(&format!("run {line}"));
    assert_eq!(sandbox.run("consume embedded:unpaid").trim(), unpaid(START, "s", 2));
}

#[test]
fn a_run_that_only_catches_up_says_why_no_window_closes() {
    let sandbox = Sandbox::new(example("guide"));
    sandbox.feed("produce embedded:orders", order("1", "s", START) + &order("2", "s", START + 30 * MINUTE));
    sandbox.run("produce embedded:payments");
    let said =
        || String::from_utf8(sandbox.output(&format!("run {ON_EMBEDDED} --until-caught-up"), "").stderr).unwrap();
    assert!(said().contains("embedded:payments, partition 0: empty"));
    assert_eq!(sandbox.run("consume embedded:unpaid"), "");
    sandbox.feed("produce embedded:payments", tick(START + 30 * MINUTE));
    assert!(!said().contains("will wait"));
    assert_eq!(sandbox.run("consume embedded:unpaid").trim(), unpaid(START, "s", 1));
}

#[test]
fn plan_names_the_partitions_that_time_would_wait_for_and_settings_let_it_go_on() {
    let sandbox = Sandbox::new(example("guide"));
    sandbox.feed("produce embedded:orders", order("1", "s", START + MINUTE - 1));
    sandbox.run("produce embedded:payments --partitions 2");
    let plan = sandbox.run(&format!("plan {ON_EMBEDDED}"));
    assert!(
        plan.contains("embedded:payments, partitions 0, 1: empty") && !plan.contains("orders, partition "),
        "{plan}"
    );

    let idle = format!("{ON_EMBEDDED} --config task.watermark.idle.ms=100");
    assert!(!sandbox.run(&format!("plan {idle}")).contains("will wait"));
    // The order's window closes 11 minutes and 2 ms after its end. The clock must bring the last of them.
    sandbox.feed("produce embedded:orders", order("2", "s", START + 12 * MINUTE - 500));
    let mut job = sandbox.start(&format!("run {idle} --config task.watermark.follow.clock=true"));
    until("the window closes", || sandbox.output("consume embedded:unpaid", "").stdout.ends_with(b"\ts\t1\n"));
    job.interrupt();
}
