//! Finds bad values and misspelt keys before anything starts.

use super::{Config, Value, bad_value};
use crate::{Error, Result};

/// Keys shorter than this are taken for misspelt after one edit, longer ones after two.
const SHORT_KEY: usize = 12;

/// A key of ours, as [`setting!`](crate::setting) registers it. In a pattern, `*` stands for one name.
pub struct KnownKey {
    pub(super) patterns: &'static [&'static str],
    pub(super) default: Option<&'static str>,
    /// The module that declares it.
    pub(super) module: &'static str,
    pub(super) has_plain_type: bool,
    expectation: fn(&str) -> Option<String>,
}

inventory::collect!(KnownKey);

impl KnownKey {
    /// A key and its aliases, whose values must parse as `T`.
    pub const fn new<T: Value>(
        module: &'static str,
        patterns: &'static [&'static str],
        default: Option<&'static str>,
    ) -> Self {
        Self { patterns, default, module, has_plain_type: T::IS_PLAIN, expectation: |text| T::parse(text).err() }
    }

    /// The declarations of a key.
    pub(super) fn of(key: &str) -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Self>.into_iter().filter(move |known| known.patterns.iter().any(|it| fill(it, key) == key))
    }
}

impl Config {
    /// Refuses a value that its setting cannot parse, and a key that is nearly one of ours. Other keys are the job's.
    pub fn check(&self) -> Result<()> {
        self.iter().try_for_each(|(key, text)| check_entry(key, text, self.shown(key)))
    }
}

/// Whether a key is one of Grete's.
pub fn is_known(key: &str) -> bool {
    KnownKey::of(key).next().is_some()
}

fn check_entry(key: &str, text: &str, shown: &str) -> Result<()> {
    let reach = if key.len() < SHORT_KEY { 1 } else { 2 };
    let nearest = inventory::iter::<KnownKey>
        .into_iter()
        .flat_map(|known| known.patterns.iter().map(move |pattern| (fill(pattern, key), known)))
        .filter(|(ours, _)| ours.len().abs_diff(key.len()) <= reach)
        .map(|(ours, known)| {
            (ours != key, strsim::osa_distance(&key.to_ascii_lowercase(), &ours.to_ascii_lowercase()), ours, known)
        })
        .min_by(|a, b| (a.0, a.1, &a.2).cmp(&(b.0, b.1, &b.2)));
    match nearest {
        Some((false, _, _, known)) => {
            (known.expectation)(text).map_or(Ok(()), |expected| Err(bad_value(key, shown, &expected)))
        }
        Some((true, edits, ours, _)) if edits <= reach => Err(Error::config(format!("unknown config key {key}"))
            .remedy(format!("did you mean {ours}? If the key is the job's own, give it a name less like Grete's"))),
        _ => Ok(()),
    }
}

/// The pattern with each `*` replaced by the key's name at that place.
fn fill(pattern: &str, key: &str) -> String {
    let mut names = key.split('.');
    let parts: Vec<&str> =
        pattern.split('.').map(|part| names.next().filter(|_| part == "*").unwrap_or(part)).collect();
    parts.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(key: &str, value: &str) -> String {
        Config::from_iter([(key, value)]).check().err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn suggests_the_key_that_was_meant() {
        assert!(check("task.comit.ms", "5").contains("did you mean task.commit.ms?"));
        assert!(check("Task.Commit.ms", "5").contains("did you mean task.commit.ms?"));
        assert!(check("stream.Clicks.samza.system", "k").contains("did you mean streams.Clicks.samza.system?"));
    }

    #[test]
    fn names_a_bad_value_and_what_would_do() {
        let message = check("task.commit.ms", "soon");
        assert!(message.contains("task.commit.ms is \"soon\"") && message.contains("milliseconds"), "{message}");
        assert!(check("yarn.container.count", "0").contains("1 or more"));
    }

    #[test]
    fn leaves_valid_keys_and_the_jobs_own_alone() {
        assert_eq!(check("task.commit.ms", " 250 "), "");
        assert_eq!(check("clicks.threshold", "whatever"), "");
    }
}
