//! Jobs that write rows of serde types, and look rows up.

use std::collections::BTreeMap;
use std::time::Duration;

use grete::postgres::Rows;
use grete::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: u64,
    note: Option<String>,
    price: f64,
    paid: bool,
    state: State,
    at: jiff::Timestamp,
    day: jiff::civil::Date,
    tags: Vec<String>,
    lines: Vec<Line>,
    sizes: BTreeMap<String, i32>,
}

#[derive(Clone, Serialize, Deserialize)]
enum State {
    Open,
    Shipped,
}

#[derive(Clone, Serialize, Deserialize)]
struct Line {
    item: String,
    counts: Option<Vec<i16>>,
}

/// Passes orders on, at their own times.
pub fn orders(job: &Job) {
    let input = Input::new(Topic::<Unit, Json<Order>>::new("input"));
    job.read(input.event_time(|order| Ok(order.value.at.as_millisecond()))).write(Topic::new("output"));
}

/// Gives each number the name that the table at `names.url` has for it.
pub fn names(job: &Job) {
    #[derive(Serialize, Deserialize)]
    struct Named {
        name: String,
    }
    let rows = match Rows::<Named>::of(&job.setting("names.url", String::new()), job.config()) {
        Ok(rows) => rows,
        Err(error) => return job.refuse(error),
    };
    let numbers = job.read(Topic::<Text<String>, Unit>::new("input"));
    let found = numbers.lookup::<Json<Named>, _>("names", Duration::from_secs(60), move |number| rows.get(number));
    found.left::<Utf8>(|_, (), row| row.map_or("nobody", |row| &row.name)).write(Topic::new("output"));
}

/// Counts orders by the hour, those in files together with those that come live.
pub fn history(job: &Job) {
    let read = |id| {
        let input = Input::new(Topic::<Unit, Json<Order>>::new(id));
        job.read(input.event_time(|order| Ok(order.value.at.as_millisecond()))).key_by::<Utf8>(|_, _| "all")
    };
    let hours = read("past").merge(&read("live")).window(Windows::tumbling(Duration::from_secs(3600)));
    hours.count("hours").write(Topic::new("output"));
}
