//! The AM's decisions, with no socket, thread or clock.
//!
//! A driver passes in what happens with [`Machine::handle`], and then calls [`Machine::poll`], which compares what is
//! wanted with what there is, and returns what to do. The same events at the same times give the same actions.

mod autoscale;
mod balance;
mod containers;
mod diagnosis;
mod ends;
mod grants;
mod history;
mod hosts;
mod interface;
mod locality;
mod orders;
mod policy;
mod seats;
mod status;
mod symptoms;
mod trends;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use grete_control::coordinator::{Goal, Intent};
use grete_control::{AllocationId, Command, Counters, Load, Outcome};
use grete_core::{Error, Result};
use grete_plan::JobModel;

use autoscale::Autoscaler;
use balance::Homes;
use containers::Container;
use ends::KnownEnds;
pub use ends::{Behind, Ends};
use history::History;
use hosts::Hosts;
pub use interface::{Action, Event, Exit, News, Records, Request, Write};
pub use policy::Policy;
use seats::Seat;

/// The time since the AM started.
pub type Time = Duration;

/// One attempt of one run.
pub struct Machine {
    policy: Policy,
    run: String,
    /// False while it prepares to replace another run: it then writes and grants nothing.
    holds_job: bool,
    asked_to_take_over: bool,
    model: Arc<JobModel>,
    intent: Intent,
    /// What is known to be durable. Orders follow from this alone.
    recorded: Records,
    committing: Option<Vec<Write>>,
    containers: BTreeMap<AllocationId, Container>,
    seats: BTreeMap<u32, Seat>,
    hosts: Hosts,
    homes: Homes,
    autoscaler: Autoscaler,
    history: History,
    ends: KnownEnds,
    /// When the present restore was first seen, and how much was left of it then.
    restore: Option<(Time, u64)>,
    last_allocated: Time,
    paused_until: Time,
    ending_since: Option<Time>,
    exited: bool,
    /// Numbers asks and orders. It starts above those of every earlier attempt.
    serial: u64,
    next_look: Time,
    actions: Vec<Action>,
}

impl Machine {
    /// An AM that carries on from its run's records, adopting the containers that they name.
    pub fn new(policy: Policy, run: &str, attempt: u32, recorded: Records, holds_job: bool) -> Self {
        let intent =
            Intent { containers: policy.containers, goal: Goal::Run, incarnation: 0, counters: Counters::new() };
        let mut machine = Self {
            run: run.to_owned(),
            holds_job,
            asked_to_take_over: false,
            model: recorded.model.clone(),
            intent: recorded.intent.clone().unwrap_or(intent),
            committing: None,
            containers: BTreeMap::new(),
            seats: BTreeMap::new(),
            hosts: Hosts::default(),
            homes: Homes::default(),
            autoscaler: Autoscaler::default(),
            history: History::default(),
            ends: KnownEnds::default(),
            restore: None,
            last_allocated: Time::ZERO,
            paused_until: Time::ZERO,
            ending_since: None,
            exited: false,
            serial: u64::from(attempt) << 32,
            next_look: Time::ZERO,
            actions: Vec::new(),
            policy,
            recorded,
        };
        machine.adopt();
        let adopted = machine.containers.len();
        machine
            .history
            .note(Time::ZERO, format!("the AM started, as attempt {attempt}, and adopted {adopted} containers"));
        machine
    }

    /// Takes note of an event.
    pub fn handle(&mut self, event: Event, now: Time) {
        match event {
            // Most heartbeats change nothing that decisions depend on.
            Event::Heartbeat(heartbeat) => return self.handle_heartbeat(heartbeat, now),
            Event::Ends(ends) => return self.ends.learn(ends, now),
            Event::Cluster(news) => self.handle_news(news, now),
            Event::Committed => {
                self.committing.take().into_iter().flatten().for_each(|write| self.recorded.apply(write))
            }
            Event::Fenced(allocation) => self.handle_fenced(&allocation),
            Event::TookOver(recorded) => {
                self.model = recorded.model.clone();
                self.recorded = recorded;
                self.holds_job = true;
                self.history.note(now, "took the job over from its previous run".into());
            }
            Event::Remodelled(model) if self.holds_job => {
                self.history.note(now, "the job's inputs have new partitions".into());
                self.model = model;
            }
            // Nothing is recorded before the take-over, and the containers must warm up all the same.
            Event::Remodelled(model) => (self.recorded.model, self.model) = (model.clone(), model),
            Event::Failed(error) => self.end(Err(error)),
        }
        self.next_look = now;
    }

    /// Carries out an operator's command.
    pub fn command(&mut self, command: Command, now: Time) -> Result<()> {
        self.next_look = now;
        match (command, &self.intent.goal) {
            (Command::Scale(count), Goal::Run) => self.scale(count, now)?,
            (Command::Pause, Goal::Run) if self.holds_job => return self.pause(now),
            (Command::Resume, _) => self.paused_until = now,
            (Command::Scale(_) | Command::Pause, _) => return Err(Error::permanent("the job is stopping")),
            (Command::Drain, Goal::Run) if self.holds_job => self.intent.goal = Goal::Drain,
            (Command::Drain, Goal::Drain) => {}
            (Command::Stop | Command::Drain, _) => self.end(Ok(Outcome::Stopped)),
        }
        Ok(())
    }

    /// What to do now.
    pub fn poll(&mut self, now: Time) -> Vec<Action> {
        if now >= self.next_look && !self.exited {
            self.next_look = now + policy::TICK;
            self.check_deadlines(now);
            self.check_finished();
            self.time_restore(now);
            self.autoscale(now);
            if !self.awaits_hosts(now) {
                // The first asks follow from the homes, and the homes from which asks go unanswered.
                self.find_homes(now);
                self.fill_seats(now);
                self.find_homes(now);
            }
            self.give_orders(now);
            self.record(now);
            self.check_over(now);
        }
        std::mem::take(&mut self.actions)
    }

    /// When to poll again if nothing happens.
    pub fn deadline(&self) -> Time {
        self.next_look
    }

    fn scale(&mut self, count: u32, now: Time) -> Result<()> {
        if !self.policy.can_restart {
            return Err(Error::permanent("a job that reads stdin cannot be scaled"));
        }
        let range = self.policy.autoscale.clone().unwrap_or(1..=u32::MAX);
        let (least, most) = (*range.start(), self.task_count().min(*range.end()));
        if !(least..=most).contains(&count) {
            let tasks = self.task_count();
            return Err(Error::config(format!("the job has {tasks} tasks, and cannot run on {count} containers"))
                .remedy(format!("choose a number from {} to {most}", least.min(most))));
        }
        self.history.note(now, format!("scaling from {} to {count} containers, as told", self.intent.containers));
        self.intent.containers = count;
        Ok(())
    }

    /// The first reason to end stands.
    fn end(&mut self, result: Result<Outcome>) {
        if !self.is_ending() {
            self.intent.goal = Goal::End(result);
        }
    }

    fn is_ending(&self) -> bool {
        matches!(self.intent.goal, Goal::End(_))
    }

    fn check_finished(&mut self) {
        let finished: usize = self.containers.values().map(Container::finished_tasks).sum();
        if self.containers.values().flat_map(|container| &container.workers).any(|worker| worker.report.wants_stop) {
            self.end(Ok(Outcome::Stopped));
        } else if finished == self.task_count() as usize && !self.is_ending() {
            self.intent.counters = Load::of(self.workers().map(|worker| &worker.report)).counters();
            self.end(Ok(if self.intent.goal == Goal::Drain { Outcome::Stopped } else { Outcome::Finished }));
        }
    }

    fn check_over(&mut self, now: Time) {
        let Goal::End(result) = &self.intent.goal else { return };
        let since = *self.ending_since.get_or_insert(now);
        // Ids that are left unfenced stay on record, and the next run fences them.
        let overdue = now > since + self.policy.shutdown_timeout + policy::FENCING_GRACE;
        if overdue || (self.containers.is_empty() && self.committing.is_none()) {
            self.actions.push(Action::Exit(result.clone()));
            self.exited = true;
        }
    }

    fn task_count(&self) -> u32 {
        self.model.stages.iter().map(|stage| stage.tasks).sum()
    }

    /// The seats below this number should be filled. A container without a task would only waste its room.
    fn seat_count(&self) -> u32 {
        self.intent.containers.min(self.task_count())
    }

    fn request(&mut self, request: Request) {
        self.actions.push(Action::Cluster(request));
    }
}
