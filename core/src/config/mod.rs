//! Flat, Samza-style config, and the typed settings that read it.

mod check;
mod origin;
mod setting;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use check::{KnownKey, is_known};
pub use origin::{Effective, Origin};
pub use setting::{Setting, Value};

use crate::settings::{STREAM_NAME, STREAM_SYSTEM};
use crate::{Error, Result, StreamName};

/// A job's settings as text, by key.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Config(BTreeMap<String, String>, #[serde(skip)] BTreeMap<String, Origin>);

impl Config {
    /// The text under a key.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Sets the text under a key.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<String>) {
        let key = key.into();
        self.1.remove(&key);
        self.0.insert(key, value.into());
    }

    /// Removes a key.
    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    /// All keys and values, in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The entries whose keys start with the prefix, without it.
    pub fn under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }

    /// The value under a key, parsed.
    pub fn parse<T: Value>(&self, key: &str) -> Result<Option<T>> {
        self.text(key)
            .map(|text| T::parse(text).map_err(|expected| bad_value(key, self.shown(key), &expected)))
            .transpose()
    }

    /// A setting's value as given under its key or an alias, without its default.
    pub fn optional<T: Value>(&self, setting: &Setting<T>) -> Result<Option<T>> {
        setting.keys().find(|key| self.0.contains_key(key)).map_or(Ok(None), |key| self.parse(&key))
    }

    /// A setting's value or its default. It is an error if there is neither.
    pub fn get<T: Value>(&self, setting: &Setting<T>) -> Result<T> {
        self.optional(setting)?.map_or_else(|| setting.default_value(), Ok)
    }

    /// Sets a setting.
    pub fn set<T>(&mut self, setting: &Setting<T>, value: impl ToString) {
        self.insert(setting.key(), value.to_string());
    }

    /// Binds one of the job's streams, by its id.
    pub fn bind(&mut self, id: &str, stream: &StreamName) {
        self.set(&STREAM_SYSTEM.of(id), &stream.system);
        self.set(&STREAM_NAME.of(id), &stream.name);
    }
}

/// A class's name without `org.apache.` and `samza.`, as providers list it.
pub fn short_class(class: &str) -> &str {
    class.trim().trim_start_matches("org.apache.").trim_start_matches("samza.")
}

fn bad_value(key: &str, text: &str, expected: &str) -> Error {
    Error::config(format!("{key} is {text:?}, which is not valid")).remedy(format!("set it to {expected}"))
}

impl<K: Into<String>, V: Into<String>> Extend<(K, V)> for Config {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| self.insert(key, value));
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Config {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut config = Self::default();
        config.extend(entries);
        config
    }
}

/// Shows keys only, because values may be secrets.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
