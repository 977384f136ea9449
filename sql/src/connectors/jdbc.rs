//! Tables in PostgreSQL.

use super::{Binding, Changes, Connection, Layout, Request};
use crate::problem::{Checked, unsupported};

/// A job waits for its database however long that is away, and chooses how much it fetches.
const IDLE: [&str; 5] =
    ["connection.max-retry-timeout", "driver", "scan.auto-commit", "scan.fetch-size", "sink.max-retries"];

pub fn open(request: &Request) -> Checked<Connection> {
    let options = request.options;
    options.tolerate(&IDLE);
    let url = options.required("url")?;
    if !url.starts_with("jdbc:postgresql://") {
        let remedy = "write jdbc:postgresql://HOST:PORT/DATABASE";
        return Err(unsupported(options.place("url"), "a database other than PostgreSQL", remedy));
    }
    let (database, parameters) = url.split_at(url.find('?').unwrap_or(url.len()));
    let table = String::from_iter(options.required("table-name")?.bytes().map(|byte| format!("%{byte:02X}")));
    let mut binding = Binding { url: format!("{database}/{table}{parameters}"), ..Binding::default() };
    for (option, key) in [("username", "user"), ("password", "password")] {
        binding.system.extend(options.given(option).map(|it| (key.into(), it.property.value.clone(), it.is_secret())));
    }
    let most_rows = options.parsed::<u32>("sink.buffer-flush.max-rows")?.filter(|rows| *rows > 0);
    let wait = options.duration("sink.buffer-flush.interval")?;
    let width = request.columns.len();
    let layout = Layout::of_part(request.rows((0..width).collect(), true), width);
    if request.is_read {
        return Ok(Connection { is_bounded: true, ..Connection::new(Some(binding), layout) });
    }

    binding.stream.extend(most_rows.map(|rows| ("batch.rows", rows.to_string())));
    binding.stream.extend(wait.map(|wait| ("batch.ms", wait.as_millis().to_string())));
    binding.stream.push(("upsert.by", request.names(request.primary_key)));
    if request.primary_key.is_empty() {
        return Ok(Connection::new(Some(binding), layout));
    }
    let layout = Layout { key: Some(request.rows(request.primary_key.to_vec(), true)), has_tombstones: true, ..layout };
    Ok(Connection { changes: Changes::Upserts, ..Connection::new(Some(binding), layout) })
}
