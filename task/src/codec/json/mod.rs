//! JSON through serde.

mod quick;

use std::marker::PhantomData;

use grete_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::numbers::whole_number;
use super::shape::Shape;
use super::{Codec, Field, Format, Framing};

/// Any serde type as JSON, nested at most 128 deep.
///
/// In a file, each line that is not blank is one value. A file may also hold an array of objects, or objects that spread
/// over several lines. `NaN` is read as null, and `7.0` or `1e3` as a whole number where one is wanted.
pub struct Json<T>(PhantomData<T>);

impl<T: Serialize + DeserializeOwned + 'static> Codec for Json<T> {
    type View<'a> = T;

    const FRAMING: Framing = Framing::JsonLines;

    fn name() -> String {
        "json".into()
    }

    fn format() -> Format {
        format_of::<T>()
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<T> {
        parse(field)
    }

    #[inline]
    fn encode(view: &T, into: &mut Vec<u8>) -> Result<()> {
        Ok(serde_json::to_writer(into, view)?)
    }
}

/// Like [`Json`], for a type whose text borrows from the record, which saves an allocation for each field.
///
/// ```
/// use std::borrow::Cow;
///
/// use grete_task::codec::{Borrowing, Codec, Field, JsonRef};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Click<'a> {
///     // A `&str` would refuse text that has escapes in it.
///     #[serde(borrow)]
///     page: Cow<'a, str>,
/// }
///
/// impl Borrowing for Click<'static> {
///     type From<'a> = Click<'a>;
/// }
///
/// let click = JsonRef::<Click>::decode(Field::of(br#"{"page":"/"}"#)).unwrap();
/// assert!(matches!(click.page, Cow::Borrowed("/")));
/// ```
pub struct JsonRef<T>(PhantomData<T>);

/// Names a serde type that has a lifetime, for [`JsonRef`].
pub trait Borrowing: 'static {
    /// The type, borrowing from bytes that live so long.
    type From<'a>: Serialize + Deserialize<'a>;
}

impl<T: Borrowing> Codec for JsonRef<T> {
    type View<'a> = T::From<'a>;

    const FRAMING: Framing = Framing::JsonLines;

    fn name() -> String {
        Json::<()>::name()
    }

    fn format() -> Format {
        format_of::<T::From<'static>>()
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<T::From<'_>> {
        parse(field)
    }

    #[inline]
    fn encode(view: &T::From<'_>, into: &mut Vec<u8>) -> Result<()> {
        Ok(serde_json::to_writer(into, view)?)
    }
}

fn format_of<'a, T: Deserialize<'a>>() -> Format {
    let framing = if Shape::of::<T>() == Shape::Other { Framing::JsonArrayLines } else { Framing::JsonLines };
    Format { name: Json::<()>::name(), framing, schema: super::trace::schema_of::<T>() }
}

#[inline]
fn parse<'a, T: Deserialize<'a>>(field: Field<'a>) -> Result<T> {
    let text = field.text()?;
    quick::read(text).map_or_else(|| parse_fully(text), Ok)
}

#[cold]
fn parse_fully<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).or_else(|error| parse_leniently(error, text))
}

/// Tries again with numbers as Python and Spark write them made plain.
#[cold]
fn parse_leniently<'a, T: Deserialize<'a>>(mut error: serde_json::Error, text: &str) -> Result<T> {
    let plain = with_plain_numbers(text);
    if plain != text {
        // A reader lends nothing out, so the value outlives the text.
        let mut deserializer = serde_json::Deserializer::from_reader(plain.as_bytes());
        match T::deserialize(&mut deserializer).and_then(|value| deserializer.end().map(|()| value)) {
            Ok(value) => return Ok(value),
            Err(later) if error.is_syntax() && later.is_data() && text.contains("NaN") => {
                return Err(Error::from(later).context("with NaN read as null"));
            }
            Err(later) if error.is_syntax() && later.is_data() => error = later,
            Err(_) => {}
        }
    }
    match text.trim() == "{" || text.trim_start().starts_with('[') {
        true => Err(Error::from(error).context("each record must be one whole value, as `jq -c` writes them")),
        false => Err(error.into()),
    }
}

/// An infinity becomes text, which a field that is not used skips, and a number refuses.
fn with_plain_numbers(json: &str) -> String {
    let mut plain = String::with_capacity(json.len());
    let mut in_string = false;
    let mut escaped = false;
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "+-.".contains(letter);
    for piece in json.split_inclusive(|letter| !is_in_word(letter)) {
        let (word, end) = piece.split_at(piece.find(|letter| !is_in_word(letter)).unwrap_or(piece.len()));
        match word {
            _ if in_string => plain += word,
            "NaN" => plain += "null",
            "Infinity" | "-Infinity" => plain.extend(["\"", word, "\""]),
            _ => plain += whole_number(word).as_deref().unwrap_or(word),
        }
        plain += end;
        escaped &= word.is_empty();
        in_string ^= end == "\"" && !escaped;
        escaped = end == "\\" && !escaped;
    }
    plain
}
