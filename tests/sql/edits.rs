//! Edits of queries in event time: of a watermark's delay, and those that add an operator.

use grete::Config;
use grete::prelude::*;

use crate::answers::settle;

/// The job reads `b` whatever its query does.
const VIEWS: &str = "
    CREATE TABLE nowhere WITH ('connector' = 'blackhole') AS SELECT n FROM b;
    CREATE VIEW wa AS SELECT * FROM TUMBLE(TABLE a, DESCRIPTOR(ts), INTERVAL '10' SECOND);
    CREATE VIEW wb AS SELECT * FROM TUMBLE(TABLE b, DESCRIPTOR(ts), INTERVAL '10' SECOND);
    CREATE VIEW sums AS SELECT k, ts, SUM(n) OVER (PARTITION BY k ORDER BY ts) AS n FROM a;
    CREATE VIEW counts AS SELECT k, window_time AS ts, COUNT(*) AS n FROM wa GROUP BY k, window_start, window_end, window_time;
    CREATE VIEW pairs AS SELECT a.k, a.ts, b.n FROM a JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '3' SECOND;
    CREATE VIEW versions AS SELECT k, n, ts FROM b QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) = 1;";

const QUERIES: [&str; 12] = [
    "SELECT * FROM sums",
    "SELECT n, SUM(n) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '5' SECOND PRECEDING) FROM a",
    "SELECT n FROM a QUALIFY ROW_NUMBER() OVER (PARTITION BY n / 7 ORDER BY ts) = 1",
    "SELECT n FROM wa QUALIFY ROW_NUMBER() OVER (PARTITION BY k, window_start, window_end ORDER BY n) <= 1",
    "SELECT a.n, b.n FROM a FULL JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts - INTERVAL '1' SECOND AND a.ts + INTERVAL '2' SECOND",
    "SELECT wa.n, wb.n FROM wa LEFT JOIN wb ON wa.k = wb.k AND wa.window_start = wb.window_start AND wa.window_end = wb.window_end",
    "SELECT a.n, v.n FROM a LEFT JOIN versions FOR SYSTEM_TIME AS OF a.ts v ON a.k = v.k",
    "SELECT n, window_start, window_end FROM SESSION(TABLE a PARTITION BY k, DESCRIPTOR(ts), INTERVAL '3' SECOND)",
    "SELECT k, window_end, COUNT(*) FROM SESSION(TABLE a PARTITION BY k, DESCRIPTOR(ts), INTERVAL '3' SECOND) GROUP BY k, window_start, window_end",
    "SELECT window_end, SUM(n) FROM TUMBLE(TABLE sums, DESCRIPTOR(ts), INTERVAL '5' SECOND) GROUP BY window_start, window_end",
    "SELECT window_end, SUM(n) FROM TUMBLE(TABLE counts, DESCRIPTOR(ts), INTERVAL '20' SECOND) GROUP BY window_start, window_end",
    "SELECT SUM(n) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '5' SECOND PRECEDING) FROM pairs",
];

struct Trial {
    query: String,
    job: TestJob,
}

/// The delays of the two tables are in seconds.
fn config(query: &str, [a, b]: [u32; 2]) -> Config {
    let tables = [("a", a), ("b", b)].map(|(name, delay)| {
        format!(
            "CREATE TABLE {name} (k INT, n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '{delay}' SECOND)
             WITH ('connector' = 'embedded', 'topic' = '{name}', 'format' = 'csv');"
        )
    });
    let mut config = Config::default();
    grete_sql::insert_script(&mut config, "query", &(tables.concat() + VIEWS), query);
    config
}

fn declare(job: &Job) {
    grete_sql::declare(job, &[]);
}

impl Trial {
    fn new(query: &str, delays: [u32; 2]) -> Self {
        let job = TestJob::new(declare).partitions(2);
        Self {
            query: query.into(),
            job: config(query, delays).iter().fold(job, |job, (key, value)| job.config(key, value)),
        }
    }

    fn edit(&mut self, delays: [u32; 2]) {
        self.job.commit();
        let config = config(&self.query, delays);
        let changes = self.job.change(declare, &Vec::from_iter(config.iter())).unwrap();
        assert!(changes.iter().all(|change| change.starts_with("kept")), "{}: {changes:?}", self.query);
    }

    fn send(&mut self, table: &'static str, key: u32, millis: u32) {
        let time = format!("2024-01-01 00:{:02}:{:02}.{:03}", millis / 60_000, millis / 1000 % 60, millis % 1000);
        let timestamp = 1_704_067_200_000 + i64::from(millis);
        self.job.send_at(timestamp, Topic::<Unit, Utf8>::new(table), (), &format!("{key},{},{time}", millis / 500));
    }

    /// Rows in the order of their times, with gaps for each key. Each partition gets some of each table.
    fn send_seconds(&mut self, seconds: std::ops::Range<u32>) {
        for (table, step) in [("a", 3), ("b", 5)] {
            seconds.clone().for_each(|second| self.send(table, second * second / step % 3, second * 1000));
        }
    }

    /// The result, and how many rows were late.
    fn end(mut self) -> (Vec<String>, usize) {
        self.job.end();
        let changes = self.job.output(Topic::<Unit, Utf8>::new("result"));
        let rows = settle(changes.pairs().into_iter().map(|((), change)| change));
        assert!(rows.len() > 3, "{}", self.query);
        (rows, self.job.dead_letters::<Option<Raw>, Option<Raw>>().iter().count())
    }
}

#[test]
fn rows_that_are_in_time_give_the_results_of_an_undisturbed_job() {
    for query in QUERIES {
        let mut undisturbed = Trial::new(query, [0, 0]);
        let mut edited = Trial::new(query, [25, 25]);
        for (round, delays) in (0..).zip([[0, 0], [50, 0], [2, 30], [1, 1]]) {
            undisturbed.send_seconds(round * 33..round * 33 + 33);
            edited.send_seconds(round * 33..round * 33 + 33);
            edited.edit(delays);
        }
        let (expected, _) = undisturbed.end();
        assert_eq!(edited.end(), (expected, 0), "{query}");
    }
}

#[test]
fn a_longer_delay_takes_more_rows_but_none_whose_results_have_been_given() {
    for query in QUERIES {
        let mut patient = Trial::new(query, [59, 1]);
        let mut edited = Trial::new(query, [1, 1]);
        patient.send_seconds(0..45);
        edited.send_seconds(0..45);
        edited.edit([59, 1]);
        edited.send("a", 0, 12_500);
        for trial in [&mut patient, &mut edited] {
            trial.send_seconds(45..80);
            trial.job.commit();
            trial.send("a", 0, 52_500);
        }
        let (expected, _) = patient.end();
        assert_eq!(edited.end(), (expected, 1), "{query}");
    }
}

#[test]
fn an_added_operator_gives_nothing_that_the_rows_before_it_would_have_changed() {
    let is_about_spans = |query: &&str| ["FULL JOIN", "SESSION", "FROM wa"].iter().any(|word| query.contains(word));
    for query in QUERIES.into_iter().filter(is_about_spans) {
        let mut undisturbed = Trial::new(query, [0, 0]);
        let mut edited = Trial::new("SELECT n FROM a WHERE n < 0", [0, 0]);
        for trial in [&mut undisturbed, &mut edited] {
            trial.send_seconds(0..20);
            trial.send("a", 7, 20_000);
            trial.send("b", 8, 20_000);
            trial.job.commit();
        }
        edited.job.change(declare, &Vec::from_iter(config(query, [0, 0]).iter())).unwrap();
        for trial in [&mut undisturbed, &mut edited] {
            trial.send("b", 7, 21_000);
            trial.send("a", 7, 23_000);
            trial.send("a", 8, 23_000);
            trial.send_seconds(24..60);
        }
        let (whole, _) = undisturbed.end();
        let (given, _) = edited.end();
        assert_eq!(given.iter().find(|row| !whole.contains(row)), None, "{query}");
    }
}

#[test]
fn an_added_ranking_of_sums_that_are_kept_gives_their_open_window_too() {
    let sums = "SELECT k, window_start, window_end, SUM(n) AS n FROM wa GROUP BY k, window_start, window_end";
    let ranked = format!(
        "SELECT * FROM ({sums}) QUALIFY ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY n) <= 2"
    );
    let mut undisturbed = Trial::new(&ranked, [0, 0]);
    let mut edited = Trial::new(sums, [0, 0]);
    undisturbed.send_seconds(0..60);
    edited.send_seconds(0..5);
    edited.job.commit();
    edited.job.change(declare, &Vec::from_iter(config(&ranked, [0, 0]).iter())).unwrap();
    edited.send_seconds(5..60);
    assert_eq!(edited.end(), undisturbed.end());
}
