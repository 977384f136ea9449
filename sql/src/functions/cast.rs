//! `CAST`, and the conversions that the planner adds.

use std::rc::Rc;

use bumpalo::Bump;
use grete_core::{Error, Result};
use jiff::tz::TimeZone;

use crate::data::calendar::{self, DAY};
use crate::data::spelling::{self, Spelt, Style};
use crate::data::{self, Type, Value, decimal};
use crate::expr::Expr;
use crate::syntax::ast::Length;

/// Converts a value that is not null.
type Conversion = Rc<dyn for<'a> Fn(Value<'a>, &'a Bump) -> Result<Value<'a>>>;

fn by(convert: impl for<'a> Fn(Value<'a>, &'a Bump) -> Result<Value<'a>> + 'static) -> Option<Conversion> {
    Some(Rc::new(convert))
}

pub fn cast(value: Expr, to: &Type, zone: &TimeZone) -> Result<Expr> {
    if value.of == *to { Ok(value) } else { explicit(value, to, zone) }
}

/// A cast that stays in the plan although it may change nothing, since it ends a time attribute.
pub fn explicit(value: Expr, to: &Type, zone: &TimeZone) -> Result<Expr> {
    let convert = conversion(&value.of, to, zone).ok_or_else(|| {
        let remedy = match (&value.of, to) {
            (from, to) if from.is_timestamp() && to.is_number() => "use UNIX_TIMESTAMP(CAST(… AS STRING))",
            (from, to) if from.is_number() && to.is_timestamp() => "use TO_TIMESTAMP_LTZ",
            _ => "convert it with a function",
        };
        Error::config(format!("{} cannot be cast to {to}", value.of)).remedy(remedy)
    })?;
    let has_zone = format!("{} {to}", value.of).contains("_LTZ");
    let name = if has_zone { format!("CAST in {}", super::zone_name(zone)) } else { "CAST".into() };
    Ok(Expr::strict(&name, vec![value], to.clone(), move |args, env| convert(args[0], env.arena)))
}

/// Cuts or pads text or bytes.
pub fn with_length(value: Expr, Length { most, is_fixed }: Length) -> Result<Expr> {
    super::check_length(if is_fixed { most } else { 0 })?;
    let of = value.of.clone();
    let least = if is_fixed { most } else { 0 };
    Ok(Expr::strict(&format!("LENGTH {least} TO {most}"), vec![value], of, move |args, env| {
        Ok(match args[0] {
            Value::Text(text) => {
                let length = text.chars().count().clamp(least, most);
                data::concat(env.arena, text.chars().chain(std::iter::repeat(' ')).take(length))
            }
            bytes => {
                let bytes = bytes.bytes();
                let length = bytes.len().clamp(least, most);
                Value::Bytes(env.arena.alloc_slice_fill_with(length, |at| bytes.get(at).copied().unwrap_or(0)))
            }
        })
    }))
}

fn conversion(from: &Type, to: &Type, zone: &TimeZone) -> Option<Conversion> {
    let zone = zone.clone();
    match (from.clone(), to.clone()) {
        (from, to) if from == to || from == Type::Null => by(|value, _| Ok(value)),
        (from, Type::Text) => by(move |value, arena| Ok(data::text(arena, Spelt(value, &from, Style::Cast(&zone))))),
        (Type::Text, to) if !to.is_composite() && !matches!(to, Type::Interval | Type::Months) => {
            by(move |value, _| from_text(value.text(), &to, &zone))
        }
        (Type::Int(_), Type::Boolean) => by(|value, _| Ok(Value::Bool(value.int() != 0))),
        (Type::Boolean, to) if to.is_number() => by(move |value, _| to_number(Value::Int(value.is_true().into()), &to)),
        (from, to) if from.is_number() && to.is_number() => by(move |value, _| to_number(value, &to)),
        (Type::Date, Type::Time(_)) | (Type::Time(_), Type::Date) => None,
        (Type::Instant(_), Type::Instant(digits)) => {
            by(move |value, _| Ok(Value::Timestamp(calendar::truncate(value.int(), digits))))
        }
        (from, to) if from.is_temporal() && to.is_temporal() => {
            by(move |value, _| from_local(to_local(value, &from, &zone)?, &to, &zone))
        }
        (Type::Array(from), Type::Array(to)) => each([(&*from, &*to)].into_iter(), &zone),
        (Type::Row(from), Type::Row(to)) if from.len() == to.len() => {
            each(from.iter().zip(&*to).map(|((_, from), (_, to))| (from, to)), &zone)
        }
        (from, to) => each(from.entries()?.into_iter().zip(to.entries()?), &zone),
    }
}

/// Converts a list's values by these types, over and over.
fn each<'t>(types: impl Iterator<Item = (&'t Type, &'t Type)>, zone: &TimeZone) -> Option<Conversion> {
    let conversions = types.map(|(from, to)| conversion(from, to, zone)).collect::<Option<Vec<_>>>()?;
    by(move |value, arena| {
        let values = arena.alloc_slice_copy(value.list());
        for (value, convert) in values.iter_mut().zip(conversions.iter().cycle()).filter(|(value, _)| !value.is_null())
        {
            *value = convert(*value, arena)?;
        }
        Ok(Value::List(values))
    })
}

fn from_text<'a>(text: &'a str, to: &Type, zone: &TimeZone) -> Result<Value<'a>> {
    let digits = match (to, text.trim_ascii().split_once('.')) {
        (Type::Int(_), Some((whole, fraction))) if fraction.bytes().all(|byte| byte.is_ascii_digit()) => whole,
        _ => text,
    };
    spelling::parse(digits, to, zone)
        .ok_or_else(|| spelling::misfit(text, to).remedy("TRY_CAST gives null for such text"))
}

pub fn to_number(value: Value<'_>, to: &Type) -> Result<Value<'static>> {
    Ok(match (value, to) {
        (Value::Float(number), Type::Int(64)) => Value::Int(number as i64),
        (Value::Float(number), Type::Int(bits)) => Value::wrapped((number as i32).into(), *bits),
        (_, Type::Int(bits)) => Value::wrapped(decimal::whole(value.decimal()) as i64, *bits),
        (Value::Float(number), Type::Decimal(precision, scale)) => {
            let text = format!("{number:e}");
            decimal::parse(&text, (*precision, *scale)).ok_or_else(|| spelling::misfit(&text, to))?
        }
        (_, Type::Decimal(precision, scale)) => decimal::fit(value.decimal(), (*precision, *scale)),
        _ => Value::rounded(value.float(), if *to == Type::Float(32) { 32 } else { 64 }),
    })
}

/// Any date or time as a local time.
#[inline]
pub fn to_local(value: Value<'_>, from: &Type, zone: &TimeZone) -> Result<i64> {
    match from {
        Type::Date => Ok(value.int().saturating_mul(DAY)),
        Type::Instant(_) => calendar::to_local(value.int(), zone),
        _ => Ok(value.int()),
    }
}

pub fn from_local(local: i64, to: &Type, zone: &TimeZone) -> Result<Value<'static>> {
    Ok(match *to {
        Type::Time(digits) => Value::Int(calendar::truncate(local.rem_euclid(DAY), digits)),
        Type::Timestamp(digits) => Value::Timestamp(calendar::truncate(local, digits)),
        Type::Instant(digits) => Value::Timestamp(calendar::truncate(calendar::to_instant(local, zone)?, digits)),
        _ => Value::Int(local.div_euclid(DAY)),
    })
}
