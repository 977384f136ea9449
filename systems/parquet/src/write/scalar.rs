//! Plain values: their Parquet types, and how they are read from JSON.

use std::sync::Arc;

use grete_connector::delivery::json;
use grete_core::schema::DataType;
use grete_core::{Error, Result};
use jiff::Timestamp;
use jiff::civil::{Date, Time, date};
use jiff::fmt::temporal::Pieces;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type, TypePtr};

use crate::decimal;

const DAY_SECONDS: i64 = 86_400;
const EPOCH: Date = date(1970, 1, 1);

#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Boolean,
    Integer(u8),
    Float,
    Double,
    Decimal(u8, u8),
    Text,
    Bytes,
    Date,
    Time,
    Timestamp,
    Instant,
}

impl Scalar {
    pub fn of(data_type: &DataType) -> Option<Self> {
        Some(match *data_type {
            DataType::Boolean => Self::Boolean,
            DataType::Integer(bits @ (8 | 16 | 32 | 64)) => Self::Integer(bits),
            DataType::Float(32) => Self::Float,
            DataType::Float(_) => Self::Double,
            DataType::Decimal(digits @ 1..=38, scale) => Self::Decimal(digits, scale),
            DataType::Text => Self::Text,
            DataType::Bytes => Self::Bytes,
            DataType::Date => Self::Date,
            DataType::Time => Self::Time,
            DataType::Timestamp => Self::Timestamp,
            DataType::Instant => Self::Instant,
            _ => return None,
        })
    }

    fn physical(self) -> Physical {
        match self {
            Self::Boolean => Physical::BOOLEAN,
            Self::Integer(..=32) | Self::Decimal(..=9, _) | Self::Date => Physical::INT32,
            Self::Integer(_) | Self::Decimal(..=18, _) | Self::Time | Self::Timestamp | Self::Instant => {
                Physical::INT64
            }
            Self::Float => Physical::FLOAT,
            Self::Double => Physical::DOUBLE,
            Self::Decimal(..) => Physical::FIXED_LEN_BYTE_ARRAY,
            Self::Text | Self::Bytes => Physical::BYTE_ARRAY,
        }
    }

    /// The size of each value on a tape, if it is the same for all.
    #[inline]
    pub fn width(self) -> Option<usize> {
        match self.physical() {
            Physical::BOOLEAN => Some(1),
            Physical::INT32 | Physical::FLOAT => Some(4),
            Physical::INT64 | Physical::DOUBLE => Some(8),
            Physical::FIXED_LEN_BYTE_ARRAY => Some(size_of::<i128>()),
            Physical::BYTE_ARRAY | Physical::INT96 => None,
        }
    }

    pub fn column(self, name: &str, repetition: Repetition) -> Result<TypePtr> {
        let mut column = Type::primitive_type_builder(name, self.physical()).with_repetition(repetition);
        if self.physical() == Physical::FIXED_LEN_BYTE_ARRAY {
            column = column.with_length(size_of::<i128>() as i32);
        }
        let logical = match self {
            Self::Integer(bits @ ..=16) => Some(LogicalType::integer(bits.cast_signed(), true)),
            Self::Decimal(digits, scale) => {
                column = column.with_precision(digits.into()).with_scale(scale.into());
                Some(LogicalType::decimal(scale.into(), digits.into()))
            }
            Self::Text => Some(LogicalType::String),
            Self::Date => Some(LogicalType::Date),
            Self::Time => Some(LogicalType::time(false, TimeUnit::MICROS)),
            Self::Timestamp => Some(LogicalType::timestamp(false, TimeUnit::MICROS)),
            Self::Instant => Some(LogicalType::timestamp(true, TimeUnit::MICROS)),
            Self::Boolean | Self::Integer(_) | Self::Float | Self::Double | Self::Bytes => None,
        };
        Ok(Arc::new(column.with_logical_type(logical).build()?))
    }

    /// Appends a JSON value that is not null to a tape.
    #[inline]
    pub fn record(self, value: &str, tape: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Bytes => json::bytes(value).and_then(|bytes| record_bytes(&bytes, tape)),
            _ => self.record_text(&json::text(value)?, tape),
        }
    }

    #[inline]
    pub fn record_text(self, text: &str, tape: &mut Vec<u8>) -> Result<()> {
        let unfit = || Error::permanent(format!("{text} is no {self:?}"));
        let whole: i128 = match self {
            Self::Text => return record_bytes(text.as_bytes(), tape),
            Self::Bytes => return record_bytes(&json::bytes(text)?, tape),
            Self::Boolean => text.parse::<bool>().ok().map(i128::from),
            Self::Float => (text.parse::<f32>().ok())
                .filter(|float| float.is_finite() || text.parse::<f64>().is_ok_and(|double| !double.is_finite()))
                .map(|float| float.to_bits().into()),
            Self::Double => text.parse::<f64>().ok().map(|double| double.to_bits().into()),
            Self::Integer(bits) => (text.strip_suffix(".0").unwrap_or(text).parse::<i64>().ok())
                .filter(|number| matches!(number >> (bits - 1), -1 | 0))
                .map(i128::from),
            Self::Decimal(digits, scale) => decimal::parse(text, digits, scale),
            Self::Date => days(text).map(i128::from),
            Self::Time => text.parse::<Time>().ok().map(|time| micros_of(time).into()),
            Self::Timestamp | Self::Instant => microseconds(text).map(i128::from),
        }
        .ok_or_else(unfit)?;
        match self.width() {
            Some(1) => tape.push(whole as u8),
            Some(4) => tape.extend_from_slice(&(whole as u32).to_le_bytes()),
            Some(8) => tape.extend_from_slice(&(whole as u64).to_le_bytes()),
            _ => tape.extend_from_slice(&whole.to_be_bytes()),
        }
        Ok(())
    }
}

#[inline]
fn record_bytes(bytes: &[u8], tape: &mut Vec<u8>) -> Result<()> {
    tape.extend_from_slice(&u32::try_from(bytes.len())?.to_le_bytes());
    tape.extend_from_slice(bytes);
    Ok(())
}

/// Since 1970. A number counts them itself.
fn days(text: &str) -> Option<i64> {
    match text.parse::<i64>() {
        Ok(days) => Timestamp::from_second(days.checked_mul(DAY_SECONDS)?).ok().map(|_| days),
        Err(_) => Some(EPOCH.duration_until(text.parse().ok()?).as_secs() / DAY_SECONDS),
    }
}

/// Since 1970. A number counts milliseconds, and a time without an offset is in UTC.
fn microseconds(text: &str) -> Option<i64> {
    if let Ok(milliseconds) = text.parse() {
        return Some(Timestamp::from_millisecond(milliseconds).ok()?.as_microsecond());
    }
    let pieces = Pieces::parse(text).ok()?;
    let offset = match pieces.to_numeric_offset() {
        Some(offset) => offset.seconds(),
        None if pieces.time_zone_annotation().is_some() => return None,
        None => 0,
    };
    let seconds = EPOCH.duration_until(pieces.date()).as_secs() - i64::from(offset);
    Some(seconds * 1_000_000 + pieces.time().map_or(0, micros_of))
}

fn micros_of(time: Time) -> i64 {
    let seconds = (i64::from(time.hour()) * 60 + i64::from(time.minute())) * 60 + i64::from(time.second());
    seconds * 1_000_000 + i64::from(time.subsec_nanosecond() / 1000)
}
