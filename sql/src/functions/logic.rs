//! Comparisons, and the choices that follow from them.

use grete_core::Result;

use super::{Builtin, Call, cast};
use crate::data::{Type, Value};
use crate::expr::{Comparison, Expr, Kind};

pub const FUNCTIONS: &[Builtin] = &[
    ("AND", |call| Ok(Expr::new(Kind::And, call.takes("b*")?.args, Type::Boolean))),
    ("OR", |call| Ok(Expr::new(Kind::Or, call.takes("b*")?.args, Type::Boolean))),
    ("NOT", |call| call.takes("b")?.gives(Type::Boolean, |a, _| Ok(Value::Bool(!a[0].is_true())))),
    ("=,<>,<,<=,>,>=,IS NOT DISTINCT FROM", compare),
    ("IS NULL", |call| call.takes("a")?.sees_nulls(Type::Boolean, |a, _| Ok(a[0].is_null().into()))),
    ("IS TRUE", |call| call.takes("b")?.sees_nulls(Type::Boolean, |a, _| Ok(a[0].is_true().into()))),
    ("IS FALSE", |call| call.takes("b")?.sees_nulls(Type::Boolean, |a, _| Ok((a[0] == Value::Bool(false)).into()))),
    ("BETWEEN", |call| between(&call.takes("aaa")?, [1, 2])),
    ("BETWEEN SYMMETRIC", |call| {
        let call = call.takes("aaa")?;
        Ok(Expr::new(Kind::Or, vec![between(&call, [1, 2])?, between(&call, [2, 1])?], Type::Boolean))
    }),
    ("IN", |call| {
        let call = call.takes("aa*")?;
        let tests = (1..call.args.len()).map(|at| test(&call, "=", at)).collect::<Result<_>>()?;
        Ok(Expr::new(Kind::Or, tests, Type::Boolean))
    }),
    ("CASE", case),
    ("IF", |call| case(call.takes("baa")?)),
    ("COALESCE", |call| coalesce(call.takes("a*")?)),
    ("IFNULL", |call| coalesce(call.takes("aa")?)),
    ("NULLIF", |call| {
        let call = call.takes("aa")?;
        Ok(Expr::new(Kind::Case, vec![test(&call, "=", 1)?, Expr::null(call.of(0)), call.args[0].clone()], call.of(0)))
    }),
    ("GREATEST,LEAST", |call| {
        let mut call = call.takes("a*")?;
        let of = call.unify(0..call.args.len())?;
        let is_greatest = call.name == "GREATEST";
        call.gives(of, move |a, _| {
            Ok(a.iter().copied().reduce(|a, b| if a.compare(b).is_gt() == is_greatest { a } else { b }).into())
        })
    }),
];

/// Compares the first argument with another.
fn test(call: &Call, symbol: &str, at: usize) -> Result<Expr> {
    compare(Call { name: symbol.into(), args: vec![call.args[0].clone(), call.args[at].clone()], zone: call.zone })
}

fn between(call: &Call, [low, high]: [usize; 2]) -> Result<Expr> {
    Ok(Expr::new(Kind::And, vec![test(call, ">=", low)?, test(call, "<=", high)?], Type::Boolean))
}

fn compare(call: Call) -> Result<Expr> {
    let mut call = call.takes("aa")?;
    let comparison =
        Comparison::SYMBOLS.iter().find(|(symbol, _)| *symbol == call.name).map_or(Comparison::Equal, |it| it.1);
    for (text, other) in [(0, 1), (1, 0)] {
        if call.of(text) == Type::Text && (call.of(other).is_temporal() || call.of(other) == Type::Boolean) {
            let to = match call.of(other) {
                Type::Timestamp(_) => Type::Timestamp(crate::data::FINEST),
                Type::Instant(_) => Type::Instant(crate::data::FINEST),
                other => other,
            };
            call.args[text] = cast::cast(call.args[text].clone(), &to, call.zone)?;
        }
    }
    // These compare as they are, which keeps a time attribute in sight and loses no digits.
    let is_ready = match (call.of(0), call.of(1)) {
        (Type::Timestamp(_), Type::Timestamp(_)) | (Type::Instant(_), Type::Instant(_)) => true,
        (a, b) => a.digits().is_some() && b.digits().is_some(),
    };
    if !is_ready {
        call.unify(0..2)?;
    }
    Ok(Expr::new(Kind::Compare(comparison), call.args, Type::Boolean))
}

fn case(mut call: Call) -> Result<Expr> {
    let last = call.args.len().saturating_sub(1);
    for at in (0..last).step_by(2) {
        if !matches!(call.of(at), Type::Boolean | Type::Null) {
            return Err(call.misuse("a condition after each WHEN"));
        }
    }
    let of = call.unify((1..last).step_by(2).chain([last]))?;
    Ok(Expr::new(Kind::Case, call.args, of))
}

fn coalesce(mut call: Call) -> Result<Expr> {
    let of = call.unify(0..call.args.len())?;
    Ok(Expr::new(Kind::Coalesce, call.args, of))
}
