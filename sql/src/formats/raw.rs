//! One column as its own bytes.

use std::rc::Rc;

use bumpalo::Bump;
use grete_core::{Error, Result};
use grete_task::codec::Field;

use super::{Format, FormatOptions, Rows, Sign};
use crate::data::{Type, Value};
use crate::need::Need;
use crate::problem::{Checked, problem};

struct Raw {
    of: Type,
    /// How many bytes a number or a boolean has.
    width: usize,
    is_big_endian: bool,
}

pub fn open(options: &FormatOptions) -> Checked<Rc<dyn Format>> {
    options.all.choice(&options.key("charset"), &["UTF-8"])?;
    let is_big_endian =
        options.all.choice(&options.key("endianness"), &["big-endian", "little-endian"])? == "big-endian";
    let (of, width) = match &options.columns[..] {
        [(_, of @ (Type::Text | Type::Bytes | Type::Boolean))] => (of, 1),
        [(_, of @ (Type::Int(bits) | Type::Float(bits)))] => (of, usize::from(bits / 8)),
        _ => {
            return Err(problem(
                options.all.at,
                "the format raw holds one column",
                "make it text, bytes, a boolean or a binary number",
            ));
        }
    };
    Ok(Rc::new(Raw { of: of.clone(), width, is_big_endian }))
}

impl Format for Raw {
    fn name(&self) -> &'static str {
        "raw"
    }

    fn read<'a>(&self, field: Field<'a>, _: &Need, arena: &'a Bump, rows: &mut Rows<'a>) -> Result<()> {
        let bytes = field.required()?;
        let shift = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits = || if self.is_big_endian { bytes.iter().fold(0, shift) } else { bytes.iter().rfold(0, shift) };
        let value = match self.of {
            Type::Text => Value::Text(field.text()?),
            Type::Bytes => Value::Bytes(bytes),
            _ if bytes.len() != self.width => {
                return Err(Error::permanent(format!("{} bytes are no {}", bytes.len(), self.of)));
            }
            Type::Int(size) => Value::wrapped(bits() as i64, size),
            Type::Float(32) => Value::Float(f32::from_bits(bits() as u32).into()),
            Type::Float(_) => Value::Float(f64::from_bits(bits())),
            _ => Value::Bool(bits() != 0),
        };
        rows.push((arena.alloc([value]), Sign::INSERT));
        Ok(())
    }

    fn write(&self, row: &[Value<'_>], _: Sign, into: &mut Vec<u8>) -> Result<()> {
        let bits = match row[0] {
            Value::Bool(is_true) => is_true.into(),
            Value::Int(number) => number as u64,
            Value::Float(number) if self.width == 4 => (number as f32).to_bits().into(),
            Value::Float(number) => number.to_bits(),
            other => {
                into.extend_from_slice(other.bytes());
                return Ok(());
            }
        };
        let start = into.len();
        into.extend_from_slice(&bits.to_le_bytes()[..self.width]);
        if self.is_big_endian {
            into[start..].reverse();
        }
        Ok(())
    }
}
