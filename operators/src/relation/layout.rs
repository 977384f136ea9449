//! The bytes in the operators' stores. A stored key is the routing key alone, or starts with its length and its bytes.

use std::marker::PhantomData;
use std::ops::Bound;

use grete_task::codec::{Codec, Field, Raw};
use grete_task::{Context, Error, Result, Store};

use crate::keys::decode;

/// Version 1 of what these operators store. People are shown it as a `C`.
pub struct Stored<C = Raw>(PhantomData<C>);

impl<C: Codec> Codec for Stored<C> {
    type View<'a> = &'a [u8];

    fn name() -> String {
        format!("relation-1 {}", C::name())
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<&[u8]> {
        field.required()
    }

    #[inline]
    fn encode(view: &&[u8], into: &mut Vec<u8>) -> Result<()> {
        Raw::encode(view, into)
    }

    fn encode_text(view: &&[u8], into: &mut Vec<u8>) -> Result<()> {
        C::encode_text(&decode::<C>(view)?, into)
    }

    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        C::encode_from_text(text, into)
    }

    #[inline]
    fn as_bytes<'a>(view: &'a &[u8]) -> Option<&'a [u8]> {
        Some(view)
    }
}

/// Appends bytes after their length.
#[inline]
pub fn put_sized(bytes: &[u8], into: &mut Vec<u8>) {
    into.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    into.extend_from_slice(bytes);
}

/// Appends a number as bytes that sort as numbers do.
#[inline]
pub fn put_number(number: i64, into: &mut Vec<u8>) {
    into.extend_from_slice(&(number ^ i64::MIN).to_be_bytes());
}

/// Replaces `into` with the start of a routing key's stored keys.
#[inline]
pub fn start_key(key: &[u8], into: &mut Vec<u8>) {
    into.clear();
    put_sized(key, into);
}

#[cold]
fn cut_short() -> Error {
    Error::permanent("an operator met bytes that it did not write")
}

#[inline]
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk().ok_or_else(cut_short)?;
    *bytes = rest;
    Ok(*taken)
}

#[inline]
pub fn take_number(bytes: &mut &[u8]) -> Result<i64> {
    Ok(i64::from_be_bytes(take(bytes)?) ^ i64::MIN)
}

#[inline]
pub fn take_sized<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = u32::from_be_bytes(take(bytes)?) as usize;
    bytes.split_off(..length).ok_or_else(cut_short)
}

/// Replaces `into` with a copy of a key's value, and says whether there is one.
#[inline]
pub fn load<K: Codec, V: Codec>(
    store: Store<Stored<K>, Stored<V>>,
    key: &[u8],
    into: &mut Vec<u8>,
    cx: &mut Context,
) -> Result<bool> {
    into.clear();
    Ok(cx.state.get(store, key)?.map(|value| into.extend_from_slice(value)).is_some())
}

/// Copies of entries, which leave the task's stores free while they are worked on.
#[derive(Default)]
pub struct Entries {
    bytes: Vec<u8>,
    /// Where each key starts, where its value starts, and where that ends.
    spans: Vec<[usize; 3]>,
}

impl Entries {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.spans.push([start, start + key.len(), self.bytes.len()]);
    }

    /// Takes the first entries whose keys start with a prefix.
    pub fn load(&mut self, store: Store<Stored, Stored>, prefix: &[u8], most: usize, cx: &mut Context) -> Result<()> {
        self.fill(cx.state.prefix(store, prefix)?, most)
    }

    /// Takes the first entries from one key on and before another.
    pub fn load_range<K: Codec, V: Codec>(
        &mut self,
        store: Store<Stored<K>, Stored<V>>,
        [from, before]: [&[u8]; 2],
        most: usize,
        cx: &mut Context,
    ) -> Result<()> {
        self.fill(cx.state.range(store, (Bound::Included(from), Bound::Excluded(before)))?, most)
    }

    fn fill<K: Codec, V: Codec>(
        &mut self,
        scan: grete_task::Scan<'_, Stored<K>, Stored<V>>,
        most: usize,
    ) -> Result<()> {
        self.clear();
        for entry in scan.take(most) {
            let entry = entry?;
            self.push(entry.key()?, entry.value()?);
        }
        Ok(())
    }

    pub fn sort(&mut self) {
        self.spans.sort_unstable_by_key(|[start, middle, _]| &self.bytes[*start..*middle]);
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> + ExactSizeIterator {
        self.spans.iter().map(|span| self.at(span))
    }

    /// Those whose keys start with a prefix. They must be in order.
    pub fn under<'a>(&'a self, prefix: &'a [u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let first = self.spans.partition_point(|span| self.at(span).0 < prefix);
        self.spans[first..].iter().map(|span| self.at(span)).take_while(move |(key, _)| key.starts_with(prefix))
    }

    fn at(&self, &[start, middle, end]: &[usize; 3]) -> (&[u8], &[u8]) {
        (&self.bytes[start..middle], &self.bytes[middle..end])
    }

    pub fn delete(&self, store: Store<Stored, Stored>, cx: &mut Context) -> Result<()> {
        self.iter().try_for_each(|(key, _)| cx.state.delete(store, key))
    }
}
