//! Delivers rows to a table. Each batch is one transaction, together with its receipt.

mod cells;
mod changes;
mod mapping;
mod receipts;
mod statements;

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::SinkExt;
use grete_connector::delivery::{DeliveredOutput, Delivery, DeliveryTask, Receipt, Rejection};
use grete_connector::system::async_trait;
use grete_core::batch::RawRecord;
use grete_core::{Config, Error, Result, setting};
use tokio_postgres::Client;

use self::changes::Changes;
use self::mapping::Mapping;
use self::receipts::Receipts;
use crate::connection::{Connection, Database, explain, fault_of_row};
use crate::table::Table;

const BATCH_BYTES: usize = 4 << 20;

setting! {
    /// The most rows in one of the database's transactions.
    BATCH_ROWS: usize = ["streams.*.batch.rows"], default "50000";
    /// How long a row waits for others.
    BATCH_WAIT: Duration = ["streams.*.batch.ms"], default "100";
}

pub async fn check(client: &Client, output: &DeliveredOutput, config: &Config) -> Result<()> {
    let mapping = Mapping::new(Table::get(client, &output.stream).await?, output, config)?;
    receipts::check(client, &mapping).await
}

pub struct TableDelivery {
    connection: Connection,
    receipts: Receipts,
    changes: Changes,
    /// The offset in the last receipt. A failover may lose that.
    published: i64,
    /// The output's id, if a bad record stops the job.
    stops: Option<String>,
    most_rows: usize,
    wait: Duration,
}

impl TableDelivery {
    pub async fn open(
        database: &Rc<Database>,
        output: &DeliveredOutput,
        task: &DeliveryTask,
        config: &Config,
    ) -> Result<(Self, Receipt)> {
        let mut connection = Connection::named(database, receipts::connection_name(&task.lineage));
        let table = connection.persist(async |client| Table::get(client, &output.stream).await).await?;
        let mapping = Mapping::new(table, output, config)?;
        let receipts = Receipts::new(&mapping.table, &task.lineage);
        let receipt = connection.persist(async |client| receipts.take_over(client).await).await?;
        let delivery = Self {
            connection,
            receipts,
            changes: Changes::new(mapping),
            published: receipt.next,
            stops: task.stops_at_bad_records.then(|| output.id.clone()),
            most_rows: config.get(&BATCH_ROWS.of(&output.id))?,
            wait: config.get(&BATCH_WAIT.of(&output.id))?,
        };
        Ok((delivery, receipt))
    }
}

#[async_trait(?Send)]
impl Delivery for TableDelivery {
    fn add(&mut self, record: &RawRecord<'_>) -> Result<()> {
        self.changes.add(record)
    }

    fn is_full(&self) -> bool {
        self.changes.count() >= self.most_rows || self.changes.bytes() >= BATCH_BYTES
    }

    fn longest_wait(&self) -> Duration {
        self.wait
    }

    async fn publish(&mut self, receipt: Receipt) -> Result<Receipt> {
        let Self { connection, receipts, changes, stops, published, .. } = self;
        let mut is_repeat = false;
        let transact = async |client: &Client| {
            if std::mem::replace(&mut is_repeat, true) {
                receipts.end_stale_connections(client).await?;
            }
            // A deferred constraint would fail the commit, where no row can be blamed. A commit must outlive a crash.
            let begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE; \
                         SELECT set_config('synchronous_commit', 'on', true) \
                         WHERE current_setting('synchronous_commit') = 'off'";
            client.batch_execute(begin).await.map_err(explain)?;
            let mut stored = receipts.lock(client).await?;
            if stored.next < *published {
                return Err(Error::fenced("the database has gone back to an earlier receipt"));
            }
            // An earlier attempt may have been committed, and only its answer lost.
            if stored.next < receipt.next {
                stored = receipt.clone();
                stored.rejected.extend(apply_all(client, changes, stops.as_deref()).await?);
                receipts.store(client, &stored).await?;
            }
            client.batch_execute("COMMIT").await.map_err(explain)?;
            Ok(stored)
        };
        let stored = connection.persist(transact).await?;
        changes.clear();
        *published = stored.next;
        Ok(stored)
    }
}

/// Applies the changes in order, and finds those that the server refuses by halving.
async fn apply_all(client: &Client, changes: &Changes, stops: Option<&str>) -> Result<Vec<Rejection>> {
    let mut rejected = Vec::new();
    let mut runs = changes.runs();
    runs.reverse();
    let mut is_first = true;
    while let Some(run) = runs.pop() {
        client.batch_execute("SAVEPOINT run").await.map_err(explain)?;
        let Err(error) = apply(client, changes, run.clone(), is_first).await else {
            client.batch_execute("RELEASE run").await.map_err(explain)?;
            is_first = false;
            continue;
        };
        let Some(reason) = fault_of_row(&error) else { return Err(explain(error)) };
        client.batch_execute("ROLLBACK TO run; RELEASE run").await.map_err(explain)?;
        if run.len() > 1 {
            let middle = run.start.midpoint(run.end);
            runs.extend([middle..run.end, run.start..middle]);
            continue;
        }
        let rejection = Rejection::new(changes.offset(run.start), &reason);
        match stops {
            Some(output) => return Err(rejection.stop(output)),
            None => rejected.push(rejection),
        }
    }
    Ok(rejected)
}

async fn apply(
    client: &Client,
    changes: &Changes,
    run: Range<usize>,
    is_first: bool,
) -> Result<(), tokio_postgres::Error> {
    let (statements, rows, deletions) = changes.render(run);
    if let Some(staging) = &statements.staging {
        client.batch_execute(&staging.create).await?;
        if !is_first {
            client.batch_execute(&staging.empty).await?;
        }
    }
    copy(client, &statements.copy, rows).await?;
    let Some(staging) = &statements.staging else { return Ok(()) };
    if !deletions.is_empty() {
        copy(client, &staging.copy_deletions, deletions).await?;
        client.batch_execute(&staging.delete).await?;
    }
    client.batch_execute(&staging.upsert).await
}

async fn copy(client: &Client, statement: &str, lines: Vec<u8>) -> Result<(), tokio_postgres::Error> {
    let mut sink = std::pin::pin!(client.copy_in(statement).await?);
    let sent = sink.send(Bytes::from(lines)).await;
    // The server's own answer says more than a failure to send.
    sink.finish().await.and(sent)
}
