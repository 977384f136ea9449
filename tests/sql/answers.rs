//! The suites, and what Flink has answered.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql").join(name)
}

pub fn read(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

pub fn tables() -> String {
    read("tables.sql") + &read("nexmark-tables.sql")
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
