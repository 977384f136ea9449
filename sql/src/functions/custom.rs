//! Functions that a job's crate adds.

use std::sync::Arc;

use grete_core::{Error, Result};
use jiff::tz::TimeZone;

use super::{Call, cast};
use crate::data::{Type, Value, row};
use crate::expr::Expr;

type Body = dyn Fn(&[Value<'_>], &mut dyn FnMut(Value<'_>)) -> Result<()> + Send + Sync;

/// A scalar function in Rust. It must give the same result for the same arguments.
#[derive(Clone)]
pub struct Function {
    pub(crate) name: String,
    signature: String,
    body: Arc<Body>,
}

impl Function {
    /// A function with a signature such as `count_char(STRING, STRING) BIGINT`.
    ///
    /// `body` gets the arguments, of which any may be null, and hands its result to the closure. That may borrow
    /// from a local variable. The result is null if it hands over none.
    pub fn new(
        signature: &str,
        body: impl Fn(&[Value<'_>], &mut dyn FnMut(Value<'_>)) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (name, types) = signature.split_at(signature.find('(').unwrap_or(0));
        Self { name: name.trim().to_uppercase(), signature: types.into(), body: Arc::new(body) }
    }
}

pub fn bind_custom(function: &Function, args: Vec<Expr>, zone: &TimeZone) -> Result<Expr> {
    let (parameters, result) = crate::syntax::parse_signature(&function.signature)
        .map_err(|problem| problem.in_script(&format!("the signature of {}", function.name), &function.signature))?;
    let mut call = Call { name: function.name.clone(), args, zone };
    if call.args.len() != parameters.len() || call.args.iter().zip(&parameters).any(|(arg, to)| !arg.of.fits(to)) {
        return Err(call.misuse(&format!("({})", Vec::from_iter(parameters.iter().map(Type::to_string)).join(", "))));
    }
    parameters.iter().enumerate().try_for_each(|(at, to)| call.convert(at, to))?;
    let function = function.clone();
    let bytes = std::cell::RefCell::new(Vec::new());
    call.sees_nulls(result.clone(), move |a, env| {
        let bytes = &mut *bytes.borrow_mut();
        bytes.clear();
        (function.body)(a, &mut |value| row::put(&value, bytes))?;
        let value = if bytes.is_empty() {
            Value::Null
        } else {
            row::take(&mut &*env.arena.alloc_slice_copy(bytes), env.arena)?
        };
        match value {
            _ if !is_of(value, &result) => {
                Err(Error::config(format!("{} gave a value that is no {result}", function.name)))
            }
            Value::Int(_) | Value::Float(_) | Value::Decimal(..) if result.is_number() => {
                cast::to_number(value, &result)
            }
            _ => Ok(value),
        }
    })
}

fn is_of(value: Value<'_>, of: &Type) -> bool {
    match (value, of) {
        (Value::List(values), Type::Array(element)) => values.iter().all(|value| is_of(*value, element)),
        (Value::List(values), Type::Row(fields)) => {
            values.len() == fields.len() && values.iter().zip(&**fields).all(|(value, (_, of))| is_of(*value, of))
        }
        (Value::List(values), _) => of.entries().is_some_and(|types| {
            values.len() % 2 == 0 && values.iter().zip(types.iter().cycle()).all(|(value, of)| is_of(*value, of))
        }),
        (Value::Null, _)
        | (Value::Bool(_), Type::Boolean)
        | (Value::Text(_), Type::Text)
        | (Value::Bytes(_), Type::Bytes) => true,
        (Value::Int(_), Type::Int(_) | Type::Date | Type::Time(_)) => true,
        (Value::Float(_), Type::Float(_)) | (Value::Decimal(..), Type::Decimal(..)) => true,
        (Value::Timestamp(_), _) => of.is_timestamp(),
        _ => false,
    }
}
