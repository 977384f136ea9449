//! Drives the state machine as the real driver does, and starts the next attempt when it dies.

use std::collections::BTreeSet;
use std::time::Instant;

use grete_control::{AllocationId, Command, Heartbeat};
use rand::RngExt;

use super::World;
use crate::machine::{Action, Event, Machine, News, Records, Time, Write};

pub struct Master {
    pub machine: Machine,
    pub born: Time,
    /// The containers whose heartbeat has not been answered.
    waiting: BTreeSet<AllocationId>,
    committing: Option<Vec<Write>>,
    next_poll: Option<Time>,
}

/// For measuring the state machine.
#[derive(Default)]
pub struct Lens {
    /// The real driver takes all waiting messages before it polls. This stands for the time that a poll takes.
    pub poll_delay: Time,
    /// Whether heartbeats travel as JSON.
    pub uses_wire: bool,
    pub spent: Time,
    pub heartbeats: u32,
}

impl World {
    pub fn start_master(&mut self) {
        self.attempt += 1;
        let records = if self.holds_job { self.log.coordinator.clone() } else { self.fresh_records() };
        let machine = Machine::new(self.policy.clone(), "run", self.attempt, records, self.holds_job);
        self.master =
            Some(Master { machine, born: self.now, waiting: BTreeSet::new(), committing: None, next_poll: None });
        self.report(Event::Remodelled(self.model.clone()));
        self.register();
    }

    fn fresh_records(&self) -> Records {
        Records { model: self.model.clone(), ..Records::default() }
    }

    pub fn kill_master(&mut self) {
        let Some(master) = self.master.take() else { return };
        // Its successor fences it before reading, so a commit that was on its way counts wholly or not at all.
        if self.rng.random_bool(0.5) {
            master.committing.into_iter().flatten().for_each(|write| self.log.coordinator.apply(write));
        }
        self.cluster.end_attempt();
        let back = self.later(500..20_000).max(self.log.down_until);
        self.at(back, Self::start_master);
    }

    pub fn report(&mut self, event: Event) {
        self.with_machine(|machine, now| machine.handle(event, now));
    }

    pub fn command(&mut self, command: Command) {
        // A refusal is as good as a lost command.
        self.with_machine(|machine, now| drop(machine.command(command, now)));
    }

    /// Tells the present attempt something at a later time, if it still lives then.
    pub fn tell_at(&mut self, time: Time, news: News) {
        self.in_this_attempt(time, |world| world.report(Event::Cluster(news)));
    }

    pub fn in_this_attempt(&mut self, time: Time, step: impl FnOnce(&mut Self) + 'static) {
        let attempt = self.attempt;
        self.at(time, move |world| {
            if world.attempt == attempt && world.master.is_some() {
                step(world);
            }
        });
    }

    pub fn receive(&mut self, heartbeat: Heartbeat) {
        let Some(master) = &mut self.master else { return };
        master.waiting.insert(heartbeat.allocation.clone());
        self.lens.heartbeats += 1;
        let bytes = self.lens.uses_wire.then(|| serde_json::to_vec(&heartbeat).unwrap());
        self.with_machine(|machine, now| {
            let heartbeat = bytes.map_or(heartbeat, |bytes| serde_json::from_slice(&bytes).unwrap());
            machine.handle(Event::Heartbeat(heartbeat), now);
        });
    }

    pub fn with_machine(&mut self, call: impl FnOnce(&mut Machine, Time)) {
        let Some(master) = &mut self.master else { return };
        let began = Instant::now();
        call(&mut master.machine, self.now - master.born);
        self.lens.spent += began.elapsed();
        self.poll_at(self.now + self.lens.poll_delay);
    }

    fn poll_at(&mut self, time: Time) {
        let Some(master) = self.master.as_mut().filter(|it| it.next_poll.is_none_or(|next| time < next)) else {
            return;
        };
        master.next_poll = Some(time);
        self.in_this_attempt(time, move |world| {
            let Some(master) = world.master.as_mut().filter(|master| master.next_poll == Some(time)) else { return };
            master.next_poll = None;
            let began = Instant::now();
            let actions = master.machine.poll(world.now - master.born);
            world.lens.spent += began.elapsed();
            let deadline = master.born + master.machine.deadline();
            actions.into_iter().for_each(|action| world.act(action));
            world.poll_at(deadline);
        });
    }

    fn act(&mut self, action: Action) {
        let durable_at = self.later(1..100).max(self.log.down_until);
        let Some(master) = &mut self.master else { return };
        match action {
            Action::Cluster(request) => self.request(request),
            Action::Tell(allocation, reply) => {
                if master.waiting.remove(&allocation) {
                    self.send(move |world| world.answer(&allocation, reply));
                }
            }
            Action::Commit(writes) => {
                assert!(self.holds_job, "it writes before it has taken over");
                assert!(master.committing.replace(writes).is_none(), "two commits overlap");
                self.in_this_attempt(durable_at, |world| {
                    let writes = world.master.as_mut().and_then(|master| master.committing.take());
                    writes.into_iter().flatten().for_each(|write| world.log.coordinator.apply(write));
                    world.report(Event::Committed);
                });
            }
            Action::Fence(allocation, owners) => {
                // This takes effect even if the AM has died meanwhile.
                self.at(durable_at, move |world| {
                    if !world.log.ignores_fences {
                        owners.iter().for_each(|owner| world.log.fence(owner));
                    }
                });
                self.in_this_attempt(durable_at, |world| world.report(Event::Fenced(allocation)));
            }
            Action::TakeOver => self.in_this_attempt(durable_at, |world| {
                (world.holds_job, world.log.coordinator) = (true, world.fresh_records());
                world.report(Event::TookOver(world.fresh_records()));
            }),
            Action::Exit(result) => (self.ended, self.master) = (Some(result), None),
        }
    }
}
