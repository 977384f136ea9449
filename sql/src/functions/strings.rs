//! Functions of text. Places count characters, from 1.

use std::iter::repeat_n;

use grete_core::Result;

use super::{Builtin, Call, check_length};
use crate::data::{Type, Value, concat, list};
use crate::expr::{Env, Expr};

pub const FUNCTIONS: &[Builtin] = &[
    ("||,CONCAT", |call| {
        call.takes("c*")?.gives(Type::Text, |a, env| Ok(concat(env.arena, a.iter().map(|it| it.text()))))
    }),
    ("CONCAT_WS", |call| {
        call.takes("sc*")?.sees_nulls(Type::Text, |a, env| {
            Ok(if a[0].is_null() { Value::Null } else { joined(a[1..].iter().copied(), a[0].text(), env) })
        })
    }),
    ("UPPER", |call| change_case(call, str::make_ascii_uppercase, str::to_uppercase)),
    ("LOWER", |call| change_case(call, str::make_ascii_lowercase, str::to_lowercase)),
    ("INITCAP", |call| {
        call.takes("s")?.gives(Type::Text, |a, env| {
            let mut starts_word = true;
            let letters = a[0].text().chars().map(|letter| {
                let is_first = std::mem::replace(&mut starts_word, !letter.is_ascii_alphanumeric());
                if is_first { letter.to_ascii_uppercase() } else { letter.to_ascii_lowercase() }
            });
            Ok(concat(env.arena, letters))
        })
    }),
    ("CHAR_LENGTH,CHARACTER_LENGTH", |call| call.takes("c")?.gives(Type::INT, |a, _| Ok(length(a[0].text()).into()))),
    ("TRIM", |call| {
        let mut call = call.takes("ss?s")?;
        call.name = call.constant(0)?.text().into();
        call.args.remove(0);
        trim(call)
    }),
    ("BTRIM,LTRIM,RTRIM", trim),
    ("REVERSE", |call| call.takes("s")?.gives(Type::Text, |a, env| Ok(concat(env.arena, a[0].text().chars().rev())))),
    ("REPEAT", |call| {
        call.takes("si")?.gives(Type::Text, |a, env| {
            let times = if a[0].text().is_empty() { 0 } else { a[1].int().max(0) as usize };
            check_length(a[0].text().len().saturating_mul(times))?;
            Ok(concat(env.arena, repeat_n(a[0].text(), times)))
        })
    }),
    ("REPLACE", |call| {
        call.takes("sss")?
            .gives(Type::Text, |a, env| Ok(joined(a[0].text().split(a[1].text()).map(Value::Text), a[2].text(), env)))
    }),
    ("TRANSLATE", |call| {
        call.takes("sss")?.sees_nulls(Type::Text, |a, env| {
            let swap = |letter| {
                a[1].text().chars().position(|it| it == letter).map_or(Some(letter), |at| a[2].text().chars().nth(at))
            };
            Ok(if a[0].is_null() { a[0] } else { concat(env.arena, a[0].text().chars().filter_map(swap)) })
        })
    }),
    ("ASCII", |call| {
        call.takes("s")?
            .gives(Type::INT, |a, _| Ok(Value::Int(a[0].bytes().first().map_or(0, |byte| (*byte as i8).into()))))
    }),
    ("CHR", |call| {
        call.takes("i")?
            .gives(Type::Text, |a, env| Ok(concat(env.arena, (a[0].int() >= 0).then(|| char::from(a[0].int() as u8)))))
    }),
    ("SUBSTRING,SUBSTR", |call| {
        call.takes("ci?i")?.gives(Type::Text, |a, _| {
            let text = a[0].text();
            let skipped = if a[1].int() < 0 { length(text) + a[1].int() } else { (a[1].int() - 1).max(0) };
            Ok(match a.get(2).map_or(i64::MAX, |count| count.int()) {
                ..0 => Value::Null,
                _ if skipped < 0 => "".into(),
                count => cut(cut(text, skipped).1, count).0.into(),
            })
        })
    }),
    ("LEFT", |call| call.takes("si")?.gives(Type::Text, |a, _| Ok(cut(a[0].text(), a[1].int()).0.into()))),
    ("RIGHT", |call| {
        call.takes("si")?
            .gives(Type::Text, |a, _| Ok(cut(a[0].text(), length(a[0].text()).saturating_sub(a[1].int())).1.into()))
    }),
    ("LPAD,RPAD", |call| {
        let is_left = call.name == "LPAD";
        call.takes("cis")?.gives(Type::Text, move |a, env| {
            if a[1].int() < 0 || a[2].text().is_empty() {
                return Ok(Value::Null);
            }
            check_length(a[1].int() as usize)?;
            let text = cut(a[0].text(), a[1].int()).0;
            let padding =
                concat(env.arena, a[2].text().chars().cycle().take((a[1].int() - length(text)) as usize)).text();
            Ok(concat(env.arena, if is_left { [padding, text] } else { [text, padding] }))
        })
    }),
    ("POSITION,LOCATE", |call| {
        call.takes("ss?i")?
            .gives(Type::INT, |a, _| Ok(place(a[0].text(), a[1].text(), a.get(2).map_or(1, |from| from.int()))))
    }),
    ("INSTR", |call| call.takes("ss")?.gives(Type::INT, |a, _| Ok(place(a[1].text(), a[0].text(), 1)))),
    ("OVERLAY", |call| {
        call.takes("ssi?i")?.gives(Type::Text, |a, env| {
            if !(1..=length(a[0].text())).contains(&a[2].int()) {
                return Ok(a[0]);
            }
            let (before, rest) = cut(a[0].text(), a[2].int() - 1);
            let replaced = a.get(3).map_or(length(a[1].text()), |count| count.int());
            Ok(concat(env.arena, [before, a[1].text(), if replaced > 0 { cut(rest, replaced).1 } else { "" }]))
        })
    }),
    ("SPLIT_INDEX", |call| {
        call.takes("ssi")?.gives(Type::Text, |a, _| {
            let at = usize::try_from(a[2].int()).ok().filter(|_| !a[0].text().is_empty());
            Ok(at
                .and_then(|at| a[0].text().split(if a[1].text().is_empty() { " " } else { a[1].text() }).nth(at))
                .into())
        })
    }),
    ("SPLIT", |call| {
        call.takes("ss")?.gives(Type::array(Type::Text), |a, env| {
            let keeps_empty = !a[0].text().is_empty() && !a[1].text().is_empty();
            Ok(list(
                env.arena,
                a[0].text().split(a[1].text()).filter(|part| keeps_empty || !part.is_empty()).map(Value::Text),
            ))
        })
    }),
    ("STARTSWITH", |call| {
        call.takes("yy")?.gives(Type::Boolean, |a, _| Ok(a[0].bytes().starts_with(a[1].bytes()).into()))
    }),
    ("ENDSWITH", |call| call.takes("yy")?.gives(Type::Boolean, |a, _| Ok(a[0].bytes().ends_with(a[1].bytes()).into()))),
    ("ELT", |call| {
        call.takes("is*")?.sees_nulls(Type::Text, |a, _| {
            Ok(usize::try_from(a[0].int()).ok().filter(|at| *at > 0).and_then(|at| a.get(at).copied()).into())
        })
    }),
    ("IS_DIGIT", |call| consists_of(call, |text| text.chars().all(|it| it.is_ascii_digit()))),
    ("IS_ALPHA", |call| consists_of(call, |text| text.chars().all(char::is_alphabetic))),
    ("IS_DECIMAL", |call| consists_of(call, |text| crate::data::decimal::parse(text, (1, 0)).is_some())),
];

pub fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The first so many characters, and the rest.
fn cut(text: &str, count: i64) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(at, _)| at))
}

fn place(wanted: &str, text: &str, from: i64) -> Value<'static> {
    let (before, rest) = cut(text, from.saturating_sub(1));
    Value::Int(rest.find(wanted).map_or(0, |at| length(&text[..before.len() + at]) + 1))
}

/// The texts that are not null, with another between them.
pub fn joined<'a>(parts: impl Iterator<Item = Value<'a>>, separator: &'a str, env: Env<'a>) -> Value<'a> {
    concat(env.arena, parts.filter(|part| !part.is_null()).flat_map(|part| [separator, part.text()]).skip(1))
}

fn change_case(call: Call, of_ascii: fn(&mut str), of_any: fn(&str) -> String) -> Result<Expr> {
    call.takes("s")?.gives(Type::Text, move |a, env| {
        if !a[0].text().is_ascii() {
            return Ok(Value::Text(env.arena.alloc_str(&of_any(a[0].text()))));
        }
        let text = env.arena.alloc_str(a[0].text());
        of_ascii(text);
        Ok(Value::Text(text))
    })
}

fn trim(call: Call) -> Result<Expr> {
    let keeps_start = matches!(&*call.name, "TRAILING" | "RTRIM");
    let keeps_end = matches!(&*call.name, "LEADING" | "LTRIM");
    call.takes("s?s")?.or(1, " ").gives(Type::Text, move |a, _| {
        let is_trimmed = |letter: char| a[1].text().contains(letter);
        let text = if keeps_start { a[0].text() } else { a[0].text().trim_start_matches(is_trimmed) };
        Ok(if keeps_end { text } else { text.trim_end_matches(is_trimmed) }.into())
    })
}

fn consists_of(call: Call, test: fn(&str) -> bool) -> Result<Expr> {
    call.takes("c")?.sees_nulls(Type::Boolean, move |a, _| Ok((!a[0].text().is_empty() && test(a[0].text())).into()))
}
