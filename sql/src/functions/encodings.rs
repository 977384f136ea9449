//! Hashes, and other spellings of text and bytes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use grete_core::{Error, Result};
use sha2::Digest;

use super::{Builtin, Call};
use crate::data::{Type, Value, concat, text};
use crate::expr::{Env, Expr};

pub const FUNCTIONS: &[Builtin] = &[
    ("MD5", hash::<md5::Md5>),
    ("SHA1", hash::<sha1::Sha1>),
    ("SHA224", hash::<sha2::Sha224>),
    ("SHA256", hash::<sha2::Sha256>),
    ("SHA384", hash::<sha2::Sha384>),
    ("SHA512", hash::<sha2::Sha512>),
    ("SHA2", |call| {
        let call = call.takes("yi")?;
        match call.constant(1)?.int() {
            bits @ (224 | 256 | 384 | 512) => super::call(&format!("SHA{bits}"), call.args[..1].to_vec(), call.zone),
            _ => Err(call.misuse("a length of 224, 256, 384 or 512")),
        }
    }),
    ("UUID", |call| {
        call.takes("")?.varies(Type::Text, |_, env| {
            Ok(text(env.arena, uuid::Builder::from_random_bytes(rand::random()).into_uuid()))
        })
    }),
    ("HEX", |call| match call.args.first().map(|arg| &arg.of) {
        Some(Type::Int(_)) => {
            call.takes("i")?.gives(Type::Text, |a, env| Ok(text(env.arena, format_args!("{:X}", a[0].int()))))
        }
        _ => call.takes("y")?.gives(Type::Text, |a, env| Ok(text(env.arena, hex::encode_upper(a[0].bytes())))),
    }),
    ("UNHEX", |call| {
        call.takes("s")?.gives(Type::Bytes, |a, env| {
            // Flink takes an odd first digit for zero.
            let (odd, even) = a[0].bytes().split_at(a[0].bytes().len() % 2);
            let digits = [&b"00"[..2 * odd.len()], even].concat();
            let bytes = hex::decode(digits).ok().filter(|_| odd.iter().all(u8::is_ascii_hexdigit));
            Ok(bytes.map(|bytes| Value::Bytes(env.arena.alloc_slice_copy(&bytes))).into())
        })
    }),
    ("TO_BASE64", |call| {
        call.takes("y")?.gives(Type::Text, |a, env| Ok(text(env.arena, BASE64_STANDARD.encode(a[0].bytes()))))
    }),
    ("FROM_BASE64", |call| {
        call.takes("y")?.gives(Type::Text, |a, env| {
            let bytes = BASE64_STANDARD
                .decode(a[0].bytes())
                .map_err(|cause| Error::permanent(format!("it is not base64: {cause}")))?;
            Ok(lossy(&bytes, env))
        })
    }),
    ("ENCODE", |call| in_utf8(call.takes("ss")?)?.gives(Type::Bytes, |a, _| Ok(Value::Bytes(a[0].bytes())))),
    ("DECODE", |call| in_utf8(call.takes("ys")?)?.gives(Type::Text, |a, env| Ok(lossy(a[0].bytes(), env)))),
    ("URL_ENCODE", |call| {
        call.takes("s")?
            .gives(Type::Text, |a, env| Ok(concat(env.arena, url::form_urlencoded::byte_serialize(a[0].bytes()))))
    }),
    ("URL_DECODE", |call| {
        call.takes("s")?.gives(Type::Text, |a, env| {
            let spaced = a[0].text().replace('+', " ");
            let is_whole =
                |rest: &str| rest.get(..2).is_some_and(|digits| digits.bytes().all(|it| it.is_ascii_hexdigit()));
            let decoded = percent_encoding::percent_decode_str(&spaced).decode_utf8_lossy();
            Ok(spaced.split('%').skip(1).all(is_whole).then(|| text(env.arena, decoded)).into())
        })
    }),
    ("PARSE_URL", |call| {
        call.takes("ss?s")?.gives(Type::Text, |a, _| {
            let part = url_part(a[0].text(), a[1].text());
            let Some(key) = a.get(2) else { return Ok(part.into()) };
            let pairs = part.filter(|_| a[1].text() == "QUERY").into_iter().flat_map(|query| query.split('&'));
            Ok(pairs.filter_map(|pair| pair.strip_prefix(key.text())?.strip_prefix('=')).next().into())
        })
    }),
];

fn hash<D: Digest>(call: Call) -> Result<Expr> {
    call.takes("y")?.gives(Type::Text, |a, env| Ok(text(env.arena, hex::encode(D::digest(a[0].bytes())))))
}

fn lossy<'a>(bytes: &[u8], env: Env<'a>) -> Value<'a> {
    text(env.arena, String::from_utf8_lossy(bytes))
}

fn in_utf8(call: Call) -> Result<Call> {
    match call.constant(1)?.text() {
        charset if charset.eq_ignore_ascii_case("UTF-8") => Ok(call),
        charset => Err(Error::config(format!("the character set {charset} is not supported")).remedy("use 'UTF-8'")),
    }
}

/// Java gives a URL's parts as they are written, where parsers for browsers would change them.
fn url_part<'a>(url: &'a str, part: &str) -> Option<&'a str> {
    let split =
        |text: &'a str, at: char| text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)));
    let (protocol, rest) = url.split_once("://")?;
    let (rest, reference) = split(rest, '#');
    let (authority, file) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
    match part {
        "PROTOCOL" => Some(protocol),
        "AUTHORITY" => Some(authority),
        "USERINFO" => user,
        "HOST" => Some(host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or(host, |(host, _)| host)),
        "FILE" => Some(file),
        "PATH" => Some(split(file, '?').0),
        "QUERY" => split(file, '?').1,
        "REF" => reference,
        _ => None,
    }
}
