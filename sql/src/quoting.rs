//! Shows a problem with the line of the script that it is in, and never a secret.

use std::ops::Range;

use grete_core::{Config, Error};

use crate::problem::Problem;
use crate::syntax::token::{Kind, tokenize};

/// Whether an option's value must be kept from people's eyes.
pub fn is_secret(key: &str, value: &str) -> bool {
    // These speak of records' keys, which are no secret.
    !key.starts_with("key.") && Config::from_iter([(key, value)]).is_secret(key)
        || key.strip_prefix("key.").is_some_and(|rest| is_secret(rest, value))
}

/// Where the values of secret options are, also in options that are miswritten.
fn secrets(script: &str) -> Vec<Range<usize>> {
    let (tokens, _) = tokenize(script);
    let mut found = Vec::new();
    for (place, token) in tokens.iter().enumerate() {
        let (Kind::Text(key) | Kind::Word(key) | Kind::Quoted(key)) = &token.kind else { continue };
        let mut rest = &tokens[place + 1..];
        let has_sign = matches!(rest[0].kind, Kind::Symbol("=" | ":"));
        rest = &rest[usize::from(has_sign)..];
        let value = match &rest[0].kind {
            Kind::Text(_) => rest[0].at + 1..rest[0].end - 1,
            _ if has_sign && matches!(token.kind, Kind::Text(_)) => {
                let last = rest.iter().take_while(|it| !matches!(it.kind, Kind::Symbol("," | ")" | ";"))).last();
                rest[0].at..last.map_or(rest[0].at, |last| last.end)
            }
            _ => continue,
        };
        let name = key.rsplit('.').next().unwrap_or_default().to_lowercase();
        let is_option = matches!(token.kind, Kind::Text(_));
        if is_option && is_secret(key, &script[value.clone()]) || strsim::osa_distance(&name, "password") <= 2 {
            found.push(value);
        }
    }
    found
}

/// A script with the values of secret options overwritten, each byte in its place.
pub fn without_secrets(script: &str) -> String {
    let mut bytes = script.as_bytes().to_vec();
    for secret in secrets(script) {
        bytes[secret].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b'*');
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
        // What a parser has found, it quotes.
        let is_in_secret = secrets(script).iter().any(|secret| secret.contains(&at) || secret.start == at + 1);
        let is_syntax = is_in_secret && crate::syntax::parse(script).is_err();
        let what = if is_syntax { "a secret is not written as 'KEY' = 'VALUE'" } else { self.error.message() };
        let mut message = format!("{name}:{line}:{column}: {what}");
        if unreadable.is_none() {
            message += &format!("\n  | {before}{after}\n  | {}^", " ".repeat(before.chars().count()));
        }
        self.error.help().into_iter().fold(Error::config(message), Error::remedy)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_miswritten_password_is_not_shown() {
        for option in ["'pasword' = 'hunter2'", "'password': 'hunter2'", "password = 'hunter2'", "'password' = hunter2"]
        {
            let script = format!("CREATE TABLE t (a INT) WITH ({option});");
            let problem =
                crate::syntax::parse(&script).err().unwrap_or(crate::problem::problem(29, "wrong", "mend it"));
            let error = problem.in_script("job.sql", &script).to_string();
            assert!(error.contains("*******") && !error.contains("hunter"), "{error}");
        }
    }
}
