//! Zigzag variable-length integers, and the length-prefixed byte strings built on them.

#[inline(always)]
pub fn take(bytes: &mut &[u8]) -> Option<i64> {
    let (zigzag, rest) = match **bytes {
        [a, ref rest @ ..] if a < 0x80 => (u64::from(a), rest),
        [a, b, ref rest @ ..] if b < 0x80 => (u64::from(a & 0x7f) | u64::from(b) << 7, rest),
        _ => take_long(bytes)?,
    };
    *bytes = rest;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn take_long(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let last = bytes.iter().take(10).position(|&byte| byte < 0x80)?;
    let (digits, rest) = bytes.split_at(last + 1);
    Some((digits.iter().rev().fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)), rest))
}

/// The outer `None` means malformed, the inner one null.
#[inline(always)]
pub fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match take(bytes)? {
        -1 => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

#[inline(always)]
fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

#[inline(always)]
pub fn put(number: i64, into: &mut Vec<u8>) {
    let mut rest = zigzag(number);
    while rest >= 0x80 {
        into.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    into.push(rest as u8);
}

#[inline(always)]
pub fn put_bytes(bytes: Option<&[u8]>, into: &mut Vec<u8>) {
    put(bytes.map_or(-1, |bytes| bytes.len() as i64), into);
    into.extend_from_slice(bytes.unwrap_or_default());
}

#[inline(always)]
pub fn size(number: i64) -> usize {
    // Nine sixty-fourths is near enough to a seventh for every width up to 64 bits.
    ((zigzag(number) | 1).ilog2() as usize * 9 + 73) / 64
}

#[inline(always)]
pub fn bytes_size(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| size(bytes.len() as i64) + bytes.len())
}
