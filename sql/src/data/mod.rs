//! Types, their values, and how those are stored and spelt.

pub mod calendar;
pub mod pattern;
pub mod row;
pub mod spelling;
mod types;
mod value;

pub use types::{FINEST, MOST_DIGITS, Type};
pub use value::{Value, concat, decimal, list, text};
