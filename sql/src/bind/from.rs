//! What a query reads: tables, subqueries, window functions and joins.

use std::time::Duration;

use grete_operators::relation::{JoinKind, Shape, Windowing};

use super::scope::Entry;
use super::{Binder, Scalars, Scope, alias_name, renamed};
use crate::data::Type;
use crate::data::calendar::MILLI;
use crate::expr::Expr;
use crate::options::duration;
use crate::plan::join::Join;
use crate::plan::{Node, Plan, Role, Time};
use crate::problem::{At, Checked, problem, unsupported};
use crate::syntax::ast::{self, From, On, Property, Source};

/// The most windows that one row may be in.
const MOST_OVERLAP: i64 = 100_000;

/// A name by which a STATE_TTL hint can mean a table.
fn hinted_name(from: &From) -> Option<&str> {
    match &from.source {
        Source::Table { table, .. } if from.alias.is_none() => Some(&table.name.text),
        _ => alias_name(from.alias.as_ref()),
    }
}

pub(super) fn check_hints(from: Option<&From>, hints: &[Property], is_grouped: bool) -> Checked<()> {
    fn has(from: &From, name: &str) -> bool {
        hinted_name(from) == Some(name)
            || matches!(&from.source, Source::Join { sides, .. } if sides.iter().any(|side| has(side, name)))
    }
    let applies = |from: &&From| is_grouped || matches!(from.source, Source::Join { .. });
    match hints.iter().find(|hint| !from.filter(applies).is_some_and(|from| has(from, &hint.key))) {
        Some(hint) => Err(problem(
            hint.at,
            format!("this query neither joins nor groups {}", hint.key),
            "name a table in FROM, by its alias if it has one",
        )),
        None => Ok(()),
    }
}

impl Binder<'_> {
    /// For how long the state of a table's rows is kept.
    pub(super) fn life(&self, from: Option<&From>, hints: &[Property]) -> Checked<Option<Duration>> {
        match hints.iter().rfind(|hint| Some(&*hint.key) == from.and_then(hinted_name)) {
            Some(hint) => Ok(Some(duration(&hint.value).at(hint.at)?).filter(|life| !life.is_zero())),
            None => Ok(self.catalog.settings.time_to_live),
        }
    }

    pub(super) fn from(&self, from: &From, hints: &[Property]) -> Checked<(Plan, Scope)> {
        let plan = match &from.source {
            Source::Join { kind, sides, on } => {
                let (plan, scope) = self.join(*kind, sides, on, hints, from.at)?;
                if from.alias.is_none() {
                    return Ok((plan, scope));
                }
                plan
            }
            Source::Table { as_of: Some(time), .. } => {
                return Err(problem(
                    time.at,
                    "FOR SYSTEM_TIME AS OF belongs on the right side of a join",
                    "move the table there",
                ));
            }
            Source::Table { table, options, .. } => self.table(table, options)?,
            Source::Query(query) => self.query(query, None)?.visible(),
            Source::Windows { function, input, partition, time, spans } => {
                let (input, scope) = self.from(input, &[])?;
                let mut scalars = Scalars::new(self, &scope);
                let time = ast::Expr { at: time.at, kind: ast::ExprKind::Name(vec![time.text.clone()]) };
                let args = [vec![scalars.bind(&time)?], scalars.all(spans)?].concat();
                self.windows(&input, function, &args, scalars.all(partition)?, from.at)?
            }
            Source::Unnest(list) => {
                let nothing = Node::values(vec![Vec::new()], &self.site(from.at));
                return self.unnest(&nothing, Scope::default(), list, from, false);
            }
        };
        aliased(&plan, from)
    }

    fn table(&self, table: &ast::TableName, options: &[Property]) -> Checked<Plan> {
        match self.common.iter().rfind(|(name, _)| *name == table.name.text && !table.is_url && options.is_empty()) {
            Some((_, plan)) => Ok(plan.clone()),
            None => self.catalog.read(table, options),
        }
    }

    /// Adds windows to rows. The arguments are the time, and then the intervals.
    pub(super) fn windows(
        &self,
        input: &Plan,
        function: &str,
        args: &[Expr],
        key: Vec<Expr>,
        at: usize,
    ) -> Checked<Plan> {
        let time = args.first().and_then(|time| input.time_of(time)).filter(|time| time.role.is_time()).ok_or_else(|| {
            let remedy = "name a column that its CREATE TABLE gives a WATERMARK or makes PROCTIME(); a join, a GROUP BY or a computation ends that";
            problem(at, format!("{function} is not given a time attribute"), remedy)
        })?;
        let millis = |span: &Expr| {
            span.value().filter(|it| span.of == Type::Interval && it.int() % MILLI == 0).map(|it| it.int() / MILLI)
        };
        let spans = args[1..].iter().map(millis).collect::<Option<Vec<_>>>().unwrap_or_default();
        let zone = matches!(args[0].of, Type::Instant(_)).then(|| self.catalog.settings.zone.clone());
        let (shape, step, size, offset) = match (function, &spans[..]) {
            ("SESSION", &[gap @ (1..)]) => return input.sessions(key, time, gap, zone, &self.site(at)),
            ("TUMBLE", &[size @ (1..), ref offset @ ..]) => (Shape::Hopping, size, size, offset),
            ("HOP", &[step @ (1..), size @ (1..), ref offset @ ..]) => (Shape::Hopping, step, size, offset),
            ("CUMULATE", &[step @ (1..), size @ (1..), ref offset @ ..]) if size % step == 0 => {
                (Shape::Cumulating, step, size, offset)
            }
            _ => {
                let remedy = "give positive intervals of days to milliseconds, like INTERVAL '5' MINUTE; CUMULATE's size must be a multiple of its step";
                return Err(problem(at, format!("these are not the intervals that {function} needs"), remedy));
            }
        };
        if size / step > MOST_OVERLAP {
            return Err(problem(at, format!("each row would be in over {MOST_OVERLAP} windows"), "take longer steps"));
        } else if !key.is_empty() || offset.len() > 1 {
            return Err(problem(at, format!("{function} takes no such argument"), "only SESSION has PARTITION BY"));
        }
        input.windows(
            &time,
            Windowing { shape, size, step, offset: offset.first().copied().unwrap_or(0), zone },
            &self.site(at),
        )
    }

    fn unnest(
        &self,
        left: &Plan,
        mut scope: Scope,
        list: &ast::Expr,
        from: &From,
        is_outer: bool,
    ) -> Checked<(Plan, Scope)> {
        let bound = Scalars::new(self, &scope).bind(list)?;
        let mut columns = match &bound.of {
            Type::Array(element) | Type::Multiset(element) => match &**element {
                Type::Row(fields) => fields.to_vec(),
                element => vec![(alias_name(from.alias.as_ref()).unwrap_or("EXPR$0").into(), element.clone())],
            },
            Type::Map(key, value) => vec![("KEY".into(), (**key).clone()), ("VALUE".into(), (**value).clone())],
            other => {
                return Err(problem(
                    list.at,
                    format!("UNNEST cannot take {other}"),
                    "give it an array, a map or a multiset",
                ));
            }
        };
        let names = from.alias.as_ref().map(|alias| &alias.columns[..]).unwrap_or_default();
        if !names.is_empty() && names.len() != columns.len() {
            return Err(problem(
                from.at,
                format!("this UNNEST gives {} columns", columns.len()),
                "give a name for each",
            ));
        }
        columns.iter_mut().zip(names).for_each(|((name, _), given)| name.clone_from(&given.text));
        scope.0.extend(Scope::of_columns(columns.iter().cloned(), alias_name(from.alias.as_ref())).0);
        Ok((left.unnest(bound, columns, is_outer, &self.site(from.at)), scope))
    }

    fn join(
        &self,
        kind: JoinKind,
        sides: &[From; 2],
        on: &On,
        hints: &[Property],
        at: usize,
    ) -> Checked<(Plan, Scope)> {
        let (left, left_scope) = self.from(&sides[0], hints)?;
        let mut as_of = None;
        let (right, right_scope) = match &sides[1].source {
            Source::Unnest(list) => {
                let (plan, scope) = self.unnest(&left, left_scope, list, &sides[1], kind == JoinKind::Left)?;
                let conditions = if let On::Condition(condition) = on {
                    Scalars::new(self, &scope).condition(condition)?
                } else {
                    Vec::new()
                };
                let is_plain = kind == JoinKind::Inner || kind == JoinKind::Left && conditions.is_empty();
                if !is_plain || matches!(on, On::Using(_) | On::Natural) {
                    return Err(unsupported(
                        at,
                        "this kind of join with UNNEST",
                        "use CROSS JOIN, or LEFT JOIN … ON TRUE",
                    ));
                }
                return Ok((plan.filter(conditions)?, scope));
            }
            Source::Table { table, options, as_of: Some(time) } => {
                let bound = Scalars::new(self, &left_scope).bind(time)?;
                let now = bound.calls("PROCTIME").then_some(Time { column: 0, role: Role::Processing });
                let wrong = || {
                    problem(
                        time.at,
                        "this is no time attribute",
                        "name a column with a WATERMARK, or one that is PROCTIME()",
                    )
                };
                as_of = Some(left.time_of(&bound).filter(|time| time.role.is_time()).or(now).ok_or_else(wrong)?);
                aliased(&self.table(table, options)?, &sides[1])?
            }
            _ => self.from(&sides[1], hints)?,
        };
        let mut scope = Scope([left_scope.0.clone(), right_scope.0.clone()].concat());
        let shared = shared_columns(on, [&left_scope, &right_scope], at)?;
        let mut scalars = Scalars::new(self, &scope);
        let conditions = match on {
            On::Condition(condition) => scalars.condition(condition)?,
            _ => shared.iter().map(|(_, pair)| scalars.apply("=", pair.to_vec(), at)).collect::<Checked<_>>()?,
        };
        let merge = |(name, pair): &(String, [Expr; 2])| match kind {
            JoinKind::Full => Ok((name.clone(), scalars.apply("COALESCE", pair.to_vec(), at)?)),
            _ => Ok((name.clone(), pair[usize::from(kind == JoinKind::Right)].clone())),
        };
        let merged = shared.iter().map(merge).collect::<Checked<Vec<_>>>()?;
        let lives = [self.life(Some(&sides[0]), hints)?, self.life(Some(&sides[1]), hints)?];
        let plan = Node::join([left, right], Join { kind, conditions, as_of, lives }, &self.site(at))?;
        if merged.is_empty() {
            return Ok((plan, scope));
        }
        shared
            .iter()
            .flat_map(|(_, pair)| pair)
            .filter_map(Expr::as_column)
            .for_each(|index| scope.0[index].is_hidden = true);
        let entries = merged.iter().map(|(name, expr)| Entry {
            table: None,
            name: name.clone(),
            of: expr.of.clone(),
            is_hidden: false,
        });
        scope.0.splice(0..0, entries);
        Ok((plan.project([merged, plan.named(plan.columns())].concat()), scope))
    }
}

fn aliased(plan: &Plan, from: &From) -> Checked<(Plan, Scope)> {
    let plan = renamed(plan, from.alias.as_ref().map(|alias| &alias.columns[..]).unwrap_or_default(), from.at)?;
    let scope = Scope::of(&plan, hinted_name(from));
    Ok((plan, scope))
}

/// The names that USING or NATURAL joins by, each with its left and right column.
fn shared_columns(on: &On, [left, right]: [&Scope; 2], at: usize) -> Checked<Vec<(String, [Expr; 2])>> {
    let names = match on {
        On::Using(names) => Vec::from_iter(names.iter().map(|name| name.text.clone())),
        On::Natural => {
            let is_shared = |entry: &&Entry| !entry.is_hidden && right.0.iter().any(|other| other.name == entry.name);
            left.0.iter().filter(is_shared).map(|entry| entry.name.clone()).collect()
        }
        _ => Vec::new(),
    };
    let find = |scope: &Scope, name: &String, base| {
        let path = std::slice::from_ref(name);
        scope.resolve(path, base, at)?.ok_or_else(|| scope.unknown(path, at))
    };
    names.iter().map(|name| Ok((name.clone(), [find(left, name, 0)?, find(right, name, left.0.len())?]))).collect()
}
