//! A decoded record.

use grete_core::batch::{Headers, RawRecord};
use grete_core::{Error, ErrorKind, Result};

use crate::codec::{Codec, Field};

/// A record whose key and value may borrow from the bytes that were read.
pub struct Record<'a, K: Codec, V: Codec> {
    /// The key.
    pub key: K::View<'a>,
    /// The value.
    pub value: V::View<'a>,
    /// Milliseconds since the Unix epoch: the event time if the input has one, else the record's own timestamp.
    pub timestamp: i64,
    /// The headers.
    pub headers: Headers<'a>,
}

impl<'a, K: Codec, V: Codec> Record<'a, K, V> {
    /// A record without headers.
    #[inline]
    pub fn new(key: K::View<'a>, value: V::View<'a>, timestamp: i64) -> Self {
        Self { key, value, timestamp, headers: Headers::default() }
    }

    /// Decodes a record.
    #[inline(always)]
    pub fn decode(raw: &RawRecord<'a>) -> Result<Self> {
        let field = |bytes| Field { bytes, headers: raw.headers };
        Ok(Self {
            key: K::decode(field(raw.key)).map_err(|error| undecodable::<K>("key", error))?,
            value: V::decode(field(raw.value)).map_err(|error| undecodable::<V>("value", error))?,
            timestamp: raw.timestamp,
            headers: raw.headers,
        })
    }
}

#[cold]
pub(crate) fn undecodable<C: Codec>(what: &str, error: Error) -> Error {
    let kind = if matches!(error.kind(), ErrorKind::Config | ErrorKind::Unavailable) {
        error.kind()
    } else {
        ErrorKind::Permanent
    };
    error.with_kind(kind).context(format!("cannot decode the {what} as {}", C::name()))
}
