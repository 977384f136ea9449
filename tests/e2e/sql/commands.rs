//! The commands, on files and the embedded log.

use super::{consent, sql, try_sql};
use crate::support::sandbox::{GRETE, Sandbox, sorted, until};

const CLICKS: &str =
    "CREATE TABLE clicks (page STRING, n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
    WITH ('connector' = 'embedded', 'topic' = 'clicks', 'format' = 'csv');\n";

/// That of `COUNT(*)` by page. A release that names it otherwise would lose its users' state.
const STORE: &str = "group-clicks-444809ed";

fn upserts(name: &str) -> String {
    format!(
        "CREATE TABLE {name} (page STRING PRIMARY KEY NOT ENFORCED, n BIGINT)
         WITH ('connector' = 'upsert-embedded', 'topic' = '{name}', 'key.format' = 'raw', 'value.format' = 'json');\n"
    )
}

#[test]
fn files_need_no_declaration() {
    let grete = Sandbox::new(GRETE);
    grete
        .write("a.csv", "zip,delay,name,at\n01234,NA,\"x, \"\"y\"\"\",2013-01-01T10:00:00Z\n01234,5,NA,\n99999,2,z,\n");
    let described = "zip    STRING\ndelay  BIGINT\nname   STRING\nat     TIMESTAMP_LTZ(6)\n";
    assert_eq!(sql(&grete, "", "DESCRIBE 'a.csv'"), described);
    let query = "SELECT zip, SUM(delay) AS total, MAX(name) FROM 'a.csv' GROUP BY zip ORDER BY COUNT(*)";
    assert_eq!(sql(&grete, "", query), "zip,total,EXPR$2\n99999,2,z\n01234,5,\"x, \"\"y\"\"\"\n");
    assert_eq!(
        sql(&grete, "--format table", "SELECT delay FROM 'a.csv' WHERE zip < '1'"),
        "delay\n-----\n NULL\n    5\n"
    );

    grete.write("b.json", "{\"a\":{\"b\":[1]}}\n{\"a\":{\"b\":[2.5]},\"c\":true}\n");
    assert_eq!(
        sql(&grete, "--format json", "SELECT a.b[1] AS b, c FROM 'b.json'"),
        "{\"b\":1.0,\"c\":null}\n{\"b\":2.5,\"c\":true}\n"
    );

    grete.write("c.csv", format!("id,n\n{}x,1.5\n", "some-identifier-that-is-rather-long,1\n".repeat(80_000)));
    let said = String::from_utf8(try_sql(&grete, "", "SELECT SUM(n) FROM 'c.csv'").stderr).unwrap();
    assert!(said.contains("\"1.5\" is no BIGINT") && said.contains("on.error"), "{said}");
    grete.write("d.csv", format!("ts\n{}2024-01-01 00:00:00.000001\n", "2024-01-01 00:00:00\n".repeat(160_000)));
    assert_eq!(sql(&grete, "", "SELECT COUNT(DISTINCT ts) AS n FROM 'd.csv'"), "n\n2\n");
    assert_eq!(sql(&grete, "", "SELECT SUM(n) AS n FROM (SELECT 1 AS n) WHERE n > 1"), "n\n");
}

#[test]
fn a_folder_has_the_columns_of_its_oldest_and_its_newest_files() {
    let grete = Sandbox::new(GRETE);
    let write = |folder: &str, columns: &str, row: &str| {
        let options = format!("'connector' = 'filesystem', 'path' = '{folder}', 'format' = 'parquet'");
        sql(&grete, "", &format!("CREATE TABLE t ({columns}) WITH ({options}); INSERT INTO t VALUES ({row})"));
        let files = std::fs::read_dir(grete.path(folder)).unwrap().map(|file| file.unwrap().path());
        std::fs::read(files.into_iter().find(|path| path.extension().is_some_and(|it| it == "parquet")).unwrap())
            .unwrap()
    };
    let oldest = write("oldest", "n INT, gone STRING", "1, 'x'");
    let usual = write("usual", "n INT", "1");
    let newest = write("newest", "n INT, added INT", "1, 7");
    // Names say nothing of ages.
    for age in 0..40 {
        let name = format!("lake/{:02}.parquet", (age + 21) % 40);
        grete.write(
            &name,
            if age == 0 {
                &newest
            } else if age == 39 {
                &oldest
            } else {
                &usual
            },
        );
        let time = std::time::SystemTime::now() - std::time::Duration::from_hours(age);
        std::fs::File::open(grete.path(&name)).unwrap().set_modified(time).unwrap();
    }
    assert_eq!(sql(&grete, "", "DESCRIBE 'lake'"), "n      BIGINT\ngone   STRING\nadded  BIGINT\n");
    assert_eq!(sql(&grete, "", "SELECT SUM(n) n, MAX(gone) g, SUM(added) a FROM 'lake'"), "n,g,a\n40,x,7\n");

    grete.write("text/old.csv", "n\n1\n");
    grete.write("text/new.csv", "n,added\n1,7\n");
    assert_eq!(sql(&grete, "", "SELECT SUM(n) n FROM 'text'"), "n\n2\n");
    let said = String::from_utf8(try_sql(&grete, "", "SELECT added FROM 'text'").stderr).unwrap();
    assert!(said.contains("lacks the column added"), "{said}");
}

#[test]
fn what_is_written_is_read_back() {
    let grete = Sandbox::new(GRETE);
    for format in ["json", "csv", "debezium-json"] {
        let statements = format!(
            "CREATE TABLE t (s STRING, d DECIMAL(6, 3), ts TIMESTAMP(3), b BYTES, a ARRAY<INT>, n INT)
             WITH ('connector' = 'filesystem', 'path' = '{format}', 'format' = '{format}');
             INSERT INTO t (s, d, ts, b, a) VALUES ('a,\"b', 100, TIMESTAMP '2024-01-01 00:00:01.12', x'00ff', ARRAY[1, 2]);
             SELECT * FROM t"
        );
        let row = r#"{"s":"a,\"b","d":100.000,"ts":"2024-01-01 00:00:01.12","b":"AP8=","a":[1,2],"n":null}"#;
        assert_eq!(sql(&grete, "--format json", &statements).trim(), row);
    }
    assert_eq!(grete.run("consume csv"), "\"a,\"\"b\",1E+2,\"2024-01-01 00:00:01.12\",AP8=,1;2,\n");
}

#[test]
fn avro_is_read_by_its_writers_schema_and_written_as_the_specification_says() {
    let grete = Sandbox::new(GRETE);
    let table = |name: &str, columns: &str, topic: &str, format: &str| {
        format!(
            "CREATE TABLE {name} ({columns}) WITH ('connector' = 'embedded', 'topic' = '{topic}', 'format' = {format});"
        )
    };
    // The record and its bytes are the example in Avro's specification, with an enum after them.
    let schema = r#"{"type":"record","name":"test","fields":[{"name":"a","type":"long"},{"name":"b","type":"string"},
        {"name":"e","type":["null",{"type":"enum","name":"e","symbols":["x","y"]}]}]}"#;
    grete.write("registry/schemas/ids/7?format=resolved", serde_json::json!({ "schema": schema }).to_string());
    let served =
        format!("'avro-confluent', 'avro-confluent.url' = '{}'", crate::support::hadoop::serve(grete.path("registry")));
    sql(&grete, "", &(table("t", "b BYTES", "in", "'raw'") + "INSERT INTO t VALUES (x'00000000073606666f6f0202')"));
    let read = table("t", "e STRING, a INT, z INT", "in", &served) + "SELECT * FROM t";
    assert_eq!(sql(&grete, "--bounded", &read), "e,a,z\ny,27,\n");

    let columns = "a ARRAY<BIGINT>, d DECIMAL(5, 2), ts TIMESTAMP(3), m MAP<STRING, DOUBLE>, r ROW<s STRING>";
    let own = table("t", columns, "out", "'avro-confluent', 'avro-confluent.url' = 'mock://'");
    let row = "ARRAY[3, 27], -1.29, TIMESTAMP '1970-01-01 00:00:00.064', MAP['k', 1e0], ROW(CAST(NULL AS STRING))";
    sql(&grete, "", &format!("{own} INSERT INTO t SELECT {row}"));
    let bytes = sql(&grete, "--bounded", &(table("t", "b BYTES", "out", "'raw'") + "SELECT HEX(b) AS b FROM t"));
    assert_eq!(
        bytes,
        "b\n0000000000 02040206023600 0204FF7F 028001 0202026B02000000000000F03F00 0200\n".replace(' ', "")
    );
    let expected = r#"{"a":[3,27],"d":-1.29,"ts":"1970-01-01 00:00:00.064","m":{"k":1.0},"r":{"s":null}}"#;
    assert_eq!(sql(&grete, "--bounded --format json", &format!("{own} SELECT * FROM t")).trim(), expected);

    // The length of this text is written as a line feed.
    let in_files = "CREATE TABLE t (s STRING) WITH ('connector' = 'filesystem', 'path' = 'avro',
        'format' = 'avro-confluent', 'avro-confluent.url' = 'mock://');";
    assert_eq!(sql(&grete, "", &format!("{in_files} INSERT INTO t VALUES ('hello'); SELECT * FROM t")), "s\nhello\n");
    assert_eq!(grete.run("consume avro"), "AAAAAAACCmhlbGxv\n");
}

/// The table is that of Nexmark's q10.
#[test]
fn partitions_are_folders() {
    let grete = Sandbox::new(GRETE);
    let statements =
        "CREATE TABLE t (n INT, dt STRING, hm STRING) PARTITIONED BY (dt, hm) WITH ('connector' = 'filesystem',
            'path' = 'out', 'format' = 'csv', 'sink.partition-commit.trigger' = 'partition-time',
            'sink.partition-commit.delay' = '1 min', 'sink.partition-commit.policy.kind' = 'success-file',
            'partition.time-extractor.timestamp-pattern' = '$dt $hm:00',
            'sink.rolling-policy.rollover-interval' = '1min', 'sink.rolling-policy.check-interval' = '1min');
        INSERT INTO t VALUES (1, '2024-01-01', '12:30'), (2, '../x', '')";
    sql(&grete, "", statements);
    for (folder, rows) in [("out/dt=2024-01-01/hm=12%3A30", "1\n"), ("out/dt=..%2Fx/hm=__DEFAULT_PARTITION__", "2\n")] {
        assert_eq!(grete.run(&format!("consume {folder}")), rows);
        assert!(grete.path(folder).join("_SUCCESS").exists());
    }
}

#[test]
fn mistakes_are_pointed_at() {
    let grete = Sandbox::new(GRETE);
    let kafka = "CREATE TABLE k (a INT) WITH ('connector' = 'kafka', 'topic' = 't', 'format' = 'json',
        'properties.bootstrap.servers' = '127.0.0.1:1', 'properties.ssl.key.password' = 'hunter2', 'topik' = 'x');";
    let mistakes = [
        ("SELECT pgae FROM clicks".into(), "job.sql:3:8: there is no column pgae", "did you mean page?"),
        ("SELECT page,\n  FROM clicks".into(), "job.sql:4:3: expected an expression", "FROM"),
        ("SELECT \"page\" FROM clicks".into(), "job.sql:3:8", "backticks"),
        ("SELECT * FROM clicks MATCH_RECOGNIZE ()".into(), "MATCH_RECOGNIZE is not supported", "LAG"),
        ("SELECT UPPER(n) FROM clicks".into(), "UPPER cannot take (INT)", "(text)"),
        ("SELECT page FROM clicks ORDER BY n".into(), "ORDER BY without LIMIT", "add a LIMIT"),
        ("SET 'table.exec.magic' = '1'".into(), "'table.exec.magic' is not supported", "remove"),
        (format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), "nests more than 100", "parts"),
        (format!("{kafka} SELECT * FROM k"), "the option 'topik' is not supported", "did you mean topic?"),
        ("CREATE TABLE o WITH ('connector' = 'embedded', 'topic' = 'o', 'format' = 'json') AS SELECT COUNT(*) AS n FROM clicks".into(), "only takes new ones", "upsert-kafka"),
        ("SELECT MAX(t) FROM (SELECT NOW() AS t, COUNT(*) FROM clicks GROUP BY page)".into(), "NOW()", "before"),
    ];
    for (statement, what, remedy) in mistakes {
        grete.write("job.sql", format!("{CLICKS}{statement}"));
        grete.fails("plan job.sql", 2, &[what, remedy]);
        assert!(!String::from_utf8(grete.output("plan job.sql", "").stderr).unwrap().contains("hunter2"));
    }
}

#[test]
fn an_edit_keeps_the_state_of_what_is_computed_as_before() {
    let grete = Sandbox::new(GRETE).with("TOPIC", "clicks");
    let clicks = CLICKS.replace("'clicks'", "'${env:TOPIC}'");
    let tables = clicks + &upserts("counts") + &upserts("sums");
    let edit = |queries: &str| grete.write("job.sql", format!("{tables}{queries}"));
    let run = |options: &str| {
        grete.feed("produce embedded:clicks", "a,5,2024-01-01 00:00:00\n");
        grete.run(&format!("run job.sql --until-caught-up {options}"));
        ["counts", "sums"]
            .map(|topic| grete.run(&format!("consume embedded:{topic}")).lines().last().unwrap().to_owned())
    };
    edit(
        "INSERT INTO counts SELECT page, COUNT(*) FROM clicks GROUP BY page;
         INSERT INTO sums SELECT page, SUM(n) FROM clicks GROUP BY page",
    );
    run("");
    edit(
        "CREATE VIEW v AS SELECT n AS m, page AS p FROM clicks;
         BEGIN STATEMENT SET;
         INSERT INTO sums SELECT p, SUM(m + 1) FROM v GROUP BY p;
         INSERT INTO counts SELECT p, 10 * COUNT(*) FROM v GROUP BY p;
         END;",
    );
    let drop = consent(&grete, "plan job.sql");
    assert!(drop.contains("group-clicks-") && !drop.contains(STORE), "{drop}");
    let plan = grete.run(&format!("plan job.sql {drop}"));
    assert!(plan.lines().any(|line| line.contains("kept") && line.contains(STORE)), "{plan}");
    let edited = run(&drop);
    assert_eq!(edited, ["a\t{\"page\":\"a\",\"n\":20}", "a\t{\"page\":\"a\",\"n\":6}"]);

    let mut job = grete.start("run job.sql --name shown");
    until("the sum can be seen", || {
        grete.output(&format!("state shown {STORE} a"), "").stdout.starts_with(b"a\t2,2\t")
    });
    job.interrupt();
}

#[test]
fn windows_close_by_the_data_and_late_rows_are_kept() {
    let grete = Sandbox::new(GRETE);
    let times = ["00:01", "00:10.5", "00:09", "00:11", "00:02", "00:25"];
    grete.feed("produce embedded:clicks", times.map(|time| format!("a,1,2024-01-01 00:{time}\n")).concat());
    let query = "SELECT window_end, COUNT(*) FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY window_start, window_end";
    grete.write("job.sql", format!("{CLICKS}{query}"));
    assert_eq!(
        grete.run("run job.sql --name w --until-caught-up"),
        "+I[2024-01-01T00:00:10, 2]\n+I[2024-01-01T00:00:20, 2]\n"
    );
    assert_eq!(grete.run("consume embedded:grete.w.1.dead-letters --values-only"), "a,1,2024-01-01 00:00:02\n");
}

#[test]
fn open_windows_are_shown_with_their_times_keys_and_sums() {
    let grete = Sandbox::new(GRETE);
    grete.feed("produce embedded:clicks", "a,5,2024-01-01 00:00:01\na,7,2024-01-01 00:00:02\n");
    let [start, first, last, end] = [0, 1000, 2000, 10_000].map(|millis| 1_704_067_200_000_i64 + millis);
    let kinds = [
        ("TUMBLE(TABLE clicks", format!("{end}\t{start}\t{end}\ta"), "2,2".to_owned()),
        ("SESSION(TABLE clicks PARTITION BY page", format!("{last}\ta"), format!("{first}\t{last}\t2,2")),
    ];
    for (windows, key, value) in kinds {
        let query = format!(
            "SELECT page, COUNT(*) FROM {windows}, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY page, window_start, window_end"
        );
        grete.write("job.sql", format!("{CLICKS}{query}"));
        grete.run("run job.sql --until-caught-up");
        let plan = grete.run("plan job.sql");
        let store = &plan[plan.find("window-group-clicks-").unwrap()..][..28];
        let shown = grete.command(&format!("state job.sql {store} --stopped --json")).arg(&key).output().unwrap();
        assert!(shown.status.success(), "{shown:?}");
        let shown: serde_json::Value = serde_json::from_slice(&shown.stdout).unwrap();
        assert_eq!([&shown[0]["key"], &shown[0]["value"]], [&key, &value]);
    }
}

/// This is Nexmark's q12, whose windows differ from run to run.
#[test]
fn windows_in_processing_time_count_each_row_once() {
    let statements = "CREATE TABLE bid (bidder INT) WITH ('connector' = 'datagen', 'number-of-rows' = '600',
            'rows-per-second' = '1000', 'fields.bidder.min' = '1', 'fields.bidder.max' = '3');
        CREATE VIEW B AS SELECT *, PROCTIME() as p_time FROM bid;
        SELECT bidder, window_start, window_end, count(*) FROM TABLE(TUMBLE(TABLE B, DESCRIPTOR(p_time), INTERVAL '0.1' SECOND))
        GROUP BY bidder, window_start, window_end";
    let printed = sql(&Sandbox::new(GRETE), "", statements);
    let (windows, counts): (std::collections::BTreeSet<_>, Vec<_>) =
        printed.lines().skip(1).filter_map(|row| row.rsplit_once(',')).unzip();
    assert_eq!(windows.len(), counts.len());
    assert_eq!(counts.iter().map(|count| count.parse::<u32>().unwrap()).sum::<u32>(), 600);
}

#[test]
fn upserts_are_joined_as_of_each_rows_time() {
    let grete = Sandbox::new(GRETE);
    let rates = [("a", "1,2024-01-01 00:00:00"), ("a", "2,2024-01-01 00:00:05"), ("b", "7,2024-01-01 00:00:09")];
    grete.feed(
        "produce embedded:rates --key-separator |",
        rates.map(|(key, value)| format!("{key}|{value}\n")).concat(),
    );
    grete
        .feed("produce embedded:clicks", "a,1,2024-01-01 00:00:04\na,2,2024-01-01 00:00:05\nb,3,2024-01-01 00:00:08\n");
    let tables = format!(
        "{CLICKS} CREATE TABLE rates (page STRING, rate INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts, PRIMARY KEY (page) NOT ENFORCED)
         WITH ('connector' = 'upsert-embedded', 'topic' = 'rates', 'key.format' = 'raw', 'value.format' = 'csv', 'value.fields-include' = 'EXCEPT_KEY');"
    );
    let joined = sql(
        &grete,
        "--bounded",
        &format!(
            "{tables} SELECT n, rate FROM clicks c LEFT JOIN rates FOR SYSTEM_TIME AS OF c.ts r ON c.page = r.page"
        ),
    );
    assert_eq!(sorted(&joined), ["1,1", "2,2", "3,", "n,rate"]);
    assert_eq!(sql(&grete, "--bounded", &format!("{tables} SELECT SUM(rate) AS total FROM rates")), "total\n9\n");
}

#[test]
fn the_first_job_prints_windows_until_it_is_stopped() {
    let grete = Sandbox::new(GRETE);
    grete.write("clicks.sql", include_str!("../../../examples/clicks.sql"));
    let mut job = grete.start("run clicks.sql");
    until("a window closes", || job.said().contains("+I[2"));
    job.interrupt();
}

#[test]
fn the_manuals_scripts_run() {
    let manual = include_str!("../../../docs/sql.md");
    let mut printed = String::new();
    for block in manual.split("```sql\n").skip(1) {
        let grete = Sandbox::new(GRETE);
        grete.write("job.sql", block.split("```").next().unwrap());
        printed += &grete.run("run job.sql");
        if block.contains("per-minute") {
            assert_eq!(sql(&grete, "", "SELECT SUM(clicks) AS n FROM 'per-minute'"), "n\n1000\n");
        }
    }
    assert!(printed.contains("+I[ada, 1]\n") && printed.contains("+I[bob, 3]\n"), "{printed}");
}

#[test]
fn a_total_of_no_rows_in_a_file_is_a_row() {
    let grete = Sandbox::new(GRETE);
    grete.write("a.csv", "n,name\n1,a\n");
    assert_eq!(sql(&grete, "", "SELECT COUNT(*) AS c, SUM(n) AS s FROM 'a.csv' WHERE n > 1"), "c,s\n0,\n");
    assert_eq!(sql(&grete, "", "SELECT COUNT(*) AS c, SUM(n) AS s FROM 'a.csv'"), "c,s\n1,1\n");
    let none = "(SELECT COUNT(*) FROM 'a.csv' WHERE n > 1) = 0";
    assert_eq!(sql(&grete, "", &format!("SELECT name FROM 'a.csv' WHERE {none}")), "name\na\n");
}

#[test]
fn another_insert_does_not_start_the_others_again() {
    let grete = Sandbox::new(GRETE);
    let insert = |name: &str| {
        format!(
            "CREATE TABLE {name} (page STRING) WITH ('connector' = 'embedded', 'topic' = '{name}', 'format' = 'raw');
            INSERT INTO {name} SELECT page FROM clicks;"
        )
    };
    grete.feed("produce embedded:clicks", "a,1,2024-01-01 00:00:00\n");
    grete.write("job.sql", [CLICKS, &insert("pages")].concat());
    grete.run("run job.sql --until-caught-up");
    grete.write("job.sql", [CLICKS, &insert("pages"), &insert("more")].concat());
    let said = String::from_utf8(grete.output("run job.sql --until-caught-up", "").stderr).unwrap();
    let (name, _) = said.split_once("pass --name ").unwrap().1.split_once(';').unwrap();
    grete.run(&format!("run job.sql --until-caught-up --name {name}"));
    assert_eq!(grete.run("consume embedded:pages"), "a\n");
}
