//! Reads JSON as values of known types, as leniently as Flink does.

use base64::Engine;
use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use grete_core::{Error, Result};
use jiff::tz::TimeZone;

use crate::data::{Type, Value, row, spelling};
use crate::functions::cast;
use crate::json::{Scanner, compact};
use crate::need::Need;

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// Whether a field that does not fit is null.
    pub ignores_errors: bool,
    pub needs_all_fields: bool,
    /// Whether a fraction is refused where an integer is expected, and not cut off.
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
            if !fields.get(next).is_some_and(|(name, _)| scanner.known_name(name)) {
                let name = scanner.name(arena)?;
                let mut places = (next..fields.len()).chain(0..next);
                let Some(place) = places.find(|at| fields[*at].0 == name) else { return scanner.pass() };
                at = place;
            }
            next = at + 1;
            found.iter_mut().for_each(|found| found[at] = true);
            if !need.of(at).is_any() {
                return scanner.pass();
            }
            values[at] = self
                .value(scanner, &fields[at].1, need.of(at), arena)
                .map_err(|error| error.context(format!("column {}", fields[at].0)))?;
            Ok(())
        })?;
        match found.and_then(|found| found.iter().position(|found| !found)) {
            Some(at) => Err(Error::permanent(format!("the field {} is missing", fields[at].0))),
            None => Ok(values),
        }
    }

    #[inline(always)]
    pub fn value<'a>(&self, scanner: &mut Scanner<'a>, of: &Type, need: &Need, arena: &'a Bump) -> Result<Value<'a>> {
        let mut ahead = scanner.clone();
        let usual = match (ahead.peek(), of) {
            (Some(b'"'), Type::Text) => Some(Value::Text(ahead.string(arena)?)),
            (Some(b'n'), _) => ahead.null().then_some(Value::Null),
            (_, Type::Int(bits)) => ahead.natural().filter(|number| number >> (bits - 1) == 0).map(Value::Int),
            _ => None,
        };
        let Some(value) = usual else { return self.converted(scanner, of, need, arena) };
        *scanner = ahead;
        Ok(value)
    }

    /// Reads a value in any spelling.
    fn converted<'a>(&self, scanner: &mut Scanner<'a>, of: &Type, need: &Need, arena: &'a Bump) -> Result<Value<'a>> {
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
            (Type::Array(element), _) => {
                scanner.elements(|scanner| self.value(scanner, element, &Need::All, arena).map(|it| values.push(it)))
            }
            (_, Some([key, value])) => scanner.members(arena, |scanner, name| {
                values.push(self.checked(spelling::parse(name, key, &TimeZone::UTC), name, key)?);
                self.value(scanner, value, &Need::All, arena).map(|it| values.push(it))
            }),
            _ => Ok(()),
        }?;
        Ok(Value::List(values.into_bump_slice()))
    }
}
