//! Asynchronous calls that tasks start, and whose replies come back in order.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use grete_core::batch::Batch;
use grete_core::{Error, ErrorKind, Result};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;

use super::Context;

/// A commit waits for calls. So a task takes no more records while so many wait for each other.
const LONGEST_LINE: usize = 4;

type Reply = Box<dyn FnOnce(&mut Context) -> Result<()>>;

/// One task's calls that are under way or unanswered.
#[derive(Default)]
pub struct Calls {
    pending: VecDeque<Pending>,
    /// How many may be under way before the task takes no more records.
    pub concurrency: usize,
    /// How long one may take.
    pub timeout: Duration,
    /// Woken when one finishes.
    pub finished: Rc<Notify>,
    /// Whether the record at hand has started one that has no origin yet.
    has_orphans: bool,
}

/// The record for which calls were started.
pub struct Origin {
    /// Which of the task's input partitions it is from.
    pub input: usize,
    /// Its offset.
    pub offset: i64,
    /// Unless its failure would stop the job: a batch that begins with it.
    pub batch: Option<Batch>,
    /// Whether it has written, sent or counted anything.
    pub has_effects: Cell<bool>,
}

/// A call's place among those with the same key.
struct Turn {
    key: Vec<u8>,
    /// How many of them were unanswered when it was made, itself included.
    line: usize,
    /// Closed when the call is over. The next one with that key takes it.
    over: Option<oneshot::Receiver<()>>,
}

struct Pending {
    origin: Option<Rc<Origin>>,
    turn: Option<Turn>,
    reply: JoinHandle<Reply>,
    timestamp: i64,
    source_time: i64,
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.reply.abort();
    }
}

/// Wakes the worker however the call ends, a panic included.
struct WakeOnDrop(Rc<Notify>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

impl Calls {
    /// How many are unanswered.
    pub fn count(&self) -> usize {
        self.pending.len()
    }

    /// Whether the task must wait before it takes another record.
    #[inline]
    pub fn are_full(&self) -> bool {
        let is_long = |newest: &Pending| newest.turn.as_ref().is_some_and(|turn| turn.line >= LONGEST_LINE);
        self.pending.len() >= self.concurrency || self.pending.back().is_some_and(is_long)
    }

    #[inline]
    pub(crate) fn need_attention(&self) -> bool {
        self.has_orphans | self.are_full()
    }

    /// Gives an origin to all but the oldest `count`.
    pub fn adopt(&mut self, count: usize, origin: &Rc<Origin>) {
        self.has_orphans = false;
        self.pending.iter_mut().skip(count).for_each(|call| call.origin = Some(origin.clone()));
    }

    /// The record that the oldest was started for, if any.
    pub fn oldest_origin(&self) -> Option<Rc<Origin>> {
        self.pending.front()?.origin.clone()
    }

    /// Cancels all but the oldest `count`.
    pub fn truncate(&mut self, count: usize) {
        self.has_orphans = false;
        self.pending.truncate(count);
    }

    /// Whether the oldest has finished.
    pub fn has_reply(&self) -> bool {
        self.pending.front().is_some_and(|oldest| oldest.reply.is_finished())
    }
}

impl Context<'_> {
    /// Starts a call to a service, and runs `then` with its result while later records go on.
    ///
    /// Results come in the order of their calls. At most `task.max.concurrency` are under way per task; one that
    /// takes longer than `task.callback.timeout.ms` gives an error of kind `Unavailable`. Commits and timers wait for
    /// all of them, so what `then` does is exactly-once. The call itself is repeated after a crash.
    ///
    /// Calls overlap, so the service may get them in any order. For writes, use [`call_in_order`](Self::call_in_order).
    pub fn call<T: 'static>(
        &mut self,
        call: impl Future<Output = Result<T>> + 'static,
        then: impl FnOnce(Result<T>, &mut Context) -> Result<()> + 'static,
    ) {
        let timeout = self.scope.calls.timeout;
        self.start_call(within(timeout, call), then, None);
    }

    /// Like [`call`](Self::call), but it begins only when the task's earlier calls with that key are over.
    pub fn call_in_order<T: 'static>(
        &mut self,
        key: &[u8],
        call: impl Future<Output = Result<T>> + 'static,
        then: impl FnOnce(Result<T>, &mut Context) -> Result<()> + 'static,
    ) {
        let calls = &mut self.scope.calls;
        let turns = calls.pending.iter_mut().filter_map(|call| call.turn.as_mut());
        let (ahead, last) =
            turns.filter(|turn| turn.key == key).fold((0, None), |(count, _), turn| (count + 1, Some(turn)));
        let before = last.and_then(|turn| turn.over.take());
        let (running, over) = oneshot::channel::<()>();
        let call = within(calls.timeout, call);
        let in_turn = async move {
            let _running = running;
            if let Some(before) = before {
                let _closed = before.await;
            }
            call.await
        };
        self.start_call(in_turn, then, Some(Turn { key: key.to_vec(), line: ahead + 1, over: Some(over) }));
    }

    fn start_call<T: 'static>(
        &mut self,
        call: impl Future<Output = Result<T>> + 'static,
        then: impl FnOnce(Result<T>, &mut Context) -> Result<()> + 'static,
        turn: Option<Turn>,
    ) {
        let calls = &mut self.scope.calls;
        let wake = WakeOnDrop(calls.finished.clone());
        let reply = tokio::task::spawn_local(async move {
            let _wake = wake;
            let result = call.await;
            Box::new(move |cx: &mut Context| then(result, cx)) as Reply
        });
        calls.has_orphans |= self.scope.has_record;
        let crate::Outputs { timestamp, source_time, .. } = *self.out;
        calls.pending.push_back(Pending { origin: None, turn, reply, timestamp, source_time });
    }
}

/// Handing the results of calls to their task.
#[easy_ext::ext(Replying)]
pub impl Context<'_> {
    /// Runs the continuation of the oldest call, if that has finished.
    fn deliver_reply(&mut self) -> Result<()> {
        let Some(mut oldest) = self.scope.calls.pending.pop_front_if(|oldest| oldest.reply.is_finished()) else {
            return Ok(());
        };
        (self.out.timestamp, self.out.source_time) = (oldest.timestamp, oldest.source_time);
        let finished = std::pin::pin!(tokio::task::unconstrained(&mut oldest.reply));
        match finished.poll(&mut std::task::Context::from_waker(std::task::Waker::noop())) {
            std::task::Poll::Ready(reply) => reply?(self),
            std::task::Poll::Pending => Err(Error::transient("a finished call has no result")),
        }
    }
}

/// The time runs from when it is first polled.
async fn within<T>(timeout: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(timeout, call).await.unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Unavailable, format!("a call got no reply within {} ms", timeout.as_millis()))
            .remedy("check the service, or raise task.callback.timeout.ms and task.transaction.timeout.ms")
            .plain())
    })
}
