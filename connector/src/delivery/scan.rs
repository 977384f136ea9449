//! Finds the ends of JSON's values quickly. It gives up at a mistake, which the full parser then names.

use serde::de::IgnoredAny;

pub struct Scan<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scan<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    #[inline]
    fn next(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline]
    fn pass(&mut self, test: impl Fn(u8) -> bool) -> usize {
        let start = self.at;
        while self.next().is_some_and(&test) {
            self.at += 1;
        }
        self.at - start
    }

    #[inline]
    fn pass_space(&mut self) {
        self.pass(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t'));
    }

    #[inline]
    fn pass_one(&mut self, test: impl Fn(u8) -> bool) -> bool {
        let is_next = self.next().is_some_and(test);
        self.at += usize::from(is_next);
        is_next
    }

    #[inline]
    fn pass_word(&mut self, word: &str) -> Option<()> {
        self.text.as_bytes()[self.at..].starts_with(word.as_bytes()).then(|| self.at += word.len())
    }

    /// Takes a mark, and the space before it.
    #[inline]
    pub fn mark(&mut self, mark: u8) -> Option<()> {
        self.pass_space();
        self.pass_one(|byte| byte == mark).then_some(())
    }

    /// Takes a string that is written just so.
    #[inline]
    pub fn known(&mut self, quoted: &str) -> Option<()> {
        self.pass_space();
        self.pass_word(quoted)
    }

    pub fn end(&mut self) -> Option<()> {
        self.pass_space();
        self.next().is_none().then_some(())
    }

    /// Takes a string without escapes, and gives what it says.
    #[inline]
    pub fn plain_string(&mut self) -> Option<&'a str> {
        const ONES: u64 = u64::MAX / 255;
        self.mark(b'"')?;
        let start = self.at;
        // Eight bytes at a time. The lowest bit that is set is in the first quote, backslash or control character.
        while let Some(bytes) = self.text.as_bytes()[self.at..].first_chunk() {
            let word = u64::from_le_bytes(*bytes);
            let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
            let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
            let found = (equal(b'"') | equal(b'\\') | below(word, 0x20)) & (ONES << 7);
            self.at += found.trailing_zeros() as usize / 8;
            if found != 0 {
                break;
            }
        }
        self.pass(|byte| !matches!(byte, b'"' | b'\\' | ..0x20));
        self.pass_one(|byte| byte == b'"').then(|| &self.text[start..self.at - 1])
    }

    #[inline]
    fn number(&mut self) -> Option<()> {
        let digits = |scan: &mut Self| (scan.pass(|byte| byte.is_ascii_digit()) > 0).then_some(());
        self.pass_one(|byte| byte == b'-');
        if !self.pass_one(|byte| byte == b'0') {
            digits(self)?;
        }
        if self.pass_one(|byte| byte == b'.') {
            digits(self)?;
        }
        if self.pass_one(|byte| matches!(byte, b'e' | b'E')) {
            self.pass_one(|byte| matches!(byte, b'+' | b'-'));
            digits(self)?;
        }
        Some(())
    }

    /// Takes any value, and says where it is.
    #[inline]
    pub fn value(&mut self) -> Option<std::ops::Range<usize>> {
        self.pass_space();
        let start = self.at;
        match self.next()? {
            b'"' if self.plain_string().is_some() => {}
            b'"' | b'{' | b'[' => {
                let mut values = serde_json::Deserializer::from_str(&self.text[start..]).into_iter::<IgnoredAny>();
                values.next()?.ok()?;
                self.at = start + values.byte_offset();
            }
            b'n' => self.pass_word("null")?,
            b't' => self.pass_word("true")?,
            b'f' => self.pass_word("false")?,
            _ => self.number()?,
        }
        Some(start..self.at)
    }
}
