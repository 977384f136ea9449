//! Hadoop's `aggregate` reducer. Each key starts with the name of a function and a colon, as in `LongValueSum:k`.

use std::collections::HashMap;
use std::str::FromStr;

use grete_core::{Error, Result};

use super::lines::Take;

enum Function {
    Long(i64, fn(i64, i64) -> i64),
    DoubleSum(f64),
    /// The text that is kept, and how a better one compares with it.
    Text(Option<Vec<u8>>, std::cmp::Ordering),
    UniqueCount(HashMap<Vec<u8>, i64>),
    Histogram(HashMap<Vec<u8>, i64>),
}

/// Takes keys in order, and gives one line for each.
#[derive(Default)]
pub struct Aggregate(Option<(Vec<u8>, Function)>);

impl Aggregate {
    pub fn add(&mut self, key: &[u8], value: &[u8], take: Take<'_>) -> Result<()> {
        if self.0.as_ref().is_some_and(|(last, _)| last != key) {
            self.finish(take)?;
        }
        let (_, function) = match &mut self.0 {
            Some(group) => group,
            none => none.insert((key.to_vec(), Function::named(split(key).0)?)),
        };
        function.add(value).map_err(|error| error.context(String::from_utf8_lossy(key)))
    }

    pub fn finish(&mut self, take: Take<'_>) -> Result<()> {
        self.0.take().map_or(Ok(()), |(key, function)| take(split(&key).1, &function.report()))
    }
}

fn split(key: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b':', key).map_or((&[], key), |colon| (&key[..colon], &key[colon + 1..]))
}

fn number<T: FromStr>(text: &[u8]) -> Result<T> {
    let text = String::from_utf8_lossy(text);
    text.trim().parse().map_err(|_| Error::permanent(format!("{text:?} is not such a number")).remedy("fix the mapper"))
}

impl Function {
    fn named(name: &[u8]) -> Result<Self> {
        Ok(match &name.to_ascii_lowercase()[..] {
            b"longvaluesum" => Self::Long(0, i64::wrapping_add),
            b"longvaluemax" => Self::Long(i64::MIN, i64::max),
            b"longvaluemin" => Self::Long(i64::MAX, i64::min),
            b"doublevaluesum" => Self::DoubleSum(0.0),
            b"stringvaluemax" => Self::Text(None, std::cmp::Ordering::Greater),
            b"stringvaluemin" => Self::Text(None, std::cmp::Ordering::Less),
            b"uniqvaluecount" => Self::UniqueCount(HashMap::new()),
            b"valuehistogram" => Self::Histogram(HashMap::new()),
            _ => {
                return Err(Error::permanent(format!("aggregate has no function {:?}", String::from_utf8_lossy(name)))
                    .remedy("start each of the mapper's keys with one, such as LongValueSum:"));
            }
        })
    }

    fn add(&mut self, value: &[u8]) -> Result<()> {
        match self {
            Self::Long(result, fold) => *result = fold(*result, number(value)?),
            Self::DoubleSum(sum) => *sum += number::<f64>(value)?,
            Self::Text(Some(kept), better) if value.cmp(kept) != *better => {}
            Self::Text(kept, _) => *kept = Some(value.to_vec()),
            Self::UniqueCount(counts) => drop(counts.insert(value.to_vec(), 1)),
            Self::Histogram(counts) => {
                let (item, count) = match memchr::memrchr(b'\t', value) {
                    Some(tab) => (&value[..tab], number(&value[tab + 1..])?),
                    None => (value, 1),
                };
                let sum = counts.entry(item.to_vec()).or_default();
                *sum = sum.wrapping_add(count);
            }
        }
        Ok(())
    }

    fn report(self) -> Vec<u8> {
        match self {
            Self::Long(result, _) => result.to_string().into(),
            Self::DoubleSum(sum) => as_java_writes(sum).into(),
            Self::Text(kept, _) => kept.unwrap_or_default(),
            Self::UniqueCount(counts) => counts.len().to_string().into(),
            Self::Histogram(counts) => {
                let mut counts = Vec::from_iter(counts.into_values());
                counts.sort_unstable();
                let items = counts.len();
                let mean = counts.iter().map(|count| *count as f64).sum::<f64>() / items as f64;
                let variance = counts.iter().map(|count| (*count as f64 - mean).powi(2)).sum::<f64>() / items as f64;
                let [least, median, most] = [0, items / 2, items - 1].map(|place| counts[place]);
                let [mean, deviation] = [mean, variance.sqrt()].map(as_java_writes);
                format!("{items}\t{least}\t{median}\t{most}\t{mean}\t{deviation}").into()
            }
        }
    }
}

fn as_java_writes(number: f64) -> String {
    if !number.is_finite() {
        return number.to_string().replace("inf", "Infinity");
    } else if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}
