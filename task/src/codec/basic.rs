//! Bytes, text, numbers, null, and pairs and lists of any codecs.

use std::fmt::Display;
use std::io::Write;
use std::marker::PhantomData;
use std::str::FromStr;

use grete_core::{Error, Result};

use super::{Codec, Field, Format, Framing, Usage};

macro_rules! borrowed_codecs {
    ($($(#[$doc:meta])* $codec:ident: $view:ty = $name:literal, $decode:path;)+) => {$(
        $(#[$doc])*
        pub struct $codec;

        impl Codec for $codec {
            type View<'a> = &'a $view;

            fn name() -> String {
                $name.into()
            }

            #[inline]
            fn decode(field: Field<'_>) -> Result<&$view> {
                $decode(field)
            }

            #[inline]
            fn encode(view: &&$view, into: &mut Vec<u8>) -> Result<()> {
                into.extend_from_slice(view.as_ref());
                Ok(())
            }

            #[inline]
            fn as_bytes<'a>(view: &'a &$view) -> Option<&'a [u8]> {
                Some(view.as_ref())
            }
        }
    )+};
}

borrowed_codecs! {
    /// Bytes as they are, seen as `&[u8]`.
    Raw: [u8] = "bytes", Field::required;
    /// UTF-8 text, seen as `&str`.
    Utf8: str = "utf8", Field::text;
}

/// The same bytes as [`Utf8`], in a copy that can be kept.
impl Codec for String {
    type View<'a> = Self;

    fn name() -> String {
        Utf8::name()
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<Self> {
        field.text().map(str::to_owned)
    }

    #[inline]
    fn encode(text: &Self, into: &mut Vec<u8>) -> Result<()> {
        Utf8::encode(&text.as_str(), into)
    }

    #[inline]
    fn as_bytes<'a>(text: &'a Self::View<'_>) -> Option<&'a [u8]> {
        Some(text.as_bytes())
    }
}

macro_rules! number_codecs {
    ($($codec:ident: $number:ident),+) => {$(
        #[doc = concat!("A big-endian `", stringify!($number), "`, as Java writes it. People are shown digits.")]
        pub struct $codec;

        impl Codec for $codec {
            type View<'a> = $number;

            fn name() -> String {
                stringify!($number).into()
            }

            #[inline]
            fn decode(field: Field<'_>) -> Result<$number> {
                let bytes = field.required()?;
                let wrong_size = |_| not_a_number(bytes.len(), stringify!($number), size_of::<$number>());
                bytes.try_into().map($number::from_be_bytes).map_err(wrong_size)
            }

            #[inline]
            fn encode(number: &$number, into: &mut Vec<u8>) -> Result<()> {
                into.extend_from_slice(&number.to_be_bytes());
                Ok(())
            }

            fn encode_text(number: &$number, into: &mut Vec<u8>) -> Result<()> {
                Text::<$number>::encode(number, into)
            }

            fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
                Self::encode(&text.parse()?, into)
            }
        }
    )+};
}

number_codecs!(U32: u32, I32: i32, U64: u64, I64: i64, F64: f64);

#[cold]
fn not_a_number(found: usize, number: &str, needed: usize) -> Error {
    Error::permanent(format!(
        "it has {found} bytes, but a big-endian {number} has {needed} (digits need Text<{number}>)"
    ))
}

/// Any type that parses from text and displays as text: `Text<u64>` is a number in digits.
pub struct Text<T>(PhantomData<T>);

impl<T: FromStr<Err: Display> + Display + 'static> Codec for Text<T> {
    type View<'a> = T;

    fn name() -> String {
        Utf8::name()
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<T> {
        field.text()?.parse().map_err(Error::permanent)
    }

    #[inline]
    fn encode(view: &T, into: &mut Vec<u8>) -> Result<()> {
        Ok(write!(into, "{view}")?)
    }
}

/// Nothing, seen as `()`. It reads any bytes and writes null.
pub struct Unit;

impl Codec for Unit {
    type View<'a> = ();

    fn name() -> String {
        "unit".into()
    }

    #[inline]
    fn decode(_: Field<'_>) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn encode((): &(), _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn is_null((): &()) -> bool {
        true
    }
}

/// Another codec, or `None` for null.
impl<C: Codec> Codec for Option<C> {
    type View<'a> = Option<C::View<'a>>;

    const FRAMING: Framing = C::FRAMING;

    fn name() -> String {
        C::name()
    }

    fn format() -> Format {
        C::format()
    }

    fn prepare(usage: &Usage<'_>) -> Result<()> {
        C::prepare(usage)
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<Self::View<'_>> {
        field.bytes.map(|_| C::decode(field)).transpose()
    }

    #[inline]
    fn encode(view: &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        view.as_ref().map_or(Ok(()), |view| C::encode(view, into))
    }

    fn encode_text(view: &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        view.as_ref().map_or(Ok(()), |view| C::encode_text(view, into))
    }

    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        C::encode_from_text(text, into)
    }

    #[inline]
    fn is_null(view: &Self::View<'_>) -> bool {
        view.as_ref().is_none_or(C::is_null)
    }

    #[inline]
    fn as_bytes<'a>(view: &'a Self::View<'_>) -> Option<&'a [u8]> {
        view.as_ref().and_then(C::as_bytes)
    }
}

/// Two values, each after its length as a big-endian `i32`, which is -1 for null. People are shown a tab between them.
impl<A: Codec, B: Codec> Codec for (A, B) {
    type View<'a> = (A::View<'a>, B::View<'a>);

    fn name() -> String {
        format!("({}, {})", A::name(), B::name())
    }

    fn prepare(usage: &Usage<'_>) -> Result<()> {
        let part = Usage { output: None, ..*usage };
        A::prepare(&part).and(B::prepare(&part))
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<Self::View<'_>> {
        let mut rest = field.required()?;
        match (take_part(&mut rest), take_part(&mut rest)) {
            (Some(first), Some(second)) if rest.is_empty() => Ok((A::decode(first)?, B::decode(second)?)),
            _ => Err(Error::permanent("it is not a pair of values with their lengths")),
        }
    }

    #[inline]
    fn encode((first, second): &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        put_part::<A>(first, into)?;
        put_part::<B>(second, into)
    }

    fn encode_text((first, second): &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        A::encode_text(first, into)?;
        into.push(b'\t');
        B::encode_text(second, into)
    }

    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        let parts =
            text.split_once('\t').ok_or_else(|| Error::config("a pair is written with a tab between its parts"))?;
        put_typed_part::<A>(parts.0, into)?;
        put_typed_part::<B>(parts.1, into)
    }
}

/// Any number of values, seen as a `Vec`, and encoded and shown like a pair's.
pub struct List<C>(PhantomData<C>);

impl<C: Codec> Codec for List<C> {
    type View<'a> = Vec<C::View<'a>>;

    fn name() -> String {
        format!("[{}]", C::name())
    }

    fn prepare(usage: &Usage<'_>) -> Result<()> {
        C::prepare(&Usage { output: None, ..*usage })
    }

    fn decode(field: Field<'_>) -> Result<Self::View<'_>> {
        let (mut rest, mut items) = (field.required()?, Vec::new());
        while !rest.is_empty() {
            let item = take_part(&mut rest)
                .ok_or_else(|| Error::permanent("it is not a list of values with their lengths"))?;
            items.push(C::decode(item)?);
        }
        Ok(items)
    }

    fn encode(items: &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        items.iter().try_for_each(|item| put_part::<C>(item, into))
    }

    fn encode_text(items: &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        items.iter().enumerate().try_for_each(|(place, item)| {
            into.extend((place > 0).then_some(b'\t'));
            C::encode_text(item, into)
        })
    }

    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        text.split_terminator('\t').try_for_each(|item| put_typed_part::<C>(item, into))
    }
}

fn put_typed_part<C: Codec>(text: &str, into: &mut Vec<u8>) -> Result<()> {
    let mut bytes = Vec::new();
    C::encode_from_text(text, &mut bytes)?;
    put_part::<C>(&C::decode(Field::of(&bytes))?, into)
}

#[inline]
fn take_part<'a>(bytes: &mut &'a [u8]) -> Option<Field<'a>> {
    match i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?) {
        -1 => Some(Field::default()),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Field::of),
    }
}

#[inline]
fn put_part<C: Codec>(view: &C::View<'_>, into: &mut Vec<u8>) -> Result<()> {
    into.extend_from_slice(&(-1i32).to_be_bytes());
    if !C::is_null(view) {
        let start = into.len();
        C::encode(view, into)?;
        let length = i32::try_from(into.len() - start)?;
        into[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}
