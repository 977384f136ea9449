//! Asynchronous calls that tasks start, and whose replies come back in order.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use grete_core::{Error, Result};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::Context;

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
}

struct Pending {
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
        self.pending.len() >= self.concurrency
    }

    /// Cancels all but the oldest `count`.
    pub fn truncate(&mut self, count: usize) {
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
    /// takes longer than `task.callback.timeout.ms` gives an error. Commits and timers wait for all of them, so what
    /// `then` does is exactly-once. The call itself is repeated after a crash.
    pub fn call<T: 'static>(
        &mut self,
        call: impl Future<Output = Result<T>> + 'static,
        then: impl FnOnce(Result<T>, &mut Context) -> Result<()> + 'static,
    ) {
        let calls = &mut self.scope.calls;
        let (timeout, wake) = (calls.timeout, WakeOnDrop(calls.finished.clone()));
        let reply = tokio::task::spawn_local(async move {
            let _wake = wake;
            let result = tokio::time::timeout(timeout, call).await.unwrap_or_else(|_| {
                Err(Error::transient(format!("a call got no reply within {} ms", timeout.as_millis()))
                    .remedy("check the service, or raise task.callback.timeout.ms and task.transaction.timeout.ms"))
            });
            Box::new(move |cx: &mut Context| then(result, cx)) as Reply
        });
        calls.pending.push_back(Pending { reply, timestamp: self.out.timestamp, source_time: self.out.source_time });
    }

    /// Runs the continuation of the oldest call, if that has finished.
    #[doc(hidden)]
    pub fn deliver_reply(&mut self) -> Result<()> {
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
