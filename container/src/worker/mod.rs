//! A worker: one thread with its own runtime, connections, tasks and transaction.

mod activity;
mod manner;
mod meter;
mod panic;
mod readers;
mod recovery;
mod session;
mod shared;
mod shortcuts;
mod stepper;
mod storage;
mod task;
mod tuning;
mod writers;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use grete_connector::block_on;
use grete_control::messages::{Mode, Orders, WorkerReport};
use grete_control::{PendingQuery, QueryAnswer};
use grete_core::{Config, Error, ErrorKind, Result};
use grete_plan::Plan;
use grete_task::Definition;
use tokio::sync::{mpsc, oneshot, watch};

pub use activity::Activity;
use session::Session;
pub use session::last_receipt;
use shared::Shared;
pub use stepper::Stepper;
pub use storage::search_changelog;
pub use tuning::check_config;

const PAUSE_BEFORE_RECOVERY: Duration = Duration::from_millis(100);

/// What a worker starts from.
#[derive(Clone)]
pub struct Setup {
    /// The job's code.
    pub job: Definition,
    /// The job's config.
    pub config: Config,
    /// The job's plan.
    pub plan: Arc<Plan>,
    /// This worker's share of the container's memory.
    pub memory_bytes: usize,
    /// Where the job's workers on this host keep local copies of state.
    pub state_dir: PathBuf,
    /// Where it shows what it is doing, even while a callback is stuck.
    pub activity: Activity,
}

/// A state query for a worker, and where the answer goes.
pub type Question = (PendingQuery, oneshot::Sender<QueryAnswer>);

/// Starts a worker, which follows its orders until they say to stop, or it fails. Its last report says which.
pub fn spawn(
    setup: Setup,
    orders: watch::Receiver<Orders>,
    reports: watch::Sender<WorkerReport>,
    questions: mpsc::Receiver<Question>,
) -> Result<JoinHandle<()>> {
    let container = tracing::Span::current();
    let name = format!("worker-{}", orders.borrow().owner.slot);
    Ok(std::thread::Builder::new().name(name).stack_size(8 << 20).spawn(move || {
        let _named = container.enter();
        let exit = panic::catch_panic(|| block_on(work(setup, orders, reports.clone(), questions)));
        reports.send_modify(|report| report.exit = Some(exit));
    })?)
}

async fn work(
    setup: Setup,
    mut orders: watch::Receiver<Orders>,
    reports: watch::Sender<WorkerReport>,
    mut questions: mpsc::Receiver<Question>,
) -> Result<()> {
    let shared = Shared::new(setup, reports)?;
    let mut abandoned = orders.clone();
    tokio::select! {
        exit = recover_until_stopped(&shared, &mut orders, &mut questions) => exit,
        _ = abandoned.wait_for(|orders| orders.mode == Mode::Abandon) => Ok(()),
        never = shared.report_trouble() => never,
    }
}

/// After an aborted or doubtful transaction, all uncommitted work is dropped and the checkpoint says where to go on.
async fn recover_until_stopped(
    shared: &Shared,
    orders: &mut watch::Receiver<Orders>,
    questions: &mut mpsc::Receiver<Question>,
) -> Result<()> {
    let mut slow_before = None;
    loop {
        let error = match run_sessions(shared, orders, questions).await {
            Err(error) if error.kind() == ErrorKind::Fenced => error,
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                wait_for_service(shared, orders, error).await?;
                continue;
            }
            exit => return exit,
        };
        let slow = shared.slow_callback.take();
        if let Some(place) = slow.as_ref().filter(|_| slow == slow_before) {
            let timeout = shared.plan.transaction_timeout.as_millis();
            return Err(Error::permanent(format!(
                "{place}: the callback twice outlasted the transaction's {timeout} ms"
            ))
            .remedy("raise task.transaction.timeout.ms, or make the callback quicker"));
        }
        if slow.is_none() {
            shared.stride.failed();
        }
        slow_before = slow;
        tracing::warn!("going back to the last commit: {}", error.message());
        tokio::time::sleep(PAUSE_BEFORE_RECOVERY).await;
    }
}

/// Pauses the worker with backoff. New orders end the pause.
async fn wait_for_service(shared: &Shared, orders: &watch::Receiver<Orders>, error: Error) -> Result<()> {
    shared.stride.failed();
    shared.slow_callback.take();
    let pause = shared.service_outage.failed(error.clone());
    tracing::warn!("going back to the last commit, and trying again in {pause:?}: {}", error.message());
    // This ends its transaction, which would hold up all readers meanwhile.
    let Orders { owner, model, .. } = orders.borrow().clone();
    grete_control::streams::take_id(&shared.plan, &model, &*shared.log, owner).await?;
    let _either = tokio::time::timeout(pause, orders.clone().changed()).await;
    Ok(())
}

/// Runs one session per job model.
async fn run_sessions(
    shared: &Shared,
    orders: &mut watch::Receiver<Orders>,
    questions: &mut mpsc::Receiver<Question>,
) -> Result<()> {
    loop {
        let mut current = orders.borrow_and_update().clone();
        if current.mode == Mode::Stop {
            return Ok(());
        }
        let mut session = Session::open(shared, &current).await?;
        while current.mode != Mode::Stop && session.is_for(&current.model) {
            session.obey(&current).await?;
            while !orders.has_changed().unwrap_or(false) {
                let is_paused = current.mode == Mode::Pause;
                match is_paused {
                    true => session.hurry_deliveries().await?,
                    false => session.work().await?,
                }
                let (mut watcher, mut question) = (orders.clone(), None);
                let interruption = async {
                    tokio::select! {
                        _ = watcher.changed() => {}
                        Some(asked) = questions.recv() => question = Some(asked),
                    }
                };
                match is_paused {
                    true => tokio::select! {
                        () = interruption => {}
                        () = shared.call_finished.notified() => {}
                    },
                    false => session.take_input(interruption).await?,
                }
                if let Some((lookup, answer)) = question.or_else(|| questions.try_recv().ok()) {
                    drop(answer.send(session.look_up(lookup).await?));
                }
            }
            current = orders.borrow_and_update().clone();
        }
        if current.mode == Mode::Stop {
            session.finish_deliveries().await?;
        }
        session.close().await?;
    }
}
