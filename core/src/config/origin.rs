//! Where each value came from, and whether it may be shown.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Config, KnownKey};

/// A key that holds one of these is taken for a secret's. A false alarm only hides a value.
const SECRET_MARKS: [&str; 11] =
    ["sensitive", "secret", "pass", "pwd", "token", "credential", "jaas", "auth", "private", "key", "sig"];
const MASK: &str = "(secret)";

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// A file's name, or other words for people.
    pub place: String,
    /// Whether it is a secret, whatever it looks like.
    pub is_secret: bool,
}

/// A setting as anyone may see it.
pub struct Effective<'a> {
    /// Its key.
    pub key: &'a str,
    /// Its value, or a mask.
    pub value: &'a str,
    /// Where that came from.
    pub origin: &'a str,
}

impl Config {
    /// Sets the text under a key, and notes where it came from.
    pub fn insert_from(&mut self, place: impl Into<String>, key: impl Into<String>, value: impl Into<String>) {
        let key = key.into();
        self.0.insert(key.clone(), value.into());
        self.1.insert(key, Origin { place: place.into(), is_secret: false });
    }

    /// By key, where values came from. Those that are missing follow from the command line.
    pub fn origins(&mut self) -> &mut BTreeMap<String, Origin> {
        &mut self.1
    }

    /// Whether a key's value must stay out of environments, logs, pages and messages.
    pub fn is_secret(&self, key: &str) -> bool {
        let is_marked = |text: &str| SECRET_MARKS.iter().any(|mark| text.to_lowercase().contains(mark));
        // Options, URLs with a login, JSON and PEM can hold a secret under any key.
        let holds_one = |value: &str| value.contains('@') || value.contains(['=', ':', ' ']) && is_marked(value);
        self.1.get(key).is_some_and(|origin| origin.is_secret)
            || is_marked(key)
            || self.text(key).is_some_and(holds_one)
    }

    /// A key's value, or a mask.
    pub fn shown(&self, key: &str) -> &str {
        if self.is_secret(key) { MASK } else { self.text(key).unwrap_or_default() }
    }

    /// What is set, and then the defaults of what is not, each in key order.
    pub fn effective(&self) -> Vec<Effective<'_>> {
        let origin = |key| self.1.get(key).map_or("command line", |origin| &origin.place);
        let given = self.iter().map(|(key, _)| Effective { key, value: self.shown(key), origin: origin(key) });
        let applies =
            |known: &&KnownKey| known.patterns.iter().all(|key| !key.contains('*') && self.text(key).is_none());
        let defaults = inventory::iter::<KnownKey>.into_iter().filter(applies);
        let defaults: BTreeMap<_, _> =
            defaults.filter_map(|known| Some((*known.patterns.first()?, known.default?))).collect();
        given.chain(defaults.into_iter().map(|(key, value)| Effective { key, value, origin: "default" })).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_by_their_key_or_their_value() {
        let is_secret = |key, value| Config::from_iter([(key, value)]).is_secret(key);
        assert!(is_secret("db.Password", "x") && is_secret("sensitive.x", "x"));
        assert!(is_secret("db.url", "postgres://me:x@db") && is_secret("task.opts", "-Dapi.token=x"));
        assert!(!is_secret("job.name", "by-key") && !is_secret("yarn.queue", "default"));
    }
}
