//! A value, which borrows its text from the record at hand or from an arena that is emptied after each record.

pub mod decimal;

use std::cmp::Ordering;
use std::fmt::{Display, Write};

use bumpalo::Bump;

/// A value of some [`Type`](super::Type).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Value<'a> {
    /// Null, in any type.
    #[default]
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer, a date, a time of day or an interval.
    Int(i64),
    /// A float or a double.
    Float(f64),
    /// A decimal's digits, and how many of them follow the point.
    Decimal(i128, u8),
    /// Text.
    Text(&'a str),
    /// Bytes.
    Bytes(&'a [u8]),
    /// Microseconds since 1970.
    Timestamp(i64),
    /// An array, a map, a multiset or a row.
    List(&'a [Value<'a>]),
}

/// The accessors are for values whose type is known. For any other they give zero, or nothing.
impl<'a> Value<'a> {
    /// Whether it is null.
    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether it is true.
    #[inline]
    pub fn is_true(self) -> bool {
        matches!(self, Self::Bool(true))
    }

    /// An integer, or a timestamp's microseconds.
    #[inline]
    pub fn int(self) -> i64 {
        if let Self::Int(number) | Self::Timestamp(number) = self { number } else { 0 }
    }

    /// Any number, as a double.
    #[inline]
    pub fn float(self) -> f64 {
        match self {
            Self::Float(number) => number,
            Self::Decimal(digits, scale) => decimal::to_float(digits, scale),
            other => other.int() as f64,
        }
    }

    /// An exact number's digits and scale.
    #[inline]
    pub fn decimal(self) -> (i128, u8) {
        if let Self::Decimal(digits, scale) = self { (digits, scale) } else { (self.int().into(), 0) }
    }

    /// Text.
    #[inline]
    pub fn text(self) -> &'a str {
        if let Self::Text(text) = self { text } else { "" }
    }

    /// Bytes, or those of text.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        if let Self::Bytes(bytes) = self { bytes } else { self.text().as_bytes() }
    }

    /// The values in an array, a map or a row.
    #[inline]
    pub fn list(self) -> &'a [Self] {
        if let Self::List(values) = self { values } else { &[] }
    }

    /// Orders two values of one type, or two exact numbers. Null is lowest, and NaN highest.
    #[inline(always)]
    pub(crate) fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) | (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(&b),
            _ => self.compare_others(other),
        }
    }

    fn compare_others(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Null, _) | (_, Self::Null) => other.is_null().cmp(&self.is_null()),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(&b),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => {
                let mut orders = a.iter().zip(b).map(|(a, b)| a.compare(*b));
                orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
            }
            _ => decimal::compare(self.decimal(), other.decimal()),
        }
    }

    /// Becomes a copy. Loading all of a value at once would stall the processor, if it has just been written in parts.
    #[inline(always)]
    pub(crate) fn set(&mut self, value: &Self) {
        match *value {
            Self::Int(number) => *self = Self::Int(number),
            Self::Timestamp(micros) => *self = Self::Timestamp(micros),
            Self::Text(text) => *self = Self::Text(text),
            _ => *self = *value,
        }
    }

    /// An integer as Java keeps it in so many bits.
    #[inline]
    pub(crate) fn wrapped(number: i64, bits: u8) -> Self {
        Self::Int(number << (64 - bits) >> (64 - bits))
    }

    /// A binary fraction of so many bits.
    #[inline]
    pub(crate) fn rounded(number: f64, bits: u8) -> Self {
        Self::Float(if bits == 32 { f64::from(number as f32) } else { number })
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl From<bool> for Value<'_> {
    #[inline]
    fn from(is_true: bool) -> Self {
        Self::Bool(is_true)
    }
}

impl From<i64> for Value<'_> {
    #[inline]
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

/// Text in an arena.
pub fn text(arena: &Bump, text: impl Display) -> Value<'_> {
    let mut written = bumpalo::collections::String::new_in(arena);
    // An arena takes any text.
    let _ = write!(written, "{text}");
    Value::Text(written.into_bump_str())
}

/// Texts, one after another.
pub fn concat<'a, T>(arena: &'a Bump, parts: impl IntoIterator<Item = T>) -> Value<'a>
where
    bumpalo::collections::String<'a>: Extend<T>,
{
    let mut whole = bumpalo::collections::String::new_in(arena);
    whole.extend(parts);
    Value::Text(whole.into_bump_str())
}

/// A list in an arena.
pub fn list<'a>(arena: &'a Bump, values: impl IntoIterator<Item = Value<'a>>) -> Value<'a> {
    Value::List(bumpalo::collections::Vec::from_iter_in(values, arena).into_bump_slice())
}
