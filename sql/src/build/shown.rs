//! Stored values as `grete state` shows them: with commas between them, and text in quotes where it could be mistaken.

use std::io::Write;

use bumpalo::Bump;
use grete_core::Result;
use grete_task::codec::{Codec, Field, Raw};
use jiff::tz::TimeZone;

use crate::data::spelling::{self, Spelt, Style};
use crate::data::{FINEST, MOST_DIGITS, Type, Value, row};
use crate::formats::Cells;

pub struct Shown;

/// What text without quotes stands for.
fn guess(text: &str) -> Value<'_> {
    let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(MOST_DIGITS.into()) as u8);
    let of = match text {
        "null" => return Value::Null,
        "true" | "false" => Type::Boolean,
        _ if text.contains(':') => Type::Timestamp(FINEST),
        _ if text.contains('E') => Type::DOUBLE,
        _ if scale > 0 => Type::Decimal(MOST_DIGITS, scale),
        _ => Type::BIGINT,
    };
    spelling::parse(text, &of, &TimeZone::UTC).unwrap_or(Value::Text(text))
}

fn show(values: &[Value<'_>], into: &mut Vec<u8>) -> Result<()> {
    for (at, value) in values.iter().enumerate() {
        into.extend((at > 0).then_some(b','));
        let mut spell = |of: Type| write!(into, "{}", Spelt(*value, &of, Style::Print));
        match *value {
            Value::Text(text) if guess(text) != *value || text.contains([',', '"']) => {
                write!(into, "\"{}\"", text.replace('"', "\"\""))?
            }
            Value::Null | Value::Text(_) => spell(Type::Text)?,
            Value::Bool(_) => spell(Type::Boolean)?,
            Value::Int(_) => spell(Type::BIGINT)?,
            Value::Float(number) => write!(into, "{number:E}")?,
            Value::Decimal(_, scale) => spell(Type::Decimal(MOST_DIGITS, scale))?,
            Value::Bytes(_) => spell(Type::Bytes)?,
            Value::Timestamp(_) => spell(Type::Timestamp(FINEST))?,
            Value::List(values) => {
                into.push(b'[');
                show(values, into)?;
                into.push(b']');
            }
        }
    }
    Ok(())
}

impl Codec for Shown {
    type View<'a> = &'a [u8];

    fn name() -> String {
        "sql-1".into()
    }

    fn decode(field: Field<'_>) -> Result<&[u8]> {
        field.required()
    }

    fn encode(view: &&[u8], into: &mut Vec<u8>) -> Result<()> {
        Raw::encode(view, into)
    }

    fn encode_text(view: &&[u8], into: &mut Vec<u8>) -> Result<()> {
        show(row::take_all(view, &Bump::new())?, into)
    }

    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        Cells::usual(text, &Bump::new()).try_for_each(|cell| {
            cell.map(|(text, is_quoted)| row::put(&if is_quoted { Value::Text(text) } else { guess(text) }, into))
        })
    }
}
