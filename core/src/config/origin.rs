//! Where each value came from, and whether it may be shown.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Config, KnownKey};

/// A key that holds one of these is taken for a secret's. A false alarm only hides a value.
const SECRET_MARKS: [&str; 11] =
    ["sensitive", "secret", "pass", "pwd", "token", "credential", "jaas", "auth", "private", "key", "sig"];
/// A word of letters and digits that is this long is taken for a token.
const TOKEN_LENGTH: usize = 20;
const MASK: &str = "(secret)";
const HIDDEN: &str = "(not shown)";

/// Those of Grete's settings that take any text, and only ever name something. Commands, options and URLs are not
/// among them.
const NAMING_KEYS: [&str; 26] = [
    "app.class",
    "job.default.system",
    "job.factory.class",
    "job.id",
    "job.logged.store.base.dir",
    "job.name",
    "job.systemstreampartition.grouper.factory",
    "mapreduce.framework.name",
    "metrics.reporter.*.class",
    "metrics.reporter.*.stream",
    "metrics.reporters",
    "stores.*.factory",
    "streams.*.samza.physical.name",
    "streams.*.samza.system",
    "streams.*.time.folders",
    "systems.*.namenode",
    "systems.*.path",
    "systems.*.producer.bootstrap.servers",
    "systems.*.samza.factory",
    "task.inputs",
    "task.log.level",
    "task.name.grouper.factory",
    "yarn.am.container.label",
    "yarn.container.label",
    "yarn.job.view.acl",
    "yarn.queue",
];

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
            || self.text(key).is_some_and(|value| holds_one(value) || grants_access(value) && !is_plain(key))
    }

    /// A key's value as the job's owner may see it, or a mask.
    pub fn shown(&self, key: &str) -> &str {
        if self.is_secret(key) { MASK } else { self.text(key).unwrap_or_default() }
    }

    /// What is set, and then the defaults of what is not, each in key order.
    ///
    /// No test can tell every secret, so only the values of Grete's own plain settings are given.
    pub fn effective(&self) -> Vec<Effective<'_>> {
        let origin = |key| self.1.get(key).map_or("command line", |origin| &origin.place);
        let value = |key| if is_plain(key) || self.is_secret(key) { self.shown(key) } else { HIDDEN };
        let given = self.iter().map(|(key, _)| Effective { key, value: value(key), origin: origin(key) });
        let applies =
            |known: &&KnownKey| known.patterns.iter().all(|key| !key.contains('*') && self.text(key).is_none());
        let defaults = inventory::iter::<KnownKey>.into_iter().filter(applies);
        let defaults: BTreeMap<_, _> =
            defaults.filter_map(|known| Some((*known.patterns.first()?, known.default?))).collect();
        given.chain(defaults.into_iter().map(|(key, value)| Effective { key, value, origin: "default" })).collect()
    }
}

/// Whether a key is one of Grete's own, and its value a number, a choice or a name.
fn is_plain(key: &str) -> bool {
    KnownKey::of(key).any(|known| {
        let is_ours = known.module.split([':', '_']).next() == Some("grete");
        is_ours && (known.has_plain_type || known.patterns.iter().any(|pattern| NAMING_KEYS.contains(pattern)))
    })
}

/// Whether knowing a value may be enough to get in somewhere, as with a webhook's URL or a token.
fn grants_access(value: &str) -> bool {
    let is_token = |word: &str| word.len() >= TOKEN_LENGTH && word.contains(|it: char| it.is_ascii_digit());
    value.contains("://") || value.split(|it: char| !it.is_ascii_alphanumeric()).any(is_token)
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
        assert!(
            is_secret("notify", "https://hooks.example.com/T0/B0/x") && is_secret("bot", "xb-4f9Qz81LmA07cc3Kd92p")
        );
    }

    #[test]
    fn anyone_sees_only_the_values_of_gretes_plain_settings() {
        let shown = |key, value| Config::from_iter([(key, value)]).effective()[0].value.to_owned();
        assert_eq!([shown("task.commit.ms", "5"), shown("app.name", "clicks")], ["5", "clicks"]);
        assert_eq!(shown("streams.in.samza.physical.name", "hdfs://nn/in"), "hdfs://nn/in");
        assert_eq!([shown("door.code", "1234"), shown("job.edition", "x")], [HIDDEN; 2]);
        assert_eq!(shown("job.name", "me:pw@host"), MASK);
    }
}
