//! The operators on numbers, times and intervals. Integers wrap, as in Java.

use grete_core::{Error, Result};

use super::{Builtin, Call, cast};
use crate::data::calendar::{self, DAY};
use crate::data::{MOST_DIGITS, Type, Value, decimal};
use crate::expr::Expr;

pub const FUNCTIONS: &[Builtin] = &[
    ("+,-", add),
    ("*", multiply),
    ("/", divide),
    ("%,MOD", remainder),
    ("POSITIVE", |call| Ok(call.takes("n")?.args.remove(0))),
    ("NEGATE", negate),
];

fn is_interval(of: &Type) -> bool {
    matches!(of, Type::Interval | Type::Months)
}

fn by_zero() -> Error {
    Error::permanent("a number is divided by zero").remedy("divide by NULLIF(…, 0) to get null instead")
}

/// Two numbers, by the kind of their result.
enum Operands {
    Int(u8),
    Float(u8),
    /// The precision and scale of each.
    Decimal((u8, u8), (u8, u8)),
}

fn operands(call: &Call) -> Operands {
    match (call.of(0).common(&call.of(1)), call.of(0).digits().zip(call.of(1).digits())) {
        (Some(Type::Int(bits)), _) => Operands::Int(bits),
        (_, Some((a, b))) => Operands::Decimal(a, b),
        (Some(Type::Float(bits)), _) => Operands::Float(bits),
        _ => Operands::Float(64),
    }
}

fn floats(mut call: Call, bits: u8, operation: impl Fn(f64, f64) -> f64 + 'static) -> Result<Expr> {
    call.unify(0..2)?;
    call.gives(Type::Float(bits), move |a, _| Ok(Value::rounded(operation(a[0].float(), a[1].float()), bits)))
}

fn decimals(
    call: Call,
    of: Type,
    operation: impl Fn(decimal::Decimal, decimal::Decimal, (u8, u8)) -> Result<Value<'static>> + 'static,
) -> Result<Expr> {
    let to = of.digits().unwrap_or_default();
    call.gives(of, move |a, _| operation(a[0].decimal(), a[1].decimal(), to))
}

fn add(call: Call) -> Result<Expr> {
    let mut call = call.takes("aa")?;
    let sign = if call.name == "+" { 1 } else { -1 };
    if sign == 1 && is_interval(&call.of(0)) && call.of(1).is_temporal() {
        call.args.swap(0, 1);
    }
    match (call.of(0), call.of(1)) {
        (time, interval) if time.is_temporal() && is_interval(&interval) => return shift(call, sign),
        (a, b) if is_interval(&a) && a == b => {
            return call.gives(a, move |a, _| Ok(Value::Int(a[0].int().wrapping_add(a[1].int().wrapping_mul(sign)))));
        }
        (a, b) if a.is_temporal() && b.is_temporal() => {
            return Err(call.misuse("a time and an interval, or use TIMESTAMPDIFF"));
        }
        _ => {}
    }
    let call = call.takes("nn")?;
    match operands(&call) {
        Operands::Int(bits) => call.gives(Type::Int(bits), move |a, _| {
            Ok(Value::wrapped(a[0].int().wrapping_add(a[1].int().wrapping_mul(sign)), bits))
        }),
        Operands::Float(bits) => floats(call, bits, move |a, b| a + b * sign as f64),
        Operands::Decimal((a, a_scale), (b, b_scale)) => {
            let scale = a_scale.max(b_scale);
            let of = Type::decimal((a - a_scale).max(b - b_scale) + scale + 1, scale);
            decimals(call, of, move |a, (digits, scale), to| {
                Ok(decimal::add(a, (digits * i128::from(sign), scale), to))
            })
        }
    }
}

/// Moves a date or a time by an interval.
fn shift(mut call: Call, sign: i64) -> Result<Expr> {
    let of = call.of(0);
    if call.of(1) == Type::Months {
        let zone = if matches!(of, Type::Instant(_)) { call.zone() } else { jiff::tz::TimeZone::UTC };
        return call.gives(of.clone(), move |a, _| {
            let local = calendar::add_months(cast::to_local(a[0], &of, &zone)?, a[1].int().saturating_mul(sign))?;
            cast::from_local(local, &of, &zone)
        });
    }
    call.gives(of.clone(), move |a, _| {
        let by = a[1].int().saturating_mul(sign);
        Ok(match of {
            Type::Date => Value::Int(a[0].int().saturating_add(by / DAY)),
            Type::Time(_) => Value::Int((a[0].int() + by % DAY).rem_euclid(DAY)),
            _ => Value::Timestamp(a[0].int().checked_add(by).ok_or_else(calendar::out_of_range)?),
        })
    })
}

fn multiply(call: Call) -> Result<Expr> {
    let mut call = call.takes("aa")?;
    if is_interval(&call.of(1)) {
        call.args.swap(0, 1);
    }
    if let of @ (Type::Interval | Type::Months) = call.of(0) {
        return call.takes("an")?.gives(of, |a, _| {
            Ok(Value::Int(match a[1] {
                Value::Int(times) => a[0].int().saturating_mul(times),
                times => (a[0].float() * times.float()) as i64,
            }))
        });
    }
    let call = call.takes("nn")?;
    match operands(&call) {
        Operands::Int(bits) => {
            call.gives(Type::Int(bits), move |a, _| Ok(Value::wrapped(a[0].int().wrapping_mul(a[1].int()), bits)))
        }
        Operands::Float(bits) => floats(call, bits, |a, b| a * b),
        Operands::Decimal(a, b) => {
            decimals(call, Type::decimal(a.0 + b.0 + 1, a.1 + b.1), |a, b, to| Ok(decimal::multiply(a, b, to)))
        }
    }
}

fn divide(call: Call) -> Result<Expr> {
    let call = call.takes("nn")?;
    match operands(&call) {
        Operands::Int(bits) => call.gives(Type::Int(bits), move |a, _| match a[1].int() {
            0 => Err(by_zero()),
            divisor => Ok(Value::wrapped(a[0].int().wrapping_div(divisor), bits)),
        }),
        Operands::Float(bits) => floats(call, bits, |a, b| a / b),
        Operands::Decimal((a, a_scale), (b, b_scale)) => {
            let scale = (a_scale + b + 1).max(6);
            let of = Type::decimal(a - a_scale + b_scale + scale, scale);
            decimals(call, of, |a, b, to| if b.0 == 0 { Err(by_zero()) } else { Ok(decimal::divide(a, b, to)) })
        }
    }
}

fn remainder(call: Call) -> Result<Expr> {
    let call = call.takes("nn")?;
    let divisor = call.of(1);
    match operands(&call) {
        Operands::Int(_) => call.gives(divisor, |a, _| match a[1].int() {
            0 => Err(by_zero()),
            divisor => Ok(Value::Int(a[0].int().wrapping_rem(divisor))),
        }),
        Operands::Float(bits) => floats(call, bits, |a, b| a % b),
        Operands::Decimal((a, a_scale), (b, b_scale)) => {
            let scale = a_scale.max(b_scale);
            let of = Type::Decimal(((a - a_scale).min(b - b_scale) + scale).min(MOST_DIGITS), scale);
            let result = decimals(
                call,
                of,
                |a, b, to| {
                    if b.0 == 0 { Err(by_zero()) } else { Ok(decimal::remainder(a, b, to)) }
                },
            )?;
            if scale == 0 { cast::cast(result, &divisor, &jiff::tz::TimeZone::UTC) } else { Ok(result) }
        }
    }
}

fn negate(call: Call) -> Result<Expr> {
    let call = if is_interval(&call.of(0)) { call } else { call.takes("n")? };
    let of = call.of(0);
    let bits = if let Type::Int(bits) = of { bits } else { 64 };
    call.gives(of, move |a, _| {
        Ok(match a[0] {
            Value::Float(number) => Value::Float(-number),
            Value::Decimal(digits, scale) => Value::Decimal(-digits, scale),
            number => Value::wrapped(number.int().wrapping_neg(), bits),
        })
    })
}
