//! A table's `WITH` clause. Each option must be asked for by the code that it steers, or it is refused.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use grete_core::config::Value;
use grete_core::{Error, Result};

use crate::problem::{At, Checked, Problem, problem, suggestion, unsupported};
use crate::quoting::is_secret;
use crate::syntax::ast::Property;

/// An option whose references, such as `${env:NAME}`, are replaced.
#[derive(Clone)]
pub struct Given {
    pub property: Property,
    pub has_reference: bool,
}

pub struct Options {
    /// Where the table is defined.
    pub at: usize,
    given: Vec<Given>,
    asked: RefCell<BTreeSet<String>>,
    /// Those that tune Flink, and change nothing here.
    pub idle: RefCell<Vec<String>>,
}

impl Given {
    pub fn is_secret(&self) -> bool {
        self.has_reference || is_secret(&self.property.key, &self.property.value)
    }
}

impl Options {
    pub fn new(at: usize, given: Vec<Given>) -> Self {
        Self { at, given, asked: RefCell::default(), idle: RefCell::default() }
    }

    pub fn given(&self, key: &str) -> Option<&Given> {
        self.asked.borrow_mut().insert(key.into());
        self.given.iter().rfind(|given| given.property.key == key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.given(key).map(|given| &*given.property.value)
    }

    pub fn required(&self, key: &str) -> Checked<&str> {
        self.text(key).ok_or_else(|| {
            problem(self.at, format!("this table lacks the option '{key}'"), "add it to its WITH clause")
        })
    }

    /// Where an option stands, or else the table.
    pub fn place(&self, key: &str) -> usize {
        self.given(key).map_or(self.at, |given| given.property.at)
    }

    pub fn wrong(&self, key: &str, wanted: impl std::fmt::Display) -> Problem {
        problem(self.place(key), format!("this value of '{key}' is not supported"), format!("set it to {wanted}"))
    }

    pub fn parsed<T: Value>(&self, key: &str) -> Checked<Option<T>> {
        self.text(key).map(|text| T::parse(text).map_err(|wanted| self.wrong(key, wanted))).transpose()
    }

    pub fn flag(&self, key: &str) -> Checked<bool> {
        Ok(self.parsed(key)?.unwrap_or(false))
    }

    pub fn duration(&self, key: &str) -> Checked<Option<Duration>> {
        self.text(key).map(|text| duration(text).at(self.place(key))).transpose()
    }

    /// One of some words, of which the first is the default.
    pub fn choice(&self, key: &str, choices: &[&'static str]) -> Checked<&'static str> {
        let text = self.text(key).unwrap_or(choices[0]);
        choices
            .iter()
            .copied()
            .find(|choice| choice.eq_ignore_ascii_case(text))
            .ok_or_else(|| self.wrong(key, choices.join(" or ")))
    }

    /// All that start with a prefix, each without it.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Given)> {
        self.given
            .iter()
            .filter_map(move |given| Some((given.property.key.strip_prefix(prefix)?, self.given(&given.property.key)?)))
    }

    /// Takes options that change no result, and that Grete has no use for.
    pub fn tolerate(&self, keys: &[&str]) {
        self.idle.borrow_mut().extend(keys.iter().filter(|key| self.given(key).is_some()).map(|key| key.to_string()));
    }

    pub fn refuse_the_rest(&self) -> Checked<()> {
        let asked = self.asked.borrow();
        let Some(Given { property, .. }) = self.given.iter().find(|given| !asked.contains(&given.property.key)) else {
            return Ok(());
        };
        let remedy = format!("remove it, or {}", suggestion(&property.key, asked.iter().map(|key| &**key)));
        Err(unsupported(property.at, format!("the option '{}'", property.key), remedy))
    }
}

/// A number and one of some units, each with its names.
fn amount(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (digits, unit) =
        text.trim().split_at(text.trim().find(|it: char| !it.is_ascii_digit()).unwrap_or(text.trim().len()));
    let (_, size) =
        units.iter().find(|(names, _)| names.split(',').any(|name| name.eq_ignore_ascii_case(unit.trim())))?;
    digits.parse::<u64>().ok()?.checked_mul(*size)
}

pub fn duration(text: &str) -> Result<Duration> {
    let units = [
        (",ms,milli,millis,millisecond,milliseconds", 1),
        ("s,sec,secs,second,seconds", 1000),
        ("m,min,minute,minutes", 60_000),
        ("h,hour,hours", 3_600_000),
        ("d,day,days", 86_400_000),
    ];
    amount(text, &units)
        .map(Duration::from_millis)
        .ok_or_else(|| Error::config("this is no duration").remedy("write it like '30 s' or '1 h'"))
}

pub fn size(text: &str) -> Option<u64> {
    amount(text, &[(",b,bytes", 1), ("k,kb", 1 << 10), ("m,mb", 1 << 20), ("g,gb", 1 << 30)])
}
