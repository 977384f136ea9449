//! The steps without state.

use grete_core::Result;
use grete_operators::relation::Windowing;
use jiff::tz::TimeZone;

use super::Builder;
use super::flow::{Flow, closing};
use crate::data::calendar::{self, MILLI};
use crate::data::{Type, Value, row};
use crate::expr::{Expr, holds};
use crate::formats::Sign;
use crate::need::Need;
use crate::plan::{Op, Plan};
use crate::problem::Checked;

/// Filters and projects the rows that `input` gives, which is told what is needed of them.
pub fn calc(node: &Plan, need: &Need, input: impl FnOnce(&Need) -> Checked<Flow>) -> Checked<Flow> {
    let Op::Calc { filter, columns, deletes } = node.op.clone() else { return input(need) };
    let width = columns.len();
    let columns = Vec::from_iter(columns.into_iter().enumerate().filter(|(at, _)| need.of(*at).is_any()));
    let mut given = Need::Nothing.with(&filter);
    columns.iter().for_each(|(at, expr)| given.add_for(expr, need.of(*at).clone()));
    let mut flow = input(&given)?;
    if node.is_updating && filter.iter().chain(columns.iter().map(|(_, expr)| expr)).any(|expr| expr.is_volatile) {
        flow.unsteady_at = Some(node.site.at);
    }
    let keeps_places =
        width <= node.inputs[0].fields.len() && columns.iter().all(|(at, expr)| expr.as_column() == Some(*at));
    if keeps_places && filter.is_empty() && width == node.inputs[0].fields.len() {
        return Ok(flow);
    }
    Ok(flow.then(move |delta, next, cx| {
        let env = delta.env(cx);
        let sign = match holds(&filter, delta.row, env)? {
            true => delta.sign,
            false if deletes && delta.sign.weight > 0 => Sign::of(-1),
            false if deletes => delta.sign,
            false => return Ok(()),
        };
        if keeps_places {
            return next.emit(&delta.row[..width], sign, delta.arena, cx);
        }
        let row = row::blank(width, delta.arena);
        for (at, expr) in &columns {
            expr.eval_into(delta.row, env, &mut row[*at])?;
        }
        next.emit(row, sign, delta.arena, cx)
    }))
}

/// Takes each column from another place.
pub fn rearrange(flow: &Flow, places: Vec<Option<usize>>) -> Flow {
    flow.then(move |delta, next, cx| {
        let row =
            delta.arena.alloc_slice_fill_iter(places.iter().map(|place| Value::from(place.map(|at| delta.row[at]))));
        next.emit(row, delta.sign, delta.arena, cx)
    })
}

/// A window's start, end and time.
pub fn window_columns([start, end]: [i64; 2], zone: &Option<TimeZone>) -> [Value<'static>; 3] {
    [start, end, closing(end, zone) - 1].map(|millis| Value::Timestamp(millis.saturating_mul(MILLI)))
}

/// The same for a session, whose bounds are moments.
pub fn session_columns([start, end]: [i64; 2], zone: &Option<TimeZone>) -> Result<[Value<'static>; 3]> {
    let local = |moment: i64| {
        zone.as_ref().map_or(Ok(moment), |zone| calendar::to_local(moment * MILLI, zone).map(|local| local / MILLI))
    };
    Ok(window_columns([local(start)?, local(end)?], zone))
}

impl Builder<'_> {
    pub(super) fn unnest(
        &mut self,
        node: &Plan,
        need: &Need,
        list: &Expr,
        added: usize,
        is_outer: bool,
    ) -> Checked<Flow> {
        let width = node.inputs[0].fields.len();
        let input = self.flow(&node.inputs[0], &need.picked(0..width).with([list]))?;
        let list = list.clone();
        let has_rows =
            matches!(&list.of, Type::Array(element) | Type::Multiset(element) if matches!(**element, Type::Row(_)));
        Ok(input.then(move |delta, next, cx| {
            let values = list.eval(delta.row, delta.env(cx))?.list();
            let row = row::blank(width + added, delta.arena);
            row[..width].copy_from_slice(delta.row);
            if values.is_empty() && is_outer {
                return next.emit(row, delta.sign, delta.arena, cx);
            }
            for element in values.chunks(if list.of.entries().is_some() { 2 } else { 1 }) {
                let columns = if has_rows { element[0].list() } else { element };
                row[width..].iter_mut().enumerate().for_each(|(at, value)| *value = columns.get(at).copied().into());
                let copies = if matches!(list.of, Type::Multiset(_)) { element[1].int() } else { 1 };
                next.emit(
                    row,
                    Sign { weight: delta.sign.weight.saturating_mul(copies), ..delta.sign },
                    delta.arena,
                    cx,
                )?;
            }
            Ok(())
        }))
    }

    pub(super) fn windows(&mut self, node: &Plan, need: &Need, local: &Expr, windowing: &Windowing) -> Checked<Flow> {
        let width = node.inputs[0].fields.len();
        let input = self.flow(&node.inputs[0], &need.picked(0..width).with([local]))?;
        let local = local.clone();
        let windowing = windowing.clone();
        Ok(input.then(move |delta, next, cx| {
            let time = local.eval(delta.row, delta.env(cx))?;
            let row = row::blank(width + 3, delta.arena);
            row[..width].copy_from_slice(delta.row);
            for bounds in windowing.around(time.int().div_euclid(MILLI)).filter(|_| !time.is_null()) {
                row[width..].copy_from_slice(&window_columns(bounds, &windowing.zone));
                next.emit(row, delta.sign, delta.arena, cx)?;
            }
            Ok(())
        }))
    }
}
