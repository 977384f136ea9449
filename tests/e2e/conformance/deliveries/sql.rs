//! The connector `jdbc` and the format `parquet`.

use super::database::{Database, PASSWORD};
use super::lake::duckdb;
use crate::support::sandbox::{GRETE, Sandbox, sorted};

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
}
