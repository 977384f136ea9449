//! The built-in scalar functions and operators. Each checks its arguments' types, and picks the code for them.

pub mod aggregates;
mod arithmetic;
pub mod cast;
mod collections;
mod custom;
mod encodings;
mod json;
mod logic;
mod math;
mod patterns;
mod strings;
pub mod time;

use std::rc::Rc;

use grete_core::{Error, Result};
use jiff::tz::TimeZone;

use crate::data::{FINEST, Type, Value};
use crate::expr::{Env, Expr, Kind};
pub use custom::Function;
pub(crate) use custom::bind_custom;

/// The names of a function, with commas between them, and how a call of it is bound.
type Builtin = (&'static str, fn(Call<'_>) -> Result<Expr>);

const FAMILIES: [&[Builtin]; 9] = [
    arithmetic::FUNCTIONS,
    collections::FUNCTIONS,
    encodings::FUNCTIONS,
    json::FUNCTIONS,
    logic::FUNCTIONS,
    math::FUNCTIONS,
    patterns::FUNCTIONS,
    strings::FUNCTIONS,
    time::FUNCTIONS,
];

fn all() -> impl Iterator<Item = (&'static str, fn(Call<'_>) -> Result<Expr>)> {
    FAMILIES.into_iter().flatten().flat_map(|(names, bind)| names.split(',').map(|name| (name, *bind)))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name)
}

/// Binds a call of a built-in function, whose name is in upper case.
pub fn call(name: &str, args: Vec<Expr>, zone: &TimeZone) -> Result<Expr> {
    let Some((_, bind)) = all().find(|(known, _)| *known == name) else {
        return Err(Error::config(format!("the function {name} is not known, or not supported"))
            .remedy(crate::problem::suggestion(name, names().chain(aggregates::names()))));
    };
    bind(Call { name: name.into(), args, zone })
}

/// A call that is being bound.
pub struct Call<'a> {
    name: String,
    args: Vec<Expr>,
    zone: &'a TimeZone,
}

impl Call<'_> {
    fn types(&self) -> String {
        Vec::from_iter(self.args.iter().map(|arg| arg.of.to_string())).join(", ")
    }

    fn misuse(&self, wanted: &str) -> Error {
        Error::config(format!("{} cannot take ({})", self.name, self.types()))
            .remedy(format!("give it {wanted}; CAST changes a type"))
    }

    /// Checks and converts the arguments by a letter for each. Those after `?` are optional, and `*` repeats the last.
    fn takes(mut self, signature: &str) -> Result<Self> {
        let letters = Vec::from_iter(signature.chars().filter(char::is_ascii_alphabetic));
        let least = signature.find('?').unwrap_or(letters.len());
        let most = if signature.ends_with('*') { usize::MAX } else { letters.len() };
        let convert = |(at, arg): (usize, &Expr)| {
            let to = parameter(letters[at.min(letters.len() - 1)], &arg.of).1?;
            cast::cast(arg.clone(), &to, self.zone).ok()
        };
        let fits = (least..=most).contains(&self.args.len());
        match fits.then(|| self.args.iter().enumerate().map(convert).collect()).flatten() {
            Some(args) => self.args = args,
            None => {
                let word = |(at, letter): (usize, &char)| {
                    format!("{}{}", if at >= least { "perhaps " } else { "" }, parameter(*letter, &Type::Null).0)
                };
                let words = Vec::from_iter(letters.iter().enumerate().map(word)).join(", ");
                return Err(self.misuse(&format!("({words}{})", if most == usize::MAX { ", …" } else { "" })));
            }
        }
        Ok(self)
    }

    /// Converts the arguments at some places to their common type, and gives that.
    fn unify(&mut self, places: impl Iterator<Item = usize> + Clone) -> Result<Type> {
        let common = places.clone().try_fold(Type::Null, |common, at| common.common(&self.args[at].of));
        let common = common.ok_or_else(|| self.misuse("values of one type"))?;
        for at in places {
            self.convert(at, &common)?;
        }
        Ok(common)
    }

    fn convert(&mut self, at: usize, to: &Type) -> Result<()> {
        self.args[at] = cast::cast(self.args[at].clone(), to, self.zone)?;
        Ok(())
    }

    fn of(&self, at: usize) -> Type {
        self.args[at].of.clone()
    }

    /// An argument that must be known before the job runs.
    fn constant(&self, at: usize) -> Result<Value<'_>> {
        let value = self.args.get(at).and_then(Expr::value).filter(|value| !value.is_null());
        value.ok_or_else(|| Error::config(format!("argument {} of {} must be a literal", at + 1, self.name)))
    }

    /// The script's zone, on which the result then depends.
    fn zone(&mut self) -> TimeZone {
        self.name = format!("{} in {}", self.name, zone_name(self.zone));
        self.zone.clone()
    }

    /// Turns a text argument into something that takes long to make, once if it is a literal and else for each row.
    fn prepared<T: 'static>(
        &self,
        at: usize,
        make: impl Fn(&str) -> Result<T> + 'static,
    ) -> Result<impl Fn(Value<'_>) -> Result<Rc<T>> + 'static> {
        let fixed = self.constant(at).ok().map(|text| make(text.text()).map(Rc::new)).transpose()?;
        Ok(move |text: Value<'_>| fixed.clone().map_or_else(|| make(text.text()).map(Rc::new), Ok))
    }

    /// Fills in an argument that was left out.
    fn or(mut self, at: usize, default: &str) -> Self {
        if self.args.len() == at {
            self.args.push(Expr::constant(Value::Text(default), Type::Text));
        }
        self
    }

    /// Its result is null if any argument is.
    fn gives(
        self,
        of: Type,
        body: impl for<'a> Fn(&[Value<'a>], Env<'a>) -> Result<Value<'a>> + 'static,
    ) -> Result<Expr> {
        Ok(Expr::strict(&self.name, self.args, of, body))
    }

    fn sees_nulls(
        self,
        of: Type,
        body: impl for<'a> Fn(&[Value<'a>], Env<'a>) -> Result<Value<'a>> + 'static,
    ) -> Result<Expr> {
        Ok(Expr::lenient(&self.name, self.args, of, body))
    }

    /// Its result is another each time.
    fn varies(
        self,
        of: Type,
        body: impl for<'a> Fn(&[Value<'a>], Env<'a>) -> Result<Value<'a>> + 'static,
    ) -> Result<Expr> {
        let kind = Kind::Call { name: self.name.into(), is_strict: true, body: Rc::new(body) };
        let size = 1 + self.args.iter().map(|arg| arg.size).sum::<usize>();
        Ok(Expr { kind, args: self.args.into(), of, size, is_volatile: true })
    }
}

pub fn zone_name(zone: &TimeZone) -> String {
    zone.iana_name().map_or_else(|| zone.to_offset(jiff::Timestamp::UNIX_EPOCH).to_string(), String::from)
}

/// What a signature's letter is called, and the type that it makes of an argument's, if it takes that.
fn parameter(letter: char, given: &Type) -> (&'static str, Option<Type>) {
    let is_null = *given == Type::Null;
    let converted = |fits: bool, to: Type| (fits || is_null).then_some(to);
    let kept = |fits: bool, of_null: Type| if fits { Some(given.clone()) } else { is_null.then_some(of_null) };
    match letter {
        's' => ("text", converted(*given == Type::Text, Type::Text)),
        'c' => ("text", converted(!given.is_composite(), Type::Text)),
        'y' => ("text or bytes", kept(matches!(given, Type::Text | Type::Bytes), Type::Bytes)),
        'b' => ("a boolean", converted(*given == Type::Boolean, Type::Boolean)),
        'i' => ("an integer", kept(matches!(given, Type::Int(_)), Type::INT)),
        'n' => ("a number", kept(given.is_number(), Type::INT)),
        'd' => ("a number", converted(given.is_number(), Type::DOUBLE)),
        't' if *given == Type::Text => ("", Some(Type::Timestamp(FINEST))),
        't' => ("a date or a time", kept(given.is_temporal(), Type::Timestamp(FINEST))),
        'l' => ("an array", matches!(given, Type::Array(_)).then(|| given.clone())),
        'm' => ("a map", given.entries().map(|_| given.clone())),
        _ => ("any value", Some(given.clone())),
    }
}

/// The longest text that a function makes from a count.
const LONGEST_TEXT: usize = 64 << 20;

fn check_length(bytes: usize) -> Result<()> {
    if bytes <= LONGEST_TEXT {
        return Ok(());
    }
    Err(Error::permanent(format!("the result would be longer than {} MiB", LONGEST_TEXT >> 20)))
}
