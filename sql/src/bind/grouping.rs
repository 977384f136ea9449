//! GROUP BY.

use grete_operators::relation::JoinKind;

use super::pending::Pending;
use super::{AGGREGATES, GROUPINGS, OUTER, OVERS, Scalars, subquery};
use crate::data::{Type, Value};
use crate::expr::{Comparison, Expr, Kind};
use crate::functions::aggregates::{Aggregate, Function};
use crate::plan::{Node, Plan, Site};
use crate::problem::{Checked, problem, unsupported};
use crate::syntax::ast::{self, ExprKind};

const MOST_SETS: usize = 256;

/// All the keys, and by set which of them it has.
#[derive(Default)]
pub(super) struct Sets {
    keys: Vec<Expr>,
    sets: Vec<Vec<usize>>,
}

impl Sets {
    fn place(&mut self, key: Expr) -> usize {
        self.keys.iter().position(|known| known.same(&key)).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }

    fn add_to_all(&mut self, key: Expr) -> usize {
        let place = self.place(key);
        self.sets.iter_mut().for_each(|set| set.push(place));
        place
    }
}

impl Scalars<'_> {
    /// Binds the keys. A window among them is put under the plan.
    pub(super) fn grouping_sets(
        &mut self,
        plan: &mut Plan,
        elements: &[Vec<Vec<ast::Expr>>],
        at: usize,
    ) -> Checked<Sets> {
        let mut all = Sets { keys: Vec::new(), sets: vec![Vec::new()] };
        let mut window = None;
        for element in elements {
            let mut sets = Vec::new();
            for set in element {
                let mut places = Vec::new();
                for key in set {
                    match &key.kind {
                        ExprKind::Call(call)
                            if matches!(&*call.name, "TUMBLE" | "HOP" | "SESSION")
                                && window.is_none()
                                && element.len() == 1 =>
                        {
                            window = Some((call.name.clone(), self.all(&call.args)?, key.at));
                        }
                        ExprKind::Number(_) => {
                            return Err(unsupported(key.at, "GROUP BY a column's number", "repeat its expression"));
                        }
                        _ => places.push(all.place(self.bind(key)?)),
                    }
                }
                sets.extend(all.sets.iter().map(|earlier| [earlier.clone(), places.clone()].concat()));
            }
            if sets.len() > MOST_SETS {
                return Err(problem(
                    at,
                    format!("this GROUP BY has over {MOST_SETS} grouping sets"),
                    "list the ones that you need",
                ));
            }
            all.sets = sets;
        }
        if let Some((function, args, at)) = window {
            let key = if function == "SESSION" { all.keys.clone() } else { Vec::new() };
            *plan = self.binder.windows(plan, &function, &args, key, at)?;
            let parts = plan.columns().split_off(plan.fields.len() - 3);
            parts.iter().for_each(|part| _ = all.add_to_all(part.clone()));
            self.legacy_window = Some((function, args, parts));
        }
        Ok(all)
    }

    /// The first selected value where there are no rows to aggregate.
    pub(super) fn without_rows(&self, pending: &Pending, at: usize) -> Checked<Expr> {
        let value = pending.columns[0].1.rewrite(&mut |part| {
            let call = self.aggregates.get(part.as_column()?.checked_sub(AGGREGATES)?)?;
            Some(if call.function == Function::Count { Expr::bigint(0) } else { Expr::null(call.of.clone()) })
        });
        if !pending.having.is_empty() || !value.reads_only(&|_| false) {
            return Err(unsupported(at, "this subquery on the outer row", "select one aggregate, without HAVING"));
        }
        Ok(value)
    }

    /// Puts the grouping under the plan, and has all that is pending read its columns.
    pub(super) fn group(
        &mut self,
        input: &Plan,
        mut sets: Sets,
        pending: &mut Pending,
        correlated: &mut [Expr],
        site: &Site,
    ) -> Checked<Plan> {
        for condition in correlated {
            let (inner, outer) = subquery::equality(condition, site.at)?;
            let key = Expr::column(sets.add_to_all(inner.clone()), inner.of);
            *condition = Expr::compare(Comparison::Equal, key, outer);
        }
        let plan = if sets.keys.is_empty() && sets.sets.len() == 1 && self.binder.catalog.is_batch(input) {
            self.totals(input, site)?
        } else if sets.sets.len() == 1 {
            input.group(sets.keys.clone(), self.aggregates.clone(), site)?
        } else {
            self.group_in_sets(input, &sets, site)?
        };
        let first_result = plan.fields.len() - self.aggregates.len();
        let groupings =
            self.groupings.iter().map(|args| grouping(args, &sets, site.at)).collect::<Checked<Vec<_>>>()?;
        let regroup = |expr: &mut Expr, at: usize, own: usize| {
            let mut stray = None;
            *expr = expr.rewrite(&mut |part| {
                let unshifted = || part.moved(|index| if own == 0 { index } else { index.wrapping_sub(own) });
                if let Some(key) = sets
                    .keys
                    .iter()
                    .position(|key| key.size == part.size && !part.is_constant() && key.same(&unshifted()))
                {
                    return Some(Expr::column(own + key, part.of.clone()));
                }
                match part.as_column()?.checked_sub(own)? {
                    index @ ..AGGREGATES => stray = Some(index),
                    index @ ..OVERS => return Some(plan.column(first_result + index - AGGREGATES)),
                    index @ GROUPINGS..OUTER => return Some(groupings[index - GROUPINGS].clone()),
                    _ => {}
                }
                None
            });
            stray.map_or(Ok(()), |index| {
                let what = format!("{} is neither grouped nor aggregated", input.fields[index].name);
                Err(problem(at, what, "add it to GROUP BY, or put it in an aggregate such as MAX"))
            })
        };
        let places = pending.places.clone().into_iter().chain(std::iter::repeat(site.at));
        pending.exprs().zip(places).try_for_each(|(expr, at)| regroup(expr, at, 0))?;
        self.overs.iter_mut().try_for_each(|over| over.change_exprs(|expr, at| regroup(expr, at, 0)))?;
        for (at, bound) in &mut self.subqueries {
            bound.correlation.conditions.iter_mut().try_for_each(|condition| regroup(condition, *at, OUTER))?;
        }
        Ok(plan)
    }

    /// Aggregates without keys, as one row even if there is no input.
    fn totals(&self, input: &Plan, site: &Site) -> Checked<Plan> {
        let totals = input.group(Vec::new(), self.aggregates.clone(), site)?;
        let joined = self.join([Node::values(vec![Vec::new()], site), totals], JoinKind::Left, &[], site.at)?;
        let first = joined.fields.len() - self.aggregates.len();
        let result = |(at, call): (usize, &Aggregate)| match call.function {
            Function::Count => {
                Expr::new(Kind::Coalesce, vec![joined.column(first + at), Expr::bigint(0)], Type::BIGINT)
            }
            _ => joined.column(first + at),
        };
        Ok(joined.project(joined.named(self.aggregates.iter().enumerate().map(result).collect())))
    }

    /// Each row goes in once for each set, with the keys that the set lacks as nulls, and the set's number last.
    fn group_in_sets(&self, input: &Plan, Sets { keys, sets }: &Sets, site: &Site) -> Checked<Plan> {
        let copy = |(number, set): (usize, &Vec<usize>)| {
            let keys = keys
                .iter()
                .enumerate()
                .map(|(at, key)| if set.contains(&at) { key.clone() } else { Expr::null(key.of.clone()) });
            input.project(
                input.named(input.columns().into_iter().chain(keys).chain([Expr::bigint(number as i64)]).collect()),
            )
        };
        let copies = Node::union(sets.iter().enumerate().map(copy).collect(), site);
        copies.group(copies.columns().split_off(input.fields.len()), self.aggregates.clone(), site)
    }
}

/// `GROUPING`, which has a bit for each argument that the row's set lacks.
fn grouping(args: &[Expr], Sets { keys, sets }: &Sets, at: usize) -> Checked<Expr> {
    let place = |arg: &Expr| keys.iter().position(|key| key.same(arg)).filter(|_| args.len() < 64);
    let places = args.iter().map(place).collect::<Option<Vec<_>>>();
    let places =
        places.ok_or_else(|| problem(at, "GROUPING takes only what is grouped", "add its arguments to GROUP BY"))?;
    let bits = Vec::from_iter(
        sets.iter().map(|set| places.iter().fold(0, |bits, at| bits << 1 | i64::from(!set.contains(at)))),
    );
    let number = if sets.len() == 1 { Expr::bigint(0) } else { Expr::column(keys.len(), Type::BIGINT) };
    Ok(Expr::strict(&format!("GROUPING {bits:?}"), vec![number], Type::BIGINT, move |a, _| {
        Ok(Value::Int(bits[a[0].int() as usize]))
    }))
}
