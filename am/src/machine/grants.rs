//! Keeps one writer per task: revoke, then wait for an acknowledgement or a fence, then grant.
//!
//! Each step starts from what is durable and ends in one commit, so a later attempt can take any next step.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use grete_control::coordinator::{Affinity, Grant, Placement};
use grete_core::{Owner, TaskId};

use super::containers::{Container, Life, Worker};
use super::policy::WARMING_LIMIT;
use super::{Action, Machine, Time, Write};

impl Machine {
    pub(super) fn record(&mut self, now: Time) {
        if self.committing.is_some() {
            return;
        }
        let mut writes = self.clear_retired();
        if !self.holds_job {
            return self.offer_to_take_over(now);
        }
        if self.recorded.model != self.model {
            writes.push(Write::Model(self.model.clone()));
        }
        if self.recorded.intent.as_ref() != Some(&self.intent) {
            writes.push(Write::Intent(self.intent.clone()));
        }
        let placements = self.containers.values().map(Container::placement);
        let is_new = |placement: &Placement| self.recorded.placements.get(&placement.allocation) != Some(placement);
        writes.extend(placements.filter(is_new).map(Write::Placement));
        for (seat, candidates) in self.candidates() {
            let Container { host, has_run, .. } = candidates[0];
            if *has_run && self.policy.host_affinity && self.recorded.affinities.get(&seat) != Some(host) {
                writes.push(Write::Affinity(Affinity { seat, host: host.clone() }));
            }
        }
        let grants = self.next_grants(now).into_values();
        writes.extend(grants.filter(|grant| self.recorded.grants.get(&grant.owner) != Some(grant)).map(Write::Grant));
        if !writes.is_empty() {
            self.note_moves(&writes, now);
            self.committing = Some(writes.clone());
            self.actions.push(Action::Commit(writes));
        }
    }

    fn note_moves(&mut self, writes: &[Write], now: Time) {
        let mut gains = BTreeMap::<u32, usize>::new();
        for write in writes {
            let Write::Grant(Grant { owner, tasks, .. }) = write else { continue };
            let before = self.recorded.grants.get(owner);
            let gained = tasks.iter().filter(|task| before.is_none_or(|before| !before.tasks.contains(task)));
            *gains.entry(owner.slot / self.policy.workers).or_default() += gained.count();
        }
        for (seat, count) in gains.into_iter().filter(|(_, count)| *count > 0) {
            self.history
                .note(now, format!("container {seat} takes on {count} task{}", if count == 1 { "" } else { "s" }));
        }
    }

    /// Fences the containers whose retirement is durable, and forgets those that are fenced.
    fn clear_retired(&mut self) -> Vec<Write> {
        let mut writes = Vec::new();
        self.containers.retain(|allocation, container| {
            match (container.life, self.recorded.placements.get(allocation)) {
                // It was never granted anything.
                (Life::Retired, None) => return false,
                (Life::Retired, Some(placement)) if placement.retired => {
                    container.life = Life::Fencing;
                    self.actions.push(Action::Fence(allocation.clone(), container.owners()));
                }
                (Life::Fenced, _) => writes.push(Write::Forget(allocation.clone(), container.owners())),
                _ => {}
            }
            container.life != Life::Fenced
        });
        writes
    }

    fn next_grants(&self, now: Time) -> BTreeMap<&Owner, Grant> {
        let homes = self.homes_of_tasks(now);
        let mut grants = BTreeMap::new();
        let mut held = HashSet::new();
        for (container, worker) in self
            .containers
            .values()
            .flat_map(|container| container.workers.iter().map(move |worker| (container, worker)))
        {
            let empty = || Grant { owner: worker.owner.clone(), tasks: BTreeSet::new(), revoked: BTreeSet::new() };
            let mut grant = self.recorded.grants.get(&worker.owner).cloned().unwrap_or_else(empty);
            if worker.has_obeyed() {
                grant.revoked.clear();
            }
            let must_go = |task: &TaskId| {
                container.is_retired() || homes.get(task).is_some_and(|(home, ready)| *ready && **home != worker.owner)
            };
            grant.revoked.extend(grant.tasks.extract_if(.., must_go));
            held.extend(grant.tasks.iter().chain(&grant.revoked).cloned());
            grants.insert(&worker.owner, grant);
        }
        for (task, (home, _)) in homes.into_iter().filter(|(task, _)| !held.contains(task)) {
            grants.entry(home).and_modify(|grant| _ = grant.tasks.insert(task.clone()));
        }
        grants
    }

    /// For each task whose seat is filled: who should run it, and whether they could do so without a long pause.
    fn homes_of_tasks(&self, now: Time) -> BTreeMap<&TaskId, (&Owner, bool)> {
        let mut homes = BTreeMap::new();
        for container in self.candidates().into_values().map(|candidates| candidates[0]).filter(|_| !self.is_ending()) {
            let out_of_time = now >= container.started.max(self.homes.since) + WARMING_LIMIT;
            for worker @ Worker { owner, .. } in &container.workers {
                let warm = worker.warm_tasks();
                for task in self.homes.tasks.get(&owner.slot).into_iter().flatten() {
                    let is_warm = out_of_time || !self.is_stateful(task) || warm.contains(task);
                    homes.insert(task, (owner, is_warm && worker.report.obeyed.is_some()));
                }
            }
        }
        homes
    }

    pub(super) fn is_stateful(&self, task: &TaskId) -> bool {
        self.model.stage(&task.stage).is_some_and(|stage| !stage.stores.is_empty())
    }

    fn offer_to_take_over(&mut self, now: Time) {
        let ready = self.homes_of_tasks(now).values().filter(|(_, ready)| *ready).count();
        if ready == self.task_count() as usize && !std::mem::replace(&mut self.asked_to_take_over, true) {
            self.actions.push(Action::TakeOver);
        }
    }
}
