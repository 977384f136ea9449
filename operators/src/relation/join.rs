//! Joins two tables that change, with any number of rows for a key on each side.

use std::cell::RefCell;
use std::time::Duration;

use grete_task::{Context, Result};

use super::bag::{Bag, Held};
use super::layout::Entries;
use super::{Exchange, Operator, Side};

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Pairs.
    Inner,
    /// Pairs, and left rows that are in none.
    Left,
    /// Pairs, and right rows that are in none.
    Right,
    /// Pairs, and all rows that are in none.
    Full,
    /// Left rows that are in a pair, alone.
    Semi,
    /// Left rows that are in none.
    Anti,
}

impl JoinKind {
    /// Whether it gives pairs.
    pub fn gives_pairs(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti)
    }

    /// Whether it gives a row by itself, given whether that is in a pair.
    pub fn gives_alone(self, side: Side, is_matched: bool) -> bool {
        match (self, side) {
            (Self::Semi, Side::Left) => is_matched,
            (Self::Left | Self::Anti, Side::Left) | (Self::Right, Side::Right) | (Self::Full, _) => !is_matched,
            _ => false,
        }
    }

    /// Whether it matters if a side's rows are in a pair.
    pub(super) fn follows(self, side: Side) -> bool {
        self.gives_alone(side, true) || self.gives_alone(side, false)
    }
}

/// What a join leaves to its front.
pub trait Pairing: 'static {
    /// Whether two rows with equal keys go together.
    fn matches(&self, left: &[u8], right: &[u8]) -> Result<bool>;

    /// Takes a result: a pair, or one row by itself.
    fn emit(&self, left: Option<&[u8]>, right: Option<&[u8]>, weight: i64, cx: &mut Context) -> Result<()>;
}

/// A row of one side and something of the other, as left and right.
pub(super) fn arranged<T>(side: Side, own: T, other: T) -> (T, T) {
    if side == Side::Left { (own, other) } else { (other, own) }
}

pub(super) fn emit_alone(pairing: &impl Pairing, side: Side, row: &[u8], weight: i64, cx: &mut Context) -> Result<()> {
    let (left, right) = arranged(side, Some(row), None);
    pairing.emit(left, right, weight, cx)
}

/// Keeps both sides, each for its own time to live, and gives the changes of their join.
pub fn join(operator: &Operator, kind: JoinKind, lives: [Option<Duration>; 2], pairing: impl Pairing) -> Exchange {
    let exchange = Exchange::new(operator, None);
    let bag = |time_to_live, suffix| Bag::new(&Operator { time_to_live, ..operator.clone() }, exchange.stage(), suffix);
    let bags = [bag(lives[0], "-left"), bag(lives[1], "-right")];
    let others = RefCell::new(Entries::default());
    exchange.on_change(move |change, cx| {
        let side = change.side;
        let own = &bags[side as usize];
        let other = &bags[side.other() as usize];
        let weight = if change.weight < 0 { change.weight.max(-own.count(&change, cx)?) } else { change.weight };
        if weight == 0 {
            return Ok(());
        }
        let others = &mut *others.borrow_mut();
        other.load(change.key, usize::MAX, others, cx)?;
        let mut matches = 0;
        for (stored_key, value) in others.iter() {
            let held = Held::of(value)?;
            let (left, right) = arranged(side, change.row, held.row);
            if !pairing.matches(left, right)? {
                continue;
            }
            matches += held.count;
            let now = Held { matches: (held.matches + weight).max(0), ..held };
            let was_alone = kind.gives_alone(side.other(), held.matches > 0);
            let is_alone = kind.gives_alone(side.other(), now.matches > 0);
            // What is taken back goes first, so that a row and its successor are never there together.
            if was_alone && !is_alone {
                emit_alone(&pairing, side.other(), held.row, -held.count, cx)?;
            }
            if kind.gives_pairs() {
                pairing.emit(Some(left), Some(right), weight * held.count, cx)?;
            }
            if is_alone && !was_alone {
                emit_alone(&pairing, side.other(), held.row, held.count, cx)?;
            }
            if kind.follows(side.other()) {
                other.set(stored_key, now, cx)?;
            }
        }
        own.apply(&change, matches, cx)?;
        if kind.gives_alone(side, matches > 0) { emit_alone(&pairing, side, change.row, weight, cx) } else { Ok(()) }
    });
    exchange
}
