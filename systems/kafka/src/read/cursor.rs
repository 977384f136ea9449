//! One subscription: how far it has been fetched, and how far handed out.

use std::collections::VecDeque;

use grete_connector::refusals;
use grete_connector::system::{Chunk, Position, Subscription};
use grete_core::{Result, ResultExt, Split};

use super::fetch::Wanted;
use super::fetched::Fetched;
use crate::metadata::{Leader, Route, Topics};

pub struct Cursor {
    pub split: Split,
    pub paused: bool,
    /// `None` until the next refresh of the metadata.
    pub route: Option<Route>,
    /// Whether its last fetch failed.
    pub failing: bool,
    /// When it last got records. Whoever has waited longest comes first in a fetch.
    pub fed_at: u64,
    handed_out: Position,
    /// The `end` of its last chunk.
    announced: Option<i64>,
    queue: VecDeque<Fetched>,
    /// The offset and epoch after the queue.
    ahead: (i64, Option<i32>),
    end: Option<i64>,
    fetched_from: Option<Leader>,
    batch_bytes: usize,
}

impl Cursor {
    pub fn new(split: Split, from: Position) -> Self {
        Self {
            split,
            paused: false,
            route: None,
            failing: false,
            fed_at: 0,
            ahead: (from.offset, from.epoch),
            handed_out: from,
            announced: None,
            queue: VecDeque::new(),
            end: None,
            fetched_from: None,
            batch_bytes: 0,
        }
    }

    pub fn find_route(&mut self, topics: &Topics) -> Result<()> {
        let route = topics.route(&self.split)?;
        let identity = route.topic.identity();
        refusals::check_identity(&self.split, &self.handed_out, identity.as_deref())?;
        self.handed_out.identity = identity.or(self.handed_out.identity.take());
        self.route = Some(route);
        Ok(())
    }

    pub fn is_caught_up(&self) -> bool {
        self.end.is_some_and(|end| self.ahead.0 >= end)
    }

    pub fn fetch_offset(&self) -> i64 {
        self.ahead.0
    }

    pub fn knows_end(&self) -> bool {
        self.end.is_some()
    }

    /// What to ask for. The size is fitted to whole batches, because the part of one at the end is fetched in vain.
    pub fn wanted(&self, share: i32, subscriptions: Vec<Subscription>) -> Option<Wanted> {
        let route = self.route.clone()?;
        let batch = self.batch_bytes.clamp(1, i32::MAX as usize / 2) as i32;
        Some(Wanted {
            split: self.split.clone(),
            offset: self.ahead.0,
            epoch: self.ahead.1,
            new_leader: self.fetched_from != Some(route.leader),
            max_bytes: (share / batch).max(1) * batch + batch / 64,
            route,
            subscriptions,
        })
    }

    /// Takes what is new to it in an answer, which another subscription's offset may have been asked for.
    pub fn accept(&mut self, wanted: &Wanted, fetched: &Fetched, end: i64, now: u64) {
        if wanted.offset > self.ahead.0 {
            return;
        }
        (self.end, self.failing) = (Some(end), false);
        if wanted.offset == self.ahead.0 {
            self.fetched_from = Some(wanted.route.leader);
        }
        if let Some((next, epoch)) = fetched.last.filter(|(next, _)| *next > self.ahead.0) {
            (self.ahead, self.batch_bytes, self.fed_at) = ((next, (epoch >= 0).then_some(epoch)), fetched.largest, now);
            self.queue.push_back(fetched.clone());
        }
    }

    pub fn queued_bytes(&self) -> usize {
        self.queue.iter().map(Fetched::bytes).sum()
    }

    /// Gives up the response buffers that it points into: by copying if there is room, else by fetching again later.
    pub fn park(&mut self, has_room: bool) {
        if has_room {
            self.queue.iter_mut().for_each(Fetched::detach);
        } else {
            self.queue.clear();
            self.ahead = (self.handed_out.offset, self.handed_out.epoch);
        }
    }

    pub fn has_news(&self) -> bool {
        !self.queue.is_empty() || self.announced != self.end
    }

    pub fn take_chunk(&mut self, subscription: Subscription) -> Result<Chunk> {
        let Position { offset, epoch, .. } = &mut self.handed_out;
        let batches = self.queue.front_mut().map(|fetched| fetched.take(offset, epoch)).transpose();
        let batches = batches.context(|| &self.split)?.unwrap_or_default();
        self.queue.pop_front_if(|fetched| fetched.bytes() == 0);
        self.announced = self.end;
        Ok(Chunk { subscription, batches, next: *offset, end: self.end, last: false })
    }
}
