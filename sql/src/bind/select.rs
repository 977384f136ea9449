//! One SELECT, clause by clause.

use super::pending::Pending;
use super::scalar::Clause;
use super::{Binder, Bound, Correlation, OUTER, Scalars, Scope, from};
use crate::expr::Expr;
use crate::plan::{Node, Order, Plan, Site};
use crate::problem::{Checked, problem, suggestion, unsupported};
use crate::syntax::ast::{self, ExprKind, Item};

impl Binder<'_> {
    pub(super) fn select(&self, select: &ast::Select, order: &[ast::Order], outer: Option<&Scope>) -> Checked<Bound> {
        let (plan, scope) = match &select.from {
            Some(from) => self.from(from, &select.state_ttl)?,
            None => (Node::values(vec![Vec::new()], &self.site(select.at)), Scope::default()),
        };
        self.select_from(scope, plan, select, order, outer)
    }

    pub(super) fn select_from(
        &self,
        scope: Scope,
        plan: Plan,
        select: &ast::Select,
        order: &[ast::Order],
        outer: Option<&Scope>,
    ) -> Checked<Bound> {
        let mut scalars = Scalars { outer, named_windows: &select.windows, ..Scalars::new(self, &scope) };
        let (mut plan, mut correlated) = scalars.filter(plan, select.filter.as_ref())?;
        let sets = scalars.grouping_sets(&mut plan, &select.group_by, select.at)?;

        scalars.clause = Clause::Select;
        let mut pending = Pending::default();
        select.items.iter().try_for_each(|item| scalars.item(item, &mut pending))?;
        let width = pending.columns.len();
        let order = order.iter().map(|order| scalars.order(order, &mut pending, width)).collect::<Checked<Vec<_>>>()?;
        if let Some(having) = &select.having {
            pending.having = scalars.within(Clause::Having, |scalars| scalars.condition(having))?;
        }
        if let Some(qualify) = &select.qualify {
            pending.qualify = scalars.condition(&with_aliases(qualify, &select.items, &scope))?;
        }

        let is_grouped = !select.group_by.is_empty() || !scalars.aggregates.is_empty() || select.having.is_some();
        from::check_hints(select.from.as_ref(), &select.state_ttl, is_grouped || select.distinct)?;
        let site = Site { time_to_live: self.life(select.from.as_ref(), &select.state_ttl)?, at: select.at };
        let mut when_empty = None;
        if is_grouped {
            if select.group_by.is_empty() && !correlated.is_empty() {
                when_empty = Some(scalars.without_rows(&pending, select.at)?);
            }
            plan = scalars.group(&plan, sets, &mut pending, &mut correlated, &site)?;
        } else if !scalars.groupings.is_empty() {
            return Err(problem(select.at, "GROUPING needs GROUP BY", "add it"));
        }
        let overs = std::mem::take(&mut scalars.overs);
        let has_subquery = !correlated.is_empty() || !scalars.subqueries.is_empty();
        if !overs.is_empty() && has_subquery {
            return Err(unsupported(select.at, "OVER together with this subquery", "put one of them in a view"));
        }
        plan = scalars.join_subqueries(plan, pending.exprs())?.filter(std::mem::take(&mut pending.having))?;
        plan = self.add_overs(plan, overs, &mut pending)?.filter(std::mem::take(&mut pending.qualify))?;

        if select.distinct && pending.columns.len() > width {
            return Err(problem(
                pending.places[width],
                "with DISTINCT, ORDER BY takes only what is selected",
                "select it too",
            ));
        }
        let conditions = Vec::from_iter(correlated.iter().map(|condition| carry(condition, &mut pending)));
        plan = plan.project(pending.columns);
        if select.distinct {
            plan = plan.group(plan.columns(), Vec::new(), &site)?;
        }
        Ok(Bound { plan, width, order, is_unsorted: false, correlation: Correlation { conditions, when_empty } })
    }
}

/// Adds the columns that a condition on the outer row needs to those that are selected, and has it read them there.
fn carry(condition: &Expr, pending: &mut Pending) -> Expr {
    condition.rewrite(&mut |part| {
        (!part.is_constant() && part.reads_only(&|index| index < OUTER)).then(|| {
            pending.add("", part.clone(), 0);
            Expr::column(pending.columns.len() - 1, part.of.clone())
        })
    })
}

/// A condition in which the select list's aliases are spelt out.
fn with_aliases(expr: &ast::Expr, items: &[Item], scope: &Scope) -> ast::Expr {
    let mut expr = expr.clone();
    match &mut expr.kind {
        ExprKind::Name(path) if path.len() == 1 && scope.0.iter().all(|entry| entry.name != path[0]) => {
            let found = items.iter().find_map(|item| match item {
                Item::Expr(expr, Some(alias)) if alias.text == path[0] => Some(expr.clone()),
                _ => None,
            });
            return found.unwrap_or(expr);
        }
        ExprKind::Call(call) => call.args = call.args.iter().map(|arg| with_aliases(arg, items, scope)).collect(),
        _ => {}
    }
    expr
}

impl Scalars<'_> {
    fn item(&mut self, item: &Item, pending: &mut Pending) -> Checked<()> {
        match item {
            Item::Star { at, of } => {
                let count = pending.columns.len();
                for (index, entry) in self.scope.0.iter().enumerate() {
                    if if of.is_some() { entry.table == *of } else { !entry.is_hidden } {
                        pending.add(&entry.name, Expr::column(index, entry.of.clone()), *at);
                    }
                }
                if pending.columns.len() == count {
                    let tables = self.scope.0.iter().filter_map(|entry| entry.table.as_deref());
                    let name = of.as_deref().unwrap_or("to select from");
                    return Err(problem(
                        *at,
                        format!("there is no table {name}"),
                        suggestion(name, std::collections::BTreeSet::from_iter(tables)),
                    ));
                }
            }
            Item::Expr(expr, alias) => {
                let name = match (alias, &expr.kind) {
                    (Some(alias), _) => alias.text.clone(),
                    (_, ExprKind::Name(path)) => path[path.len() - 1].clone(),
                    (_, ExprKind::Field(_, name)) => name.clone(),
                    _ => format!("EXPR${}", pending.columns.len()),
                };
                pending.add(&name, self.bind(expr)?, expr.at);
            }
        }
        Ok(())
    }

    /// It sorts by a selected column, or by one that is added for it.
    fn order(&mut self, order: &ast::Order, pending: &mut Pending, width: usize) -> Checked<Order> {
        let named = match &order.expr.kind {
            ExprKind::Name(path) if path.len() == 1 => {
                pending.columns[..width].iter().position(|(name, _)| *name == path[0])
            }
            ExprKind::Number(digits) => {
                let place = digits.parse::<usize>().ok().filter(|place| (1..=width).contains(place));
                Some(
                    place.ok_or_else(|| {
                        problem(
                            order.expr.at,
                            format!("there is no column {digits}"),
                            format!("count from 1 to {width}"),
                        )
                    })? - 1,
                )
            }
            _ => None,
        };
        let index = match named {
            Some(index) => index,
            None => {
                let expr = self.bind(&order.expr)?;
                pending.columns.iter().position(|(_, known)| known.same(&expr)).unwrap_or_else(|| {
                    pending.add("", expr, order.expr.at);
                    pending.columns.len() - 1
                })
            }
        };
        let expr = Expr::column(index, pending.columns[index].1.of.clone());
        Ok(Order { expr, descending: order.descending, nulls_first: order.nulls_first })
    }
}
