//! Queries of a store's entries, and what they find.

use serde::{Deserialize, Serialize};

use crate::Result;

/// Asks for committed entries of a store. Keys are written as people see them, and compare as their bytes do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StateQuery {
    /// The store's name.
    pub store: String,
    /// Only this key.
    pub key: Option<String>,
    /// Only keys from this one on.
    pub from: Option<String>,
    /// Unless it is empty, it stands for `from`, as a [`Found::raw_key`].
    #[serde(with = "hex", skip_serializing_if = "Vec::is_empty")]
    pub from_raw: Vec<u8>,
    /// Only keys before this one.
    pub to: Option<String>,
    /// Only the task with this partition number.
    pub task: Option<u32>,
    /// At most so many entries: 100 unless it is given, and never more than 10,000.
    pub limit: Option<usize>,
}

/// The first entries that match a query, by key and then by task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// The entries.
    pub entries: Vec<Found>,
    /// The first entry that was left out, without its value.
    pub next: Option<Found>,
}

/// An entry of a store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Found {
    /// The key as it is stored.
    #[serde(with = "hex")]
    pub raw_key: Vec<u8>,
    /// The partition number of the task that has it.
    pub task: u32,
    /// The key as people see it.
    pub key: String,
    /// The value likewise.
    pub value: String,
}

impl Findings {
    /// Keeps as many of the entries, which must be in order, as a query may return: at most a mebibyte beyond the first.
    pub fn first_of(entries: impl Iterator<Item = Result<Found>>, query: &StateQuery) -> Result<Self> {
        let (mut findings, mut bytes) = (Self::default(), 0);
        for entry in entries {
            let entry = entry?;
            if findings.entries.len() >= query.limit.unwrap_or(100).min(10_000) || bytes > 1 << 20 {
                findings.next = Some(Found { value: String::new(), ..entry });
                break;
            }
            bytes += entry.key.len() + entry.value.len();
            findings.entries.push(entry);
        }
        Ok(findings)
    }

    /// Adds what other tasks have found, leaving no gap before the last entry.
    pub fn merge(self, other: Self, query: &StateQuery) -> Result<Self> {
        let next = self.next.into_iter().chain(other.next).min();
        let mut entries = [self.entries, other.entries].concat();
        entries.retain(|entry| next.as_ref().is_none_or(|next| entry < next));
        entries.sort_unstable();
        let merged = Self::first_of(entries.into_iter().map(Ok), query)?;
        Ok(Self { next: merged.next.or(next), ..merged })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_findings_are_the_first_of_all_entries() {
        let query = StateQuery { limit: Some(3), ..StateQuery::default() };
        let of = |task, keys: &str| {
            let found = |key| Ok(Found { raw_key: vec![key], task, key: char::from(key).into(), value: "v".into() });
            Findings::first_of(keys.bytes().map(found), &query).unwrap()
        };
        let merged =
            [of(1, "bcdef"), of(2, "z")].into_iter().try_fold(of(0, "ac"), |all, more| all.merge(more, &query));
        let Findings { entries, next } = merged.unwrap();
        let places: Vec<_> = entries.iter().chain(&next).map(|entry| format!("{}{}", entry.key, entry.task)).collect();
        assert_eq!((places.join(" ").as_str(), entries.len()), ("a0 b1 c0 c1", 3));
    }
}
