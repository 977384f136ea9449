//! Cuts a script into tokens.

use crate::problem::{Problem, problem};

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// A keyword, or a name without quotes.
    Word(String),
    /// A name in backticks.
    Quoted(String),
    Text(String),
    Number(String),
    Symbol(&'static str),
    End,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub at: usize,
    pub end: usize,
}

/// The longer ones first.
const SYMBOLS: [&str; 25] = [
    "/*+", "*/", "<>", "!=", "<=", ">=", "||", "=>", "(", ")", "[", "]", ",", ";", ".", "+", "-", "*", "/", "%", "<",
    ">", "=", ":", "?",
];

/// The tokens, with an end after them, and what stopped it short of the script's end.
pub fn tokenize(script: &str) -> (Vec<Token>, Option<Problem>) {
    let mut tokens = Vec::new();
    let mut at = 0;
    let mut stop = None;
    while at < script.len() && stop.is_none() {
        match next(&script[at..], at) {
            Ok((kind, length)) => {
                tokens.extend(kind.map(|kind| Token { kind, at, end: at + length }));
                at += length;
            }
            Err(problem) => stop = Some(problem),
        }
    }
    tokens.push(Token { kind: Kind::End, at, end: at });
    (tokens, stop)
}

/// The token that some text starts with, unless that is space or a comment, and its length.
fn next(rest: &str, at: usize) -> Result<(Option<Kind>, usize), Problem> {
    let run = |from: usize, test: fn(char) -> bool| rest[from..].find(|it| !test(it)).map_or(rest.len(), |n| from + n);
    let unclosed = |what: &str| problem(at, format!("this {what} is never closed"), "close it");
    let first = rest.chars().next().unwrap_or(' ');
    let starts_digits = |from: usize| rest.as_bytes().get(from).is_some_and(u8::is_ascii_digit);
    Ok(match first {
        _ if first.is_whitespace() || first == '\u{feff}' => (None, first.len_utf8()),
        _ if rest.starts_with("--") => (None, run(0, |it| !matches!(it, '\n' | '\r'))),
        _ if rest.starts_with("/*") && !rest.starts_with("/*+") => {
            (None, rest[2..].find("*/").ok_or_else(|| unclosed("comment"))? + 4)
        }
        '\'' | '`' => {
            let (text, length) = quoted(rest, first).ok_or_else(|| unclosed("quote"))?;
            (Some(if first == '`' { Kind::Quoted(text) } else { Kind::Text(text) }), length)
        }
        _ if starts_digits(0) || first == '.' && starts_digits(1) => {
            let digits = |from| run(from, |it| it.is_ascii_digit());
            let mut end = digits(0);
            if rest[end..].starts_with('.') {
                end = digits(end + 1);
            }
            if rest[end..].starts_with(['e', 'E']) {
                let exponent = end + 1 + usize::from(rest[end + 1..].starts_with(['+', '-']));
                end = if starts_digits(exponent) { digits(exponent) } else { end };
            }
            (Some(Kind::Number(rest[..end].into())), end)
        }
        _ if first.is_alphabetic() || matches!(first, '_' | '$') => {
            let end = run(0, |it| it.is_alphanumeric() || matches!(it, '_' | '$'));
            (Some(Kind::Word(rest[..end].into())), end)
        }
        _ => {
            let remedy = "put text in 'single quotes', and names in `backticks`";
            let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
            let symbol = symbol.ok_or_else(|| problem(at, format!("{first:?} has no meaning here"), remedy))?;
            (Some(Kind::Symbol(symbol)), symbol.len())
        }
    })
}

/// What stands between quotes, in which a quote is written twice.
fn quoted(rest: &str, quote: char) -> Option<(String, usize)> {
    let mut text = String::new();
    let mut from = 1;
    loop {
        let end = from + rest[from..].find(quote)?;
        text += &rest[from..end];
        if !rest[end + 1..].starts_with(quote) {
            return Some((text, end + 1));
        }
        text.push(quote);
        from = end + 2;
    }
}
