//! A partition with records that cannot be read yet is not idle: behind an open transaction, or on a frozen leader.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use grete_core::Split;
use nix::sys::signal::Signal;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::START;
use super::shop::{MINUTE, order, payment, unpaid};
use crate::support::health::SHORT_MEMORY;
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{Sandbox, example, signal, until};
use crate::support::streams::{PATIENCE, kafka_log, run, seed, write_texts};

const IDLE: Duration = Duration::from_millis(300);

/// Random orders, most of which are paid, and the plain count of those that are not.
struct Shop {
    random: SmallRng,
    unpaid: BTreeMap<(i64, String), usize>,
}

impl Shop {
    /// The orders and payments of one minute. Bursts are so far apart that each closes the windows of the one before.
    fn burst(&mut self, number: i64) -> (String, String) {
        let (start, mut orders, mut payments) = (START + number * 20 * MINUTE, String::new(), String::new());
        for id in (0..30).map(|n| format!("{number}-{n}")) {
            let shop = format!("s{}", self.random.random_range(0..3));
            orders += &order(&id, &shop, start + self.random.random_range(0..MINUTE));
            match self.random.random_bool(0.7) {
                true => payments += &payment(&id, start + self.random.random_range(0..MINUTE)),
                false => *self.unpaid.entry((start, shop)).or_default() += 1,
            }
        }
        (orders + &order("wild", "far", start * 1000), payments)
    }
}

/// Gives a job that mistakes hidden records for none the time to do so.
fn outlast_idleness() {
    let began = Instant::now();
    until("the idle time has passed many times", || began.elapsed() > 8 * IDLE);
}

#[test]
#[ignore = "needs Kafka"]
fn time_waits_for_an_open_transaction_and_a_frozen_leader_although_idleness_is_asked_for() {
    let mut shop = Shop { random: SmallRng::seed_from_u64(seed()), unpaid: BTreeMap::new() };
    let (sandbox, name) = (Sandbox::new(example("guide")), unique("shop"));
    let (main, other) = (Brokers::shared(), Brokers::start(1, &[]));
    let orders_url = format!("kafka://{}/{name}-orders", main.bootstrap());
    let payments_url = format!("kafka://{}/{name}-payments", other.bootstrap());
    // The last partition of each stays empty.
    let partitions = shop.random.random_range(3..6);
    sandbox.run(&format!("produce {orders_url} --partitions {partitions}"));
    sandbox.run(&format!("produce {payments_url} --partitions 2"));
    let send_orders =
        |partition, lines: &str| main.kcat(&format!("-P -t {name}-orders -p {partition}"), lines.as_bytes());
    let send_payments = |lines: &str| other.kcat(&format!("-P -t {name}-payments -p 0"), lines.as_bytes());
    let mut job = sandbox.start(&format!(
        "run --name {name} --input orders={orders_url} --input payments={payments_url} \
         --output kafka://{}/{name}-unpaid --config streams.unpaid.text=true --config task.watermark.idle.ms={} \
         --config {SHORT_MEMORY} --config job.intermediate.stream.partitions={} \
         --config cluster-manager.container.cpu.cores={}",
        main.bootstrap(),
        IDLE.as_millis(),
        shop.random.random_range(1..5),
        shop.random.random_range(1..4),
    ));
    let results = || main.read(&format!("{name}-unpaid"), "%k\\t%s");
    let send_burst = |shop: &mut Shop, number| {
        let (orders, payments) = shop.burst(number);
        send_orders(1, &orders);
        send_payments(&payments);
    };
    (0..2).for_each(|number| send_burst(&mut shop, number));
    until("the job runs", || sandbox.status(&name)["state"] == "running");
    until("a window closes", || !results().is_empty());

    run(async {
        let (orders, payments) = shop.burst(2);
        let mut upstream = kafka_log(&main.bootstrap(), &[]).take(&name, PATIENCE).await?;
        write_texts(&mut *upstream, &Split::new(format!("{name}-orders"), 0), orders.lines()).await?;
        upstream.flush().await?;
        send_payments(&payments);
        (3..5).for_each(|number| send_burst(&mut shop, number));
        outlast_idleness();
        sandbox.await_diagnosis(&name, "hanging-transaction");
        upstream.commit().await
    });
    sandbox.await_healthy(&name);

    // The fetch that is under way takes the first payment, and the others stay with the leader.
    let (orders, payments) = shop.burst(5);
    let leader = other.grid("pid").trim().parse().unwrap();
    signal(job.child.id(), Signal::SIGSTOP);
    send_payments(&payment("none", START + 100 * MINUTE));
    send_payments(&payments);
    signal(leader, Signal::SIGSTOP);
    signal(job.child.id(), Signal::SIGCONT);
    send_orders(0, &(orders + &order("last", "s0", START + 200 * MINUTE)));
    outlast_idleness();
    sandbox.await_unhealthy(&name);
    signal(leader, Signal::SIGCONT);
    sandbox.await_healthy(&name);

    let mut expected = Vec::from_iter(shop.unpaid.iter().map(|((time, shop), count)| unpaid(*time, shop, *count)));
    until("the last window closes", || {
        results().iter().any(|line| line.starts_with(&(START + 100 * MINUTE).to_string()))
    });
    job.interrupt();
    let mut found = results();
    [&mut found, &mut expected].into_iter().for_each(|lines| lines.sort());
    assert_eq!(found, expected);
    assert_eq!(main.read(&format!("grete.{name}.1.dead-letters"), "%s"), [""; 0]);
}
