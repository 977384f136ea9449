//! Values as text, and back.

use std::fmt::{self, Display, Write};

use jiff::tz::TimeZone;

use super::calendar::{self, Clock, DAY, Detail};
use super::{Type, Value, decimal};

/// Flink spells values in several ways.
#[derive(Clone, Copy)]
pub enum Style<'a> {
    /// As a cast to text does, in a zone.
    Cast(&'a TimeZone),
    /// As the `print` connector does.
    Print,
    /// As JSON and CSV do, with a space or a `T` between date and time.
    Data(char),
}

pub struct Spelt<'a>(pub Value<'a>, pub &'a Type, pub Style<'a>);

/// A binary fraction of so many bits, as Java spells it.
pub struct JavaFloat(pub f64, pub u8);

impl Display for JavaFloat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(number, bits) = *self;
        if number.is_infinite() {
            return f.write_str(if number < 0.0 { "-Infinity" } else { "Infinity" });
        } else if number.is_nan() || number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
            return if bits == 32 { write!(f, "{:?}", number as f32) } else { write!(f, "{number:?}") };
        }
        let text = if bits == 32 { format!("{:E}", number as f32) } else { format!("{number:E}") };
        f.write_str(&if text.contains('.') { text } else { text.replace('E', ".0E") })
    }
}

impl Spelt<'_> {
    /// Appends it. Timestamps in data are so common that they go round Rust's formatting.
    #[inline]
    pub fn put(&self, into: &mut Vec<u8>) -> grete_core::Result<()> {
        if let Self(Value::Timestamp(micros), of, Style::Data(separator)) = *self
            && let Some(date) = calendar::civil(micros).ok().and_then(|civil| calendar::spell_date(civil.date()))
        {
            into.extend_from_slice(&date);
            into.push(separator as u8);
            into.extend_from_slice(Clock(micros, Detail::Trimmed).spell(&mut [0; 15]));
            into.extend(matches!(of, Type::Instant(_)).then_some(b'Z'));
            return Ok(());
        }
        Ok(std::io::Write::write_fmt(into, format_args!("{self}"))?)
    }

    fn timestamp(&self, f: &mut fmt::Formatter<'_>, digits: u8, is_instant: bool) -> fmt::Result {
        let micros = self.0.int();
        let (local, separator, detail) = match self.2 {
            Style::Cast(zone) if is_instant => {
                (calendar::to_local(micros, zone).unwrap_or(micros), ' ', Detail::Digits(digits))
            }
            Style::Cast(_) => (micros, ' ', Detail::Digits(digits)),
            Style::Print => (micros, 'T', if is_instant { Detail::Grouped } else { Detail::Least }),
            Style::Data(separator) => (micros, separator, Detail::Trimmed),
        };
        let Ok(civil) = calendar::civil(local) else { return write!(f, "{micros}") };
        write!(f, "{}{separator}{}", civil.date(), Clock(local, detail))?;
        if is_instant && !matches!(self.2, Style::Cast(_)) { f.write_char('Z') } else { Ok(()) }
    }

    fn all<'a>(
        &self,
        f: &mut fmt::Formatter<'_>,
        [open, close]: [&str; 2],
        types: impl Iterator<Item = &'a Type>,
    ) -> fmt::Result {
        f.write_str(open)?;
        for (at, (value, of)) in self.0.list().iter().zip(types).enumerate() {
            let separator = if at % 2 == 1 && open == "{" { "=" } else { ", " };
            write!(f, "{}{}", if at > 0 { separator } else { "" }, Spelt(*value, of, self.2))?;
        }
        f.write_str(close)
    }
}

impl Display for Spelt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value, of, style) = *self;
        let is_cast = matches!(style, Style::Cast(_));
        match (value, of) {
            (Value::Null, _) | (_, Type::Null) => f.write_str(if is_cast { "NULL" } else { "null" }),
            (_, Type::Boolean) if is_cast => f.write_str(if value.is_true() { "TRUE" } else { "FALSE" }),
            (_, Type::Boolean) => value.is_true().fmt(f),
            (_, Type::Int(_)) => value.int().fmt(f),
            (_, Type::Float(bits)) => JavaFloat(value.float(), *bits).fmt(f),
            (_, Type::Decimal(..)) => decimal::Plain(value.decimal().0, value.decimal().1).fmt(f),
            (_, Type::Text) => f.write_str(value.text()),
            (_, Type::Bytes) => match style {
                Style::Cast(_) => f.write_str(&String::from_utf8_lossy(value.bytes())),
                Style::Print => f.debug_list().entries(value.bytes().iter().map(|byte| *byte as i8)).finish(),
                Style::Data(_) => {
                    base64::display::Base64Display::new(value.bytes(), &base64::prelude::BASE64_STANDARD).fmt(f)
                }
            },
            (_, Type::Date) => match calendar::civil(value.int().saturating_mul(DAY)) {
                Ok(civil) => civil.date().fmt(f),
                Err(_) => value.int().fmt(f),
            },
            (_, Type::Time(digits)) => {
                Clock(value.int(), if matches!(style, Style::Print) { Detail::Least } else { Detail::Digits(*digits) })
                    .fmt(f)
            }
            (_, Type::Timestamp(digits)) => self.timestamp(f, *digits, false),
            (_, Type::Instant(digits)) => self.timestamp(f, *digits, true),
            (_, Type::Interval | Type::Months) => {
                let size = value.int().saturating_abs();
                f.write_char(if value.int() < 0 { '-' } else { '+' })?;
                match of {
                    Type::Months => write!(f, "{}-{:02}", size / 12, size % 12),
                    _ => write!(f, "{} {}", size / DAY, Clock(size, Detail::Digits(3))),
                }
            }
            (_, Type::Array(element)) => self.all(f, ["[", "]"], std::iter::repeat(&**element)),
            (_, Type::Map(..) | Type::Multiset(_)) => {
                self.all(f, ["{", "}"], of.entries().into_iter().flatten().cycle())
            }
            (_, Type::Row(fields)) => {
                let brackets = if matches!(style, Style::Print) { ["+I[", "]"] } else { ["(", ")"] };
                self.all(f, brackets, fields.iter().map(|(_, of)| of))
            }
        }
    }
}

/// Reads a value that is not composite. An instant without an offset is taken to be in the zone.
#[inline]
pub fn parse<'a>(text: &'a str, to: &Type, zone: &TimeZone) -> Option<Value<'a>> {
    let trimmed = text.trim_ascii();
    Some(match *to {
        Type::Text => Value::Text(text),
        Type::Bytes => Value::Bytes(text.as_bytes()),
        Type::Boolean => {
            let is_any = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(trimmed));
            let is_true = is_any(["true", "t", "yes", "y", "1"]);
            (is_true || is_any(["false", "f", "no", "n", "0"])).then_some(Value::Bool(is_true))?
        }
        Type::Int(bits) => {
            let number = trimmed.parse().ok()?;
            Some(Value::Int(number)).filter(|value| *value == Value::wrapped(number, bits))?
        }
        Type::Float(32) => Value::Float(trimmed.parse::<f32>().ok()?.into()),
        Type::Float(_) => Value::Float(trimmed.parse().ok()?),
        Type::Decimal(precision, scale) => decimal::parse(trimmed, (precision, scale))?,
        Type::Date => Value::Int(calendar::parse(trimmed)?.0.div_euclid(DAY)),
        Type::Time(digits) => Value::Int(calendar::truncate(calendar::parse_time(trimmed)?, digits)),
        Type::Timestamp(digits) => match calendar::parse(trimmed)? {
            (local, None) => Value::Timestamp(calendar::truncate(local, digits)),
            (_, Some(_)) => return None,
        },
        Type::Instant(digits) => {
            let (local, offset) = calendar::parse(trimmed)?;
            let instant =
                offset.map_or_else(|| calendar::to_instant(local, zone).ok(), |offset| Some(local - offset))?;
            Value::Timestamp(calendar::truncate(instant, digits))
        }
        _ => return None,
    })
}

/// The error for text that is no value of a type.
#[cold]
pub fn misfit(text: &str, to: &Type) -> grete_core::Error {
    grete_core::Error::permanent(format!("{:?} is no {to}", &text[..text.floor_char_boundary(100)])).private()
}
