//! The parts of a key by which Hadoop's key-field classes sort and partition: options such as `-k2,2nr -k1.3`.

use std::num::NonZeroUsize;

/// One `-k`. Fields and their bytes count from 1.
#[derive(Clone, Copy, Default)]
struct Part {
    /// So many fields, and then so many bytes, lie before it.
    skipped: (usize, usize),
    /// Its last field, and its last byte there, or 0 for all. Without one it reaches to the key's end.
    end: Option<(NonZeroUsize, usize)>,
    numeric: bool,
    reverse: bool,
}

#[derive(Clone)]
pub struct KeyFields {
    separator: Vec<u8>,
    parts: Vec<Part>,
}

impl Part {
    fn parse(text: &str) -> Option<Self> {
        let place = |text: &str| {
            let text = text.trim_end_matches(['n', 'r']);
            let (field, byte) = text.split_once('.').map_or((text, None), |(field, byte)| (field, Some(byte)));
            Some((
                field.parse::<NonZeroUsize>().ok()?,
                byte.map(str::parse::<u32>).transpose().ok()?.map(|byte| byte as usize),
            ))
        };
        let (start, end) = text.split_once(',').map_or((text, None), |(start, end)| (start, Some(end)));
        let (field, byte) = place(start)?;
        let end = match end {
            Some(end) => Some(place(end).map(|(field, byte)| (field, byte.unwrap_or(0)))?),
            None => None,
        };
        let skipped = (field.get() - 1, byte.unwrap_or(1).checked_sub(1)?);
        Some(Self { skipped, end, numeric: text.contains('n'), reverse: text.contains('r') })
    }
}

impl KeyFields {
    pub fn parse(options: &str, separator: Vec<u8>) -> Option<Self> {
        let mut whole = Part::default();
        let mut parts = Vec::new();
        let mut words = options.split_whitespace();
        while let Some(word) = words.next() {
            match word {
                "-n" | "-r" | "-nr" => {
                    whole.numeric |= word.contains('n');
                    whole.reverse |= word.contains('r');
                }
                "-k" => parts.push(Part::parse(words.next()?)?),
                _ => parts.push(Part::parse(word.strip_prefix("-k")?)?),
            }
        }
        for part in parts.iter_mut().filter(|part| !part.numeric && !part.reverse) {
            *part = Part { numeric: whole.numeric, reverse: whole.reverse, ..*part };
        }
        Some(Self { separator, parts: if parts.is_empty() { vec![whole] } else { parts } })
    }

    /// A part of a key, unless the key ends before it.
    fn cut<'a>(&self, part: &Part, key: &'a [u8]) -> Option<&'a [u8]> {
        let field_end = |number: usize| memchr::memmem::find_iter(key, &self.separator).nth(number - 1);
        let field_start = |before| if before == 0 { Some(0) } else { Some(field_end(before)? + self.separator.len()) };
        let start = Some(field_start(part.skipped.0)? + part.skipped.1).filter(|start| *start < key.len())?;
        let end = part.end.and_then(|(field, byte)| match byte {
            0 => field_end(field.get()),
            _ => Some(field_start(field.get() - 1)? + byte),
        });
        Some(&key[start..end.unwrap_or(key.len()).clamp(start, key.len())])
    }

    pub fn hash(&self, key: &[u8]) -> i32 {
        self.parts.iter().filter_map(|part| self.cut(part, key)).fold(0, hash_bytes)
    }

    /// Bytes that sort as Hadoop sorts the keys. Those that it finds equal go by their own bytes.
    pub fn sort_key(&self, key: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for part in &self.parts {
            let start = bytes.len();
            match self.cut(part, key) {
                None => bytes.push(0),
                Some(text) if part.numeric => put_number(text, &mut bytes),
                Some(text) => {
                    text.iter().for_each(|byte| bytes.extend([2, *byte]));
                    bytes.push(1);
                }
            }
            if part.reverse {
                invert(&mut bytes[start..]);
            }
        }
        bytes.extend_from_slice(key);
        bytes
    }
}

/// Hadoop's hash of text, going on from another.
pub fn hash_bytes(hash: i32, bytes: &[u8]) -> i32 {
    bytes.iter().fold(hash, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.cast_signed().into()))
}

/// The decimal number that text starts with. Any other text counts as zero.
fn put_number(text: &[u8], into: &mut Vec<u8>) {
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (whole, rest) = unsigned.split_at(digits(unsigned));
    let whole = &whole[whole.iter().take_while(|digit| **digit == b'0').count()..];
    let fraction = rest.strip_prefix(b".").map_or(&[][..], |rest| &rest[..digits(rest)]);
    let fraction = &fraction[..fraction.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1)];
    let is_negative = unsigned.len() < text.len() && whole.len() + fraction.len() > 0;
    into.push(if is_negative { 1 } else { 2 });
    let start = into.len();
    into.extend([&(whole.len() as u32).to_be_bytes(), whole, fraction, &[0]].concat());
    if is_negative {
        invert(&mut into[start..]);
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_by_their_parts() {
        for (options, sorted) in [
            ("-n", "-10 -9.5 -0.01 0 .5 2 09 10.25 10.3"),
            ("-k2,2nr -k1,1", "b:10 a:9:z b:9 c:-1 a"),
            ("-r -k 1.2", "aba bb ca"),
            ("-k1.1,1.1r -k2n", "b:1 ax:2 a:10"),
        ] {
            let fields = KeyFields::parse(options, b":".into()).unwrap();
            let keys = Vec::from_iter(sorted.split(' ').map(|key| fields.sort_key(key.as_bytes())));
            assert!(keys.is_sorted(), "{options}");
        }
        assert!(["-k0", "-k1.0", "-k", "-x", "-k1,x"].iter().all(|bad| KeyFields::parse(bad, b":".into()).is_none()));
    }
}
