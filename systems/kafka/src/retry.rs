//! Backoff between attempts, when to give up, and what is being waited out.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use grete_connector::system::Patience;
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
    cause: String,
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

    /// The longest one, in words.
    pub fn describe(&self) -> Option<String> {
        let outage = self.current.borrow().iter().find_map(Weak::upgrade)?;
        let Outage { since, cause, .. } = &*outage.borrow();
        (since.elapsed() >= NOTEWORTHY)
            .then(|| format!("waiting for Kafka for {} s: {cause}", since.elapsed().as_secs()))
    }
}

/// A run of failures. It ends when this is dropped or replaced.
#[derive(Default)]
pub struct Retry(Option<Rc<RefCell<Outage>>>);

impl Retry {
    pub fn is_running(&self) -> bool {
        self.0.is_some()
    }

    /// How long to pause before the next attempt; or the error, if there should be none.
    pub fn after(&mut self, error: Error, outages: &Outages) -> Result<Duration> {
        if error.kind() != ErrorKind::Transient {
            return Err(error);
        }
        let outage = self.0.get_or_insert_with(|| {
            let outage = Rc::new(RefCell::new(Outage { since: Instant::now(), cause: String::new(), logged: false }));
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
        outage.cause = error.message().to_owned();
        tracing::debug!("{}", outage.cause);
        if waited >= NOTEWORTHY && !std::mem::replace(&mut outage.logged, true) {
            tracing::warn!("{}; trying again", outage.cause);
        }
        Ok((waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }
}
