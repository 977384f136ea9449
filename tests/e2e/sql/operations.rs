//! Scripts are saved, rescaled, rewound and replaced as other jobs are, and reach what those reach.

use std::collections::BTreeMap;

use super::{consent, sql};
use crate::support::hadoop;
use crate::support::hdfs::HdfsFolder;
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{GRETE, Sandbox, example, sorted, until};

/// A script over `sales`. `place` gives the options of a topic, by its name and the start of its connector's.
fn script(place: impl Fn(&str, &str) -> String, query: &str) -> String {
    format!(
        "CREATE TABLE sales (shop STRING, n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ({}, 'format' = 'csv');
         CREATE TABLE totals (shop STRING PRIMARY KEY NOT ENFORCED, total STRING)
         WITH ({}, 'key.format' = 'raw', 'value.format' = 'raw', 'value.fields-include' = 'EXCEPT_KEY');
         INSERT INTO totals {query}",
        place("sales", ""),
        place("totals", "upsert-")
    )
}

fn embedded(topic: &str, kind: &str) -> String {
    format!("'connector' = '{kind}embedded', 'topic' = '{topic}'")
}

/// Each key's last value.
fn latest<'a>(lines: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let rows = BTreeMap::from_iter(lines.into_iter().filter_map(|line| line.split_once('\t')));
    rows.into_iter().map(|(key, value)| format!("{key}={value}")).collect()
}

/// One sale in each of some shops.
fn sales(n: u32, second: u32) -> String {
    ["a", "b", "c", "d"].map(|shop| format!("{shop},{n},2024-01-01 00:00:{second:02}\n")).concat()
}

#[test]
fn every_kind_of_state_goes_through_a_savepoint_to_other_tasks() {
    let query = "SELECT g.shop, CONCAT_WS(' ', g.said, CAST(t.n AS STRING), CAST(w.n AS STRING), CAST(o.n AS STRING), CAST(i.n AS STRING))
        FROM (SELECT shop, CAST(SUM(n) AS STRING) || '/' || CAST(COUNT(DISTINCT n) AS STRING) AS said FROM sales GROUP BY shop) g
        JOIN (SELECT shop, SUM(n) AS n FROM (SELECT shop, n FROM sales QUALIFY ROW_NUMBER() OVER (PARTITION BY shop ORDER BY n DESC) <= 2)
              GROUP BY shop) t ON g.shop = t.shop
        JOIN (SELECT shop, SUM(n) AS n FROM TUMBLE(TABLE sales, DESCRIPTOR(ts), INTERVAL '10' SECOND)
              GROUP BY shop, window_start, window_end) w ON g.shop = w.shop
        JOIN (SELECT shop, MAX(n) AS n FROM (SELECT shop, SUM(n) OVER (PARTITION BY shop ORDER BY ts) AS n FROM sales)
              GROUP BY shop) o ON g.shop = o.shop
        JOIN (SELECT x.shop, COUNT(*) AS n FROM sales x JOIN sales y ON x.shop = y.shop
              AND y.ts BETWEEN x.ts + INTERVAL '1' SECOND AND x.ts + INTERVAL '5' SECOND GROUP BY x.shop) i ON g.shop = i.shop";
    let grete = Sandbox::new(GRETE);
    grete.write("job.sql", script(embedded, query));
    grete.feed("produce embedded:sales", sales(5, 1) + &sales(7, 2));
    grete.run("run job.sql --name first --until-caught-up --config job.intermediate.stream.partitions=2");
    grete.run("savepoint job.sql --name first --to saved");
    grete.feed("produce embedded:sales", sales(5, 3));
    grete.run("run job.sql --name second --from-savepoint saved --until-caught-up --config job.intermediate.stream.partitions=3");
    grete.feed("produce embedded:sales", sales(6, 20));
    grete.run("run job.sql --name second --until-caught-up --config job.intermediate.stream.partitions=1");
    let expected = ["a", "b", "c", "d"].map(|shop| format!("{shop}=23/3 13 17 17 3"));
    assert_eq!(latest(grete.run("consume embedded:totals").lines()), expected);
}

#[test]
fn an_edited_aggregate_is_right_again_after_the_rewind_that_the_note_names() {
    let grete = Sandbox::new(GRETE);
    let edit = |sum: &str| {
        let script = script(embedded, &format!("SELECT shop, CAST({sum} AS STRING) FROM sales GROUP BY shop"));
        grete.write("job.sql", format!("SET 'pipeline.name' = 'totals'; {script}"))
    };
    let total = || latest(grete.run("consume embedded:totals").lines()).remove(0);
    edit("SUM(n)");
    grete.feed("produce embedded:sales", sales(5, 1));
    grete.run("run job.sql --until-caught-up");
    let plan = grete.run("plan job.sql");
    let store = &plan[plan.find("group-sales-").unwrap()..][..20];
    grete.run("savepoint job.sql --to saved");
    for source in ["--stopped", "--savepoint saved"] {
        assert!(
            grete.run(&format!("state totals {store} b {source} --config app.class=job.sql")).starts_with("b\t1,1,5\t")
        );
    }

    edit("SUM(2 * n)");
    grete.feed("produce embedded:sales", sales(1, 2));
    let drop = consent(&grete, "plan job.sql");
    let said = String::from_utf8(grete.output(&format!("run job.sql --until-caught-up {drop}"), "").stderr).unwrap();
    assert_eq!(total(), "a=2");
    grete.run(said.lines().find_map(|line| line.split_once("rewind it: grete ")).expect(&said).1);
    grete.run("run job.sql --until-caught-up");
    assert_eq!(total(), "a=12");
}

#[test]
fn an_edit_that_would_leave_stale_rows_is_refused() {
    let counts = "SELECT shop, CAST(COUNT(*) AS STRING) FROM sales GROUP BY shop";
    let upserts = |query: &str| script(embedded, query);
    let changes = |query: &str| {
        let table = format!(
            "CREATE TABLE log (shop STRING, total STRING) WITH ({}, 'format' = 'debezium-json');",
            embedded("log", "")
        );
        table + &upserts(query).replace("INTO totals", "INTO log")
    };
    let fewer = format!("{counts} HAVING COUNT(*) > 1");
    let last = "SELECT shop, CAST(n AS STRING) FROM sales";
    // None of these edits loses a store.
    let edits = [
        (upserts(counts), upserts(&fewer), "totals"),
        (upserts(counts), upserts(&counts.replace("COUNT(*)", "2 * COUNT(*)")), "totals"),
        (upserts(last), upserts(&last.replace("shop", "UPPER(shop)")), "totals"),
        (upserts(counts), upserts(counts).replace("'key.format' = 'raw'", "'key.format' = 'json'"), "totals"),
        (
            upserts(counts),
            upserts(&fewer).replace("TABLE totals", "TABLE t").replace("INTO totals", "INTO t"),
            "totals",
        ),
        (changes(counts), changes(&fewer), "log"),
    ];
    for (before, after, table) in edits {
        let grete = Sandbox::new(GRETE);
        let run = "run job.sql --until-caught-up";
        grete.feed("produce embedded:sales", sales(5, 1));
        grete.write("job.sql", &before);
        grete.run(run);
        let written = grete.run(&format!("consume embedded:{table}"));

        grete.write("job.sql", &after);
        grete.feed("produce embedded:sales", sales(5, 2));
        for command in ["plan job.sql", run] {
            grete.fails(command, 2, &[&format!("wrote to embedded:{table} would stay"), "empty the table"]);
        }
        assert_eq!(grete.run(&format!("consume embedded:{table}")), written);
        let drop = consent(&grete, run);
        assert!(drop.starts_with(&format!("--drop {table}-")) && !drop.contains(','), "{drop}");
        grete.run(&format!("{run} {drop}"));
        grete.run(run);

        // The consent was for that edit alone.
        grete.write("job.sql", &before);
        grete.fails(&format!("{run} {drop}"), 2, &["would stay"]);
        grete.run("reset job.sql --yes");
        grete.run(run);
    }
}

#[test]
fn a_reset_names_the_outputs_that_stay_and_deletes_embedded_ones_if_asked() {
    let grete = Sandbox::new(GRETE);
    grete.write("job.sql", script(embedded, "SELECT shop, CAST(n AS STRING) FROM sales"));
    grete.feed("produce embedded:sales", sales(5, 1));
    let rows_after_a_run = || {
        grete.run("run job.sql --until-caught-up");
        grete.run("consume embedded:totals").lines().count()
    };
    assert_eq!(rows_after_a_run(), 4);
    grete.fails("stop job.sql", 1, &["did you mean job-"]);
    for (flag, words) in [("--yes", "embedded:totals keeps what"), ("--embedded-outputs", "it writes embedded:totals")]
    {
        let said = String::from_utf8(grete.output(&format!("reset job.sql {flag}"), "").stderr).unwrap();
        assert!(said.contains(words), "{said}");
    }
    assert_eq!(rows_after_a_run(), 8);
    grete.run("reset job.sql --embedded-outputs --yes");
    assert_eq!(rows_after_a_run(), 4);
}

#[test]
fn an_edit_that_gives_the_same_rows_needs_no_consent() {
    let grete = Sandbox::new(GRETE);
    let run = |script: String| {
        grete.write("job.sql", script);
        grete.feed("produce embedded:sales", sales(5, 1));
        grete.run("run job.sql --until-caught-up");
    };
    run(script(embedded, "SELECT shop, CAST(SUM(n) AS STRING) FROM sales GROUP BY shop"));
    let aliased =
        script(embedded, "SELECT s.shop AS place, CAST(SUM(s.n) AS STRING) AS total FROM sales s GROUP BY s.shop");
    run(aliased
        .replace("AS ts)", "AS ts - INTERVAL '1' SECOND)")
        .replace("TABLE totals", "TABLE t")
        .replace("INTO totals", "INTO t"));
    assert_eq!(latest(grete.run("consume embedded:totals").lines())[0], "a=10");
}

#[test]
fn a_program_runs_the_script_that_it_holds_with_its_own_function() {
    let program = Sandbox::new(example("initials"));
    program.write("people.csv", "name,age\nAda King,36\nGrete Hermann,83\n");
    assert_eq!(sorted(&program.run("run")), ["+I[AK]", "+I[GH]"]);
    program.write("other.sql", "SELECT initials('a b c')");
    assert_eq!(program.run("run other.sql"), "+I[abc]\n");
}

#[test]
#[ignore = "needs Kafka"]
fn metadata_columns_read_and_write_what_other_clients_see() {
    let kafka = Brokers::shared();
    let grete = Sandbox::new(GRETE);
    let [input, output] = ["in", "out"].map(unique);
    let place = |topic: &str| {
        format!("'connector' = 'kafka', 'topic' = '{topic}', 'properties.bootstrap.servers' = '{}'", kafka.bootstrap())
    };
    grete.run(&format!("produce kafka://{}/{input}", kafka.bootstrap()));
    let change = r#"{"before":null,"after":{"n":1},"op":"c","ts_ms":1000,"source":{"table":"orders"}}"#;
    kafka.kcat(&format!("-P -t {input} -H trace=t1"), change.as_bytes());
    let written: i64 = kafka.read(&input, "%T")[0].parse().unwrap();
    let statements = format!(
        "CREATE TABLE a (n INT, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', headers MAP<STRING, BYTES> METADATA,
           topic STRING METADATA VIRTUAL, origin STRING METADATA FROM 'value.source.table' VIRTUAL)
         WITH ({}, 'format' = 'debezium-json');
         CREATE TABLE b (said STRING, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', headers MAP<STRING, BYTES> METADATA)
         WITH ({}, 'format' = 'raw');
         INSERT INTO b SELECT topic || '/' || origin, ts - INTERVAL '1' SECOND, MAP['from', headers['trace']] FROM a",
        place(&input),
        place(&output)
    );
    sql(&grete, "--bounded", &statements);
    assert_eq!(kafka.read(&output, "%s,%T,%h"), [format!("{input}/orders,{},from=t1", written - 1000)]);
}

#[test]
#[ignore = "needs HDFS"]
fn files_on_hdfs_are_read_and_written() {
    let hdfs = HdfsFolder::new();
    hdfs.write("in/sales.csv", "shop,n\na,1\nb,2\na,3\n");
    let statements = format!(
        "CREATE TABLE totals (shop STRING, total BIGINT) WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'csv');
         INSERT INTO totals SELECT shop, SUM(n) FROM '{}' GROUP BY shop",
        hdfs.url("out"),
        hdfs.url("in/sales.csv")
    );
    sql(&hadoop::client(GRETE), "", &statements);
    let parts = hdfs.names("out").into_iter().filter(|name| name.starts_with("part-"));
    assert_eq!(sorted(&String::from_iter(parts.map(|name| hdfs.read(&format!("out/{name}"))))), ["a,4", "b,2"]);
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn an_edited_script_replaces_the_running_one_and_keeps_its_state() {
    let kafka = Brokers::shared();
    let grete = hadoop::client(GRETE);
    let name = unique("totals");
    let place = |topic: &str, kind: &str| {
        let servers = kafka.bootstrap();
        format!("'connector' = '{kind}kafka', 'topic' = '{name}-{topic}', 'properties.bootstrap.servers' = '{servers}'")
    };
    let edit = |total: &str| {
        grete.write("job.sql", script(place, &format!("SELECT shop, CAST({total} AS STRING) FROM sales GROUP BY shop")))
    };
    let submit = format!("submit job.sql --name {name} --config yarn.container.memory.mb=512");
    let sell = |n: u32, total: &str| {
        grete.feed(&format!("produce kafka://{}/{name}-sales --partitions 2", kafka.bootstrap()), sales(n, 1));
        let expected = ["a", "b", "c", "d"].map(|shop| format!("{shop}={total}"));
        let totals = || kafka.read(&format!("{name}-totals"), "%k\\t%s");
        until("the totals are right", || latest(totals().iter().map(String::as_str)) == expected);
    };
    grete.run(&format!("produce kafka://{}/{name}-sales --partitions 2", kafka.bootstrap()));
    edit("SUM(n)");
    grete.run(&submit);
    sell(5, "5");
    edit("10 * SUM(n)");
    let drop = consent(&grete, &format!("plan job.sql --name {name}"));
    grete.run(&format!("{submit} --replace --config job.intermediate.stream.partitions=3 {drop}"));
    sell(1, "60");
    grete.run(&format!("stop {name}"));
}
