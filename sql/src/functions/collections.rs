//! Arrays, maps and rows.

use grete_core::{Error, Result};

use super::{Builtin, Call};
use crate::data::{Type, Value, list};
use crate::expr::{Env, Expr, Kind};

pub const FUNCTIONS: &[Builtin] = &[
    ("ROW", |call| {
        let call = call.takes("a*")?;
        let fields = call.args.iter().enumerate().map(|(at, arg)| (format!("EXPR${at}"), arg.of.clone())).collect();
        call.sees_nulls(Type::Row(fields), |a, env| Ok(list(env.arena, a.iter().copied())))
    }),
    ("ARRAY", |call| {
        let mut call = call.takes("a*")?;
        let of = call.unify(0..call.args.len())?;
        call.sees_nulls(Type::array(of), |a, env| Ok(list(env.arena, a.iter().copied())))
    }),
    ("MAP", |mut call| {
        let count = call.args.len();
        if count % 2 == 1 {
            return Err(call.misuse("a value for each key"));
        }
        let of = Type::Map(call.unify((0..count).step_by(2))?.into(), call.unify((1..count).step_by(2))?.into());
        call.sees_nulls(of, |a, env| Ok(map(a, env)))
    }),
    ("[]", item),
    ("CARDINALITY", |call| {
        let is_map = call.args.first().is_some_and(|arg| arg.of.entries().is_some());
        let call = call.takes(if is_map { "m" } else { "l" })?;
        call.gives(Type::INT, move |a, _| Ok(Value::Int(a[0].list().len() as i64 >> u8::from(is_map))))
    }),
    ("ELEMENT", |call| {
        let call = call.takes("l")?;
        let of = element(&call);
        call.gives(of, |a, _| match a[0].list() {
            [_, _, ..] => Err(Error::permanent("ELEMENT was given an array of more than one element")),
            few => Ok(few.first().copied().into()),
        })
    }),
    ("ARRAY_CONTAINS", |call| with_element(call, Some(Type::Boolean), |all, one, _| has(all, one).into())),
    ("ARRAY_POSITION", |call| {
        with_element(call, Some(Type::INT), |all, one, _| {
            let place = all.iter().position(|it| it.compare(one).is_eq()).map_or(0, |at| at as i64 + 1);
            (!one.is_null()).then_some(place).into()
        })
    }),
    ("ARRAY_REMOVE", |call| {
        with_element(call, None, |all, one, env| {
            list(env.arena, all.iter().copied().filter(|it| it.compare(one).is_ne()))
        })
    }),
    ("ARRAY_APPEND", |call| {
        with_element(call, None, |all, one, env| list(env.arena, all.iter().copied().chain([one])))
    }),
    ("ARRAY_PREPEND", |call| {
        with_element(call, None, |all, one, env| list(env.arena, [one].into_iter().chain(all.iter().copied())))
    }),
    ("ARRAY_DISTINCT", |call| of_arrays(call.takes("l")?, |a, env| Ok(distinct(a[0].list().iter().copied(), env)))),
    ("ARRAY_REVERSE", |call| {
        of_arrays(call.takes("l")?, |a, env| Ok(list(env.arena, a[0].list().iter().rev().copied())))
    }),
    ("ARRAY_CONCAT", |call| {
        of_arrays(call.takes("l*")?, |a, env| Ok(list(env.arena, a.iter().flat_map(|it| it.list()).copied())))
    }),
    ("ARRAY_UNION", |call| {
        of_arrays(call.takes("ll")?, |a, env| Ok(distinct(a.iter().flat_map(|it| it.list()).copied(), env)))
    }),
    ("ARRAY_INTERSECT", |call| {
        of_arrays(call.takes("ll")?, |a, env| {
            Ok(distinct(a[0].list().iter().copied().filter(|it| has(a[1].list(), *it)), env))
        })
    }),
    ("ARRAY_EXCEPT", |call| {
        of_arrays(call.takes("ll")?, |a, env| {
            Ok(distinct(a[0].list().iter().copied().filter(|it| !has(a[1].list(), *it)), env))
        })
    }),
    ("ARRAY_MAX,ARRAY_MIN", |call| {
        let call = call.takes("l")?;
        let of = element(&call);
        let is_max = call.name == "ARRAY_MAX";
        call.gives(of, move |a, _| {
            let known = a[0].list().iter().copied().filter(|it| !it.is_null());
            Ok(known.reduce(|a, b| if a.compare(b).is_gt() == is_max { a } else { b }).into())
        })
    }),
    ("ARRAY_SORT", |call| {
        let call = call.takes("l?bb")?;
        let of = call.of(0);
        call.gives(of, |a, env| {
            let ascends = a.get(1).is_none_or(|it| it.is_true());
            let nulls_first = a.get(2).map_or(ascends, |it| it.is_true());
            let sorted = env.arena.alloc_slice_copy(a[0].list());
            sorted.sort_by(|a, b| {
                let is_forwards = if a.is_null() || b.is_null() { nulls_first } else { ascends };
                if is_forwards { a.compare(*b) } else { b.compare(*a) }
            });
            Ok(Value::List(sorted))
        })
    }),
    ("ARRAY_SLICE", |call| {
        let call = call.takes("li?i")?;
        let of = call.of(0);
        call.gives(of, |a, _| {
            let length = a[0].list().len() as i64;
            let place = |given: i64| (if given < 0 { given + length + 1 } else { given }).max(1);
            let range =
                place(a[1].int()) as usize - 1..a.get(2).map_or(length, |end| place(end.int()).min(length)) as usize;
            Ok(Value::List(a[0].list().get(range).unwrap_or_default()))
        })
    }),
    ("ARRAY_JOIN", |call| {
        let mut call = call.takes("ls?s")?;
        call.convert(0, &Type::array(Type::Text))?;
        call.gives(Type::Text, |a, env| {
            let parts = a[0].list().iter().map(|it| if it.is_null() { a.get(2).copied().into() } else { *it });
            Ok(super::strings::joined(parts, a[1].text(), env))
        })
    }),
    ("MAP_KEYS,MAP_VALUES", |call| {
        let call = call.takes("m")?;
        let at = usize::from(call.name == "MAP_VALUES");
        let of = Type::array(entry(&call)[at].clone());
        call.gives(of, move |a, env| Ok(list(env.arena, a[0].list().iter().skip(at).step_by(2).copied())))
    }),
    ("MAP_ENTRIES", |call| {
        let call = call.takes("m")?;
        let fields = ["key", "value"].map(String::from).into_iter().zip(entry(&call)).collect();
        call.gives(Type::array(Type::Row(fields)), |a, env| Ok(list(env.arena, a[0].list().chunks(2).map(Value::List))))
    }),
    ("MAP_FROM_ARRAYS", |call| {
        let call = call.takes("ll")?;
        let (Type::Array(key), Type::Array(value)) = (call.of(0), call.of(1)) else {
            return Err(call.misuse("two arrays"));
        };
        call.gives(Type::Map(key, value), |a, env| {
            if a[0].list().len() != a[1].list().len() {
                return Err(Error::permanent("MAP_FROM_ARRAYS was given arrays of different lengths"));
            }
            Ok(map(
                list(env.arena, a[0].list().iter().zip(a[1].list()).flat_map(|(key, value)| [*key, *value])).list(),
                env,
            ))
        })
    }),
];

fn element(call: &Call) -> Type {
    if let Type::Array(element) = call.of(0) { (*element).clone() } else { Type::Null }
}

fn entry(call: &Call) -> [Type; 2] {
    call.of(0).entries().map_or([Type::Null, Type::Null], |types| types.map(Type::clone))
}

fn has<'a>(all: &[Value<'a>], one: Value<'a>) -> bool {
    all.iter().any(|it| it.compare(one).is_eq())
}

/// The first of each value, in their order.
fn distinct<'a>(values: impl Iterator<Item = Value<'a>>, env: Env<'a>) -> Value<'a> {
    let mut numbered = bumpalo::collections::Vec::from_iter_in(values.enumerate(), env.arena);
    numbered.sort_by(|a, b| a.1.compare(b.1));
    numbered.dedup_by(|a, b| a.1.compare(b.1).is_eq());
    numbered.sort_by_key(|(at, _)| *at);
    list(env.arena, numbered.into_iter().map(|(_, value)| value))
}

/// A map of keys and values, in which the last of equal keys counts.
pub fn map<'a>(entries: &[Value<'a>], env: Env<'a>) -> Value<'a> {
    let mut numbered = bumpalo::collections::Vec::from_iter_in(entries.chunks(2).enumerate().rev(), env.arena);
    numbered.sort_by(|a, b| a.1[0].compare(b.1[0]));
    numbered.dedup_by(|a, b| a.1[0].compare(b.1[0]).is_eq());
    numbered.sort_by_key(|(at, _)| *at);
    list(env.arena, numbered.iter().flat_map(|(_, entry)| *entry).copied())
}

fn item(call: Call) -> Result<Expr> {
    let mut call = call.takes("aa")?;
    match call.of(0) {
        Type::Array(element) => call.takes("li")?.gives((*element).clone(), |a, _| {
            Ok(usize::try_from(a[1].int().saturating_sub(1)).ok().and_then(|at| a[0].list().get(at).copied()).into())
        }),
        Type::Row(fields) => {
            let place = (call.constant(1)?.int() as usize).checked_sub(1).filter(|at| *at < fields.len());
            let at = place.ok_or_else(|| call.misuse("the number of a field"))?;
            Ok(Expr::new(Kind::Field(at), call.args[..1].to_vec(), fields[at].1.clone()))
        }
        _ => {
            call = call.takes("ma")?;
            let [key, value] = entry(&call);
            if key.digits().is_none() || call.of(1).digits().is_none() {
                key.common(&call.of(1)).ok_or_else(|| call.misuse(&format!("a key that is {key}")))?;
                call.convert(1, &key)?;
            }
            call.gives(value, |a, _| {
                Ok(a[0].list().chunks(2).rfind(|it| it[0].compare(a[1]).is_eq()).map(|it| it[1]).into())
            })
        }
    }
}

/// A function of an array and something that could be in it. Unless it has a type of its own, it gives an array.
fn with_element(
    call: Call,
    of: Option<Type>,
    body: for<'a> fn(&[Value<'a>], Value<'a>, Env<'a>) -> Value<'a>,
) -> Result<Expr> {
    let mut call = call.takes("la")?;
    let common =
        element(&call).common(&call.of(1)).ok_or_else(|| call.misuse("an array and a value of its elements' type"))?;
    call.convert(1, &common)?;
    call.convert(0, &Type::array(common))?;
    let of = of.unwrap_or(call.of(0));
    call.sees_nulls(of, move |a, env| Ok(if a[0].is_null() { a[0] } else { body(a[0].list(), a[1], env) }))
}

fn of_arrays(mut call: Call, body: for<'a> fn(&[Value<'a>], Env<'a>) -> Result<Value<'a>>) -> Result<Expr> {
    let of = call.unify(0..call.args.len())?;
    call.gives(of, body)
}
