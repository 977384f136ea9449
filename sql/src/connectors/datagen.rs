//! Made-up rows. A system gives records that hold only their number, and a format makes the same row of each number.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bumpalo::Bump;
use grete_connector::system::{
    At, Chunk, Extent, Framing, Location, Position, Reader, Source, StreamInfo, Subscription, System, SystemProvider,
    async_trait,
};
use grete_core::batch::{BatchBuilder, RawRecord};
use grete_core::{Error, Result, Split, inventory, now_ms};
use grete_task::codec::Field;
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Binding, Connection, Layout, Request};
use crate::data::calendar::{self, DAY, MILLI};
use crate::data::{Type, Value, concat, list, row};
use crate::formats::{Format, Rows, Sign};
use crate::functions::cast;
use crate::need::Need;
use crate::options::Options;
use crate::problem::{Checked, problem, unsupported};

/// A stream's name is its rows per second, and after a slash their count, if they end.
pub const ONE_ROW: &str = "datagen://1/1";
const MOST_IN_A_CHUNK: i64 = 4096;

inventory::submit!(SystemProvider {
    factories: &["datagen"],
    locate: |url| Ok(url.strip_prefix("datagen://").map(|name| Location { settings: Vec::new(), stream: name.into() })),
    open: |_, _, _| Ok(Rc::new(Numbers)),
});

pub fn open(request: &Request) -> Checked<Connection> {
    request.only(true)?;
    let options = request.options;
    let makers = request
        .columns
        .iter()
        .map(|(name, of)| Maker::new(options, &format!("fields.{name}"), of))
        .collect::<Checked<Vec<_>>>()?;
    let rate = options.parsed::<std::num::NonZeroU64>("rows-per-second")?.map_or(10_000, u64::from);
    let count = makers.iter().filter_map(Maker::count).chain(options.parsed::<u64>("number-of-rows")?).min();
    let url = format!("datagen://{rate}{}", count.map(|count| format!("/{count}")).unwrap_or_default());
    let layout = Layout::of_values(Rc::new(Made(makers)), request.columns.len());
    Ok(Connection {
        is_bounded: count.is_some(),
        ..Connection::new(Some(Binding { url, ..Binding::default() }), layout)
    })
}

struct Maker {
    of: Type,
    kind: Kind,
    null_rate: f64,
    seed: u64,
}

enum Kind {
    Sequence(i64, i64),
    Whole(i64, i64),
    Fraction(f64, f64),
    Text {
        least: u64,
        most: u64,
    },
    /// Up to so many milliseconds ago.
    Recent(u64),
    /// These, so many times over.
    List(Vec<Maker>, usize),
}

impl Maker {
    fn new(options: &Options, path: &str, of: &Type) -> Checked<Self> {
        let key = |name: &str| format!("{path}.{name}");
        let inner = |name: &str, of| Self::new(options, &key(name), of);
        let length = |default| options.parsed::<u16>(&key("length")).map(|length| length.map_or(default, usize::from));
        let is_sequence = options.choice(&key("kind"), &["random", "sequence"])? == "sequence";
        let kind = match of {
            _ if is_sequence && (of.is_number() || *of == Type::Text) => {
                let bound = |name| {
                    options.required(&key(name)).and_then(|_| options.parsed(&key(name))).map(Option::unwrap_or_default)
                };
                Kind::Sequence(bound("start")?, bound("end")?)
            }
            _ if is_sequence => {
                return Err(unsupported(options.place(&key("kind")), format!("a sequence of {of}"), "use a number"));
            }
            Type::Boolean => Kind::Whole(0, 1),
            Type::Int(bits) => {
                let most = i64::MAX >> (64 - bits);
                Kind::Whole(options.parsed(&key("min"))?.unwrap_or(!most), options.parsed(&key("max"))?.unwrap_or(most))
            }
            Type::Float(_) | Type::Decimal(..) => {
                let most = of
                    .digits()
                    .map_or(f32::MAX.into(), |(precision, scale)| 10_f64.powi((precision - scale).into()) * 0.9);
                Kind::Fraction(
                    options.parsed(&key("min"))?.unwrap_or(0.0),
                    options.parsed(&key("max"))?.unwrap_or(most),
                )
            }
            Type::Text | Type::Bytes => {
                let most = length(100)? as u64;
                Kind::Text { least: if options.flag(&key("var-len"))? { most.min(1) } else { most }, most }
            }
            _ if of.is_temporal() => {
                Kind::Recent(options.duration(&key("max-past"))?.map_or(0, |past| past.as_millis().min(1 << 40) as u64))
            }
            Type::Array(element) => Kind::List(vec![inner("element", element)?], length(3)?),
            Type::Map(key, value) => Kind::List(vec![inner("key", key)?, inner("value", value)?], length(3)?),
            Type::Row(fields) => {
                Kind::List(fields.iter().map(|(name, of)| inner(name, of)).collect::<Checked<_>>()?, 1)
            }
            _ => return Err(unsupported(options.at, format!("making up {of}"), "use another type")),
        };
        if matches!(kind, Kind::Sequence(least, most) | Kind::Whole(least, most) if least > most) {
            return Err(problem(options.at, format!("the range of {path} is empty"), "give the lower bound first"));
        }
        Ok(Self {
            of: of.clone(),
            kind,
            null_rate: options.parsed(&key("null-rate"))?.unwrap_or(0.0),
            seed: crate::fingerprint::fingerprint(path),
        })
    }

    fn count(&self) -> Option<u64> {
        if let Kind::Sequence(first, last) = self.kind { Some(last.abs_diff(first).saturating_add(1)) } else { None }
    }

    fn make<'a>(&self, number: i64, salt: u64, now: i64, arena: &'a Bump) -> Result<Value<'a>> {
        let mut state = self.seed ^ salt;
        let mut draw = || {
            state = xxh3_64_with_seed(&number.to_le_bytes(), state);
            state
        };
        let fraction = |bits: u64| (bits >> 11) as f64 / (1_u64 << 53) as f64;
        if fraction(draw()) < self.null_rate {
            return Ok(Value::Null);
        }
        let within = |bits: u64, span: u64| span.checked_add(1).map_or(bits, |count| bits % count);
        match &self.kind {
            Kind::Sequence(first, _) if self.of == Type::Text => {
                Ok(crate::data::text(arena, first.wrapping_add(number)))
            }
            Kind::Sequence(first, _) => cast::to_number(Value::Int(first.wrapping_add(number)), &self.of),
            Kind::Whole(..) if self.of == Type::Boolean => Ok(Value::Bool(draw() % 2 == 0)),
            Kind::Whole(least, most) => cast::to_number(
                Value::Int(least.wrapping_add_unsigned(within(draw(), most.abs_diff(*least)))),
                &self.of,
            ),
            Kind::Fraction(least, most) => {
                cast::to_number(Value::Float(least + (most - least) * fraction(draw())), &self.of)
            }
            Kind::Text { least, most } => {
                let length = least + within(draw(), most - least);
                let text = concat(arena, (0..length).filter_map(|_| char::from_digit((draw() % 16) as u32, 16)));
                Ok(if self.of == Type::Text { text } else { Value::Bytes(text.bytes()) })
            }
            Kind::Recent(past) => {
                let micros = (now - within(draw(), *past) as i64) * MILLI;
                Ok(match self.of {
                    Type::Date => Value::Int(micros / DAY),
                    Type::Time(digits) => Value::Int(calendar::truncate(micros % DAY, digits)),
                    Type::Timestamp(digits) | Type::Instant(digits) => {
                        Value::Timestamp(calendar::truncate(micros, digits))
                    }
                    _ => Value::Null,
                })
            }
            Kind::List(makers, times) => {
                let values = makers
                    .iter()
                    .cycle()
                    .take(makers.len() * times)
                    .map(|maker| maker.make(number, draw(), now, arena));
                Ok(list(arena, values.collect::<Result<Vec<_>>>()?))
            }
        }
    }
}

struct Made(Vec<Maker>);

impl Format for Made {
    fn name(&self) -> &'static str {
        "datagen"
    }

    fn read<'a>(&self, field: Field<'a>, need: &Need, arena: &'a Bump, rows: &mut Rows<'a>) -> Result<()> {
        let both = u128::from_be_bytes(field.required()?.try_into()?);
        let values = row::blank(self.0.len(), arena);
        for (at, maker) in self.0.iter().enumerate().filter(|(at, _)| need.of(*at).is_any()) {
            values[at] = maker.make((both >> 64) as i64, 0, both as i64, arena)?;
        }
        rows.push((values, Sign::INSERT));
        Ok(())
    }

    fn write(&self, _: &[Value<'_>], _: Sign, _: &mut Vec<u8>) -> Result<()> {
        Err(Error::config("made-up rows cannot be written"))
    }
}

/// Each record's value is its number and the time at which it was made.
struct Numbers;

fn rate_and_count(stream: &str) -> Option<(f64, Option<u64>)> {
    let (rate, count) = stream.split_once('/').map_or((stream, None), |(rate, count)| (rate, Some(count)));
    Some((rate.parse::<std::num::NonZeroU64>().ok()?.get() as f64, count.map(str::parse).transpose().ok()?))
}

impl System for Numbers {
    fn source(self: Rc<Self>) -> Option<Rc<dyn Source>> {
        Some(self)
    }

    fn is_shared(&self) -> bool {
        true
    }
}

#[async_trait(?Send)]
impl Source for Numbers {
    fn extent(&self, stream: &str) -> Extent {
        if stream.contains('/') { Extent::Bounded } else { Extent::Endless }
    }

    async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        Ok(rate_and_count(stream).map(|_| StreamInfo { partitions: 1, identity: None }))
    }

    async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>> {
        if at != At::Oldest {
            return Err(Error::config("made-up rows have no present end").remedy("set 'number-of-rows'"));
        }
        Ok(vec![Position::default(); splits.len()])
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Counters>::default()
    }
}

struct Counter {
    next: i64,
    end: i64,
    rate: f64,
    due: Instant,
    is_paused: bool,
}

#[derive(Default)]
struct Counters(BTreeMap<Subscription, Counter>);

#[async_trait(?Send)]
impl Reader for Counters {
    fn subscribe(&mut self, subscription: Subscription, split: Split, from: Position, _: Framing) {
        let (rate, count) = rate_and_count(&split.stream).unwrap_or((1.0, Some(0)));
        let end = count.and_then(|count| count.try_into().ok()).unwrap_or(i64::MAX);
        self.0.insert(subscription, Counter { next: from.offset, end, rate, due: Instant::now(), is_paused: false });
    }

    fn unsubscribe(&mut self, subscription: Subscription) {
        self.0.remove(&subscription);
    }

    fn pause(&mut self, subscription: Subscription, paused: bool) {
        self.0.entry(subscription).and_modify(|counter| counter.is_paused = paused);
    }

    async fn next(&mut self) -> Result<Chunk> {
        let soonest =
            self.0.iter_mut().filter(|(_, counter)| !counter.is_paused).min_by_key(|(_, counter)| counter.due);
        let Some((&subscription, counter)) = soonest else { return std::future::pending().await };
        if counter.due > Instant::now() {
            tokio::time::sleep_until(counter.due).await;
        }
        let first = counter.next;
        counter.next = counter.end.min(first + ((counter.rate / 50.0) as i64).clamp(1, MOST_IN_A_CHUNK)).max(first);
        counter.due += Duration::from_secs_f64((counter.next - first) as f64 / counter.rate);
        let mut batch = BatchBuilder::default();
        let timestamp = now_ms();
        for number in first..counter.next {
            let value = ((number as u128) << 64 | timestamp as u128).to_be_bytes();
            let _never_full =
                batch.push(&RawRecord { value: Some(&value), timestamp, ..RawRecord::default() }, usize::MAX);
        }
        let batches = batch.finish().into_iter().map(|batch| batch.into_batch(first)).collect();
        let chunk = Chunk {
            subscription,
            batches,
            next: counter.next,
            end: Some(counter.next),
            last: counter.next >= counter.end,
        };
        if chunk.last {
            self.0.remove(&subscription);
        }
        Ok(chunk)
    }
}
