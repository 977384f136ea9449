//! One record and its headers, as borrowed bytes.

use std::io::{self, Write};

use super::varint;

/// A record whose key and value are not decoded. Null is `None`, which differs from empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RawRecord<'a> {
    /// Its offset in its partition. Ignored when writing.
    pub offset: i64,
    /// Milliseconds since the Unix epoch, or -1 for none.
    pub timestamp: i64,
    /// The key.
    pub key: Option<&'a [u8]>,
    /// The value.
    pub value: Option<&'a [u8]>,
    /// The headers.
    pub headers: Headers<'a>,
}

impl RawRecord<'_> {
    /// Writes the record as a line of text: the key and the separator if there is a key, then the value.
    pub fn write_line(&self, separator: &[u8], into: &mut impl Write) -> io::Result<()> {
        if let Some(key) = self.key {
            into.write_all(key)?;
            into.write_all(separator)?;
        }
        into.write_all(self.value.unwrap_or_default())?;
        into.write_all(b"\n")
    }
}

/// A record's headers: an iterator of names and values. Names may repeat, and keep their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headers<'a> {
    pub(super) count: usize,
    pub(super) encoded: &'a [u8],
}

impl<'a> Headers<'a> {
    /// Checks that the bytes are exactly a count and that many headers.
    #[inline(always)]
    pub(super) fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        if matches!(bytes, [0]) {
            return Some(Self::default());
        }
        let headers = Self { count: usize::try_from(varint::take(&mut bytes)?).ok()?, encoded: bytes };
        let mut rest = headers;
        while rest.count > 0 {
            rest.next()?;
        }
        rest.encoded.is_empty().then_some(headers)
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Their size when encoded.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.encoded.len()
    }

    /// The value of the last header with this name.
    pub fn get(&self, name: &str) -> Option<&'a [u8]> {
        self.filter(|(found, _)| *found == name.as_bytes()).last()?.1
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    fn next(&mut self) -> Option<Self::Item> {
        self.count = self.count.checked_sub(1)?;
        Some((varint::take_bytes(&mut self.encoded)??, varint::take_bytes(&mut self.encoded)?))
    }
}

/// Headers that are being put together.
#[derive(Clone, Debug, Default)]
pub struct HeaderList {
    count: usize,
    encoded: Vec<u8>,
}

impl HeaderList {
    /// Adds a header.
    pub fn push(&mut self, name: impl AsRef<[u8]>, value: Option<&[u8]>) {
        self.count += 1;
        varint::put_bytes(Some(name.as_ref()), &mut self.encoded);
        varint::put_bytes(value, &mut self.encoded);
    }

    /// Adds all of a record's headers.
    pub fn extend(&mut self, headers: Headers<'_>) {
        self.count += headers.count;
        self.encoded.extend_from_slice(headers.encoded);
    }

    /// Removes all headers and keeps the memory.
    pub fn clear(&mut self) {
        self.count = 0;
        self.encoded.clear();
    }

    /// The headers, to put into a record.
    pub fn as_headers(&self) -> Headers<'_> {
        Headers { count: self.count, encoded: &self.encoded }
    }
}
