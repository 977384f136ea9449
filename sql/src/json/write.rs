//! Writes values as JSON.

use std::io::Write;

use grete_core::json::find_special;
use grete_core::{Error, Result};

use crate::data::spelling::{Spelt, Style};
use crate::data::{Type, Value, decimal};

#[derive(Clone, Default)]
pub struct Writing {
    /// Whether a `T` stands between date and time.
    pub is_iso: bool,
    pub plain_decimals: bool,
    pub omits_nulls: bool,
    pub drops_null_keys: bool,
    /// What stands for a null key of a map.
    pub null_key: Option<String>,
}

#[inline]
fn string(text: &str, into: &mut Vec<u8>) {
    if find_special(text.as_bytes(), 0) < text.len() {
        return serde_json::to_writer(into, text).expect("a vector takes any text");
    }
    into.push(b'"');
    into.extend_from_slice(text.as_bytes());
    into.push(b'"');
}

/// Appends what stands before a member's value.
pub fn label(name: &str, into: &mut Vec<u8>) {
    string(name, into);
    into.push(b':');
}

/// Ends a list whose members are each followed by a comma.
fn close(bracket: u8, into: &mut Vec<u8>) {
    into.pop_if(|last| *last == b',');
    into.push(bracket);
}

impl Writing {
    #[inline(always)]
    pub fn write(&self, value: &Value<'_>, of: &Type, into: &mut Vec<u8>) -> Result<()> {
        match (value, of) {
            (Value::Text(text), _) => string(text, into),
            (Value::Int(number), Type::Int(_)) => {
                into.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes())
            }
            _ => self.write_other(value, of, into)?,
        }
        Ok(())
    }

    /// Writes a row, given what [`label`] has made of its columns' names.
    #[inline]
    pub fn row(&self, values: &[Value<'_>], columns: &[(Vec<u8>, Type)], into: &mut Vec<u8>) -> Result<()> {
        self.object(values, columns, into, |label, into| into.extend_from_slice(label))
    }

    #[inline(always)]
    fn object<N>(
        &self,
        values: &[Value<'_>],
        fields: &[(N, Type)],
        into: &mut Vec<u8>,
        label: impl Fn(&N, &mut Vec<u8>),
    ) -> Result<()> {
        into.push(b'{');
        for (value, (name, of)) in values.iter().zip(fields).filter(|(value, _)| !self.omits_nulls || !value.is_null())
        {
            label(name, into);
            self.write(value, of, into)?;
            into.push(b',');
        }
        close(b'}', into);
        Ok(())
    }

    fn write_other(&self, value: &Value<'_>, of: &Type, into: &mut Vec<u8>) -> Result<()> {
        let spelt = Spelt(*value, of, Style::Data(if self.is_iso { 'T' } else { ' ' }));
        match (*value, of) {
            (Value::Decimal(digits, scale), _) if !self.plain_decimals => {
                write!(into, "{}", decimal::Shortest(digits, scale))?
            }
            (Value::Null | Value::Bool(_) | Value::Decimal(..), _) => write!(into, "{spelt}")?,
            (Value::Float(number), _) if number.is_finite() => write!(into, "{spelt}")?,
            (Value::List(values), Type::Array(element)) => {
                into.push(b'[');
                for value in values {
                    self.write(value, element, into)?;
                    into.push(b',');
                }
                close(b']', into);
            }
            (Value::List(values), Type::Row(fields)) => {
                self.object(values, fields, into, |name, into| label(name, into))?
            }
            (Value::List(values), _) => self.map(values, of.entries().unwrap_or([of; 2]), into)?,
            _ => {
                into.push(b'"');
                spelt.put(into)?;
                into.push(b'"');
            }
        }
        Ok(())
    }

    #[inline]
    fn member(&self, name: &str, value: Value<'_>, of: &Type, into: &mut Vec<u8>) -> Result<()> {
        label(name, into);
        self.write(&value, of, into)?;
        into.push(b',');
        Ok(())
    }

    fn map(&self, entries: &[Value<'_>], [key, value]: [&Type; 2], into: &mut Vec<u8>) -> Result<()> {
        into.push(b'{');
        for entry in entries.chunks(2).filter(|entry| !self.drops_null_keys || !entry[0].is_null()) {
            match (entry[0], &self.null_key) {
                (Value::Text(name), _) => self.member(name, entry[1], value, into)?,
                (Value::Null, Some(name)) => self.member(name, entry[1], value, into)?,
                (Value::Null, None) => {
                    return Err(Error::permanent("a map has a null key").remedy("set 'json.map-null-key.mode'"));
                }
                (other, _) => self.member(&Spelt(other, key, Style::Data(' ')).to_string(), entry[1], value, into)?,
            }
        }
        close(b'}', into);
        Ok(())
    }
}
