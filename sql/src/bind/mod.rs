//! Turns a query into a plan: resolves its names, checks its types, and takes its clauses in SQL's order.

pub mod catalog;
mod from;
mod grouping;
mod over;
mod pending;
mod scalar;
mod scope;
mod select;
mod sets;
mod subquery;

use self::catalog::Catalog;
use crate::expr::Expr;
use crate::plan::{Order, Over, Plan, Rank, Site};
use crate::problem::{Checked, problem};
use crate::syntax::ast::{self, Alias, Body};
pub use scalar::Scalars;
pub use scope::Scope;

/// Until their steps are in the plan, these kinds of value are columns with numbers from here on.
const AGGREGATES: usize = 1 << 24;
const OVERS: usize = 2 << 24;
const SUBQUERIES: usize = 3 << 24;
const GROUPINGS: usize = 4 << 24;
/// The same for the columns of the query around a subquery.
const OUTER: usize = 5 << 24;

const MOST_STEPS: usize = 50_000;
const LONGEST_CHAIN: usize = 400;

/// A query's plan. Its first columns are the query's own, and more may follow for the last two fields.
pub struct Bound {
    pub plan: Plan,
    pub width: usize,
    /// In which order a person should see the rows.
    pub order: Vec<Order>,
    /// Whether the rows do not come in that order, nor are limited by it.
    pub is_unsorted: bool,
    pub correlation: Correlation,
}

/// How a subquery's rows depend on the row around it.
#[derive(Default)]
pub struct Correlation {
    conditions: Vec<Expr>,
    /// For one row of aggregates, its first value where there are no rows to aggregate.
    when_empty: Option<Expr>,
}

impl Bound {
    /// Only the query's own columns.
    pub fn visible(&self) -> Plan {
        match self.plan.fields.len() == self.width {
            true => self.plan.clone(),
            false => self.plan.project(self.plan.named(self.plan.columns()[..self.width].to_vec())),
        }
    }
}

#[derive(Clone)]
pub struct Binder<'a> {
    catalog: &'a Catalog,
    /// What WITH has named, the innermost last.
    common: Vec<(String, Plan)>,
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, common: Vec::new() }
    }

    fn site(&self, at: usize) -> Site {
        Site { at, time_to_live: self.catalog.settings.time_to_live }
    }

    pub fn query(&self, query: &ast::Query, outer: Option<&Scope>) -> Checked<Bound> {
        let mut binder = self.clone();
        for (alias, query) in &query.with {
            let plan = renamed(&binder.query(query, None)?.visible(), &alias.columns, alias.name.at)?;
            binder.common.push((alias.name.text.clone(), plan));
        }
        let mut bound = match &query.body {
            Body::Select(select) => binder.select(select, &query.order, outer)?,
            Body::Nested(inner) if query.order.is_empty() => binder.query(inner, outer)?,
            body => {
                let plan = binder.body(body, query.at)?;
                let all = ast::Select {
                    at: query.at,
                    items: vec![ast::Item::Star { at: query.at, of: None }],
                    ..Default::default()
                };
                binder.select_from(Scope::of(&plan, None), plan, &all, &query.order, None)?
            }
        };
        binder.sort(&mut bound, query)?;
        if bound.plan.size > MOST_STEPS || bound.plan.depth > LONGEST_CHAIN {
            let what =
                format!("this query has over {MOST_STEPS} steps, or over {LONGEST_CHAIN} in a row, with its views");
            return Err(problem(query.at, what, "write a part of it to a table, in a job of its own"));
        }
        Ok(bound)
    }

    fn body(&self, body: &Body, at: usize) -> Checked<Plan> {
        match body {
            Body::Select(select) => Ok(self.select(select, &[], None)?.visible()),
            Body::Nested(query) => Ok(self.query(query, None)?.visible()),
            Body::Values(rows) => self.values(rows, at),
            Body::Set { at, operation, all, parts } => {
                let parts = parts.iter().map(|part| self.body(part, *at)).collect::<Checked<_>>()?;
                self.set_operation(*operation, *all, parts, *at)
            }
        }
    }

    fn sort(&self, bound: &mut Bound, query: &ast::Query) -> Checked<()> {
        let site = self.site(query.at);
        let time =
            bound.order.first().filter(|first| !first.descending).and_then(|first| bound.plan.time_of(&first.expr));
        match (query.limit, time.filter(|time| time.role.is_time() && !bound.plan.is_updating)) {
            (Some(_), _) if !bound.correlation.conditions.is_empty() => {
                let what = "LIMIT in a subquery that depends on the query around it";
                return Err(crate::problem::unsupported(query.at, what, "join with the rows that ROW_NUMBER picks"));
            }
            (Some(limit), _) => {
                let rank = Rank {
                    key: Vec::new(),
                    order: bound.order.clone(),
                    places: Some(query.offset..query.offset + limit),
                };
                bound.plan = bound.plan.rank(rank, &site);
            }
            _ if query.offset > 0 => return Err(problem(query.at, "OFFSET needs a LIMIT", "add one")),
            _ if query.order.is_empty() => {}
            (None, Some(time)) => {
                let order = bound.order[1..].to_vec();
                let over = Over { key: Vec::new(), time, order, reach: None, has_peers: false, calls: Vec::new() };
                bound.plan = bound.plan.over(over, &site)?;
                bound.order.clear();
            }
            (None, None) => bound.is_unsorted = true,
        }
        Ok(())
    }
}

/// A plan with these names for its columns, if any are given.
pub fn renamed(plan: &Plan, names: &[ast::Name], at: usize) -> Checked<Plan> {
    match names.len() {
        0 => Ok(plan.clone()),
        count if count == plan.fields.len() => {
            Ok(plan.project(names.iter().map(|name| name.text.clone()).zip(plan.columns()).collect()))
        }
        count => {
            Err(problem(at, format!("{count} names are given for {} columns", plan.fields.len()), "give one for each"))
        }
    }
}

fn alias_name(alias: Option<&Alias>) -> Option<&str> {
    alias.map(|alias| &*alias.name.text)
}
