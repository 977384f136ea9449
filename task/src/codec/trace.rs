//! Finds the columns of a serde type, by building one value of it and noting what it asks for.
//!
//! Times and dates ask only for text, so they are known by their types' names.

use serde::de::value::{Error, StrDeserializer};
use serde::de::{DeserializeSeed, EnumAccess, Error as _, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Column, DataType, Schema};

/// A type that holds itself has no columns.
const DEEPEST: usize = 32;
/// Types of `jiff`, `chrono` and `uuid`, each with a value that it accepts.
const KNOWN: [(&str, DataType, &str); 9] = [
    ("jiff::timestamp::Timestamp", DataType::Instant, "2000-01-01T00:00:00Z"),
    ("jiff::civil::datetime::DateTime", DataType::Timestamp, "2000-01-01T00:00:00"),
    ("jiff::civil::date::Date", DataType::Date, "2000-01-01"),
    ("jiff::civil::time::Time", DataType::Time, "00:00:00"),
    ("chrono::datetime::DateTime", DataType::Instant, "2000-01-01T00:00:00Z"),
    ("chrono::naive::datetime::NaiveDateTime", DataType::Timestamp, "2000-01-01T00:00:00"),
    ("chrono::naive::date::NaiveDate", DataType::Date, "2000-01-01"),
    ("chrono::naive::time::NaiveTime", DataType::Time, "00:00:00"),
    ("uuid::Uuid", DataType::Text, "00000000-0000-0000-0000-000000000000"),
];

/// The columns of a struct, unless it is none or does not accept made-up values.
pub(super) fn schema_of<'a, T: Deserialize<'a>>() -> Option<Schema> {
    let mut found = Found::new(0);
    T::deserialize(&mut found).ok()?;
    if let DataType::Row(schema) = found.data_type { Some(schema) } else { None }
}

/// What is known of one value. Whatever has no type of its own is text, and is kept as its JSON.
struct Found {
    data_type: DataType,
    nullable: bool,
    depth: usize,
}

impl Found {
    fn new(depth: usize) -> Self {
        Self { data_type: DataType::Text, nullable: false, depth }
    }

    fn parts(&self, names: &'static [&'static str], count: usize) -> Result<Parts, Error> {
        let parts = Parts { names, count, found: Vec::new(), depth: self.depth + 1 };
        Some(parts).filter(|parts| parts.depth < DEEPEST).ok_or_else(|| Error::custom("too deep"))
    }
}

macro_rules! numbers {
    ($($method:ident, $visit:ident($sample:expr), $data_type:expr;)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.data_type = $data_type;
            visitor.$visit($sample)
        }
    )+};
}

impl<'de> Deserializer<'de> for &mut Found {
    type Error = Error;

    numbers! {
        deserialize_bool, visit_bool(true), DataType::Boolean;
        deserialize_i8, visit_i8(1), DataType::Integer(8);
        deserialize_i16, visit_i16(1), DataType::Integer(16);
        deserialize_i32, visit_i32(1), DataType::Integer(32);
        deserialize_i64, visit_i64(1), DataType::Integer(64);
        deserialize_i128, visit_i128(1), DataType::Decimal(38, 0);
        deserialize_u8, visit_u8(1), DataType::Integer(16);
        deserialize_u16, visit_u16(1), DataType::Integer(32);
        deserialize_u32, visit_u32(1), DataType::Integer(64);
        deserialize_u64, visit_u64(1), DataType::Integer(64);
        deserialize_u128, visit_u128(1), DataType::Decimal(38, 0);
        deserialize_f32, visit_f32(1.0), DataType::Float(32);
        deserialize_f64, visit_f64(1.0), DataType::Float(64);
        deserialize_bytes, visit_borrowed_bytes(b""), DataType::Bytes;
        deserialize_byte_buf, visit_borrowed_bytes(b""), DataType::Bytes;
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let name = std::any::type_name::<V::Value>().split('<').next();
        let known = KNOWN.into_iter().find(|(known, ..)| Some(*known) == name);
        let (_, data_type, sample) = known.unwrap_or(("", DataType::Text, "1"));
        self.data_type = data_type;
        visitor.visit_borrowed_str(sample)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.nullable = true;
        visitor.visit_some(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.nullable = true;
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut parts = self.parts(&[], 1)?;
        let value = visitor.visit_seq(&mut parts)?;
        self.data_type = DataType::Array(parts.take_last());
        Ok(value)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value, Error> {
        let mut parts = self.parts(&[], count)?;
        let value = visitor.visit_seq(&mut parts)?;
        if parts.found.windows(2).all(|pair| pair[0].data_type == pair[1].data_type) {
            self.data_type = DataType::Array(parts.take_last());
        }
        Ok(value)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(count, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut parts = self.parts(&[], 2)?;
        let value = visitor.visit_map(&mut parts)?;
        let values = parts.take_last();
        self.data_type = DataType::Map(parts.take_last(), values);
        Ok(value)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let mut parts = self.parts(names, names.len())?;
        let value = visitor.visit_map(&mut parts)?;
        let column = |(name, Found { data_type, nullable, .. }): (&&str, Found)| Column {
            name: (*name).into(),
            data_type,
            nullable,
        };
        self.data_type = DataType::Row(Schema { columns: names.iter().zip(parts.found).map(column).collect() });
        Ok(value)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self.parts(variants, 1)?)
    }

    serde::forward_to_deserialize_any!(char str string identifier ignored_any);
}

/// The elements, entries or fields of a value, or the first variant of an enum.
struct Parts {
    names: &'static [&'static str],
    count: usize,
    found: Vec<Found>,
    depth: usize,
}

impl Parts {
    fn take_last(&mut self) -> Box<DataType> {
        self.found.pop().map_or(DataType::Text, |found| found.data_type).into()
    }
}

impl<'de> SeqAccess<'de> for Parts {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        (self.found.len() < self.count).then(|| self.next_value_seed(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Parts {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        match self.names.get(self.found.len()) {
            Some(name) => seed.deserialize(StrDeserializer::new(name)).map(Some),
            None => self.next_element_seed(seed),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.found.push_mut(Found::new(self.depth)))
    }
}

impl<'de> EnumAccess<'de> for Parts {
    type Error = Error;
    type Variant = Found;

    fn variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> Result<(S::Value, Found), Error> {
        let variant = self.next_key_seed(seed)?.ok_or_else(|| Error::custom("no variant"))?;
        Ok((variant, Found::new(self.depth)))
    }
}

impl<'de> VariantAccess<'de> for Found {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut self)
    }

    fn tuple_variant<V: Visitor<'de>>(mut self, count: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(count, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        mut self,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_struct("", names, visitor)
    }
}
