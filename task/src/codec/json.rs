//! JSON through serde.

use std::marker::PhantomData;

use grete_model::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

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
        let text = field.text()?;
        serde_json::from_str(text).map_err(|error| explain(error, text))
    }

    #[inline]
    fn encode(view: &T, into: &mut Vec<u8>) -> Result<()> {
        Ok(serde_json::to_writer(into, view)?)
    }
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
