//! One subscription: how far it has been fetched, and how far handed out.

use std::collections::VecDeque;
use std::rc::Rc;

use grete_connector::refusals;
use grete_connector::system::{Chunk, Position, Subscription};
use grete_core::batch::Batch;
use grete_core::{Result, ResultExt, Split};

use super::fetched::{CHUNK_BYTES, Fetched};
use super::pieces::Pieces;
use super::wanted::Wanted;
use crate::cluster::blockage::Blockage;
use crate::cluster::metadata::{Leader, Route, Topics};

/// What one subscription may hand out at a time. Its caller may keep that for long.
#[derive(Clone, Copy)]
pub struct Share {
    pub bytes: usize,
    /// Whether it is too small to keep a whole response alive.
    pub is_tight: bool,
}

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
    /// What comes before the queue.
    pieces: Pieces,
    pub blockage: Rc<Blockage>,
    queue: VecDeque<Fetched>,
    /// The offset and epoch after the queue.
    ahead: (i64, Option<i32>),
    end: Option<i64>,
    fetched_from: Option<Leader>,
    batch_bytes: usize,
}

impl Cursor {
    pub fn new(split: Split, from: Position, blockage: Rc<Blockage>) -> Self {
        Self {
            split,
            paused: false,
            route: None,
            failing: false,
            fed_at: 0,
            ahead: (from.offset, from.epoch),
            handed_out: from,
            announced: None,
            pieces: Pieces::default(),
            blockage,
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
        self.blockage.set(Some(end).filter(|_| fetched.hides_more && self.is_caught_up() && !self.paused));
    }

    pub fn queued_bytes(&self) -> usize {
        self.pieces.bytes() + self.queue.iter().map(Fetched::bytes).sum::<usize>()
    }

    /// Gives up the response buffers that it points into: by copying if there is room, else by fetching again later.
    pub fn park(&mut self, has_room: bool) {
        self.blockage.set(None);
        if has_room {
            self.pieces.detach();
            self.queue.iter_mut().for_each(Fetched::detach);
        } else {
            self.pieces = Pieces::default();
            self.queue.clear();
            self.ahead = (self.handed_out.offset, self.handed_out.epoch);
        }
    }

    pub fn has_news(&self) -> bool {
        !self.pieces.is_empty() || !self.queue.is_empty() || self.announced != self.end
    }

    pub fn take_chunk(&mut self, subscription: Subscription, share: Share) -> Result<Chunk> {
        let batches = self.take_batches(share).context(|| &self.split)?;
        self.announced = self.end;
        Ok(Chunk { subscription, batches, next: self.handed_out.offset, end: self.end, last: false })
    }

    fn take_batches(&mut self, share: Share) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        if let Some(fetched) = self.queue.front_mut().filter(|_| self.pieces.is_empty()) {
            let Position { offset, epoch, .. } = &mut self.handed_out;
            let before = fetched.bytes();
            batches = fetched.take(offset, epoch, share.bytes.min(CHUNK_BYTES))?;
            if let Some(large) = batches.pop_if(|last| last.bytes() > share.bytes && last.next_offset() == *offset) {
                self.pieces.keep(large, before - fetched.bytes(), share.bytes)?;
            }
            self.queue.pop_front_if(|fetched| fetched.bytes() == 0);
            batches.iter_mut().filter(|_| share.is_tight).for_each(Batch::detach);
        }
        if let Some(piece) = self.pieces.take(share.bytes)? {
            self.handed_out.offset = piece.next_offset();
            batches.push(piece);
        }
        Ok(batches)
    }
}
