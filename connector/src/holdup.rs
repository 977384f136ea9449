//! What a job is waiting out.

use grete_core::Error;
use serde::{Deserialize, Serialize};

/// Something outside the job that holds it up. `status` shows it as the diagnosis of its kind.
///
/// ```
/// # use grete_connector::system::HoldupKind;
/// let holdup = HoldupKind::Unreachable.because("waiting for the database for 5 s: connection refused");
/// assert_eq!(holdup.kind, HoldupKind::Unreachable);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holdup {
    /// Its kind.
    pub kind: HoldupKind,
    /// The facts, which anyone may read unless they are [private](Error::private). Without a remedy, the kind's applies.
    pub error: Error,
}

/// The kinds of holdup, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HoldupKind {
    /// A system's servers do not answer, or cannot serve: Kafka's brokers, HDFS, a locked embedded log.
    Unreachable,
    /// A service that a task calls is away, so the task is paused.
    ServiceAway,
    /// A transaction that does not end hides the records behind it.
    HangingTransaction,
    /// A server slows the job down to keep a quota.
    Throttled,
    /// A file that is to be read breaks off.
    UnfinishedFile,
}

impl HoldupKind {
    /// A holdup of this kind, with the kind's own remedy.
    pub fn because(self, facts: impl std::fmt::Display) -> Holdup {
        Holdup { kind: self, error: Error::transient(facts) }
    }
}
