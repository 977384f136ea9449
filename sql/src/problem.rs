//! What is wrong with a script, and where.

use std::fmt::Display;

use grete_core::{Config, Error, ErrorKind};

use crate::syntax::token::{Kind, tokenize};

/// A mistake at a byte offset of a script.
#[derive(Debug)]
pub struct Problem {
    at: usize,
    error: Error,
}

pub type Checked<T> = Result<T, Problem>;

pub fn problem(at: usize, what: impl Display, remedy: impl Display) -> Problem {
    Problem { at, error: Error::config(what).remedy(remedy) }
}

/// Refuses a part of Flink's dialect by its name.
pub fn unsupported(at: usize, what: impl Display, remedy: impl Display) -> Problem {
    problem(at, format!("{what} is not supported"), remedy)
}

/// Gives an error its place in the script.
pub trait At<T> {
    fn at(self, at: usize) -> Checked<T>;
}

impl<T> At<T> for grete_core::Result<T> {
    fn at(self, at: usize) -> Checked<T> {
        self.map_err(|error| Problem { at, error: error.with_kind(ErrorKind::Config) })
    }
}

/// Suggests the known name that is most like a wrong one, or else lists some.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 30;
    let known = Vec::from_iter(known);
    let distance = |name: &&str| strsim::osa_distance(&name.to_lowercase(), &wrong.to_lowercase());
    match known.iter().copied().min_by_key(distance) {
        Some(name) if distance(&name) <= wrong.len().min(6) / 3 => format!("did you mean {name}?"),
        Some(_) if known.len() <= LISTED => format!("use one of: {}", known.join(", ")),
        Some(_) => "check its spelling".into(),
        None => "declare it first".into(),
    }
}

/// Whether an option's value must be kept from people's eyes.
pub fn is_secret(key: &str, value: &str) -> bool {
    // These speak of records' keys, which are no secret.
    !key.starts_with("key.") && Config::from_iter([(key, value)]).is_secret(key)
        || key.strip_prefix("key.").is_some_and(|rest| is_secret(rest, value))
}

/// A script with the values of secret options overwritten, each byte in its place.
pub fn without_secrets(script: &str) -> String {
    let (tokens, _) = tokenize(script);
    let mut bytes = script.as_bytes().to_vec();
    for three in tokens.windows(3) {
        // The value may lack its closing quote, or the equals sign be missing.
        let value = if three[1].kind == Kind::Symbol("=") { &three[2] } else { &three[1] };
        if let (Kind::Text(key), Kind::Text(text)) = (&three[0].kind, &value.kind)
            && is_secret(key, text)
        {
            bytes[value.at + 1..value.end - 1].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b'*');
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Problem {
    /// Like [`in_script`](Self::in_script), where lines are counted only after so many bytes, if it is after those.
    pub fn after(self, bytes: usize, name: &str, script: &str) -> Error {
        match self.at.checked_sub(bytes).zip(script.get(bytes..)) {
            Some((at, rest)) => Self { at, ..self }.in_script(name, rest),
            None => self.in_script("an earlier statement", script),
        }
    }

    /// The error, with its line and column, and a mark under the place.
    pub fn in_script(self, name: &str, script: &str) -> Error {
        const AROUND: usize = 60;
        let at = script.floor_char_boundary(self.at);
        let start = script[..at].rfind('\n').map_or(0, |end| end + 1);
        let line = script[..at].matches('\n').count() + 1;
        let column = script[start..at].chars().count() + 1;
        let shown = without_secrets(script);
        let printable = |text: &str| text.replace(char::is_control, " ");
        let at = shown.floor_char_boundary(at);
        let before = printable(&shown[shown.ceil_char_boundary(start.max(at.saturating_sub(AROUND)))..at]);
        // After a quote that is not closed, a password cannot be told from the rest.
        let (_, unreadable) = tokenize(script);
        let after = shown[at..].lines().next().unwrap_or_default();
        let after = printable(&after[..after.floor_char_boundary(AROUND)]);
        let mut message = format!("{name}:{line}:{column}: {}", self.error.message());
        if unreadable.is_none() {
            message += &format!("\n  | {before}{after}\n  | {}^", " ".repeat(before.chars().count()));
        }
        self.error.help().into_iter().fold(Error::config(message), Error::remedy)
    }
}
