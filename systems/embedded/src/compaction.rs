//! Removes the records that a later one of the same key has replaced. Offsets never change.
//!
//! Each step is a transaction of its own that leaves the partition valid, so a crash or a second compactor does no harm.

use std::collections::HashMap;

use grete_connector::system::{DELETIONS_KEPT, Purpose};
use grete_core::batch::{BatchHeader, HEADER_BYTES};
use grete_core::{Result, Split};
use rusqlite::{Connection, params};

use crate::database::{Attempt, Database};
use crate::partition::{Partition, StoredBatch, purpose_name};

/// The memory for one pass's keys. With more keys than fit, there are several passes.
const KEY_BYTES: usize = 32 << 20;
/// What the table and the allocator add to each key.
const KEY_OVERHEAD: usize = 64;
/// How many reads' worth of batches are rewritten in one transaction.
const READS_PER_STEP: usize = 8;

/// Whether the partition has doubled since it was last compacted, which keeps the work in step with the writes.
pub fn is_due(partition: &Partition) -> bool {
    let floors = [(Purpose::Table, 64 << 10), (Purpose::Changelog, 16 << 20)];
    floors.into_iter().any(|(purpose, floor)| {
        partition.purpose == purpose_name(purpose) && partition.dirty_bytes > partition.clean_bytes.max(floor)
    })
}

pub async fn compact(database: &Database, split: &Split, now: i64) -> Result<()> {
    compact_within(database, split, now, KEY_BYTES).await
}

async fn compact_within(database: &Database, split: &Split, now: i64, key_bytes: usize) -> Result<()> {
    let partition = database.read(|sql| Partition::find(sql, split)).await?;
    let mut clean = partition.clean_offset;
    while clean < partition.offsets.end {
        let pass = database.read(|sql| Pass::begin(sql, &partition, clean, key_bytes, now)).await?;
        let mut from = 0;
        while from < pass.end {
            from = database.write(|sql| pass.step(sql, from)).await?;
        }
        clean = pass.end;
    }
    let finish = |sql: &Connection| {
        sql.execute(
            "UPDATE partitions SET clean_offset = ?2, dirty_bytes = max(0, dirty_bytes - ?3),
             clean_bytes = (SELECT coalesce(sum(length(bytes)), 0) FROM batches WHERE partition = ?1) WHERE id = ?1",
            [partition.id, clean, partition.dirty_bytes],
        )?;
        Ok(())
    };
    database.write(finish).await
}

/// The newest offset of each key in a stretch that has not been compacted yet.
struct Pass<'a> {
    partition: &'a Partition,
    newest: HashMap<Box<[u8]>, i64>,
    end: i64,
    now: i64,
}

impl<'a> Pass<'a> {
    fn begin(sql: &Connection, partition: &'a Partition, from: i64, key_bytes: usize, now: i64) -> Attempt<Self> {
        let mut pass = Self { partition, newest: HashMap::new(), end: from, now };
        let mut used = 0;
        while pass.end < partition.offsets.end && used < key_bytes {
            let batches = partition.read(sql, pass.end)?;
            for record in batches.iter().flat_map(|stored| stored.batch.records()) {
                let record = record?;
                let Some(key) = record.key else { continue };
                if let Some(offset) = pass.newest.get_mut(key) {
                    *offset = record.offset;
                } else {
                    used += key.len() + KEY_OVERHEAD;
                    pass.newest.insert(key.into(), record.offset);
                }
            }
            pass.end = batches.last().map_or(partition.offsets.end, |last| last.batch.next_offset());
        }
        Ok(pass)
    }

    /// Cleans some batches, and gives the offset after them.
    fn step(&self, sql: &Connection, mut from: i64) -> Attempt<i64> {
        for _ in 0..READS_PER_STEP {
            let batches = self.partition.read(sql, from)?;
            for stored in batches.iter().filter(|stored| stored.batch.next_offset() <= self.end) {
                self.clean(sql, stored)?;
            }
            from = batches.last().map_or(self.end, |last| last.batch.next_offset());
            if from >= self.end {
                break;
            }
        }
        Ok(from)
    }

    fn clean(&self, sql: &Connection, stored: &StoredBatch) -> Attempt<()> {
        let deletions_expired = self.now - stored.written_at > DELETIONS_KEPT.as_millis() as i64;
        let whole = &stored.bytes;
        let (mut kept, mut count) = (whole[..HEADER_BYTES].to_vec(), 0);
        let (mut records, mut start) = (stored.batch.records(), HEADER_BYTES);
        while let Some(record) = records.next().transpose()? {
            let end = whole.len() - records.remaining();
            let replaced =
                record.key.and_then(|key| self.newest.get(key)).is_some_and(|newest| *newest > record.offset);
            if !replaced && (record.value.is_some() || !deletions_expired) {
                kept.extend_from_slice(&whole[start..end]);
                count += 1;
            }
            start = end;
        }
        let (id, next) = (self.partition.id, stored.batch.next_offset());
        if count == 0 {
            sql.prepare_cached("DELETE FROM batches WHERE partition = ? AND next_offset = ?")?.execute([id, next])?;
        } else if let Some(header) = BatchHeader::parse(whole).filter(|_| kept.len() < whole.len()) {
            let length = (kept.len() - BatchHeader::UNCOUNTED_BYTES) as i32;
            kept[..HEADER_BYTES].copy_from_slice(&BatchHeader { length, records: count, ..header }.to_bytes());
            sql.prepare_cached("UPDATE batches SET bytes = ? WHERE partition = ? AND next_offset = ?")?
                .execute(params![kept, id, next])?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use grete_connector::block_on;
    use grete_connector::system::{Patience, Sink, StreamSpec};
    use grete_core::batch::{BatchBuilder, RawRecord};
    use grete_core::now_ms;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::Embedded;

    /// Offset, key and whether it is a deletion.
    type Entry = (i64, u8, bool);

    async fn entries(database: &Database, split: &Split) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut from = 0;
        loop {
            let batches = database.read(|sql| Partition::find(sql, split)?.read(sql, from)).await?;
            let Some(last) = batches.last() else { return Ok(entries) };
            from = last.batch.next_offset();
            let records = batches.iter().flat_map(|stored| stored.batch.records()).map(Result::unwrap);
            entries.extend(records.map(|record| (record.offset, record.key.unwrap()[0], record.value.is_none())));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(12))]
        #[test]
        fn the_newest_record_of_each_key_stays_and_deletions_go_only_when_old(
            rounds in vec(vec((0..12u8, any::<bool>()), 1..60), 1..4),
            key_bytes in prop_oneof![Just(1), Just(KEY_BYTES)],
        ) {
            let directory = tempfile::tempdir().unwrap();
            let log = Embedded::new(directory.path(), false, Patience::Brief);
            let (split, value) = (Split::new("log", 0), vec![7; 40_000]);
            block_on(async {
                log.create(&[StreamSpec { name: "log".into(), partitions: 1, purpose: Purpose::Data }]).await?;
                let mut writer = log.writer().await?;
                let (mut newest, mut offsets) = (BTreeMap::new(), 0..);
                for (round, changes) in rounds.iter().enumerate() {
                    let mut builder = BatchBuilder::default();
                    for &(key, deleted) in changes {
                        newest.insert(key, (offsets.next().unwrap(), key, deleted));
                        let value = (!deleted).then_some(&value[..]);
                        if let Some(full) = builder.push(&RawRecord { key: Some(&[key]), value, ..Default::default() }, 130_000) {
                            writer.write(&split, full).await?;
                        }
                    }
                    writer.write(&split, builder.finish().unwrap()).await?;
                    writer.commit().await?;

                    let late = round == 2;
                    let now = now_ms() + if late { DELETIONS_KEPT.as_millis() as i64 + 1 } else { 0 };
                    compact_within(&log.database, &split, now, key_bytes).await?;
                    let mut expected: Vec<Entry> = newest.values().copied().filter(|entry| !(late && entry.2)).collect();
                    expected.sort();
                    assert_eq!(entries(&log.database, &split).await?, expected);
                }
                Ok(())
            }).unwrap();
        }
    }
}
