//! Answers state queries, with keys and values as people see them.

use std::marker::PhantomData;
use std::ops::Bound;

use grete_core::query::{Findings, Found, StateQuery};
use grete_core::{ErrorKind, Result};

use super::{Entry, State, Store};
use crate::codec::Codec;

/// Searches the store with an index, in the state of the task with a partition number.
pub(crate) type Search = fn(&mut State, usize, u32, &StateQuery) -> Result<Findings>;

pub(crate) fn search<K: Codec, V: Codec>(
    state: &mut State,
    index: usize,
    task: u32,
    query: &StateQuery,
) -> Result<Findings> {
    let encode = |text: &Option<String>| text.as_deref().map(stored_key::<K>).transpose();
    let from = if query.from_raw.is_empty() { encode(&query.from)? } else { Some(query.from_raw.clone()) };
    let range = match (encode(&query.key)?, from, encode(&query.to)?) {
        (Some(key), ..) => (Bound::Included(key.clone()), Bound::Included(key)),
        (None, Some(from), Some(to)) if from >= to => return Ok(Findings::default()),
        (None, from, to) => {
            (from.map_or(Bound::Unbounded, Bound::Included), to.map_or(Bound::Unbounded, Bound::Excluded))
        }
    };
    let show = |entry: Result<Entry<'_, K, V>>| {
        let (entry, mut key, mut value) = (entry?, Vec::new(), Vec::new());
        K::encode_text(&entry.key()?, &mut key)?;
        V::encode_text(&entry.value()?, &mut value)?;
        Ok(Found { raw_key: entry.raw_key().into(), task, key: readable(key), value: readable(value) })
    };
    Findings::first_of(state.scan(Store::<K, V> { index, codecs: PhantomData }, range)?.map(show), query)
}

/// A tab between a key's parts may be typed as `grete state` shows it.
fn stored_key<K: Codec>(text: &str) -> Result<Vec<u8>> {
    let encode = |text: &str| {
        let mut bytes = Vec::new();
        K::encode_from_text(text, &mut bytes).map(|()| bytes)
    };
    encode(text)
        .or_else(|_| encode(&text.replace(r"\t", "\t")))
        .map_err(|error| error.with_kind(ErrorKind::Config).context(format!("{text:?} is not a key of {}", K::name())))
}

fn readable(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|binary| binary.as_bytes().escape_ascii().to_string())
}
