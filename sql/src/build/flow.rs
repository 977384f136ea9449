//! Rows on their way between operators.

use std::cell::RefCell;
use std::rc::Rc;

use bumpalo::Bump;
use grete_core::Result;
use grete_operators::relation::{Change, Exchange, Side, Windowing};
use grete_task::{Context, Stage};

use crate::data::calendar::MILLI;
use crate::data::{Value, row};
use crate::expr::{Env, Expr};
use crate::formats::{Rows, Sign};
use crate::plan::{Order, Role, Time};

/// A change, with the arena that is emptied once all steps have seen it.
#[derive(Clone, Copy)]
pub struct Delta<'a> {
    pub row: &'a [Value<'a>],
    pub sign: Sign,
    pub arena: &'a Bump,
}

impl<'a> Delta<'a> {
    #[inline]
    pub fn env(&self, cx: &Context) -> Env<'a> {
        Env { arena: self.arena, now: cx.now() }
    }
}

pub type Consumer = Box<dyn Fn(Delta<'_>, &mut Context) -> Result<()>>;

/// Hands changes to the steps that follow.
#[derive(Clone, Default)]
pub struct Outlet {
    consumers: Rc<RefCell<Vec<Consumer>>>,
    arena: Rc<RefCell<Bump>>,
}

impl Outlet {
    #[inline]
    pub fn emit<'a>(&self, row: &'a [Value<'a>], sign: Sign, arena: &'a Bump, cx: &mut Context) -> Result<()> {
        self.consumers.borrow().iter().try_for_each(|consumer| consumer(Delta { row, sign, arena }, cx))
    }

    #[inline]
    pub fn emit_all<'a>(&self, rows: &Rows<'a>, arena: &'a Bump, cx: &mut Context) -> Result<()> {
        rows.iter().try_for_each(|(row, sign)| self.emit(row, *sign, arena, cx))
    }

    /// Lends an empty arena, where rows begin.
    #[inline]
    pub fn with_arena<T>(&self, work: impl FnOnce(&Bump) -> Result<T>) -> Result<T> {
        let arena = &mut *self.arena.borrow_mut();
        arena.reset();
        work(arena)
    }
}

/// A step's rows. After a union they are in several stages.
#[derive(Clone)]
pub struct Flow {
    pub parts: Vec<(Stage, Outlet)>,
    /// Where they got a value that would be another when they are taken back.
    pub unsteady_at: Option<usize>,
}

impl Flow {
    pub fn of(stage: &Stage, outlet: &Outlet) -> Self {
        Self { parts: vec![(stage.clone(), outlet.clone())], unsteady_at: None }
    }

    pub fn union(flows: Vec<Self>) -> Self {
        Self {
            unsteady_at: flows.iter().find_map(|flow| flow.unsteady_at),
            parts: flows.into_iter().flat_map(|flow| flow.parts).collect(),
        }
    }

    /// Gives the changes in each stage to what `consumer` makes for it.
    pub fn consume(&self, mut consumer: impl FnMut(&Stage) -> Consumer) {
        self.parts.iter().for_each(|(stage, outlet)| outlet.consumers.borrow_mut().push(consumer(stage)));
    }

    /// Adds a step without state.
    pub fn then(&self, step: impl Fn(Delta<'_>, &Outlet, &mut Context) -> Result<()> + 'static) -> Self {
        let step = Rc::new(step);
        let mut parts = Vec::new();
        self.consume(|stage| {
            let next = Outlet::default();
            let step = step.clone();
            parts.push((stage.clone(), next.clone()));
            Box::new(move |delta, cx| step(delta, &next, cx))
        });
        Self { parts, ..*self }
    }

    /// Sends the changes to an operator.
    pub fn send(&self, exchange: &Exchange, route: Route) {
        let route = Rc::new(route);
        self.consume(|stage| {
            let sender = exchange.sender(stage);
            let route = route.clone();
            Box::new(move |delta, cx| route.with_change(delta, cx, |change, cx| sender.send(change, cx)))
        });
    }
}

/// The columns that an operator keeps of its rows.
#[derive(Clone, Default)]
pub struct Packing(pub Vec<usize>);

impl Packing {
    #[inline]
    pub fn unpack<'a>(&self, mut bytes: &'a [u8], into: &mut [Value<'a>], arena: &'a Bump) -> Result<()> {
        self.0.iter().try_for_each(|at| row::take_to(&mut bytes, arena, &mut into[*at]))
    }

    /// A row of so many columns.
    #[inline]
    pub fn row<'a>(&self, bytes: &'a [u8], width: usize, arena: &'a Bump) -> Result<&'a mut [Value<'a>]> {
        let row = row::blank(width, arena);
        self.unpack(bytes, row, arena).map(|()| row)
    }
}

/// What is done with a row that has a null in its key.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum NullKeys {
    #[default]
    Sent,
    Dropped,
    /// It gets a key that no row of the other side has.
    Apart,
}

/// How a row becomes a change for an operator.
#[derive(Default)]
pub struct Route {
    pub key: Vec<Expr>,
    /// By part of the key, what a null in it means. Those after the last are sent.
    pub nulls: Vec<NullKeys>,
    pub order: Vec<Order>,
    pub packing: Packing,
    pub time: Option<Time>,
    pub side: Side,
    /// Whether the first half of an update is left out.
    pub as_upserts: bool,
    pub bytes: RefCell<Vec<u8>>,
}

/// Appends bytes that sort as a row does.
pub fn put_order<'a>(order: &'a [Order], row: &[Value<'a>], env: Env<'a>, into: &mut Vec<u8>) -> Result<()> {
    for Order { expr, descending, nulls_first } in order {
        let spare = &mut Value::Null;
        let value = expr.lend(row, env, spare)?;
        into.push((value.is_null() != *nulls_first).into());
        let start = into.len();
        row::put(value, into);
        if *descending {
            row::invert(&mut into[start..]);
        }
    }
    Ok(())
}

/// The moment at which a window with this end is over.
pub fn closing(end: i64, zone: &Option<jiff::tz::TimeZone>) -> i64 {
    zone.as_ref().map_or(end, |zone| Windowing::by_the_millisecond(Some(zone.clone())).closing(end))
}

impl Route {
    #[inline]
    pub fn with_change(
        &self,
        delta: Delta<'_>,
        cx: &mut Context,
        send: impl FnOnce(Change<'_>, &mut Context) -> Result<()>,
    ) -> Result<()> {
        if self.as_upserts && delta.sign.is_update && delta.sign.weight < 0 {
            return Ok(());
        }
        let env = delta.env(cx);
        let bytes = &mut *self.bytes.borrow_mut();
        bytes.clear();
        for (at, part) in self.key.iter().enumerate() {
            let spare = &mut Value::Null;
            let value = part.lend(delta.row, env, spare)?;
            match self.nulls.get(at).filter(|_| value.is_null()) {
                Some(NullKeys::Dropped) => return Ok(()),
                Some(NullKeys::Apart) => bytes.push(u8::MAX - self.side as u8),
                _ => row::put(value, bytes),
            }
        }
        let key_end = bytes.len();
        put_order(&self.order, delta.row, env, bytes)?;
        let order_end = bytes.len();
        self.packing.0.iter().for_each(|at| row::put(&delta.row[*at], bytes));
        let time = match &self.time {
            None | Some(Time { role: Role::Processing, .. }) => 0,
            // Only a deletion can lack its time.
            Some(Time { column, .. }) if delta.row[*column].is_null() => cx.stream_time().max(0),
            Some(Time { column, role: Role::WindowEnd(window) }) => {
                closing(delta.row[*column].int().div_euclid(MILLI), &window.zone) - 1
            }
            Some(Time { column, .. }) => delta.row[*column].int().div_euclid(MILLI),
        };
        let (key, order, row) = (&bytes[..key_end], &bytes[key_end..order_end], &bytes[order_end..]);
        send(Change { key, order, row, weight: delta.sign.weight, time, side: self.side }, cx)
    }

    /// What it needs of a row, beside the columns that it packs.
    pub fn exprs(&self, input: &crate::plan::Node) -> Vec<Expr> {
        let time = self.time.iter().filter(|time| time.role != Role::Processing).map(|time| input.column(time.column));
        self.key.iter().chain(self.order.iter().map(|order| &order.expr)).cloned().chain(time).collect()
    }
}

impl super::Builder<'_> {
    /// Sends a step's rows to an operator.
    pub(super) fn send(
        &mut self,
        input: &crate::plan::Plan,
        exchange: &Exchange,
        route: Route,
    ) -> crate::problem::Checked<()> {
        if route.time.as_ref().is_some_and(|time| time.role != Role::Processing) {
            self.needs_time(input);
        }
        self.input(input, &route.packing.0, &route.exprs(input))?.send(exchange, route);
        Ok(())
    }
}
