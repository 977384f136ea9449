//! The way into a running AM, from any thread.

use grete_control::{Command, HEARTBEAT_INTERVAL, Heartbeat, QueryAnswer, Reply, Status};
use grete_core::query::{Findings, StateQuery};
use grete_core::{Error, Result};
use tokio::sync::{mpsc, oneshot};

use crate::machine::{Behind, Event, News};

pub enum Message {
    Event(Event),
    Heartbeat(Heartbeat, oneshot::Sender<Reply>),
    /// A container closed its connection while it waited for an answer, which usually means that it died.
    HungUp,
    Status(oneshot::Sender<Status>),
    Behind(oneshot::Sender<Behind>),
    Command(Command, oneshot::Sender<Result<()>>),
    Query(StateQuery, oneshot::Sender<Result<Findings>>),
    Found(QueryAnswer),
    /// The AM must exit now.
    Abort(Error),
}

pub type Inbox = mpsc::UnboundedReceiver<Message>;

/// Talks to an AM in this process. Answers are `None` once it has ended.
#[derive(Clone)]
pub struct Handle(mpsc::UnboundedSender<Message>);

impl Handle {
    pub(crate) fn new() -> (Self, Inbox) {
        let (sender, inbox) = mpsc::unbounded_channel();
        (Self(sender), inbox)
    }

    /// How the job is doing.
    pub async fn status(&self) -> Option<Status> {
        self.ask(Message::Status).await
    }

    /// Gives a command.
    pub async fn command(&self, command: Command) -> Option<Result<()>> {
        self.ask(|answer| Message::Command(command, answer)).await
    }

    /// Looks up stored values.
    pub async fn query(&self, query: StateQuery) -> Option<Result<Findings>> {
        let late =
            Error::transient("some of the store's tasks do not answer").remedy("see `grete status`, and try again");
        let answer = self.ask(|answer| Message::Query(query, answer));
        tokio::time::timeout(3 * HEARTBEAT_INTERVAL, answer).await.unwrap_or(Some(Err(late)))
    }

    pub(crate) fn found(&self, answer: QueryAnswer) {
        self.send(Message::Found(answer));
    }

    /// Ends the run at once, without a last commit.
    pub fn abort(&self, reason: Error) {
        self.send(Message::Abort(reason));
    }

    pub(crate) async fn behind(&self) -> Option<Behind> {
        self.ask(Message::Behind).await
    }

    pub(crate) async fn heartbeat(&self, heartbeat: Heartbeat) -> Option<Reply> {
        struct HangUp<'a>(&'a Handle);
        impl Drop for HangUp<'_> {
            fn drop(&mut self) {
                self.0.send(Message::HungUp);
            }
        }
        // The server drops this future when the connection closes.
        let hang_up = HangUp(self);
        let reply =
            tokio::time::timeout(HEARTBEAT_INTERVAL, self.ask(|reply| Message::Heartbeat(heartbeat, reply))).await;
        std::mem::forget(hang_up);
        reply.unwrap_or(Some(Reply::Unchanged))
    }

    pub(crate) fn tell(&self, news: News) {
        self.report(Event::Cluster(news));
    }

    pub(crate) fn report(&self, event: Event) {
        self.send(Message::Event(event));
    }

    async fn ask<T>(&self, message: impl FnOnce(oneshot::Sender<T>) -> Message) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        self.send(message(sender));
        answer.await.ok()
    }

    fn send(&self, message: Message) {
        // An AM that has ended needs no news.
        let _ = self.0.send(message);
    }
}
