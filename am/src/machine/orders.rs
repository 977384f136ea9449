//! Turns durable grants into orders.

use std::collections::BTreeSet;

use grete_control::LONGEST_PAUSE;
use grete_control::coordinator::Goal;
use grete_control::messages::{Mode, Orders};
use grete_core::{Error, Result};

use super::containers::{Container, Life, Worker};
use super::{Action, Machine, Time};

impl Machine {
    pub(super) fn give_orders(&mut self, now: Time) {
        self.stop_the_needless(now);
        let mut containers = std::mem::take(&mut self.containers);
        for container in containers.values_mut().filter(|container| !container.is_retired()) {
            // A worker confirms its grant, so that must be on record first.
            if self.holds_job && !self.recorded.placements.contains_key(&container.allocation) {
                continue;
            }
            let mut changed = false;
            for index in 0..container.workers.len() {
                let mut orders = self.orders(container, index, now);
                let worker = &mut container.workers[index];
                if worker.orders.as_ref() != Some(&orders) {
                    self.serial += 1;
                    orders.version = self.serial;
                    worker.orders = Some(orders);
                    changed = true;
                }
            }
            if changed {
                self.actions.extend(container.reply().map(|reply| Action::Tell(container.allocation.clone(), reply)));
            }
        }
        self.containers = containers;
    }

    /// Begins or renews a pause, and succeeds once no worker can commit anything.
    pub(super) fn pause(&mut self, now: Time) -> Result<()> {
        if now >= self.paused_until {
            self.history.note(now, "pausing for a savepoint".into());
        }
        self.paused_until = now + LONGEST_PAUSE;
        let stands_still =
            |worker: &Worker| worker.has_obeyed() && worker.orders.as_ref().is_some_and(|it| it.mode == Mode::Pause);
        match self.workers().all(stands_still) {
            true => Ok(()),
            false => Err(Error::transient("some of the job's workers have not paused").remedy("see `grete status`")),
        }
    }

    fn orders(&self, container: &Container, index: usize, now: Time) -> Orders {
        let worker = &container.workers[index];
        let model = self.recorded.model.clone();
        let active = self.recorded.grants.get(&worker.owner).map(|grant| grant.tasks.clone()).unwrap_or_default();
        let at_home = self.homes.tasks.get(&worker.owner.slot).into_iter().flatten();
        let standby: BTreeSet<_> =
            at_home.filter(|task| !active.contains(task) && self.is_stateful(task)).cloned().collect();
        // A drain that the next attempt did not know of could never be completed.
        let draining = self.recorded.intent.as_ref().is_some_and(|intent| intent.goal == Goal::Drain);
        Orders {
            version: worker.orders.as_ref().map_or(0, |orders| orders.version),
            owner: worker.owner.clone(),
            // Homes follow the newest model, which may not be on record yet.
            standby: if model == self.model {
                standby
            } else {
                worker.orders.as_ref().map(|orders| orders.standby.clone()).unwrap_or_default()
            },
            model,
            active,
            mode: match container.life {
                Life::Stopping(_) => Mode::Stop,
                _ if draining => Mode::Drain,
                _ if now < self.paused_until => Mode::Pause,
                _ => Mode::Run,
            },
            careful: self.seats.get(&container.seat).is_some_and(|seat| now < seat.careful_until),
        }
    }

    /// Stops all containers at the end, and before that those that have handed over their tasks and are not needed.
    fn stop_the_needless(&mut self, now: Time) {
        let candidates = self.candidates();
        let is_needless = |container: &Container| {
            let rank = candidates
                .get(&container.seat)
                .and_then(|seat| seat.iter().position(|other| other.allocation == container.allocation));
            let wanted = if container.life == Life::Serving { self.policy.replicas as usize } else { 1 };
            let mut grants = container.workers.iter().filter_map(|worker| self.recorded.grants.get(&worker.owner));
            rank.is_none_or(|rank| rank >= wanted)
                && self.committing.is_none()
                && grants.all(|grant| grant.tasks.is_empty() && grant.revoked.is_empty())
        };
        let serving = self.containers.values().filter(|container| container.life <= Life::Evicted);
        let needless: Vec<_> = (serving.filter(|container| self.is_ending() || is_needless(container)))
            .map(|container| container.allocation.clone())
            .collect();
        for allocation in needless {
            match self.containers.get_mut(&allocation) {
                Some(container) if container.has_run => {
                    container.life = Life::Stopping(now + self.policy.shutdown_timeout)
                }
                _ => self.retire(&allocation),
            }
        }
    }
}
