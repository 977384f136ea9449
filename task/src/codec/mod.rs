//! Codecs turn the bytes of keys and values into types, and back. They are types, not config.

#[cfg(feature = "avro")]
mod avro;
mod basic;
mod csv;
mod json;
mod numbers;
mod owned;
#[cfg(feature = "protobuf")]
mod protobuf;
#[cfg(feature = "registry")]
mod registry;
mod shape;
mod trace;

#[cfg(feature = "avro")]
pub use avro::Avro;
pub use basic::{F64, I32, I64, List, Raw, Text, U32, U64, Unit, Utf8};
use grete_core::batch::Headers;
pub use grete_core::format::{Format, Framing, RecordFormat};
pub use grete_core::schema::{Column, DataType, Schema};
use grete_core::{Config, Error, Result};
pub use json::{Borrowing, Json, JsonRef};
pub use owned::Owned;
#[cfg(feature = "protobuf")]
pub use protobuf::Protobuf;
#[cfg(feature = "registry")]
#[doc(hidden)]
pub use registry::Registry;

pub use self::csv::Csv;

/// How one kind of key or value is encoded.
///
/// A codec of your own can lend out the record's bytes:
///
/// ```
/// use grete_core::Result;
/// use grete_task::codec::{Codec, Field};
///
/// struct Padded;
///
/// impl Codec for Padded {
///     type View<'a> = &'a str;
///     fn name() -> String { "padded".into() }
///     fn decode(field: Field<'_>) -> Result<&str> { Ok(field.text()?.trim_end()) }
///     fn encode(text: &&str, into: &mut Vec<u8>) -> Result<()> { Ok(into.extend(format!("{text:8}").bytes())) }
/// }
///
/// assert_eq!(Padded::decode(Field::of(b"ada     ")).unwrap(), "ada");
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a codec",
    note = "name how it is encoded: `Utf8` or `String` for text, `Raw` for bytes, `U64`, `I64` or `Text<u64>` for a number, `Json<T>` for a serde type",
    note = "a tuple has two codecs; for three, write `(A, (B, C))`"
)]
pub trait Codec: 'static {
    /// The decoded form, which may borrow from the bytes.
    type View<'a>;

    /// How a text file is cut into values of this kind.
    const FRAMING: Framing = Framing::Lines;

    /// Names the encoding. A job is refused if this changes for a store or a repartition stream.
    fn name() -> String;

    /// The encoding as a value, for plans and sinks.
    fn format() -> Format {
        Format { name: Self::name(), framing: Self::FRAMING, schema: None }
    }

    /// Runs on each thread that will use the codec, for each stream and store. An error fails the job at `plan`.
    fn prepare(_usage: &Usage<'_>) -> Result<()> {
        Ok(())
    }

    /// Decodes a key or a value.
    fn decode(field: Field<'_>) -> Result<Self::View<'_>>;

    /// Appends the encoding.
    fn encode(view: &Self::View<'_>, into: &mut Vec<u8>) -> Result<()>;

    /// Appends the form for people, which is used for terminals and text files.
    #[inline]
    fn encode_text(view: &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        Self::encode(view, into)
    }

    /// Appends the encoding of what people type, such as a key for `grete state`.
    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        Self::encode(&Self::decode(Field::of(text.as_bytes()))?, into)
    }

    /// Whether it is written as null.
    #[inline]
    fn is_null(_view: &Self::View<'_>) -> bool {
        false
    }

    /// The encoding, where the view holds it already. This saves a copy.
    #[inline]
    fn as_bytes<'a>(_view: &'a Self::View<'_>) -> Option<&'a [u8]> {
        None
    }
}

/// Where a job uses a codec.
pub struct Usage<'a> {
    /// The job's config.
    pub config: &'a Config,
    /// The stream's id, if it is an output that others read.
    pub output: Option<&'a str>,
    /// Whether it is for keys, not values.
    pub is_key: bool,
}

/// A key or a value that is to be decoded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Field<'a> {
    /// Its bytes, or `None` for null.
    pub bytes: Option<&'a [u8]>,
    /// The headers of its record.
    pub headers: Headers<'a>,
}

impl<'a> Field<'a> {
    /// A field that is not null and has no headers.
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        Self { bytes: Some(bytes), headers: Headers::default() }
    }

    /// The bytes. Null is an error.
    #[inline]
    pub fn required(self) -> Result<&'a [u8]> {
        self.bytes.ok_or_else(|| Error::permanent("it is null, which only Unit and Option<…> codecs accept"))
    }

    /// The bytes as UTF-8. Null is an error.
    #[inline]
    pub fn text(self) -> Result<&'a str> {
        let bytes = self.required()?;
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => Ok(text),
            // Only the slower check says where.
            Err(_) => std::str::from_utf8(bytes).map_err(|error| Error::permanent(format!("it is not UTF-8: {error}"))),
        }
    }
}

/// The encoding of a view, in `scratch` unless the view holds it already. Null is `None`.
#[inline(always)]
pub fn encode<'a, C: Codec>(view: &'a C::View<'_>, scratch: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>> {
    encoded::<C>(view, false, scratch)
}

#[inline(always)]
pub(crate) fn encoded<'a, C: Codec>(
    view: &'a C::View<'_>,
    as_text: bool,
    scratch: &'a mut Vec<u8>,
) -> Result<Option<&'a [u8]>> {
    if C::is_null(view) {
        return Ok(None);
    }
    if let Some(bytes) = C::as_bytes(view) {
        return Ok(Some(bytes));
    }
    scratch.clear();
    if as_text { C::encode_text(view, scratch) } else { C::encode(view, scratch) }?;
    Ok(Some(scratch))
}

#[cfg(test)]
mod tests;
