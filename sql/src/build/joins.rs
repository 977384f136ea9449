//! Joins.

mod cache;
mod remote;

use std::rc::Rc;

use bumpalo::Bump;
use grete_core::Result;
use grete_operators::relation::{Index, JoinKind, Operator, Pairing, Side, interval_join, join, temporal_join};
use grete_task::{Context, Stage};

use super::flow::{Flow, NullKeys, Outlet, Packing, Route};
use super::{Builder, steps};
use crate::data::{Value, row};
use crate::expr::{Env, Expr, holds};
use crate::formats::Sign;
use crate::need::Need;
use crate::plan::join::{Join, JoinKey, Method, Strategy};
use crate::plan::{Op, Plan, Time};
use crate::problem::{Checked, unsupported};

#[derive(Clone)]
struct Pairs {
    packings: [Packing; 2],
    /// Where the right columns start, where they end, and how many the result has.
    widths: [usize; 3],
    conditions: Vec<Expr>,
    next: Outlet,
}

impl Pairs {
    #[inline]
    fn row<'a>(&self, sides: [Option<&'a [u8]>; 2], arena: &'a Bump) -> Result<&'a mut [Value<'a>]> {
        let row = row::blank(self.widths[1], arena);
        for (side, start) in [(0, 0), (1, self.widths[0])] {
            sides[side].map_or(Ok(()), |bytes| self.packings[side].unpack(bytes, &mut row[start..], arena))?;
        }
        Ok(row)
    }
}

impl Pairing for Pairs {
    fn matches(&self, left: &[u8], right: &[u8]) -> Result<bool> {
        if self.conditions.is_empty() {
            return Ok(true);
        }
        self.next.with_arena(|arena| {
            holds(&self.conditions, self.row([Some(left), Some(right)], arena)?, Env { arena, now: 0 })
        })
    }

    fn emit(&self, left: Option<&[u8]>, right: Option<&[u8]>, weight: i64, cx: &mut Context) -> Result<()> {
        self.next.with_arena(|arena| {
            self.next.emit(&self.row([left, right], arena)?[..self.widths[2]], Sign::of(weight), arena, cx)
        })
    }
}

fn route(side: Side, kind: JoinKind, keys: &[JoinKey], packing: &Packing, time: Option<&Time>) -> Route {
    let unmatched = if kind.gives_alone(side, false) { NullKeys::Apart } else { NullKeys::Dropped };
    Route {
        key: keys.iter().map(|key| key.sides[side as usize].clone()).collect(),
        nulls: keys.iter().map(|key| if key.matches_null { NullKeys::Sent } else { unmatched }).collect(),
        packing: packing.clone(),
        time: time.cloned(),
        side,
        ..Route::default()
    }
}

impl Builder<'_> {
    pub(super) fn join(&mut self, node: &Plan, need: &Need, asked: &Join) -> Checked<Flow> {
        let mut sides = [0, 1].map(|side| node.inputs[side].clone());
        let Strategy { keys, rest, method } = asked.strategy(&sides, &node.site)?;
        if rest.iter().any(|condition| condition.is_volatile) {
            return Err(unsupported(
                node.site.at,
                "a value such as NOW() or RAND() in a join's condition",
                "filter by it after the join",
            ));
        }
        let caching = sides[1].plain_scan().and_then(|source| source.connection.caching);
        if let (Method::Lookup, Some(caching)) = (&method, caching) {
            return self.look_up_remotely(node, need, asked, &keys, caching);
        }
        let split = sides[0].fields.len();
        let widths = [split, split + sides[1].fields.len(), node.fields.len()];
        let need = need.picked(0..widths[2]).with(&rest);
        let packings =
            [0..split, split..widths[1]].map(|columns| Packing(need.picked(columns.clone()).columns(columns.len())));
        let pairs = Pairs { packings: packings.clone(), widths, conditions: rest, next: Outlet::default() };
        let kind = asked.kind;
        if let Method::Lookup = method {
            return self.look_up(node, &need, kind, &keys, pairs);
        }
        let ids = [0, 1].map(|side| Vec::from_iter(packings[side].0.iter().map(|at| sides[side].fields[*at].id)));
        self.operator(
            node,
            &need.columns(widths[2]),
            (ids, asked.lives.map(|life| life.is_some())),
            |builder, operator| {
                let outlet = pairs.next.clone();
                let (exchange, times) = match &method {
                    Method::Interval { times, timing, bounds } => {
                        let windows = node.windowing().filter(|_| !times[0].role.is_time()).cloned();
                        (interval_join(operator, kind, *timing, bounds.clone(), windows, pairs), Some(times))
                    }
                    Method::Temporal { times, upserts } => {
                        sides[1] = upserts.clone();
                        (
                            temporal_join(operator, kind, times.each_ref().map(|time| time.role.delay()), pairs),
                            Some(times),
                        )
                    }
                    _ => (join(operator, kind, asked.lives, pairs), None),
                };
                for side in [Side::Left, Side::Right] {
                    let route =
                        route(side, kind, &keys, &packings[side as usize], times.map(|times| &times[side as usize]));
                    let as_upserts = side == Side::Right && matches!(method, Method::Temporal { .. });
                    builder.send(&sides[side as usize], &exchange, Route { as_upserts, ..route })?;
                }
                Ok(Flow::of(exchange.stage(), &outlet))
            },
        )
    }

    /// A table's rows, read whole by each task of a stage.
    fn copy(&mut self, node: &Plan, need: &Need, id: &str, stage: &Stage) -> Checked<Flow> {
        match &node.op {
            Op::Scan(source) => Ok(self.read(source, need, id.into(), stage.clone(), true)),
            _ => steps::calc(node, need, |need| self.copy(&node.inputs[0], need, id, stage)),
        }
    }

    fn look_up(&mut self, node: &Plan, need: &Need, kind: JoinKind, keys: &[JoinKey], pairs: Pairs) -> Checked<Flow> {
        let [split, width, _] = pairs.widths;
        let probe = Rc::new(route(Side::Left, kind, keys, &Packing::default(), None));
        let fill = Rc::new(route(Side::Right, kind, keys, &pairs.packings[1], None));
        let left = self.flow(&node.inputs[0], &need.picked(0..split).with(&probe.key))?;
        let stored = Vec::from_iter(fill.packing.0.iter().map(|at| node.inputs[1].column(*at)));
        let mut parts = Vec::new();
        for part in &left.parts {
            let mut names = (0..).map(|copy| self.name("lookup", node, (node.inputs[1].describe(&stored), copy)));
            let name = names.find(|name| self.sources.iter().all(|source| source.id != *name)).unwrap_or_default();
            let index = Rc::new(Index::new(&Operator::new(self.job, &name), &part.0));
            self.copy(&node.inputs[1], &Need::Nothing.with(&stored).with(&fill.key), &name, &part.0)?.consume(|_| {
                let (fill, index) = (fill.clone(), index.clone());
                Box::new(move |delta, cx| fill.with_change(delta, cx, |change, cx| index.apply(change, cx)))
            });
            let (probe, pairs) = (probe.clone(), pairs.clone());
            parts.push(Flow { parts: vec![part.clone()], ..left }.then(move |delta, next, cx| {
                let padded = row::blank(width, delta.arena);
                padded[..split].copy_from_slice(delta.row);
                let mut is_matched = false;
                probe.with_change(delta, cx, |change, cx| {
                    index.visit(change.key, cx, |right, count, cx| {
                        let row = delta.arena.alloc_slice_copy(padded);
                        pairs.packings[1].unpack(right, &mut row[split..], delta.arena)?;
                        if !holds(&pairs.conditions, row, delta.env(cx))? {
                            return Ok(());
                        }
                        is_matched = true;
                        next.emit(row, Sign { weight: delta.sign.weight * count, ..delta.sign }, delta.arena, cx)
                    })
                })?;
                if kind.gives_alone(Side::Left, is_matched) {
                    next.emit(padded, delta.sign, delta.arena, cx)
                } else {
                    Ok(())
                }
            }));
        }
        Ok(Flow::union(parts))
    }
}
