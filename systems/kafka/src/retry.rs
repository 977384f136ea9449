//! Backoff between attempts, when to give up, and what is being waited out.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use grete_connector::system::{Holdup, HoldupKind, Patience};
use grete_core::{Error, ErrorKind, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Shorter hitches are routine: a new topic, or the markers of the last transaction.
const NOTEWORTHY: Duration = Duration::from_secs(2);
/// How long a person waits for a cluster that has never answered.
const BRIEF_UNREACHED: Duration = Duration::from_secs(2);
/// And for one that has: long enough to elect a leader.
const BRIEF_REACHED: Duration = Duration::from_secs(30);

struct Outage {
    since: Instant,
    kind: HoldupKind,
    cause: Error,
    logged: bool,
}

/// One system's patience, and the outages that its calls are in.
pub struct Outages {
    limit: Cell<Option<Duration>>,
    current: RefCell<Vec<Weak<RefCell<Outage>>>>,
}

impl Outages {
    pub fn new(patience: Patience) -> Self {
        Self { limit: Cell::new((patience == Patience::Brief).then_some(BRIEF_UNREACHED)), current: RefCell::default() }
    }

    /// The cluster has answered, so its address is right.
    pub fn reached(&self) {
        self.limit.update(|limit| limit.and(Some(BRIEF_REACHED)));
    }

    /// The longest of the most pressing kind.
    pub fn describe(&self) -> Option<Holdup> {
        let holdup = |outage: Rc<RefCell<Outage>>| {
            let Outage { since, kind, cause, .. } = &*outage.borrow();
            let waited = since.elapsed();
            let error = cause.clone().context(format!("waiting for Kafka for {} s", waited.as_secs()));
            (waited >= NOTEWORTHY).then_some(Holdup { kind: *kind, error })
        };
        self.current.borrow().iter().filter_map(Weak::upgrade).filter_map(holdup).min_by_key(|holdup| holdup.kind)
    }
}

/// A run of failures. It ends when this is dropped or replaced.
pub struct Retry {
    kind: HoldupKind,
    outage: Option<Rc<RefCell<Outage>>>,
}

impl Default for Retry {
    fn default() -> Self {
        Self::of(HoldupKind::Unreachable)
    }
}

impl Retry {
    pub fn of(kind: HoldupKind) -> Self {
        Self { kind, outage: None }
    }

    pub fn is_running(&self) -> bool {
        self.outage.is_some()
    }

    /// How long to pause before the next attempt; or the error, if there should be none.
    pub fn after(&mut self, error: Error, outages: &Outages) -> Result<Duration> {
        if error.kind() != ErrorKind::Transient {
            return Err(error);
        }
        let outage = self.outage.get_or_insert_with(|| {
            let outage = Rc::new(RefCell::new(Outage {
                since: Instant::now(),
                kind: self.kind,
                cause: error.clone(),
                logged: false,
            }));
            let mut current = outages.current.borrow_mut();
            current.retain(|other| other.strong_count() > 0);
            current.push(Rc::downgrade(&outage));
            outage
        });
        let mut outage = outage.borrow_mut();
        let waited = outage.since.elapsed();
        if outages.limit.get().is_some_and(|limit| waited >= limit) {
            return Err(error.with_kind(ErrorKind::Permanent).remedy("check the cluster's health, and try again"));
        }
        tracing::debug!("{}", error.message());
        if waited >= NOTEWORTHY && !std::mem::replace(&mut outage.logged, true) {
            tracing::warn!("{}; trying again", error.message());
        }
        outage.cause = error;
        Ok((waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }
}
