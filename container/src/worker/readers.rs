//! A worker's readers, one per system, as one source of chunks.

use std::collections::BTreeMap;

use futures_util::future::select_all;
use grete_connector::Systems;
use grete_connector::system::{Chunk, Framing, Position, Reader, Subscription};
use grete_core::{Result, Split};

/// What one of a task's subscriptions feeds.
#[derive(Clone, Copy)]
pub(super) enum Feeds {
    Input(usize),
    Store(usize),
}

/// A task's number within a session. No number is used twice, so a late chunk cannot reach another task.
pub(super) type TaskKey = u32;

impl Feeds {
    fn subscription(self, task_key: TaskKey) -> Subscription {
        let part = match self {
            Self::Input(index) => index << 1,
            Self::Store(index) => index << 1 | 1,
        };
        u64::from(task_key) << 32 | part as u64
    }

    pub fn of(subscription: Subscription) -> (TaskKey, Self) {
        let index = (subscription as u32 >> 1) as usize;
        ((subscription >> 32) as TaskKey, if subscription & 1 == 0 { Self::Input(index) } else { Self::Store(index) })
    }
}

#[derive(Default)]
pub(super) struct Readers {
    readers: Vec<(String, Box<dyn Reader>)>,
    /// By subscription, its reader.
    homes: BTreeMap<Subscription, usize>,
    /// Which reader is asked first, so that none starves.
    turn: usize,
}

/// Where a subscription starts.
pub(super) struct Start<'a> {
    pub system: &'a str,
    pub split: &'a Split,
    pub position: &'a Position,
    pub framing: Framing,
}

impl Readers {
    pub fn subscribe(&mut self, systems: &Systems, task_key: TaskKey, feeds: Feeds, start: Start<'_>) -> Result<()> {
        let home = self.readers.iter().position(|(system, _)| system == start.system).unwrap_or(self.readers.len());
        if home == self.readers.len() {
            self.readers.push((start.system.to_owned(), systems.source(start.system)?.reader()));
        }
        let subscription = feeds.subscription(task_key);
        self.homes.insert(subscription, home);
        self.readers[home].1.subscribe(subscription, start.split.clone(), start.position.clone(), start.framing);
        Ok(())
    }

    pub fn unsubscribe(&mut self, task_key: TaskKey, feeds: Feeds) {
        let subscription = feeds.subscription(task_key);
        if let Some(home) = self.homes.remove(&subscription) {
            self.readers[home].1.unsubscribe(subscription);
        }
    }

    pub fn unsubscribe_all(&mut self, task_key: TaskKey) {
        let all = Feeds::Input(0).subscription(task_key)..Feeds::Input(0).subscription(task_key + 1);
        for (subscription, home) in self.homes.extract_if(all, |_, _| true) {
            self.readers[home].1.unsubscribe(subscription);
        }
    }

    pub fn pause(&mut self, task_key: TaskKey, feeds: Feeds, paused: bool) {
        let subscription = feeds.subscription(task_key);
        if let Some(home) = self.homes.get(&subscription) {
            self.readers[*home].1.pause(subscription, paused);
        }
    }

    pub fn bookmark(&mut self, task_key: TaskKey, feeds: Feeds, position: &mut Position) -> Result<()> {
        let subscription = feeds.subscription(task_key);
        self.homes.get(&subscription).map_or(Ok(()), |home| self.readers[*home].1.bookmark(subscription, position))
    }

    /// The next chunk from any system. It may be dropped without loss.
    pub async fn next(&mut self) -> Result<Chunk> {
        if self.readers.is_empty() {
            return std::future::pending().await;
        }
        self.turn = (self.turn + 1) % self.readers.len();
        let (later, first) = self.readers.split_at_mut(self.turn);
        select_all(first.iter_mut().chain(later).map(|(_, reader)| reader.next())).await.0
    }
}
