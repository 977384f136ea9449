//! What a job needs to share topics and state with Samza's: the serdes that have no other codec, and Java's hashes.
//!
//! Samza's string, integer, long, double and byte serdes are [`Utf8`](crate::codec::Utf8), [`I32`](crate::codec::I32),
//! [`I64`](crate::codec::I64), [`F64`](crate::codec::F64) and [`Raw`](crate::codec::Raw). For its JSON serde, use
//! [`Json`](crate::codec::Json) on a type with `#[serde(rename_all = "kebab-case")]`.

use std::io::Write;
use std::marker::PhantomData;

use grete_core::{Error, Result, java_hash};

use crate::codec::{Codec, Field};

/// A key whose `hashCode()` in Java is known, for [`Outputs::send_by_hash_code`](crate::Outputs::send_by_hash_code).
pub trait HashCode {
    /// That of a `String`, an `Integer`, a `Long`, a `Double` or a `UUID`.
    fn hash_code(&self) -> i32;
}

macro_rules! hash_codes {
    ($($type:ty: |$key:ident| $hash:expr,)+) => {$(
        impl HashCode for $type {
            fn hash_code(&self) -> i32 {
                let $key = self;
                $hash
            }
        }
    )+};
}

hash_codes! {
    &str: |text| java_hash::of_text(text),
    String: |text| java_hash::of_text(text),
    i32: |number| java_hash::of_number(&number.to_be_bytes()),
    u32: |number| java_hash::of_number(&number.to_be_bytes()),
    i64: |number| java_hash::of_number(&number.to_be_bytes()),
    u64: |number| java_hash::of_number(&number.to_be_bytes()),
    f64: |number| java_hash::of_number(&number.to_be_bytes()),
    u128: |uuid| java_hash::of_number(&uuid.to_be_bytes()),
}

/// Samza's UUID serde, seen as a `u128`.
pub struct Uuid;

impl Codec for Uuid {
    type View<'a> = u128;

    fn name() -> String {
        "uuid".into()
    }

    fn decode(field: Field<'_>) -> Result<u128> {
        field
            .required()?
            .try_into()
            .map(u128::from_be_bytes)
            .map_err(|_| Error::permanent("it does not have a UUID's 16 bytes"))
    }

    fn encode(uuid: &u128, into: &mut Vec<u8>) -> Result<()> {
        Ok(into.write_all(&uuid.to_be_bytes())?)
    }

    fn encode_text(uuid: &u128, into: &mut Vec<u8>) -> Result<()> {
        let digits = format!("{uuid:032x}");
        Ok(into.write_all([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-").as_bytes())?)
    }

    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        Self::encode(&u128::from_str_radix(&text.replace('-', ""), 16)?, into)
    }
}

/// Samza's `KVSerde` as one value: a pair, followed by eight zero bytes.
pub struct KeyValue<K, V>(PhantomData<(K, V)>);

impl<K: Codec, V: Codec> Codec for KeyValue<K, V> {
    type View<'a> = (K::View<'a>, V::View<'a>);

    fn name() -> String {
        format!("{}+8", <(K, V)>::name())
    }

    fn decode(field: Field<'_>) -> Result<Self::View<'_>> {
        let pair = field
            .required()?
            .strip_suffix(&[0; 8])
            .ok_or_else(|| Error::permanent("it does not end as a KVSerde's value does"))?;
        <(K, V)>::decode(Field::of(pair))
    }

    fn encode(pair: &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        <(K, V)>::encode(pair, into)?;
        Ok(into.write_all(&[0; 8])?)
    }

    fn encode_text(pair: &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        <(K, V)>::encode_text(pair, into)
    }
}
