//! Chooses hosts for the seats, so that tasks can run where their input is stored.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use grete_plan::JobModel;

use super::{Machine, Time};

/// How long the first asks wait to hear which hosts the cluster has.
const HOSTS_PATIENCE: Time = Time::from_secs(1);

impl Machine {
    pub(super) fn awaits_hosts(&self, now: Time) -> bool {
        let has_stored_input = || self.model.streams.values().any(|stream| !stream.hosts.is_empty());
        self.policy.host_affinity
            && now < HOSTS_PATIENCE
            && has_stored_input()
            && self.hosts.promising(now).next().is_none()
    }
}

/// Gives each seat in turn the usable host with the most input for each seat that is there already.
pub fn hosts_for(model: &JobModel, seats: &[u32], is_usable: impl Fn(&str) -> bool) -> BTreeMap<u32, String> {
    let mut shares = BTreeMap::<&String, (usize, usize)>::new();
    let stored = model.streams.values().flat_map(|stream| stream.hosts.iter().flatten());
    stored.filter(|host| is_usable(host)).for_each(|host| shares.entry(host).or_default().0 += 1);
    let choose = |seat: &u32| {
        let (host, (_, seats)) =
            shares.iter_mut().min_by_key(|(_, (partitions, seats))| Reverse(1000 * partitions / (seats + 1)))?;
        *seats += 1;
        Some((*seat, (*host).clone()))
    };
    seats.iter().filter_map(choose).collect()
}
