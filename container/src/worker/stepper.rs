//! Runs workers' real loops under a test's control: by a manual clock, and only until they have nothing to do.

use std::sync::Arc;

use grete_connector::Compacted;
use grete_connector::system::At;
use grete_control::coordinator::Grant;
use grete_control::messages::{Mode, Orders, WorkerReport};
use grete_core::{ErrorKind, Owner, Result};
use grete_plan::JobModel;
use grete_plan::time::Over;
use tokio::sync::{mpsc, oneshot, watch};

use super::Setup;
use super::session::Session;
use super::shared::Shared;
use super::task::{Task, TaskState};

/// Workers that have all of a job's tasks between them. Dropping them is a crash.
pub struct Stepper {
    workers: Vec<Worker>,
}

struct Worker {
    requests: mpsc::UnboundedSender<(Request, oneshot::Sender<Result<WorkerReport>>)>,
    task: tokio::task::JoinHandle<()>,
}

#[derive(Clone, Copy)]
struct Request {
    now: i64,
    commit: bool,
    /// How the job's inputs end now, if they do.
    over: Option<Over>,
}

impl Stepper {
    /// Deals the tasks out to so many new workers of a run. Their streams must exist. Call it inside a `LocalSet`.
    pub async fn start(setup: &Setup, model: &JobModel, run: &str, count: u32) -> Result<Self> {
        let model = Arc::new(model.clone());
        let mut workers = Vec::new();
        for slot in 0..count {
            let orders = Orders {
                version: 0,
                owner: Owner { run: run.into(), slot, incarnation: 0 },
                active: model.tasks().skip(slot as usize).step_by(count as usize).collect(),
                standby: Default::default(),
                model: model.clone(),
                mode: Mode::Run,
                careful: false,
            };
            workers.push(Worker::start(Shared::new(setup.clone(), watch::Sender::default())?, orders).await?);
        }
        Ok(Self { workers })
    }

    /// At a wall-clock time, processes all input. With `commit` it commits, until the last stage has had everything.
    pub async fn run(&self, now: i64, commit: bool) -> Result<Vec<WorkerReport>> {
        self.ask_until_quiet(Request { now, commit, over: None }).await
    }

    /// Processes all input, ends the inputs for this run or as if they were files, and only then commits.
    pub async fn end(&self, now: i64, over: Over) -> Result<Vec<WorkerReport>> {
        self.run(now, false).await?;
        self.ask_until_quiet(Request { now, commit: true, over: Some(over) }).await
    }

    /// Lets only one worker process its input and commit, so that what it sends to the others stays unread.
    pub async fn run_one(&self, now: i64, worker: usize) -> Result<()> {
        self.workers[worker % self.workers.len()].ask(Request { now, commit: true, over: None }).await.map(drop)
    }

    /// Drops the workers with all that they have not committed.
    pub async fn crash(self) {
        for worker in self.workers {
            worker.task.abort();
            let _cancelled = worker.task.await;
        }
    }

    /// Goes round the workers until none has committed anything for another.
    async fn ask_until_quiet(&self, request: Request) -> Result<Vec<WorkerReport>> {
        let mut commits_before = None;
        loop {
            let mut reports = Vec::new();
            for worker in &self.workers {
                reports.push(worker.ask(request).await?);
            }
            let commits = Some(reports.iter().map(|report| report.commits).sum::<u64>());
            if reports.len() == 1 || commits == commits_before {
                return Ok(reports);
            }
            commits_before = commits;
        }
    }
}

impl Worker {
    async fn start(shared: Shared, orders: Orders) -> Result<Self> {
        let grant = Grant { owner: orders.owner.clone(), tasks: orders.active.clone(), revoked: Default::default() };
        let mut writer = shared.log.writer().await?;
        let coordinator = Compacted::new(shared.log.clone(), &shared.plan.coordinator_stream());
        coordinator.put(&mut *writer, &Grant::key(&grant.owner), &grant).await?;
        writer.commit().await?;

        let (requests, mut inbox) = mpsc::unbounded_channel::<(Request, oneshot::Sender<_>)>();
        let task = tokio::task::spawn_local(async move {
            let mut session = None;
            while let Some((request, reply)) = inbox.recv().await {
                shared.manual_time.set(Some(request.now));
                let mut serve = async || {
                    if session.is_none() {
                        session.insert(Session::open(&shared, &orders).await?).obey(&orders).await?;
                    }
                    let result = session.as_mut().expect("a session was opened").serve(request).await;
                    session.take_if(|_| result.is_err());
                    result
                };
                let mut result = serve().await;
                while result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Fenced)
                    && !shared.condemned.is_empty()
                {
                    result = serve().await;
                }
                session.take_if(|_| result.is_err());
                // The test may have stopped waiting.
                let _ = reply.send(result.map(|()| shared.reports.borrow().clone()));
            }
        });
        Ok(Self { requests, task })
    }

    async fn ask(&self, request: Request) -> Result<WorkerReport> {
        let (reply, answer) = oneshot::channel();
        self.requests.send((request, reply))?;
        answer.await?
    }
}

impl Session<'_> {
    async fn serve(&mut self, Request { commit, over, .. }: Request) -> Result<()> {
        if let Some(over) = over {
            let inputs = self.tasks.values_mut().flat_map(|task| &mut task.inputs);
            inputs.filter(|input| !input.declaration.stream.repartition).for_each(|input| input.stop(over));
            self.ready.extend(self.tasks.keys());
        }
        loop {
            self.work().await?;
            if !self.is_quiet().await? {
                self.take_input(std::future::pending()).await?;
                continue;
            }
            self.ask_leaders()?;
            self.take_answers().await?;
            if self.ready.is_empty() && (!commit || self.pace.is_clean()) {
                self.report(|_| ());
                return Ok(());
            } else if self.ready.is_empty() {
                self.commit().await?;
            }
        }
    }

    /// Whether all that is committed in the tasks' inputs, and in the progress stream, has been processed.
    async fn is_quiet(&self) -> Result<bool> {
        let inputs = || self.tasks.values().flat_map(|task| &task.inputs).filter(|input| input.flow.over.is_none());
        let is_working = |task: &Task| task.life == TaskState::Restoring || task.scope.calls.count() > 0;
        if !self.ready.is_empty() || self.tasks.values().any(is_working) || inputs().any(|input| input.is_behind()) {
            return Ok(false);
        }
        let progress = self.relay.stream.iter().map(|split| (split.clone(), self.relay.offset));
        let (splits, offsets): (Vec<_>, Vec<_>) =
            inputs().map(|input| (input.split.clone(), input.position.offset)).chain(progress).unzip();
        let ends = self.shared.log.locate(&splits, At::Newest).await?;
        Ok(offsets.into_iter().zip(ends).all(|(offset, end)| offset >= end.offset))
    }
}
