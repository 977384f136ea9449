//! Rows by key and time, which wait for a clock.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use grete_task::codec::U64;
use grete_task::{At, Clock, Context, Counter, KeyedBy, Result, Stage, Store};

use super::layout::{Entries, Stored, put_number, start_key, take_number, take_sized};
use super::{Change, Exchange, Operator, Timing};

/// Each row stands under its key, time, order and number of arrival. Its value is a mark, and then the row.
pub(super) struct Timeline {
    pub rows: Store<Stored, Stored>,
    /// For each time and key, how many rows have arrived.
    arrivals: Store<At<Stored>, U64>,
    wait: i64,
    scratch: RefCell<[Vec<u8>; 2]>,
}

pub(super) fn time_of(mut stored_key: &[u8]) -> Result<i64> {
    take_sized(&mut stored_key)?;
    take_number(&mut stored_key)
}

pub(super) fn row_of(value: &[u8]) -> &[u8] {
    value.get(1..).unwrap_or_default()
}

pub(super) fn is_marked(value: &[u8]) -> bool {
    value.first() == Some(&1)
}

pub(super) fn key_at(key: &[u8], time: i64, into: &mut Vec<u8>) {
    start_key(key, into);
    put_number(time, into);
}

impl Timing {
    /// Where an operator counts its late rows. In processing time there are none.
    pub(super) fn late_counter(self, exchange: &Exchange) -> Option<Counter> {
        (self.clock == Clock::Event).then(|| exchange.late_counter(exchange.stage()))
    }
}

impl Timeline {
    /// A time is due once the clock is `wait` past it. No row may arrive for it after that.
    pub fn new(operator: &Operator, stage: &Stage, suffix: &str, clock: Clock, wait: i64) -> Rc<Self> {
        let name = format!("{}{suffix}", operator.name);
        let wait = wait.max(0);
        Rc::new(Self {
            rows: stage.keyed_by(KeyedBy::FirstOfPair, stage.store(&name)),
            arrivals: stage.keyed_by(
                KeyedBy::Key,
                stage.timed_store(
                    &format!("{name}-due"),
                    clock,
                    Duration::from_millis(wait as u64),
                    "rows that wait for the watermark",
                ),
            ),
            wait,
            scratch: RefCell::default(),
        })
    }

    /// Whether a time came due in an earlier run, whose wait was shorter. A row that belongs with it is late.
    #[inline]
    pub fn was_due(&self, time: i64, cx: &Context) -> bool {
        time.saturating_add(self.wait) <= cx.state.least_time(self.arrivals)
    }

    /// Whether it was added to a job under way, after rows of this time or a later one had passed.
    pub fn has_missed(&self, time: i64, cx: &Context) -> bool {
        cx.state.has_missed(self.arrivals, time)
    }

    /// Adds a change's row as many times as its weight says.
    pub fn push(&self, change: &Change<'_>, mark: bool, cx: &mut Context) -> Result<()> {
        for _ in 0..change.weight {
            let number = cx.state.update(self.arrivals, (change.time, change.key), |count| *count += 1)?;
            let [key, value] = &mut *self.scratch.borrow_mut();
            key_at(change.key, change.time, key);
            key.extend_from_slice(change.order);
            key.extend_from_slice(&number.to_be_bytes());
            self.put(key, mark, change.row, value, cx)?;
        }
        Ok(())
    }

    pub fn mark(&self, stored_key: &[u8], row: &[u8], cx: &mut Context) -> Result<()> {
        self.put(stored_key, true, row, &mut self.scratch.borrow_mut()[0], cx)
    }

    fn put(&self, stored_key: &[u8], mark: bool, row: &[u8], value: &mut Vec<u8>, cx: &mut Context) -> Result<()> {
        value.clear();
        value.push(mark.into());
        value.extend_from_slice(row);
        cx.state.put(self.rows, stored_key, value)
    }

    /// Has a time come due for a key, whether or not it has rows then.
    pub fn remind(&self, key: &[u8], time: i64, cx: &mut Context) -> Result<()> {
        cx.state.update(self.arrivals, (time, key), |_| ()).map(drop)
    }

    /// Copies a key's first rows in a span of time.
    pub fn load(
        &self,
        key: &[u8],
        times: RangeInclusive<i64>,
        most: usize,
        into: &mut Entries,
        cx: &mut Context,
    ) -> Result<()> {
        let [from, before] = &mut *self.scratch.borrow_mut();
        key_at(key, *times.start(), from);
        key_at(key, times.end().saturating_add(1), before);
        into.load_range(self.rows, [from, before], most, cx)
    }

    /// Runs a closure for each key and time that is due, and lends it room for entries.
    pub fn on_due(
        self: &Rc<Self>,
        stage: &Stage,
        due: impl Fn(&Self, &[u8], i64, &mut Entries, &mut Context) -> Result<()> + 'static,
    ) {
        let timeline = self.clone();
        let entries = RefCell::default();
        stage.on_due(self.arrivals, move |(time, key), _, cx| due(&timeline, key, time, &mut entries.borrow_mut(), cx));
    }
}
