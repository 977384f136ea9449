//! Walks through JSON text without building it, so that what a query does not use costs only a search for its end.

use std::ops::{Deref, DerefMut};

use bumpalo::Bump;
use grete_core::json::{Scan, find_special};
use grete_core::{Error, Result};

use crate::data::{Value, concat};

/// It is as lenient as Flink where the shared scan gives up.
pub struct Scanner<'a>(Scan<'a>);

impl<'a> Deref for Scanner<'a> {
    type Target = Scan<'a>;

    #[inline(always)]
    fn deref(&self) -> &Scan<'a> {
        &self.0
    }
}

impl DerefMut for Scanner<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(Scan::new(text))
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        Error::permanent(format!("the JSON lacks {what} at byte {}", self.at + 1))
    }

    pub fn end(&mut self) -> Result<()> {
        self.peek().map_or(Ok(()), |_| Err(self.expected("its end")))
    }

    /// Takes a string, and gives it with its quotes.
    fn quoted(&mut self) -> Result<&'a str> {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        let text = self.text;
        let start = self.at - 1;
        let mut end = self.at;
        loop {
            end = find_special(text.as_bytes(), end);
            match text.as_bytes().get(end) {
                Some(b'"') => break,
                Some(byte) => end += if *byte == b'\\' { 2 } else { 1 },
                None => return Err(self.expected("the end of a string")),
            }
        }
        self.at = end + 1;
        Ok(&text[start..=end])
    }

    #[inline(always)]
    pub fn string(&mut self, arena: &'a Bump) -> Result<&'a str> {
        self.plain_string().map_or_else(|| self.unusual_string(arena), Ok)
    }

    fn unusual_string(&mut self, arena: &'a Bump) -> Result<&'a str> {
        let quoted = self.quoted()?;
        if !quoted.contains('\\') {
            return Ok(&quoted[1..quoted.len() - 1]);
        }
        let text: String = serde_json::from_str(quoted).map_err(|_| self.expected("a string with valid escapes"))?;
        Ok(arena.alloc_str(&text))
    }

    /// Passes over any value.
    #[inline(always)]
    pub fn pass(&mut self) -> Result<()> {
        if self.pass_plain() { Ok(()) } else { self.skip().map(drop) }
    }

    /// Takes any value, and gives its text. Of an object or an array, only the strings and brackets are checked.
    pub fn skip(&mut self) -> Result<&'a str> {
        let text = self.text;
        let first = self.peek();
        let start = self.at;
        match first {
            Some(b'"') => return self.quoted(),
            Some(b'{' | b'[') => self.skip_nested()?,
            _ => {
                let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
                let length = self.text.as_bytes()[start..].iter().take_while(is_part).count();
                let word = &text[start..start + length];
                if !matches!(first, Some(b'-' | b'0'..=b'9')) && !matches!(word, "null" | "true" | "false") {
                    return Err(self.expected("a value"));
                }
                self.at += length;
            }
        }
        Ok(&text[start..self.at])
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
