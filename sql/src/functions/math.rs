//! Functions of numbers.

use grete_core::{Error, Result};

use super::{Builtin, Call, cast};
use crate::data::decimal::{self, Rounding};
use crate::data::{MOST_DIGITS, Type, Value, text};
use crate::expr::Expr;

pub const FUNCTIONS: &[Builtin] = &[
    ("SQRT", |call| real(call, f64::sqrt)),
    ("EXP", |call| real(call, f64::exp)),
    ("LN", |call| real(call, f64::ln)),
    ("LOG10", |call| real(call, f64::log10)),
    ("LOG2", |call| real(call, |x| x.ln() / std::f64::consts::LN_2)),
    ("SIN", |call| real(call, f64::sin)),
    ("COS", |call| real(call, f64::cos)),
    ("TAN", |call| real(call, f64::tan)),
    ("COT", |call| real(call, |x| 1.0 / x.tan())),
    ("ASIN", |call| real(call, f64::asin)),
    ("ACOS", |call| real(call, f64::acos)),
    ("ATAN", |call| real(call, f64::atan)),
    ("SINH", |call| real(call, f64::sinh)),
    ("COSH", |call| real(call, f64::cosh)),
    ("TANH", |call| real(call, f64::tanh)),
    ("DEGREES", |call| real(call, f64::to_degrees)),
    ("RADIANS", |call| real(call, f64::to_radians)),
    ("POWER,POW", |call| {
        call.takes("dd")?.gives(Type::DOUBLE, |a, _| Ok(Value::Float(a[0].float().powf(a[1].float()))))
    }),
    ("ATAN2", |call| call.takes("dd")?.gives(Type::DOUBLE, |a, _| Ok(Value::Float(a[0].float().atan2(a[1].float()))))),
    ("LOG", |call| {
        call.takes("d?d")?.gives(Type::DOUBLE, |a, _| {
            Ok(Value::Float(a.get(1).map_or(a[0].float().ln(), |x| x.float().ln() / a[0].float().ln())))
        })
    }),
    ("PI", |call| call.takes("").map(|_| Expr::constant(Value::Float(std::f64::consts::PI), Type::DOUBLE))),
    ("E", |call| call.takes("").map(|_| Expr::constant(Value::Float(std::f64::consts::E), Type::DOUBLE))),
    ("RAND", |call| call.takes("")?.varies(Type::DOUBLE, |_, _| Ok(Value::Float(rand::random())))),
    ("RAND_INTEGER", |call| {
        call.takes("i")?.varies(Type::INT, |a, _| match a[0].int() {
            bound @ 1..=0x7fff_ffff => Ok(Value::Int(rand::random_range(0..bound))),
            _ => Err(Error::permanent("the bound of RAND_INTEGER must be a positive INT")),
        })
    }),
    ("ABS", |call| {
        same_type(call, |value| match value {
            Value::Float(number) => Value::Float(number.abs()),
            Value::Decimal(digits, scale) => Value::Decimal(digits.abs(), scale),
            number => Value::Int(number.int().wrapping_abs()),
        })
    }),
    ("SIGN", |call| {
        same_type(call, |value| match value {
            Value::Float(number) => Value::Float(if number == 0.0 { number } else { number.signum() }),
            number => Value::Int(number.decimal().0.signum() as i64),
        })
    }),
    ("FLOOR", |call| whole(call, Rounding::Floor)),
    ("CEIL,CEILING", |call| whole(call, Rounding::Ceiling)),
    ("ROUND", |call| round(call, Rounding::HalfUp)),
    ("TRUNCATE", |call| round(call, Rounding::TowardsZero)),
    ("BIN", |call| call.takes("i")?.gives(Type::Text, |a, env| Ok(text(env.arena, format_args!("{:b}", a[0].int()))))),
];

fn real(call: Call, function: fn(f64) -> f64) -> Result<Expr> {
    call.takes("d")?.gives(Type::DOUBLE, move |a, _| Ok(Value::Float(function(a[0].float()))))
}

fn same_type(call: Call, function: fn(Value<'_>) -> Value<'static>) -> Result<Expr> {
    let call = call.takes("n")?;
    let of = call.of(0);
    call.gives(of.clone(), move |a, _| cast::to_number(function(a[0]), &of))
}

fn whole(call: Call, rounding: Rounding) -> Result<Expr> {
    if call.args.len() == 2 {
        return super::time::round(call, rounding == Rounding::Ceiling);
    }
    let call = call.takes("n")?;
    match call.of(0) {
        Type::Decimal(precision, _) => call.gives(Type::Decimal(precision, 0), move |a, _| {
            Ok(decimal::round(a[0].decimal(), 0, rounding, (precision, 0)))
        }),
        of => call.gives(of, move |a, _| {
            Ok(match a[0] {
                Value::Float(number) => {
                    Value::Float(if rounding == Rounding::Floor { number.floor() } else { number.ceil() })
                }
                whole => whole,
            })
        }),
    }
}

fn round(call: Call, rounding: Rounding) -> Result<Expr> {
    let call = call.takes("n?i")?;
    let places = |a: &[Value]| a.get(1).map_or(0, |places| places.int());
    let of = match call.of(0) {
        Type::Decimal(precision, scale) => {
            let kept = if call.args.len() > 1 { call.constant(1)?.int().clamp(0, scale.into()) as u8 } else { 0 };
            if kept == scale && call.constant(1).map_or(true, |places| places.int() >= 0) {
                Type::Decimal(precision, scale)
            } else {
                Type::Decimal((precision - scale + kept + 1).min(MOST_DIGITS), kept)
            }
        }
        of => of,
    };
    call.gives(of.clone(), move |a, _| {
        let wide = match a[0] {
            // Doubles this large are whole, and decimals cannot hold all of them.
            Value::Float(number) if !(1e-20..1e17).contains(&number.abs()) => {
                return Ok(if number.abs() < 1.0 && places(a) < 20 { Value::Float(0.0) } else { a[0] });
            }
            Value::Float(_) => cast::to_number(a[0], &Type::Decimal(MOST_DIGITS, 20))?,
            exact => exact,
        };
        match decimal::round(wide.decimal(), places(a), rounding, (MOST_DIGITS, wide.decimal().1)) {
            Value::Null => Ok(Value::Null),
            rounded => cast::to_number(rounded, &of),
        }
    })
}
