//! One partition's row, and its batches.

use std::ops::Range;

use bytes::Bytes;
use grete_connector::refusals;
use grete_connector::system::Purpose;
use grete_core::Split;
use grete_core::batch::{Batch, OutBatch};
use rusqlite::{Connection, OptionalExtension, params};

use crate::database::Attempt;

/// Batches are read until they pass this size.
const READ_BYTES: usize = 256 << 10;

/// A purpose, as the `streams` table spells it.
pub fn purpose_name(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Data => "data",
        Purpose::Table => "table",
        Purpose::Changelog => "changelog",
        Purpose::Repartition => "repartition",
    }
}

pub struct Partition {
    pub id: i64,
    pub identity: String,
    pub purpose: String,
    pub offsets: Range<i64>,
    pub clean_offset: i64,
    pub clean_bytes: i64,
    pub dirty_bytes: i64,
}

/// A row of the `batches` table.
pub struct StoredBatch {
    pub batch: Batch,
    /// The whole batch, with its header.
    pub bytes: Bytes,
    pub written_at: i64,
}

impl Partition {
    pub fn find(sql: &Connection, split: &Split) -> Attempt<Self> {
        let mut select = sql.prepare_cached(
            "SELECT id, identity, purpose, start_offset, end_offset, clean_offset, clean_bytes, dirty_bytes
             FROM partitions JOIN streams ON name = stream WHERE stream = ? AND number = ?",
        )?;
        let found = select.query_one(params![&*split.stream, split.partition], |row| {
            Ok(Self {
                id: row.get(0)?,
                identity: row.get(1)?,
                purpose: row.get(2)?,
                offsets: row.get(3)?..row.get(4)?,
                clean_offset: row.get(5)?,
                clean_bytes: row.get(6)?,
                dirty_bytes: row.get(7)?,
            })
        });
        Ok(found.optional()?.ok_or_else(|| refusals::missing(split))?)
    }

    pub fn append(&mut self, sql: &Connection, batches: &[OutBatch], now: i64) -> Attempt<()> {
        let mut insert = sql.prepare_cached("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?)")?;
        for batch in batches {
            let (base, header) = (self.offsets.end, batch.header());
            self.offsets.end += i64::from(header.records);
            self.dirty_bytes += batch.as_ref().len() as i64;
            insert.execute(params![self.id, base, self.offsets.end, header.max_timestamp, now, batch.as_ref()])?;
        }
        sql.prepare_cached("UPDATE partitions SET end_offset = ?, dirty_bytes = ? WHERE id = ?")?.execute([
            self.offsets.end,
            self.dirty_bytes,
            self.id,
        ])?;
        Ok(())
    }

    /// Some whole batches, of which the first may begin before `from`. None are left only at the end.
    pub fn read(&self, sql: &Connection, from: i64) -> Attempt<Vec<StoredBatch>> {
        let mut select = sql.prepare_cached(
            "SELECT base_offset, written_at, bytes FROM batches
             WHERE partition = ? AND next_offset > ? ORDER BY next_offset",
        )?;
        let mut rows = select.query([self.id, from])?;
        let (mut batches, mut size) = (Vec::new(), 0);
        while size < READ_BYTES
            && let Some(row) = rows.next()?
        {
            let bytes = Bytes::from(row.get::<_, Vec<u8>>(2)?);
            size += bytes.len();
            batches.push(StoredBatch {
                batch: Batch::placed(row.get(0)?, bytes.clone())?,
                bytes,
                written_at: row.get(1)?,
            });
        }
        Ok(batches)
    }

    /// The first offset whose record is at or after a time, or else the end.
    pub fn offset_at(&self, sql: &Connection, time: i64) -> Attempt<i64> {
        let mut select = sql.prepare_cached(
            "SELECT base_offset, bytes FROM batches WHERE partition = ? AND max_time >= ? ORDER BY next_offset",
        )?;
        let mut rows = select.query([self.id, time])?;
        while let Some(row) = rows.next()? {
            for record in Batch::placed(row.get(0)?, row.get::<_, Vec<u8>>(1)?.into())?.records() {
                let record = record?;
                if record.timestamp >= time && record.offset >= self.offsets.start {
                    return Ok(record.offset);
                }
            }
        }
        Ok(self.offsets.end)
    }

    pub fn trim(&self, sql: &Connection, before: i64) -> Attempt<()> {
        let start = before.clamp(self.offsets.start, self.offsets.end);
        sql.prepare_cached("DELETE FROM batches WHERE partition = ? AND next_offset <= ?")?
            .execute([self.id, start])?;
        sql.prepare_cached("UPDATE partitions SET start_offset = ? WHERE id = ?")?.execute([start, self.id])?;
        Ok(())
    }
}
