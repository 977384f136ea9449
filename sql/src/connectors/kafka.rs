//! Topics, in Kafka or in the embedded log.

use super::{Binding, Changes, Connection, Layout, Metadata, Request};
use crate::options::Options;
use crate::problem::{Checked, problem, suggestion};

/// Output is exactly once whatever these say, and a job's offsets are in its checkpoint.
const IDLE: [&str; 9] = [
    "properties.group.id",
    "properties.transaction.timeout.ms",
    "scan.topic-partition-discovery.interval",
    "sink.buffer-flush.interval",
    "sink.buffer-flush.max-rows",
    "sink.delivery-guarantee",
    "sink.semantic",
    "sink.transaction-naming-strategy",
    "sink.transactional-id-prefix",
];
const SERVERS: &str = "properties.bootstrap.servers";
const RESET: &str = "properties.auto.offset.reset";

pub fn open(request: &Request) -> Checked<Connection> {
    let options = request.options;
    let is_upsert = request.connector.starts_with("upsert-");
    options.tolerate(&IDLE);
    let topic = topic(request)?;
    let mut binding = Binding { url: format!("embedded:{topic}"), ..Binding::default() };
    if request.connector.ends_with("kafka") {
        binding.url = format!("kafka://{}/{topic}", options.required(SERVERS)?.replace(';', ",").replace(' ', ""));
        let is_passed = |key: &str| ![SERVERS, RESET].contains(&key) && !IDLE.contains(&key);
        let passed = options.under("properties.").filter(|(_, given)| is_passed(&given.property.key));
        binding.system.extend(
            passed.map(|(key, given)| (format!("producer.{key}"), given.property.value.clone(), given.is_secret())),
        );
    }
    let mut layout = layout(request, is_upsert)?;
    if !is_upsert {
        start(options, &mut binding, &mut layout)?;
        // Rows without a key stay in their task's partition, which spreads them as well.
        options.choice(
            "sink.partitioner",
            if layout.key.is_some() { &["default"] } else { &["default", "fixed", "round-robin"] },
        )?;
    }
    for (key, _) in request.metadata {
        let in_value = key.strip_prefix("value.").and_then(|key| layout.value.format.metadata(key));
        layout.metadata.push(match (&**key, in_value) {
            ("timestamp", _) => Metadata::Timestamp,
            ("headers", _) => Metadata::Headers,
            ("topic", _) if request.is_read && !topic.starts_with('^') => Metadata::Text(topic.clone()),
            (_, Some(path)) if request.is_read => Metadata::InValue(path),
            _ => break,
        });
    }
    let stops_at_end = options.choice("scan.bounded.mode", &["unbounded", "latest-offset"])? != "unbounded";
    let connection = Connection::new(Some(binding), layout);
    Ok(Connection {
        changes: if is_upsert { Changes::Upserts } else { connection.changes },
        stops_at_end,
        ..connection
    })
}

/// A name, or a pattern.
fn topic(request: &Request) -> Checked<String> {
    let options = request.options;
    let topic = match options.text("topic-pattern") {
        Some(pattern) => format!("^({pattern})$"),
        None => match options.required("topic")? {
            names if names.contains(';') => format!("^({})$", fancy_regex::escape(names).replace(';', "|")),
            name => name.into(),
        },
    };
    if topic.starts_with('^') && !request.is_read {
        return Err(problem(options.at, "a table of several topics cannot be written", "name one topic"));
    }
    Ok(topic)
}

fn start(options: &Options, binding: &mut Binding, layout: &mut Layout) -> Checked<()> {
    let reset = options.choice(RESET, &["earliest", "latest", "none"])?;
    let mode =
        options.choice("scan.startup.mode", &["group-offsets", "earliest-offset", "latest-offset", "timestamp"])?;
    if mode == "latest-offset" || mode == "group-offsets" && reset == "latest" {
        binding.stream.push(("samza.offset.default", "upcoming".into()));
    } else if mode == "timestamp" {
        options.required("scan.startup.timestamp-millis")?;
        layout.since = options.parsed("scan.startup.timestamp-millis")?.unwrap_or_default();
    }
    Ok(())
}

fn layout(request: &Request, is_upsert: bool) -> Checked<Layout> {
    let Request { options, columns, .. } = request;
    let mut key_columns = request.primary_key.to_vec();
    if is_upsert && key_columns.is_empty() {
        return Err(problem(
            options.at,
            format!("a table of {} needs a key", request.connector),
            "add PRIMARY KEY (…) NOT ENFORCED",
        ));
    } else if !is_upsert {
        let place = |name: &str| {
            let unknown = || {
                problem(
                    options.place("key.fields"),
                    format!("the table has no column {name}"),
                    suggestion(name, columns.iter().map(|it| &*it.0)),
                )
            };
            columns.iter().position(|(known, _)| known == name).ok_or_else(unknown)
        };
        let names = if options.text("key.format").is_some() { Some(options.required("key.fields")?) } else { None };
        key_columns = names
            .into_iter()
            .flat_map(|names| names.split(';'))
            .map(|name| place(name.trim()))
            .collect::<Checked<_>>()?;
    }
    let has_all = options.choice("value.fields-include", &["ALL", "EXCEPT_KEY"])? == "ALL";
    let value_columns = (0..columns.len()).filter(|at| has_all || !key_columns.contains(at)).collect();
    let value = request.part(
        if is_upsert || options.text("format").is_none() { "value.format" } else { "format" },
        value_columns,
        "",
    )?;
    let prefix = options.text("key.fields-prefix").unwrap_or_default();
    let key = (!key_columns.is_empty()).then(|| request.part("key.format", key_columns, prefix)).transpose()?;
    if key.iter().chain(Some(&value).filter(|_| is_upsert)).any(|part| part.format.has_changes()) {
        return Err(problem(
            options.at,
            "a key, or the value of an upsert, cannot be in a format of changes",
            "use json, csv or raw",
        ));
    }
    Ok(Layout { key, has_tombstones: is_upsert, ..Layout::of_part(value, columns.len()) })
}
