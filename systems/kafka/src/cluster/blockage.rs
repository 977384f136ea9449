//! Notices when an open transaction keeps a reader from the records behind it.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use grete_connector::system::{Holdup, HoldupKind};
use grete_core::{Error, Split};

/// How long a transaction may stay open before it is worth a word: one of Grete's, or another program's.
const LONG_IN_OWN_TOPICS: Duration = Duration::from_secs(4);
const LONG_ELSEWHERE: Duration = Duration::from_secs(30);

/// One subscription's wait.
pub struct Blockage {
    split: Split,
    /// Where the transaction begins, and since when the reader has been there.
    at: Cell<Option<(i64, Instant)>>,
}

impl Blockage {
    pub fn set(&self, offset: Option<i64>) {
        if self.at.get().map(|(offset, _)| offset) != offset {
            self.at.set(offset.map(|offset| (offset, Instant::now())));
        }
    }

    fn describe(&self) -> Option<Holdup> {
        let (offset, since) = self.at.get()?;
        let long = if self.split.stream.starts_with("grete.") { LONG_IN_OWN_TOPICS } else { LONG_ELSEWHERE };
        let seconds = Some(since.elapsed()).filter(|waited| *waited >= long)?.as_secs();
        let facts = format!("for {seconds} s an open transaction has hidden {} from offset {offset} on", self.split);
        let remedy = "wait until its writer commits or times out. If `kafka-transactions.sh find-hanging` lists it, start \
                      the job that wrote it again; an `abort` loses its records if it was committed";
        Some(Holdup { kind: HoldupKind::HangingTransaction, error: Error::transient(facts).remedy(remedy) })
    }
}

/// Those of all of a system's subscriptions.
#[derive(Default)]
pub struct Blockages(RefCell<Vec<Weak<Blockage>>>);

impl Blockages {
    pub fn watch(&self, split: &Split) -> Rc<Blockage> {
        let blockage = Rc::new(Blockage { split: split.clone(), at: Cell::new(None) });
        let mut all = self.0.borrow_mut();
        all.retain(|other| other.strong_count() > 0);
        all.push(Rc::downgrade(&blockage));
        blockage
    }

    pub fn describe(&self) -> Option<Holdup> {
        self.0.borrow().iter().find_map(|blockage| blockage.upgrade()?.describe())
    }
}
