//! Runs each query that Flink has answered, and compares the final tables.

use std::process::Command;

use grete::prelude::*;
use grete::sql::{Function, Value};
use grete::{Config, Result};

use crate::answers::{Answer, answers, key_of, path, read, settle, suite, tables};
use crate::random::{self, Dice};

/// Feeds the tables to one or three partitions each, a few records at a time, with commits and crashes in between.
fn ask_grete(query: &str, seed: u64) -> Result<Answer> {
    let functions = [Function::new("count_char(STRING, STRING) BIGINT", |args, give| {
        give(Value::Int(args[0].text().matches(args[1].text()).count() as i64));
        Ok(())
    })];
    let mut config = Config::default();
    grete_sql::insert_script(&mut config, "query", &tables(), query);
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
