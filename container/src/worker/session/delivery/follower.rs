//! Reads the committed records of one partition, and has a destination publish them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;

use grete_connector::delivery::{DeliveredOutput, Delivery, DeliveryTask, Destination, Receipt, Rejection};
use grete_connector::system::{Chunk, Framing, Log, Position, Reader};
use grete_core::batch::{OutBatch, RawRecord};
use grete_core::{Error, Result, Split};
use grete_plan::envelope::{self, Contents};
use tokio::sync::Notify;
use tokio::time::Instant;

/// Beyond so many steps of progress that wait for their offsets, a new one replaces the last.
const MOST_EXPECTED: usize = 256;
/// A receipt lists its bad records, so this many are a reason to publish.
const MOST_REJECTED: usize = 10_000;

/// What a follower has done since its task last looked.
#[derive(Default)]
pub struct Done {
    /// The task may move to this offset.
    pub next: i64,
    /// The offset in the newest receipt.
    pub published: i64,
    /// The bad records on the way to `next`, each as a batch.
    pub rejected: Vec<(Rejection, OutBatch)>,
}

struct Expected {
    offset: i64,
    watermark: Option<i64>,
    is_over: bool,
}

#[derive(Default)]
struct Mail {
    expected: VecDeque<Expected>,
    committed: i64,
    is_hurried: bool,
    done: Option<Done>,
    failure: Option<Error>,
}

/// What a worker and a follower tell each other.
pub struct Mailbox {
    /// How many offsets the follower has yet to read, if that is known.
    pub unread: Cell<Option<i64>>,
    mail: RefCell<Mail>,
    for_follower: Notify,
    for_worker: Rc<Notify>,
}

impl Mailbox {
    pub fn new(for_worker: Rc<Notify>) -> Self {
        Self { unread: Cell::new(None), mail: RefCell::default(), for_follower: Notify::new(), for_worker }
    }

    pub fn expect(&self, offset: i64, watermark: Option<i64>, is_over: bool) {
        let expected = &mut self.mail.borrow_mut().expected;
        expected.truncate(MOST_EXPECTED - 1);
        expected.push_back(Expected { offset, watermark, is_over });
        self.for_follower.notify_one();
    }

    /// Notes the offset in the task's checkpoint.
    pub fn committed(&self, offset: i64) {
        if std::mem::replace(&mut self.mail.borrow_mut().committed, offset) != offset {
            self.for_follower.notify_one();
        }
    }

    /// Says whether records are to be published as soon as there are no more to read.
    pub fn hurry(&self, is_hurried: bool) {
        if std::mem::replace(&mut self.mail.borrow_mut().is_hurried, is_hurried) != is_hurried {
            self.for_follower.notify_one();
        }
    }

    fn is_awaited(&self) -> bool {
        self.mail.borrow().is_hurried && self.unread.get() == Some(0)
    }

    pub fn collect(&self) -> Result<Option<Done>> {
        let mut mail = self.mail.borrow_mut();
        mail.failure.take().map_or(Ok(mail.done.take()), Err)
    }

    fn post(&self, change: impl FnOnce(&mut Done)) {
        change(self.mail.borrow_mut().done.get_or_insert_default());
        self.for_worker.notify_one();
    }
}

pub struct Follower {
    pub log: Rc<dyn Log>,
    pub destination: Rc<dyn Destination>,
    pub output: DeliveredOutput,
    pub task: DeliveryTask,
    pub split: Split,
    /// The position in the task's checkpoint.
    pub from: Position,
    /// The offset for which the checkpoint counts on a receipt.
    pub published: i64,
    pub mailbox: Rc<Mailbox>,
}

/// What has been read, and is not published.
struct Load {
    delivery: Box<dyn Delivery>,
    /// Its `next` is the next offset to read.
    receipt: Receipt,
    has_records: bool,
    due: Option<Instant>,
    /// The offset that the task has been told of.
    done: i64,
}

impl Follower {
    pub async fn run(self) {
        let Err(error) = self.follow().await;
        self.mailbox.mail.borrow_mut().failure = Some(error.context(format!("output {}", self.output.id)));
        self.mailbox.for_worker.notify_one();
    }

    async fn follow(&self) -> Result<Infallible> {
        let (delivery, last) = self.destination.open(&self.output, &self.task).await?;
        if last.next < self.published {
            return Err(Error::permanent(format!("{} has lost records that were delivered to it", self.output.stream))
                .remedy("put back its newest state; or empty it, and start afresh with `grete reset`"));
        }
        let next = last.next.max(self.from.offset);
        self.hand_over(last).await?;
        let receipt = Receipt { next, rejected: Vec::new() };
        let mut load = Load { delivery, receipt, has_records: false, due: None, done: next };
        let mut reader = self.reader(next);
        loop {
            let is_over = self.follow_progress(&mut load);
            if load.has_records || load.delivery.has_news() {
                load.due.get_or_insert_with(|| Instant::now() + load.delivery.longest_wait());
            }
            let is_awaited = is_over || load.has_records && self.mailbox.is_awaited();
            if load.due.is_some_and(|due| is_awaited || due <= Instant::now()) {
                self.publish(&mut load).await?;
                continue;
            }
            tokio::select! {
                chunk = reader.next() => self.take(&chunk?, &mut load).await?,
                () = self.mailbox.for_follower.notified() => {}
                () = tokio::time::sleep_until(load.due.unwrap_or_else(Instant::now)), if load.due.is_some() => {}
            }
        }
    }

    fn reader(&self, offset: i64) -> Box<dyn Reader> {
        let mut reader = self.log.reader();
        reader.subscribe(0, self.split.clone(), Position { offset, ..self.from.clone() }, Framing::Lines);
        reader
    }

    /// Takes on the progress that holds by now. Says whether the last record of this run has been read.
    fn follow_progress(&self, load: &mut Load) -> bool {
        let mut is_over = false;
        let expected = &mut self.mailbox.mail.borrow_mut().expected;
        while let Some(reached) = expected.pop_front_if(|expected| expected.offset <= load.receipt.next) {
            reached.watermark.into_iter().for_each(|watermark| load.delivery.advance(watermark));
            is_over = reached.is_over;
        }
        is_over
    }

    async fn take(&self, chunk: &Chunk, load: &mut Load) -> Result<()> {
        for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
            let Some(record) = data_of(record?)? else { continue };
            if let Err(error) = load.delivery.add(&record) {
                let rejection = Rejection::new(record.offset, error.message());
                if self.task.stops_at_bad_records {
                    return Err(rejection.stop(&self.output.id));
                }
                load.receipt.rejected.push(rejection);
            }
            load.has_records = true;
            if load.delivery.is_full() || load.receipt.rejected.len() >= MOST_REJECTED {
                load.receipt.next = record.offset + 1;
                self.publish(load).await?;
            }
        }
        load.receipt.next = load.receipt.next.max(chunk.next);
        if !load.has_records {
            load.done = load.receipt.next;
        }
        self.mailbox.unread.set(chunk.end.map(|end| (end - chunk.next).max(0)));
        self.mailbox.post(|done| done.next = load.done);
        load.delivery.make_room().await?;
        // A backlog is always ready, and the worker's other tasks would starve.
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn publish(&self, load: &mut Load) -> Result<()> {
        let next = load.receipt.next;
        let receipt = load.delivery.publish(std::mem::take(&mut load.receipt)).await?;
        assert_eq!(receipt.next, next, "a delivery publishes all that it holds");
        load.receipt.next = next;
        load.done = next;
        load.has_records = false;
        load.due = None;
        self.hand_over(receipt).await
    }

    /// Gives the task a receipt's bad records, and lets it move on. The next receipt will not list them, so this
    /// waits until the task has committed them.
    async fn hand_over(&self, Receipt { next, mut rejected }: Receipt) -> Result<()> {
        rejected.retain(|rejection| rejection.offset >= self.from.offset);
        rejected.sort_by_key(|rejection| rejection.offset);
        let last = rejected.last().map(|rejection| rejection.offset);
        let mut rejected = VecDeque::from(rejected);
        let mut reader = None;
        while let Some(first) = rejected.front().map(|rejection| rejection.offset) {
            let chunk = reader.get_or_insert_with(|| self.reader(first)).next().await?;
            for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
                let Some(record) = data_of(record?)? else { continue };
                let Some(rejection) = rejected.pop_front_if(|it| it.offset == record.offset) else { continue };
                self.mailbox.post(|done| {
                    done.next = record.offset + 1;
                    done.rejected.push((rejection, OutBatch::of(&record)));
                });
            }
            if let Some(missed) = rejected.front().filter(|rejection| rejection.offset < chunk.next) {
                return Err(Error::permanent(format!("{} has no record at offset {}", self.split, missed.offset)));
            }
        }
        self.mailbox.post(|done| {
            done.next = next;
            done.published = next;
        });
        while last >= Some(self.mailbox.mail.borrow().committed) {
            self.mailbox.for_follower.notified().await;
        }
        Ok(())
    }
}

/// The record as a task sent it, unless it is one of Grete's own.
#[inline]
fn data_of(record: RawRecord<'_>) -> Result<Option<RawRecord<'_>>> {
    Ok(match envelope::open(&record)? {
        Contents::Data { headers, .. } => Some(RawRecord { headers, ..record }),
        Contents::Control(_) => None,
    })
}
