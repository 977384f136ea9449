//! Parquet as an output and as an input, judged and made by DuckDB and pyarrow.

use std::process::Command;

use grete_core::Config;
use serde_json::{Value, json};

use super::lake::duckdb;
use super::{ORDERS, all_once, fence_a_predecessor, suffer};
use crate::support::kafka::output;
use crate::support::sandbox::{GRETE, Sandbox, example, sorted, until};

fn values(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

fn order_at(hour: u32) -> String {
    ORDERS.lines().nth(1).unwrap().replace("1901-01-01T00", &format!("2024-01-01T{hour:02}"))
}

fn files(sandbox: &Sandbox, glob: &str) -> Vec<String> {
    duckdb(sandbox, &format!("SELECT * FROM glob('{glob}') ORDER BY 1")).lines().map(String::from).collect()
}

/// How many rows the files below a folder have.
pub fn count(sandbox: &Sandbox, folder: &str) -> u64 {
    let glob = format!("{folder}/**/*.parquet");
    if files(sandbox, &glob).is_empty() {
        0
    } else {
        duckdb(sandbox, &format!("SELECT count(*) FROM '{glob}'")).parse().unwrap()
    }
}

fn pyarrow(sandbox: &Sandbox, expression: &str) -> String {
    let program = format!("import datetime, pyarrow as pa, pyarrow.parquet as pq; print({expression})");
    output(Command::new("python-with-pyarrow").args(["-c", &program]).current_dir(sandbox.path("")), b"")
        .trim_end()
        .into()
}

#[test]
#[ignore = "needs DuckDB and pyarrow"]
fn serde_types_go_into_files_and_come_back() {
    let sandbox = Sandbox::new(example("trials"));
    sandbox.write("orders.json", ORDERS);
    sandbox.run("run orders --input orders.json --output out.parquet --config streams.output.partition.by=state");
    let read = |sql: &str| duckdb(&sandbox, &format!("CREATE VIEW orders AS FROM 'out.parquet/*/*.parquet'; {sql}"));
    assert_eq!(
        read("SELECT string_agg(column_type, ', ') FROM (DESCRIBE orders)"),
        "BIGINT, VARCHAR, DOUBLE, BOOLEAN, TIMESTAMP WITH TIME ZONE, DATE, VARCHAR[], \
         STRUCT(item VARCHAR, counts SMALLINT[])[], MAP(VARCHAR, INTEGER), VARCHAR"
    );
    let rows = read("SELECT to_json(o) FROM (SELECT * REPLACE (epoch_us(\"at\") AS \"at\") FROM orders) o ORDER BY id");
    let mut expected = values(ORDERS);
    for order in &mut expected {
        order["at"] = order["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_microsecond().into();
    }
    assert_eq!(values(&rows), expected);
    assert_eq!(
        pyarrow(
            &sandbox,
            "pq.read_table('out.parquet').sort_by('id').select(['state', 'lines', 'sizes']).to_pylist()[0]"
        ),
        "{'state': 'Open', 'lines': [{'item': 'x', 'counts': [1, 2]}, {'item': 'y', 'counts': None}, \
         {'item': 'z', 'counts': []}], 'sizes': [('m', -2), ('s', 1)]}"
    );
    let facts = "SELECT compression, encodings LIKE '%DICTIONARY%', stats_max_value \
                 FROM parquet_metadata('out.parquet/state=Open/*.parquet') WHERE path_in_schema = 'id'";
    assert_eq!(read(facts), "SNAPPY|true|1");
    assert!(sandbox.path("out.parquet/_SUCCESS").exists());

    let mut back = values(&sandbox.run("run orders --input out.parquet"));
    back.sort_by_key(|order| order["id"].as_u64());
    assert_eq!(back, values(ORDERS));
}

#[test]
#[ignore = "needs DuckDB"]
fn columns_from_the_config_take_decimals_and_times_and_refuse_what_does_not_fit() {
    let sandbox = Sandbox::new(GRETE);
    let schema = "`a b` STRING, small DECIMAL(4, 2), wide DECIMAL(38, 9), tiny TINYINT, f FLOAT, t TIME, local TIMESTAMP, \
                  moment TIMESTAMP_LTZ, photo BYTES, grid ARRAY<ARRAY<INT>>, byday MAP<DATE, ROW<x BOOLEAN>>";
    sandbox.write(
        "job.properties",
        format!("streams.output.schema={schema}\nstreams.output.compression=zstd\nstreams.output.partition.by=a b\n"),
    );
    let good = r#"{"a b":"../x=%é","small":-12.345,"wide":"-12345678901234567890123456789.123456789","tiny":-128,"f":"NaN","t":"23:59:59.5","local":"1969-12-31 23:59:59.9999995","moment":"2024-01-01T02:00:00+02:00","photo":"AP8=","grid":[[1,null],[],null],"byday":{"2024-01-02":{"x":true},"2024-01-03":null},"other":1}
{"moment":1000}"#;
    let bad = [
        r#"{"small":100}"#,
        r#"{"tiny":128}"#,
        r#"{"f":1e99}"#,
        r#"{"grid":[[1],["x"]]}"#,
        r#"{"local":"soon"}"#,
        "[1]",
        "{",
    ];
    sandbox.write("rows.json", format!("{}\n{good}\n", bad.join("\n")));
    let run = "run copy --config-path job.properties --input rows.json --output";
    sandbox.fails(&format!("{run} stopped.parquet"), 1, &["small: 100 is no Decimal(4, 2)", "streams.output.on.error"]);
    sandbox
        .run(&format!("{run} out.parquet --config streams.output.on.error=dead-letter --output dead-letters=letters"));
    let letters = values(&sandbox.run("consume letters"));
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| &letter["value"])), bad);
    assert!(letters[0]["reason"].as_str().unwrap().contains("100 is no Decimal(4, 2)"), "{letters:?}");
    let columns = "\"a b\", small, wide, tiny, f, t, local, epoch_ms(moment), hex(photo), grid, byday";
    assert_eq!(
        duckdb(&sandbox, &format!("SELECT {columns} FROM 'out.parquet/*/*.parquet' ORDER BY moment DESC")),
        "../x=%é|-12.35|-12345678901234567890123456789.123456789|-128|nan|23:59:59.5|1969-12-31 23:59:59.999999|\
         1704067200000|00FF|[[1, NULL], [], NULL]|{2024-01-02={'x': true}, 2024-01-03=NULL}\n\
         NULL|NULL|NULL|NULL|NULL|NULL|NULL|1000|NULL|NULL|NULL"
    );
    assert_eq!(
        duckdb(&sandbox, "SELECT DISTINCT compression FROM parquet_metadata('out.parquet/*/*.parquet')"),
        "ZSTD"
    );
}

#[test]
#[ignore = "needs DuckDB"]
fn sql_takes_the_types_of_undeclared_files_from_their_footers() {
    let sandbox = Sandbox::new(GRETE);
    let sql = |query: &str| sandbox.command("sql --format json").arg(query).output().unwrap();
    let answer = |query: &str| {
        let output = sql(query);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    duckdb(
        &sandbox,
        "CREATE TABLE t AS SELECT 123456789012345678.91::DECIMAL(20, 2) AS price, 2000000000 AS n,
            18446744073709551615::UBIGINT AS u, '2024-01-01' AS code, DATE '2024-02-29' AS d, TIME '01:02:03.000004' AS t,
            TIMESTAMP '2024-01-01 00:00:01' AS ts, TIMESTAMPTZ '2024-01-01 02:00:00+02' AS moment, NULL::DOUBLE AS unset,
            from_hex('00ff') AS b, [{'cost': 0.10::DECIMAL(4, 2)}] AS lines, MAP {7: [true]} AS m, 5 AS shop FROM range(2);
         COPY t TO 'lake' (FORMAT parquet, PARTITION_BY shop);
         COPY (SELECT price FROM t LIMIT 0) TO 'empty.parquet';
         COPY (SELECT 1.5::DECIMAL(2, 1) AS x) TO 'usual'(FORMAT parquet);
         COPY (SELECT 1.25::DECIMAL(3, 2) AS x) TO 'finer' (FORMAT parquet);
         COPY (SELECT 100.5::DECIMAL(4, 1) AS x) TO 'larger' (FORMAT parquet)",
    );
    let described = answer("DESCRIBE 'lake'");
    assert_eq!(
        Vec::from_iter(described.split_whitespace()).join(" "),
        "shop BIGINT price DECIMAL(20, 2) n BIGINT u DECIMAL(20, 0) code STRING d DATE t TIME(6) ts TIMESTAMP(6) \
         moment TIMESTAMP_LTZ(6) unset DOUBLE b BYTES lines ARRAY<ROW<`cost` DECIMAL(4, 2)>> m MAP<BIGINT, ARRAY<BOOLEAN>>"
    );
    assert_eq!(
        answer("SELECT * FROM 'lake' LIMIT 1").trim(),
        r#"{"shop":5,"price":123456789012345678.91,"n":2000000000,"u":18446744073709551615,"code":"2024-01-01","d":"2024-02-29","t":"01:02:03.000004","ts":"2024-01-01 00:00:01","moment":"2024-01-01 00:00:00Z","unset":null,"b":"AP8=","lines":[{"cost":0.10}],"m":{"7":[true]}}"#
    );
    let sums = answer("SELECT SUM(price) AS p, SUM(n) AS n FROM 'lake'");
    assert_eq!(sums.trim(), r#"{"p":246913578024691357.82,"n":4000000000}"#);
    assert_eq!(answer("DESCRIBE 'empty.parquet'"), "price  DECIMAL(20, 2)\n");
    assert_eq!(answer("SELECT SUM(x) AS x FROM '{usual,finer,larger}'").trim(), r#"{"x":103.25}"#);

    // The second oldest of many files is not in the sample.
    for odd in ["finer", "larger"] {
        for number in 0..40 {
            let name = format!("many/{number:02}");
            sandbox.write(&name, std::fs::read(sandbox.path(if number == 1 { odd } else { "usual" })).unwrap());
            let time = std::time::UNIX_EPOCH + std::time::Duration::from_hours(number + 1);
            std::fs::File::open(sandbox.path(&name)).unwrap().set_modified(time).unwrap();
        }
        let said = String::from_utf8(sql("SELECT SUM(x) FROM 'many'").stderr).unwrap();
        assert!(said.contains("is no DECIMAL(2, 1)"), "{said}");
    }
}

#[test]
fn what_cannot_become_parquet_is_refused_and_never_becomes_text() {
    let sandbox = Sandbox::new(GRETE);
    sandbox.write("rows.json", "{}\n");
    sandbox.fails("run copy --input rows.json --output x.parquet", 2, &["streams.output.schema"]);
    sandbox.fails("run copy --input rows.json --output x --config streams.output.partition.by=a", 2, &["Parquet"]);
    let letters = "--output dead-letters=x.parquet --config streams.input.on.error=dead-letter";
    sandbox.fails(&format!("run copy --input rows.json --output x {letters}"), 2, &["dead letters"]);
    assert!(!sandbox.output("produce x.parquet", "text\n").status.success());
    assert!(sandbox.path("x.parquet").read_dir().into_iter().flatten().next().is_none());
}

#[test]
#[ignore = "needs DuckDB and pyarrow"]
fn files_of_other_writers_are_read_by_row_group_with_their_folders() {
    let sandbox = Sandbox::new(GRETE);
    duckdb(
        &sandbox,
        "COPY (SELECT 7 AS year, 'a/b' AS place, 18446744073709551615::UBIGINT AS u, -1.50::DECIMAL(30, 2) AS d, 0.1::FLOAT AS f,
            '2024-01-02 03:04:05.123456789'::TIMESTAMP_NS AS ns, '00000000-0000-0000-0000-0000000000ff'::UUID AS id,
            '\\xFF'::BLOB AS b, [{'m': MAP {1: [NULL, 'x']}}, NULL, {'m': MAP {}}] AS deep, DATE '1900-01-01' AS day)
        TO 'duck' (FORMAT parquet, PARTITION_BY (year, place), COMPRESSION gzip);
        COPY (SELECT range AS n FROM range(30000)) TO 'groups' (FORMAT parquet, ROW_GROUP_SIZE 2048, COMPRESSION lz4)",
    );
    let row = json!({"year": 7, "place": "a/b", "u": u64::MAX, "d": -1.5, "f": 0.1, "ns": "2024-01-02T03:04:05.123456789",
        "id": "00000000-0000-0000-0000-0000000000ff", "b": "/w==", "day": "1900-01-01",
        "deep": [{"m": {"1": [null, "x"]}}, null, {"m": {}}]});
    assert_eq!(values(&sandbox.run("run copy --input duck")), [row]);

    let table = "pa.table({'at': [datetime.datetime(1500, 1, 2, 3, 4, 5, 6), None], 'l': [[1], []]})";
    pyarrow(
        &sandbox,
        &format!(
            "pq.write_table({table}, '000000_0', flavor='spark', use_compliant_nested_type=False, data_page_version='2.0')"
        ),
    );
    assert_eq!(duckdb(&sandbox, "SELECT type FROM parquet_schema('000000_0') WHERE name = 'at'"), "INT96");
    let rows = [json!({"at": "1500-01-02T03:04:05.000006Z", "l": [1]}), json!({"at": null, "l": []})];
    assert_eq!(values(&sandbox.run("run copy --input 000000_0")), rows);

    let split = "copy --input groups --config streams.input.split.bytes=20000";
    let plan: Value = sandbox.run(&format!("plan {split} --json")).parse().unwrap();
    assert!(plan["stages"][0]["tasks"].as_u64() > Some(3));
    let mut numbers =
        Vec::from_iter(values(&sandbox.run(&format!("run {split}"))).iter().map(|row| row["n"].as_u64().unwrap()));
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..30000));

    let whole = std::fs::read(sandbox.path("groups")).unwrap();
    sandbox.write("cut", &whole[..whole.len() - 9]);
    sandbox.fails("run copy --input cut", 1, &["footer"]);
}

#[test]
fn files_of_spark_and_hive_are_read() {
    const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/spark");
    let sandbox = Sandbox::new(GRETE);
    std::os::unix::fs::symlink(FIXTURES, sandbox.path("spark")).unwrap();
    let rows = [
        r#"{"shop":"a/b","id":1,"soldAt":"2024-02-29T23:59:59.123456Z","day":"1969-12-31","price":-12.34,"wide":12345678901234567890.123456789,"note":"é","photo":"AP8=","counts":[1,null],"visits":{"k":[{"at":"1901-01-01T00:00:00.000001Z"}]}}"#,
        r#"{"shop":null,"id":2,"soldAt":null,"day":null,"price":null,"wide":null,"note":null,"photo":null,"counts":[],"visits":null}"#,
    ];
    for writer in ["modern", "legacy", "hive"] {
        assert_eq!(sorted(&sandbox.run(&format!("run copy --input spark/{writer}"))), rows, "{writer}");
    }
    let old = [
        json!({"at": "0001-01-01T00:00:00Z", "day": "0001-01-01"}),
        json!({"at": "1500-01-02T03:04:05.000006Z", "day": "1582-10-04"}),
        json!({"at": "1582-10-15T00:00:00Z", "day": "1582-10-15"}),
    ];
    assert_eq!(values(&sandbox.run("run copy --input spark/julian")), old);
}

#[test]
#[ignore = "needs DuckDB"]
fn only_the_columns_of_the_type_are_read() {
    let sandbox = Sandbox::new(example("trials"));
    // Grete reads no intervals, so it would fail on that column.
    duckdb(
        &sandbox,
        "COPY (SELECT INTERVAL 1 DAY AS unused, 1 AS ID, 0.5 AS price, true AS paid, 'Open' AS state, TIMESTAMP '2024-01-01' AS \"at\",
            DATE '2024-01-01' AS day, []::TEXT[] AS tags, [{'unused': INTERVAL 1 DAY, 'item': 'x'}] AS lines, MAP {'s': 1} AS sizes)
        TO 'wide.parquet'",
    );
    let order = json!({"id": 1, "note": null, "price": 0.5, "paid": true, "state": "Open", "at": "2024-01-01T00:00:00Z",
        "day": "2024-01-01", "tags": [], "lines": [{"item": "x", "counts": null}], "sizes": {"s": 1}});
    assert_eq!(values(&sandbox.run("run orders --input wide.parquet")), [order]);
    let copy = Sandbox::new(GRETE);
    copy.fails(&format!("run copy --input {}", sandbox.path("wide.parquet").display()), 1, &["unused holds intervals"]);
}

#[test]
#[ignore = "needs DuckDB"]
fn files_go_by_the_roll_settings_and_not_by_tasks_or_commits() {
    let sandbox = Sandbox::new(GRETE);
    let rows =
        String::from_iter((0..40_000).map(|n| format!("{n}|{{\"n\":{},\"group\":{}}}\n", n * 7919 % 40_000, n % 1000)));
    sandbox.feed("produce embedded:rows --key-separator | --partitions 16", rows);
    sandbox.write("job.properties", "streams.output.schema=n BIGINT, group INT\ntask.commit.ms=5\n");
    let run = |output: &str| {
        sandbox.run(&format!("run copy --config-path job.properties --input embedded:rows --bounded --output {output}"))
    };
    run("one.parquet");
    assert_eq!((files(&sandbox, "one.parquet/*.parquet").len(), count(&sandbox, "one.parquet")), (1, 40_000));
    run("many.parquet --config streams.output.partition.by=group");
    assert_eq!((files(&sandbox, "many.parquet/*/*.parquet").len(), count(&sandbox, "many.parquet")), (1000, 40_000));
    run("sized.parquet --config systems.files.roll.bytes=50000");
    let sizes = Vec::from_iter(
        files(&sandbox, "sized.parquet/*.parquet").iter().map(|file| sandbox.path(file).metadata().unwrap().len()),
    );
    assert!(
        sizes.len() > 3 && sizes[1..sizes.len() - 1].iter().all(|size| (40_000..60_000).contains(size)),
        "{sizes:?}"
    );
    run("text --config streams.output.delivery.tasks=1 --config streams.output.compression=gzip");
    assert_eq!(files(&sandbox, "text/part-*").len(), 1);
    assert_eq!(
        duckdb(&sandbox, "SELECT count(*) FROM read_csv('text/part-*.gz', header = false, delim = '\t')"),
        "40000"
    );
}

#[test]
#[ignore = "needs DuckDB"]
fn a_busy_folder_that_outgrows_memory_is_one_file_beside_the_others() {
    let sandbox = Sandbox::new(GRETE);
    let row = |n: u32| format!("{{\"n\":{n},\"rare\":{},\"text\":\"{n:01000}\"}}\n", n.is_multiple_of(10));
    sandbox.write("rows.json", String::from_iter((0..20_000).map(row)));
    sandbox.write("job.properties", "streams.output.schema=n INT, rare BOOLEAN, text STRING");
    sandbox.run(
        "run copy --config-path job.properties --input rows.json --output out.parquet \
         --config streams.output.partition.by=rare",
    );
    assert_eq!(files(&sandbox, "out.parquet/*/*").len(), 2);
    let query = "SELECT count(*), count(DISTINCT n), bool_and(text::INT = n AND rare::BOOL = (n % 10 = 0))
        FROM 'out.parquet/*/*.parquet'";
    assert_eq!(duckdb(&sandbox, query), "20000|20000|true");
}

#[test]
#[ignore = "needs DuckDB"]
fn a_folder_is_marked_once_event_time_has_passed_it() {
    let sandbox = Sandbox::new(example("trials"));
    let order = |partition: usize, hour: u32| {
        let line = order_at(hour);
        let key = (0..)
            .map(|n| n.to_string())
            .find(|key| grete_core::batch::partition_for(key.as_bytes(), 2) as usize == partition);
        sandbox.feed("produce embedded:orders --key-separator | --partitions 2", format!("{}|{line}\n", key.unwrap()));
    };
    let is_marked = |hour: u32| sandbox.path(&format!("out.parquet/hour={hour:02}/_SUCCESS")).exists();
    [(0, 1), (1, 1), (0, 2), (0, 3)].into_iter().for_each(|(partition, hour)| order(partition, hour));
    let run = "run orders --input embedded:orders --output out.parquet --config streams.output.time.folders=hour=%H \
               --config systems.files.roll.ms=50 --config streams.output.delivery.tasks=2";
    sandbox.run(&format!("{run} --until-caught-up"));
    assert_eq!((count(&sandbox, "out.parquet"), is_marked(1)), (4, false));
    let mut job = sandbox.start(run);
    order(1, 3);
    until("the hours that have passed are marked", || is_marked(1) && is_marked(2));
    job.interrupt();
    assert!(!is_marked(3) && !sandbox.path("out.parquet/_SUCCESS").exists());
}

#[test]
fn history_in_parquet_and_the_live_topic_are_one_job() {
    let sandbox = Sandbox::new(example("trials"));
    let orders = |hours: &[u32]| String::from_iter(hours.iter().map(|hour| order_at(*hour) + "\n"));
    sandbox.write("past.json", orders(&[2, 1, 2, 1, 1]));
    sandbox.run("run orders --input past.json --output past.parquet");
    sandbox.feed("produce embedded:live", orders(&[2, 3, 5]));
    let counts = sandbox.run("run history --input past=past.parquet --input live=embedded:live --until-caught-up");
    assert_eq!(Vec::from_iter(counts.lines().map(|line| line.rsplit('\t').next().unwrap())), ["3", "3", "1"]);
}

#[test]
#[ignore = "needs DuckDB and Kafka"]
fn kills_pauses_and_a_predecessor_lose_and_repeat_nothing() {
    let sandbox = Sandbox::new(GRETE);
    fence_a_predecessor(Config::default(), sandbox.path("fenced.parquet").to_str().unwrap());
    assert_eq!(duckdb(&sandbox, "SELECT n FROM 'fenced.parquet/**/*.parquet' ORDER BY n"), "0\n1");

    sandbox.write(
        "job.properties",
        "streams.output.schema=key INT, n BIGINT\nstreams.output.partition.by=key\nsystems.files.roll.ms=50\n",
    );
    suffer(&sandbox, "out.parquet --config-path job.properties", None, |rows| count(&sandbox, "out.parquet") >= rows);
    assert_eq!(
        duckdb(&sandbox, "SELECT count(*), count(DISTINCT n), sum(n) FROM 'out.parquet/**/*.parquet'"),
        all_once()
    );
    assert_eq!(files(&sandbox, "out.parquet/.grete/*/*").len(), 2);
}

mod long {
    use std::io::Write;

    use super::*;

    #[test]
    #[ignore = "needs DuckDB"]
    fn a_thousand_open_folders_take_no_more_memory_for_more_rows() {
        const ROW_BYTES: u64 = 4000;
        let sandbox = Sandbox::new(GRETE);
        let settings = "streams.output.schema=shop INT, note STRING\nstreams.output.partition.by=shop\n\
                        systems.files.roll.ms=3600000\n";
        sandbox.write("job.properties", settings);
        let peak = |rows: u64| {
            let mut file = std::io::BufWriter::new(std::fs::File::create(sandbox.path("in")).unwrap());
            let note = "x".repeat(ROW_BYTES as usize);
            (0..rows).for_each(|n| writeln!(file, r#"{{"shop":{},"note":"{n}{note}"}}"#, n % 1000).unwrap());
            drop(file);
            let folder = format!("{rows}.parquet");
            let mut job = sandbox.start(&format!("run copy --config-path job.properties --input in --output {folder}"));
            let mut peak = 0;
            while !job.has_ended() {
                let status = std::fs::read_to_string(format!("/proc/{}/status", job.child.id())).unwrap_or_default();
                let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
                peak = line.map_or(peak, |kibibytes| kibibytes.trim().parse::<u64>().unwrap() << 10);
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            assert!(job.wait().success());
            assert_eq!(
                (files(&sandbox, &format!("{folder}/*/*.parquet")).len(), count(&sandbox, &folder)),
                (1000, rows)
            );
            println!("{} MiB of rows took {} MiB", (rows * ROW_BYTES) >> 20, peak >> 20);
            peak
        };
        let few = peak(15_000);
        assert!(few > 0 && peak(90_000) < few + 75_000 * ROW_BYTES / 4);
    }
}
