//! Answers state queries, with keys and values as people see them.

use std::marker::PhantomData;
use std::ops::Bound;

use grete_core::query::{Findings, Found, StateQuery};
use grete_core::{Error, ErrorKind, Result};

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
    let encode = |text: &Option<String>| -> Result<Option<Vec<u8>>> {
        let (Some(text), mut bytes) = (text, Vec::new()) else { return Ok(None) };
        let wrong = |error: Error| {
            error.with_kind(ErrorKind::Config).context(format!("{text:?} is not a key of {}", K::name()))
        };
        K::encode_from_text(text, &mut bytes).map_err(wrong)?;
        Ok(Some(bytes))
    };
    let range = match (encode(&query.key)?, encode(&query.from)?, encode(&query.to)?) {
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

fn readable(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|binary| binary.as_bytes().escape_ascii().to_string())
}
