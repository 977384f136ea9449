//! The bytes under which operators keep their state.

use std::cell::RefCell;
use std::io::Write;
use std::marker::PhantomData;

use grete_task::codec::{self, Codec, Field, Raw, Usage};
use grete_task::engine::decode_stored;
use grete_task::{Error, HeaderList, KeyedBy, Result};

use crate::frame::Frame;

/// Bytes that an operator makes from a `C`. It bears `C`'s name, so that a change of codec is still refused.
///
/// People are shown a `C` where the bytes are one, unless `MAY_BE_C` says that they never are.
pub struct Bytes<C, const MAY_BE_C: bool = true>(PhantomData<C>);

impl<C: Codec, const MAY_BE_C: bool> Codec for Bytes<C, MAY_BE_C> {
    type View<'a> = &'a [u8];

    fn name() -> String {
        C::name()
    }

    fn prepare(usage: &Usage<'_>) -> Result<()> {
        C::prepare(usage)
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<&[u8]> {
        Raw::decode(field)
    }

    #[inline]
    fn encode(view: &&[u8], into: &mut Vec<u8>) -> Result<()> {
        Raw::encode(view, into)
    }

    fn encode_text(view: &&[u8], into: &mut Vec<u8>) -> Result<()> {
        match MAY_BE_C.then(|| decode::<C>(view)) {
            Some(Ok(decoded)) => C::encode_text(&decoded, into),
            _ => Raw::encode(view, into),
        }
    }

    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        C::encode_from_text(text, into)
    }

    #[inline]
    fn as_bytes<'a>(view: &'a &[u8]) -> Option<&'a [u8]> {
        Some(view)
    }
}

/// A big-endian `i64`, then a `C`. It is shorter than a pair, which counts where there is one for every key.
pub struct Tagged<C>(PhantomData<C>);

impl<C: Codec> Codec for Tagged<C> {
    type View<'a> = (i64, C::View<'a>);

    fn name() -> String {
        format!("tagged {}", C::name())
    }

    fn prepare(usage: &Usage<'_>) -> Result<()> {
        C::prepare(usage)
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<Self::View<'_>> {
        let (tag, rest) = field.required()?.split_first_chunk().ok_or_else(|| Error::permanent("it is too short"))?;
        Ok((i64::from_be_bytes(*tag), decode::<C>(rest)?))
    }

    #[inline]
    fn encode((tag, rest): &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        into.extend_from_slice(&tag.to_be_bytes());
        C::encode(rest, into)
    }

    fn encode_text((tag, rest): &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        write!(into, "{tag}\t")?;
        C::encode_text(rest, into)
    }
}

/// An operator's room for encoding keys.
#[derive(Default)]
pub struct KeyBytes(RefCell<Vec<u8>>);

impl KeyBytes {
    /// Runs `work` on a key's bytes.
    #[inline(always)]
    pub fn with<K: Codec, T>(&self, key: &K::View<'_>, work: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        match codec::encode::<K>(key, &mut self.0.borrow_mut())? {
            Some(bytes) => work(bytes),
            None if size_of_val(key) == 0 => work(&[]),
            None => Err(Error::permanent("a record without a key reached an operator that keeps state by key").plain()),
        }
    }
}

#[inline]
pub fn decode<C: Codec>(bytes: &[u8]) -> Result<C::View<'_>> {
    C::decode(Field::of(bytes))
}

/// Decodes what an operator has kept in a store.
#[inline]
pub fn restore<C: Codec>(field: Field<'_>) -> Result<C::View<'_>> {
    decode_stored::<C>(field, "stored value")
}

/// How a store is keyed whose keys [`key_at`] makes.
pub const BY_KEY_AT: KeyedBy = KeyedBy::Wrapped { front: 4, back: 8 };

/// A time as bytes that sort as times do.
#[inline]
fn time_bytes(time: i64) -> [u8; 8] {
    (time ^ i64::MIN).to_be_bytes()
}

/// A key and a time, such that one key's entries lie together in the order of their times.
pub fn key_at(key: &[u8], time: i64) -> Vec<u8> {
    let mut stored = Vec::with_capacity(key.len() + 20);
    stored.extend_from_slice(&(key.len() as u32).to_be_bytes());
    stored.extend_from_slice(key);
    stored.extend_from_slice(&time_bytes(time));
    stored
}

/// The key and the time in what [`key_at`] made.
pub fn split_key_at(stored: &[u8]) -> Result<(&[u8], i64)> {
    let split = || {
        let (key, time) = stored.get(4..)?.split_last_chunk()?;
        Some((key, i64::from_be_bytes(*time) ^ i64::MIN))
    };
    split().ok_or_else(|| Error::permanent("an operator's store holds a key that it did not write"))
}

/// A value that may be null, as a store can hold it: 0 for null, or 1 and its bytes.
#[inline]
pub fn pack<V: Codec>(value: Option<&V::View<'_>>, into: &mut Vec<u8>) -> Result<()> {
    let value = value.filter(|value| !V::is_null(value));
    into.push(value.is_some().into());
    value.map_or(Ok(()), |value| V::encode(value, into))
}

#[inline]
pub fn unpack(packed: &[u8]) -> Field<'_> {
    packed.strip_prefix(&[1]).map(Field::of).unwrap_or_default()
}

/// A record that outlives its batch, while a call is under way.
pub struct Parked<K, V> {
    key: Vec<u8>,
    value: Vec<u8>,
    timestamp: i64,
    headers: HeaderList,
    codecs: PhantomData<(K, V)>,
}

impl<K: Codec, V: Codec> Parked<K, V> {
    pub fn new(key: &K::View<'_>, value: &V::View<'_>, frame: &Frame) -> Result<Self> {
        let (timestamp, headers) = (frame.timestamp, HeaderList::default());
        let mut parked = Self { key: Vec::new(), value: Vec::new(), timestamp, headers, codecs: PhantomData };
        pack::<K>(Some(key), &mut parked.key)?;
        pack::<V>(Some(value), &mut parked.value)?;
        parked.headers.extend(frame.headers);
        Ok(parked)
    }

    pub fn open(&self) -> Result<(K::View<'_>, V::View<'_>, Frame<'_>)> {
        let frame = Frame { timestamp: self.timestamp, headers: self.headers.as_headers() };
        Ok((K::decode(unpack(&self.key))?, V::decode(unpack(&self.value))?, frame))
    }
}

#[cfg(test)]
mod tests {
    use grete_task::At;
    use grete_task::codec::{List, U64, Utf8};

    use super::*;
    use crate::Windowed;
    use crate::list_state::Numbered;

    #[test]
    fn keys_are_typed_as_they_are_shown() {
        fn check<K: Codec>(typed: &str) {
            let (mut stored, mut shown) = (Vec::new(), Vec::new());
            K::encode_from_text(typed, &mut stored).unwrap();
            K::encode_text(&decode::<K>(&stored).unwrap(), &mut shown).unwrap();
            assert!(shown == typed.as_bytes() && stored != shown, "{typed}");
        }
        check::<At<Bytes<(Utf8, Utf8)>>>("60000\teast\tc1");
        check::<At<Numbered<(Utf8, U64)>>>("-5\teast\t7\t16");
        check::<Windowed<List<U64>>>("0\t60000\t1\t2\t3");
    }
}
