//! Protocol Buffers through prost.

use std::fmt::Debug;
use std::io::Write;
use std::marker::PhantomData;

use grete_core::Result;
use prost::Message;

use super::{Codec, Field};

/// A prost message in the plain wire format. People are shown its `Debug` form. Needs the `protobuf` feature.
pub struct Protobuf<T>(PhantomData<T>);

impl<T: Message + Default + Debug + 'static> Codec for Protobuf<T> {
    type View<'a> = T;

    fn name() -> String {
        "protobuf".into()
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<T> {
        Ok(T::decode(field.required()?)?)
    }

    #[inline]
    fn encode(view: &T, into: &mut Vec<u8>) -> Result<()> {
        Ok(view.encode(into)?)
    }

    fn encode_text(view: &T, into: &mut Vec<u8>) -> Result<()> {
        Ok(write!(into, "{view:?}")?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, PartialEq, Message)]
    struct Sample {
        #[prost(int32, tag = "1")]
        number: i32,
        #[prost(string, tag = "2")]
        text: String,
    }

    #[test]
    fn the_bytes_are_those_of_the_specification() {
        let (sample, bytes) = (Sample { number: 150, text: "testing".into() }, b"\x08\x96\x01\x12\x07testing");
        assert_eq!(crate::codec::encode::<Protobuf<Sample>>(&sample, &mut Vec::new()), Ok(Some(&bytes[..])));
        assert_eq!(Protobuf::<Sample>::decode(Field::of(bytes)), Ok(sample));
        assert!(Protobuf::<Sample>::decode(Field::of(&bytes[..6])).is_err());
    }
}
