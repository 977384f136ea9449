//! How values are stored and sent between stages. This is version 1.
//!
//! Each value is a tag and its content. The bytes of values of one type sort as the values do, and none is the start
//! of another, so one encoding serves for keys, orders and rows.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use grete_core::{Error, Result};

use super::Value;

const END: u8 = 0;
const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const FLOAT: u8 = 4;
/// Then its scale, and its upper and lower half as integers.
const DECIMAL: u8 = 5;
const TEXT: u8 = 6;
const BYTES: u8 = 7;
const TIMESTAMP: u8 = 8;
const LIST: u8 = 9;
/// An integer's tag is this, plus its length, or less if it is negative.
const ZERO: u8 = 20;
/// In text and bytes it stands before a 0 or a 1, which is then written one higher.
const ESCAPE: u8 = 1;

#[inline]
fn put_int(number: i64, into: &mut Vec<u8>) {
    let length = 8 - (if number < 0 { !number } else { number }).leading_zeros() as u8 / 8;
    // Copying a fixed size and cutting it back is quicker than copying a size that varies.
    let mut bytes = [if number < 0 { ZERO - 1 - length } else { ZERO + length }; 9];
    bytes[1..].copy_from_slice(&number.wrapping_shl(64 - 8 * u32::from(length)).to_be_bytes());
    into.extend_from_slice(&bytes);
    into.truncate(into.len() - usize::from(8 - length));
}

#[inline]
fn put_bytes(tag: u8, mut bytes: &[u8], into: &mut Vec<u8>) {
    into.push(tag);
    while let Some(at) = memchr::memchr2(END, ESCAPE, bytes) {
        into.extend_from_slice(&bytes[..at]);
        into.extend_from_slice(&[ESCAPE, bytes[at] + 1]);
        bytes = &bytes[at + 1..];
    }
    into.extend_from_slice(bytes);
    into.push(END);
}

#[inline(always)]
pub fn put(value: &Value<'_>, into: &mut Vec<u8>) {
    match value {
        Value::Null => into.push(NULL),
        Value::Int(number) => put_int(*number, into),
        _ => put_any(value, into),
    }
}

fn put_any(value: &Value<'_>, into: &mut Vec<u8>) {
    match *value {
        Value::Null => into.push(NULL),
        Value::Bool(is_true) => into.push(if is_true { TRUE } else { FALSE }),
        Value::Int(number) => put_int(number, into),
        Value::Float(number) => {
            let bits = if number.is_nan() { f64::NAN } else { number }.to_bits();
            into.push(FLOAT);
            into.extend_from_slice(&(if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes());
        }
        Value::Decimal(digits, scale) => {
            // The lower half is signed too, so that small negative numbers are short.
            let low = digits as i64;
            into.extend_from_slice(&[DECIMAL, scale]);
            put_int((digits.wrapping_sub(low.into()) >> 64) as i64, into);
            put_int(low, into);
        }
        Value::Text(text) => put_bytes(TEXT, text.as_bytes(), into),
        Value::Bytes(bytes) => put_bytes(BYTES, bytes, into),
        Value::Timestamp(micros) => {
            into.push(TIMESTAMP);
            put_int(micros, into);
        }
        Value::List(values) => {
            into.push(LIST);
            put_all(values, into);
            into.push(END);
        }
    }
}

pub fn put_all(values: &[Value<'_>], into: &mut Vec<u8>) {
    values.iter().for_each(|value| put(value, into));
}

/// Turns round the order of what was written from some place on. It reads as before once that is done again.
pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

#[inline]
fn take_int(tag: u8, bytes: &mut &[u8]) -> Option<i64> {
    let (length, start) = if tag < ZERO { (ZERO - 1 - tag, -1) } else { (tag - ZERO, 0) };
    let word = bytes.first_chunk().map(|word| u64::from_be_bytes(*word));
    let digits = bytes.split_off(..usize::from(length)).filter(|_| length <= 8)?;
    let bits = 8 * u32::from(length);
    Some(match word {
        Some(word) => i64::unbounded_shl(start, bits) | word.unbounded_shr(64 - bits).cast_signed(),
        None => digits.iter().fold(start, |number, byte| number << 8 | i64::from(*byte)),
    })
}

#[inline(always)]
fn take_tagged_int(bytes: &mut &[u8]) -> Option<i64> {
    take_int(*bytes.split_off_first()?, bytes)
}

#[inline]
fn take_bytes<'a>(bytes: &mut &'a [u8], arena: &'a Bump) -> Option<&'a [u8]> {
    let mut end = memchr::memchr2(END, ESCAPE, bytes)?;
    let mut content = &bytes[..end];
    if bytes[end] == ESCAPE {
        end = memchr::memchr(END, bytes)?;
        let mut escaped = bytes[..end].iter().copied();
        let plain = std::iter::from_fn(|| {
            escaped.next().and_then(|byte| if byte == ESCAPE { escaped.next()?.checked_sub(1) } else { Some(byte) })
        });
        content = ArenaVec::from_iter_in(plain, arena).into_bump_slice();
    }
    *bytes = &bytes[end + 1..];
    Some(content)
}

/// Each kind of value is written to its place by itself, since moving it there afterwards would stall the processor.
#[inline(always)]
fn take_value<'a>(bytes: &mut &'a [u8], arena: &'a Bump, into: &mut Value<'a>) -> Option<()> {
    match *bytes.split_off_first()? {
        NULL => *into = Value::Null,
        tag if tag > LIST => *into = Value::Int(take_int(tag, bytes)?),
        tag => take_other(tag, bytes, arena, into)?,
    }
    Some(())
}

fn take_other<'a>(tag: u8, bytes: &mut &'a [u8], arena: &'a Bump, into: &mut Value<'a>) -> Option<()> {
    match tag {
        FALSE | TRUE => *into = Value::Bool(tag == TRUE),
        FLOAT => {
            let bits = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
            *into = Value::Float(f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits }));
        }
        DECIMAL => {
            let scale = *bytes.split_off_first().filter(|scale| **scale <= super::MOST_DIGITS)?;
            let high = i128::from(take_tagged_int(bytes)?) << 64;
            *into = Value::Decimal(high.wrapping_add(take_tagged_int(bytes)?.into()), scale);
        }
        TEXT => *into = Value::Text(simdutf8::basic::from_utf8(take_bytes(bytes, arena)?).ok()?),
        BYTES => *into = Value::Bytes(take_bytes(bytes, arena)?),
        TIMESTAMP => *into = Value::Timestamp(take_tagged_int(bytes)?),
        LIST => {
            let mut values = ArenaVec::new_in(arena);
            while *bytes.first()? != END {
                values.push(Value::Null);
                take_value(bytes, arena, values.last_mut()?)?;
            }
            *bytes = &bytes[1..];
            *into = Value::List(values.into_bump_slice());
        }
        _ => return None,
    }
    Some(())
}

#[inline(always)]
pub fn take_to<'a>(bytes: &mut &'a [u8], arena: &'a Bump, into: &mut Value<'a>) -> Result<()> {
    take_value(bytes, arena, into).ok_or_else(|| Error::permanent("these bytes are no row that a query has written"))
}

pub fn take<'a>(bytes: &mut &'a [u8], arena: &'a Bump) -> Result<Value<'a>> {
    let mut value = Value::Null;
    take_to(bytes, arena, &mut value).map(|()| value)
}

/// Fills places with values, as far as there are any.
#[inline]
pub fn take_into<'a>(mut bytes: &'a [u8], into: &mut [Value<'a>], arena: &'a Bump) -> Result<()> {
    for place in into {
        if bytes.is_empty() {
            break;
        }
        take_to(&mut bytes, arena, place)?;
    }
    Ok(())
}

pub fn take_all<'a>(mut bytes: &'a [u8], arena: &'a Bump) -> Result<&'a [Value<'a>]> {
    let mut values = ArenaVec::with_capacity_in(16, arena);
    while !bytes.is_empty() {
        let place = values.len();
        values.push(Value::Null);
        take_to(&mut bytes, arena, &mut values[place])?;
    }
    Ok(values.into_bump_slice())
}

/// A row of nulls.
#[inline]
pub fn blank<'a>(width: usize, arena: &'a Bump) -> &'a mut [Value<'a>] {
    arena.alloc_slice_fill_copy(width, Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_sort_as_their_values_do_and_give_them_back() {
        let ints = [i64::MIN, -257, -256, -2, -1, 0, 1, 255, 256, i64::MAX];
        let wide = [-(10_i128.pow(38)), -(1 << 63) - 1, -(1 << 63), -1, 0, (1 << 63) - 1, 1 << 63, 10_i128.pow(38)];
        let series: [&[Value]; 5] = [
            &ints.map(Value::Int),
            &wide.map(|digits| Value::Decimal(digits, 2)),
            &[f64::NEG_INFINITY, -1.5, 0.0, 1e-300, 2.0].map(Value::Float),
            &["", "\0", "\0\0", "\u{1}", "\u{2}", "a", "a\0b", "ab", "é"].map(Value::Text),
            &[Value::Null, Value::List(&[]), Value::List(&[Value::Null]), Value::List(&[Value::Int(1), Value::Null])],
        ];
        for values in series {
            let encode = |value: &Value| {
                let mut bytes = Vec::new();
                put(value, &mut bytes);
                bytes
            };
            let encoded = Vec::from_iter(values.iter().map(encode));
            assert!(encoded.is_sorted_by(|a, b| a < b && !b.starts_with(a)), "{values:?}");
            assert_eq!(take_all(&encoded.concat(), &Bump::new()).unwrap(), values);
        }
    }

    #[test]
    fn version_1_stays_as_it_is() {
        let mut bytes = Vec::new();
        let list = Value::List(&[Value::Null, Value::Bool(true)]);
        put_all(&[Value::Int(-300), Value::Text("a\0"), Value::Decimal(5, 1), Value::Timestamp(256), list], &mut bytes);
        assert_eq!(hex::encode(bytes), "11fed4066101010005011415050816010009010300");
    }
}
