//! JSON through serde.

use std::marker::PhantomData;

use grete_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Codec, Field, Framing};

/// Any serde type as JSON, nested at most 128 deep. In a file, each line that is not blank is one value.
pub struct Json<T>(PhantomData<T>);

impl<T: Serialize + DeserializeOwned + 'static> Codec for Json<T> {
    type View<'a> = T;

    const FRAMING: Framing = Framing::JsonLines;

    fn name() -> String {
        "json".into()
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

    #[inline]
    fn decode(field: Field<'_>) -> Result<T::From<'_>> {
        parse(field)
    }

    #[inline]
    fn encode(view: &T::From<'_>, into: &mut Vec<u8>) -> Result<()> {
        Ok(serde_json::to_writer(into, view)?)
    }
}

#[inline]
fn parse<'a, T: Deserialize<'a>>(field: Field<'a>) -> Result<T> {
    let text = field.text()?;
    serde_json::from_str(text).map_err(|error| explain(error, text))
}

#[cold]
fn explain(error: serde_json::Error, text: &str) -> Error {
    let is_document = text.trim() == "{" || text.trim_start().starts_with('[');
    if is_document {
        Error::from(error).context("each line must be one whole record, as `jq -c` writes them")
    } else {
        error.into()
    }
}
