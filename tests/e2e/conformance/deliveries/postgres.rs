//! Tables as outputs, as inputs and for lookups.

use std::collections::BTreeMap;

use grete_connector::system::{Framing, Patience, Position};
use grete_connector::{Systems, block_on};
use grete_core::{Config, Split};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::database::{Database, PASSWORD};
use super::{AWAY, ORDERS, all_once, destination, fence_a_predecessor, suffer};
use crate::support::health::SHORT_MEMORY;
use crate::support::sandbox::{GRETE, Running, Sandbox, example, sorted, until};
use crate::support::streams::seed;

#[test]
#[ignore = "needs PostgreSQL"]
fn serde_types_go_into_a_table_and_come_back() {
    let database = Database::start();
    let sandbox = Sandbox::new(example("trials"));
    database.own(
        r#"CREATE TYPE state AS ENUM ('Open', 'Shipped');
        CREATE TABLE "Or'ders" (id bigint PRIMARY KEY, note text, price float8, paid bool, state state, at timestamptz,
            day date, tags text[], lines jsonb, sizes json, "t" serial)"#,
    );
    let url = database.url("Or'ders");
    sandbox.write("orders.json", ORDERS);
    sandbox.run(&format!("run orders --input orders.json --output {url}"));
    let first = r#"SELECT note = E'tab\t \\N ''q'' "é"\n\\.', price, paid, state, at, day, tags[2] IS NULL, tags[3],
        lines->0->'counts', sizes->'m' FROM "Or'ders" WHERE id = 1"#;
    assert_eq!(database.sql(first), r#"t|0.1|t|Open|2024-02-29 23:59:59.123456+00|1969-12-31|f|"\|[1, 2]|-2"#);
    assert_eq!(database.sql(r#"SELECT id, tags FROM "Or'ders" WHERE note IS NULL"#), "9007199254740993|{}");

    let values = |text: &str| Vec::<serde_json::Value>::from_iter(text.lines().map(|line| line.parse().unwrap()));
    assert_eq!(values(&sandbox.run(&format!("run orders --input {url}"))), values(ORDERS));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn upserts_and_deletions_end_as_a_model_does_and_violations_are_bad_records() {
    let database = Database::start();
    let sandbox = Sandbox::new(GRETE);
    database.own(
        "CREATE TABLE stock (shop int, item text, count int CHECK (count >= 0), seen int DEFAULT 7, PRIMARY KEY (shop, item))",
    );
    let mut random = StdRng::seed_from_u64(seed());
    let (mut model, mut lines, mut bad) = (BTreeMap::new(), String::new(), 0);
    for n in 0..3000 {
        let (shop, item) = (random.random_range(0..5), random.random_range(0..20));
        let key = format!(r#""shop":{shop},"item":"i{item:02}""#);
        lines += &format!("{{{key}}}|");
        if random.random_ratio(1, 4) {
            model.remove(&(shop, item));
        } else if n > 2900 && n % 10 == 0 {
            lines = lines.rsplit_once('\n').unwrap().0.to_owned();
            lines += &format!("\nbad|{{\"shop\":9,\"item\":\"{n}\",\"count\":-1}}");
            bad += 1;
        } else {
            lines += &format!("{{{key},\"count\":{n}{}}}", if n % 97 == 0 { ",\"seen\":7" } else { "" });
            model.insert((shop, item), format!("{shop}|i{item:02}|{n}|7"));
        }
        lines.push('\n');
    }
    let brokers = crate::support::kafka::Brokers::shared();
    let topic = crate::support::kafka::unique("stock");
    let input = format!("kafka://{}/{topic}", brokers.bootstrap());
    sandbox.feed(&format!("produce {input} --partitions 3"), "");
    brokers.kcat(&format!("-P -Z -K| -t {topic}"), lines.as_bytes());

    let run = format!("run copy --name {topic} --input {input} --output {} --until-caught-up", database.url("stock"));
    sandbox.fails(&run, 1, &["stock_count_check", "streams.output.on.error"]);
    sandbox.run(&format!("{run} --config streams.output.on.error=dead-letter --config streams.output.batch.rows=700"));
    assert_eq!(database.sql("SELECT * FROM stock ORDER BY 1, 2"), Vec::from_iter(model.into_values()).join("\n"));
    let letters = brokers.read(&format!("grete.{topic}.1.dead-letters"), "%h");
    assert_eq!(letters.len(), bad);
    assert!(letters.iter().all(|headers| headers.contains("stock_count_check")), "{letters:?}");

    database.sql("DELETE FROM grete_receipts");
    brokers.kcat(&format!("-P -t {topic}"), br#"{"shop":1,"item":"new"}"#);
    sandbox.fails(&run, 1, &["has lost records"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn plan_checks_the_login_the_table_and_the_privileges() {
    let database = Database::start();
    let sandbox = Sandbox::new(example("trials"));
    sandbox.write("orders.json", ORDERS);
    let plan = |url: &str| format!("plan orders --input orders.json --output {url}");
    let refused = |change: &str, words: &[&str]| {
        database.sql(change);
        sandbox.fails(&plan(&database.url("orders")), 2, words);
    };
    refused("", &["no table orders"]);
    refused("CREATE TABLE orders (id bigint PRIMARY KEY)", &["no column note"]);
    refused(
        "ALTER TABLE orders ADD note text, ADD price int, ADD paid bool, ADD state text, ADD at timestamptz, ADD day date,
            ADD tags text[], ADD lines jsonb, ADD sizes jsonb, ADD shop int NOT NULL",
        &["price", "integer"],
    );
    refused("ALTER TABLE orders ALTER price TYPE numeric", &["needs a value", "shop"]);
    refused("ALTER TABLE orders DROP shop", &["privilege INSERT"]);
    refused("GRANT INSERT, SELECT, UPDATE ON orders TO grete", &["privilege DELETE"]);
    refused("GRANT DELETE ON orders TO grete; REVOKE CREATE ON SCHEMA public FROM grete", &["grete_receipts"]);
    database.sql("GRANT CREATE ON SCHEMA public TO grete");
    let url = database.url("orders");
    sandbox.fails(&format!("{} --config streams.output.upsert.by=day", plan(&url)), 2, &["no unique key (day)"]);
    let shown = sandbox.run(&plan(&url));
    assert!(shown.contains("postgres:orders, exactly-once") && !shown.contains(PASSWORD), "{shown}");
    assert_eq!(database.sql("SELECT to_regclass('grete_receipts')"), "");

    sandbox.fails(&plan(&url.replace(PASSWORD, "wrong")), 2, &["password authentication failed"]);
    let trusting = format!("{url}?sslrootcert={}", database.certificate().display());
    sandbox.fails(&plan(&trusting), 2, &["certificate"]);
    sandbox.fails(&plan(&format!("{}?sslmode=require", url.replace("127.0.0.1", "localhost"))), 2, &["certificate"]);
    sandbox.run(&plan(&trusting.replace("127.0.0.1", "localhost")));
    database.crash();
    sandbox.fails(&plan(&url), 1, &[&database.address()]);
}

#[test]
#[ignore = "needs PostgreSQL and Kafka"]
fn kills_pauses_and_crashes_of_the_database_lose_and_repeat_nothing() {
    let database = Database::start();
    database.own("CREATE TABLE rows (place serial, key int, n bigint)");
    let has_rows = |count| database.sql("SELECT count(*) FROM rows").parse::<u64>().unwrap() >= count;
    suffer(&Sandbox::new(GRETE), &database.url("rows"), Some(&database), has_rows);
    assert_eq!(database.sql("SELECT count(*), count(DISTINCT n), sum(n) FROM rows"), all_once());
    let overtaken =
        "SELECT count(*) FROM (SELECT n < lag(n) OVER (PARTITION BY key ORDER BY place) AS is FROM rows) r WHERE r.is";
    assert_eq!(database.sql(overtaken), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_job_waits_for_its_database_and_says_so_and_a_predecessor_cannot_write() {
    let database = Database::start();
    let sandbox = Sandbox::new(GRETE).with("PGPASSWORD", PASSWORD);
    database.own("CREATE TABLE rows (n bigint); CREATE TABLE fenced (n bigint)");
    fence_a_predecessor(Config::default(), &database.url("fenced"));
    assert_eq!(database.sql("SELECT * FROM fenced ORDER BY n"), "0\n1");

    // What a predecessor holds that was paused in the middle of a transaction.
    let mut psql = std::process::Command::new("psql");
    psql.arg(format!("postgresql://grete:{PASSWORD}@{}/shop?application_name=grete%200123", database.address()));
    psql.args(["-Xc", "DELETE FROM grete_receipts; SELECT pg_sleep(600)"]);
    let mut paused = Running::new(psql);
    let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    until("it holds its locks", || database.sql(sleepers) == "1");
    let (destination, output, task) = destination(Config::default(), &database.url("fenced"));
    assert_eq!(block_on(async { Ok(destination.open(&output, &task).await?.1.next) }), Ok(5));
    assert!(!paused.wait().success());

    sandbox.feed("produce embedded:rows", "{\"n\":1}\n");
    let url = format!("postgresql://grete@{}/shop/rows", database.address());
    let mut job =
        sandbox.start(&format!("run copy --name waits --input embedded:rows --output {url} --config {SHORT_MEMORY}"));
    until("the row arrives", || database.sql("SELECT * FROM rows") == "1");
    database.crash();
    sandbox.feed("produce embedded:rows", "{\"n\":2}\n");
    assert!(sandbox.await_diagnosis("waits", AWAY).to_string().contains("waiting for PostgreSQL at"));
    database.up();
    until("the next row arrives", || database.sql("SELECT * FROM rows ORDER BY n") == "1\n2");
    sandbox.await_healthy("waits");
    job.interrupt();
    assert!(!job.said().contains(PASSWORD));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_are_looked_up_and_a_reading_goes_on_behind_its_last_key_in_one_snapshot() {
    let database = Database::start();
    let sandbox = Sandbox::new(example("trials"));
    database.own("CREATE TABLE names (n int PRIMARY KEY, name text); INSERT INTO names SELECT n, 'n' || n FROM generate_series(1, 300) n");
    let keys = String::from_iter((0..400).map(|n| format!("{n}|\n"))) + "1; DROP TABLE names|\n";
    sandbox.feed("produce embedded:keys --key-separator |", keys);
    let run = format!("run names --input embedded:keys --config names.url={}", database.url("names"));
    sandbox.fails(&format!("{run} --bounded"), 1, &["invalid input syntax"]);
    let found = sandbox.run(&format!("{run} --bounded --config streams.input.on.error=skip"));
    let name = |n| if (1..=300).contains(&n) { format!("{n}\tn{n}\n") } else { format!("{n}\tnobody\n") };
    assert_eq!(sorted(&found), sorted(&String::from_iter((0..400).map(name))));

    let mut config = Config::default();
    let table = grete_connector::locate(&mut config, &database.url("names")).unwrap();
    let read = async |config: &Config, change: &str| {
        let mut reader = Systems::new(config, Patience::Endless).source(&table.system)?.reader();
        let mut position = Position::default();
        reader.subscribe(0, Split::new("names", 0), position.clone(), Framing::JsonLines);
        reader.next().await?;
        position.offset = 10;
        reader.bookmark(0, &mut position)?;
        database.sql(change);
        reader.subscribe(0, Split::new("names", 0), position, Framing::JsonLines);
        let mut rows = Vec::new();
        loop {
            let chunk = reader.next().await?;
            for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
                rows.push(String::from_utf8(record?.value.unwrap().to_vec())?);
            }
            if chunk.last {
                return Ok(rows);
            } else if chunk.next < 50 {
                database.crash();
                database.up();
            }
        }
    };
    let rest = Vec::from_iter((11..300).map(|n| format!(r#"{{"n":{n},"name":"n{n}"}}"#)));
    assert_eq!(block_on(read(&config, "DELETE FROM names WHERE n = 300")).unwrap(), rest);
    for change in
        ["UPDATE names SET name = '' WHERE n = 10", "INSERT INTO names VALUES (0)", "DELETE FROM names WHERE n = 0"]
    {
        let error = block_on(read(&config, change)).unwrap_err().to_string();
        assert!(error.contains("have changed") && error.contains("systems.postgres.mix.snapshots"), "{error}");
    }
    config.insert("systems.postgres.mix.snapshots", "true");
    assert_eq!(block_on(read(&config, "DELETE FROM names WHERE n < 5")).unwrap(), rest);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_column_without_a_zone_refuses_a_time_whose_offset_it_would_drop() {
    let database = Database::start();
    let sandbox = Sandbox::new(GRETE);
    database.own("CREATE TABLE times (at timestamp, clock time, many timestamp[])");
    let good =
        ["2024-01-01T10:00:00.0Z", "2024-01-01 10:00:00+00:00", "2024-01-01 10:00", "Mon Jan 1 10:00:00 AM 2024"];
    let bad = ["2024-01-01T10:00:00+02:00", "2024-01-01 10:00:00.5 -0030", "2024-01-01 10:00 Europe/Oslo"];
    let rows = String::from_iter(good.iter().chain(&bad).map(|at| format!("{{\"at\":\"{at}\"}}\n")));
    let others = r#"{"clock":"10:00-05"}
{"many":[["2024-01-01T10:00+01"]]}
{"at":"2024-01-01T10:00:00","clock":"10:00","many":[["2024-01-01T10:00Z"]]}"#;
    sandbox.write("rows.json", rows + others);
    let run = format!("run copy --input rows.json --output {}", database.url("times"));
    sandbox.fails(&run, 1, &["keeps no zone", "streams.output.on.error"]);
    sandbox.run(&format!("{run} --config streams.output.on.error=skip"));
    assert_eq!(database.sql("SELECT at, count(*), count(many) FROM times GROUP BY at"), "2024-01-01 10:00:00|5|1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_change_of_the_job_keeps_its_receipts_and_moves_no_undelivered_record() {
    let database = Database::start();
    let sandbox = Sandbox::new(GRETE);
    database.own("CREATE TABLE rows (n bigint CHECK (n < 3))");
    let run = |input: &str, n: u32, tasks: u32| {
        sandbox.feed(&format!("produce embedded:{input}"), format!("{{\"n\":{n}}}\n"));
        let output = format!("--output {} --config streams.output.delivery.tasks={tasks}", database.url("rows"));
        format!("run copy --name changes --input embedded:{input} {output} --until-caught-up")
    };
    sandbox.run(&run("first", 1, 1));
    sandbox.run(&run("second", 2, 1));
    assert_eq!(database.sql("SELECT count(*) FROM grete_receipts"), "1");

    sandbox.fails(&run("second", 3, 1), 1, &["rows_n_check"]);
    database.sql("ALTER TABLE rows DROP CONSTRAINT rows_n_check");
    sandbox.fails(&run("second", 4, 2), 2, &["output-delivery has unread records"]);
    database.own("CREATE TABLE others (n bigint)");
    sandbox.fails(&run("second", 5, 1).replace("/rows", "/others"), 2, &["meant for", "--drain"]);
    sandbox.run(&run("second", 5, 1));
    sandbox.run(&run("second", 6, 2));
    sandbox.run(&run("second", 7, 1));
    sandbox.run("run copy --name changes --input embedded:second --output embedded:out --until-caught-up --config job.default.system=embedded");
    assert_eq!(database.sql("SELECT string_agg(n::text, '' ORDER BY n) FROM rows"), "12345567");
}
