//! How people see the stores of windows: times in milliseconds, with a tab after each, and then a key or a sum.

use std::io::Write;
use std::marker::PhantomData;

use grete_task::codec::{Codec, Field, Raw};
use grete_task::{Error, Result};

use super::sessions::Run;
use crate::keys::decode;
use crate::relation::layout::{put_number, put_sized, take_number, take_sized};

/// A `K` behind its length, and then so many times.
pub struct TimedKey<K, const TIMES: usize>(PhantomData<K>);

impl<K: Codec, const TIMES: usize> Codec for TimedKey<K, TIMES> {
    type View<'a> = &'a [u8];

    fn name() -> String {
        format!("{} at {TIMES} times", K::name())
    }

    fn decode(field: Field<'_>) -> Result<&[u8]> {
        field.required()
    }

    fn encode(view: &&[u8], into: &mut Vec<u8>) -> Result<()> {
        Raw::encode(view, into)
    }

    fn encode_text(view: &&[u8], into: &mut Vec<u8>) -> Result<()> {
        let mut times = *view;
        let key = take_sized(&mut times)?;
        for _ in 0..TIMES {
            write!(into, "{}\t", take_number(&mut times)?)?;
        }
        K::encode_text(&decode::<K>(key)?, into)
    }

    fn encode_from_text(mut text: &str, into: &mut Vec<u8>) -> Result<()> {
        let mut times = Vec::new();
        for _ in 0..TIMES {
            let (time, rest) =
                text.split_once('\t').ok_or_else(|| Error::config("write each time and a tab, and then the key"))?;
            put_number(time.parse()?, &mut times);
            text = rest;
        }
        let mut key = Vec::new();
        K::encode_from_text(text, &mut key)?;
        put_sized(&key, into);
        into.extend(times);
        Ok(())
    }
}

/// A [`Run`] whose sum is an `S`.
pub struct ShownRun<S>(PhantomData<S>);

impl<S: Codec> Codec for ShownRun<S> {
    type View<'a> = &'a [u8];

    fn name() -> String {
        format!("run of {}", S::name())
    }

    fn decode(field: Field<'_>) -> Result<&[u8]> {
        field.required()
    }

    fn encode(view: &&[u8], into: &mut Vec<u8>) -> Result<()> {
        Raw::encode(view, into)
    }

    fn encode_text(view: &&[u8], into: &mut Vec<u8>) -> Result<()> {
        let Run { first, last, sum } = Run::of(view)?;
        write!(into, "{first}\t{last}\t")?;
        S::encode_text(&decode::<S>(sum)?, into)
    }
}
