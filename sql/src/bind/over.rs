//! Calls with OVER.

use grete_operators::relation::Reach;

use super::pending::{OverCall, Pending};
use super::scalar::Clause;
use super::{Binder, OVERS, SUBQUERIES, Scalars};
use crate::data::Type;
use crate::data::calendar::MILLI;
use crate::expr::Expr;
use crate::functions::aggregates::Function;
use crate::plan::{Order, Over, Plan, Rank, Role};
use crate::problem::{Checked, problem, suggestion, unsupported};
use crate::syntax::ast;

impl OverCall {
    pub fn change_exprs(&mut self, change: impl Fn(&mut Expr, usize) -> Checked<()>) -> Checked<()> {
        let of_call = self
            .call
            .iter_mut()
            .flat_map(|call| [&mut call.arg].into_iter().chain(&mut call.default).chain(&mut call.filter));
        self.key
            .iter_mut()
            .chain(self.order.iter_mut().map(|order| &mut order.expr))
            .chain(of_call)
            .try_for_each(|expr| change(expr, self.at))
    }

    /// Equal for calls that one operator can work out.
    fn window(&self) -> String {
        let mut text = format!("{} {:?} {} {}", self.call.is_some(), self.reach, self.by_rows, self.key.len());
        self.key.iter().for_each(|key| key.describe(&|index| index as u64, &mut text));
        for Order { expr, descending, nulls_first } in &self.order {
            expr.describe(&|index| index as u64, &mut text);
            text += &format!("{descending} {nulls_first}");
        }
        text
    }
}

impl Scalars<'_> {
    pub(super) fn over(&mut self, call: &ast::Call, over: &ast::Over, at: usize) -> Checked<Expr> {
        if self.clause != Clause::Select {
            return Err(problem(at, "OVER cannot stand here", "select it in a subquery, or use QUALIFY"));
        } else if !crate::functions::aggregates::names().any(|name| name == call.name) {
            return Err(problem(
                at,
                format!("{} cannot go with OVER", call.name),
                "use an aggregate, LAG or ROW_NUMBER",
            ));
        }
        let named = over.named.as_ref().map(|name| {
            let found = self.named_windows.iter().find(|(known, over)| known.text == name.text && over.named.is_none());
            let known = self.named_windows.iter().map(|(name, _)| &*name.text);
            found.map(|(_, over)| over).ok_or_else(|| {
                problem(name.at, format!("there is no window {}", name.text), suggestion(&name.text, known))
            })
        });
        let over = named.transpose()?.unwrap_or(over);
        let bound = self.within(Clause::Having, |scalars| {
            let aggregate = scalars.aggregate_of(call, at)?;
            let mut order = Vec::new();
            for ast::Order { expr, descending, nulls_first } in &over.order {
                order.push(Order { expr: scalars.bind(expr)?, descending: *descending, nulls_first: *nulls_first });
            }
            // These two count rows, whatever the frame.
            let is_counting = call.name == "ROW_NUMBER" || matches!(aggregate.function, Function::Lag(_));
            let reach = over
                .preceding
                .as_ref()
                .filter(|_| !is_counting)
                .map(|back| scalars.reach(back, over.by_rows))
                .transpose()?;
            let call = (call.name != "ROW_NUMBER").then_some(aggregate);
            Ok(OverCall {
                at,
                call,
                key: scalars.all(&over.partition)?,
                order,
                reach,
                by_rows: over.by_rows || is_counting,
            })
        })?;
        let column =
            Expr::column(OVERS + self.overs.len(), bound.call.as_ref().map_or(Type::BIGINT, |call| call.of.clone()));
        self.overs.push(bound);
        Ok(column)
    }

    fn reach(&mut self, back: &ast::Expr, by_rows: bool) -> Checked<Reach> {
        if back.args_of("CURRENT ROW").is_some() {
            return Ok(if by_rows { Reach::Rows(0) } else { Reach::Millis(0) });
        }
        let bound = self.bind(back)?;
        match (bound.value().map(|value| value.int()), &bound.of) {
            (Some(count @ 0..), Type::Int(_)) if by_rows => Ok(Reach::Rows(count as usize)),
            (Some(span @ 0..), Type::Interval) if !by_rows => Ok(Reach::Millis(span / MILLI)),
            _ => Err(problem(
                back.at,
                "this is not how far a frame reaches",
                "give ROWS a number, and RANGE an interval",
            )),
        }
    }
}

impl Binder<'_> {
    /// Puts a step under the plan for each window, and has all that is pending read its columns.
    pub(super) fn add_overs(&self, mut plan: Plan, overs: Vec<OverCall>, pending: &mut Pending) -> Checked<Plan> {
        let mut columns = vec![None; overs.len()];
        // Numbers go last, where a filter finds them, and since they may end a time attribute.
        let mut order = Vec::from_iter(0..overs.len());
        order.sort_by_key(|index| overs[*index].call.is_none());
        for first in order {
            if columns[first].is_some() {
                continue;
            }
            let OverCall { at, key, order, reach, by_rows, .. } = &overs[first];
            let mut calls = Vec::new();
            for (index, over) in overs.iter().enumerate().filter(|(_, over)| over.window() == overs[first].window()) {
                columns[index] = Some(plan.fields.len() + calls.len());
                calls.extend(over.call.clone());
            }
            if calls.is_empty() {
                plan = plan.rank(Rank { key: key.clone(), order: order.clone(), places: None }, &self.site(*at));
                continue;
            }
            let time = order.first().filter(|first| !first.descending).and_then(|first| plan.time_of(&first.expr));
            let time = time.filter(|time| time.role.is_time() && (*by_rows || order.len() == 1)).ok_or_else(|| {
                unsupported(
                    *at,
                    "OVER in any order but that of a time attribute",
                    "ORDER BY a column with a WATERMARK, or one that is PROCTIME()",
                )
            })?;
            let has_peers = !by_rows && (time.role != Role::Processing || reach.is_some());
            plan = plan.over(
                Over { key: key.clone(), time, order: order[1..].to_vec(), reach: *reach, has_peers, calls },
                &self.site(*at),
            )?;
        }
        let place =
            |index| if (OVERS..SUBQUERIES).contains(&index) { columns[index - OVERS].unwrap_or(index) } else { index };
        pending.exprs().for_each(|expr| *expr = expr.moved(place));
        Ok(plan)
    }
}
