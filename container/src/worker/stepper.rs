//! Runs a worker's real loop under a test's control: by a manual clock, and only until it has nothing to do.

use std::sync::Arc;

use grete_connector::Compacted;
use grete_connector::system::At;
use grete_control::coordinator::Grant;
use grete_control::messages::{Mode, Orders, WorkerReport};
use grete_core::{Owner, Result};
use grete_plan::JobModel;
use tokio::sync::{mpsc, oneshot, watch};

use super::Setup;
use super::session::Session;
use super::shared::Shared;
use super::task::TaskState;

/// One worker with all of a job's tasks. Dropping it is a crash.
pub struct Stepper {
    requests: mpsc::UnboundedSender<(Request, oneshot::Sender<Result<WorkerReport>>)>,
    worker: tokio::task::JoinHandle<()>,
}

#[derive(Clone, Copy)]
struct Request {
    now: i64,
    commit: bool,
    end_inputs: bool,
}

impl Stepper {
    /// Grants all tasks to a new worker, whose streams must exist. Call it inside a `LocalSet`.
    pub async fn start(setup: Setup, model: JobModel) -> Result<Self> {
        let shared = Shared::new(setup, watch::Sender::default())?;
        let owner = Owner { run: "test".into(), slot: 0, incarnation: 0 };
        let grant = Grant { owner: owner.clone(), tasks: model.tasks().collect(), revoked: Default::default() };
        let mut writer = shared.log.writer().await?;
        Compacted::new(shared.log.clone(), &shared.plan.coordinator_stream())
            .put(&mut *writer, &Grant::key(&owner), &grant)
            .await?;
        writer.commit().await?;

        let (active, standby, model) = (grant.tasks, Default::default(), Arc::new(model));
        let orders =
            Orders { version: 0, owner, model, active, standby, mode: Mode::Run, careful: false, run_ends: false };
        let (requests, mut inbox) = mpsc::unbounded_channel::<(Request, oneshot::Sender<_>)>();
        let worker = tokio::task::spawn_local(async move {
            let mut session = None;
            while let Some((request, reply)) = inbox.recv().await {
                shared.manual_time.set(Some(request.now));
                let serve = async {
                    if session.is_none() {
                        session.insert(Session::open(&shared, &orders).await?).obey(&orders).await?;
                    }
                    match &mut session {
                        Some(session) => session.serve(request).await,
                        None => Ok(()),
                    }
                };
                let result = serve.await;
                session.take_if(|_| result.is_err());
                // The test may have stopped waiting.
                let _ = reply.send(result.map(|()| shared.reports.borrow().clone()));
            }
        });
        Ok(Self { requests, worker })
    }

    /// At a wall-clock time, processes all input. With `commit` it commits, until the last stage has had everything.
    pub async fn run(&self, now: i64, commit: bool) -> Result<WorkerReport> {
        self.ask(Request { now, commit, end_inputs: false }).await
    }

    /// Processes and commits all input, then ends the inputs as if they were files.
    pub async fn end(&self, now: i64) -> Result<WorkerReport> {
        self.run(now, true).await?;
        self.ask(Request { now, commit: true, end_inputs: true }).await
    }

    /// Drops the worker with all that it has not committed.
    pub async fn crash(mut self) {
        self.worker.abort();
        let _cancelled = (&mut self.worker).await;
    }

    async fn ask(&self, request: Request) -> Result<WorkerReport> {
        let (reply, answer) = oneshot::channel();
        self.requests.send((request, reply))?;
        answer.await?
    }
}

impl Session<'_> {
    async fn serve(&mut self, Request { commit, end_inputs, .. }: Request) -> Result<()> {
        for (task_key, task) in self.tasks.iter_mut().filter(|_| end_inputs) {
            let outside = task.inputs.iter_mut().filter(|input| !input.declaration.stream.repartition);
            outside.for_each(|input| input.stop(super::task::Over::Ended));
            self.ready.insert(*task_key);
        }
        loop {
            self.work().await?;
            if !self.is_quiet().await? {
                self.take_input(std::future::pending()).await?;
                continue;
            }
            self.readers_empty = true;
            self.notice_idle_inputs();
            if self.ready.is_empty() && (!commit || self.pace.is_clean()) {
                self.report(|_| ());
                return Ok(());
            } else if self.ready.is_empty() {
                self.commit().await?;
            }
        }
    }

    /// Whether all that is committed in the tasks' inputs has been processed.
    async fn is_quiet(&self) -> Result<bool> {
        let inputs = || self.tasks.values().flat_map(|task| &task.inputs).filter(|input| input.flow.over.is_none());
        let is_working = |task: &super::task::Task| task.life == TaskState::Restoring || task.scope.calls.count() > 0;
        if !self.ready.is_empty() || self.tasks.values().any(is_working) || inputs().any(|input| input.is_behind()) {
            return Ok(false);
        }
        let ends =
            self.shared.log.locate(&inputs().map(|input| input.split.clone()).collect::<Vec<_>>(), At::Newest).await?;
        Ok(inputs().zip(ends).all(|(input, end)| input.mark.position.offset >= end.offset))
    }
}
