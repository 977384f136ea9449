//! What goes into the state machine, and what comes out.

use std::collections::BTreeMap;
use std::sync::Arc;

use grete_control::coordinator::{Affinity, Grant, Intent, Placement};
use grete_control::{AllocationId, Heartbeat, Outcome, Reply};
use grete_core::{Error, Owner, Result};
use grete_plan::JobModel;

use super::Ends;

/// Something that has happened.
#[derive(Clone, Debug)]
pub enum Event {
    /// The cluster has news.
    Cluster(News),
    /// A container has reported.
    Heartbeat(Heartbeat),
    /// The writes of the last [`Action::Commit`] are durable.
    Committed,
    /// The ids of an [`Action::Fence`] are fenced.
    Fenced(AllocationId),
    /// After [`Action::TakeOver`]: the job is ours, and these are its records.
    TookOver(Records),
    /// The job's inputs have changed shape.
    Remodelled(Arc<JobModel>),
    /// This is where the partitions that are behind end now.
    Ends(Ends),
    /// The job cannot go on.
    Failed(Error),
}

/// What the cluster says. Any of it may come late or twice.
#[derive(Clone, Debug)]
pub enum News {
    /// An ask was granted.
    Allocated { ask: Option<u64>, allocation: AllocationId, host: String, logs: Option<String> },
    /// An earlier attempt left this allocation running.
    Inherited(AllocationId),
    /// An allocation has ended.
    Exited(AllocationId, Exit),
    /// An allocation will be taken back soon.
    Preempted(AllocationId),
    /// A host is going away, or has gone.
    HostUnusable(String),
    /// These are the cluster's hosts.
    Hosts(Vec<String>),
}

/// How an allocation ended.
#[derive(Clone, Debug)]
pub enum Exit {
    /// Its process ended with success.
    Clean,
    /// The cluster took it, through no fault of the job.
    Taken(Error),
    /// Its process failed, was killed or never started.
    Failed(Error),
    /// Its process crashed, as a record can make it do.
    Crashed(Error),
}

/// Something to be done.
#[derive(Clone, Debug)]
pub enum Action {
    /// Tell the cluster.
    Cluster(Request),
    /// Answer the container's waiting heartbeat, if there is one.
    Tell(AllocationId, Reply),
    /// Write to the coordinator stream in one transaction. No other follows before [`Event::Committed`].
    Commit(Vec<Write>),
    /// Fence the ids of a container's workers.
    Fence(AllocationId, Vec<Owner>),
    /// The containers are ready: stop the run that is being replaced, and claim the job.
    TakeOver,
    /// The run is over.
    Exit(Result<Outcome>),
}

/// What is asked of the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Find room for a container: on this host and no other, or anywhere.
    Ask { ask: u64, host: Option<String> },
    /// Withdraw an ask.
    Cancel(u64),
    /// Start a container.
    Launch { allocation: AllocationId, seat: u32 },
    /// Give an allocation back, killing whatever runs in it.
    Release(AllocationId),
    /// Keep new allocations off a host, or allow it again.
    Avoid { host: String, avoid: bool },
}

/// A change to the coordinator stream.
#[derive(Clone, Debug)]
pub enum Write {
    Model(Arc<JobModel>),
    Intent(Intent),
    Placement(Placement),
    Affinity(Affinity),
    Grant(Grant),
    /// Deletes a container's placement and its workers' grants.
    Forget(AllocationId, Vec<Owner>),
}

/// What the coordinator stream holds for a run.
#[derive(Clone, Debug, Default)]
pub struct Records {
    pub model: Arc<JobModel>,
    pub intent: Option<Intent>,
    pub placements: BTreeMap<AllocationId, Placement>,
    pub affinities: BTreeMap<u32, String>,
    pub grants: BTreeMap<Owner, Grant>,
}

impl Records {
    pub fn apply(&mut self, write: Write) {
        match write {
            Write::Model(model) => self.model = model,
            Write::Intent(intent) => self.intent = Some(intent),
            Write::Placement(placement) => drop(self.placements.insert(placement.allocation.clone(), placement)),
            Write::Affinity(Affinity { seat, host }) => drop(self.affinities.insert(seat, host)),
            Write::Grant(grant) => drop(self.grants.insert(grant.owner.clone(), grant)),
            Write::Forget(allocation, owners) => {
                self.placements.remove(&allocation);
                owners.iter().for_each(|owner| drop(self.grants.remove(owner)));
            }
        }
    }
}
