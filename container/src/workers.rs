//! A container's workers, as its heartbeat sees them.

use std::time::Duration;

use futures_util::future::select_all;
use grete_control::messages::{Mode, Orders, Stall, WorkerReport};
use grete_control::{PendingQuery, QueryAnswer};
use grete_core::{Error, Result};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};

use crate::worker::{self, Activity, Question, Setup};

/// How long workers get to commit when the container ends of its own accord.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
/// A worker that is restoring or stuck drops the state queries beyond these.
const WAITING_QUESTIONS: usize = 16;
const ABANDON_PATIENCE: Duration = Duration::from_secs(1);

pub struct Workers {
    setup: Setup,
    members: Vec<WorkerHandle>,
    /// Set once the container ends without orders to: by when, and why.
    ending: Option<(Instant, Result<()>)>,
}

struct WorkerHandle {
    orders: watch::Sender<Orders>,
    reports: watch::Receiver<WorkerReport>,
    questions: mpsc::Sender<Question>,
    activity: Activity,
    /// How it ended, once [`Workers::exit`] has seen that.
    exit: Option<Result<()>>,
}

impl WorkerHandle {
    fn look_for_exit(&mut self) -> Option<Result<()>> {
        let vanished = self.reports.has_changed().is_err().then(|| Err(Error::transient("a worker's thread has died")));
        self.exit = self.reports.borrow().exit.clone().or(vanished);
        self.exit.clone()
    }
}

impl Workers {
    pub fn new(setup: Setup) -> Self {
        Self { setup, members: Vec::new(), ending: None }
    }

    /// Passes orders on. The first ones start the workers; those of an earlier AM are ignored.
    pub fn obey(&mut self, orders: Vec<Orders>) {
        for (index, orders) in orders.into_iter().enumerate() {
            match self.members.get(index) {
                _ if self.ending.is_some() => return,
                Some(member) if orders.version > member.orders.borrow().version => {
                    drop(member.orders.send_replace(orders))
                }
                Some(_) => {}
                None => self.start(orders),
            }
        }
    }

    fn start(&mut self, orders: Orders) {
        let (orders, their_orders) = watch::channel(orders);
        let (their_reports, reports) = watch::channel(WorkerReport::default());
        let (questions, their_questions) = mpsc::channel(WAITING_QUESTIONS);
        let activity = Activity::default();
        match worker::spawn(
            Setup { activity: activity.clone(), ..self.setup.clone() },
            their_orders,
            their_reports,
            their_questions,
        ) {
            Ok(_) => self.members.push(WorkerHandle { orders, reports, questions, activity, exit: None }),
            Err(error) => self.end(Mode::Stop, Err(error)),
        }
    }

    /// Stops or abandons all workers. The first reason stands.
    pub fn end(&mut self, mode: Mode, reason: Result<()>) {
        let deadline = Instant::now() + if mode == Mode::Abandon { ABANDON_PATIENCE } else { STOP_PATIENCE };
        let (earliest, _) = self.ending.get_or_insert((deadline, reason));
        *earliest = deadline.min(*earliest);
        for member in &self.members {
            member.orders.send_if_modified(|orders| {
                orders.mode != Mode::Abandon && std::mem::replace(&mut orders.mode, mode) != mode
            });
        }
    }

    /// How the container ends, once all its workers have. The failure of one stops the others.
    pub fn exit(&mut self) -> Option<Result<()>> {
        let exits: Vec<_> = self.members.iter_mut().map(WorkerHandle::look_for_exit).collect();
        if let Some(failure) = exits.iter().flatten().find(|exit| exit.is_err()) {
            self.end(Mode::Stop, failure.clone());
        }
        let all_ended = exits.iter().all(Option::is_some);
        match &self.ending {
            Some((deadline, reason)) => (all_ended || Instant::now() >= *deadline).then(|| reason.clone()),
            None => (all_ended && !exits.is_empty()).then_some(Ok(())),
        }
    }

    /// Waits for a new report, or for the time to end to run out.
    pub async fn changed(&mut self) {
        let deadline = self.ending.as_ref().map(|(deadline, _)| *deadline);
        let running = self.members.iter_mut().filter(|member| member.exit.is_none());
        let changes: Vec<_> = running.map(|member| Box::pin(member.reports.changed())).collect();
        let any_running = !changes.is_empty();
        tokio::select! {
            _ = async { select_all(changes).await }, if any_running => {}
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
            else => std::future::pending().await,
        }
    }

    /// Puts a state query to every worker.
    pub fn ask(&self, lookup: &PendingQuery) -> impl Iterator<Item = oneshot::Receiver<QueryAnswer>> {
        self.members.iter().filter_map(|member| {
            let (sender, answer) = oneshot::channel();
            member.questions.try_send((lookup.clone(), sender)).ok().map(|()| answer)
        })
    }

    pub fn reports(&self) -> Vec<WorkerReport> {
        self.members.iter().map(|member| member.reports.borrow().clone()).collect()
    }

    /// The highest version among the workers' orders.
    pub fn received(&self) -> u64 {
        self.members.iter().map(|member| member.orders.borrow().version).max().unwrap_or(0)
    }

    pub fn stall(&self) -> Option<Stall> {
        self.members.iter().filter_map(|member| member.activity.stall()).max_by_key(|stall| stall.duration)
    }
}
