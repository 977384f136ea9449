//! The examples of the manual, with their results.

mod operators;
mod tasks;

use std::time::Duration;

use grete::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    shop: String,
    item: String,
    cents: i64,
}

// Orders by customer, and each customer's country.
const ORDERS: Topic<Utf8, Json<Order>> = Topic::new("orders");
const CUSTOMERS: Topic<Utf8, Option<Utf8>> = Topic::new("customers");
const MINUTE: Duration = Duration::from_secs(60);

fn order(shop: &str, item: &str, cents: i64) -> Order {
    Order { shop: shop.into(), item: item.into(), cents }
}

/// A job whose input ends after three orders, at 0, 10 and 70 seconds.
fn after_three_orders(declare: impl Fn(&Job) + Send + Sync + 'static) -> TestJob {
    let mut job = TestJob::new(declare).partitions(2).bounded();
    job.send_at(0, ORDERS, "ada", order("north", "tea", 300));
    job.send_at(10_000, ORDERS, "bob", order("north", "tea", 500));
    job.send_at(70_000, ORDERS, "ada", order("south", "pot", 2000));
    job.end();
    job
}

#[test]
fn every_example_in_these_pages_is_tested_code() {
    let squeezed = |code: &str| String::from_iter(code.split_whitespace());
    let tested = squeezed(concat!(
        include_str!("manual.rs"),
        include_str!("manual/operators.rs"),
        include_str!("manual/tasks.rs"),
        include_str!("../../examples/cookbook.rs"),
        include_str!("../../examples/guide.rs"),
    ));
    for page in ["batch", "changes", "from-kafka-streams", "guarantees", "operators", "task-api", "time"] {
        let text = std::fs::read_to_string(format!("{}/docs/{page}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let blocks = Vec::from_iter(text.split("```rust").skip(1).filter_map(|block| block.split_once("```")));
        assert!(!blocks.is_empty(), "{page} has no example");
        for (code, _) in blocks {
            assert!(tested.contains(&squeezed(code)), "{page} has code that no test has:{code}");
        }
    }
}
