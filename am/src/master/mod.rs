//! What the three drivers share: connects the state machine to the server, the job's streams and a cluster.

mod chores;
mod handle;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use grete_hadoop::Site;
use grete_model::control::{AllocationId, Command, Hosting, Outcome, Reply, Secret, Status};
use grete_model::coordinator::Run;
use grete_model::system::{Extent, Patience};
use grete_model::{Config, Error, Owner, Plan, Result, Systems};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use chores::LedgerChore;
use handle::Message;
pub use handle::{Handle, Inbox};

use crate::ledger::{Claim, Ledger};
use crate::machine::{Action, Event, Machine, Policy, Request, Time};

/// A longer gap between two looks at the clock means that the AM itself was paused. It is not held against containers.
const LONGEST_STEP: Duration = Duration::from_secs(2);
/// How long an AM whose job did not finish goes on trying to record the end.
const FAREWELL: Duration = Duration::from_secs(10);

/// Where containers run. Its news goes to a [`Handle`].
pub trait Cluster {
    fn request(&mut self, request: Request);

    /// A container has probably died, so news of it is urgent.
    fn hurry(&mut self) {}

    /// Reports the end of the run, and leaves nothing running.
    async fn finish(&mut self, result: &Result<Outcome>) -> Result<()>;
}

/// Refuses settings that the AM would refuse.
pub fn check_config(config: &Config) -> Result<()> {
    Policy::new(config, Hosting::Yarn).map(drop)
}

/// One AM.
pub struct Master {
    pub config: Config,
    pub plan: Arc<Plan>,
    pub hosting: Hosting,
    pub run: Run,
    pub secret: Secret,
    /// The secret of the run that this one replaces.
    pub predecessor: Option<Secret>,
    pub site: Option<Site>,
    pub handle: Handle,
}

impl Master {
    pub async fn run(self, listener: TcpListener, inbox: Inbox, cluster: &mut impl Cluster) -> Result<Outcome> {
        tokio::spawn(crate::server::serve(
            listener,
            self.handle.clone(),
            self.secret.clone(),
            self.plan.job.to_string(),
        ));
        let systems = Systems::new(&self.config, Patience::Endless);
        let mut ledger = Ledger::new(&self.plan, &self.config, &systems, self.site.as_ref(), self.run.clone())?;
        let mut result = match self.lead(&systems, &mut ledger, inbox, cluster).await {
            Ok(result) => result,
            // Another attempt may have better luck, and will adopt the containers.
            Err(Aborted(error)) if self.hosting == Hosting::Yarn => return Err(error),
            Err(Aborted(error)) => Err(error),
        };
        if ledger.is_spent(&result) {
            result = ledger.end(&result).await.and(result);
        } else if let Ok(Err(error)) = timeout(FAREWELL, ledger.end(&result)).await {
            tracing::debug!("cannot record the end of the run: {error}");
        }
        cluster.finish(&result).await?;
        if ledger.is_spent(&result) {
            ledger.remove_coordinator_stream().await?;
        }
        result
    }

    fn policy(&self, systems: &Systems) -> Result<Policy> {
        let mut policy = Policy::new(&self.config, self.hosting)?;
        for input in self.plan.graph.inputs().iter().map(|input| &self.plan.streams[&input.id]) {
            policy.can_restart &= systems.source(&input.system)?.extent(&input.name) != Extent::Fleeting;
        }
        Ok(policy)
    }

    async fn lead(
        &self,
        systems: &Systems,
        ledger: &mut Ledger<'_>,
        mut inbox: Inbox,
        cluster: &mut impl Cluster,
    ) -> Result<Result<Outcome>, Aborted> {
        let mut early = Vec::new();
        let opening = async { Ok((self.policy(systems)?, ledger.open(self.predecessor.is_some()).await?)) };
        let (policy, records, holds_job) = tokio::select! {
            opened = opening => match opened {
                Ok((policy, Claim::Held(records))) => (policy, records, true),
                Ok((policy, Claim::Waiting(records))) => (policy, records, false),
                Ok((_, Claim::Over(result))) => return Ok(result),
                Err(error) => return Ok(Err(error)),
            },
            stopped = attend_early(&mut inbox, systems, &mut early) => return stopped,
        };
        let model = records.model.clone();
        let (ledger_chores, ledger_queue) = mpsc::unbounded_channel();
        let (fences, fence_queue) = mpsc::unbounded_channel();
        let mut machine = Machine::new(policy, &self.run.id, self.run.attempt, records, holds_job);
        early.into_iter().for_each(|event| machine.handle(event, Time::ZERO));
        let mut driver = Driver { machine, cluster, systems, ledger_chores, fences, waiting: HashMap::new() };
        tokio::select! {
            over = driver.drive(&mut inbox) => over,
            Err(error) = chores::keep_ledger(ledger, ledger_queue, self.predecessor.as_ref(), &self.handle) => Ok(Err(error)),
            Err(error) = chores::keep_fencing(&self.plan, systems, fence_queue, &self.handle) => Ok(Err(error)),
            Err(error) = chores::watch_inputs(&self.plan, &self.config, systems, model, &self.handle) => Ok(Err(error)),
        }
    }
}

/// The AM exits although its run is not over.
struct Aborted(Error);

/// Stands in for the state machine while the job is being claimed.
async fn attend_early(
    inbox: &mut Inbox,
    systems: &Systems,
    events: &mut Vec<Event>,
) -> Result<Result<Outcome>, Aborted> {
    let mut held = HashMap::new();
    while let Some(message) = inbox.recv().await {
        match message {
            Message::Event(event) => events.push(event),
            Message::Heartbeat(heartbeat, reply) => drop(held.insert(heartbeat.allocation, reply)),
            Message::HungUp => {}
            Message::Status(answer) => drop(answer.send(Status { trouble: systems.trouble(), ..Status::default() })),
            Message::Command(None | Some(0), Command::Stop, answer) => {
                let _ = answer.send(Ok(()));
                break;
            }
            Message::Command(.., answer) => {
                drop(answer.send(Err(Error::transient("the job is still starting").remedy("try again"))))
            }
            Message::Abort(error) => return Err(Aborted(error)),
        }
    }
    Ok(Ok(Outcome::Stopped))
}

struct Driver<'a, C> {
    machine: Machine,
    cluster: &'a mut C,
    systems: &'a Systems,
    ledger_chores: mpsc::UnboundedSender<LedgerChore>,
    fences: mpsc::UnboundedSender<(AllocationId, Vec<Owner>)>,
    /// The heartbeats that have not been answered.
    waiting: HashMap<AllocationId, oneshot::Sender<Reply>>,
}

impl<C: Cluster> Driver<'_, C> {
    async fn drive(&mut self, inbox: &mut Inbox) -> Result<Result<Outcome>, Aborted> {
        let (mut now, mut looked) = (Time::ZERO, Instant::now());
        let mut messages = Vec::new();
        loop {
            for action in self.machine.poll(now) {
                if let Some(result) = self.act(action) {
                    return Ok(result);
                }
            }
            let _ =
                timeout(self.machine.deadline().saturating_sub(now), inbox.recv_many(&mut messages, usize::MAX)).await;
            let step = looked.elapsed();
            looked += step;
            now += step.min(LONGEST_STEP);
            messages.drain(..).try_for_each(|message| self.receive(message, now))?;
        }
    }

    /// Answers go to callers that may have given up, so a failure to send one means nothing.
    fn receive(&mut self, message: Message, now: Time) -> Result<(), Aborted> {
        match message {
            Message::Event(event) => self.machine.handle(event, now),
            Message::Heartbeat(heartbeat, reply) => {
                if let Some(earlier) = self.waiting.insert(heartbeat.allocation.clone(), reply) {
                    let _ = earlier.send(Reply::Unchanged);
                }
                self.machine.handle(Event::Heartbeat(heartbeat), now);
            }
            Message::HungUp => self.cluster.hurry(),
            Message::Status(answer) => {
                let status = self.machine.status(now);
                let _ = answer.send(Status { trouble: self.systems.trouble().or(status.trouble), ..status });
            }
            Message::Command(turn, command, answer) => drop(answer.send(self.machine.command(turn, command, now))),
            Message::Abort(error) => return Err(Aborted(error)),
        }
        Ok(())
    }

    fn act(&mut self, action: Action) -> Option<Result<Outcome>> {
        match action {
            Action::Cluster(request) => self.cluster.request(request),
            Action::Tell(allocation, reply) => drop(self.waiting.remove(&allocation)?.send(reply)),
            Action::Commit(writes) => drop(self.ledger_chores.send(LedgerChore::Commit(writes))),
            Action::TakeOver => drop(self.ledger_chores.send(LedgerChore::TakeOver)),
            Action::Fence(allocation, owners) => drop(self.fences.send((allocation, owners))),
            Action::Exit(result) => return Some(result),
        }
        None
    }
}
