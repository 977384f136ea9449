//! Walks through JSON text without building it, so that what a query does not use costs only a search for its end.

use bumpalo::Bump;
use grete_core::{Error, Result};

use crate::data::{Value, concat};

#[derive(Clone)]
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

/// Where the first quote or backslash is. Most strings end within a few words, sooner than a vector search has begun.
#[inline(always)]
fn find_quote_or_escape(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & ONES << 7;
    let mut passed = 0;
    for word in bytes.as_chunks().0.iter().take(3).map(|word| u64::from_le_bytes(*word)) {
        let found = zero_bytes(word ^ (ONES * u64::from(b'"'))) | zero_bytes(word ^ (ONES * u64::from(b'\\')));
        if found != 0 {
            return Some(passed + found.trailing_zeros() as usize / 8);
        }
        passed += 8;
    }
    memchr::memchr2(b'"', b'\\', &bytes[passed..]).map(|at| passed + at)
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// The next byte that is not space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(byte @ b'!'..) => return Some(*byte),
                Some(b' ' | b'\t' | b'\n' | b'\r') => self.at += 1,
                byte => return byte.copied(),
            }
        }
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        Error::permanent(format!("the JSON lacks {what} at byte {}", self.at + 1))
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    pub fn end(&mut self) -> Result<()> {
        self.peek().map_or(Ok(()), |_| Err(self.expected("its end")))
    }

    /// Takes a number, if the next value is one of at most 18 digits and nothing else.
    #[inline(always)]
    pub fn natural(&mut self) -> Option<i64> {
        let mut number = 0;
        for (length, byte) in self.text.as_bytes().get(self.at..)?.iter().enumerate() {
            match byte {
                b'0'..=b'9' if length < 18 => number = number * 10 + i64::from(byte - b'0'),
                b',' | b'}' | b']' if length > 0 => {
                    self.at += length;
                    return Some(number);
                }
                _ => break,
            }
        }
        None
    }

    /// Takes a null, if that is next and has no space around it.
    #[inline(always)]
    pub fn null(&mut self) -> bool {
        let is_next = matches!(self.text.as_bytes().get(self.at..), Some([b'n', b'u', b'l', b'l', b',' | b'}', ..]));
        self.at += 4 * usize::from(is_next);
        is_next
    }

    /// Takes a string with its quotes, and says whether it has escapes.
    #[inline(always)]
    fn quoted(&mut self) -> Result<(&'a str, bool)> {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        let start = self.at - 1;
        let mut has_escapes = false;
        loop {
            let rest = self.text.as_bytes().get(self.at..).unwrap_or_default();
            let found = find_quote_or_escape(rest).ok_or_else(|| self.expected("the end of a string"))?;
            self.at += found + 1;
            if rest[found] == b'"' {
                return Ok((&self.text[start..self.at], has_escapes));
            }
            has_escapes = true;
            self.at += 1;
        }
    }

    #[inline(always)]
    pub fn string(&mut self, arena: &'a Bump) -> Result<&'a str> {
        match self.quoted()? {
            (quoted, false) => Ok(&quoted[1..quoted.len() - 1]),
            (quoted, true) => self.unescaped(quoted, arena),
        }
    }

    fn unescaped(&self, quoted: &str, arena: &'a Bump) -> Result<&'a str> {
        let text: String = serde_json::from_str(quoted).map_err(|_| self.expected("a string with valid escapes"))?;
        Ok(arena.alloc_str(&text))
    }

    /// Passes over any value.
    #[inline(always)]
    pub fn pass(&mut self) -> Result<()> {
        match self.peek() {
            Some(b'"') => self.quoted().map(drop),
            _ if self.null() || self.natural().is_some() => Ok(()),
            _ => self.skip().map(drop),
        }
    }

    /// Takes any value, and gives its text. Of an object or an array, only the strings and brackets are checked.
    #[inline]
    pub fn skip(&mut self) -> Result<&'a str> {
        let first = self.peek();
        let start = self.at;
        match first {
            Some(b'"') => return Ok(self.quoted()?.0),
            Some(b'{' | b'[') => self.skip_nested()?,
            _ => {
                let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
                let length = self.text.as_bytes()[start..].iter().take_while(is_part).count();
                let word = &self.text[start..start + length];
                if !matches!(first, Some(b'-' | b'0'..=b'9')) && !matches!(word, "null" | "true" | "false") {
                    return Err(self.expected("a value"));
                }
                self.at += length;
            }
        }
        Ok(&self.text[start..self.at])
    }

    fn skip_nested(&mut self) -> Result<()> {
        let mut open = 0_usize;
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b'"') => {
                    self.quoted()?;
                    continue;
                }
                Some(b'{' | b'[') => open += 1,
                Some(b'}' | b']') => open -= 1,
                Some(_) => {}
                None => return Err(self.expected("a closing bracket")),
            }
            self.at += 1;
            if open == 0 {
                return Ok(());
            }
        }
    }

    /// Takes an object. `member` is given each name, and must take its value.
    #[inline(always)]
    pub fn members(&mut self, arena: &'a Bump, mut member: impl FnMut(&mut Self, &'a str) -> Result<()>) -> Result<()> {
        self.object(|scanner| scanner.name(arena).and_then(|name| member(scanner, name)))
    }

    /// Takes an object. `member` must take each name and value.
    #[inline(always)]
    pub fn object(&mut self, member: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.enclosed(*b"{}", "an object", member)
    }

    /// Takes a member's name and its colon.
    #[inline(always)]
    pub fn name(&mut self, arena: &'a Bump) -> Result<&'a str> {
        let name = self.string(arena)?;
        if self.eat(b':') { Ok(name) } else { Err(self.expected("a colon")) }
    }

    /// Takes them if the name is this one, without escapes or space.
    #[inline(always)]
    pub fn known_name(&mut self, name: &str) -> bool {
        let end = self.at + name.len() + 3;
        let is_next = matches!(self.text.as_bytes().get(self.at..end), Some([b'"', found @ .., b'"', b':'])
            if found.iter().zip(name.bytes()).all(|(found, byte)| *found == byte && byte != b'\\' && byte != b'"'));
        if is_next {
            self.at = end;
        }
        is_next
    }

    /// Takes an array. `element` must take each value.
    pub fn elements(&mut self, element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.enclosed(*b"[]", "an array", element)
    }

    #[inline(always)]
    fn enclosed(
        &mut self,
        [open, close]: [u8; 2],
        what: &str,
        mut each: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.eat(open) {
            return Err(self.expected(what));
        } else if self.eat(close) {
            return Ok(());
        }
        loop {
            each(self)?;
            if !self.eat(b',') {
                return if self.eat(close) { Ok(()) } else { Err(self.expected("a comma or a closing bracket")) };
            }
        }
    }
}

/// JSON without the space between its parts.
pub fn compact<'a>(json: &str, arena: &'a Bump) -> Value<'a> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let kept = json.chars().filter(|letter| {
        is_quoted ^= *letter == '"' && !is_escaped;
        is_escaped = *letter == '\\' && !is_escaped;
        is_quoted || !letter.is_ascii_whitespace()
    });
    concat(arena, kept)
}
