//! Rows by key, of which any can be taken back.

use std::cell::RefCell;

use grete_task::{Context, KeyedBy, Result, Stage, Store};

use super::layout::{Entries, Stored, put_number, start_key, take_number};
use super::{Change, Exchange, Operator};

/// Each distinct row stands under its key, its order and its hash, so that a key's rows lie together, in order.
pub(super) struct Bag {
    pub store: Store<Stored, Stored>,
    key: RefCell<Vec<u8>>,
    value: RefCell<Vec<u8>>,
}

/// A row in a bag.
#[derive(Clone, Copy)]
pub(super) struct Held<'a> {
    pub count: i64,
    /// In a join, how many rows of the other side go with it.
    pub matches: i64,
    pub row: &'a [u8],
}

impl<'a> Held<'a> {
    pub fn of(mut value: &'a [u8]) -> Result<Self> {
        Ok(Self { count: take_number(&mut value)?, matches: take_number(&mut value)?, row: value })
    }
}

pub(super) const HASH_BYTES: usize = 16;

fn hash(row: &[u8]) -> [u8; HASH_BYTES] {
    xxhash_rust::xxh3::xxh3_128(row).to_be_bytes()
}

impl Bag {
    pub fn new(operator: &Operator, stage: &Stage, suffix: &str) -> Self {
        Self {
            store: operator.store(stage, suffix, KeyedBy::FirstOfPair),
            key: RefCell::default(),
            value: RefCell::default(),
        }
    }

    /// Applies a change, and gives the part of its weight that took effect.
    pub fn apply(&self, change: &Change<'_>, matches: i64, cx: &mut Context) -> Result<i64> {
        let key = &mut *self.key.borrow_mut();
        let before = self.find(change, key, cx)?;
        let count = (before + change.weight).max(0);
        self.set(key, Held { count, matches, row: change.row }, cx)?;
        Ok(count - before)
    }

    /// How many times it holds a change's row.
    pub fn count(&self, change: &Change<'_>, cx: &mut Context) -> Result<i64> {
        self.find(change, &mut self.key.borrow_mut(), cx)
    }

    fn find(&self, change: &Change<'_>, key: &mut Vec<u8>, cx: &mut Context) -> Result<i64> {
        start_key(change.key, key);
        key.extend_from_slice(change.order);
        key.extend_from_slice(&hash(change.row));
        cx.state.get(self.store, key)?.map_or(Ok(0), |value| Ok(Held::of(value)?.count))
    }

    pub fn set(&self, stored_key: &[u8], held: Held<'_>, cx: &mut Context) -> Result<()> {
        if held.count == 0 {
            return cx.state.delete(self.store, stored_key);
        }
        let value = &mut *self.value.borrow_mut();
        value.clear();
        put_number(held.count, value);
        put_number(held.matches, value);
        value.extend_from_slice(held.row);
        cx.state.put(self.store, stored_key, value)
    }

    /// Copies a key's first distinct rows.
    pub fn load(&self, key: &[u8], most: usize, into: &mut Entries, cx: &mut Context) -> Result<()> {
        let prefix = &mut *self.key.borrow_mut();
        start_key(key, prefix);
        into.load(self.store, prefix, most, cx)
    }
}

/// A table of which each of a stage's tasks has a whole copy, to look rows up in.
pub struct Index {
    bag: Bag,
    found: RefCell<Entries>,
}

impl Index {
    /// Declares its store.
    pub fn new(operator: &Operator, stage: &Stage) -> Self {
        let bag = Bag::new(operator, stage, "");
        stage.keyed_by(KeyedBy::Broadcast, bag.store);
        Self { bag, found: RefCell::default() }
    }

    /// Adds a row, or takes it back.
    pub fn apply(&self, change: Change<'_>, cx: &mut Context) -> Result<()> {
        self.bag.apply(&change, 0, cx).map(drop)
    }

    /// Hands over each of a key's rows, with its count.
    pub fn visit(
        &self,
        key: &[u8],
        cx: &mut Context,
        mut visit: impl FnMut(&[u8], i64, &mut Context) -> Result<()>,
    ) -> Result<()> {
        let found = &mut *self.found.borrow_mut();
        self.bag.load(key, usize::MAX, found, cx)?;
        found.iter().try_for_each(|(_, value)| Held::of(value).and_then(|held| visit(held.row, held.count, cx)))
    }
}

/// Holds a table until its input ends, and then hands over each row that is left, with its count.
pub fn settle(operator: &Operator, emit: impl Fn(&[u8], i64, &mut Context) -> Result<()> + 'static) -> Exchange {
    let exchange = Exchange::new(operator, None);
    let bag = Bag::new(operator, exchange.stage(), "");
    let store = bag.store;
    exchange.on_change(move |change, cx| {
        if !cx.is_bounded() {
            return cx.require_bounded("a table that takes only final rows");
        }
        bag.apply(&change, 0, cx).map(drop)
    });
    exchange.stage().on_end(move |cx| {
        cx.visit(store, |_, value, cx| Held::of(value).and_then(|held| emit(held.row, held.count, cx)))
    });
    exchange
}
