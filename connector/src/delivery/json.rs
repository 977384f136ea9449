//! Takes rows apart that are JSON objects. Values stay the text that they were, so no number loses a digit.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use base64::Engine;
use foldhash::HashMap;
use grete_core::json::{Scan, find_special};
use grete_core::{Error, Result};
use serde::de::{self, Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The fields that rows are expected to have.
pub struct Fields {
    names: Vec<String>,
    places: HashMap<String, usize>,
    ignores_others: bool,
}

impl Fields {
    /// Fields with these names. Unless others are ignored, they are an error.
    pub fn new(names: Vec<String>, ignores_others: bool) -> Self {
        let places = names.iter().cloned().zip(0..).collect();
        Self { names, places, ignores_others }
    }

    /// The name of the field in a place.
    pub fn name(&self, place: usize) -> &str {
        &self.names[place]
    }

    /// Appends where in an object each field's value is. That is an empty range if it is missing.
    pub fn find(&self, object: &str, spans: &mut Vec<Range<usize>>) -> Result<()> {
        let first = spans.len();
        spans.resize(first + self.names.len(), 0..0);
        let spans = &mut spans[first..];
        self.scan(object, spans).map_or_else(|| self.parse(object, spans), Ok)
    }

    /// The quick way, for sound objects whose fields mostly come in order.
    #[inline]
    fn scan(&self, object: &str, spans: &mut [Range<usize>]) -> Option<()> {
        let mut scan = Scan::new(object);
        scan.eat(b'{').then_some(())?;
        let mut expected = 0;
        loop {
            let mut place = Some(expected);
            if !self.names.get(expected).is_some_and(|name| scan.named(name)) {
                place = self.places.get(scan.plain_string()?).copied();
                scan.eat(b':').then_some(())?;
            }
            scan.peek();
            let start = scan.at;
            scan.pass().ok()?;
            let span = start..scan.at;
            match place {
                Some(place) => {
                    spans[place] = span;
                    expected = place + 1;
                }
                None if self.ignores_others => {}
                None => return None,
            }
            if !scan.eat(b',') {
                return (scan.eat(b'}') && scan.peek().is_none()).then_some(());
            }
        }
    }

    #[cold]
    fn parse(&self, object: &str, spans: &mut [Range<usize>]) -> Result<()> {
        spans.fill(0..0);
        entries(object, |name, value| {
            let Some(place) = self.places.get(name) else {
                let no_column = || Error::permanent(format!("there is no column for its field {name}"));
                return if self.ignores_others { Ok(()) } else { Err(no_column()) };
            };
            let start = value.as_ptr().addr() - object.as_ptr().addr();
            spans[*place] = start..start + value.len();
            Ok(())
        })
    }
}

/// A record's key or value as text.
#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| Error::permanent(format!("it is not UTF-8: {error}")))
}

/// Whether a value is null or missing.
#[inline]
pub fn is_null(value: &str) -> bool {
    value.is_empty() || value == "null"
}

/// What a string says. Any other value stands for itself.
#[inline]
pub fn text(value: &str) -> Result<Cow<'_, str>> {
    match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if find_special(inner.as_bytes(), 0) < inner.len() => Ok(Cow::Owned(serde_json::from_str(value)?)),
        inner => Ok(Cow::Borrowed(inner.unwrap_or(value))),
    }
}

/// Bytes that are written in Base64, or as an array of numbers.
pub fn bytes(value: &str) -> Result<Vec<u8>> {
    if value.starts_with('[') {
        return Ok(serde_json::from_str(value)?);
    }
    let decoded = base64::engine::general_purpose::STANDARD.decode(&*text(value)?);
    decoded.map_err(|error| Error::permanent(format!("it is not Base64: {error}")))
}

/// Visits an object's names and values.
pub fn entries<'a>(object: &'a str, each: impl FnMut(&str, &'a str) -> Result<()>) -> Result<()> {
    let mut parser = serde_json::Deserializer::from_str(object);
    parser.deserialize_map(Entries(each))?;
    Ok(parser.end()?)
}

/// Visits an array's values.
pub fn elements<'a>(array: &'a str, each: impl FnMut(&'a str) -> Result<()>) -> Result<()> {
    Ok(serde_json::Deserializer::from_str(array).deserialize_seq(Elements(each))?)
}

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

struct Entries<F>(F);

impl<'a, F: FnMut(&str, &'a str) -> Result<()>> Visitor<'a> for Entries<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((Name(name), value)) = map.next_entry::<Name, &RawValue>()? {
            self.0(&name, value.get()).map_err(|error| de::Error::custom(error.message()))?;
        }
        Ok(())
    }
}

struct Elements<F>(F);

impl<'a, F: FnMut(&'a str) -> Result<()>> Visitor<'a> for Elements<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut values: A) -> Result<(), A::Error> {
        while let Some(value) = values.next_element::<&RawValue>()? {
            self.0(value.get()).map_err(|error| de::Error::custom(error.message()))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_agrees_with_the_parser_on_every_change_of_a_letter() {
        let object =
            r#" {"a":-10.5e+3,"b" : "a long é text", "x":0,"d":{"e":[1,"}"]},"c":"q\"\u00e9","a":null,"y":true} "#;
        for ignores_others in [true, false] {
            let fields = Fields::new(["a", "b", "c", "d", "x"].map(String::from).into(), ignores_others);
            assert_eq!(fields.scan(object, &mut vec![0..0; 5]).is_some(), ignores_others);
            for (at, letter) in object.char_indices() {
                for other in ["", "\"", "\\", "0", "-", ".", "e", ",", ":", "}", "{", "]", " ", "\t", "\u{1}", "é"] {
                    for rest in [at, at + letter.len_utf8()] {
                        let changed = format!("{}{other}{}", &object[..at], &object[rest..]);
                        let mut scanned = Vec::new();
                        let mut parsed = vec![0..0; 5];
                        let scanned = fields.find(&changed, &mut scanned).ok().map(|()| scanned);
                        assert_eq!(scanned, fields.parse(&changed, &mut parsed).ok().map(|()| parsed), "{changed}");
                    }
                }
            }
        }
    }
}
