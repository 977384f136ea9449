//! Sorts by key in a store, which spills to disk and survives a crash like any other.

use std::collections::VecDeque;

use grete_task::codec::{Codec, Raw};
use grete_task::{Context, Error, Result, Stage, Store};

use crate::keys::Bytes;

/// How much is read from the store at a time.
const STRIDE_ENTRIES: usize = 1024;
const STRIDE_BYTES: usize = 1 << 20;

/// The store's other entries, which sort before all items.
const ARRIVALS: &[u8] = &[0];
const BOOKMARK: &[u8] = &[0, 0];
const ITEM: u8 = 1;

/// Items that come out in the order of their keys' bytes, and in the order of their arrival among equal keys.
///
/// An item's key in the store is the user's key with each zero followed by 255, two zeros, and its arrival.
pub struct Sorter<K = Raw, V = Raw>(Store<Bytes<K>, Bytes<V>>);

impl<K, V> Copy for Sorter<K, V> {}

impl<K, V> Clone for Sorter<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

/// A pass over a [`Sorter`]. It starts at the first item.
#[derive(Default)]
pub struct Reading {
    /// The key in the store of the last item that was taken.
    taken: Vec<u8>,
    ahead: VecDeque<(Vec<u8>, Vec<u8>)>,
    /// The user's key of the last item that was looked at.
    key: Vec<u8>,
}

impl<K: Codec, V: Codec> Sorter<K, V> {
    /// Declares one, as a store of that name.
    pub fn new(stage: &Stage, name: &str) -> Self {
        Self(stage.store_with_layout(name, "sorted"))
    }

    /// Adds an item.
    pub fn add(self, key: &[u8], item: &[u8], cx: &mut Context) -> Result<()> {
        let arrivals = cx.state.get(self.0, ARRIVALS)?.and_then(|bytes| bytes.try_into().ok());
        let arrival = (arrivals.map_or(0, u64::from_be_bytes) + 1).to_be_bytes();
        let mut stored = Vec::with_capacity(key.len() + 16);
        stored.push(ITEM);
        for &byte in key {
            stored.push(byte);
            stored.extend((byte == 0).then_some(u8::MAX));
        }
        stored.extend_from_slice(&[0, 0]);
        stored.extend_from_slice(&arrival);
        cx.state.put(self.0, ARRIVALS, &arrival)?;
        cx.state.put(self.0, &stored, item)
    }

    /// The next item's key.
    pub fn peek<'r>(self, reading: &'r mut Reading, cx: &mut Context) -> Result<Option<&'r [u8]>> {
        if reading.ahead.is_empty() {
            let (from, mut bytes) =
                (if reading.taken.is_empty() { vec![ITEM] } else { [&reading.taken[..], &[0]].concat() }, 0);
            for entry in cx.state.range(self.0, &from[..]..)?.take(STRIDE_ENTRIES) {
                let entry = entry?;
                reading.ahead.push_back((entry.key()?.to_vec(), entry.value()?.to_vec()));
                bytes += entry.key()?.len() + entry.value()?.len();
                if bytes > STRIDE_BYTES {
                    break;
                }
            }
        }
        let Some((stored, _)) = reading.ahead.front() else { return Ok(None) };
        let escaped = stored.get(1..stored.len().saturating_sub(10));
        let mut escaped = escaped.ok_or_else(|| Error::permanent("a sorter holds a key that it did not write"))?.iter();
        reading.key.clear();
        while let Some(&byte) = escaped.next() {
            reading.key.push(byte);
            if byte == 0 {
                escaped.next();
            }
        }
        Ok(Some(&reading.key))
    }

    /// Takes the next item, with its key.
    pub fn next<'r>(self, reading: &'r mut Reading, cx: &mut Context) -> Result<Option<(&'r [u8], Vec<u8>)>> {
        self.peek(reading, cx)?;
        let Some((stored, item)) = reading.ahead.pop_front() else { return Ok(None) };
        reading.taken = stored;
        Ok(Some((&reading.key, item)))
    }

    /// Has the next commit remember how far a pass has got.
    pub fn bookmark(self, reading: &Reading, cx: &mut Context) -> Result<()> {
        cx.state.put(self.0, BOOKMARK, &reading.taken)
    }

    /// A pass that goes on from the bookmark.
    pub fn resume(self, cx: &mut Context) -> Result<Reading> {
        Ok(Reading { taken: cx.state.get(self.0, BOOKMARK)?.unwrap_or_default().to_vec(), ..Reading::default() })
    }
}
