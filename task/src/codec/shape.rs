//! What a serde type is made of, which it tells only to a deserializer.

use serde::de::Visitor;
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// With the names of its fields.
    Struct(&'static [&'static str]),
    /// A map, or a struct that has another flattened into it.
    Map,
    Other,
}

impl Shape {
    pub fn of<'a, T: Deserialize<'a>>() -> Self {
        let mut shape = Self::Other;
        let _never_a_value = T::deserialize(Spy(&mut shape));
        shape
    }

    pub fn fields(self) -> &'static [&'static str] {
        if let Self::Struct(fields) = self { fields } else { &[] }
    }
}

struct Spy<'a>(&'a mut Shape);

impl<'de> Deserializer<'de> for Spy<'_> {
    type Error = serde::de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(serde::de::Error::custom(""))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        *self.0 = Shape::Map;
        self.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = Shape::Struct(fields);
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct enum identifier ignored_any
    }
}
