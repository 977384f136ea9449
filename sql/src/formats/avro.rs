//! Avro in Confluent's wire format: a zero byte, the schema's id in the registry, and the datum.
//!
//! A record is read with the schema that wrote it, straight into the table's columns, which go by their names.
//! A record may hold any byte, so in a file each is a line of Base64.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::Write;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bumpalo::Bump;
use grete_core::{Config, Error, Result};
use grete_task::codec::{Field, Registry};
use serde_json::{Value as Json, json};

use super::{Format, FormatOptions, Rows, Sign};
use crate::data::calendar::{self, MILLI};
use crate::data::{MOST_DIGITS, Type, Value, row};
use crate::functions::cast;
use crate::need::Need;
use crate::problem::{At, Checked, problem};

const DEEPEST: usize = 64;
/// Elements may take no bytes, so a record's size does not bound their number.
const MOST_ELEMENTS: u64 = 1 << 22;

/// A writer's schema.
enum Written {
    Null,
    Boolean,
    /// With the microseconds in its unit, if it is a time.
    Whole(i64),
    Float,
    Double,
    /// With its size if that is fixed, and its scale if it is a decimal.
    Bytes(Option<usize>, Option<u8>),
    Text,
    Enum(Vec<String>),
    Array(Rc<Written>),
    Map(Rc<Written>),
    Union(Vec<Rc<Written>>),
    Record(Vec<(String, Rc<Written>)>),
}

impl Written {
    /// A name stands for a type that came earlier, so a recursive schema is refused.
    fn of(schema: &Json, named: &mut HashMap<String, (Rc<Self>, usize)>) -> Option<(Rc<Self>, usize)> {
        let short = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
        let mut depth = 0;
        let mut inner = |schema: &Json| {
            let (written, below) = Self::of(schema, named)?;
            depth = depth.max(below + 1);
            Some(written)
        };
        let logical = schema["logicalType"].as_str().unwrap_or_default();
        let scale = (logical == "decimal").then(|| schema["scale"].as_u64().unwrap_or(0));
        let scale = scale
            .map(|scale| u8::try_from(scale).ok().filter(|scale| *scale <= MOST_DIGITS).ok_or(()))
            .transpose()
            .ok()?;
        let written = match schema.as_str().or(schema["type"].as_str()) {
            None => Self::Union(schema.as_array()?.iter().map(inner).collect::<Option<_>>()?),
            Some("null") => Self::Null,
            Some("boolean") => Self::Boolean,
            Some("int" | "long") if !logical.ends_with("nanos") => {
                Self::Whole(if logical.ends_with("micros") { 1 } else { MILLI })
            }
            Some("float") => Self::Float,
            Some("double") => Self::Double,
            Some("bytes") => Self::Bytes(None, scale),
            Some("fixed") => Self::Bytes(Some(schema["size"].as_u64()? as usize), scale),
            Some("string") => Self::Text,
            Some("enum") => Self::Enum(
                schema["symbols"].as_array()?.iter().map(|it| Some(it.as_str()?.into())).collect::<Option<_>>()?,
            ),
            Some("array") => Self::Array(inner(&schema["items"])?),
            Some("map") => Self::Map(inner(&schema["values"])?),
            Some("record") => {
                let field = |field: &Json| Some((field["name"].as_str()?.into(), inner(&field["type"])?));
                Self::Record(schema["fields"].as_array()?.iter().map(field).collect::<Option<_>>()?)
            }
            Some(name) => return named.get(name).or(named.get(&short(name))).cloned(),
        };
        let found = (Rc::new(written), depth);
        if let Some(name) = schema["name"].as_str() {
            named.insert(short(name), found.clone());
            named.extend(schema["namespace"].as_str().map(|space| (format!("{space}.{name}"), found.clone())));
        }
        Some(found).filter(|_| depth < DEEPEST)
    }
}

struct Datum<'a> {
    rest: &'a [u8],
    arena: &'a Bump,
    /// How many more values may be read.
    allowance: u64,
}

fn broken() -> Error {
    Error::permanent("its bytes do not follow its Avro schema")
}

impl<'a> Datum<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(broken)
    }

    fn long(&mut self) -> Result<i64> {
        let length = self.rest.iter().take(10).position(|byte| *byte < 0x80).ok_or_else(broken)? + 1;
        let zigzag = self.take(length)?.iter().rfold(0, |bits: u64, byte| bits << 7 | u64::from(byte & 0x7f));
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn sized(&mut self) -> Result<&'a [u8]> {
        self.long().and_then(|length| self.take(length as usize))
    }

    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            } else if count < 0 {
                let _size = self.long()?;
            }
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
        }
    }

    /// Reads a value as a type. With the type of a bare null, it only passes over it.
    fn value(&mut self, written: &Written, to: &Type, need: &Need) -> Result<Value<'a>> {
        self.allowance = self
            .allowance
            .checked_sub(1)
            .ok_or_else(|| Error::permanent(format!("it has over {MOST_ELEMENTS} values")))?;
        let mut values = bumpalo::collections::Vec::new_in(self.arena);
        let value = match written {
            Written::Null => return Ok(Value::Null),
            Written::Union(choices) => {
                return self.long().and_then(|at| self.value(choices.get(at as usize).ok_or_else(broken)?, to, need));
            }
            Written::Boolean => Value::Bool(self.take(1)? != [0]),
            Written::Whole(_) => Value::Int(self.long()?),
            Written::Float => Value::Float(f32::from_le_bytes(self.take(4)?.try_into()?).into()),
            Written::Double => Value::Float(f64::from_le_bytes(self.take(8)?.try_into()?)),
            Written::Text => Value::Text(Field::of(self.sized()?).text()?),
            Written::Enum(symbols) => {
                Value::Text(self.arena.alloc_str(symbols.get(self.long()? as usize).ok_or_else(broken)?))
            }
            Written::Bytes(size, _) => {
                Value::Bytes(if let Some(size) = size { self.take(*size) } else { self.sized() }?)
            }
            Written::Array(items) => {
                let element = if let Type::Array(element) = to { &**element } else { &Type::Null };
                self.blocks(|datum| datum.value(items, element, &Need::All).map(|value| values.push(value)))?;
                Value::List(values.into_bump_slice())
            }
            Written::Map(items) => {
                let of = to.entries().map_or(&Type::Null, |[_, value]| value);
                self.blocks(|datum| {
                    values.push(datum.value(&Written::Text, &Type::Text, &Need::All)?);
                    datum.value(items, of, &Need::All).map(|value| values.push(value))
                })?;
                Value::List(values.into_bump_slice())
            }
            Written::Record(fields) => {
                let columns = if let Type::Row(columns) = to { &columns[..] } else { &[] };
                let row = row::blank(columns.len(), self.arena);
                for (name, written) in fields {
                    match columns.iter().position(|(known, _)| known == name).filter(|at| need.of(*at).is_any()) {
                        Some(at) => {
                            row[at] = self
                                .value(written, &columns[at].1, need.of(at))
                                .map_err(|error| error.context(format!("column {name}")))?
                        }
                        None => _ = self.value(written, &Type::Null, &Need::Nothing)?,
                    }
                }
                Value::List(row)
            }
        };
        converted(value, written, to)
    }
}

fn converted<'a>(value: Value<'a>, written: &Written, to: &Type) -> Result<Value<'a>> {
    match (written, to) {
        (_, Type::Null) => Ok(Value::Null),
        (Written::Whole(_), Type::Int(bits)) if Value::wrapped(value.int(), *bits) == value => Ok(value),
        (Written::Whole(_) | Written::Float | Written::Double, Type::Float(_)) => cast::to_number(value, to),
        (Written::Whole(unit), Type::Time(digits)) => {
            Ok(Value::Int(calendar::truncate(value.int().saturating_mul(*unit).rem_euclid(calendar::DAY), *digits)))
        }
        (Written::Whole(unit), Type::Timestamp(digits) | Type::Instant(digits)) => {
            let micros = value.int().saturating_mul(*unit);
            calendar::civil(micros).map(|_| Value::Timestamp(calendar::truncate(micros, *digits)))
        }
        (Written::Bytes(_, Some(scale)), Type::Decimal(..)) if value.bytes().len() <= 16 => {
            let sign = -i128::from(value.bytes().first().is_some_and(|byte| *byte >= 0x80));
            cast::to_number(
                Value::Decimal(value.bytes().iter().fold(sign, |digits, byte| digits << 8 | i128::from(*byte)), *scale),
                to,
            )
        }
        (Written::Boolean, Type::Boolean)
        | (Written::Whole(_), Type::Date)
        | (Written::Text | Written::Enum(_), Type::Text)
        | (Written::Bytes(..), Type::Bytes)
        | (Written::Array(_), Type::Array(_))
        | (Written::Map(_), Type::Map(..) | Type::Multiset(_))
        | (Written::Record(_), Type::Row(_)) => Ok(value),
        _ => Err(Error::permanent(format!("its Avro value is no {to}"))),
    }
}

/// The schema that Flink makes of a type, in which all may be null. It has none for a map whose keys are not text.
fn schema_of(of: &Type, name: &str) -> Option<Json> {
    let logical = |base: &str, kind: &str, digits: u8| json!({"type": base, "logicalType": format!("{kind}-{}", if digits > 3 { "micros" } else { "millis" })});
    let nullable = |of: &Type, name: &str| Some(json!(["null", schema_of(of, name)?]));
    Some(match of {
        Type::Boolean => json!("boolean"),
        Type::Int(64) => json!("long"),
        Type::Int(_) => json!("int"),
        Type::Float(32) => json!("float"),
        Type::Float(_) => json!("double"),
        Type::Text => json!("string"),
        Type::Bytes => json!("bytes"),
        Type::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time(digits) => logical(if *digits > 3 { "long" } else { "int" }, "time", *digits),
        Type::Timestamp(digits) | Type::Instant(digits) => logical("long", "timestamp", *digits),
        Type::Array(element) => json!({"type": "array", "items": nullable(element, name)?}),
        Type::Row(fields) => {
            let field = |(field, of): &(String, Type)| {
                Some(json!({"name": field, "type": nullable(of, &format!("{name}_{field}"))?, "default": null}))
            };
            let fields = fields.iter().map(field).collect::<Option<Vec<_>>>()?;
            json!({"type": "record", "name": name, "namespace": "org.apache.flink.avro.generated", "fields": fields})
        }
        _ => json!({"type": "map", "values": nullable(of.entries().filter(|[key, _]| **key == Type::Text)?[1], name)?}),
    })
}

fn put_long(number: i64, into: &mut Vec<u8>) {
    let mut zigzag = (number << 1 ^ number >> 63) as u64;
    while zigzag >= 0x80 {
        into.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    into.push(zigzag as u8);
}

fn put_sized(bytes: &[u8], into: &mut Vec<u8>) {
    put_long(bytes.len() as i64, into);
    into.extend_from_slice(bytes);
}

fn put_nullable(value: Value<'_>, of: &Type, into: &mut Vec<u8>) {
    put_long((!value.is_null()).into(), into);
    match (value, of) {
        (Value::Null, _) => {}
        (Value::Bool(is_true), _) => into.push(is_true.into()),
        (_, Type::Time(..=3) | Type::Timestamp(..=3) | Type::Instant(..=3)) => {
            put_long(value.int().div_euclid(MILLI), into)
        }
        (Value::Int(number) | Value::Timestamp(number), _) => put_long(number, into),
        (Value::Float(number), Type::Float(32)) => into.extend_from_slice(&(number as f32).to_le_bytes()),
        (Value::Float(number), _) => into.extend_from_slice(&number.to_le_bytes()),
        (Value::Decimal(digits, _), _) => {
            let spare = ((if digits < 0 { !digits } else { digits }).leading_zeros() as usize - 1) / 8;
            put_sized(&digits.to_be_bytes()[spare..], into);
        }
        (Value::Text(_) | Value::Bytes(_), _) => put_sized(value.bytes(), into),
        (Value::List(values), Type::Row(fields)) => {
            values.iter().zip(&**fields).for_each(|(value, (_, of))| put_nullable(*value, of, into))
        }
        (Value::List(values), _) => {
            let items = values.chunks(if of.entries().is_some() { 2 } else { 1 });
            if !values.is_empty() {
                put_long(items.len() as i64, into);
            }
            for item in items {
                match (of, of.entries()) {
                    (Type::Array(element), _) => put_nullable(item[0], element, into),
                    (_, types) => {
                        put_sized(item[0].bytes(), into);
                        put_nullable(item[1], types.map_or(of, |[_, value]| value), into);
                    }
                }
            }
            put_long(0, into);
        }
    }
}

struct Avro {
    registry: Registry,
    row: Type,
    schema: String,
    subject: Option<String>,
    own_id: Cell<Option<u32>>,
    written: RefCell<HashMap<u32, Rc<Written>>>,
}

pub fn open(options: &FormatOptions) -> Checked<Rc<dyn Format>> {
    let all = options.all;
    let text = |name: &str| all.text(&options.key(&format!("schema-registry.{name}"))).or(all.text(&options.key(name)));
    let url = text("url").map_or_else(|| all.required(&options.key("url")), Ok)?;
    let mut config = Config::from_iter([("schema.registry.url", url)]);
    all.choice(&options.key("basic-auth.credentials-source"), &["USER_INFO"])?;
    config.extend(text("basic-auth.user-info").map(|login| ("schema.registry.basic.auth.user.info", login)));
    let side = if options.prefix.starts_with("key.") { "key" } else { "value" };
    let subject = text("subject").map(String::from).or(all.text("topic").map(|topic| format!("{topic}-{side}")));
    let row = Type::Row(options.columns.clone().into());
    let schema = schema_of(&row, "record")
        .ok_or_else(|| problem(all.at, "Avro cannot hold a map whose keys are not text", "change its type"))?;
    let registry = Registry::new(&config).at(all.at)?;
    let schema = schema.to_string();
    let avro = Avro { registry, row, schema, subject, own_id: Cell::new(None), written: RefCell::default() };
    Ok(match all.text("connector") {
        Some("filesystem") => Rc::new(InLines { avro, record: RefCell::default() }),
        _ => Rc::new(avro),
    })
}

struct InLines {
    avro: Avro,
    record: RefCell<Vec<u8>>,
}

impl Format for InLines {
    fn name(&self) -> &'static str {
        "avro-confluent-base64"
    }

    fn read<'a>(&self, field: Field<'a>, need: &Need, arena: &'a Bump, rows: &mut Rows<'a>) -> Result<()> {
        let record = &mut *self.record.borrow_mut();
        record.clear();
        BASE64_STANDARD.decode_vec(field.required()?, record).map_err(|_| {
            Error::permanent("it is not Base64").remedy("in a file, write each Avro record as one line of Base64")
        })?;
        self.avro.read(Field::of(arena.alloc_slice_copy(record)), need, arena, rows)
    }

    fn write(&self, row: &[Value<'_>], sign: Sign, into: &mut Vec<u8>) -> Result<()> {
        let record = &mut *self.record.borrow_mut();
        record.clear();
        self.avro.write(row, sign, record)?;
        Ok(write!(into, "{}", base64::display::Base64Display::new(record, &BASE64_STANDARD))?)
    }
}

impl Avro {
    fn written(&self, id: u32) -> Result<Rc<Written>> {
        if let Some(known) = self.written.borrow().get(&id) {
            return Ok(known.clone());
        }
        let text = self.registry.schema(id)?.unwrap_or_else(|| self.schema.clone());
        let written = serde_json::from_str(&text).ok().and_then(|schema| Written::of(&schema, &mut HashMap::new()));
        let (written, _) = written.ok_or_else(|| {
            Error::permanent(format!("schema {id} is not whole, contains itself, or has nanoseconds"))
        })?;
        self.written.borrow_mut().insert(id, written.clone());
        Ok(written)
    }
}

impl Format for Avro {
    fn name(&self) -> &'static str {
        "avro-confluent"
    }

    fn read<'a>(&self, field: Field<'a>, need: &Need, arena: &'a Bump, rows: &mut Rows<'a>) -> Result<()> {
        let Some((&[0, id @ ..], rest)) = field.required()?.split_first_chunk::<5>() else {
            return Err(Error::permanent("it does not start with a zero byte and a schema id"));
        };
        let mut datum = Datum { rest, arena, allowance: MOST_ELEMENTS };
        match datum.value(&*self.written(u32::from_be_bytes(id))?, &self.row, need)? {
            _ if !datum.rest.is_empty() => return Err(broken()),
            Value::List(row) => rows.push((row, Sign::INSERT)),
            _ => {}
        }
        Ok(())
    }

    fn write(&self, row: &[Value<'_>], _: Sign, into: &mut Vec<u8>) -> Result<()> {
        let register = || self.registry.register(self.subject.as_deref().unwrap_or("record"), &self.schema);
        let id = self.own_id.get().map_or_else(register, Ok)?;
        self.own_id.set(Some(id));
        into.push(0);
        into.extend_from_slice(&id.to_be_bytes());
        let columns = if let Type::Row(columns) = &self.row { &columns[..] } else { &[] };
        row.iter().zip(columns).for_each(|(value, (_, of))| put_nullable(*value, of, into));
        Ok(())
    }
}
