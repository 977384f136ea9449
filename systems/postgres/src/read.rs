//! Reads a table as JSON objects, in the order of its primary key.
//!
//! A reading sees one snapshot. After a crash or an outage it goes on behind the last key, in a new one. If the rows
//! up to that key are the same there, the job gets just what the new snapshot holds.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use futures_util::future::select_all;
use grete_connector::system::{Chunk, Framing, Position, Reader, Subscription, async_trait};
use grete_core::batch::{BatchBuilder, RawRecord};
use grete_core::stored::Stored;
use grete_core::{Error, Result, ResultExt, Split, now_ms};
use serde::{Deserialize, Serialize};
use tokio::task::{JoinHandle, spawn_local};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row};

use crate::connection::{Connection, Database, explain};
use crate::table::Table;

const CHUNK_BYTES: usize = 512 << 10;
const FIRST_ROWS: usize = 16;
const MOST_ROWS: usize = 5000;

/// What a position needs beside its offset.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Bookmark {
    /// The key of the row before it, as text.
    after: Vec<String>,
    /// The wrapping sum of the hashes of all rows before it.
    digest: i64,
    is_end: bool,
}

impl Stored for Bookmark {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "place in a table";
}

struct Scan {
    connection: Connection,
    table: String,
    subscription: Subscription,
    next: i64,
    last: Bookmark,
    rows_per_fetch: usize,
    mixes_snapshots: bool,
}

/// A chunk, and the place after each of its rows.
type Page = (Chunk, Vec<Bookmark>);

impl Scan {
    async fn read(mut self) -> Result<(Self, Page)> {
        let Self { connection, table, next, last, rows_per_fetch, mixes_snapshots, .. } = &mut self;
        let fetch = format!("FETCH {rows_per_fetch} FROM grete_rows");
        let fetch = async |client: &Client| -> Result<Vec<Row>> {
            let cursor = client.query_opt("SELECT 1 FROM pg_cursors WHERE name = 'grete_rows'", &[]).await;
            if cursor.map_err(explain)?.is_none() {
                begin(client, table, *next, last, *mixes_snapshots).await?;
            }
            client.query(&fetch, &[]).await.map_err(explain)
        };
        let rows = if last.is_end {
            Vec::new()
        } else {
            connection.persist(fetch).await.context(|| format!("table {table}"))?
        };

        let mut batch = BatchBuilder::default();
        let mut places = Vec::new();
        let mut digest = self.last.digest;
        let timestamp = now_ms();
        for row in &rows {
            let value = Some(row.try_get::<_, &str>(0)?.as_bytes());
            let _never_full = batch.push(&RawRecord { timestamp, value, ..RawRecord::default() }, usize::MAX);
            digest = digest.wrapping_add(row.try_get(2)?);
            places.push(Bookmark { after: row.try_get(1)?, digest, is_end: false });
        }
        let is_end = rows.len() < self.rows_per_fetch;
        if let Some(place) = places.last() {
            self.last = place.clone();
        }
        self.rows_per_fetch = (CHUNK_BYTES * rows.len() / batch.bytes().max(1)).clamp(1, MOST_ROWS);
        let batches = Vec::from_iter(batch.finish().map(|batch| batch.into_batch(self.next)));
        self.next += rows.len() as i64;
        let end = is_end.then_some(self.next);
        let chunk = Chunk { subscription: self.subscription, batches, next: self.next, end, last: is_end };
        Ok((self, (chunk, places)))
    }
}

async fn begin(client: &Client, name: &str, offset: i64, last: &Bookmark, mixes_snapshots: bool) -> Result<()> {
    let after = &last.after;
    let table = Table::get(client, name).await?;
    let key = || table.primary_key.iter().copied();
    if offset > 0 && (after.is_empty() || after.len() != key().count()) {
        return Err(Error::permanent("its reading was broken off, and without a primary key it cannot go on")
            .remedy("run the job again from the start; give the table a primary key so that this cannot happen"));
    }
    let columns = table.list(key(), |column| format!("t.{}", column.quoted));
    let texts = table.list(key(), |column| format!("t.{}::text", column.quoted));
    let mut numbers = 1..;
    let last_key = table.list(key(), |it| format!("${}::text::{}", numbers.next().unwrap_or(0), it.bare_type));
    let values = Vec::from_iter(after.iter().map(|value| value as &(dyn ToSql + Sync)));
    let json = table.row_as_json();
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0";
    client.batch_execute(begin).await.map_err(explain)?;

    if !after.is_empty() && !mixes_snapshots {
        let sum = format!(
            "SELECT coalesce(sum(hashtextextended({json} COLLATE \"C\", 0)), 0)::text FROM {} t WHERE ({columns}) <= ({last_key})",
            table.name
        );
        let sum: i128 = client.query_one(&sum, &values).await.map_err(explain)?.try_get::<_, &str>(0)?.parse()?;
        if sum as i64 != last.digest {
            return Err(Error::permanent("its reading was broken off, and the rows that were read have changed since")
                .remedy(
                    "start afresh with `grete reset`; or set systems.postgres.mix.snapshots=true to go on with the \
                     remaining rows as they are now",
                ));
        }
    }

    let mut rows = format!("SELECT {json} AS line, ARRAY[{texts}]::text[] AS place FROM {} t", table.name);
    if !after.is_empty() {
        rows += &format!(" WHERE ({columns}) > ({last_key})");
    }
    if !columns.is_empty() {
        rows += &format!(" ORDER BY {columns}");
    }
    // The offset keeps the server from making each row's JSON twice.
    let query = format!("SELECT line, place, hashtextextended(line COLLATE \"C\", 0) FROM ({rows} OFFSET 0) r");
    client
        .execute(&format!("DECLARE grete_rows NO SCROLL CURSOR FOR {query}"), &values)
        .await
        .map(drop)
        .map_err(explain)
}

#[derive(Default)]
struct Reading {
    page: Option<JoinHandle<Result<(Scan, Page)>>>,
    is_paused: bool,
    is_at_end: bool,
    /// The offset of the last bookmark, and the place after each row from there on.
    first: i64,
    places: VecDeque<Bookmark>,
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.page.iter().for_each(JoinHandle::abort);
    }
}

pub struct TableReader {
    database: Rc<Database>,
    readings: BTreeMap<Subscription, Reading>,
}

impl TableReader {
    pub fn new(database: Rc<Database>) -> Self {
        Self { database, readings: BTreeMap::new() }
    }
}

#[async_trait(?Send)]
impl Reader for TableReader {
    fn subscribe(&mut self, subscription: Subscription, split: Split, from: Position, framing: Framing) {
        let connection = Connection::new(&self.database);
        let mixes_snapshots = self.database.settings.mixes_snapshots;
        let mut reading = Reading::default();
        reading.first = from.offset;
        reading.page = Some(spawn_local(async move {
            if framing == Framing::CsvRows {
                return Err(
                    Error::config(format!("table {} gives JSON objects", split.stream)).remedy("read it as Json<T>")
                );
            }
            let last = from.identity.map(|stored| Bookmark::from_stored(stored.as_bytes())).transpose()?;
            let last = last.filter(|_| from.offset > 0).unwrap_or_default();
            let table = split.stream.to_string();
            let next = from.offset;
            Scan { connection, table, subscription, next, last, rows_per_fetch: FIRST_ROWS, mixes_snapshots }
                .read()
                .await
        }));
        self.readings.insert(subscription, reading);
    }

    fn unsubscribe(&mut self, subscription: Subscription) {
        self.readings.remove(&subscription);
    }

    fn pause(&mut self, subscription: Subscription, paused: bool) {
        self.readings.entry(subscription).and_modify(|reading| reading.is_paused = paused);
    }

    fn bookmark(&mut self, subscription: Subscription, position: &mut Position) -> Result<()> {
        let Some(reading) = self.readings.get_mut(&subscription) else { return Ok(()) };
        let passed = usize::try_from(position.offset - reading.first)?;
        reading.first = position.offset;
        let mut place = reading.places.drain(..passed).next_back();
        if reading.is_at_end && reading.places.is_empty() {
            place = Some(Bookmark { is_end: true, ..Bookmark::default() });
        }
        if let Some(place) = place {
            position.identity = Some(String::from_utf8(place.to_stored()?)?);
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<Chunk> {
        let is_open = |reading: &&mut Reading| !reading.is_paused && reading.page.is_some();
        let mut open = Vec::from_iter(self.readings.values_mut().filter(is_open));
        if open.is_empty() {
            return std::future::pending().await;
        }
        let (read, place, _) = select_all(open.iter_mut().filter_map(|reading| reading.page.as_mut())).await;
        let reading = open.swap_remove(place);
        reading.page = None;
        let (scan, (chunk, places)) = read??;
        reading.places.extend(places);
        reading.is_at_end = chunk.last;
        reading.page = (!chunk.last).then(|| spawn_local(scan.read()));
        Ok(chunk)
    }
}
