//! Streaming SQL in Flink's dialect.
//!
//! A script is parsed (`syntax`), bound into plans (`bind`, `plan`), and built into a job's stages (`build`) from the
//! operators of `grete-operators`. The client puts it into the job's config with all that it has looked up, and each
//! container builds the same job from there.
//!
//! Job authors import the `grete` crate instead.

mod bind;
mod build;
mod connectors;
mod data;
mod expr;
mod fingerprint;
mod formats;
mod functions;
mod infer;
mod json;
mod need;
mod options;
mod plan;
mod problem;
mod quoting;
mod result;
mod script;
mod settings;
mod syntax;

use std::sync::{Arc, Mutex};

use grete_core::config::Origin;
use grete_core::settings::{JOB_EDITION, READ_UNTIL, ReadUntil, STREAM_SYSTEM};
use grete_core::{Config, Error, Result, setting};
use grete_task::{Definition, Job};

use crate::bind::catalog::{Catalog, reference_key};
use crate::connectors::Binding;
use crate::problem::{Checked, Problem};
use crate::script::Script;
use crate::syntax::token::{Kind, tokenize};
pub use data::{Type, Value};
pub use functions::Function;
pub use result::{ResultRow, ResultTable};

/// The name of the job that runs a script.
pub const JOB: &str = "sql";

setting! {
    /// The script's text.
    SCRIPT: String = ["sql.script.text"];
    /// What errors call it.
    SCRIPT_NAME: String = ["sql.script.name"], default "script";
    /// How many of its first bytes are earlier statements of a shell, which errors do not count.
    EARLIER_BYTES: usize = ["sql.script.earlier.bytes"], default "0";
    /// Whether a SELECT's result is for a program to show.
    pub ENCODES_RESULT: bool = ["sql.result.encoded"], default "false";
    /// Whether what is printed goes straight to each container's own output.
    pub PRINTS_IN_PLACE: bool = ["sql.print.in.containers"], default "false";
}

/// What the client learns of a script.
pub struct Prepared {
    /// Whether it has anything to run.
    pub has_job: bool,
    /// Whether all that it reads ends.
    pub is_bounded: bool,
    /// Stands for all that it computes, and changes with that.
    pub fingerprint: u64,
    /// The URLs of the tables that it writes.
    pub outputs: Vec<String>,
    /// What DESCRIBE, EXPLAIN and SHOW have said.
    pub answers: Vec<String>,
    /// Its options and settings that have no effect.
    pub idle: Vec<String>,
    /// The names of its tables and views, and of their columns.
    pub names: Vec<String>,
    /// An empty table for its SELECT's result.
    pub result: Option<ResultTable>,
}

/// Puts a script into a config. `earlier` goes before it. References such as `${env:NAME}` become values of their
/// own, which the caller must replace before it [prepares](prepare) the script.
pub fn insert_script(config: &mut Config, name: &str, earlier: &str, text: &str) -> Config {
    let whole = format!("{earlier}{text}");
    let texts = tokenize(&whole)
        .0
        .into_iter()
        .filter_map(|token| if let Kind::Text(text) = token.kind { Some(text) } else { None });
    let references = texts.filter_map(|text| Some((reference_key(&text)?, text))).collect();
    config.set(&SCRIPT_NAME, name);
    config.set(&EARLIER_BYTES, earlier.len());
    config.set(&SCRIPT, &whole);
    note_origin(config, &SCRIPT.key(), true);
    references
}

/// Checks the config's script, infers its tables, and adds the settings that it stands for. Those that are set win.
pub fn prepare(config: &mut Config, functions: &[Function]) -> Result<Prepared> {
    let script = compile(config, functions)?;
    let Script { catalog, inserts, result, answers, .. } = &script;
    let given = std::mem::replace(config, catalog.config.take());
    let mut own = catalog.settings.config.clone();
    for (key, value) in catalog.settings.config.iter().filter(|(key, _)| given.text(key).is_none()) {
        config.insert(key, value);
        note_origin(config, key, own.origins().get(key).is_some_and(|origin| origin.is_secret));
    }
    let extents = Vec::from_iter(connections(&script));
    if extents.iter().any(|extent| extent.stops_at_end) {
        if !extents.iter().all(|extent| extent.is_bounded || extent.stops_at_end) {
            return Err(Error::config(
                "'scan.bounded.mode' for only some of the tables that never end is not supported",
            )
            .remedy("set it for all"));
        }
        config.set(&READ_UNTIL, ReadUntil::Bounded);
    }
    let is_bounded = is_bounded(&script, config)?;
    if let Some(at) = result.as_ref().and_then(|shape| shape.unsorted_at).filter(|_| !is_bounded) {
        return Err(located(script::unsorted(at), config));
    }
    let parts =
        inserts.iter().map(|it| format!("{} {:x} {}", it.sink.id, it.plan.id, it.plan.describe(&it.plan.columns())));
    let prepared = Prepared {
        has_job: !inserts.is_empty(),
        is_bounded,
        fingerprint: fingerprint::fingerprint(String::from_iter(parts)),
        outputs: inserts
            .iter()
            .filter_map(|it| Some(it.sink.connection.binding.clone()?.url))
            .filter(|url| url != "-")
            .collect(),
        answers: answers.clone(),
        idle: catalog.idle.take().into_iter().chain(catalog.settings.idle.clone()).collect(),
        names: catalog.names(),
        result: result.clone().map(|shape| ResultTable::new(shape, catalog.settings.zone.clone())),
    };
    if prepared.has_job {
        if is_bounded && config.optional(&JOB_EDITION)?.is_none() {
            config.set(&JOB_EDITION, format!("{:016x}", prepared.fingerprint));
        }
        bindings(config, functions)?.into_iter().try_for_each(|(id, binding)| bind(config, &given, &id, binding))?;
    }
    Ok(prepared)
}

/// Declares the job of the config's script.
pub fn declare(job: &Job, functions: &[Function]) {
    if let Err(error) = declare_stages(job, functions) {
        job.refuse(error);
    }
}

fn declare_stages(job: &Job, functions: &[Function]) -> Result<Vec<(String, Binding)>> {
    let config = job.config();
    let script = compile(config, functions)?;
    let is_bounded = is_bounded(&script, config)?;
    build::build(job, script.inserts, is_bounded, config.get(&PRINTS_IN_PLACE)?)
        .map_err(|problem| located(problem, config))
}

/// Only building the job tells which streams it has.
fn bindings(config: &Config, functions: &[Function]) -> Result<Vec<(String, Binding)>> {
    let outcome = Arc::new(Mutex::new(Ok(Vec::new())));
    let (kept, functions) = (outcome.clone(), functions.to_vec());
    let graph = Definition::new(JOB, move |job| {
        kept.lock().into_iter().for_each(|mut kept| *kept = declare_stages(job, &functions))
    })
    .graph(config);
    let bindings = outcome.lock().map_or(Ok(Vec::new()), |outcome| outcome.clone())?;
    graph.map(|_| bindings)
}

fn compile(config: &Config, functions: &[Function]) -> Result<Script> {
    let text = config.get(&SCRIPT)?;
    let catalog = Catalog::new(functions, config);
    let mut script = Script {
        catalog,
        is_encoded: config.get(&ENCODES_RESULT)?,
        inserts: Vec::new(),
        result: None,
        answers: Vec::new(),
    };
    let ran: Checked<()> = syntax::parse(&text)
        .and_then(|statements| statements.into_iter().try_for_each(|statement| script.run(statement)));
    ran.map(|()| script).map_err(|problem| located(problem, config))
}

fn located(problem: Problem, config: &Config) -> Error {
    let text = config.get(&SCRIPT).unwrap_or_default();
    problem.after(config.get(&EARLIER_BYTES).unwrap_or(0), &config.get(&SCRIPT_NAME).unwrap_or_default(), &text)
}

fn connections(script: &Script) -> impl Iterator<Item = &connectors::Connection> {
    script.inserts.iter().flat_map(|insert| insert.plan.sources()).map(|source| &source.connection)
}

fn is_bounded(script: &Script, config: &Config) -> Result<bool> {
    Ok(config.get(&READ_UNTIL)? == ReadUntil::Bounded || connections(script).all(|it| it.is_bounded))
}

/// `given` is the config before the script added to it.
fn bind(config: &mut Config, given: &Config, id: &str, binding: Binding) -> Result<()> {
    if given.optional(&STREAM_SYSTEM.of(id))?.is_some() {
        return Ok(());
    }
    let stream = grete_connector::locate(config, &binding.url).map_err(|error| error.context(format!("table {id}")))?;
    config.bind(id, &stream);
    let of_system = binding
        .system
        .into_iter()
        .map(|(key, value, is_secret)| (format!("systems.{}.{key}", stream.system), value, is_secret));
    let of_stream = binding.stream.into_iter().map(|(key, value)| (format!("streams.{id}.{key}"), value, false));
    for (key, value, is_secret) in of_system.chain(of_stream).filter(|(key, ..)| given.text(key).is_none()) {
        if config.text(&key).is_some_and(|known| known != value) {
            return Err(Error::config(format!("table {id} and another want different values for {key}"))
                .remedy("give tables in one system the same options"));
        }
        config.insert(&key, value);
        note_origin(config, &key, is_secret);
    }
    Ok(())
}

fn note_origin(config: &mut Config, key: &str, is_secret: bool) {
    config.origins().insert(key.into(), Origin { place: "the script".into(), is_secret });
}

/// A name like the given one that can be a stream's or a job's.
pub fn identifier(name: &str) -> String {
    let plain = name.chars().map(|letter| if letter.is_ascii_alphanumeric() || letter == '_' { letter } else { '-' });
    Some(String::from_iter(plain.take(50))).filter(|name| !name.is_empty()).unwrap_or("table".into())
}

/// The names of all functions, in order.
pub fn function_names(custom: &[Function]) -> Vec<String> {
    let is_word = |name: &&str| {
        name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') && !["NEGATE", "POSITIVE"].contains(name)
    };
    let built_in = functions::names()
        .chain(functions::aggregates::names())
        .filter(is_word)
        .filter(|name| !["AND", "OR", "NOT"].contains(name));
    Vec::from_iter(std::collections::BTreeSet::from_iter(
        built_in.map(String::from).chain(custom.iter().map(|it| it.name.clone())),
    ))
}

/// The words of the language, for completion.
pub fn keywords() -> impl Iterator<Item = &'static str> {
    syntax::RESERVED.into_iter().chain([
        "CREATE",
        "DESCRIBE",
        "DESCRIPTOR",
        "EXPLAIN",
        "INSERT",
        "INTERVAL",
        "INTO",
        "PARTITION",
        "VIEW",
        "WATERMARK",
        "WITH",
    ])
}

/// Cuts text into whole statements, and gives what follows the last. A statement set is one statement.
pub fn split_statements(text: &str) -> (Vec<&str>, &str) {
    let (tokens, unreadable) = tokenize(text);
    let is_word = |at: usize, word: &str| matches!(tokens.get(at).map(|it| &it.kind), Some(Kind::Word(found)) if found.eq_ignore_ascii_case(word));
    let mut statements = Vec::new();
    let mut start = 0;
    let mut first = 0;
    for (at, token) in tokens.iter().enumerate().filter(|(_, token)| token.kind == Kind::Symbol(";")) {
        let closes_set = at >= 2 && is_word(at - 1, "END") && tokens[at - 2].kind == Kind::Symbol(";");
        if !is_word(first + 1, "STATEMENT") || closes_set {
            statements.push(&text[start..token.end]);
            start = token.end;
            first = at + 1;
        }
    }
    (statements, if first + 1 == tokens.len() && unreadable.is_none() { "" } else { &text[start..] })
}

/// Whether text has a password or the like in an option.
pub fn has_secret(text: &str) -> bool {
    quoting::without_secrets(text) != text
}
