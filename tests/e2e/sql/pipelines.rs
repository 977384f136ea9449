//! A change-data pipeline from Kafka to Kafka, judged by kcat and a plain model.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::hadoop;
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{GRETE, Sandbox, until};
use crate::support::streams::seed;

struct Shop {
    kafka: Brokers,
    /// Of orders, customers and revenue.
    topics: [String; 3],
    /// The orders and the customers, by id.
    tables: [BTreeMap<u32, Value>; 2],
    random: StdRng,
}

impl Shop {
    fn new(grete: &Sandbox) -> Self {
        let kafka = Brokers::shared();
        let topics = [3, 2, 2].map(|partitions| kafka.topic(&format!("--partitions {partitions}")));
        let with =
            |topic: &str| format!("'topic' = '{topic}', 'properties.bootstrap.servers' = '{}'", kafka.bootstrap());
        let script = format!(
            "CREATE TABLE orders (id INT, customer INT, amount BIGINT) WITH ('connector' = 'kafka', 'format' = 'debezium-json', {});
             CREATE TABLE customers (id INT, country STRING) WITH ('connector' = 'kafka', 'format' = 'debezium-json', {});
             CREATE TABLE revenue (country STRING PRIMARY KEY NOT ENFORCED, total BIGINT, largest BIGINT) WITH ('connector' = 'upsert-kafka',
               'key.format' = 'raw', 'value.format' = 'csv', 'value.fields-include' = 'EXCEPT_KEY', {});
             INSERT INTO revenue SELECT c.country, SUM(o.amount), MAX(o.amount)
             FROM orders o JOIN customers c ON o.customer = c.id GROUP BY c.country;",
            with(&topics[0]),
            with(&topics[1]),
            with(&topics[2])
        );
        grete.write("revenue.sql", script);
        Self { kafka, topics, tables: Default::default(), random: StdRng::seed_from_u64(seed()) }
    }

    fn change(&mut self) {
        for (table, changes, ids) in [(0, 2000, 500), (1, 40, 30)] {
            let mut lines = String::new();
            for _ in 0..changes {
                let random = &mut self.random;
                let id = random.random_range(0..ids);
                let before = self.tables[table].remove(&id);
                let country = format!("c{}", random.random_range(0..12));
                let row = json!({"id": id, "customer": random.random_range(0..30), "amount": random.random_range(1..9999), "country": country});
                let after = (before.is_none() || random.random_ratio(3, 4)).then_some(row);
                let op = if before.is_none() { "c" } else { after.as_ref().map_or("d", |_| "u") };
                lines += &format!("{id}|{}\n", json!({"before": before, "after": after, "op": op}));
                self.tables[table].extend(after.map(|row| (id, row)));
            }
            self.kafka.kcat(&format!("-P -K | -t {}", self.topics[table]), lines.as_bytes());
        }
    }

    fn is_right(&self) -> bool {
        let mut expected = BTreeMap::<String, Vec<u64>>::new();
        for order in self.tables[0].values() {
            if let Some(customer) = self.tables[1].get(&(order["customer"].as_u64().unwrap() as u32)) {
                expected
                    .entry(customer["country"].as_str().unwrap().into())
                    .or_default()
                    .push(order["amount"].as_u64().unwrap());
            }
        }
        let expected = expected
            .iter()
            .map(|(country, all)| (&**country, format!("{},{}", all.iter().sum::<u64>(), all.iter().max().unwrap())));
        let records = self.kafka.read(&self.topics[2], "%k|%s");
        let found = BTreeMap::from_iter(records.iter().filter_map(|record| record.split_once('|')));
        found
            .into_iter()
            .filter(|(_, row)| row.contains(','))
            .map(|(country, row)| (country, row.to_owned()))
            .eq(expected)
    }
}

#[test]
#[ignore = "needs Kafka"]
fn revenue_by_country_is_right_under_updates_deletes_and_kills() {
    let grete = Sandbox::new(GRETE).with("GRETE_LOG", "info");
    let mut shop = Shop::new(&grete);
    let run = "run revenue.sql --containers 2 --config task.commit.ms=20";
    for _ in 0..4 {
        shop.change();
        let mut job = grete.start(run);
        until("a task runs", || job.said().contains("is restored") || job.has_ended());
        std::thread::sleep(std::time::Duration::from_millis(shop.random.random_range(0..600)));
        assert!(!job.has_ended());
    }
    grete.run(&format!("{run} --until-caught-up"));
    assert!(shop.is_right());
    shop.change();
    grete.run(&format!("{run} --until-caught-up --config job.intermediate.stream.partitions=5"));
    assert!(shop.is_right());
    let url = format!("kafka://{}/{}", shop.kafka.bootstrap(), shop.topics[1]);
    assert_eq!(super::sql(&grete, "--bounded", &format!("SELECT COUNT(op) AS n FROM '{url}'")), "n\n200\n");
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_script_needs_no_package_on_yarn() {
    let grete = hadoop::client(GRETE);
    let mut shop = Shop::new(&grete);
    let name = unique("revenue");
    shop.change();
    grete.run(&format!("submit revenue.sql --name {name} --containers 2 --config yarn.container.memory.mb=512"));
    until("the revenue is right", || shop.is_right());
    assert!(grete.run(&format!("status {name} --json")).contains("join-orders-customers-"));
    shop.change();
    until("it follows the changes", || shop.is_right());
    grete.run(&format!("stop {name}"));
}
