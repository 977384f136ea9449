//! Expressions whose names and types are resolved, and their evaluation.

use std::cmp::Ordering;
use std::fmt::Write;
use std::rc::Rc;

use bumpalo::Bump;
use grete_core::Result;

use crate::data::{Type, Value, row};

/// What an evaluation has beside its row.
#[derive(Clone, Copy)]
pub struct Env<'a> {
    /// Holds what the results borrow.
    pub arena: &'a Bump,
    /// The wall clock, in epoch milliseconds.
    pub now: i64,
}

pub type Body = Rc<dyn for<'a> Fn(&[Value<'a>], Env<'a>) -> Result<Value<'a>>>;

#[derive(Clone)]
pub struct Expr {
    pub kind: Kind,
    pub args: Rc<[Expr]>,
    pub of: Type,
    /// How many expressions it is made of.
    pub size: usize,
    /// Whether it may give another value for the same row.
    pub is_volatile: bool,
}

#[derive(Clone)]
pub enum Kind {
    Column(usize),
    Constant(Constant),
    Field(usize),
    And,
    Or,
    /// Each condition and its result, then the result for all else.
    Case,
    Coalesce,
    /// Null where its argument fails.
    Try,
    Compare(Comparison),
    /// A strict one gives null if any argument is null. Its name and arguments decide its result.
    Call {
        name: Rc<str>,
        is_strict: bool,
        body: Body,
    },
}

#[derive(Clone, Debug)]
pub enum Constant {
    Plain(Value<'static>),
    Text(Rc<str>),
    Encoded(Rc<[u8]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    /// Equal, or both null.
    Same,
}

impl Comparison {
    pub const SYMBOLS: [(&str, Self); 7] = [
        ("=", Self::Equal),
        ("<>", Self::Unequal),
        ("<", Self::Less),
        ("<=", Self::AtMost),
        (">", Self::Greater),
        (">=", Self::AtLeast),
        ("IS NOT DISTINCT FROM", Self::Same),
    ];

    #[inline]
    fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal | Self::Same => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }

    /// The same with its sides swapped.
    pub fn flipped(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            symmetric => symmetric,
        }
    }
}

impl Expr {
    /// An expression whose arguments have the right types. It is worked out now if it can be.
    pub fn new(kind: Kind, args: Vec<Self>, of: Type) -> Self {
        let size = args.iter().fold(1_usize, |size, arg| size.saturating_add(arg.size));
        let is_volatile = args.iter().any(|arg| arg.is_volatile);
        let expr = Self { kind, args: args.into(), of, size, is_volatile };
        if expr.args.is_empty() || !expr.args.iter().all(Self::is_constant) {
            return expr;
        }
        // One that fails may stand in a branch that is never taken.
        let folded = expr
            .eval(&[], Env { arena: &Bump::new(), now: 0 })
            .map(|value| Self::constant(value, expr.of.clone()))
            .ok();
        folded.unwrap_or(expr)
    }

    pub fn column(index: usize, of: Type) -> Self {
        Self::new(Kind::Column(index), Vec::new(), of)
    }

    pub fn constant(value: Value<'_>, of: Type) -> Self {
        let constant = match value {
            Value::Null => Constant::Plain(Value::Null),
            Value::Bool(is_true) => Constant::Plain(Value::Bool(is_true)),
            Value::Int(number) => Constant::Plain(Value::Int(number)),
            Value::Float(number) => Constant::Plain(Value::Float(number)),
            Value::Decimal(digits, scale) => Constant::Plain(Value::Decimal(digits, scale)),
            Value::Timestamp(micros) => Constant::Plain(Value::Timestamp(micros)),
            Value::Text(text) => Constant::Text(text.into()),
            Value::Bytes(_) | Value::List(_) => {
                let mut bytes = Vec::new();
                row::put(&value, &mut bytes);
                Constant::Encoded(bytes.into())
            }
        };
        Self::new(Kind::Constant(constant), Vec::new(), of)
    }

    pub fn null(of: Type) -> Self {
        Self::constant(Value::Null, of)
    }

    pub fn bigint(number: i64) -> Self {
        Self::constant(Value::Int(number), Type::BIGINT)
    }

    pub fn compare(comparison: Comparison, left: Self, right: Self) -> Self {
        Self::new(Kind::Compare(comparison), vec![left, right], Type::Boolean)
    }

    /// A call that is null if any argument is.
    pub fn strict(
        name: &str,
        args: Vec<Self>,
        of: Type,
        body: impl for<'a> Fn(&[Value<'a>], Env<'a>) -> Result<Value<'a>> + 'static,
    ) -> Self {
        Self::new(Kind::Call { name: name.into(), is_strict: true, body: Rc::new(body) }, args, of)
    }

    /// A call that sees nulls.
    pub fn lenient(
        name: &str,
        args: Vec<Self>,
        of: Type,
        body: impl for<'a> Fn(&[Value<'a>], Env<'a>) -> Result<Value<'a>> + 'static,
    ) -> Self {
        Self::new(Kind::Call { name: name.into(), is_strict: false, body: Rc::new(body) }, args, of)
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.kind, Kind::Constant(_))
    }

    /// Its value, if it is a constant that is not composite.
    pub fn value(&self) -> Option<Value<'_>> {
        match &self.kind {
            Kind::Constant(Constant::Plain(value)) => Some(*value),
            Kind::Constant(Constant::Text(text)) => Some(Value::Text(text)),
            _ => None,
        }
    }

    pub fn as_column(&self) -> Option<usize> {
        if let Kind::Column(index) = self.kind { Some(index) } else { None }
    }

    pub fn calls(&self, function: &str) -> bool {
        matches!(&self.kind, Kind::Call { name, .. } if **name == *function)
    }

    /// Whether it only picks a value.
    pub fn is_cheap(&self) -> bool {
        matches!(self.kind, Kind::Column(_) | Kind::Constant(_) | Kind::Field(_))
            && self.args.iter().all(Self::is_cheap)
    }

    /// Whether a test holds for all the columns that it reads.
    pub fn reads_only(&self, test: &impl Fn(usize) -> bool) -> bool {
        self.as_column().map_or_else(|| self.args.iter().all(|arg| arg.reads_only(test)), test)
    }

    /// The conditions that must all be true for it to be.
    pub fn conjuncts(&self) -> Vec<Self> {
        match self.kind {
            Kind::And => self.args.iter().flat_map(Self::conjuncts).collect(),
            _ if self.value().is_some_and(Value::is_true) => Vec::new(),
            _ => vec![self.clone()],
        }
    }

    /// Replaces the outermost parts for which `replace` gives something.
    pub fn rewrite(&self, replace: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        replace(self).unwrap_or_else(|| {
            let args = Vec::from_iter(self.args.iter().map(|arg| arg.rewrite(replace)));
            let size = args.iter().fold(1_usize, |size, arg| size.saturating_add(arg.size));
            let is_volatile = self.is_volatile || args.iter().any(|arg| arg.is_volatile);
            Self { args: args.into(), size, is_volatile, ..self.clone() }
        })
    }

    /// The same over columns that have moved.
    pub fn moved(&self, to: impl Fn(usize) -> usize) -> Self {
        self.rewrite(&mut |part| Some(Self::column(to(part.as_column()?), part.of.clone())))
    }

    /// Says what it computes, given the same for each column. Stores are named by this, so it must not change.
    pub fn describe(&self, column: &impl Fn(usize) -> u64, into: &mut String) {
        let _ = match &self.kind {
            Kind::Column(index) => write!(into, "#{:x}", column(*index)),
            Kind::Constant(constant) => {
                let mut bytes = Vec::new();
                match constant {
                    Constant::Encoded(encoded) => bytes.extend_from_slice(encoded),
                    _ => row::put(&self.value().unwrap_or_default(), &mut bytes),
                }
                write!(into, "'{}'", hex::encode(bytes))
            }
            Kind::Field(index) => write!(into, ".{index}"),
            Kind::And => into.write_str("AND"),
            Kind::Or => into.write_str("OR"),
            Kind::Case => into.write_str("CASE"),
            Kind::Coalesce => into.write_str("COALESCE"),
            Kind::Try => into.write_str("TRY"),
            Kind::Compare(wanted) => into.write_str(Comparison::SYMBOLS[*wanted as usize].0),
            Kind::Call { name, .. } => into.write_str(name),
        };
        into.push('(');
        self.args.iter().for_each(|arg| arg.describe(column, into));
        let _ = write!(into, "){};", self.of);
    }

    pub fn same(&self, other: &Self) -> bool {
        let text = |expr: &Self| {
            let mut text = String::new();
            expr.describe(&|index| index as u64, &mut text);
            text
        };
        self.size == other.size && text(self) == text(other)
    }

    #[inline(always)]
    pub fn eval<'a>(&'a self, row: &[Value<'a>], env: Env<'a>) -> Result<Value<'a>> {
        self.lend(row, env, &mut Value::Null).copied()
    }

    /// Its value where that lies already, or else in `spare`. Moving a value that has just been written stalls the processor.
    #[inline(always)]
    pub fn lend<'a: 'r, 'r>(
        &'a self,
        row: &'r [Value<'a>],
        env: Env<'a>,
        spare: &'r mut Value<'a>,
    ) -> Result<&'r Value<'a>> {
        match self.pick(row) {
            Some(value) => Ok(value),
            None => self.compute(row, env, spare).map(|()| &*spare),
        }
    }

    #[inline(always)]
    pub fn eval_into<'a>(&'a self, row: &[Value<'a>], env: Env<'a>, into: &mut Value<'a>) -> Result<()> {
        match self.pick(row) {
            Some(value) => into.set(value),
            None => self.compute(row, env, into)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn pick<'a: 'r, 'r>(&'a self, row: &'r [Value<'a>]) -> Option<&'r Value<'a>> {
        match &self.kind {
            Kind::Column(index) => Some(&row[*index]),
            Kind::Constant(Constant::Plain(value)) => Some(value),
            Kind::Field(field) if let Kind::Column(index) = self.args[0].kind => {
                Some(row[index].list().get(*field).unwrap_or(&Value::Null))
            }
            _ => None,
        }
    }

    /// Whether a condition is true or false, unless it is null.
    #[inline(always)]
    fn test<'a>(&'a self, row: &[Value<'a>], env: Env<'a>) -> Result<Option<bool>> {
        if let (Kind::Compare(comparison), [left, right]) = (&self.kind, &self.args[..])
            && let Some((Value::Int(left), Value::Int(right))) = left.pick(row).zip(right.pick(row))
        {
            return Ok(Some(comparison.holds(left.cmp(right))));
        }
        let spare = &mut Value::Null;
        self.lend(row, env, spare).map(|value| (!value.is_null()).then(|| value.is_true()))
    }

    fn compute<'a>(&'a self, row: &[Value<'a>], env: Env<'a>, into: &mut Value<'a>) -> Result<()> {
        let args = &self.args[..];
        match &self.kind {
            Kind::Column(index) => *into = row[*index],
            Kind::Constant(Constant::Plain(value)) => *into = *value,
            Kind::Constant(Constant::Text(text)) => *into = Value::Text(text),
            Kind::Constant(Constant::Encoded(bytes)) => row::take_to(&mut &bytes[..], env.arena, into)?,
            Kind::Field(index) => *into = args[0].eval(row, env)?.list().get(*index).copied().unwrap_or_default(),
            Kind::And | Kind::Or => {
                let decisive = matches!(self.kind, Kind::Or);
                *into = Value::Bool(!decisive);
                for arg in args {
                    match arg.test(row, env)? {
                        Some(value) if value == decisive => {
                            *into = Value::Bool(decisive);
                            break;
                        }
                        Some(_) => {}
                        None => *into = Value::Null,
                    }
                }
            }
            Kind::Case => {
                for branch in args.chunks_exact(2) {
                    if branch[0].test(row, env)? == Some(true) {
                        return branch[1].eval_into(row, env, into);
                    }
                }
                args[args.len() - 1].eval_into(row, env, into)?;
            }
            Kind::Coalesce => {
                *into = Value::Null;
                for arg in args {
                    arg.eval_into(row, env, into)?;
                    if !into.is_null() {
                        break;
                    }
                }
            }
            Kind::Try => *into = args[0].eval(row, env).unwrap_or_default(),
            Kind::Compare(comparison) => {
                let [left, right] = &mut [Value::Null; 2];
                *into = match (args[0].lend(row, env, left)?, args[1].lend(row, env, right)?) {
                    (Value::Null, _) | (_, Value::Null) if *comparison != Comparison::Same => Value::Null,
                    (Value::Float(a), Value::Float(b)) if a.is_nan() || b.is_nan() => {
                        Value::Bool(*comparison == Comparison::Unequal)
                    }
                    (a, b) => Value::Bool(comparison.holds(a.compare(*b))),
                };
            }
            Kind::Call { is_strict, body, .. } => {
                let mut few = [Value::Null; 3];
                let values = few.get_mut(..args.len()).unwrap_or_else(|| row::blank(args.len(), env.arena));
                for (value, arg) in values.iter_mut().zip(args) {
                    arg.eval_into(row, env, value)?;
                    if *is_strict && value.is_null() {
                        *into = Value::Null;
                        return Ok(());
                    }
                }
                match &body(values, env) {
                    Ok(value) => into.set(value),
                    Err(error) => return Err(error.clone()),
                }
            }
        }
        Ok(())
    }
}

/// Whether all the conditions are true.
#[inline(always)]
pub fn holds<'a>(conditions: &'a [Expr], row: &[Value<'a>], env: Env<'a>) -> Result<bool> {
    for condition in conditions {
        if condition.test(row, env)? != Some(true) {
            return Ok(false);
        }
    }
    Ok(true)
}
