//! The job that `docs/guide.md` builds: orders, joined with their payments, and counted by the minute.

use std::time::Duration;

use grete::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Order {
    id: String,
    shop: String,
    /// Milliseconds since 1970.
    time: i64,
}

#[derive(Serialize, Deserialize)]
struct Payment {
    order: String,
    time: i64,
}

const ORDERS: Topic<Unit, Json<Order>> = Topic::new("orders");
const PAYMENTS: Topic<Unit, Json<Payment>> = Topic::new("payments");
const UNPAID: Topic<Windowed<Utf8>, U64> = Topic::new("unpaid");
const MINUTE: Duration = Duration::from_secs(60);

fn unpaid_orders(job: &Job) {
    let orders = job.read(Input::new(ORDERS).event_time(|order| Ok(order.value.time)));
    let payments = job.read(Input::new(PAYMENTS).event_time(|payment| Ok(payment.value.time)));
    orders
        .key_by::<Utf8>(|(), order| &order.id)
        .join("paid", &payments.key_by(|(), payment| payment.order.as_str()), 10 * MINUTE, MINUTE)
        .left::<Option<Utf8>>(|_, order, payment| payment.is_none().then_some(&order.shop))
        .flat_map::<Utf8, Unit>(|_, shop, out| shop.map_or(Ok(()), |shop| out.send(shop, ())))
        .window(Windows::tumbling(MINUTE))
        .count("per-shop")
        .write(UNPAID);
}

fn main() -> std::process::ExitCode {
    grete::main("shop", unpaid_orders)
}

#[test]
fn an_order_without_a_payment_is_counted() {
    let mut job = TestJob::new(unpaid_orders).partitions(3);
    job.send(ORDERS, (), Order { id: "1".into(), shop: "north".into(), time: 1000 });
    job.send(ORDERS, (), Order { id: "2".into(), shop: "north".into(), time: 2000 });
    job.commit();
    job.send(PAYMENTS, (), Payment { order: "1".into(), time: 300_000 });
    job.crash_and_restart();
    job.end();
    job.expect(UNPAID, [((Window { start: 0, end: 60_000 }, "north"), 1)]);
}

#[test]
fn the_guide_shows_this_code() {
    let blocks = Vec::from_iter(include_str!("../docs/guide.md").split("```rust\n").skip(1));
    assert!(!blocks.is_empty());
    for (code, _) in blocks.iter().filter_map(|block| block.split_once("```")) {
        assert!(include_str!("guide.rs").contains(code), "the guide has other code:\n{code}");
    }
}
