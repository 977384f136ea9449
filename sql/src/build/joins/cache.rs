//! The answers to a worker's lookups, of which those that were used last are kept.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use crate::connectors::Caching;

/// Packed rows.
pub type Answer = Rc<[Vec<u8>]>;

struct Entry {
    answer: Answer,
    written: i64,
    used: i64,
}

/// When the newer half is full, the older one is dropped. What is used moves into the newer.
pub struct Cache {
    caching: Caching,
    newer: HashMap<Box<[u8]>, Entry>,
    newer_rows: usize,
    older: HashMap<Box<[u8]>, Entry>,
}

impl Cache {
    pub fn new(caching: Caching) -> Self {
        Self { caching, newer: HashMap::new(), newer_rows: 0, older: HashMap::new() }
    }

    #[inline]
    pub fn get(&mut self, key: &[u8], now: i64) -> Option<Answer> {
        let Caching { after_write, after_access, .. } = self.caching;
        let lasts = |life: Option<Duration>, since: i64| {
            life.is_none_or(|life| u128::from(now.abs_diff(since)) < life.as_millis())
        };
        let is_fresh = |entry: &Entry| lasts(after_write, entry.written) && lasts(after_access, entry.used);
        if let Some(entry) = self.newer.get_mut(key) {
            return is_fresh(entry).then(|| {
                entry.used = now;
                entry.answer.clone()
            });
        }
        let (key, entry) = self.older.remove_entry(key).filter(|(_, entry)| is_fresh(entry))?;
        let answer = entry.answer.clone();
        self.insert(key, Entry { used: now, ..entry });
        Some(answer)
    }

    pub fn put(&mut self, key: Box<[u8]>, answer: &Answer, now: i64) {
        if self.caching.keeps_missing || !answer.is_empty() {
            self.insert(key, Entry { answer: answer.clone(), written: now, used: now });
        }
    }

    fn insert(&mut self, key: Box<[u8]>, entry: Entry) {
        let rows_of = |entry: &Entry| entry.answer.len().max(1);
        let half = self.caching.most_rows.div_ceil(2);
        self.newer_rows -= self.newer.remove(&key).as_ref().map_or(0, rows_of);
        if rows_of(&entry) > half {
            return;
        } else if self.newer_rows + rows_of(&entry) > half {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.newer_rows = 0;
        }
        self.newer_rows += rows_of(&entry);
        self.newer.insert(key, entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_go_by_age_by_disuse_and_for_room() {
        let life = |ms| Some(Duration::from_millis(ms));
        let mut cache =
            Cache::new(Caching { most_rows: 4, after_write: life(100), after_access: life(60), keeps_missing: false });
        let row = Answer::from([vec![7]]);
        cache.put([0].into(), &Answer::from([]), 0);
        assert!(cache.get(&[0], 0).is_none());
        for key in 1..100 {
            cache.put([key].into(), &row, 0);
            assert!(cache.get(&[1], 0).is_some() && cache.newer.len() + cache.older.len() <= 4);
        }
        assert!(cache.get(&[2], 0).is_none());
        assert!(cache.get(&[1], 50).is_some() && cache.get(&[1], 99).is_some());
        assert!(cache.get(&[99], 60).is_none() && cache.get(&[1], 100).is_none());
    }
}
