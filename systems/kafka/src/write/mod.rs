//! Writes batches in order and exactly once, with several requests in flight at each leader.
//!
//! It works only inside its own calls. After a failure it waits for every answer that is still due, finds the leaders
//! again, and goes on from each partition's oldest batch.

mod link;
mod producer;
mod queue;
mod request;

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use grete_connector::system::{Writer, async_trait};
use grete_core::batch::OutBatch;
use grete_core::{Error, ErrorKind, Result, Split};

use self::link::Link;
use self::producer::Outcome;
pub use self::producer::Producer;
use self::producer::hanging::Ended;
pub use self::producer::hanging::mend;
use self::queue::Queue;
use crate::cluster::{Cluster, Node};
use crate::retry::Retry;

/// Less than this waits for more, or for the flush, so that many small batches share a request.
const SEND_FROM_BYTES: usize = 256 << 10;
const REQUEST_BYTES: usize = 2 << 20;

pub struct KafkaWriter {
    cluster: Rc<Cluster>,
    producer: Producer,
    queues: BTreeMap<Split, Queue>,
    links: BTreeMap<Node, Link>,
    unacknowledged_bytes: usize,
    /// What was written since the last attempt to send.
    fresh_bytes: usize,
    /// What the open transaction has written.
    transaction_bytes: usize,
    /// Until when the open transaction can afford to sit out a broker's pauses.
    patient_until: Option<Instant>,
    /// Counts transactions from 1.
    transaction: u64,
    /// A failure that has not been recovered from.
    failure: Option<Error>,
    retry: Retry,
}

impl KafkaWriter {
    pub fn new(cluster: Rc<Cluster>, producer: Producer) -> Self {
        Self {
            cluster,
            producer,
            queues: BTreeMap::new(),
            links: BTreeMap::new(),
            unacknowledged_bytes: 0,
            fresh_bytes: 0,
            transaction_bytes: 0,
            patient_until: None,
            transaction: 1,
            failure: None,
            retry: Retry::default(),
        }
    }

    /// Sends what it can, and waits until no more than `limit` bytes are unacknowledged.
    async fn drive(&mut self, limit: usize) -> Result<()> {
        self.fresh_bytes = 0;
        loop {
            if let Some(failure) = self.failure.take() {
                self.recover(failure).await?;
            }
            match self.prepare(limit > 0).await {
                Ok(()) => self.send()?,
                Err(error) => self.note(error)?,
            }
            let answered = poll_fn(|context| match self.poll_answers(context) {
                Ok(false) if self.failure.is_none() && self.unacknowledged_bytes > limit => Poll::Pending,
                answered => Poll::Ready(answered),
            });
            if !answered.await? && self.failure.is_none() {
                return Ok(());
            }
        }
    }

    /// Finds what the unsent batches lack: a leader, a place in the transaction, a connection.
    async fn prepare(&mut self, more_to_come: bool) -> Result<()> {
        let lost = |queue: &Queue| queue.has_unsent() && queue.leader.is_none();
        let unknown = |split: &Split| self.retry.is_running() || self.cluster.topics.get(&split.stream).is_none();
        if self.queues.iter().any(|(split, queue)| lost(queue) && unknown(split)) {
            self.cluster
                .refresh(self.queues.iter().filter(|(_, queue)| lost(queue)).map(|(split, _)| &*split.stream))
                .await?;
        }
        for (split, queue) in self.queues.iter_mut().filter(|(_, queue)| lost(queue)) {
            queue.follow(split, &self.cluster.topics.route(split)?)?;
        }

        if self.producer.adds_partitions() && self.queues.values().any(|queue| queue.has_unsent() && !queue.added) {
            // Those of the last transaction will probably follow, and would each cost a round trip.
            let since = self.transaction - u64::from(more_to_come);
            let due = self.queues.iter().filter(|(_, queue)| !queue.added && queue.written_in >= since);
            let due: Vec<Split> = due.map(|(split, _)| split.clone()).collect();
            self.producer.add_partitions(&self.cluster, &due).await?;
            self.queues.values_mut().for_each(|queue| queue.added |= queue.written_in >= since);
        }

        // A broker pauses a connection for all that the client has lately written too much, again after each request.
        // So the transaction ends on another one, and the last pause, which covers it all, is kept before the next.
        self.links.retain(|_, link| link.in_flight() > 0 || !link.is_stalled(self.patient_until));
        let leaders = self.queues.values().filter(|queue| queue.has_unsent()).filter_map(|queue| queue.leader);
        for node in leaders.filter(|node| !self.links.contains_key(node)).collect::<BTreeSet<_>>() {
            match async { self.cluster.connect(&self.cluster.address_of(node)?).await }.await {
                Ok(connection) => self.links.insert(node, Link::new(connection)),
                Err(error) => {
                    self.queues
                        .values_mut()
                        .for_each(|queue| queue.leader = queue.leader.filter(|leader| *leader != node));
                    return Err(error);
                }
            };
        }
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        let (settings, now) = (&self.cluster.settings, Instant::now());
        let window = if self.producer.id < 0 { 1 } else { settings.in_flight };
        // A request that is under way when a pause begins has to sit it out.
        let requests = if self.cluster.quota.borrow().is_in_force(now) { 1 } else { settings.in_flight };
        for (node, link) in self.links.iter_mut().filter(|(_, link)| !link.is_stalled(self.patient_until)) {
            while link.in_flight() < requests {
                let (mut batches, mut bytes) = (Vec::new(), 0);
                for (split, queue) in self.queues.iter_mut().filter(|(_, queue)| queue.leader == Some(*node)) {
                    if bytes < REQUEST_BYTES
                        && let Some(batch) = queue.send(window, now)
                    {
                        bytes += batch.len();
                        batches.push((split.clone(), batch));
                    }
                }
                if batches.is_empty() {
                    break;
                }
                link.send(batches, &self.producer, settings.timeout_ms())?;
            }
        }
        Ok(())
    }

    /// Whether any answer has come.
    fn poll_answers(&mut self, context: &mut Context<'_>) -> Result<bool> {
        let mut answers = Vec::new();
        let mut pause = None;
        for link in self.links.values_mut() {
            while let Poll::Ready(more) = link.poll_answers(context) {
                answers.extend(more);
            }
            pause = pause.max(link.pause.take());
        }
        let (answered, now) = (!answers.is_empty(), Instant::now());
        for (split, offset) in answers {
            match self.queues.get_mut(&split).map_or(Ok(0), |queue| queue.answer(offset, now)) {
                Ok(bytes) => {
                    self.unacknowledged_bytes -= bytes;
                    self.cluster.quota.borrow_mut().acknowledged(bytes, now);
                }
                Err(error) => self.note(error)?,
            }
        }
        if let Some(pause) = pause {
            self.cluster.quota.borrow_mut().throttled(pause, now);
        }
        if answered && self.failure.is_none() && self.queues.values().all(|queue| !queue.is_retrying()) {
            self.retry = Retry::default();
        }
        Ok(answered)
    }

    /// Keeps a failure that a retry may get past.
    fn note(&mut self, error: Error) -> Result<()> {
        if error.kind() != ErrorKind::Transient {
            return Err(error);
        }
        self.failure.get_or_insert(error);
        Ok(())
    }

    async fn recover(&mut self, failure: Error) -> Result<()> {
        let pause = self.retry.after(failure, &self.cluster.outages)?;
        poll_fn(|context| match self.poll_answers(context) {
            Ok(_) if self.links.values().any(|link| link.in_flight() > 0) => Poll::Pending,
            done => Poll::Ready(done),
        })
        .await?;
        self.failure = None;
        self.release_links();
        self.queues.values_mut().for_each(Queue::rewind);
        self.cluster.ask_another();
        tokio::time::sleep(pause).await;
        Ok(())
    }

    /// The pool notices a connection that the broker has closed while it was idle. One that is muted stays here, where
    /// it holds up further writes, and no commit.
    fn release_links(&mut self) {
        let now = Instant::now();
        let is_free = |_: &Node, link: &mut Link| !link.is_stalled(Some(now)) || !link.connection.is_reusable();
        self.links.extract_if(.., is_free).for_each(|(_, link)| self.cluster.release(link.connection));
    }

    /// Makes sure that each partition of a committed transaction has its marker. One can lack it only if it has been
    /// without a leader.
    async fn confirm_markers(&mut self, producer_id: i64, written: &[Split]) -> Result<()> {
        let Some(smooth) = self.producer.await_markers(&self.cluster, written).await? else { return Ok(()) };
        let mut suspects = Vec::new();
        for (split, queue) in self.queues.iter_mut().filter(|(split, _)| written.binary_search(split).is_ok()) {
            let epoch = self.cluster.topics.route(split).ok().map(|route| route.leader.epoch);
            let before = std::mem::replace(&mut queue.leader_epoch, epoch);
            if !smooth || epoch.is_none() || epoch != before {
                suspects.push(split.clone());
            }
        }
        if suspects.is_empty() {
            return Ok(());
        }
        Ended { producer_id, outcome: Some(Outcome::Commit) }.finish(&self.cluster, &mut self.producer, &suspects).await
    }
}

#[async_trait(?Send)]
impl Writer for KafkaWriter {
    async fn write(&mut self, to: &Split, batch: OutBatch) -> Result<()> {
        if self.transaction_bytes == 0 {
            // Inside the transaction, the pause would count towards its timeout.
            let resumes_at = self.cluster.quota.borrow().resumes_at().filter(|at| *at > Instant::now());
            if let Some(at) = resumes_at {
                tokio::time::sleep_until(at.into()).await;
            }
            self.patient_until = self.producer.transaction_timeout().map(|timeout| Instant::now() + timeout / 3);
        }
        let queue = self.queues.entry(to.clone()).or_default();
        queue.shelter.admit(&self.cluster, to, batch.header().max_timestamp).await?;
        self.fresh_bytes += batch.as_ref().len();
        let codec = match self.cluster.limits.borrow().get(&*to.stream) {
            Some(limits) if batch.as_ref().len() > limits.batch_bytes => limits.last_resort,
            _ => self.cluster.settings.compression,
        };
        let bytes = queue.push(batch, &self.producer, codec)?;
        queue.written_in = self.transaction;
        self.unacknowledged_bytes += bytes;
        self.transaction_bytes += bytes;
        if self.fresh_bytes < SEND_FROM_BYTES {
            return Ok(());
        }
        let window = self.cluster.quota.borrow().window(Instant::now());
        self.drive(window).await
    }

    fn room(&self) -> Option<usize> {
        let allowance = self.cluster.quota.borrow().allowance(self.producer.transaction_timeout()?, Instant::now())?;
        Some(allowance.saturating_sub(self.transaction_bytes))
    }

    fn is_full(&self) -> bool {
        self.transaction_bytes > 0 && self.room() == Some(0)
    }

    async fn flush(&mut self) -> Result<()> {
        self.drive(0).await?;
        self.release_links();
        Ok(())
    }

    fn end_offset(&self, split: &Split) -> Option<i64> {
        self.queues.get(split)?.end_offset
    }

    async fn commit(&mut self) -> Result<()> {
        self.flush().await?;
        self.transaction_bytes = 0;
        let written = self.queues.iter().filter(|(_, queue)| queue.written_in == self.transaction);
        let written = Vec::from_iter(written.map(|(split, _)| split.clone()));
        if written.is_empty() {
            return Ok(());
        }
        let (id, epoch) = (self.producer.id, self.producer.epoch);
        self.producer.end(&self.cluster, Outcome::Commit).await?;
        self.confirm_markers(id, &written).await?;
        self.transaction += 1;
        let (new_id, new_epoch) = (self.producer.id != id, self.producer.epoch != epoch);
        self.queues.values_mut().for_each(|queue| queue.end_transaction(new_id, new_epoch));
        Ok(())
    }
}
