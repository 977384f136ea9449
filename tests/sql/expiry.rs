//! State that is not written for its time to live is dropped.

use std::time::Duration;

use grete::Config;
use grete::prelude::*;

use crate::answers::settle;

const TABLES: &str =
    "CREATE TABLE a (k STRING, n INT) WITH ('connector' = 'embedded', 'topic' = 'a', 'format' = 'csv');
    CREATE TABLE b (k STRING, n INT) WITH ('connector' = 'embedded', 'topic' = 'b', 'format' = 'csv');";
const A_MINUTE: &str = "SET 'table.exec.state.ttl' = '1 min';";

/// The rows that are left. Each step is the seconds that pass, and then a table and the row that it gets.
fn run(statements: &str, steps: &[(u64, &'static str, &str)]) -> Vec<String> {
    let mut config = Config::default();
    grete_sql::insert_script(&mut config, "query", TABLES, statements);
    let job = TestJob::new(|job| grete_sql::declare(job, &[]));
    let mut job = config.iter().fold(job, |job, (key, value)| job.config(key, value));
    for (seconds, table, row) in steps {
        job.advance_clock(Duration::from_secs(*seconds));
        job.send(Topic::<Unit, Utf8>::new(table), (), row);
        job.commit();
        job.crash_and_restart();
    }
    let changes = job.output(Topic::<Unit, Utf8>::new("result"));
    settle(changes.pairs().into_iter().map(|((), change)| change))
}

#[test]
fn a_group_lives_while_it_is_written_and_then_starts_afresh() {
    let query = "SELECT k, COUNT(*), COUNT(DISTINCT n), SUM(n) FROM a GROUP BY k";
    let steps = [(0, "a", "x,1"), (40, "a", "x,1"), (40, "a", "x,2"), (61, "a", "x,2")];
    assert_eq!(run(&format!("{A_MINUTE}{query}"), &steps), ["+I[x, 1, 1, 2]", "+I[x, 3, 2, 4]"]);
    assert_eq!(run(query, &steps), ["+I[x, 4, 2, 6]"]);
}

#[test]
fn each_distinct_value_has_a_life_of_its_own() {
    let query = "SELECT k, COUNT(DISTINCT n) FROM a GROUP BY k";
    let steps = [(0, "a", "x,1"), (40, "a", "x,2"), (40, "a", "x,2"), (40, "a", "x,1")];
    assert_eq!(run(&format!("{A_MINUTE}{query}"), &steps), ["+I[x, 3]"]);
}

#[test]
fn each_side_of_a_join_has_its_own_time_to_live() {
    let query = "SELECT /*+ STATE_TTL('b' = '1 h') */ a.n, b.n FROM a JOIN b ON a.k = b.k";
    let steps = [(0, "a", "x,1"), (30, "b", "x,2"), (40, "b", "x,3"), (600, "a", "x,4")];
    assert_eq!(run(&format!("{A_MINUTE}{query}"), &steps), ["+I[1, 2]", "+I[4, 2]", "+I[4, 3]"]);
}

#[test]
fn a_ranking_forgets_its_rows() {
    let query = "SELECT k, n FROM a QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY n DESC) <= 1";
    let steps = [(0, "a", "x,9"), (30, "a", "x,5"), (40, "a", "x,3")];
    assert_eq!(run(&format!("{A_MINUTE}{query}"), &steps), ["+I[x, 3]", "+I[x, 9]"]);
}
