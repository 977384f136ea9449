//! Functions that read and write JSON text.

use grete_core::{Error, Result};

use super::{Builtin, Call};
use crate::data::{Type, Value, spelling, text};
use crate::expr::{Env, Expr};
use crate::json::{Scanner, Writing};

pub const FUNCTIONS: &[Builtin] = &[
    ("IS JSON", |call| {
        call.takes("ss")?.sees_nulls(Type::Boolean, |a, _| {
            let kind = match whole(a[0].text()).and_then(|json| json.chars().next()) {
                None => return Ok(false.into()),
                Some('{') => "OBJECT",
                Some('[') => "ARRAY",
                Some(_) => "SCALAR",
            };
            Ok([kind, "VALUE"].contains(&a[1].text()).into())
        })
    }),
    ("JSON_EXISTS", |call| {
        let call = call.takes("ss")?;
        let path = call.prepared(1, Path::new)?;
        call.gives(Type::Boolean, move |a, env| Ok(path(a[1])?.find(a[0].text(), env).is_some().into()))
    }),
    ("JSON_QUERY", |call| {
        let call = call.takes("ss")?;
        let path = call.prepared(1, Path::new)?;
        call.gives(Type::Text, move |a, env| {
            let found = path(a[1])?.find(a[0].text(), env).filter(|json| json.starts_with(['{', '[']));
            Ok(found.map(|json| crate::json::compact(json, env.arena)).into())
        })
    }),
    ("JSON_VALUE", value),
    ("JSON_STRING", |call| {
        let call = call.takes("a")?;
        let write = writer(&call);
        call.gives(Type::Text, move |a, env| written(env, |into| write(0, a[0], into)))
    }),
    ("JSON_ARRAY", |call| {
        let write = writer(&call);
        call.sees_nulls(Type::Text, move |a, env| {
            let members = (1..a.len()).filter(|at| !a[0].is_true() || !a[*at].is_null());
            written(env, |into| enclosed(*b"[]", members, into, |at, into| write(at, a[at], into)))
        })
    }),
    ("JSON_OBJECT", |call| {
        if call.args.iter().skip(1).step_by(2).any(|key| key.of != Type::Text) {
            return Err(call.misuse("text for each key"));
        }
        let write = writer(&call);
        call.sees_nulls(Type::Text, move |a, env| {
            let mut keys = Vec::from_iter((1..a.len()).step_by(2).filter(|at| !a[0].is_true() || !a[at + 1].is_null()));
            keys.sort_by_key(|at| a[*at].text());
            let member = |at: usize, into: &mut Vec<u8>| {
                write(at, a[at].text().into(), into)?;
                into.push(b':');
                write(at + 1, a[at + 1], into)
            };
            written(env, |into| enclosed(*b"{}", keys.into_iter(), into, member))
        })
    }),
    ("JSON_QUOTE", |call| {
        call.takes("s")?.gives(Type::Text, |a, env| Ok(text(env.arena, serde_json::Value::from(a[0].text()))))
    }),
    ("JSON_UNQUOTE", |call| {
        call.takes("s")?.gives(Type::Text, |a, env| {
            let quoted = whole(a[0].text()).filter(|json| json.starts_with('"'));
            Ok(quoted.and_then(|json| Scanner::new(json).string(env.arena).ok()).map_or(a[0], Value::Text))
        })
    }),
];

/// The text without the space around it, if it is one JSON value.
fn whole(text: &str) -> Option<&str> {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok().then(|| text.trim_ascii())
}

/// Writes the value of the argument at some place. What another of these functions has made is JSON already.
fn writer(call: &Call) -> impl Fn(usize, Value<'_>, &mut Vec<u8>) -> Result<()> + use<> {
    let args = call.args.clone();
    let writing = Writing { plain_decimals: true, ..Writing::default() };
    move |at, value, into| match &args[at] {
        arg if arg.calls("JSON_OBJECT") || arg.calls("JSON_ARRAY") => {
            into.extend_from_slice(value.bytes());
            Ok(())
        }
        arg => writing.write(&value, &arg.of, into),
    }
}

fn written<'a>(env: Env<'a>, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Value<'a>> {
    let mut bytes = Vec::new();
    write(&mut bytes)?;
    Ok(text(env.arena, String::from_utf8_lossy(&bytes)))
}

fn enclosed(
    [open, close]: [u8; 2],
    members: impl Iterator<Item = usize>,
    into: &mut Vec<u8>,
    write: impl Fn(usize, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    into.push(open);
    for (count, at) in members.enumerate() {
        into.extend((count > 0).then_some(b','));
        write(at, into)?;
    }
    into.push(close);
    Ok(())
}

fn value(call: Call) -> Result<Expr> {
    let call = call.takes("ssbaba")?;
    let path = call.prepared(1, Path::new)?;
    let of = call.of(3);
    call.sees_nulls(of.clone(), move |a, env| {
        if a[0].is_null() || a[1].is_null() {
            return Ok(Value::Null);
        }
        let path = path(a[1])?;
        let otherwise = |is_error: bool| match &a[if is_error { 4 } else { 2 }..] {
            [fails, ..] if fails.is_true() => Err(Error::permanent("JSON_VALUE found no value at its path")),
            outcome => Ok(outcome[1]),
        };
        let Some(json) = path.find(a[0].text(), env).filter(|json| !json.starts_with(['{', '['])) else {
            return otherwise(path.is_strict);
        };
        let scalar = if json.starts_with('"') { Scanner::new(json).string(env.arena)? } else { json };
        spelling::parse(scalar, &of, &jiff::tz::TimeZone::UTC).map_or_else(|| otherwise(true), Ok)
    })
}

enum Step {
    Member(String),
    Element(usize),
}

struct Path {
    is_strict: bool,
    steps: Vec<Step>,
}

impl Path {
    fn new(path: &str) -> Result<Self> {
        let lax = path.trim().strip_prefix("lax ");
        let steps = || {
            let mut rest = lax.unwrap_or(path.trim().trim_start_matches("strict ")).trim_start().strip_prefix('$')?;
            let mut steps = Vec::new();
            while !rest.is_empty() {
                let (step, after) = if let Some(inside) = rest.trim_start_matches('.').strip_prefix('[') {
                    let (inside, after) = inside.split_once(']')?;
                    let name = inside.strip_prefix(['\'', '"']).and_then(|name| name.strip_suffix(['\'', '"']));
                    (name.map(|name| Step::Member(name.into())).or(inside.parse().ok().map(Step::Element))?, after)
                } else {
                    let rest = rest.strip_prefix('.')?;
                    let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                    (Some(Step::Member(name.into())).filter(|_| !name.is_empty() && !name.contains(['*', '(']))?, after)
                };
                steps.push(step);
                rest = after;
            }
            Some(steps)
        };
        let unsupported = || {
            Error::permanent(format!("the JSON path {path:?} is not supported"))
                .remedy("name members and elements, as in $.a['b c'][0]")
        };
        Ok(Self { is_strict: lax.is_none(), steps: steps().ok_or_else(unsupported)? })
    }

    /// The JSON at its end, unless that is null.
    fn find<'a>(&self, text: &'a str, env: Env<'a>) -> Option<&'a str> {
        let step = |json: &'a str, step: &Step| {
            let mut scanner = Scanner::new(json);
            let mut found = None;
            let mut count = 0;
            match step {
                Step::Member(wanted) => scanner.members(env.arena, |scanner, name| {
                    found = Some(scanner.skip()?).filter(|_| name == wanted).or(found);
                    Ok(())
                }),
                Step::Element(wanted) => scanner.elements(|scanner| {
                    found = Some(scanner.skip()?).filter(|_| count == *wanted).or(found);
                    count += 1;
                    Ok(())
                }),
            }
            .ok()?;
            found
        };
        self.steps.iter().try_fold(whole(text)?, step).filter(|json| *json != "null")
    }
}
