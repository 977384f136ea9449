//! What can go wrong, and what operators do meanwhile.

use grete_control::Command;
use grete_core::Error;
use rand::RngExt;
use rand::seq::IteratorRandom;

use super::{World, job_model};
use crate::machine::{Event, Exit, News};

impl World {
    /// Strikes again and again, sometimes in quick succession, until the storm is over.
    pub fn storm(&mut self) {
        if self.stormy {
            self.strike();
            let pause = if self.rng.random_bool(0.4) { 0..200 } else { 0..8000 };
            self.after(pause, Self::storm);
        }
    }

    pub fn calm(&mut self) {
        self.stormy = false;
        self.cluster.hosts.values_mut().for_each(|host| host.is_gone = false);
        // All but one, which the job must learn to avoid.
        self.cluster.hosts.values_mut().skip(1).for_each(|host| host.is_broken = false);
    }

    fn strike(&mut self) {
        let until = self.later(0..25_000);
        let Some(host) = self.cluster.hosts.keys().choose(&mut self.rng).cloned() else { return };
        let victim = self.processes.keys().choose(&mut self.rng).cloned();
        let process = victim.as_ref().and_then(|victim| self.processes.get_mut(victim));
        match (self.rng.random_range(0..15), victim.zip(process)) {
            (0, Some((victim, _))) => self.end_process(&victim, Exit::Failed(Error::transient("killed"))),
            (1, Some((victim, _))) => self.end_process(&victim, Exit::Crashed(Error::transient("crashed"))),
            (2, Some((_, process))) => process.paused_until = until,
            (3, Some((_, process))) => process.cut_off_until = until,
            (4, Some((victim, _))) => {
                self.tell(News::Preempted(victim.clone()));
                self.after(0..15_000, move |world| world.take_back(&victim, "preempted"));
            }
            (5 | 6, _) => self.kill_master(),
            (7, _) => self.cluster.down_until = self.cluster.down_until.max(until),
            (8, _) => self.cluster.full_until = until,
            (9, _) => self.log.down_until = self.log.down_until.max(until),
            (10, _) => self.cluster.hosts.entry(host).or_default().is_broken = true,
            (11, _) => self.lose_host(host),
            (12, _) => {
                self.model = job_model(self.model.stages[0].tasks + 1, self.model.stages[1].tasks);
                self.report(Event::Remodelled(self.model.clone()));
            }
            _ => {
                let containers = self.rng.random_range(1..=4);
                self.command(Command::Scale(containers));
            }
        }
    }

    /// It is decommissioned with notice, or it falls silent and its processes die or run on.
    fn lose_host(&mut self, host: String) {
        self.cluster.hosts.entry(host.clone()).or_default().is_gone = true;
        let on_it = self.cluster.allocations.iter().filter(|(_, allocation)| allocation.host == host);
        let on_it: Vec<_> = on_it.map(|(id, _)| id.clone()).collect();
        match self.rng.random_range(0..3) {
            0 => self.tell(News::HostUnusable(host)),
            1 => on_it.iter().for_each(|id| drop(self.processes.remove(id))),
            _ => {}
        }
        self.after(0..60_000, move |world| on_it.iter().for_each(|id| world.take_back(id, "its node was lost")));
    }
}
