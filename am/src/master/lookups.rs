//! State queries that are waiting for containers. They travel as answers to heartbeats, so containers need no port.

use std::collections::{BTreeMap, BTreeSet};

use grete_control::{AllocationId, PendingQuery, QueryAnswer};
use grete_core::query::{Findings, StateQuery};
use grete_core::{Error, Result};
use tokio::sync::oneshot;

const MOST_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Queries(BTreeMap<u64, Open>);

struct Open {
    query: StateQuery,
    /// The partition numbers of the tasks that have not been searched.
    missing: BTreeSet<u32>,
    unasked: BTreeSet<AllocationId>,
    findings: Findings,
    caller: oneshot::Sender<Result<Findings>>,
}

impl Queries {
    pub fn open(
        &mut self,
        query: StateQuery,
        tasks: BTreeSet<u32>,
        holders: &[AllocationId],
        caller: oneshot::Sender<Result<Findings>>,
    ) {
        self.0.retain(|_, open| !open.caller.is_closed());
        if self.0.len() >= MOST_AT_ONCE {
            return drop(
                caller.send(Err(Error::transient(format!("{MOST_AT_ONCE} queries are open")).remedy("try again"))),
            );
        }
        let unasked = holders.iter().cloned().collect();
        // An id that can be guessed would let an overheard answer stand for a later one.
        self.0.insert(rand::random(), Open { query, missing: tasks, unasked, findings: Findings::default(), caller });
    }

    /// What a container has yet to be asked.
    pub fn take_for(&mut self, allocation: &AllocationId) -> Vec<PendingQuery> {
        let lookup = |(id, open): (&u64, &mut Open)| {
            open.unasked.remove(allocation).then(|| PendingQuery { id: *id, query: open.query.clone() })
        };
        self.0.iter_mut().filter_map(lookup).collect()
    }

    pub fn receive(&mut self, QueryAnswer { id, tasks, findings }: QueryAnswer) {
        let Some(mut open) = self.0.remove(&id) else { return };
        // A task that has just moved can be heard of twice.
        let findings = findings.map(|mut findings| {
            findings.entries.retain(|entry| open.missing.contains(&entry.task));
            findings
        });
        tasks.iter().for_each(|task| _ = open.missing.remove(task));
        match findings.and_then(|findings| open.findings.merge(findings, &open.query)) {
            Ok(findings) if !open.missing.is_empty() => drop(self.0.insert(id, Open { findings, ..open })),
            whole => drop(open.caller.send(whole)),
        }
    }
}
