//! The table of receipts, beside the table that is written. It has a row for each lineage, which names its one writer.

use grete_connector::delivery::Receipt;
use grete_core::stored::Stored;
use grete_core::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio_postgres::Client;

use super::mapping::Mapping;
use crate::connection::explain;
use crate::table::Table;

const NAME: &str = "grete_receipts";
const COLUMNS: &str = "(lineage text PRIMARY KEY, target text NOT NULL, writer bigint NOT NULL, receipt text NOT NULL)";
const END_OTHERS: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = $1 AND usename = current_user AND pid <> pg_backend_pid()";
const PRIVILEGES: &str = "
    SELECT has_table_privilege(r, 'SELECT') AND has_table_privilege(r, 'INSERT') AND has_table_privilege(r, 'UPDATE'),
           has_schema_privilege(relnamespace, 'CREATE'), has_database_privilege(current_database(), 'TEMPORARY'),
           pg_is_in_recovery()
    FROM pg_class, to_regclass($1) r WHERE oid = $2";

#[derive(Serialize, Deserialize)]
struct StoredReceipt {
    #[serde(flatten)]
    receipt: Receipt,
}

impl Stored for StoredReceipt {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "receipt of a table";
}

fn write(receipt: &Receipt) -> Result<String> {
    Ok(String::from_utf8(StoredReceipt { receipt: receipt.clone() }.to_stored()?)?)
}

fn read(row: &tokio_postgres::Row) -> Result<Receipt> {
    Ok(StoredReceipt::from_stored(row.try_get::<_, &str>(0)?.as_bytes())?.receipt)
}

pub fn connection_name(lineage: &str) -> String {
    format!("grete {lineage}")
}

/// Refuses a database in which a delivery could not keep its receipt, or stage its rows.
pub async fn check(client: &Client, mapping: &Mapping) -> Result<()> {
    let name = format!("{}.{NAME}", mapping.table.schema);
    let row = client.query_one(PRIVILEGES, &[&name, &mapping.table.oid]).await.map_err(explain)?;
    let grant = format!("GRANT SELECT, INSERT, UPDATE ON {name} TO the user");
    let (problem, remedy) = match row.try_get(0)? {
        _ if row.try_get(3)? => ("the server is a standby".into(), "name the primary".into()),
        Some(false) => (format!("the user may not keep receipts in {name}"), grant),
        None if !row.try_get(1)? => {
            (format!("the user may not create {name}"), format!("CREATE TABLE {name} {COLUMNS}, and {grant}"))
        }
        _ if !mapping.key.is_empty() && !row.try_get(2)? => {
            ("upserts need a temporary table".into(), "GRANT TEMPORARY ON DATABASE to the user".into())
        }
        _ => return Ok(()),
    };
    Err(Error::config(problem).remedy(remedy))
}

pub struct Receipts {
    name: String,
    target: String,
    lineage: String,
    writer: i64,
}

impl Receipts {
    pub fn new(table: &Table, lineage: &str) -> Self {
        let name = format!("{}.{NAME}", table.schema);
        Self { name, target: table.name.clone(), lineage: lineage.to_owned(), writer: rand::random() }
    }

    /// Becomes the lineage's writer, and gives its last receipt.
    pub async fn take_over(&self, client: &Client) -> Result<Receipt> {
        let Self { name, target, lineage, writer } = self;
        if Table::find(client, name).await?.is_none() {
            // Two that create it at once would collide.
            let lock = format!("SELECT pg_advisory_xact_lock(hashtext('{NAME}'))");
            client
                .batch_execute(&format!("{lock}; CREATE TABLE IF NOT EXISTS {name} {COLUMNS}"))
                .await
                .map_err(explain)?;
        }
        // A predecessor that was paused in a transaction holds its locks.
        client.execute(END_OTHERS, &[&connection_name(lineage)]).await.map_err(explain)?;
        let take = format!(
            "INSERT INTO {name} VALUES ($1, $2, $3, $4) ON CONFLICT (lineage) DO UPDATE SET writer = $3 RETURNING receipt"
        );
        read(
            &client
                .query_one(&take, &[lineage, target, writer, &write(&Receipt::default())?])
                .await
                .map_err(explain)?,
        )
    }

    /// After a connection broke: ends what the server may still have of it, unless there is a successor.
    pub async fn end_stale_connections(&self, client: &Client) -> Result<()> {
        self.get(client, "").await?;
        client.execute(END_OTHERS, &[&connection_name(&self.lineage)]).await.map(drop).map_err(explain)
    }

    /// The last receipt. No successor can take over until the transaction ends.
    pub async fn lock(&self, client: &Client) -> Result<Receipt> {
        self.get(client, "FOR UPDATE").await
    }

    async fn get(&self, client: &Client, locking: &str) -> Result<Receipt> {
        let query = format!("SELECT receipt FROM {} WHERE lineage = $1 AND writer = $2 {locking}", self.name);
        let row = client.query_opt(&query, &[&self.lineage, &self.writer]).await.map_err(explain)?;
        read(&row.ok_or_else(|| Error::fenced(format!("another task has taken over table {}", self.target)))?)
    }

    pub async fn store(&self, client: &Client, receipt: &Receipt) -> Result<()> {
        let update = format!("UPDATE {} SET receipt = $2 WHERE lineage = $1", self.name);
        client.execute(&update, &[&self.lineage, &write(receipt)?]).await.map(drop).map_err(explain)
    }
}
