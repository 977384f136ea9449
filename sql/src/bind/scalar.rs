//! Binds expressions. Aggregates, OVER calls and subqueries are set aside, and numbered columns stand for them.

use super::scope::{self, Scope};
use super::{AGGREGATES, Binder, Bound, GROUPINGS, OUTER, SUBQUERIES};
use crate::data::{MOST_DIGITS, Type, Value, calendar, decimal, spelling};
use crate::expr::{Expr, Kind};
use crate::functions::aggregates::{self, Aggregate};
use crate::functions::{self, cast};
use crate::problem::{At, Checked, problem, unsupported};
use crate::syntax::ast::{self, ExprKind};

const LARGEST_EXPRESSION: usize = 200_000;
/// About ten thousand years, so that sums of a few cannot overflow.
const LONGEST_INTERVAL: i64 = 1 << 58;

pub struct Scalars<'a> {
    pub(super) binder: &'a Binder<'a>,
    pub(super) scope: &'a Scope,
    pub(super) outer: Option<&'a Scope>,
    /// The clause at hand, and whether it may have aggregates, OVER calls and subqueries.
    pub(super) clause: Clause,
    pub(super) aggregates: Vec<Aggregate>,
    pub(super) groupings: Vec<Vec<Expr>>,
    pub(super) overs: Vec<super::pending::OverCall>,
    pub(super) subqueries: Vec<(usize, Bound)>,
    pub(super) named_windows: &'a [(ast::Name, ast::Over)],
    /// For `GROUP BY TUMBLE(…)`: the function, its arguments, and the columns of its start, end and time.
    pub(super) legacy_window: Option<(String, Vec<Expr>, Vec<Expr>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Clause {
    Plain,
    Where,
    Having,
    Select,
}

impl<'a> Scalars<'a> {
    pub fn new(binder: &'a Binder<'a>, scope: &'a Scope) -> Self {
        Self {
            binder,
            scope,
            outer: None,
            clause: Clause::Plain,
            aggregates: Vec::new(),
            groupings: Vec::new(),
            overs: Vec::new(),
            subqueries: Vec::new(),
            named_windows: &[],
            legacy_window: None,
        }
    }

    pub(super) fn all(&mut self, exprs: &[ast::Expr]) -> Checked<Vec<Expr>> {
        exprs.iter().map(|expr| self.bind(expr)).collect()
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr) -> Checked<Vec<Expr>> {
        match self.bind(expr)? {
            bound if matches!(bound.of, Type::Boolean | Type::Null) => Ok(bound.conjuncts()),
            bound => Err(problem(
                expr.at,
                format!("a condition is needed here, but this is {}", bound.of),
                "compare it with something",
            )),
        }
    }

    pub(super) fn apply(&self, name: &str, args: Vec<Expr>, at: usize) -> Checked<Expr> {
        functions::call(name, args, &self.binder.catalog.settings.zone).at(at)
    }

    pub fn bind(&mut self, expr: &ast::Expr) -> Checked<Expr> {
        let at = expr.at;
        let zone = &self.binder.catalog.settings.zone;
        let bound = match &expr.kind {
            ExprKind::Name(path) => self.name(path, at)?,
            ExprKind::Null => Expr::null(Type::Null),
            ExprKind::Bool(is_true) => Expr::constant(Value::Bool(*is_true), Type::Boolean),
            ExprKind::Number(digits) => number(digits, at)?,
            ExprKind::Text(text) => Expr::constant(Value::Text(text), Type::Text),
            ExprKind::Bytes(bytes) => Expr::constant(Value::Bytes(bytes), Type::Bytes),
            ExprKind::Typed(of, text) => Expr::constant(
                spelling::parse(text, of, zone).ok_or_else(|| spelling::misfit(text, of)).at(at)?,
                of.clone(),
            ),
            ExprKind::Interval(text, units) => interval(text, units, at)?,
            ExprKind::Cast { value, to, length, is_try } => {
                let value = cast::explicit(self.bind(value)?, to, zone).at(at)?;
                let value = length.iter().try_fold(value, |value, length| cast::with_length(value, *length)).at(at)?;
                if *is_try { Expr::new(Kind::Try, vec![value], to.clone()) } else { value }
            }
            ExprKind::Field(row, name) => scope::field(self.bind(row)?, name, at)?,
            ExprKind::Call(call) => self.call(call, at)?,
            ExprKind::Scalar(query) if self.clause > Clause::Plain => {
                let bound = self.binder.query(query, Some(self.scope))?;
                if bound.width != 1 {
                    return Err(problem(
                        at,
                        "a subquery that stands for a value must have one column",
                        "select only one",
                    ));
                }
                let column = Expr::column(SUBQUERIES + self.subqueries.len(), bound.plan.fields[0].of.clone());
                self.subqueries.push((at, bound));
                column
            }
            ExprKind::Scalar(_) => return Err(unsupported(at, "a subquery here", "put it in SELECT, WHERE or HAVING")),
            ExprKind::Exists(_) | ExprKind::In(..) => {
                let remedy = "put it in WHERE, joined to other conditions only by AND; or write a LEFT JOIN";
                return Err(unsupported(at, "IN or EXISTS with a subquery here", remedy));
            }
        };
        if bound.size > LARGEST_EXPRESSION {
            return Err(problem(
                at,
                format!("this expression has over {LARGEST_EXPRESSION} parts"),
                "join with a table of the values",
            ));
        }
        Ok(bound)
    }

    fn name(&self, path: &[String], at: usize) -> Checked<Expr> {
        if let Some(own) = self.scope.resolve(path, 0, at)? {
            return Ok(own);
        }
        match self.outer.map(|outer| outer.resolve(path, OUTER, at)).transpose()?.flatten() {
            Some(column) if self.clause == Clause::Where => Ok(column),
            Some(_) => Err(unsupported(at, "a column of the outer query here", "use it only in the subquery's WHERE")),
            None if matches!(path, [name] if name == "PI") => self.apply("PI", Vec::new(), at),
            None => Err(self.scope.unknown(path, at)),
        }
    }

    fn call(&mut self, call: &ast::Call, at: usize) -> Checked<Expr> {
        let name = &*call.name;
        let catalog = self.binder.catalog;
        if matches!(name, "RANK" | "DENSE_RANK" | "LEAD" | "NTILE" | "CUME_DIST" | "PERCENT_RANK") {
            return Err(unsupported(at, name, "use ROW_NUMBER, or LAG"));
        } else if let Some(over) = &call.over {
            return self.over(call, over, at);
        } else if matches!(name, "LAG" | "ROW_NUMBER") {
            return Err(problem(at, format!("{name} needs OVER"), "add OVER (PARTITION BY … ORDER BY …)"));
        } else if aggregates::names().any(|known| known == name) {
            return self.aggregate(call, at);
        } else if call.distinct || call.filter.is_some() {
            return Err(problem(at, format!("{name} is no aggregate function"), "remove DISTINCT and FILTER"));
        }
        match (name, name.split_once('_')) {
            ("CASE OF", _) => self.case_of(&call.args, at),
            ("GROUPING" | "GROUPING_ID", _) if self.clause >= Clause::Having => {
                let args = self.all(&call.args)?;
                self.groupings.push(args);
                Ok(Expr::column(GROUPINGS + self.groupings.len() - 1, Type::BIGINT))
            }
            (_, Some((window @ ("TUMBLE" | "HOP" | "SESSION"), part @ ("START" | "END" | "ROWTIME" | "PROCTIME")))) => {
                let args = self.all(&call.args)?;
                let is_same =
                    |known: &[Expr]| known.len() == args.len() && known.iter().zip(&args).all(|(a, b)| a.same(b));
                match &self.legacy_window {
                    Some((function, known, parts)) if function == window && is_same(known) => {
                        Ok(parts[["START", "END"].iter().position(|it| *it == part).unwrap_or(2)].clone())
                    }
                    _ => Err(problem(
                        at,
                        format!("{name} has no window to go with"),
                        format!("GROUP BY {window} with the same arguments"),
                    )),
                }
            }
            _ => {
                let args = self.all(&call.args)?;
                match catalog.function(name) {
                    Some(function) => functions::bind_custom(function, args, &catalog.settings.zone).at(at),
                    None => self.apply(name, args, at),
                }
            }
        }
    }

    fn case_of(&mut self, args: &[ast::Expr], at: usize) -> Checked<Expr> {
        let operand = self.bind(&args[0])?;
        let mut branches = Vec::new();
        for branch in args[1..].chunks(2) {
            if let [values, _] = branch {
                let tests = [vec![operand.clone()], self.all(values.args_of("ROW").unwrap_or_default())?].concat();
                branches.push(self.apply("IN", tests, values.at)?);
            }
            branches.push(self.bind(&branch[branch.len() - 1])?);
        }
        self.apply("CASE", branches, at)
    }

    pub(super) fn within<T>(&mut self, clause: Clause, bind: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let around = std::mem::replace(&mut self.clause, clause);
        let bound = bind(self);
        self.clause = around;
        bound
    }

    pub(super) fn aggregate_of(&mut self, call: &ast::Call, at: usize) -> Checked<Aggregate> {
        let args = self.all(&call.args)?;
        let filter = call.filter.as_ref().map(|filter| self.condition(filter)).transpose()?;
        let plain = Aggregate::bind(&call.name, &args, &self.binder.catalog.settings.zone).at(at)?;
        let filter = filter.filter(|all| !all.is_empty()).map(|all| Expr::new(Kind::And, all, Type::Boolean));
        Ok(Aggregate { distinct: call.distinct, filter, takes_nulls: plain.takes_nulls && !call.ignore_nulls, ..plain })
    }

    fn aggregate(&mut self, call: &ast::Call, at: usize) -> Checked<Expr> {
        if self.clause < Clause::Having {
            return Err(problem(
                at,
                format!("the aggregate {} cannot stand here", call.name),
                "put it in SELECT or HAVING, and not in another",
            ));
        }
        let aggregate = self.within(Clause::Plain, |scalars| scalars.aggregate_of(call, at))?;
        let is_same = |known: &Aggregate| {
            known.describe() == aggregate.describe() && known.exprs().zip(aggregate.exprs()).all(|(a, b)| a.same(b))
        };
        let index = self.aggregates.iter().position(is_same).unwrap_or(self.aggregates.len());
        let column = Expr::column(AGGREGATES + index, aggregate.of.clone());
        if index == self.aggregates.len() {
            self.aggregates.push(aggregate);
        }
        Ok(column)
    }
}

fn number(digits: &str, at: usize) -> Checked<Expr> {
    if let Ok(whole) = digits.parse::<i64>() {
        return Ok(Expr::constant(
            Value::Int(whole),
            if i32::try_from(whole).is_ok() { Type::INT } else { Type::BIGINT },
        ));
    } else if digits.contains(['e', 'E']) {
        return Ok(Expr::constant(Value::Float(digits.parse().unwrap_or(f64::NAN)), Type::DOUBLE));
    }
    let (whole, fraction) =
        digits.trim_start_matches('-').split_once('.').unwrap_or((digits.trim_start_matches('-'), ""));
    let precision = (whole.trim_start_matches('0').len().max(usize::from(fraction.len() < MOST_DIGITS.into()))
        + fraction.len())
    .max(1);
    if precision > MOST_DIGITS.into() {
        return Err(problem(at, "this number has more than 38 digits", "write it with an exponent, as a DOUBLE"));
    }
    let size = (precision as u8, fraction.len() as u8);
    Ok(Expr::constant(decimal::parse(digits, size).into(), Type::Decimal(size.0, size.1)))
}

fn interval(text: &str, [first, last]: &[String; 2], at: usize) -> Checked<Expr> {
    const ORDER: [&str; 6] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
    let (_, of) = functions::time::span(first).at(at)?;
    let place = |unit: &str| ORDER.iter().position(|known| *known == unit);
    let total = || {
        let units = if first == last { &[&**first] } else { ORDER.get(place(first)?..=place(last)?)? };
        let unsigned = text.trim().strip_prefix(['-', '+']).unwrap_or(text.trim());
        let (whole, fraction) = unsigned.split_once('.').filter(|_| last == "SECOND").unwrap_or((unsigned, "0"));
        let parts = Vec::from_iter(whole.split([' ', ':', '-']));
        let mut total = calendar::fraction(&mut fraction.as_bytes(), 9).filter(|_| parts.len() == units.len())?;
        for (part, unit) in parts.iter().zip(units) {
            let (size, _) = functions::time::span(unit).ok().filter(|(_, kind)| *kind == of)?;
            total = total.checked_add(size.checked_mul(part.parse::<u32>().ok()?.into())?)?;
        }
        (total < LONGEST_INTERVAL).then_some(if text.trim().starts_with('-') { -total } else { total })
    };
    let wrong = || {
        problem(
            at,
            format!("{text:?} is no interval in these units"),
            "write it like INTERVAL '90' MINUTE or INTERVAL '1 12:30' DAY TO MINUTE",
        )
    };
    Ok(Expr::constant(Value::Int(total().ok_or_else(wrong)?), of.clone()))
}
