//! The reasons why a job is not healthy.

use grete_connector::system::{Holdup, HoldupKind};
use grete_core::Error;
use serde::{Deserialize, Serialize};

/// Why a job is not simply running.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trouble {
    /// Its kind.
    pub diagnosis: Diagnosis,
    /// The facts, and what to do.
    pub error: Error,
}

grete_core::choices! {
    /// The kinds of trouble, the most pressing first. Each has its entry in the runbook.
    #[derive(PartialOrd, Ord, Serialize, Deserialize)]
    pub enum Diagnosis {
        /// The job has failed.
        Failed = "failed",
        /// The client cannot ask the AM.
        MasterUnreachable = "am-unreachable",
        /// A broker or another system does not answer.
        SystemUnreachable = "system-unreachable",
        /// A service that a task calls does not answer.
        ServiceAway = "service-away",
        /// A transaction that does not end hides the records behind it.
        HangingTransaction = "hanging-transaction",
        /// A callback does not return, or a container has fallen silent.
        Stalled = "stalled",
        /// One container fails again and again.
        CrashLoop = "crash-loop",
        /// The cluster has no room for a container or the AM.
        NoRoom = "no-room",
        /// Tasks are replaying their changelogs.
        Restoring = "restoring",
        /// The run is getting ready to replace another.
        TakingOver = "taking-over",
        /// A broker slows the job down to keep a quota.
        Throttled = "throttled",
        /// A file in a watched folder breaks off, and nobody seems to be writing it.
        UnfinishedFile = "unfinished-file",
        /// A worker has work, and commits nothing.
        NoCommits = "no-commits",
        /// Bad records have lately been dropped.
        RecordsSkipped = "records-skipped",
        /// Records have lately come too late for their window or join.
        RecordsLate = "records-late",
        /// Bad records have lately been set aside.
        RecordsDeadLettered = "records-dead-lettered",
        /// A silent partition keeps event time from moving.
        TimeHeldBack = "time-held-back",
        /// Input comes faster than it is processed.
        FallingBehind = "falling-behind",
        /// A container has failed a moment ago.
        ContainerFailed = "container-failed",
    }
}

impl Diagnosis {
    /// Trouble of this kind.
    pub fn of(self, error: Error) -> Trouble {
        Trouble { diagnosis: self, error }
    }
}

impl From<Holdup> for Trouble {
    fn from(Holdup { kind, error }: Holdup) -> Self {
        let (diagnosis, remedy) = match kind {
            HoldupKind::Unreachable => (
                Diagnosis::SystemUnreachable,
                "the job waits and loses nothing; check those servers and the network to them",
            ),
            HoldupKind::ServiceAway => {
                (Diagnosis::ServiceAway, "the job waits and loses nothing; check that service and the network to it")
            }
            HoldupKind::HangingTransaction => {
                (Diagnosis::HangingTransaction, "start the job that wrote it again, which ends it as it was decided")
            }
            HoldupKind::Throttled => (Diagnosis::Throttled, "raise the job's quota on the brokers"),
            HoldupKind::UnfinishedFile => {
                (Diagnosis::UnfinishedFile, "put the whole file in its place, or move it away")
            }
        };
        diagnosis.of(error.remedy(remedy))
    }
}
