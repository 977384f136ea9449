//! Finds the columns of files or a topic from the first records of some partitions, and from their files' footers.

use std::collections::BTreeMap;

use bumpalo::Bump;
use grete_connector::system::{At, Extent, Framing, Patience};
use grete_connector::{Systems, block_on};
use grete_core::batch::Batch;
use grete_core::format::MISSING_CELLS;
use grete_core::schema::{DataType, Schema};
use grete_core::{Config, Error, Result, Split};
use grete_task::codec::Field;

use crate::data::{FINEST, MOST_DIGITS, Type, calendar};
use crate::formats::{Cells, by_header};
use crate::json::Scanner;

/// How many records are looked at, in at most so many partitions.
const RECORDS: usize = 20_000;
const PARTITIONS: usize = 16;
const DEEPEST: usize = 20;
const MOST_FIELDS: usize = 2000;

/// What is seen of some partitions.
struct Sample {
    /// Their first records.
    batches: Vec<Batch>,
    /// What their files declare.
    schemas: Vec<Schema>,
}

/// A `CREATE TABLE` for the stream at a URL.
pub fn definition(url: &str, config: &Config) -> Result<String> {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
    let place =
        match (url.strip_prefix("kafka://").and_then(|rest| rest.split_once('/')), url.strip_prefix("embedded:")) {
            (Some((servers, topic)), _) => {
                format!("'kafka', 'properties.bootstrap.servers' = {}, 'topic' = {}", quoted(servers), quoted(topic))
            }
            (_, Some(topic)) => format!("'embedded', 'topic' = {}", quoted(topic)),
            _ => format!("'filesystem', 'path' = {}", quoted(url)),
        };
    let start = sample(url, config, Framing::Lines, 1)?;
    let first = fields(&start.batches).filter_map(|field| field.bytes?.trim_ascii().first()).next();
    if first.is_none() && start.schemas.is_empty() {
        return Err(Error::config(format!("{url} has no records to find its columns from"))
            .remedy("declare it with CREATE TABLE"));
    }
    let (columns, format) = if first.is_none_or(|first| b"{[".contains(first)) {
        (json_columns(&sample(url, config, Framing::JsonLines, PARTITIONS)?)?, "'json', 'json.exact' = 'true'")
    } else {
        (csv_columns(&sample(url, config, Framing::CsvRows, PARTITIONS)?.batches)?, "'csv', 'csv.header' = 'true'")
    };
    let columns =
        Vec::from_iter(columns.iter().map(|(name, of)| format!("`{}` {}", name.replace('`', "``"), settled(of))));
    Ok(format!("CREATE TABLE t ({}) WITH ('connector' = {place}, 'format' = {format})", columns.join(", ")))
}

fn fields(batches: &[Batch]) -> impl Iterator<Item = Field<'_>> {
    let records = batches.iter().flat_map(Batch::records).map_while(Result::ok);
    records.filter(|record| record.value.is_some()).map(|record| Field { bytes: record.value, headers: record.headers })
}

/// The order in which to look at partitions, given the oldest first. Columns are mostly added as time goes on, so the
/// newest come first. The others follow in even steps, from the oldest on.
fn in_turn(by_age: &[Split]) -> impl Iterator<Item = &Split> {
    let (older, newest) = by_age.split_at(by_age.len().saturating_sub(PARTITIONS / 2));
    let step = older.len().div_ceil(PARTITIONS / 2);
    newest.iter().rev().chain((0..step).flat_map(move |first| older[first..].iter().step_by(step)))
}

/// Looks at no more than so many partitions that have records, and gives them in the order of their numbers.
///
/// The caller's thread has a runtime of its own, so the reading gets another.
fn sample(url: &str, config: &Config, framing: Framing, most: usize) -> Result<Sample> {
    let read = || {
        let mut config = config.clone();
        let stream = grete_connector::locate(&mut config, url)?;
        block_on(async {
            let source = Systems::new(&config, Patience::Brief).source(&stream.system)?;
            let extent = source.extent(&stream.name);
            if extent == Extent::Fleeting {
                return Err(Error::config(format!("{url} can be read only once"))
                    .remedy("declare its columns with CREATE TABLE"));
            }
            let info = source
                .describe(&stream.name)
                .await?
                .ok_or_else(|| Error::config(format!("{url} does not exist")).remedy("check the name"))?;
            let mut splits = Split::all(&stream.name, info.partitions);
            splits.sort_by_cached_key(|split| source.written_at(split));
            let mut sampled = BTreeMap::new();
            let mut schemas = BTreeMap::new();
            for split in in_turn(&splits) {
                schemas.insert(split.partition, source.schemas_of(split).await?);
                let from = source.locate(std::slice::from_ref(split), At::Oldest).await?.remove(0);
                let mut reader = source.reader();
                reader.subscribe(0, split.clone(), from, framing);
                let mut batches = Vec::new();
                let mut count = 0;
                while count < RECORDS / splits.len().min(PARTITIONS) {
                    let chunk = reader.next().await?;
                    count += fields(&chunk.batches).count();
                    batches.extend(chunk.batches);
                    if chunk.last || extent == Extent::Endless && chunk.end.is_some_and(|end| chunk.next >= end) {
                        break;
                    }
                }
                if fields(&batches).any(|field| field.bytes.is_some_and(|bytes| !bytes.trim_ascii().is_empty())) {
                    sampled.insert(split.partition, batches);
                }
                if sampled.len() == most {
                    break;
                }
            }
            Ok(Sample {
                batches: sampled.into_values().flatten().collect(),
                schemas: schemas.into_values().flatten().collect(),
            })
        })
    };
    std::thread::scope(|scope| scope.spawn(read).join())
        .unwrap_or_else(|_| Err(Error::permanent(format!("reading {url} panicked"))))
}

/// What nothing was seen of is text.
fn settled(of: &Type) -> Type {
    match of {
        Type::Null => Type::Text,
        Type::Row(fields) if fields.is_empty() => Type::Text,
        Type::Array(element) => Type::array(settled(element)),
        Type::Row(fields) => Type::Row(fields.iter().map(|(name, of)| (name.clone(), settled(of))).collect()),
        other => other.clone(),
    }
}

fn widened(known: &Type, seen: Type) -> Type {
    match (known, seen) {
        (Type::Row(known), Type::Row(seen)) => {
            let mut fields = known.to_vec();
            for (name, of) in seen.iter().cloned() {
                match fields.iter_mut().find(|(known, _)| *known == name) {
                    Some((_, known)) => *known = widened(known, of),
                    None => fields.push((name, of)),
                }
            }
            if fields.len() > MOST_FIELDS { Type::Text } else { Type::Row(fields.into()) }
        }
        (Type::Array(known), Type::Array(seen)) => Type::array(widened(known, (*seen).clone())),
        (Type::Map(key, value), Type::Map(seen_key, seen)) => {
            Type::Map(widened(key, (*seen_key).clone()).into(), widened(value, (*seen).clone()).into())
        }
        (known, seen) => known.common(&seen).unwrap_or(Type::Text),
    }
}

/// Numbers get the widest type of their kind, because a sum has the type of its column and could overflow.
fn of_declared(declared: &DataType, depth: usize) -> Type {
    match declared {
        DataType::Boolean => Type::Boolean,
        DataType::Integer(_) => Type::BIGINT,
        DataType::Float(_) => Type::DOUBLE,
        DataType::Decimal(precision @ ..=MOST_DIGITS, scale) => Type::Decimal(*precision, *scale),
        DataType::Bytes => Type::Bytes,
        DataType::Date => Type::Date,
        DataType::Time => Type::Time(FINEST),
        DataType::Timestamp => Type::Timestamp(FINEST),
        DataType::Instant => Type::Instant(FINEST),
        DataType::Text | DataType::Decimal(..) => Type::Text,
        _ if depth >= DEEPEST => Type::Text,
        DataType::Array(element) => Type::array(of_declared(element, depth + 1)),
        DataType::Map(key, value) => {
            let key = Some(of_declared(key, depth + 1)).filter(|key| !key.is_composite());
            Type::Map(key.unwrap_or(Type::Text).into(), of_declared(value, depth + 1).into())
        }
        DataType::Row(schema) => of_schema(schema, depth + 1),
    }
}

fn of_schema(schema: &Schema, depth: usize) -> Type {
    Type::Row(schema.columns.iter().map(|it| (it.name.clone(), of_declared(&it.data_type, depth))).collect())
}

/// Times get all digits, since rows after the sample may have more than it has.
fn of_text(text: &str) -> Type {
    match calendar::parse(text).filter(|_| text.find('-') == Some(4) && text.len() >= 10) {
        Some((_, Some(_))) => Type::Instant(FINEST),
        Some(_) if text.len() == 10 => Type::Date,
        Some(_) => Type::Timestamp(FINEST),
        None => Type::Text,
    }
}

/// A number with a zero or a plus before it, or too many digits, is a code.
fn of_word(word: &str) -> Option<Type> {
    let unsigned = word.strip_prefix('-').unwrap_or(word).as_bytes();
    match unsigned {
        _ if word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false") => Some(Type::Boolean),
        [b'0', b'0'..=b'9', ..] => None,
        _ if unsigned.iter().all(u8::is_ascii_digit) => word.parse::<i64>().ok().map(|_| Type::BIGINT),
        [b'0'..=b'9' | b'.', ..] => word.parse::<f64>().ok().map(|_| Type::DOUBLE),
        _ => None,
    }
}

fn csv_columns(batches: &[Batch]) -> Result<Vec<(String, Type)>> {
    let mut columns: Vec<(String, Type)> = Vec::new();
    let mut header = None;
    let mut places = Vec::new();
    for field in fields(batches) {
        if header.replace(field.headers) != Some(field.headers) {
            let names = by_header(field)?;
            for name in &names {
                if columns.iter().all(|(known, _)| known != name) {
                    columns.push((name.clone(), Type::Null));
                }
            }
            places =
                names.iter().map(|name| columns.iter().position(|(known, _)| known == name).unwrap_or(0)).collect();
        }
        for (cell, at) in Cells::usual(field.text()?, &Bump::new()).zip(&places) {
            let cell = cell?.0.trim_ascii();
            let known = &mut columns[*at].1;
            if *known != Type::Text && !cell.is_empty() && !MISSING_CELLS.contains(&cell) {
                *known = widened(known, of_word(cell).unwrap_or_else(|| of_text(cell)));
            }
        }
    }
    Ok(columns)
}

/// A column's type is guessed from its values only if no file declares it.
fn json_columns(Sample { batches, schemas }: &Sample) -> Result<Vec<(String, Type)>> {
    let mut row = Type::Null;
    for field in fields(batches) {
        // A record that is no object is a bad one when it is read.
        if let Ok(seen @ Type::Row(_)) = field.text().and_then(|text| of_json(&mut Scanner::new(text), 0, &Bump::new()))
        {
            row = widened(&row, seen);
        }
    }
    let declared = schemas.iter().fold(Type::Row([].into()), |known, schema| widened(&known, of_schema(schema, 1)));
    match (widened(&row, declared.clone()), declared) {
        (Type::Row(all), Type::Row(declared)) if !all.is_empty() => {
            let declaration = |name: &str| declared.iter().find(|(known, _)| known == name);
            Ok(all.iter().map(|column| declaration(&column.0).unwrap_or(column).clone()).collect())
        }
        _ => {
            Err(Error::config("its records are not JSON objects with a few fields")
                .remedy("declare it with CREATE TABLE"))
        }
    }
}

fn of_json<'a>(scanner: &mut Scanner<'a>, depth: usize, arena: &'a Bump) -> Result<Type> {
    match scanner.peek() {
        Some(b'"') => Ok(of_text(scanner.string(arena)?)),
        Some(b'{') if depth < DEEPEST => {
            let mut fields = Vec::new();
            scanner.members(arena, |scanner, name| {
                of_json(scanner, depth + 1, arena).map(|of| fields.push((name.to_owned(), of)))
            })?;
            Ok(if fields.len() > MOST_FIELDS {
                Type::Text
            } else {
                widened(&Type::Row([].into()), Type::Row(fields.into()))
            })
        }
        Some(b'[') if depth < DEEPEST => {
            let mut element = Type::Null;
            scanner.elements(|scanner| of_json(scanner, depth + 1, arena).map(|of| element = widened(&element, of)))?;
            Ok(Type::array(element))
        }
        _ => scanner.skip().map(|word| if word == "null" { Type::Null } else { of_word(word).unwrap_or(Type::Text) }),
    }
}
