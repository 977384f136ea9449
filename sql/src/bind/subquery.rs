//! WHERE, and subqueries, which become joins.

use grete_operators::relation::JoinKind;

use super::scalar::Clause;
use super::{Bound, GROUPINGS, OUTER, SUBQUERIES, Scalars};
use crate::data::{Type, Value};
use crate::expr::{Comparison, Expr, Kind};
use crate::functions::aggregates::{Aggregate, Function, Listed};
use crate::plan::join::Join;
use crate::plan::{Node, Op, Plan};
use crate::problem::{Checked, problem, unsupported};
use crate::syntax::ast::{self, ExprKind};

/// The inner and the outer side of a condition that ties a subquery to the row around it.
pub(super) fn equality(condition: &Expr, at: usize) -> Checked<(Expr, Expr)> {
    let is_split = |[inner, outer]: &[&Expr; 2]| {
        inner.reads_only(&|index| index < OUTER) && outer.reads_only(&|index| index >= OUTER)
    };
    let found = match (&condition.kind, &condition.args[..]) {
        (Kind::Compare(Comparison::Equal), [a, b]) => [[a, b], [b, a]].into_iter().find(is_split),
        _ => None,
    };
    let what =
        "a subquery that aggregates, or stands for a value, and compares with the outer row by other means than =";
    found
        .map(|[inner, outer]| (inner.clone(), outer.clone()))
        .ok_or_else(|| unsupported(at, what, "write it as a join"))
}

fn conjuncts<'a>(expr: &'a ast::Expr, into: &mut Vec<&'a ast::Expr>) {
    match expr.args_of("AND") {
        Some(parts) => parts.iter().for_each(|part| conjuncts(part, into)),
        None => into.push(expr),
    }
}

/// Whether a plan never has two rows for one value of some columns.
fn is_single(plan: &Plan, columns: &[Expr]) -> bool {
    let is_given = |at: &usize| columns.iter().any(|column| column.as_column() == Some(*at));
    let is_enforced = !matches!(plan.op, Op::Scan(_)) && plan.plain_scan().is_none();
    is_enforced && plan.unique.as_ref().is_some_and(|unique| unique.columns.iter().all(is_given))
}

impl Scalars<'_> {
    /// Applies WHERE, but for the conditions on the outer row, which it gives back.
    pub(super) fn filter(&mut self, mut plan: Plan, filter: Option<&ast::Expr>) -> Checked<(Plan, Vec<Expr>)> {
        let mut parts = Vec::new();
        filter.iter().for_each(|filter| conjuncts(filter, &mut parts));
        let mut conditions = Vec::new();
        let mut tests = Vec::new();
        for part in parts {
            let negated = part.args_of("NOT").map(|args| &args[0]);
            match &negated.unwrap_or(part).kind {
                ExprKind::Exists(query) => tests.push((None, query, negated.is_some())),
                ExprKind::In(value, query) => tests.push((Some(value), query, negated.is_some())),
                _ => conditions.extend(self.within(Clause::Where, |scalars| scalars.condition(part))?),
            }
        }
        plan = plan.filter(conditions.extract_if(.., |it| it.reads_only(&|index| index < SUBQUERIES)).collect())?;
        for (value, query, is_negated) in tests {
            plan = self.semi_join(plan, value.map(|value| &**value), query, is_negated)?;
        }
        plan = self.join_subqueries(plan, conditions.iter_mut())?;
        plan = plan.filter(conditions.extract_if(.., |it| it.reads_only(&|index| index < OUTER)).collect())?;
        Ok((plan, conditions))
    }

    pub(super) fn join(&self, sides: [Plan; 2], kind: JoinKind, conditions: &[Expr], at: usize) -> Checked<Plan> {
        let width = sides[0].fields.len();
        let conditions =
            conditions.iter().map(|it| it.moved(|index| index.checked_sub(OUTER).unwrap_or(width + index))).collect();
        let site = self.binder.site(at);
        Node::join(sides, Join { kind, conditions, as_of: None, lives: [site.time_to_live; 2] }, &site)
    }

    fn semi_join(
        &mut self,
        plan: Plan,
        value: Option<&ast::Expr>,
        query: &ast::Query,
        is_negated: bool,
    ) -> Checked<Plan> {
        let Bound { plan: inner, width, mut correlation, .. } = self.binder.query(query, Some(self.scope))?;
        if correlation.when_empty.is_some() {
            return Err(unsupported(
                query.at,
                "IN or EXISTS with an aggregate for each outer row",
                "compare with the subquery's value",
            ));
        }
        if let Some(value) = value {
            let values = self.all(value.args_of("ROW").unwrap_or(std::slice::from_ref(value)))?;
            if values.len() != width {
                return Err(problem(
                    query.at,
                    format!("IN compares {} values with {width} columns", values.len()),
                    "select one for each",
                ));
            }
            for (index, value) in values.iter().enumerate() {
                let mut equal =
                    self.apply("=", vec![value.moved(|index| OUTER + index), inner.column(index)], query.at)?;
                if is_negated {
                    // A row is not known to be absent from a table that has a null.
                    equal = Expr::new(
                        Kind::Coalesce,
                        vec![equal, Expr::constant(Value::Bool(true), Type::Boolean)],
                        Type::Boolean,
                    );
                }
                correlation.conditions.push(equal);
            }
        }
        self.join(
            [plan, inner],
            if is_negated { JoinKind::Anti } else { JoinKind::Semi },
            &correlation.conditions,
            query.at,
        )
    }

    /// Joins the subqueries that stand for values, and has some expressions read those.
    pub(super) fn join_subqueries<'e>(
        &mut self,
        mut plan: Plan,
        exprs: impl Iterator<Item = &'e mut Expr>,
    ) -> Checked<Plan> {
        let mut values = Vec::new();
        for (at, Bound { plan: inner, correlation, .. }) in std::mem::take(&mut self.subqueries) {
            let pairs =
                correlation.conditions.iter().map(|condition| equality(condition, at)).collect::<Checked<Vec<_>>>()?;
            let (keys, outer): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
            let value = inner.column(0);
            let keyed = if is_single(&inner, &keys) {
                inner.project(inner.named([keys.clone(), vec![value]].concat()))
            } else {
                let only = Aggregate::plain(Function::Listed(Listed::Only), value.clone(), value.of);
                inner.group(keys.clone(), vec![only], &self.binder.site(at))?
            };
            let conditions = Vec::from_iter(
                outer
                    .into_iter()
                    .enumerate()
                    .map(|(at, outer)| Expr::compare(Comparison::Equal, keyed.column(at), outer)),
            );
            let first = plan.fields.len();
            plan = self.join([plan, keyed], JoinKind::Left, &conditions, at)?;
            let value = plan.column(first + keys.len());
            values.push(match correlation.when_empty {
                Some(otherwise) => self.apply(
                    "CASE",
                    vec![self.apply("IS NULL", vec![plan.column(first)], at)?, otherwise, value],
                    at,
                )?,
                None => value,
            });
        }
        let value = |index: usize| (SUBQUERIES..GROUPINGS).contains(&index).then(|| values[index - SUBQUERIES].clone());
        exprs.for_each(|expr| *expr = expr.rewrite(&mut |part| value(part.as_column()?)));
        Ok(plan)
    }
}
