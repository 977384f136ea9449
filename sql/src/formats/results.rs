//! Changes for people, as `+I[1, a]`, and for the program that shows a query's result.

use std::io::Write;

use bumpalo::Bump;
use grete_core::{Error, Result};
use grete_task::codec::Field;

use super::{Format, Rows, Sign};
use crate::data::spelling::{Spelt, Style};
use crate::data::{Type, Value, row};
use crate::need::Need;

pub enum Results {
    Printed {
        prefix: String,
        types: Vec<Type>,
    },
    /// The weight, and then the row, as they are stored.
    Encoded,
}

impl Format for Results {
    fn name(&self) -> &'static str {
        "print"
    }

    fn has_changes(&self) -> bool {
        true
    }

    fn read<'a>(&self, _: Field<'a>, _: &Need, _: &'a Bump, _: &mut Rows<'a>) -> Result<()> {
        Err(Error::config("what is printed cannot be read"))
    }

    fn write(&self, row: &[Value<'_>], sign: Sign, into: &mut Vec<u8>) -> Result<()> {
        let Self::Printed { prefix, types } = self else {
            row::put(&Value::Int(sign.weight.signum()), into);
            row::put_all(row, into);
            return Ok(());
        };
        let kind = [["-D", "-U"], ["+I", "+U"]][usize::from(sign.weight > 0)][usize::from(sign.is_update)];
        write!(into, "{prefix}{kind}[")?;
        for (at, (value, of)) in row.iter().zip(types).enumerate() {
            write!(into, "{}{}", if at > 0 { ", " } else { "" }, Spelt(*value, of, Style::Print))?;
        }
        Ok(write!(into, "]")?)
    }
}
