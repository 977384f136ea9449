//! Takes JSON's plain strings and whole numbers many bytes at a time.
//!
//! It takes only what is sound and usual. Each reader has a full parser behind it, for all else and to name mistakes.

use serde::de::{Deserialize, IgnoredAny};
use serde_json::de::StrRead;
use wide::u8x16;

use crate::same;

const ONES: u64 = u64::from_le_bytes([1; 8]);
const POWERS_OF_TEN: [u64; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];

/// A place in JSON text. A method that does not find what it takes passes over nothing but space.
#[derive(Clone, Copy)]
pub struct Scan<'a> {
    /// The whole text.
    pub text: &'a str,
    /// How many of its bytes are taken.
    pub at: usize,
}

impl<'a> Scan<'a> {
    /// The start of a text.
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> Option<u8> {
        self.text.as_bytes().get(at).copied()
    }

    /// The next byte that is not space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte(self.at) {
                Some(byte @ b'!'..) => return Some(byte),
                Some(b' ' | b'\t' | b'\n' | b'\r') => self.at += 1,
                byte => return byte,
            }
        }
    }

    /// Takes a byte, if that is next.
    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        if self.byte(self.at) != Some(byte) && self.peek() != Some(byte) {
            return false;
        }
        self.at += 1;
        true
    }

    /// Takes a null in an object or an array.
    #[inline(always)]
    pub fn null(&mut self) -> bool {
        let rest = self.text.as_bytes().get(self.at..).and_then(<[u8]>::split_first_chunk);
        if !matches!(rest, Some((word, [b',' | b'}' | b']', ..])) if word == b"null") {
            return false;
        }
        self.at += 4;
        true
    }

    /// Takes a member's name and its colon, if it is the expected one and there is no space. That is much quicker
    /// than finding out which it is, because the processor can go on before the bytes are checked.
    #[inline(always)]
    pub fn named(&mut self, name: &str) -> bool {
        let bytes = self.text.as_bytes();
        let end = self.at + 1 + name.len();
        let Some([b'"', found @ .., b'"', b':']) = bytes.get(self.at..end + 2) else { return false };
        if !same(found, name.as_bytes()) || find_special(bytes, self.at + 1) != end {
            return false;
        }
        self.at = end + 2;
        true
    }

    /// Takes a string without escapes, and gives what it says.
    #[inline(always)]
    pub fn plain_string(&mut self) -> Option<&'a str> {
        let start = self.plain_string_start()?;
        self.text.get(start..self.at - 1)
    }

    #[inline(always)]
    fn plain_string_start(&mut self) -> Option<usize> {
        if self.byte(self.at) != Some(b'"') && self.peek() != Some(b'"') {
            return None;
        }
        let start = self.at + 1;
        let end = find_special(self.text.as_bytes(), start);
        if self.byte(end) != Some(b'"') {
            return None;
        }
        self.at = end + 1;
        Some(start)
    }

    /// Takes a number of at most 15 digits and nothing else, in an object or an array.
    #[inline(always)]
    pub fn natural(&mut self) -> Option<u64> {
        let bytes = self.text.as_bytes();
        let (mut number, mut length) = digits_at(bytes, self.at);
        if length == 8 {
            let (low, more) = digits_at(bytes, self.at + 8);
            number = number * POWERS_OF_TEN.get(more)? + low;
            length += more;
        }
        let is_sound = length == 1 || length > 1 && self.byte(self.at) != Some(b'0');
        if !is_sound || !matches!(self.byte(self.at + length), Some(b',' | b'}' | b']')) {
            return None;
        }
        self.at += length;
        Some(number)
    }

    /// Passes over what any of those would take.
    #[inline(always)]
    pub fn pass_plain(&mut self) -> bool {
        match self.peek() {
            Some(b'"') => self.plain_string_start().is_some(),
            Some(b'n') => self.null(),
            _ => self.natural().is_some(),
        }
    }

    /// Passes over any value.
    #[inline(always)]
    pub fn pass(&mut self) -> serde_json::Result<()> {
        if self.pass_plain() { Ok(()) } else { self.parse(|parser| IgnoredAny::deserialize(parser).map(drop)) }
    }

    /// Has the full parser take what comes next. Its errors count lines and columns from here.
    #[inline(never)]
    pub fn parse<T>(&mut self, take: impl FnOnce(&mut serde_json::Deserializer<StrRead<'a>>) -> T) -> T {
        let mut parser = serde_json::Deserializer::from_str(self.text.get(self.at..).unwrap_or_default());
        let taken = take(&mut parser);
        self.at += parser.into_iter::<IgnoredAny>().byte_offset();
        taken
    }
}

/// The eight bytes from a place on, with zeros for those beyond the end.
#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    match (rest.first_chunk(), bytes.last_chunk()) {
        (Some(word), _) => u64::from_le_bytes(*word),
        (None, Some(last)) => u64::from_le_bytes(*last).unbounded_shr(64 - 8 * rest.len() as u32),
        (None, None) => rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

/// The value of up to eight digits, and how many they are.
#[inline(always)]
fn digits_at(bytes: &[u8], at: usize) -> (u64, usize) {
    let word = word_at(bytes, at) ^ (ONES * u64::from(b'0'));
    let length = ((word.wrapping_add(ONES * (0x80 - 10)) | word) & (ONES << 7)).trailing_zeros() / 8;
    let digits = word.unbounded_shl(64 - 8 * length);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32, length as usize)
}

/// Where the first quote, backslash or control character from a place on is, or else the end.
#[inline(always)]
pub fn find_special(bytes: &[u8], mut at: usize) -> usize {
    let specials = |block: &[u8; 16]| {
        let block = u8x16::from_array(*block);
        let controls = block.min(u8x16::splat(0x1f)).simd_eq(block);
        (controls | block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\'))).to_bitmask()
    };
    let (blocks, rest) = bytes.get(at..).unwrap_or_default().as_chunks();
    for block in blocks {
        match specials(block) {
            0 => at += block.len(),
            found => return at + found.trailing_zeros() as usize,
        }
    }
    match bytes.last_chunk() {
        Some(last) => at + ((specials(last) | 1 << 16) >> (16 - rest.len())).trailing_zeros() as usize,
        None => at + rest.iter().take_while(|byte| !matches!(byte, 0..=0x1f | b'"' | b'\\')).count(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_special_byte_is_found_at_any_place_in_text_of_any_length() {
        for length in 0..40 {
            for (place, special) in (0..=length).flat_map(|place| [b'"', b'\\', 0, 0x1f].map(|byte| (place, byte))) {
                let mut bytes =
                    Vec::from_iter([b'!', 0xa2, b' ', b'#', 0xdc, 0x80, 0xff].into_iter().cycle().take(length));
                bytes.iter_mut().skip(place).step_by(2).for_each(|byte| *byte = special);
                assert!((0..=place).all(|from| find_special(&bytes, from) == place), "{bytes:?}");
            }
        }
    }

    #[test]
    fn a_name_is_taken_only_where_its_bytes_say_it() {
        let taken = |text: &str, name: &str| {
            let mut scan = Scan::new(text);
            assert_eq!(scan.named(name), scan.at > 0);
            scan.at
        };
        assert_eq!([taken(r#""ab":1"#, "ab"), taken(r#""":"#, "")], [5, 3]);
        for (text, name) in [(r#""ac":"#, "ab"), (r#""ab""#, "ab"), (r#""a\b":"#, r"a\b"), (r#""a":"b":"#, r#"a":"b"#)]
        {
            assert_eq!(taken(text, name), 0, "{text}");
        }
    }

    #[test]
    fn numbers_are_taken_whole_or_not_at_all() {
        for length in 1..20 {
            for (before, after) in [("", "]"), ("        ", "}"), ("", ",12345678")] {
                let digits = &"9876543210918273645"[..length];
                let text = format!("{before}{digits}{after}");
                let mut scan = Scan { text: &text, at: before.len() };
                assert_eq!(scan.natural(), digits.parse().ok().filter(|_| length < 16), "{text}");
                assert_eq!(scan.at, before.len() + if length < 16 { length } else { 0 });
            }
        }
        assert_eq!(Scan::new("0,").natural(), Some(0));
        for text in ["", ",", "01,", "-1,", "1.5,", "1e3,", "12345678.5,", "1:,", "1/,", "1é,"] {
            assert_eq!(Scan::new(text).natural(), None, "{text}");
        }
    }
}
