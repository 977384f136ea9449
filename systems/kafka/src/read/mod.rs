//! Reads committed records from many partitions, with one fetch outstanding at each of their leaders.
//!
//! The next fetch is sent before the last one's records are handed out, but its response stays in the socket until
//! they all are. So the broker works while the caller does, and only one response is in memory.

mod cursor;
mod fetch;
pub mod fetched;
mod pieces;
mod session;
mod wanted;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, MaybeDone, maybe_done};
use grete_connector::system::{Chunk, Framing, Position, Reader, Subscription, async_trait};
use grete_core::{Error, Result, Split};

use self::cursor::{Cursor, Share};
use self::fetch::{Answer, Fetch};
use self::session::Session;
use self::wanted::Wanted;
use crate::cluster::{Cluster, Node};
use crate::retry::Retry;

/// How much is kept for paused subscriptions.
const PARKED_BYTES: usize = 16 << 20;
const SMALLEST_SHARE: usize = 8 << 10;

pub struct KafkaReader {
    cluster: Rc<Cluster>,
    cursors: BTreeMap<Subscription, Cursor>,
    /// The cursors with something to hand out, in turn.
    ready: VecDeque<Subscription>,
    fetches: BTreeMap<Node, Outstanding>,
    sessions: BTreeMap<Node, Rc<RefCell<Session>>>,
    /// A refresh of the metadata, for the cursors without a route.
    refresh: Option<LocalBoxFuture<'static, Result<()>>>,
    retry: Retry,
    /// Whether some cursor may be missing from the outstanding fetches.
    changed: bool,
    responses: u64,
}

struct Outstanding {
    answers: MaybeDone<LocalBoxFuture<'static, Vec<(Wanted, Answer)>>>,
    /// In order.
    subscriptions: Vec<Subscription>,
    /// Whether it asks only for records that do not exist yet, so that the broker will hold it back.
    idle: bool,
}

impl KafkaReader {
    pub fn new(cluster: Rc<Cluster>) -> Self {
        Self {
            cluster,
            cursors: BTreeMap::new(),
            ready: VecDeque::new(),
            fetches: BTreeMap::new(),
            sessions: BTreeMap::new(),
            refresh: None,
            retry: Retry::default(),
            changed: false,
            responses: 0,
        }
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Chunk>> {
        loop {
            if std::mem::take(&mut self.changed) {
                self.start_refresh(Duration::ZERO);
                self.start_fetches(context);
            }
            let share = self.share();
            if let Some(subscription) = self.ready.pop_front()
                && let Some(cursor) = self.cursors.get_mut(&subscription)
            {
                let chunk = cursor.take_chunk(subscription, share);
                self.ready.extend(cursor.has_news().then_some(subscription));
                return Poll::Ready(chunk);
            }
            if let Some(Poll::Ready(outcome)) = self.refresh.as_mut().map(|refresh| refresh.poll_unpin(context)) {
                self.refresh = None;
                self.find_routes(outcome)?;
            }
            let done: Vec<_> =
                self.fetches.extract_if(.., |_, fetch| fetch.answers.poll_unpin(context).is_ready()).collect();
            for (_, fetch) in done {
                if let MaybeDone::Done(answers) = fetch.answers {
                    self.accept(answers)?;
                }
            }
            if !self.changed {
                return Poll::Pending;
            }
        }
    }

    fn share(&self) -> Share {
        let settings = &self.cluster.settings;
        let bytes = (settings.reader_bytes / self.cursors.len().max(1)).max(SMALLEST_SHARE);
        Share { bytes, is_tight: bytes < settings.fetch_bytes as usize / 4 }
    }

    fn start_refresh(&mut self, pause: Duration) {
        if self.refresh.is_some() || self.cursors.values().all(|cursor| cursor.route.is_some()) {
            return;
        }
        let topics: Vec<_> = self.cursors.values().map(|cursor| cursor.split.stream.clone()).collect();
        let cluster = self.cluster.clone();
        self.refresh = Some(Box::pin(async move {
            if !pause.is_zero() {
                cluster.ask_another();
                tokio::time::sleep(pause).await;
            }
            cluster.refresh(topics.iter().map(|topic| &**topic)).await
        }));
    }

    fn find_routes(&mut self, refreshed: Result<()>) -> Result<()> {
        self.changed = true;
        let mut errors = Vec::from_iter(refreshed.err());
        if errors.is_empty() {
            let lost = self.cursors.values_mut().filter(|cursor| cursor.route.is_none());
            errors.extend(lost.filter_map(|cursor| cursor.find_route(&self.cluster.topics).err()));
        }
        errors.into_iter().try_for_each(|error| self.back_off(error))
    }

    fn back_off(&mut self, error: Error) -> Result<()> {
        let pause = self.retry.after(error, &self.cluster.outages)?;
        self.start_refresh(pause);
        Ok(())
    }

    fn start_fetches(&mut self, context: &mut Context<'_>) {
        let mut by_leader = BTreeMap::<Node, Vec<(Subscription, &Cursor)>>::new();
        for (&subscription, cursor) in self.cursors.iter().filter(|(_, cursor)| !cursor.paused) {
            if let Some(route) = &cursor.route {
                by_leader.entry(route.leader.node).or_default().push((subscription, cursor));
            }
        }
        for (node, cursors) in by_leader {
            // A fetch that the broker holds back is given up, with its connection, rather than keep a newcomer waiting.
            let will_do = |fetch: &Outstanding| {
                !fetch.idle
                    || cursors.iter().all(|(subscription, _)| fetch.subscriptions.binary_search(subscription).is_ok())
            };
            if self.fetches.get(&node).is_some_and(will_do) {
                continue;
            }
            let patient = cursors.iter().all(|(_, cursor)| cursor.knows_end());
            let wanted = wanted_by(&cursors, self.cluster.settings.partition_fetch_bytes);
            let session = self.sessions.entry(node).or_default().clone();
            let mut answers =
                maybe_done(Fetch { cluster: self.cluster.clone(), node, session, wanted, patient }.run().boxed_local());
            // This sends it.
            let _ = answers.poll_unpin(context);
            let idle = cursors.iter().all(|(_, cursor)| cursor.is_caught_up());
            let subscriptions = cursors.into_iter().map(|(subscription, _)| subscription).collect();
            self.fetches.insert(node, Outstanding { answers, subscriptions, idle });
        }
    }

    fn accept(&mut self, answers: Vec<(Wanted, Answer)>) -> Result<()> {
        (self.changed, self.responses) = (true, self.responses + 1);
        let mut errors = Vec::new();
        for (wanted, answer) in answers {
            for &subscription in &wanted.subscriptions {
                let Some(cursor) = self.cursors.get_mut(&subscription) else { continue };
                let had_news = cursor.has_news();
                match &answer {
                    Ok(Some((fetched, end))) => cursor.accept(&wanted, fetched, *end, self.responses),
                    Ok(None) => {}
                    Err(error) => {
                        (cursor.route, cursor.failing) = (None, true);
                        errors.push(error.clone());
                    }
                }
                if cursor.paused {
                    self.park(subscription);
                } else if cursor.has_news() && !had_news {
                    self.ready.push_back(subscription);
                }
            }
        }
        if self.cursors.values().all(|cursor| !cursor.failing && cursor.route.is_some()) {
            self.retry = Retry::default();
        }
        errors.into_iter().try_for_each(|error| self.back_off(error))
    }

    fn park(&mut self, subscription: Subscription) {
        let parked: usize = self.cursors.values().filter(|cursor| cursor.paused).map(Cursor::queued_bytes).sum();
        self.cursors.entry(subscription).and_modify(|cursor| cursor.park(parked <= PARKED_BYTES));
    }
}

/// A request can name a partition only once, so subscriptions to the same one share the fetch of the hindmost.
fn wanted_by(cursors: &[(Subscription, &Cursor)], share: i32) -> Vec<Wanted> {
    let mut cursors = cursors.to_vec();
    cursors.sort_by_key(|(_, cursor)| (&cursor.split, cursor.fetch_offset()));
    let mut groups: Vec<_> = cursors.chunk_by(|(_, a), (_, b)| a.split == b.split).collect();
    groups.sort_by_key(|group| group[0].1.fed_at);
    let wanted =
        |group: &[(Subscription, &Cursor)]| group[0].1.wanted(share, group.iter().map(|(name, _)| *name).collect());
    groups.into_iter().filter_map(wanted).collect()
}

#[async_trait(?Send)]
impl Reader for KafkaReader {
    fn subscribe(&mut self, subscription: Subscription, split: Split, from: Position, _: Framing) {
        self.unsubscribe(subscription);
        let blockage = self.cluster.blockages.watch(&split);
        self.cursors.insert(subscription, Cursor::new(split, from, blockage));
        self.changed = true;
    }

    fn unsubscribe(&mut self, subscription: Subscription) {
        if self.cursors.remove(&subscription).is_some() {
            self.ready.retain(|other| *other != subscription);
            self.fetches.retain(|_, fetch| fetch.subscriptions.binary_search(&subscription).is_err());
            self.changed = true;
        }
    }

    fn pause(&mut self, subscription: Subscription, paused: bool) {
        let Some(cursor) = self.cursors.get_mut(&subscription).filter(|cursor| cursor.paused != paused) else { return };
        cursor.paused = paused;
        if paused {
            self.ready.retain(|other| *other != subscription);
            self.park(subscription);
        } else {
            self.ready.extend(cursor.has_news().then_some(subscription));
            self.changed = true;
        }
    }

    async fn next(&mut self) -> Result<Chunk> {
        poll_fn(|context| self.poll_next(context)).await
    }
}
