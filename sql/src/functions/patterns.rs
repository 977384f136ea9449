//! `LIKE` and regular expressions.

use fancy_regex::Regex;
use grete_core::{Error, Result};

use super::strings::length;
use super::{Builtin, Call};
use crate::data::{Type, Value, list};
use crate::expr::{Env, Expr};

pub const FUNCTIONS: &[Builtin] = &[
    ("LIKE,SIMILAR TO", |call| {
        let call = call.takes("cs?s")?;
        let escape = if call.args.len() > 2 { call.constant(2)?.text().chars().next() } else { None };
        let is_like = call.name == "LIKE";
        let regex = call.prepared(1, move |pattern| compile(&from_like(pattern, escape, is_like)))?;
        call.gives(Type::Boolean, move |a, _| Ok(regex(a[1])?.is_match(a[0].text()).map_err(failed)?.into()))
    }),
    ("REGEXP", |call| {
        with_regex(call.takes("ss")?, Type::Boolean, |regex, a, _| {
            Ok(regex.is_match(a[0].text()).map_err(failed)?.into())
        })
    }),
    ("REGEXP_EXTRACT", |call| {
        with_regex(call.takes("ss?i")?, Type::Text, |regex, a, _| {
            let group = a.get(2).map_or(0, |group| group.int() as usize);
            let found = regex.captures(a[0].text()).map_err(failed)?.filter(|found| group < found.len());
            Ok(found.and_then(|found| found.get(group)).map(|found| found.as_str()).into())
        })
    }),
    ("REGEXP_EXTRACT_ALL", |call| {
        with_regex(call.takes("ss?i")?, Type::array(Type::Text), |regex, a, env| {
            let group = a.get(2).map_or(1, |group| group.int() as usize);
            if group >= regex.captures_len() {
                return Ok(Value::Null);
            }
            let found = regex.captures_iter(a[0].text()).collect::<Result<Vec<_>, _>>().map_err(failed)?;
            Ok(list(env.arena, found.iter().map(|found| found.get(group).map(|it| it.as_str()).into())))
        })
    }),
    ("REGEXP_REPLACE", |call| {
        with_regex(call.takes("sss")?, Type::Text, |regex, a, env| {
            Ok(super::strings::joined(pieces(regex, a[0].text())?.into_iter().map(Value::Text), a[2].text(), env))
        })
    }),
    ("REGEXP_COUNT", |call| {
        with_regex(call.takes("ss")?, Type::INT, |regex, a, _| {
            Ok(Value::Int(pieces(regex, a[0].text())?.len() as i64 - 1))
        })
    }),
    ("REGEXP_SUBSTR", |call| {
        with_regex(call.takes("ss")?, Type::Text, |regex, a, _| {
            Ok(regex.find(a[0].text()).map_err(failed)?.map(|it| it.as_str()).into())
        })
    }),
    ("REGEXP_INSTR", |call| {
        with_regex(call.takes("ss")?, Type::INT, |regex, a, _| {
            Ok(Value::Int(
                regex.find(a[0].text()).map_err(failed)?.map_or(0, |it| length(&a[0].text()[..it.start()]) + 1),
            ))
        })
    }),
    ("STR_TO_MAP", |call| {
        let call = call.takes("s?ss")?.or(1, ",").or(2, "=");
        let inside = call.prepared(2, from_java)?;
        with_regex(call, Type::Map(Type::Text.into(), Type::Text.into()), move |between, a, env| {
            let mut pairs = pieces(between, a[0].text())?;
            while pairs.len() > 1 && pairs.pop_if(|pair| pair.is_empty()).is_some() {}
            let mut entries = Vec::new();
            for pair in pairs {
                entries.extend(match inside(a[2])?.find(pair).map_err(failed)? {
                    Some(found) => [pair[..found.start()].into(), pair[found.end()..].into()],
                    None => [pair.into(), Value::Null],
                });
            }
            Ok(super::collections::map(&entries, env))
        })
    }),
];

fn failed(error: fancy_regex::Error) -> Error {
    Error::permanent(format!("a regular expression failed: {error}"))
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| Error::permanent(format!("{pattern:?} is no regular expression: {error}")))
}

/// Java's classes of digits, letters and spaces hold only ASCII.
fn from_java(pattern: &str) -> Result<Regex> {
    let mut translated = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('\\') {
        translated += before;
        let (escaped, after) = after.split_at(after.ceil_char_boundary(1));
        rest = after;
        match escaped {
            "d" => translated += "[0-9]",
            "D" => translated += "[^0-9]",
            "w" => translated += "[0-9A-Za-z_]",
            "W" => translated += "[^0-9A-Za-z_]",
            "s" => translated += r"[ \t-\r]",
            "S" => translated += r"[^ \t-\r]",
            "<" | ">" => translated += escaped,
            "Q" => {
                let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
                translated += &fancy_regex::escape(quoted);
                rest = after;
            }
            _ => translated.extend(["\\", escaped]),
        }
    }
    compile(&(translated + rest))
}

fn from_like(pattern: &str, escape: Option<char>, is_like: bool) -> String {
    let mut regex = String::from(r"(?s)\A(?:");
    let mut letters = pattern.chars();
    let literal = |letter: char| fancy_regex::escape(&letter.to_string()).into_owned();
    while let Some(letter) = letters.next() {
        match letter {
            _ if Some(letter) == escape => regex += &literal(letters.next().unwrap_or(letter)),
            '%' => regex += ".*",
            '_' => regex += ".",
            _ if !is_like && "|*+?{}()[]^-".contains(letter) => regex.push(letter),
            _ => regex += &literal(letter),
        }
    }
    regex + r")\z"
}

/// What stands between the matches.
fn pieces<'a>(regex: &Regex, text: &'a str) -> Result<Vec<&'a str>> {
    let mut pieces = Vec::new();
    let mut from = 0;
    for found in regex.find_iter(text) {
        let found = found.map_err(failed)?;
        pieces.push(&text[from..found.start()]);
        from = found.end();
    }
    pieces.push(&text[from..]);
    Ok(pieces)
}

/// The second argument is the expression.
fn with_regex(
    call: Call,
    of: Type,
    body: impl for<'a> Fn(&Regex, &[Value<'a>], Env<'a>) -> Result<Value<'a>> + 'static,
) -> Result<Expr> {
    let regex = call.prepared(1, from_java)?;
    call.gives(of, move |a, env| body(&*regex(a[1])?, a, env))
}
