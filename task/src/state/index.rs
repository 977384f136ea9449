//! A cache's keys in order. Short ones lie in the tree's nodes, so that a search follows no pointer and calls nothing.

use std::cmp::Ordering;
use std::collections::{BTreeSet, btree_set};
use std::ops::{Bound, RangeBounds};

use grete_connector::store::KeyRange;

const HEAD_BYTES: usize = 32;
/// What a key takes in nodes that are about two thirds full.
const KEY_BYTES: usize = size_of::<Key>() * 3 / 2;

#[derive(PartialEq, Eq)]
pub(super) struct Key {
    /// Its first bytes, and then zeros.
    head: [u8; HEAD_BYTES],
    whole: Whole,
}

/// Of two keys with one head, this decides which comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Whole {
    Short(u8),
    Long(Box<[u8]>),
}

impl Key {
    #[inline]
    pub fn new(key: &[u8]) -> Self {
        let mut head = [0; HEAD_BYTES];
        let length = key.len().min(HEAD_BYTES);
        head[..length].copy_from_slice(&key[..length]);
        Self { head, whole: if key.len() > length { Whole::Long(key.into()) } else { Whole::Short(length as u8) } }
    }

    /// The first key after all that start with a prefix, if there is one.
    #[inline]
    pub fn after_all(prefix: &[u8]) -> Option<Self> {
        let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
        let mut key = Self::new(&prefix[..=last]);
        key.head.get_mut(last).into_iter().for_each(|byte| *byte += 1);
        if let Whole::Long(bytes) = &mut key.whole {
            bytes[last] += 1;
        }
        Some(key)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.whole {
            Whole::Short(length) => &self.head[..usize::from(*length)],
            Whole::Long(bytes) => bytes,
        }
    }
}

impl Ord for Key {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        for (own, others) in self.head.as_chunks().0.iter().zip(other.head.as_chunks().0) {
            if own != others {
                return u64::from_be_bytes(*own).cmp(&u64::from_be_bytes(*others));
            }
        }
        self.whole.cmp(&other.whole)
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A range of keys.
pub(super) struct Span(pub Bound<Key>, pub Bound<Key>);

impl Span {
    pub fn of((from, to): &KeyRange) -> Self {
        Self(from.as_ref().map(|key| Key::new(key)), to.as_ref().map(|key| Key::new(key)))
    }

    pub fn is_empty(&self) -> bool {
        match (&self.0, &self.1) {
            (Bound::Included(from), Bound::Included(to)) => from > to,
            (Bound::Included(from) | Bound::Excluded(from), Bound::Included(to) | Bound::Excluded(to)) => from >= to,
            _ => false,
        }
    }

    pub fn to_owned(&self) -> KeyRange {
        (self.0.as_ref().map(|key| key.bytes().to_vec()), self.1.as_ref().map(|key| key.bytes().to_vec()))
    }
}

#[derive(Default)]
pub(super) struct Index {
    keys: BTreeSet<Key>,
    /// What the long keys take outside the tree, with the allocator's share.
    heap_bytes: usize,
}

fn heap_bytes(key: &[u8]) -> usize {
    if key.len() > HEAD_BYTES { key.len() + 24 } else { 0 }
}

impl Index {
    pub fn insert(&mut self, key: &[u8]) {
        self.keys.insert(Key::new(key));
        self.heap_bytes += heap_bytes(key);
    }

    pub fn remove(&mut self, key: &[u8]) {
        self.keys.remove(&Key::new(key));
        self.heap_bytes -= heap_bytes(key);
    }

    pub fn bytes(&self) -> usize {
        self.keys.len() * KEY_BYTES + self.heap_bytes
    }

    /// Most ranges have few keys, so looking at each is quicker than a search for the end.
    #[inline]
    pub fn range(&self, Span(from, to): Span) -> Keys<'_> {
        Keys { from: self.keys.range((from.as_ref(), Bound::Unbounded)), to }
    }
}

impl<'a> FromIterator<&'a [u8]> for Index {
    fn from_iter<T: IntoIterator<Item = &'a [u8]>>(keys: T) -> Self {
        let keys = BTreeSet::from_iter(keys.into_iter().map(Key::new));
        Self { heap_bytes: keys.iter().map(|key| heap_bytes(key.bytes())).sum(), keys }
    }
}

pub(super) struct Keys<'a> {
    from: btree_set::Range<'a, Key>,
    to: Bound<Key>,
}

impl<'a> Iterator for Keys<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.from.next().filter(|key| (Bound::Unbounded, self.to.as_ref()).contains(*key)).map(Key::bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_bytes_do_whatever_their_length() {
        let starts = [0, 7, 30, 31, 32, 40].into_iter().flat_map(|length| [0, 1, 255].map(|byte| vec![byte; length]));
        let ends: [&[u8]; 6] = [&[], &[0], &[0, 0], &[0, 1], &[1], &[255, 255]];
        let keys = Vec::from_iter(starts.flat_map(|start| ends.map(|end| [&start, end].concat())));
        for one in &keys {
            assert_eq!(Key::new(one).bytes(), one);
            for other in &keys {
                assert_eq!(Key::new(one).cmp(&Key::new(other)), one.cmp(other), "{one:?} and {other:?}");
                let is_after = Key::after_all(one).is_some_and(|after| after <= Key::new(other));
                assert_eq!(is_after, other > one && !other.starts_with(one), "{one:?} and {other:?}");
            }
        }
    }
}
