//! Tables in PostgreSQL.

use std::time::Duration;

use super::{Binding, Changes, Connection, Layout, Request};
use crate::options::Options;
use crate::problem::{Checked, problem, unsupported};

/// A job waits for its database however long that is away, and chooses how much it fetches.
const IDLE: [&str; 6] = [
    "connection.max-retry-timeout",
    "driver",
    "lookup.max-retries",
    "scan.auto-commit",
    "scan.fetch-size",
    "sink.max-retries",
];

/// The size of a cache that is limited only in time.
const USUAL_CACHED_ROWS: usize = 100_000;

/// How the answers to lookups are kept.
#[derive(Clone, Copy, Default)]
pub struct Caching {
    pub most_rows: usize,
    pub after_write: Option<Duration>,
    pub after_access: Option<Duration>,
    pub keeps_missing: bool,
}

fn caching(options: &Options) -> Checked<Caching> {
    let most_rows = options.parsed("lookup.partial-cache.max-rows")?;
    let after_write = options.duration("lookup.partial-cache.expire-after-write")?;
    let after_access = options.duration("lookup.partial-cache.expire-after-access")?;
    let keeps_missing = options.parsed("lookup.partial-cache.cache-missing-key")?.unwrap_or(true);
    // The older options turn the cache on by themselves.
    let older = Caching {
        most_rows: options.parsed::<i64>("lookup.cache.max-rows")?.and_then(|it| it.try_into().ok()).unwrap_or(0),
        after_write: options.duration("lookup.cache.ttl")?.or(Some(Duration::from_secs(10))),
        after_access: None,
        keeps_missing: options.parsed("lookup.cache.caching-missing-key")?.unwrap_or(true),
    };
    if options.choice("lookup.cache", &["NONE", "PARTIAL"])? == "NONE" {
        options.tolerate(&Vec::from_iter(options.under("lookup.partial-cache.").map(|(_, it)| &*it.property.key)));
        return Ok(older);
    } else if most_rows.is_none() && after_write.is_none() && after_access.is_none() {
        let remedy = "set 'lookup.partial-cache.max-rows', '.expire-after-write' or '.expire-after-access'";
        return Err(problem(options.place("lookup.cache"), "this cache has no limit", remedy));
    }
    Ok(Caching { most_rows: most_rows.unwrap_or(USUAL_CACHED_ROWS), after_write, after_access, keeps_missing })
}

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
    let caching = Some(caching(options)?);
    if request.is_read {
        return Ok(Connection {
            is_bounded: true,
            can_look_up: true,
            caching,
            ..Connection::new(Some(binding), layout)
        });
    }

    binding.stream.extend(most_rows.map(|rows| ("batch.rows", rows.to_string())));
    binding.stream.extend(wait.map(|wait| ("batch.ms", wait.as_millis().to_string())));
    binding.stream.push(("json.as.text", "true".into()));
    binding.stream.push(("upsert.by", request.names(request.primary_key)));
    if request.primary_key.is_empty() {
        return Ok(Connection::new(Some(binding), layout));
    }
    let layout = Layout { key: Some(request.rows(request.primary_key.to_vec(), true)), has_tombstones: true, ..layout };
    Ok(Connection { changes: Changes::Upserts, ..Connection::new(Some(binding), layout) })
}
