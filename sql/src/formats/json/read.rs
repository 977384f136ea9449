//! Reads JSON as values of known types, as leniently as Flink does.

use base64::Engine;
use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use grete_core::{Error, Result, same};
use jiff::tz::TimeZone;

use crate::data::{Type, Value, calendar, row, spelling};
use crate::functions::cast;
use crate::json::{Scanner, compact};
use crate::need::Need;

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// Whether a field that does not fit is null.
    pub ignores_errors: bool,
    pub needs_all_fields: bool,
    /// Whether a number is refused if an integer or a decimal would lose some of its digits.
    pub is_exact: bool,
}

impl Reading {
    pub fn row<'a>(
        &self,
        scanner: &mut Scanner<'a>,
        of: &Type,
        need: &Need,
        arena: &'a Bump,
    ) -> Result<&'a [Value<'a>]> {
        let fields = if let Type::Row(fields) = of { &fields[..] } else { &[] };
        let values = row::blank(fields.len(), arena);
        let mut found = self.needs_all_fields.then(|| arena.alloc_slice_fill_copy(fields.len(), false));
        // Fields mostly come in the table's order.
        let mut next = 0;
        scanner.object(|scanner| {
            let mut at = next;
            if !fields.get(at).is_some_and(|(name, _)| scanner.named(name)) {
                let name = scanner.name(arena)?;
                let is_it = |at: &usize| same(fields[*at].0.as_bytes(), name.as_bytes());
                let Some(place) = (next..fields.len()).chain(0..next).find(is_it) else { return scanner.pass() };
                at = place;
            }
            next = at + 1;
            found.iter_mut().for_each(|found| found[at] = true);
            if !need.of(at).is_any() {
                return scanner.pass();
            }
            self.value(scanner, &fields[at].1, need.of(at), arena, &mut values[at])
                .map_err(|error| error.context(format!("column {}", fields[at].0)))
        })?;
        match found.and_then(|found| found.iter().position(|found| !found)) {
            Some(at) => Err(Error::permanent(format!("the field {} is missing", fields[at].0))),
            None => Ok(values),
        }
    }

    #[inline(always)]
    fn value<'a>(
        &self,
        scanner: &mut Scanner<'a>,
        of: &Type,
        need: &Need,
        arena: &'a Bump,
        into: &mut Value<'a>,
    ) -> Result<()> {
        let first = scanner.peek();
        let mut ahead = **scanner;
        match of {
            _ if ahead.null() => *into = Value::Null,
            Type::Text if let Some(text) = ahead.plain_string() => *into = Value::Text(text),
            Type::Int(bits) if let Some(number) = ahead.natural().filter(|number| number >> (bits - 1) == 0) => {
                *into = Value::Int(number.cast_signed());
            }
            Type::Timestamp(digits) if let Some((micros, None)) = ahead.plain_string().and_then(calendar::parse) => {
                *into = Value::Timestamp(calendar::truncate(micros, *digits));
            }
            Type::Row(_) if first == Some(b'{') => {
                return self.row(scanner, of, need, arena).map(|row| *into = Value::List(row));
            }
            _ => return self.converted(scanner, of, need, arena).map(|value| *into = value),
        }
        **scanner = ahead;
        Ok(())
    }

    /// Reads a value in any spelling.
    pub fn converted<'a>(
        &self,
        scanner: &mut Scanner<'a>,
        of: &Type,
        need: &Need,
        arena: &'a Bump,
    ) -> Result<Value<'a>> {
        let text = match (scanner.peek(), of) {
            (Some(b'"'), _) => scanner.string(arena)?,
            (Some(b'{'), Type::Row(_)) => return self.row(scanner, of, need, arena).map(Value::List),
            (Some(b'{'), Type::Map(..) | Type::Multiset(_)) | (Some(b'['), Type::Array(_)) => {
                return self.collection(scanner, of, arena);
            }
            (Some(b'{' | b'['), Type::Text) => return Ok(compact(scanner.skip()?, arena)),
            (first, _) => match scanner.skip()? {
                "null" => return Ok(Value::Null),
                number
                    if matches!(first, Some(b'-' | b'0'..=b'9'))
                        && matches!(of, Type::Int(_))
                        && !self.is_exact
                        && number.contains(['.', 'e', 'E']) =>
                {
                    let whole = number.parse::<f64>().ok().and_then(|it| {
                        cast::to_number(Value::Float(it), of).ok().filter(|whole| whole.float() == it.trunc())
                    });
                    return self.checked(whole, number, of);
                }
                other => other,
            },
        };
        let value = match of {
            Type::Bytes => base64::prelude::BASE64_STANDARD
                .decode(text)
                .ok()
                .map(|bytes| Value::Bytes(arena.alloc_slice_copy(&bytes))),
            Type::Decimal(_, scale) if self.is_exact => spelling::parse(text, of, &TimeZone::UTC).filter(|value| {
                *value != Value::Null && places(text).is_some_and(|places| places <= i64::from(*scale))
            }),
            _ => spelling::parse(text, of, &TimeZone::UTC),
        };
        self.checked(value, text, of)
    }

    #[inline]
    fn checked<'a>(&self, value: Option<Value<'a>>, text: &str, of: &Type) -> Result<Value<'a>> {
        value.or(self.ignores_errors.then_some(Value::Null)).ok_or_else(|| spelling::misfit(text, of))
    }

    fn collection<'a>(&self, scanner: &mut Scanner<'a>, of: &Type, arena: &'a Bump) -> Result<Value<'a>> {
        let mut values = ArenaVec::new_in(arena);
        match (of, of.entries()) {
            (Type::Array(element), _) => scanner
                .elements(|scanner| self.converted(scanner, element, &Need::All, arena).map(|it| values.push(it))),
            (_, Some([key, value])) => scanner.members(arena, |scanner, name| {
                values.push(self.checked(spelling::parse(name, key, &TimeZone::UTC), name, key)?);
                self.converted(scanner, value, &Need::All, arena).map(|it| values.push(it))
            }),
            _ => Ok(()),
        }?;
        Ok(Value::List(values.into_bump_slice()))
    }
}

/// How many digits a number needs after its point.
fn places(number: &str) -> Option<i64> {
    let number = number.trim_ascii();
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let fraction = digits.split_once('.').map_or("", |(_, fraction)| fraction.trim_end_matches('0'));
    Some(fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?))
}
