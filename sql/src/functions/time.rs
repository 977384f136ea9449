//! Functions of dates and times.

use grete_core::{Error, Result};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::cast::{from_local, to_local};
use super::{Builtin, Call};
use crate::data::calendar::{self, DAY, HOUR, MILLI, MINUTE, SECOND};
use crate::data::pattern::Pattern;
use crate::data::{FINEST, Type, Value, spelling};
use crate::expr::Expr;

const USUAL: &str = "yyyy-MM-dd HH:mm:ss";

pub const FUNCTIONS: &[Builtin] = &[
    ("PROCTIME,NOW,CURRENT_TIMESTAMP,CURRENT_ROW_TIMESTAMP", |call| {
        call.takes("")?.varies(Type::Instant(3), |_, env| Ok(Value::Timestamp(env.now * MILLI)))
    }),
    ("LOCALTIMESTAMP", |call| now(call, Type::Timestamp(3))),
    ("LOCALTIME,CURRENT_TIME", |call| now(call, Type::Time(0))),
    ("CURRENT_DATE", |call| now(call, Type::Date)),
    ("YEAR,QUARTER,MONTH,WEEK,DAYOFYEAR,DAYOFMONTH,DAYOFWEEK,HOUR,MINUTE,SECOND", |call| {
        let unit = call.name.clone();
        extract(call, &unit)
    }),
    ("EXTRACT", |call| {
        let (call, unit) = with_unit(call.takes("st")?, 0)?;
        extract(call, &unit)
    }),
    ("TIMESTAMPADD", |call| {
        let (mut call, unit) = with_unit(call.takes("sit")?, 0)?;
        let (size, of) = span(&unit)?;
        if call.of(1) == Type::Date && of == Type::Interval && size < DAY {
            call.convert(1, &Type::Timestamp(FINEST))?;
        }
        let by = super::call("*", vec![Expr::constant(Value::Int(size), of), call.args[0].clone()], call.zone)?;
        super::call("+", vec![call.args[1].clone(), by], call.zone)
    }),
    ("TIMESTAMPDIFF", difference),
    ("DATE_FORMAT", |call| {
        let mut call = call.takes("ts")?;
        let pattern = call.prepared(1, Pattern::new)?;
        let of = call.of(0);
        let zone = zone_of(&mut call);
        call.gives(Type::Text, move |a, env| {
            let local = to_local(a[0], &of, &zone)?;
            pattern(a[1])?.format(local, if of.is_timestamp() { local - a[0].int() } else { 0 }, env.arena)
        })
    }),
    ("TO_DATE", |call| parse(call.takes("s?s")?, Type::Date)),
    ("TO_TIMESTAMP", |call| parse(call.takes("s?s")?, Type::Timestamp(3))),
    ("TO_TIMESTAMP_LTZ", |call| {
        if call.args.first().is_some_and(|arg| arg.of == Type::Text) {
            return parse(call.takes("s?s")?, Type::Instant(3));
        }
        let call = call.takes("n?i")?;
        let unit = match if call.args.len() > 1 { call.constant(1)?.int() } else { 3 } {
            0 => 1000,
            3 => 1,
            _ => return Err(call.misuse("a precision of 0 for seconds, or 3 for milliseconds")),
        };
        call.gives(Type::Instant(3), move |a, _| {
            let millis = if let Value::Int(number) = a[0] {
                number.saturating_mul(unit)
            } else {
                (a[0].float() * unit as f64) as i64
            };
            Ok(millis.checked_mul(MILLI).filter(|micros| calendar::civil(*micros).is_ok()).map(Value::Timestamp).into())
        })
    }),
    ("FROM_UNIXTIME", |call| {
        let mut call = call.takes("n?s")?.or(1, USUAL);
        call.convert(0, &Type::BIGINT)?;
        let pattern = call.prepared(1, Pattern::new)?;
        let zone = call.zone();
        call.gives(Type::Text, move |a, env| {
            let instant = a[0].int().saturating_mul(SECOND);
            let local = calendar::to_local(instant, &zone)?;
            pattern(a[1])?.format(local, local - instant, env.arena)
        })
    }),
    ("UNIX_TIMESTAMP", |call| {
        if call.args.is_empty() {
            return call.varies(Type::BIGINT, |_, env| Ok(Value::Int(env.now / 1000)));
        }
        let mut call = call.takes("s?s")?.or(1, USUAL);
        let pattern = call.prepared(1, Pattern::new)?;
        let zone = call.zone();
        call.gives(Type::BIGINT, move |a, _| {
            let Some((local, offset, _)) = pattern(a[1])?.parse(a[0].text()) else { return Ok(Value::Int(i64::MIN)) };
            let instant = offset.map_or_else(|| calendar::to_instant(local, &zone), |offset| Ok(local - offset))?;
            Ok(Value::Int(instant / SECOND))
        })
    }),
    ("CONVERT_TZ", |call| {
        let call = call.takes("sss")?;
        let from = call.prepared(1, calendar::zone)?;
        let to = call.prepared(2, calendar::zone)?;
        let usual = Pattern::new(USUAL)?;
        call.gives(Type::Text, move |a, env| {
            let Some((local, ..)) = usual.parse(a[0].text()) else { return Ok(Value::Null) };
            usual.format(calendar::to_local(calendar::to_instant(local, &*from(a[1])?)?, &*to(a[2])?)?, 0, env.arena)
        })
    }),
];

/// The zone that the arguments are seen in. Only instants have one.
fn zone_of(call: &mut Call) -> TimeZone {
    if call.args.iter().any(|arg| matches!(arg.of, Type::Instant(_))) { call.zone() } else { TimeZone::UTC }
}

fn now(call: Call, of: Type) -> Result<Expr> {
    let mut call = call.takes("")?;
    let zone = call.zone();
    call.varies(of.clone(), move |_, env| from_local(calendar::to_local(env.now * MILLI, &zone)?, &of, &zone))
}

/// Moves a unit from the arguments into the name.
fn with_unit(mut call: Call, at: usize) -> Result<(Call, String)> {
    let unit = call.constant(at)?.text().to_owned();
    call.args.remove(at);
    call.name = format!("{} {unit}", call.name);
    Ok((call, unit))
}

fn unknown(unit: &str) -> Error {
    Error::config(format!("the unit {unit} is not supported here"))
        .remedy("use one such as SECOND, HOUR, DAY, MONTH or YEAR")
}

/// A unit as an interval, and the type of that.
pub fn span(unit: &str) -> Result<(i64, Type)> {
    Ok(match unit {
        "YEAR" => (12, Type::Months),
        "QUARTER" => (3, Type::Months),
        "MONTH" => (1, Type::Months),
        "WEEK" => (7 * DAY, Type::Interval),
        "DAY" => (DAY, Type::Interval),
        "HOUR" => (HOUR, Type::Interval),
        "MINUTE" => (MINUTE, Type::Interval),
        "SECOND" => (SECOND, Type::Interval),
        "MILLISECOND" => (MILLI, Type::Interval),
        _ => return Err(unknown(unit)),
    })
}

fn extract(call: Call, unit: &str) -> Result<Expr> {
    let part: fn(DateTime) -> i64 = match unit {
        "CENTURY" => |time| (i64::from(time.year()) + 99) / 100,
        "DECADE" => |time| i64::from(time.year()) / 10,
        "YEAR" => |time| time.year().into(),
        "ISOYEAR" => |time| time.date().iso_week_date().year().into(),
        "QUARTER" => |time| (i64::from(time.month()) + 2) / 3,
        "MONTH" => |time| time.month().into(),
        "WEEK" => |time| time.date().iso_week_date().week().into(),
        "DAY" | "DAYOFMONTH" => |time| time.day().into(),
        "DOY" | "DAYOFYEAR" => |time| time.day_of_year().into(),
        "DOW" | "DAYOFWEEK" => |time| time.weekday().to_sunday_one_offset().into(),
        "ISODOW" => |time| time.weekday().to_monday_one_offset().into(),
        "HOUR" => |time| time.hour().into(),
        "MINUTE" => |time| time.minute().into(),
        "SECOND" => |time| time.second().into(),
        "MILLISECOND" => |time| time.millisecond().into(),
        "EPOCH" => {
            return call.takes("t").and_then(|mut call| {
                let unit = if call.of(0) == Type::Date { DAY } else { 1 };
                call.name = "EPOCH".into();
                call.gives(Type::BIGINT, move |a, _| Ok(Value::Int(a[0].int().saturating_mul(unit) / SECOND)))
            });
        }
        _ => return Err(unknown(unit)),
    };
    let mut call = call.takes("t")?;
    let of = call.of(0);
    let zone = zone_of(&mut call);
    call.gives(Type::BIGINT, move |a, _| Ok(Value::Int(part(calendar::civil(to_local(a[0], &of, &zone)?)?))))
}

/// Months since the year 0.
fn month_of(local: i64) -> Result<i64> {
    calendar::civil(local).map(|time| i64::from(time.year()) * 12 + i64::from(time.month()) - 1)
}

/// `FLOOR(… TO unit)` and `CEIL`. Weeks start on Sunday.
pub fn round(call: Call, is_up: bool) -> Result<Expr> {
    let (mut call, unit) = with_unit(call.takes("ts")?, 1)?;
    let (size, kind) = span(&unit)?;
    let of = call.of(0);
    let zone = zone_of(&mut call);
    call.gives(of.clone(), move |a, _| {
        let local = to_local(a[0], &of, &zone)?;
        let month = month_of(local)?;
        let rounded = if kind == Type::Months {
            let start = |month: i64| {
                calendar::midnight(month.div_euclid(12), month.rem_euclid(12) + 1, 1).ok_or_else(calendar::out_of_range)
            };
            let floor = month - month.rem_euclid(size);
            // Flink looks at the day alone here.
            start(if is_up && start(floor)? + DAY <= local { floor + size } else { floor })?
        } else {
            let floor = local - (local - 3 * DAY).rem_euclid(size);
            if is_up && floor + (if size > DAY { DAY } else { 1 }) <= local { floor + size } else { floor }
        };
        from_local(rounded, &of, &zone)
    })
}

fn difference(call: Call) -> Result<Expr> {
    let (mut call, unit) = with_unit(call.takes("stt")?, 0)?;
    let (size, kind) = span(&unit)?;
    let of = call.unify(0..2)?;
    let zone = if kind == Type::Months { zone_of(&mut call) } else { TimeZone::UTC };
    call.gives(Type::INT, move |a, _| {
        let from = to_local(a[0], &of, &zone)?;
        let to = to_local(a[1], &of, &zone)?;
        if kind == Type::Interval {
            return Ok(Value::wrapped(to.saturating_sub(from) / size, 32));
        }
        let (early, late) = (from.min(to), from.max(to));
        let months = month_of(late)? - month_of(early)?;
        let whole = months - i64::from(calendar::add_months(early, months)? > late);
        Ok(Value::Int(whole / size * (to - from).signum()))
    })
}

/// Text that does not fit gives null.
fn parse(mut call: Call, to: Type) -> Result<Expr> {
    let pattern = call.prepared(1, Pattern::new)?;
    let zone = if matches!(to, Type::Instant(_)) { call.zone() } else { TimeZone::UTC };
    call.gives(to.clone(), move |a, _| {
        let Some(given) = a.get(1) else { return Ok(spelling::parse(a[0].text(), &to, &zone).into()) };
        match pattern(*given)?.parse(a[0].text()) {
            Some((local, Some(offset), 0)) if matches!(to, Type::Instant(_)) => {
                from_local(local - offset, &to, &TimeZone::UTC)
            }
            Some((local, _, 0)) => from_local(local, &to, &zone),
            // As in Flink, the usual spelling is read whatever the pattern.
            _ => Ok(spelling::parse(a[0].text(), &to, &zone).filter(|_| to != Type::Date).into()),
        }
    })
}
