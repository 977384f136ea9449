//! The connector `jdbc` and the format `parquet`.

use std::collections::BTreeSet;

use super::database::{Database, PASSWORD};
use super::lake::duckdb;
use crate::support::health::SHORT_MEMORY;
use crate::support::sandbox::{GRETE, Sandbox, sorted, until};

const COLUMNS: &str = "id BIGINT, shop STRING, price DECIMAL(20, 2), sold TIMESTAMP(6), seen TIMESTAMP_LTZ(3), photo BYTES, tags ARRAY<STRING>";

pub fn jdbc_options(database: &Database, table: &str) -> String {
    format!(
        "'connector' = 'jdbc', 'url' = 'jdbc:postgresql://{}/shop', 'table-name' = '{table}', 'username' = 'grete',
        'password' = '{PASSWORD}', 'sink.buffer-flush.max-rows' = '100', 'driver' = 'org.postgresql.Driver'",
        database.address()
    )
}

fn jdbc(database: &Database, table: &str) -> String {
    format!("WITH ({})", jdbc_options(database, table))
}

#[test]
#[ignore = "needs PostgreSQL and DuckDB"]
fn a_table_goes_to_parquet_and_back_and_an_updating_query_is_upserted() {
    let database = Database::start();
    let sandbox = Sandbox::new(GRETE);
    database.own(
        r"CREATE TABLE sales (id bigint PRIMARY KEY, shop text, price numeric(20, 2), sold timestamp, seen timestamptz, photo bytea, tags text[]);
        INSERT INTO sales SELECT n, 's/' || n % 3, 123456789012345678.90 - n, '2024-01-01 10:00:00.000001', '2024-01-01 10:00+02', '\x00ff', '{a,NULL}'
            FROM generate_series(1, 300) n;
        CREATE TABLE again (LIKE sales); CREATE TABLE counts (shop text PRIMARY KEY, sales bigint)",
    );
    let tables = format!(
        "CREATE TABLE sales ({COLUMNS}) {}; CREATE TABLE again ({COLUMNS}) {};
        CREATE TABLE counts (shop STRING, sales BIGINT, PRIMARY KEY (shop) NOT ENFORCED) {};
        CREATE TABLE lake ({COLUMNS}) PARTITIONED BY (shop)
            WITH ('connector' = 'filesystem', 'path' = 'lake', 'format' = 'parquet', 'parquet.compression' = 'ZSTD');
        CREATE TABLE orders (shop STRING) WITH ('connector' = 'embedded', 'topic' = 'orders', 'format' = 'raw');",
        jdbc(&database, "sales"),
        jdbc(&database, "public.again"),
        jdbc(&database, "counts"),
    );
    let run = |statement: &str, flags: &str| {
        sandbox.write("job.sql", format!("{tables}\n{statement};"));
        sandbox.run(&format!("run job.sql {flags}"))
    };
    run("INSERT INTO lake SELECT * FROM sales", "");
    assert_eq!(
        duckdb(
            &sandbox,
            "SELECT shop, price, sold, epoch_ms(seen), hex(photo), tags FROM 'lake/*/*.parquet' WHERE id = 1"
        ),
        "s/1|123456789012345677.90|2024-01-01 10:00:00.000001|1704096000000|00FF|[a, NULL]"
    );
    let other_folders = tables.replace("PARTITIONED BY (shop)", "PARTITIONED BY (shop, id)");
    sandbox.write("job.sql", format!("{other_folders} INSERT INTO lake SELECT * FROM sales;"));
    sandbox.fails("plan job.sql", 2, &["partitioned by (shop), not by (shop, id)"]);
    run("INSERT INTO again SELECT * FROM lake", "");
    assert_eq!(database.sql("SELECT count(*) FROM again"), "300");
    assert_eq!(database.sql("TABLE sales EXCEPT TABLE again"), "");
    run("INSERT INTO counts SELECT shop, COUNT(*) FROM lake GROUP BY shop", "");
    assert_eq!(sorted(&database.sql("TABLE counts")), ["s/0|100", "s/1|100", "s/2|100"]);

    database.sql("TRUNCATE counts");
    let rare = "INSERT INTO counts SELECT shop, COUNT(*) FROM orders GROUP BY shop HAVING COUNT(*) < 3";
    sandbox.feed("produce embedded:orders", "a\na\nb\n");
    run(rare, "--until-caught-up");
    assert_eq!(sorted(&database.sql("TABLE counts")), ["a|2", "b|1"]);
    sandbox.feed("produce embedded:orders", "a\nb\n");
    run(rare, "--until-caught-up");
    assert_eq!(database.sql("TABLE counts"), "b|2");

    let common = rare.replace("< 3", ">= 3");
    sandbox.write("job.sql", format!("{tables}\n{common};"));
    sandbox.fails("run job.sql --until-caught-up", 2, &["would stay", "empty the table", "grete reset"]);
    database.sql("TRUNCATE counts");
    sandbox.run("reset job.sql --yes");
    run(&common, "--until-caught-up");
    assert_eq!(database.sql("TABLE counts"), "a|3");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn types_that_are_strings_in_sql_mean_what_they_do_in_the_database() {
    let database = Database::start();
    let sandbox = Sandbox::new(GRETE);
    database.own(
        r#"CREATE TABLE carriers (code char(4), facts jsonb); INSERT INTO carriers VALUES ('UA', '{"a": "1\t"}');
        CREATE TABLE found (facts jsonb)"#,
    );
    sandbox.feed("produce embedded:codes", "UA\n");
    let script = format!(
        "CREATE TABLE codes (code STRING, now AS PROCTIME()) WITH ('connector' = 'embedded', 'topic' = 'codes', 'format' = 'raw');
        CREATE TABLE carriers (code STRING, facts STRING) {}; CREATE TABLE found (facts STRING) {};
        INSERT INTO found SELECT facts FROM codes o JOIN carriers FOR SYSTEM_TIME AS OF o.now c ON o.code = c.code;",
        jdbc(&database, "carriers"),
        jdbc(&database, "found"),
    );
    sandbox.write("job.sql", script);
    sandbox.run("run job.sql --bounded");
    assert_eq!(database.sql("SELECT count(*) FROM found JOIN carriers USING (facts)"), "1");
}

/// Joins the topic `orders` with the table `customers`, which has these options.
fn lookup_script(database: &Database, options: &str, query: &str) -> String {
    format!(
        "CREATE TABLE orders (n INT, customer BIGINT, city STRING, now AS PROCTIME())
            WITH ('connector' = 'embedded', 'topic' = 'orders', 'format' = 'csv', 'csv.null-literal' = 'none');
        CREATE TABLE customers (id INT, name STRING, city STRING, loud AS UPPER(name)) WITH ({} {options});
        {query};",
        jdbc_options(database, "customers")
    )
}

const BY_ID: &str =
    "SELECT n, loud FROM orders o LEFT JOIN customers FOR SYSTEM_TIME AS OF o.now c ON o.customer = c.id";
const CUSTOMERS: &str = "CREATE TABLE customers (id int PRIMARY KEY, name text, city text);
    INSERT INTO customers VALUES (1, 'ada', 'Oslo'), (2, 'bob', 'Oslo'), (3, 'cy', 'O''; --')";

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_are_looked_up_by_any_columns_in_order_and_many_in_a_query() {
    let database = Database::start();
    let sandbox = Sandbox::new(GRETE);
    let write = |options: &str, query: &str| sandbox.write("job.sql", lookup_script(&database, options, query));
    let rows = |options: &str, query: &str| {
        write(options, query);
        sandbox.run("run job.sql --bounded")
    };
    sandbox.feed("produce embedded:orders", "1,2,Oslo\n2,none,none\n3,9000000000,O'; --\n4,2,Rome\n");
    write("", BY_ID);
    sandbox.fails("plan job.sql", 2, &["no table customers"]);
    database.own(CUSTOMERS);
    assert_eq!(rows("", BY_ID), "+I[1, BOB]\n+I[2, null]\n+I[3, null]\n+I[4, BOB]\n");
    let by_city = "SELECT n, name FROM orders o JOIN customers FOR SYSTEM_TIME AS OF o.now c ON o.city = c.city";
    assert_eq!(sorted(&rows("", by_city)), ["+I[1, ada]", "+I[1, bob]", "+I[3, cy]"]);
    let others = format!("{by_city} AND c.id <> o.customer AND loud = 'ADA'");
    assert_eq!(rows(", 'lookup.cache.max-rows' = '10', 'lookup.max-retries' = '3'", &others), "+I[1, ada]\n");
    write("", &BY_ID.replace(" = ", " < "));
    sandbox.fails("plan job.sql", 2, &["no key"]);
    write(", 'lookup.cache' = 'PARTIAL'", BY_ID);
    sandbox.fails("plan job.sql", 2, &["no limit"]);

    // The view's names tell which query has given them.
    database.own(
        "ALTER TABLE customers RENAME TO people;
        CREATE VIEW customers AS SELECT id, statement_timestamp()::text AS name, city FROM people",
    );
    sandbox.feed("produce embedded:orders", String::from_iter((5..2000).map(|n| format!("{n},{},x\n", n % 3 + 1))));
    let found = rows("", BY_ID);
    let (numbers, queries): (Vec<_>, BTreeSet<_>) = found.lines().map(|row| row.split_once(',').unwrap()).unzip();
    assert!(numbers.into_iter().eq((1..2000).map(|n| format!("+I[{n}"))));
    assert!((2..1000).contains(&queries.len()), "{}", queries.len());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn lookups_are_cached_only_if_asked_and_wait_for_their_database() {
    let database = Database::start();
    let sandbox = Sandbox::new(GRETE);
    database.own(CUSTOMERS);
    let cached = ", 'lookup.cache' = 'PARTIAL', 'lookup.partial-cache.expire-after-write' = '1 h',
        'lookup.partial-cache.cache-missing-key' = 'false'";
    sandbox.feed("produce embedded:orders", "1,1,x\n2,4,x\n");
    let jobs = [("fresh", ""), ("cached", cached)].map(|(name, options)| {
        sandbox.write(&format!("{name}.sql"), lookup_script(&database, options, BY_ID));
        sandbox.start(&format!("run {name}.sql --name {name} --config {SHORT_MEMORY}"))
    });
    let rows = |job: usize, count: usize| {
        let rows = || Vec::from_iter(jobs[job].said().lines().filter(|line| line.starts_with("+I")).map(String::from));
        until("the rows are joined", || rows().len() >= count);
        rows().concat()
    };
    assert_eq!([rows(0, 2), rows(1, 2)], ["+I[1, ADA]+I[2, null]"; 2]);
    database.sql("UPDATE customers SET name = 'eve'; INSERT INTO customers VALUES (4, 'dan')");
    sandbox.feed("produce embedded:orders", "3,1,x\n4,4,x\n");
    assert!(rows(0, 4).ends_with("+I[3, EVE]+I[4, DAN]"));
    assert!(rows(1, 4).ends_with("+I[3, ADA]+I[4, DAN]"));

    database.crash();
    sandbox.feed("produce embedded:orders", "5,2,x\n");
    until("status names the database", || sandbox.await_unhealthy("fresh").to_string().contains(&database.address()));
    database.up();
    assert!(rows(0, 5).ends_with("+I[4, DAN]+I[5, EVE]"));
    sandbox.await_healthy("fresh");
    assert!(!jobs[0].said().contains(PASSWORD));
}
