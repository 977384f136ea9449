//! Reads partitions in turn, straight from the database. Nothing is prefetched.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use grete_connector::refusals;
use grete_connector::system::{Chunk, Framing, Position, Reader, Subscription, async_trait};
use grete_core::{Result, Split};
use rusqlite::Connection;

use crate::database::{Attempt, Database, Seen};
use crate::partition::Partition;

pub struct EmbeddedReader {
    database: Rc<Database>,
    cursors: BTreeMap<Subscription, Cursor>,
    served: Subscription,
}

struct Cursor {
    split: Split,
    position: Position,
    paused: bool,
    announced: bool,
    /// It is not looked at again until there has been another commit.
    at_end_after: Cell<Option<Seen>>,
}

impl EmbeddedReader {
    pub fn new(database: Rc<Database>) -> Self {
        Self { database, cursors: BTreeMap::new(), served: 0 }
    }

    /// The next chunk, with the identity of its stream.
    fn look(&self, sql: &Connection, seen: Seen) -> Attempt<Option<(Chunk, String)>> {
        let in_turn = self.cursors.range(self.served.saturating_add(1)..).chain(self.cursors.range(..=self.served));
        for (&subscription, cursor) in
            in_turn.filter(|(_, cursor)| !cursor.paused && cursor.at_end_after.get() != Some(seen))
        {
            let partition = Partition::find(sql, &cursor.split)?;
            let (from, end) = (cursor.position.offset, partition.offsets.end);
            refusals::check_identity(&cursor.split, &cursor.position, Some(&partition.identity))?;
            refusals::check_offset(&cursor.split, from, partition.offsets.clone())?;
            if from < end || !cursor.announced {
                let mut batches: Vec<_> = partition.read(sql, from)?.into_iter().map(|stored| stored.batch).collect();
                batches.first_mut().map_or(Ok(()), |first| first.skip_to(from))?;
                let next = batches.last().map_or(end, |last| last.next_offset());
                return Ok(Some((
                    Chunk { subscription, batches, next, end: Some(end), last: false },
                    partition.identity,
                )));
            }
            cursor.at_end_after.set(Some(seen));
        }
        Ok(None)
    }
}

#[async_trait(?Send)]
impl Reader for EmbeddedReader {
    fn subscribe(&mut self, subscription: Subscription, split: Split, from: Position, _: Framing) {
        self.cursors.insert(
            subscription,
            Cursor { split, position: from, paused: false, announced: false, at_end_after: Cell::default() },
        );
    }

    fn unsubscribe(&mut self, subscription: Subscription) {
        self.cursors.remove(&subscription);
    }

    fn pause(&mut self, subscription: Subscription, paused: bool) {
        self.cursors.entry(subscription).and_modify(|cursor| cursor.paused = paused);
    }

    async fn next(&mut self) -> Result<Chunk> {
        // Nothing else here has to wait while there are records, and the thread's other work would starve.
        tokio::task::consume_budget().await;
        loop {
            let seen = self.database.seen().await?;
            if let Some((chunk, identity)) = self.database.read(|sql| self.look(sql, seen)).await? {
                self.served = chunk.subscription;
                self.cursors.entry(chunk.subscription).and_modify(|cursor| {
                    cursor.position = Position { offset: chunk.next, epoch: None, identity: Some(identity) };
                    cursor.announced = true;
                });
                return Ok(chunk);
            }
            self.database.changed(seen).await?;
        }
    }
}
