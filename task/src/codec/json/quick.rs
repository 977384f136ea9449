//! Reads structs, enums, plain strings and whole numbers about twice as quickly as `serde_json`, which gets all else.
//!
//! Its errors say nothing. Whoever wants to know what is wrong, and where, reads the text again with `serde_json`.

use std::marker::PhantomData;

use grete_core::json::Scan;
use serde::Deserialize;
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde_json::{Error, Result};

/// What lies deeper goes to `serde_json`, which has a limit.
const DEEPEST: u8 = 8;

/// Gives what `serde_json` would, or nothing.
#[inline]
pub fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    let mut reader = Reader { scan: Scan::new(text), depth: 0, has_failed: false };
    let value = T::deserialize(&mut reader).ok()?;
    (!reader.has_failed && reader.scan.peek().is_none()).then_some(value)
}

struct Reader<'a> {
    scan: Scan<'a>,
    depth: u8,
    /// A type may pass over an error and read on, from another place than it would with `serde_json`.
    has_failed: bool,
}

impl<'a> Reader<'a> {
    #[cold]
    fn give_up(&mut self) -> Error {
        self.has_failed = true;
        de::Error::custom("")
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.scan.eat(byte) { Ok(()) } else { Err(self.give_up()) }
    }

    #[inline(always)]
    fn opens(&mut self, bracket: u8) -> bool {
        self.depth < DEEPEST && self.scan.eat(bracket)
    }

    /// Reads what lies between a bracket that has been taken and its partner.
    #[inline(always)]
    fn inside<T>(&mut self, closing: u8, read: impl FnOnce(Inside<'_, 'a>) -> Result<T>) -> Result<T> {
        self.depth += 1;
        let value = read(Inside { reader: self, is_first: true, expected: &[] });
        self.depth -= 1;
        self.has_failed |= value.is_err() || !self.scan.eat(closing);
        value
    }

    /// Takes a member's name and its colon.
    #[inline(always)]
    fn name(&mut self) -> Result<&'a str> {
        let Some(name) = self.scan.plain_string() else { return Err(self.give_up()) };
        self.expect(b':').map(|()| name)
    }
}

macro_rules! by_serde_json {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'a>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value> {
            self.scan.parse(|parser| parser.$method($($argument,)* visitor))
        }
    )*};
}

macro_rules! if_plain {
    ($take:ident, $visit:ident: $($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            match self.scan.peek().and_then(|_| self.scan.$take()) {
                Some(value) => visitor.$visit(value),
                None => self.scan.parse(|parser| parser.$method(visitor)),
            }
        }
    )*};
}

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = Error;

    if_plain!(natural, visit_u64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    if_plain!(natural, visit_u64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    if_plain!(plain_string, visit_borrowed_str: deserialize_str deserialize_string);

    by_serde_json! {
        deserialize_any() deserialize_bool() deserialize_i128() deserialize_u128() deserialize_f32() deserialize_f64()
        deserialize_char() deserialize_bytes() deserialize_byte_buf() deserialize_unit() deserialize_map()
        deserialize_identifier() deserialize_unit_struct(name: &'static str) deserialize_newtype_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, length: usize)
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.scan.peek() {
            Some(b'n') => self.scan.parse(|parser| <()>::deserialize(parser)).and_then(|()| visitor.visit_none()),
            _ => visitor.visit_some(self),
        }
    }

    #[inline(always)]
    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.scan.pass().and_then(|()| visitor.visit_unit())
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.opens(b'[') {
            true => self.inside(b']', |elements| visitor.visit_seq(elements)),
            false => self.scan.parse(|parser| parser.deserialize_seq(visitor)),
        }
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.opens(b'{') {
            true => self.inside(b'}', |members| visitor.visit_map(Inside { expected: fields, ..members })),
            false => self.scan.parse(|parser| parser.deserialize_struct(name, fields, visitor)),
        }
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.opens(b'{') {
            true => self.inside(b'}', |variant| visitor.visit_enum(variant)),
            false => self.scan.parse(|parser| parser.deserialize_enum(name, variants, visitor)),
        }
    }
}

/// What an array or an object holds.
struct Inside<'r, 'a> {
    reader: &'r mut Reader<'a>,
    is_first: bool,
    /// A struct's fields that have not come yet. They mostly come in order.
    expected: &'static [&'static str],
}

impl Inside<'_, '_> {
    #[inline(always)]
    fn has_next(&mut self, closing: u8) -> bool {
        match std::mem::take(&mut self.is_first) {
            true => self.reader.scan.peek() != Some(closing),
            false => self.reader.scan.eat(b','),
        }
    }
}

impl<'a> SeqAccess<'a> for Inside<'_, 'a> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next(b']') {
            return Ok(None);
        }
        let element = seed.deserialize(&mut *self.reader);
        self.reader.has_failed |= element.is_err();
        element.map(Some)
    }
}

impl<'a> MapAccess<'a> for Inside<'_, 'a> {
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next(b'}') {
            return Ok(None);
        }
        let name = match self.expected {
            [name, rest @ ..] if self.reader.scan.named(name) => {
                self.expected = rest;
                name
            }
            _ => self.reader.name()?,
        };
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.reader)
    }

    // These two are what serde provides, but would not always inline.
    #[inline(always)]
    fn next_key<K: Deserialize<'a>>(&mut self) -> Result<Option<K>> {
        self.next_key_seed(PhantomData)
    }

    #[inline(always)]
    fn next_value<V: Deserialize<'a>>(&mut self) -> Result<V> {
        V::deserialize(&mut *self.reader)
    }
}

impl<'a> EnumAccess<'a> for Inside<'_, 'a> {
    type Error = Error;
    type Variant = Self;

    #[inline(always)]
    fn variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(BorrowedStrDeserializer::<Error>::new(self.reader.name()?))?, self))
    }

    #[inline(always)]
    fn variant<V: Deserialize<'a>>(self) -> Result<(V, Self)> {
        self.variant_seed(PhantomData)
    }
}

impl<'a> VariantAccess<'a> for Inside<'_, 'a> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        Deserialize::deserialize(self.reader)
    }

    #[inline(always)]
    fn newtype_variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.reader)
    }

    #[inline(always)]
    fn newtype_variant<T: Deserialize<'a>>(self) -> Result<T> {
        T::deserialize(self.reader)
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.reader.deserialize_seq(visitor)
    }

    #[inline]
    fn struct_variant<V: Visitor<'a>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value> {
        self.reader.deserialize_struct("", fields, visitor)
    }
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;
    use std::collections::BTreeMap;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Sample<'a> {
        #[serde(alias = "x")]
        a: u8,
        #[serde(borrow)]
        b: Cow<'a, str>,
        c: Option<i64>,
        d: Vec<Choice>,
        e: (f64, bool),
        f: BTreeMap<u32, String>,
        #[serde(deserialize_with = "if_sound")]
        g: Option<Vec<u8>>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    enum Choice {
        A,
        B(u64),
        C(u8, u8),
        D { inner: Option<Box<Choice>> },
    }

    fn if_sound<'a, D: Deserializer<'a>>(value: D) -> std::result::Result<Option<Vec<u8>>, D::Error> {
        Ok(Vec::deserialize(value).ok())
    }

    #[test]
    fn it_agrees_with_serde_json_on_every_change_of_a_letter() {
        let text = concat!(
            r#" {"a":25,"b" : "a long é text of more letters","y":{"e":[1,"}"]},"c":null,"z":"q\"\u00e9","w":10,"e":[-1.5e3,true],"#,
            r#""d":["A",{"A":null},{"B":1234567890123},{"C":[0, 2]},{"D":{"inner":{"D":{}}}}],"f":{"1":"\n"},"g":[1,2]} "#
        );
        assert!(read::<Sample>(text).is_some());
        for (at, letter) in text.char_indices() {
            for other in
                ["", "\"", "\\", "0", "-", ".", "e", "x", ",", ":", "}", "{", "[", "]", " ", "\t", "\u{1}", "é"]
            {
                for rest in [at, at + letter.len_utf8()] {
                    let changed = format!("{}{other}{}", &text[..at], &text[rest..]);
                    if let Some(quick) = read::<Sample>(&changed) {
                        assert_eq!(Some(quick), serde_json::from_str(&changed).ok(), "{changed}");
                    }
                }
            }
        }
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth| format!("{}null{}", r#"{"D":{"inner":"#.repeat(depth), "}}".repeat(depth));
        assert!(read::<Choice>(&nested(60)).is_some());
        assert!(read::<Choice>(&nested(100_000)).is_none());
    }
}
