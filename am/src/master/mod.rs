//! What the three drivers share: connects the state machine to the server, the job's streams and a cluster.

mod lookups;
mod maintenance;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use grete_connector::Systems;
use grete_connector::system::{Extent, Patience};
use grete_control::coordinator::Run;
use grete_control::{AllocationId, Command, Counters, Hosting, Outcome, Reply, Secret, Status, Totals, Trouble};
use grete_core::settings::ReadUntil;
use grete_core::{Config, Error, Owner, Result};
use grete_hadoop::Site;
use grete_plan::Plan;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use crate::coordinator_log::{Claim, CoordinatorLog};
use crate::handle::{Handle, Inbox, Message};
use crate::machine::{Action, Event, Machine, Policy, Request, Time};
use crate::web::{Subject, Viewers};
use lookups::Queries;
use maintenance::LogRequest;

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
    async fn finish(&mut self, ending: &Ending) -> Result<()>;
}

/// How a run has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    /// Whether it went well.
    pub result: Result<Outcome>,
    /// The job's own counters.
    pub counters: Counters,
    /// What became of its records, if it got as far as to run.
    pub totals: Option<Totals>,
}

impl From<Result<Outcome>> for Ending {
    fn from(result: Result<Outcome>) -> Self {
        Self { result, counters: Counters::new(), totals: None }
    }
}

/// Refuses settings that the AM would refuse.
pub fn check_config(config: &Config) -> Result<()> {
    grete_control::reporter::reporters(config)?;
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
    pub async fn run(self, listener: TcpListener, inbox: Inbox, cluster: &mut impl Cluster) -> Result<Ending> {
        let subject = Subject { plan: self.plan.clone(), config: self.config.clone(), run: self.run.id.clone() };
        let viewers = self.site.as_ref().map(|site| Viewers::of(&self.config, site)).transpose()?.flatten();
        let page = crate::web::start(listener, self.handle.clone(), &self.secret, subject, viewers)?;
        let systems = Systems::new(&self.config, Patience::Endless);
        let mut coordinator_log =
            CoordinatorLog::new(&self.plan, &self.config, &systems, self.site.as_ref(), self.run.clone())?;
        let mut ending = match self.lead(&systems, &mut coordinator_log, inbox, cluster).await {
            Ok(ending) => ending,
            // Another attempt may have better luck, and will adopt the containers.
            Err(Aborted(error)) if self.hosting == Hosting::Yarn => return Err(error),
            Err(Aborted(error)) => Err(error).into(),
        };
        if coordinator_log.is_spent(&ending.result) {
            ending.result = coordinator_log.end(&ending.result).await.and(ending.result);
        } else if let Ok(Err(error)) = timeout(FAREWELL, coordinator_log.end(&ending.result)).await {
            tracing::debug!("cannot record the end of the run: {error}");
        }
        // Once YARN knows of the end, its proxy passes nothing on.
        page.end(&ending).await;
        cluster.finish(&ending).await?;
        if coordinator_log.is_spent(&ending.result) {
            coordinator_log.remove_coordinator_stream().await?;
        }
        Ok(ending)
    }

    fn policy(&self, systems: &Systems) -> Result<Policy> {
        let mut policy = Policy::new(&self.config, self.hosting)?;
        policy.is_endless = !self.plan.bounded && self.plan.read_until == ReadUntil::Stopped;
        for input in self.plan.graph.inputs().iter().map(|input| &self.plan.streams[&input.id]) {
            policy.can_restart &= systems.source(&input.system)?.extent(&input.name) != Extent::Fleeting;
        }
        Ok(policy)
    }

    async fn lead(
        &self,
        systems: &Systems,
        coordinator_log: &mut CoordinatorLog<'_>,
        mut inbox: Inbox,
        cluster: &mut impl Cluster,
    ) -> Result<Ending, Aborted> {
        let mut early = Vec::new();
        let opening = async { Ok((self.policy(systems)?, coordinator_log.open(self.predecessor.is_some()).await?)) };
        let (policy, records, holds_job) = tokio::select! {
            opened = opening => match opened {
                Ok((policy, Claim::Held(records))) => (policy, records, true),
                Ok((policy, Claim::Waiting(records))) => (policy, records, false),
                Ok((_, Claim::Over(result))) => return Ok(result.into()),
                Err(error) => return Ok(Err(error).into()),
            },
            stopped = attend_early(&mut inbox, systems, &mut early) => return stopped,
        };
        let model = records.model.clone();
        let (log_requests, log_queue) = mpsc::unbounded_channel();
        let (fences, fence_queue) = mpsc::unbounded_channel();
        let mut machine = Machine::new(policy, &self.run.id, self.run.attempt, records, holds_job);
        early.into_iter().for_each(|event| machine.handle(event, Time::ZERO));
        let mut driver = Driver {
            machine,
            cluster,
            systems,
            log_requests,
            fences,
            waiting: HashMap::new(),
            lookups: Queries::default(),
        };
        tokio::select! {
            over = driver.drive(&mut inbox) => over,
            Err(error) = crate::reporters::keep_reporting(&self.plan, &self.config, &self.run.id, &self.handle) => Ok(Err(error).into()),
            Err(error) = maintenance::keep_coordinator_log(coordinator_log, log_queue, self.predecessor.as_ref(), &self.handle) => Ok(Err(error).into()),
            Err(error) = maintenance::keep_fencing(&self.plan, model.clone(), systems, fence_queue, &self.handle) => Ok(Err(error).into()),
            Err(error) = maintenance::watch_inputs(&self.plan, &self.config, systems, model, &self.handle) => Ok(Err(error).into()),
            Err(error) = maintenance::watch_ends(&self.plan, systems, &self.handle) => Ok(Err(error).into()),
        }
    }
}

/// The AM exits although its run is not over.
struct Aborted(Error);

/// Stands in for the state machine while the job is being claimed.
async fn attend_early(inbox: &mut Inbox, systems: &Systems, events: &mut Vec<Event>) -> Result<Ending, Aborted> {
    let too_early = || Error::transient("the job is still starting").remedy("try again");
    let mut held = HashMap::new();
    while let Some(message) = inbox.recv().await {
        match message {
            Message::Event(event) => events.push(event),
            Message::Heartbeat(heartbeat, reply) => drop(held.insert(heartbeat.allocation, reply)),
            Message::HungUp | Message::Found(_) | Message::Behind(_) => {}
            Message::Status(answer) => {
                drop(answer.send(Status { trouble: systems.trouble().map(Trouble::from), ..Status::default() }))
            }
            Message::Command(Command::Stop, answer) => {
                let _ = answer.send(Ok(()));
                break;
            }
            Message::Command(.., answer) => drop(answer.send(Err(too_early()))),
            Message::Query(_, answer) => drop(answer.send(Err(too_early()))),
            Message::Abort(error) => return Err(Aborted(error)),
        }
    }
    Ok(Ok(Outcome::Stopped).into())
}

struct Driver<'a, C> {
    machine: Machine,
    cluster: &'a mut C,
    systems: &'a Systems,
    log_requests: mpsc::UnboundedSender<LogRequest>,
    fences: mpsc::UnboundedSender<(AllocationId, Vec<Owner>)>,
    /// The heartbeats that have not been answered.
    waiting: HashMap<AllocationId, oneshot::Sender<Reply>>,
    lookups: Queries,
}

impl<C: Cluster> Driver<'_, C> {
    async fn drive(&mut self, inbox: &mut Inbox) -> Result<Ending, Aborted> {
        let (mut now, mut looked) = (Time::ZERO, Instant::now());
        let mut messages = Vec::new();
        loop {
            for action in self.machine.poll(now) {
                if let Some(result) = self.act(action) {
                    let counters = self.machine.last_counters().clone();
                    return Ok(Ending { result, counters, totals: Some(self.machine.totals()) });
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
                self.pass_lookups_to(&heartbeat.allocation);
                self.machine.handle(Event::Heartbeat(heartbeat), now);
            }
            Message::Query(query, answer) => match self.machine.holders(&query) {
                Ok((tasks, holders)) => {
                    self.lookups.open(query, tasks, &holders, answer);
                    holders.iter().for_each(|holder| self.pass_lookups_to(holder));
                }
                Err(error) => drop(answer.send(Err(error))),
            },
            Message::Found(answer) => self.lookups.receive(answer),
            Message::HungUp => self.cluster.hurry(),
            Message::Status(answer) => {
                self.machine.read_counters();
                drop(answer.send(self.machine.status(now).diagnosed(self.systems.trouble().map(Trouble::from))))
            }
            Message::Behind(answer) => drop(answer.send(self.machine.behind())),
            Message::Command(command, answer) => drop(answer.send(self.machine.command(command, now))),
            Message::Abort(error) => return Err(Aborted(error)),
        }
        Ok(())
    }

    fn pass_lookups_to(&mut self, allocation: &AllocationId) {
        if self.waiting.get(allocation).is_some_and(|reply| !reply.is_closed()) {
            let lookups = self.lookups.take_for(allocation);
            if !lookups.is_empty() {
                self.act(Action::Tell(allocation.clone(), Reply::Look(lookups)));
            }
        }
    }

    fn act(&mut self, action: Action) -> Option<Result<Outcome>> {
        match action {
            Action::Cluster(request) => self.cluster.request(request),
            Action::Tell(allocation, reply) => drop(self.waiting.remove(&allocation)?.send(reply)),
            Action::Commit(writes) => drop(self.log_requests.send(LogRequest::Commit(writes))),
            Action::TakeOver => drop(self.log_requests.send(LogRequest::TakeOver)),
            Action::Fence(allocation, owners) => drop(self.fences.send((allocation, owners))),
            Action::Exit(result) => return Some(result),
        }
        None
    }
}
