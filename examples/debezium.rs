//! Takes Debezium's changes of a table of customers to a copy in PostgreSQL, and to their history in Parquet.
//!
//! ```sh
//! psql -c 'CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL, email text)'
//! debezium submit --input kafka://broker:9092/shop.public.customers \
//!     --output copy=postgresql://grete@db/reports/customers \
//!     --output history=hdfs:///lake/customers.parquet --config streams.history.time.folders=day=%Y-%m-%d
//! ```
//!
//! It reads the JSON that Kafka Connect writes with `schemas.enable=false`.

use grete::prelude::*;
use serde::{Deserialize, Serialize};

const CHANGES: Topic<Option<Raw>, Option<Json<Change>>> = Topic::new("changes");
const COPY: Topic<Option<Raw>, Option<Json<Customer>>> = Topic::new("copy");
const HISTORY: Topic<Option<Raw>, Json<Version>> = Topic::new("history");

#[derive(Clone, Serialize, Deserialize)]
struct Customer {
    id: i64,
    name: String,
    email: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Change {
    op: Operation,
    ts_ms: i64,
    /// Of a deleted row, the database may tell no more than its key.
    before: Option<Key>,
    after: Option<Customer>,
}

/// A truncation is none of these, and so is a bad record.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Operation {
    #[serde(rename = "r")]
    Snapshot,
    #[serde(rename = "c")]
    Create,
    #[serde(rename = "u")]
    Update,
    #[serde(rename = "d")]
    Delete,
}

#[derive(Serialize, Deserialize)]
struct Key {
    id: i64,
}

#[derive(Serialize, Deserialize)]
struct Version {
    id: i64,
    op: Operation,
    changed: jiff::Timestamp,
    customer: Option<Customer>,
}

fn debezium(job: &Job) {
    let stage = job.stage();
    let copy = stage.output(COPY);
    let history = stage.output(HISTORY);
    stage.on_record(CHANGES, move |record, cx| {
        // A null value only repeats the deletion before it, for Kafka's compaction.
        let Some(Change { op, ts_ms, before, after }) = record.value else { return Ok(()) };
        let id = after.as_ref().map(|customer| customer.id).or(before.map(|key| key.id));
        let id = id.ok_or_else(|| Error::permanent("the change names no customer"))?;
        let changed = jiff::Timestamp::from_millisecond(ts_ms)?;
        // The key is a JSON object with the primary key, which is what a deletion needs.
        cx.out.send(copy, record.key, after.clone())?;
        cx.out.send(history, record.key, Version { id, op, changed, customer: after })
    });
}

fn main() -> std::process::ExitCode {
    grete::main("debezium", debezium)
}
