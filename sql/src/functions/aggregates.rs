//! The aggregate functions. Each keeps a few values, its cells, to which a value can be added with a weight.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use grete_core::{Error, Result};
use jiff::tz::TimeZone;

use crate::data::{MOST_DIGITS, Type, Value, concat, decimal, list};
use crate::expr::Expr;
use crate::functions::cast;

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    /// Its cell is the count.
    Count,
    /// The count and the sum, as for the next.
    Sum,
    Average,
    /// The count, the sum, and the sum of squares.
    Spread {
        is_sample: bool,
        is_root: bool,
    },
    /// The result so far, as for the next three.
    Min,
    Max,
    First,
    Last,
    /// A list in which each value is followed by its weight.
    Listed(Listed),
    /// The last so many values, and one more.
    Lag(usize),
}

/// What is made of a list of all the values.
#[derive(Clone, Debug, PartialEq)]
pub enum Listed {
    Text(String),
    Array,
    Multiset,
    First,
    Last,
    /// A scalar subquery's one value.
    Only,
}

/// A call of an aggregate function.
#[derive(Clone)]
pub struct Aggregate {
    pub function: Function,
    pub arg: Expr,
    /// For LAG, its default.
    pub default: Option<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub takes_nulls: bool,
    pub of: Type,
}

const NAMES: [&str; 18] = [
    "COUNT",
    "SUM",
    "AVG",
    "MIN",
    "MAX",
    "FIRST_VALUE",
    "LAST_VALUE",
    "VARIANCE",
    "VAR_SAMP",
    "VAR_POP",
    "STDDEV",
    "STDDEV_SAMP",
    "STDDEV_POP",
    "LISTAGG",
    "ARRAY_AGG",
    "COLLECT",
    "LAG",
    "ROW_NUMBER",
];

pub fn names() -> impl Iterator<Item = &'static str> {
    NAMES.into_iter()
}

impl Aggregate {
    pub fn plain(function: Function, arg: Expr, of: Type) -> Self {
        let takes_nulls = matches!(function, Function::Lag(_) | Function::Listed(Listed::Array | Listed::Only));
        Self { function, arg, default: None, distinct: false, filter: None, takes_nulls, of }
    }

    pub fn count_rows() -> Self {
        Self::plain(Function::Count, Expr::bigint(1), Type::BIGINT)
    }

    pub fn bind(name: &str, args: &[Expr], zone: &TimeZone) -> Result<Self> {
        let misuse = |wanted: &str| {
            let types = Vec::from_iter(args.iter().map(|arg| arg.of.to_string())).join(", ");
            Error::config(format!("{name} cannot take ({types})")).remedy(format!("give it {wanted}"))
        };
        let literal =
            |at: usize| args.get(at).map(|arg| arg.value().ok_or_else(|| misuse("a literal second"))).transpose();
        let most = match name {
            "COUNT" | "ROW_NUMBER" if args.is_empty() => return Ok(Self::count_rows()),
            "ROW_NUMBER" => return Err(misuse("nothing")),
            "LAG" => 3,
            "LISTAGG" => 2,
            _ => 1,
        };
        let Some(arg) = args.first().filter(|_| args.len() <= most) else { return Err(misuse("one value")) };
        let given = arg.of.clone();
        let numeric = |least_scale: u8| match given {
            Type::Decimal(_, scale) => Ok(Type::Decimal(MOST_DIGITS, scale.max(least_scale))),
            _ if given.is_number() => Ok(given.clone()),
            _ => Err(misuse("a number")),
        };
        let (function, of) = match name {
            "COUNT" => (Function::Count, Type::BIGINT),
            "SUM" => (Function::Sum, numeric(0)?),
            "AVG" => (Function::Average, numeric(6)?),
            "MIN" => (Function::Min, given),
            "MAX" => (Function::Max, given),
            "FIRST_VALUE" => (Function::First, given),
            "LAST_VALUE" => (Function::Last, given),
            "LISTAGG" if given != Type::Text => return Err(misuse("text")),
            "LISTAGG" => (Function::Listed(Listed::Text(literal(1)?.map_or(",", Value::text).into())), given),
            "ARRAY_AGG" => (Function::Listed(Listed::Array), Type::array(given)),
            "COLLECT" => (Function::Listed(Listed::Multiset), Type::Multiset(given.into())),
            "LAG" => {
                let back =
                    usize::try_from(literal(1)?.map_or(1, Value::int)).map_err(|_| misuse("an offset of 0 or more"))?;
                let default = args.get(2).map(|default| cast::cast(default.clone(), &given, zone)).transpose()?;
                return Ok(Self { default, ..Self::plain(Function::Lag(back), arg.clone(), given) });
            }
            _ => {
                (Function::Spread { is_sample: !name.ends_with("POP"), is_root: name.starts_with("STD") }, numeric(6)?)
            }
        };
        Ok(Self::plain(function, arg.clone(), of))
    }

    /// The same for input from which rows are taken back.
    pub fn retracting(mut self) -> Self {
        self.function = match self.function {
            Function::First => Function::Listed(Listed::First),
            Function::Last => Function::Listed(Listed::Last),
            other => other,
        };
        self
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        [&self.arg].into_iter().chain(&self.default).chain(&self.filter)
    }

    /// Says what it computes, but for its expressions. Stores are named by this, so it must not change.
    pub fn describe(&self) -> String {
        format!("{:?} {} {} {} {}", self.function, self.distinct, self.takes_nulls, self.filter.is_some(), self.of)
    }

    /// Whether its cells alone can be merged with others, in any order.
    pub fn ignores_order(&self) -> bool {
        use Function::{Average, Count, Max, Min, Spread, Sum};
        !self.distinct && matches!(self.function, Count | Sum | Average | Spread { .. } | Min | Max)
    }

    pub fn width(&self) -> usize {
        match self.function {
            Function::Sum | Function::Average => 2,
            Function::Spread { .. } => 3,
            _ => 1,
        }
    }

    /// The value that a row adds, if it adds one.
    #[inline(always)]
    pub fn value_in<'a: 'r, 'r>(
        &'a self,
        row: &'r [Value<'a>],
        env: crate::expr::Env<'a>,
        spare: &'r mut Value<'a>,
    ) -> Result<Option<&'r Value<'a>>> {
        if !crate::expr::holds(self.filter.as_slice(), row, env)? {
            return Ok(None);
        }
        Ok(Some(self.arg.lend(row, env, spare)?).filter(|value| self.takes_nulls || !value.is_null()))
    }

    /// Counts and integers are so common that they are added in place.
    #[inline(always)]
    pub fn add<'a>(&self, cells: &mut [Value<'a>], value: &Value<'a>, weight: i64, arena: &'a Bump) -> Result<()> {
        match (&self.function, &mut *cells, value) {
            (Function::Count, [count], _) => *count = Value::Int(count.int().wrapping_add(weight)),
            (Function::Min, [Value::Int(least)], Value::Int(number)) => *least = *number.min(least),
            (Function::Max, [Value::Int(greatest)], Value::Int(number)) => *greatest = *number.max(greatest),
            (Function::Sum | Function::Average, [Value::Int(count), Value::Int(sum)], Value::Int(number)) => {
                *count = count.wrapping_add(weight);
                *sum = sum.wrapping_add(number.wrapping_mul(weight));
            }
            _ => self.add_by_merging(cells, *value, weight, arena)?,
        }
        Ok(())
    }

    fn add_by_merging<'a>(
        &self,
        cells: &mut [Value<'a>],
        value: Value<'a>,
        weight: i64,
        arena: &'a Bump,
    ) -> Result<()> {
        let count = Value::Int(weight);
        match self.function {
            Function::Sum | Function::Average => self.merge(cells, &[count, times(value, weight)?], arena),
            Function::Spread { .. } => {
                let number = value.float();
                let sums = [number, number * number].map(|it| Value::Float(it * weight as f64));
                self.merge(cells, &[count, sums[0], sums[1]], arena)
            }
            Function::Listed(_) => self.merge(cells, &[list(arena, [value, count])], arena),
            Function::Lag(back) => {
                let earlier = cells[0].list();
                cells[0] = list(arena, earlier[earlier.len().saturating_sub(back)..].iter().copied().chain([value]));
                Ok(())
            }
            _ => self.merge(cells, &[value], arena),
        }
    }

    /// Adds later cells to earlier ones.
    #[inline]
    pub fn merge<'a>(&self, cells: &mut [Value<'a>], later: &[Value<'a>], arena: &'a Bump) -> Result<()> {
        match &self.function {
            _ if later[0].is_null() => {}
            Function::Count | Function::Sum | Function::Average | Function::Spread { .. } => {
                for (cell, later) in cells.iter_mut().zip(later) {
                    *cell = plus(*cell, *later)?;
                }
            }
            Function::Listed(listed) => {
                cells[0] = merge_lists(cells[0].list(), later[0].list(), *listed == Listed::Multiset, arena)
            }
            _ if cells[0].is_null() => cells[0] = later[0],
            Function::Min if later[0].compare(cells[0]).is_lt() => cells[0] = later[0],
            Function::Max if later[0].compare(cells[0]).is_gt() => cells[0] = later[0],
            Function::Last => cells[0] = later[0],
            _ => {}
        }
        Ok(())
    }

    /// Its result.
    pub fn finish<'a>(&self, cells: &[Value<'a>], arena: &'a Bump) -> Result<Value<'a>> {
        let count = cells[0].int();
        match &self.function {
            Function::Count => Ok(Value::Int(count)),
            Function::Sum | Function::Average | Function::Spread { .. } if count <= 0 => Ok(Value::Null),
            Function::Sum => cast::to_number(cells[1], &self.of),
            Function::Average => match cells[1] {
                Value::Float(sum) => cast::to_number(Value::Float(sum / count as f64), &self.of),
                Value::Decimal(digits, scale) => {
                    Ok(decimal::divide((digits, scale), (count.into(), 0), self.of.digits().unwrap_or_default()))
                }
                sum => Ok(Value::Int(sum.int() / count)),
            },
            Function::Spread { is_sample, .. } if *is_sample && count == 1 => Ok(Value::Null),
            Function::Spread { is_sample, is_root } => {
                // For integers, Flink drops the fraction after each division.
                let step = |number: f64| if matches!(self.of, Type::Int(_)) { number.trunc() } else { number };
                let squares = cells[2].float() - step(cells[1].float() * cells[1].float() / count as f64);
                let variance = step(squares.max(0.0) / (count - i64::from(*is_sample)) as f64);
                cast::to_number(Value::Float(if *is_root { variance.sqrt() } else { variance }), &self.of)
            }
            Function::Listed(listed) => finish_list(listed, cells[0].list(), arena),
            Function::Lag(back) => Ok(cells[0].list().iter().rev().nth(*back).copied().into()),
            _ => Ok(cells[0]),
        }
    }

    /// What stands for its result, if it is a LAG that reaches before the first row.
    pub fn default_for(&self, cells: &[Value<'_>]) -> Option<&Expr> {
        self.default.as_ref().filter(|_| matches!(self.function, Function::Lag(back) if cells[0].list().len() <= back))
    }
}

fn overflow() -> Error {
    Error::permanent("a sum has more than 38 digits")
}

#[inline]
fn times(value: Value<'_>, weight: i64) -> Result<Value<'static>> {
    Ok(match value {
        Value::Float(number) => Value::Float(number * weight as f64),
        Value::Decimal(digits, scale) => Value::Decimal(digits.checked_mul(weight.into()).ok_or_else(overflow)?, scale),
        number => Value::Int(number.int().wrapping_mul(weight)),
    })
}

#[inline]
fn plus(a: Value<'_>, b: Value<'_>) -> Result<Value<'static>> {
    Ok(match b {
        Value::Float(b) => Value::Float(a.float() + b),
        Value::Decimal(digits, scale) => Value::Decimal(a.decimal().0.checked_add(digits).ok_or_else(overflow)?, scale),
        _ => Value::Int(a.int().wrapping_add(b.int())),
    })
}

fn merge_lists<'a>(earlier: &[Value<'a>], later: &[Value<'a>], joins_equals: bool, arena: &'a Bump) -> Value<'a> {
    let mut all = ArenaVec::from_iter_in(earlier.iter().copied(), arena);
    for pair in later.chunks(2) {
        let mut weight = pair[1].int();
        if weight < 0 || joins_equals {
            for known in all.chunks_mut(2).filter(|known| known[0].compare(pair[0]).is_eq()) {
                let taken = if joins_equals { weight } else { weight.max(-known[1].int().max(0)) };
                known[1] = Value::Int(known[1].int() + taken);
                weight -= taken;
            }
        }
        all.extend([pair[0], Value::Int(weight)]);
    }
    list(arena, all.chunks(2).filter(|pair| pair[1].int() != 0).flatten().copied())
}

fn finish_list<'a>(listed: &Listed, pairs: &[Value<'a>], arena: &'a Bump) -> Result<Value<'a>> {
    let pairs = pairs.chunks(2).filter(|pair| pair[1].int() > 0);
    let mut values = pairs.clone().flat_map(|pair| std::iter::repeat_n(pair[0], pair[1].int() as usize)).peekable();
    Ok(match listed {
        Listed::Multiset => list(arena, pairs.flatten().copied()),
        _ if values.peek().is_none() => Value::Null,
        Listed::Text(separator) => concat(arena, values.flat_map(|value| [&**separator, value.text()]).skip(1)),
        Listed::Array => list(arena, values),
        Listed::First => values.next().into(),
        Listed::Last => values.next_back().into(),
        Listed::Only if values.clone().nth(1).is_some() => {
            return Err(Error::permanent("a subquery that stands for a value has more than one row"));
        }
        Listed::Only => values.next().into(),
    })
}
