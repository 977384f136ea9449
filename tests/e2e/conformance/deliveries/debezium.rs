//! The example `debezium`, on YARN.

use super::database::{Database, PASSWORD};
use super::lake::duckdb;
use crate::support::hadoop::{self, package};
use crate::support::hdfs::HdfsFolder;
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::example;

#[test]
#[ignore = "needs YARN, HDFS, Kafka, PostgreSQL and DuckDB"]
fn changes_reach_a_table_and_parquet_on_hdfs_although_a_container_is_killed() {
    let sandbox = hadoop::client(example("debezium")).with("PGPASSWORD", PASSWORD);
    let database = Database::start();
    let hdfs = HdfsFolder::new();
    let brokers = Brokers::shared();
    let name = unique("customers");
    database.own("CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL, email text)");

    let change = |id: u32, op: &str, version: u32| {
        let row = format!(r#"{{"id":{id},"name":"v{version}","email":null}}"#);
        let rows = if op == "d" {
            format!(r#""before":{row},"after":null"#)
        } else {
            format!(r#""before":null,"after":{row}"#)
        };
        let tombstone = if op == "d" { format!("{{\"id\":{id}}}|\n") } else { String::new() };
        format!(
            "{{\"id\":{id}}}|{{{rows},\"source\":{{\"db\":\"shop\"}},\"op\":\"{op}\",\"ts_ms\":1700000000000}}\n{tombstone}"
        )
    };
    let created = (0..10_000).map(|id| change(id, "c", 1));
    let updated = (0..10_000).map(|id| change(id, "u", 2));
    let deleted = (0..10_000).step_by(4).map(|id| change(id, "d", 2));
    let input = format!("kafka://{}/{name}", brokers.bootstrap());
    sandbox.feed(&format!("produce {input} --partitions 2"), "");
    brokers.kcat(&format!("-P -Z -K| -t {name}"), String::from_iter(created.chain(updated).chain(deleted)).as_bytes());

    let line = format!(
        "submit --follow --until-caught-up --name {name} --input {input} --package {} --containers 2 \
         --output copy=postgresql://grete@{}/shop/customers --output history={} \
         --config streams.history.time.folders=year=%Y --config yarn.container.memory.mb=512",
        package("debezium").display(),
        database.address(),
        hdfs.url("history.parquet"),
    );
    hadoop::submit_and_kill_a_container(&sandbox, &line, &name);

    assert_eq!(database.sql("SELECT name, count(*), min(id % 4) FROM customers GROUP BY 1"), "v2|7500|1");
    hadoop::grid(&format!("hdfs dfs -get {}/history.parquet {}", hdfs.path, sandbox.path("history").display()));
    let versions = "SELECT op, count(*), count(DISTINCT id), max(customer.name), epoch_ms(max(changed)) \
                    FROM 'history/year=*/*.parquet' GROUP BY 1 ORDER BY 1";
    assert_eq!(
        duckdb(&sandbox, versions),
        "c|10000|10000|v1|1700000000000\nd|2500|2500|NULL|1700000000000\nu|10000|10000|v2|1700000000000"
    );
    assert_eq!(sandbox.run(&format!("consume {}", hdfs.url("history.parquet"))).lines().count(), 22_500);
}
