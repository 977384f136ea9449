//! Runs each query that Flink has answered, and compares the final tables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use grete::prelude::*;
use grete::sql::{Function, Value};
use grete::{Config, Result};

use crate::random::{self, Dice};

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql").join(name)
}

pub fn read(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

pub fn suite(name: &str) -> Vec<String> {
    read(&format!("suite/{name}.sql")).lines().filter(|line| !line.starts_with("--")).map(String::from).collect()
}

/// A final table, or `None` where the query is refused or fails.
#[derive(Debug, PartialEq)]
pub struct Answer {
    pub columns: String,
    pub rows: Vec<String>,
}

/// Flink's types without what Grete does not keep: lengths, and whether a column can be null.
fn plain_types(columns: &str) -> String {
    let mut text = [" NOT NULL", " *ROWTIME*"].iter().fold(columns.to_owned(), |text, mark| text.replace(mark, ""));
    for (name, plain) in [("VARCHAR(", "STRING"), ("CHAR(", "STRING"), ("VARBINARY(", "BYTES"), ("BINARY(", "BYTES")] {
        while let Some(start) = text.find(name) {
            text.replace_range(start..=start + text[start..].find(')').unwrap(), plain);
        }
    }
    text
}

/// What `flink/ask` has printed, by query.
pub fn answers(printed: &str) -> BTreeMap<String, Option<Answer>> {
    let answer = |block: &str| {
        let mut lines = block.lines();
        let query = lines.next().unwrap().to_owned();
        let columns = lines.next().unwrap().strip_prefix(": ").map(plain_types);
        let mut rows = Vec::from_iter(lines.map(String::from));
        rows.sort();
        (query, columns.map(|columns| Answer { columns, rows }))
    };
    format!("\n{printed}").split("\n> ").skip(1).map(answer).collect()
}

/// The rows that are left after some printed changes.
pub fn settle<'a>(changes: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut counts = BTreeMap::<_, i64>::new();
    for change in changes {
        *counts.entry(format!("+I{}", &change[2..])).or_default() += if change.starts_with('+') { 1 } else { -1 };
    }
    let copies =
        |(row, count): (String, i64)| vec![row; count.try_into().expect("a row was taken back that was never given")];
    counts.into_iter().flat_map(copies).collect()
}

/// A change's key, so that those to one row stay in order.
pub fn key_of(line: &str) -> &str {
    line.split_once("\"id\":")
        .filter(|_| line.contains("\"op\""))
        .map_or(line, |(_, rest)| rest.split(',').next().unwrap())
}

/// Feeds the tables to one or three partitions each, a few records at a time, with commits and crashes in between.
fn ask_grete(query: &str, seed: u64) -> Result<Answer> {
    let functions = [Function::new("count_char(STRING, STRING) BIGINT", |args, give| {
        give(Value::Int(args[0].text().matches(args[1].text()).count() as i64));
        Ok(())
    })];
    let mut config = Config::default();
    grete_sql::insert_script(&mut config, "query", &read("tables.sql"), query);
    let mut bound = config.clone();
    let result = grete_sql::prepare(&mut bound, &functions)?.result.unwrap();
    let columns = Vec::from_iter(result.columns().iter().map(|(name, of)| format!("{name} {of}"))).join(" | ");

    let mut dice = Dice(seed);
    let job = TestJob::new(move |job| grete_sql::declare(job, &functions)).partitions(1 + 2 * (seed % 2) as u32);
    let mut job = config.iter().fold(job, |job, (key, value)| job.config(key, value));
    let mut inputs = Vec::new();
    for (key, name) in bound.under("streams.").filter(|(_, name)| *name != "-") {
        let Some(id) = key.strip_suffix(".samza.physical.name") else { continue };
        let text = if id.starts_with("values-") { "one".into() } else { read(name) };
        let lines = Vec::from_iter(text.lines().rev().map(String::from));
        let topic = Topic::<Utf8, Utf8>::named(id.into());
        if id.starts_with("lookup-") {
            lines.iter().for_each(|line| job.send(topic.clone(), line, line));
        } else {
            inputs.push((topic, lines));
        }
    }
    job.try_commit()?;
    // Event times that are ahead of the clock would move nothing.
    job.advance_clock(std::time::UNIX_EPOCH.elapsed().unwrap());
    while !inputs.is_empty() {
        let at = dice.below(inputs.len());
        let (topic, lines) = &mut inputs[at];
        let line = lines.pop().unwrap();
        job.send(topic.clone(), key_of(&line), &line);
        inputs.retain(|(_, lines)| !lines.is_empty());
        match dice.below(40) {
            0..4 => job.try_commit()?,
            // A crash would panic on a row that is meant to fail.
            4 if !query.ends_with(" FROM v") => job.crash_and_restart(),
            _ => {}
        }
    }
    job.try_commit()?;
    job.end();
    let changes = job.output(Topic::<Unit, Utf8>::new("result"));
    Ok(Answer { columns, rows: settle(changes.pairs().into_iter().map(|((), change)| change)) })
}

fn compare(queries: &[String], printed: &str) {
    let answers = answers(printed);
    let mut wrong = Vec::new();
    for (seed, query) in queries.iter().enumerate() {
        let flink = answers.get(query).unwrap_or_else(|| panic!("tests/sql/flink/ask has not answered: {query}"));
        let grete =
            std::panic::catch_unwind(|| ask_grete(query, seed as u64)).unwrap_or(Err(Error::permanent("it panicked")));
        match (flink, grete) {
            (None, Err(error)) if !error.message().contains("panicked") => {}
            (Some(flink), Ok(grete)) if *flink == grete => {}
            (Some(flink), Ok(grete)) => {
                let only = |a: &Answer, b: &Answer| {
                    let lines = [&a.columns]
                        .into_iter()
                        .filter(|it| **it != b.columns)
                        .chain(a.rows.iter().filter(|it| !b.rows.contains(it)));
                    format!(
                        "{} rows, with\n    {}",
                        a.rows.len(),
                        Vec::from_iter(lines.take(4).cloned()).join("\n    ")
                    )
                };
                wrong.push(format!(
                    "{query}\n  seed {seed}\n  Flink: {}\n  Grete: {}",
                    only(flink, &grete),
                    only(&grete, flink)
                ));
            }
            (flink, grete) => wrong.push(format!("{query}\n  Flink answers: {}\n  Grete: {grete:?}", flink.is_some())),
        }
    }
    assert!(wrong.is_empty(), "{} of {} differ:\n{}", wrong.len(), queries.len(), wrong.join("\n"));
}

const RECORDED_SEEDS: std::ops::Range<u64> = 0..60;

#[test]
fn functions_agree_with_flink() {
    compare(&suite("functions"), &read("answers/functions.txt"));
}

#[test]
fn queries_agree_with_flink() {
    compare(&suite("queries"), &read("answers/queries.txt"));
}

#[test]
fn nexmark_agrees_with_flink() {
    compare(&suite("nexmark"), &read("answers/nexmark.txt"));
}

#[test]
fn random_queries_agree_with_flink() {
    compare(&random::queries(RECORDED_SEEDS), &read("answers/random.txt"));
}

mod long {
    use super::*;

    fn ask_flink(queries: &[String]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, queries.join("\n")).unwrap();
        let output = Command::new(path("flink/ask")).arg(file.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    #[ignore = "needs Java and Maven"]
    fn flink_itself_agrees_on_the_suites_and_on_more_random_queries() {
        // Flink's MIN over a Top-1 keeps rows that were taken back, and its SUM(DISTINCT) in hopping windows can crash.
        let is_sound =
            |query: &String| !(query.contains("<= 1") || query.contains("HOP") && query.contains("SUM(DISTINCT"));
        let more = random::queries(RECORDED_SEEDS.end..80).into_iter().filter(is_sound).collect();
        let queries =
            [suite("functions"), suite("queries"), suite("nexmark"), random::queries(RECORDED_SEEDS), more].concat();
        compare(&queries, &ask_flink(&queries));
    }
}
