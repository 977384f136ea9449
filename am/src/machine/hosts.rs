//! What is known of the cluster's hosts.

use std::collections::BTreeMap;

use super::policy::{AVOIDANCE, STRIKES};
use super::{Request, Time};

#[derive(Default)]
pub struct Hosts(BTreeMap<String, Host>);

#[derive(Default)]
struct Host {
    failed_launches: u32,
    /// Until then, it is not worth waiting for.
    suspect_until: Time,
    /// Until then, the cluster is told to keep off it.
    avoided_until: Time,
    is_avoided: bool,
}

impl Hosts {
    pub fn learn(&mut self, hosts: impl IntoIterator<Item = String>) {
        hosts.into_iter().for_each(|host| _ = self.0.entry(host).or_default());
    }

    pub fn launch_succeeded(&mut self, host: &str) {
        self.0.insert(
            host.to_owned(),
            Host { is_avoided: self.host(host).is_some_and(|host| host.is_avoided), ..Host::default() },
        );
    }

    pub fn launch_failed(&mut self, host: &str, now: Time) {
        let host = self.0.entry(host.to_owned()).or_default();
        host.failed_launches += 1;
        if host.failed_launches >= STRIKES {
            host.avoided_until = now + AVOIDANCE;
        }
    }

    pub fn suspect(&mut self, host: &str, now: Time) {
        self.0.entry(host.to_owned()).or_default().suspect_until = now + AVOIDANCE;
    }

    pub fn is_promising(&self, host: &str, now: Time) -> bool {
        self.host(host).is_none_or(|host| now >= host.suspect_until.max(host.avoided_until))
    }

    pub fn promising(&self, now: Time) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(move |host| self.is_promising(host, now))
    }

    /// What to tell the cluster. A doubtful host is better than none, so all are allowed when there is no other.
    pub fn changes(&mut self, starving: bool, now: Time) -> Vec<Request> {
        let forgive = starving || self.0.values().all(|host| now < host.avoided_until);
        let mut requests = Vec::new();
        for (name, host) in &mut self.0 {
            if forgive {
                host.avoided_until = Time::ZERO;
            }
            let avoid = now < host.avoided_until;
            if std::mem::replace(&mut host.is_avoided, avoid) != avoid {
                tracing::info!("{} {name}", if avoid { "avoiding" } else { "no longer avoiding" });
                requests.push(Request::Avoid { host: name.clone(), avoid });
            }
        }
        requests
    }

    fn host(&self, name: &str) -> Option<&Host> {
        self.0.get(name)
    }
}
