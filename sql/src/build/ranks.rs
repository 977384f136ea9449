//! What goes by the order of rows: Top-N, deduplication, OVER, sorting and sessions.

use std::ops::Range;

use bumpalo::Bump;
use grete_core::Result;
use grete_operators::relation::{Moment, Ranking, Reach, in_sessions, in_time_order, top};
use jiff::tz::TimeZone;

use super::Builder;
use super::flow::{Flow, Outlet, Packing, Route};
use super::steps::session_columns;
use crate::data::{Value, list, row};
use crate::expr::{Env, Expr};
use crate::formats::Sign;
use crate::functions::aggregates::Aggregate;
use crate::need::Need;
use crate::plan::{Over, Plan, Rank, RankMethod, Role, Time};
use crate::problem::{Checked, unsupported};

/// The aggregates of an OVER. Each has its cells, and then a list of the values that it has seen, for DISTINCT.
struct Frame(Vec<Aggregate>);

impl Frame {
    fn width(&self) -> usize {
        self.0.iter().map(|call| call.width() + 1).sum()
    }

    fn add<'a>(&'a self, mut cells: &mut [Value<'a>], row: &[Value<'a>], env: Env<'a>) -> Result<()> {
        for call in &self.0 {
            let Some((seen, own)) = cells.split_off_mut(..=call.width()).and_then(<[_]>::split_last_mut) else { break };
            let spare = &mut Value::Null;
            let Some(value) = call.value_in(row, env, spare)?.filter(|value| !seen.list().contains(value)) else {
                continue;
            };
            if call.distinct {
                *seen = list(env.arena, seen.list().iter().copied().chain([*value]));
            }
            call.add(own, value, 1, env.arena)?;
        }
        Ok(())
    }

    /// Fills in a row's last columns.
    fn finish<'a>(&'a self, mut cells: &[Value<'a>], row: &mut [Value<'a>], env: Env<'a>) -> Result<()> {
        for (at, call) in (row.len() - self.0.len()..).zip(&self.0) {
            row[at] = call
                .default_for(cells)
                .map_or_else(|| call.finish(cells, env.arena), |default| default.eval(row, env))?;
            cells = &cells[call.width() + 1..];
        }
        Ok(())
    }
}

/// Works out an OVER for the rows of one key and time.
struct Stepper {
    frame: Frame,
    packing: Packing,
    width: usize,
    reach: Option<Reach>,
    has_peers: bool,
    /// If set, only rows whose number is in it, counted from 0, go on.
    places: Option<Range<usize>>,
    next: Outlet,
}

impl Stepper {
    fn step(
        &self,
        Moment { rows: stored, earlier, .. }: Moment<'_>,
        memory: &mut Vec<u8>,
        arena: &Bump,
        cx: &mut grete_task::Context,
    ) -> Result<()> {
        let env = Env { arena, now: cx.now() };
        let rows = stored
            .iter()
            .map(|bytes| self.packing.row(bytes, self.width, arena).map(|row| &*row))
            .collect::<Result<Vec<_>>>()?;
        let cells = row::blank(self.frame.width(), arena);
        row::take_into(arena.alloc_slice_copy(memory), cells, arena)?;
        let mut added = 0..0;
        for at in earlier..rows.len() {
            let end = if self.has_peers { rows.len() } else { at + 1 };
            let start = self.reach.map_or(0, |reach| reach.first_for(at));
            if start != added.start {
                cells.fill(Value::Null);
                added = start..start;
            }
            rows[added.end..end].iter().try_for_each(|row| self.frame.add(cells, row, env))?;
            added.end = end;
            let row = arena.alloc_slice_copy(rows[at]);
            self.frame.finish(cells, row, env)?;
            if self.places.as_ref().is_none_or(|places| places.contains(&(row[self.width - 1].int() as usize - 1))) {
                self.next.emit(row, Sign::INSERT, arena, cx)?;
            }
        }
        if self.reach.is_none() {
            memory.clear();
            row::put_all(cells, memory);
        }
        Ok(())
    }
}

impl Builder<'_> {
    pub(super) fn over(&mut self, node: &Plan, need: &Need, over: &Over) -> Checked<Flow> {
        self.in_order(node, need, over, None)
    }

    fn in_order(&mut self, node: &Plan, need: &Need, over: &Over, places: Option<Range<usize>>) -> Checked<Flow> {
        let input = &node.inputs[0];
        let packing =
            Packing(need.clone().with(over.calls.iter().flat_map(Aggregate::exprs)).columns(input.fields.len()));
        let width = node.fields.len();
        let given = Vec::from_iter(packing.0.iter().copied().chain(input.fields.len()..width));
        self.operator(node, &given, (), |builder, operator| {
            let outlet = Outlet::default();
            let Over { key, time, order, reach, has_peers, calls } = over.clone();
            let stepper = Stepper {
                frame: Frame(calls),
                packing: packing.clone(),
                width,
                reach,
                has_peers,
                places,
                next: outlet.clone(),
            };
            let exchange =
                in_time_order(operator, time.timing(), reach.unwrap_or(Reach::Rows(0)), move |moment, memory, cx| {
                    stepper.next.with_arena(|arena| stepper.step(moment, memory, arena, cx))
                });
            builder.send(input, &exchange, Route { key, order, packing, time: Some(time), ..Route::default() })?;
            Ok(Flow::of(exchange.stage(), &outlet))
        })
    }

    pub(super) fn rank(&mut self, node: &Plan, need: &Need, rank: &Rank) -> Checked<Flow> {
        let input = &node.inputs[0];
        let number = input.fields.len();
        let Rank { key, mut order, places } = rank.clone();
        let method = rank.method(input);
        if let RankMethod::Counting(time) = method {
            let over = Over {
                key,
                time,
                order: order.split_off(1),
                reach: None,
                has_peers: false,
                calls: vec![Aggregate::count_rows()],
            };
            return self.in_order(node, need, &over, places);
        }
        let places = places.ok_or_else(|| {
            let remedy = "filter it in the query around it, as in WHERE n <= 10, or with QUALIFY";
            unsupported(node.site.at, "ROW_NUMBER without a limit, in any order but that of a time attribute,", remedy)
        })?;
        let time = if let RankMethod::InWindows(time) = &method { Some(time.clone()) } else { None };
        if matches!(method, RankMethod::InWindows(_)) && input.is_updating {
            return Err(unsupported(
                node.site.at,
                "ROW_NUMBER in windows of rows that change",
                "use it on a table that only grows",
            ));
        }
        // Rows arrive in the order of processing time.
        let is_arrival =
            |order: &crate::plan::Order| input.time_of(&order.expr).is_some_and(|time| time.role == Role::Processing);
        let prefers_newest = matches!(&order[..], [only] if only.descending && input.time_of(&only.expr).is_some_and(|time| time.role.is_time()));
        if order.len() == 1 && is_arrival(&order[0]) && !input.is_updating {
            order.clear();
        }
        let numbered = need.of(number).is_any();
        let ranking = Ranking {
            places,
            numbered,
            insert_only: !input.is_updating,
            prefers_newest,
            closing: time.as_ref().map(Time::timing),
            windows: input.windowing().filter(|_| !input.gives_whole_windows()).cloned(),
        };
        let packing = Packing(need.columns(number));
        self.operator(node, &need.columns(number + 1), input.is_updating, |builder, operator| {
            let outlet = Outlet::default();
            let (next, unpacking) = (outlet.clone(), packing.clone());
            let exchange = top(operator, ranking, move |bytes, place, weight, cx| {
                next.with_arena(|arena| {
                    let row = unpacking.row(bytes, number + 1, arena)?;
                    row[number] = numbered.then_some(place as i64 + 1).into();
                    next.emit(row, Sign::of(weight), arena, cx)
                })
            });
            builder.send(input, &exchange, Route { key, order, packing, time, ..Route::default() })?;
            Ok(Flow::of(exchange.stage(), &outlet))
        })
    }

    pub(super) fn sessions(
        &mut self,
        node: &Plan,
        need: &Need,
        key: &[Expr],
        time: &Time,
        gap: i64,
        zone: &Option<TimeZone>,
    ) -> Checked<Flow> {
        let input = &node.inputs[0];
        let width = input.fields.len();
        let packing = Packing(need.columns(width));
        self.operator(
            node,
            &Vec::from_iter(packing.0.iter().copied().chain(width..width + 3)),
            (),
            |builder, operator| {
                let outlet = Outlet::default();
                let (next, unpacking, zone) = (outlet.clone(), packing.clone(), zone.clone());
                let exchange = in_sessions(operator, time.timing(), gap, move |bytes, bounds, cx| {
                    next.with_arena(|arena| {
                        let row = unpacking.row(bytes, width + 3, arena)?;
                        row[width..].copy_from_slice(&session_columns(bounds, &zone)?);
                        next.emit(row, Sign::INSERT, arena, cx)
                    })
                });
                builder.send(
                    input,
                    &exchange,
                    Route { key: key.into(), packing, time: Some(time.clone()), ..Route::default() },
                )?;
                Ok(Flow::of(exchange.stage(), &outlet))
            },
        )
    }
}
