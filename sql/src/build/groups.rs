//! GROUP BY. A group's sum is its count of rows, and then each aggregate's cells.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use bumpalo::Bump;
use grete_core::Result;
use grete_operators::relation::{Combiner, Fold, Members, Timing, group, group_in_sessions, group_in_windows};
use grete_task::{Clock, Context};

use super::Builder;
use super::flow::{Delta, Flow, Outlet};
use super::shown::Shown;
use super::steps::{session_columns, window_columns};
use crate::data::calendar::MILLI;
use crate::data::{Value, row};
use crate::expr::Expr;
use crate::formats::Sign;
use crate::functions::aggregates::{Aggregate, Function};
use crate::plan::{GroupWindows, Key, Plan, Spans};
use crate::problem::Checked;

struct Call {
    aggregate: Aggregate,
    cells: Range<usize>,
    /// Whether it sees each distinct value once. Those are the group's members, each after the call's number.
    is_counted: bool,
}

struct Sums {
    keys: Vec<Key>,
    calls: Vec<Call>,
    width: usize,
    /// The rows' local time, for windows in event time.
    time: Option<Expr>,
    arena: RefCell<Bump>,
    bytes: RefCell<Vec<u8>>,
}

fn is_extreme(aggregate: &Aggregate) -> bool {
    matches!(aggregate.function, Function::Min | Function::Max)
}

impl Sums {
    fn new(keys: &[Key], aggregates: &[Aggregate], is_updating: bool, time: Option<Expr>) -> Self {
        let mut width = 1;
        let call = |aggregate: &Aggregate| {
            width += aggregate.width();
            let is_counted = if is_extreme(aggregate) { is_updating } else { aggregate.distinct };
            Call { aggregate: aggregate.clone(), cells: width - aggregate.width()..width, is_counted }
        };
        let calls = aggregates.iter().map(call).collect();
        Self { keys: keys.into(), calls, width, time, arena: RefCell::default(), bytes: RefCell::default() }
    }

    fn values(&self) -> impl Iterator<Item = &Expr> {
        self.keys.iter().filter_map(|key| if let Key::Value(expr) = key { Some(expr) } else { None })
    }

    #[inline]
    fn cells<'a>(&self, bytes: &'a [u8], arena: &'a Bump) -> Result<&'a mut [Value<'a>]> {
        let cells = row::blank(self.width, arena);
        row::take_into(bytes, cells, arena).map(|()| cells)
    }

    fn add(&self, delta: Delta<'_>, combiner: &Combiner, cx: &mut Context) -> Result<()> {
        let env = delta.env(cx);
        let weight = delta.sign.weight;
        let bytes = &mut *self.bytes.borrow_mut();
        bytes.clear();
        let spare = &mut Value::Null;
        for key in self.values() {
            row::put(key.lend(delta.row, env, spare)?, bytes);
        }
        let time = self.time.as_ref().map_or(Ok(0), |time| time.lend(delta.row, env, spare).map(|time| time.int()))?;
        let counts = combiner.add(bytes, time.div_euclid(MILLI), cx, |part, into| {
            let cells = self.cells(part, env.arena)?;
            cells[0] = Value::Int(cells[0].int() + weight);
            for Call { aggregate, cells: place, .. } in self.calls.iter().filter(|call| !call.is_counted) {
                if let Some(value) = aggregate.value_in(delta.row, env, spare)? {
                    aggregate.add(&mut cells[place.clone()], value, weight, env.arena)?;
                }
            }
            row::put_all(cells, into);
            Ok(())
        })?;
        for (number, call) in self.calls.iter().enumerate().filter(|(_, call)| counts && call.is_counted) {
            let Some(value) = call.aggregate.value_in(delta.row, env, spare)? else { continue };
            bytes.clear();
            bytes.extend_from_slice(&(number as u16).to_be_bytes());
            row::put(value, bytes);
            // The first member is then the greatest.
            if call.aggregate.function == Function::Max {
                row::invert(&mut bytes[2..]);
            }
            combiner.count(bytes, weight, cx)?;
        }
        Ok(())
    }

    /// The call that a member is of, and its value.
    fn member<'a>(&self, member: &[u8], arena: &'a Bump) -> Result<(&Call, Value<'a>)> {
        let call = member.first_chunk().and_then(|number| self.calls.get(usize::from(u16::from_be_bytes(*number))));
        let call = call.ok_or_else(|| grete_core::Error::permanent("a group has a value of no aggregate"))?;
        let bytes = arena.alloc_slice_copy(&member[2..]);
        if call.aggregate.function == Function::Max {
            row::invert(bytes);
        }
        Ok((call, row::take(&mut &*bytes, arena)?))
    }

    fn result<'a>(
        &self,
        mut key: &'a [u8],
        window: [Value<'a>; 3],
        sum: &'a [u8],
        arena: &'a Bump,
    ) -> Result<&'a [Value<'a>]> {
        let row = row::blank(self.keys.len() + self.calls.len(), arena);
        for (value, kind) in row.iter_mut().zip(&self.keys) {
            match kind {
                Key::Window(part) => *value = window[*part],
                Key::Value(_) => row::take_to(&mut key, arena, value)?,
            }
        }
        let cells = self.cells(sum, arena)?;
        for (value, call) in row[self.keys.len()..].iter_mut().zip(&self.calls) {
            *value = call.aggregate.finish(&cells[call.cells.clone()], arena)?;
        }
        Ok(row)
    }
}

struct Folder(Rc<Sums>);

impl Fold for Folder {
    fn merge(&self, sum: &[u8], part: &[u8], members: &Members, into: &mut Vec<u8>, cx: &mut Context) -> Result<()> {
        let sums = &*self.0;
        sums.arena.borrow_mut().reset();
        let arena = &*sums.arena.borrow();
        let cells = sums.cells(sum, arena)?;
        let part = sums.cells(part, arena)?;
        cells[0] = Value::Int(cells[0].int() + part[0].int());
        if cells[0].int() <= 0 {
            return Ok(());
        }
        for call in &sums.calls {
            call.aggregate.merge(&mut cells[call.cells.clone()], &part[call.cells.clone()], arena)?;
        }
        for (member, weight) in members.turnover() {
            let (call, value) = sums.member(member, arena)?;
            let cells = &mut cells[call.cells.clone()];
            if weight > 0 || !is_extreme(&call.aggregate) {
                call.aggregate.add(cells, &value, weight, arena)?;
            } else if value.compare(cells[0]).is_eq() {
                cells[0] = members
                    .first(&member[..2], cx)?
                    .map_or(Ok(Value::Null), |next| sums.member(&next, arena).map(|(_, value)| value))?;
            }
        }
        row::put_all(cells, into);
        Ok(())
    }

    fn has_members(&self) -> bool {
        self.0.calls.iter().any(|call| call.is_counted)
    }
}

impl Builder<'_> {
    pub(super) fn group(
        &mut self,
        node: &Plan,
        keys: &[Key],
        calls: &[Aggregate],
        windows: Option<&GroupWindows>,
    ) -> Checked<Flow> {
        let input = &node.inputs[0];
        let time = windows.filter(|windows| windows.closing.clock == Clock::Event).map(|windows| windows.local.clone());
        let sums = Rc::new(Sums::new(keys, calls, input.is_updating, time));
        self.operator(node, &Vec::from_iter(0..node.fields.len()), input.is_updating, |builder, operator| {
            let outlet = Outlet::default();
            let (next, results) = (outlet.clone(), sums.clone());
            let groups = match windows.cloned() {
                None => group::<Shown, Shown>(operator, Folder(sums.clone()), move |key, both, cx| {
                    next.with_arena(|arena| {
                        let [old, new] = both.map(|sum| {
                            (!sum.is_empty()).then(|| results.result(key, [Value::Null; 3], sum, arena)).transpose()
                        });
                        let rows = [old?, new?];
                        let is_update = rows.iter().all(Option::is_some);
                        let mut changes = rows.into_iter().zip([-1, 1]).filter(|_| rows[0] != rows[1]);
                        changes.try_for_each(|(row, weight)| {
                            row.map_or(Ok(()), |row| next.emit(row, Sign { weight, is_update }, arena, cx))
                        })
                    })
                }),
                Some(GroupWindows { spans: Spans::Sessions(sessions), closing, .. }) => {
                    group_in_sessions::<Shown, Shown>(
                        operator,
                        sessions,
                        Folder(sums.clone()),
                        move |key, bounds, sum, cx| {
                            let window = session_columns(bounds, &closing.zone)?;
                            next.with_arena(|arena| {
                                next.emit(results.result(key, window, sum, arena)?, Sign::INSERT, arena, cx)
                            })
                        },
                    )
                }
                Some(GroupWindows { spans: Spans::Windows(windowing), closing, .. }) => {
                    let timing = Timing { clock: closing.clock, delays: [closing.delay; 2] };
                    group_in_windows::<Shown, Shown>(
                        operator,
                        windowing,
                        timing,
                        Folder(sums.clone()),
                        move |key, bounds, sum, cx| {
                            next.with_arena(|arena| {
                                next.emit(
                                    results.result(key, window_columns(bounds, &closing.zone), sum, arena)?,
                                    Sign::INSERT,
                                    arena,
                                    cx,
                                )
                            })
                        },
                    )
                }
            };
            if sums.time.is_some() {
                builder.needs_time(input);
            }
            builder
                .input(input, &[], sums.values().chain(&sums.time).chain(calls.iter().flat_map(Aggregate::exprs)))?
                .consume(|stage| {
                    let (sums, combiner) = (sums.clone(), groups.combiner(stage));
                    Box::new(move |delta, cx| sums.add(delta, &combiner, cx))
                });
            Ok(Flow::of(groups.stage(), &outlet))
        })
    }
}
