//! The model of YARN.

use std::collections::{BTreeMap, BTreeSet};

use grete_control::AllocationId;
use grete_core::Error;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::World;
use crate::machine::{Exit, News, Request, Time};

#[derive(Default)]
pub struct Cluster {
    pub hosts: BTreeMap<String, Host>,
    pub asks: BTreeMap<u64, Option<String>>,
    pub allocations: BTreeMap<AllocationId, Allocation>,
    pub avoided: BTreeSet<String>,
    /// Until then the ResourceManager hears and says nothing.
    pub down_until: Time,
    /// Until then other applications take all the room.
    pub full_until: Time,
    /// When the last request arrives. Requests keep their order.
    heard_at: Time,
    allocated: u32,
    /// A new attempt hears of these again, in case its predecessor did not.
    completed: Vec<News>,
}

#[derive(Default)]
pub struct Host {
    pub room: usize,
    pub is_gone: bool,
    /// Whether every launch on it fails.
    pub is_broken: bool,
}

pub struct Allocation {
    pub host: String,
    is_started: bool,
}

impl Cluster {
    pub fn new(hosts: u32, room: usize) -> Self {
        let host = |number| (format!("host{number}"), Host { room, ..Host::default() });
        Self { hosts: (0..hosts).map(host).collect(), ..Self::default() }
    }

    /// Only running containers are kept for the next attempt.
    pub fn end_attempt(&mut self) {
        self.asks.clear();
        self.avoided.clear();
        for (_, allocation) in self.allocations.extract_if(.., |_, allocation| !allocation.is_started) {
            self.hosts.entry(allocation.host).or_default().room += 1;
        }
    }
}

impl World {
    /// YARN loses no news, but may repeat it.
    pub fn tell(&mut self, news: News) {
        let time = self.later(0..200).max(self.cluster.down_until);
        if self.stormy && self.rng.random_ratio(1, 10) {
            let again = self.later(0..10_000).max(time);
            self.tell_at(again, news.clone());
        }
        self.tell_at(time, news);
    }

    pub fn register(&mut self) {
        for allocation in Vec::from_iter(self.cluster.allocations.keys().cloned()) {
            self.tell(News::Inherited(allocation));
        }
        self.cluster.completed.clone().into_iter().for_each(|news| self.tell(news));
        self.tell(News::Hosts(self.cluster.hosts.keys().cloned().collect()));
    }

    pub fn request(&mut self, request: Request) {
        self.cluster.heard_at = self.later(0..50).max(self.cluster.heard_at).max(self.cluster.down_until);
        self.in_this_attempt(self.cluster.heard_at, |world| match request {
            Request::Ask { ask, host } => drop(world.cluster.asks.insert(ask, host)),
            Request::Cancel(ask) => drop(world.cluster.asks.remove(&ask)),
            Request::Launch { allocation, .. } => world.launch(allocation),
            Request::Release(allocation) => world.take_back(&allocation, "released"),
            Request::Avoid { host, avoid: true } => drop(world.cluster.avoided.insert(host)),
            Request::Avoid { host, avoid: false } => drop(world.cluster.avoided.remove(&host)),
        });
    }

    /// One round of the nodes' heartbeats.
    pub fn schedule(&mut self) {
        self.after(200..1000, Self::schedule);
        if self.now < self.cluster.down_until.max(self.cluster.full_until) {
            return;
        }
        for (ask, wanted) in self.cluster.asks.clone() {
            let fits = |(name, host): &(&String, &Host)| {
                let is_wanted = wanted.as_ref().is_none_or(|wanted| wanted == *name);
                is_wanted && host.room > 0 && !host.is_gone && !self.cluster.avoided.contains(*name)
            };
            let hosts: Vec<&String> = self.cluster.hosts.iter().filter(fits).map(|(name, _)| name).collect();
            let Some(host) = hosts.choose(&mut self.rng).map(ToString::to_string) else { continue };
            // An ask that crossed its answer on the way is granted once more.
            let withdrawn = if self.stormy && self.rng.random_ratio(1, 10) { 0..2000 } else { 0..1 };
            self.after(withdrawn, move |world| drop(world.cluster.asks.remove(&ask)));
            self.cluster.allocated += 1;
            self.cluster.hosts.entry(host.clone()).or_default().room -= 1;
            let allocation =
                AllocationId::new(format_args!("container_1700000000000_0001_{:06}", self.cluster.allocated));
            self.cluster.allocations.insert(allocation.clone(), Allocation { host: host.clone(), is_started: false });
            self.tell(News::Allocated { ask: Some(ask), allocation, host, logs: None });
        }
    }

    fn launch(&mut self, id: AllocationId) {
        let failure = Exit::Failed(Error::transient("it cannot be started"));
        let Some(allocation) = self.cluster.allocations.get_mut(&id) else {
            return self.tell(News::Exited(id, failure));
        };
        let host = &self.cluster.hosts[&allocation.host];
        if host.is_broken || host.is_gone {
            return self.complete(&id, failure);
        }
        allocation.is_started = true;
        self.start_process(id);
    }

    /// Ends an allocation. On a host that is gone, its process lives on as an orphan.
    pub fn take_back(&mut self, id: &AllocationId, why: &str) {
        if self.cluster.allocations.get(id).is_some_and(|allocation| !self.cluster.hosts[&allocation.host].is_gone) {
            let id = id.clone();
            self.after(0..1500, move |world| drop(world.processes.remove(&id)));
        }
        self.complete(id, Exit::Taken(Error::transient(why)));
    }

    pub fn complete(&mut self, id: &AllocationId, exit: Exit) {
        if let Some(allocation) = self.cluster.allocations.remove(id) {
            self.cluster.hosts.entry(allocation.host).or_default().room += 1;
            let news = News::Exited(id.clone(), exit);
            self.cluster.completed.push(news.clone());
            self.tell(news);
        }
    }
}
