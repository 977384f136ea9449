//! Writes plain values as JSON: times as in ISO 8601, and bytes in Base64.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use grete_core::schema::DataType;
use grete_core::{Error, Result};
use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::schema::types::Type;

use super::calendar::{Calendar, Calendars};
use crate::decimal;

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const EPOCH_JULIAN_DAY: i128 = 2_440_588;
const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// What a column's values stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// A number, a truth value, or bytes.
    Itself,
    Unsigned,
    Decimal(u8),
    Text,
    /// Bytes, as an array.
    Numbers,
    Uuid,
    Date(Calendar),
    /// With the nanoseconds in a unit.
    Time(u32),
    Timestamp(u32, Calendar),
    Instant(u32, Calendar),
}

impl Meaning {
    pub fn of(column: &Type, wanted: Option<&DataType>, calendars: Calendars) -> Result<Self> {
        let info = column.get_basic_info();
        let nanoseconds = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1_000,
            TimeUnit::NANOS => 1,
        };
        let is_int96 = column.get_physical_type() == Physical::INT96;
        let calendar = if is_int96 { calendars.of_int96 } else { calendars.of_others };
        let timestamp = |unit, is_utc| match wanted {
            Some(DataType::Timestamp) => Self::Timestamp(unit, calendar),
            _ if is_utc || wanted == Some(&DataType::Instant) => Self::Instant(unit, calendar),
            _ => Self::Timestamp(unit, calendar),
        };
        let is_binary = matches!(column.get_physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
        let unread = |what: &str| {
            Error::permanent(format!("its column {} holds {what}, which Grete does not read", column.name()))
        };
        Ok(match (info.logical_type_ref(), info.converted_type()) {
            (Some(LogicalType::Timestamp(it)), _) => timestamp(nanoseconds(&it.unit), it.is_adjusted_to_u_t_c),
            (Some(LogicalType::Time(it)), _) => Self::Time(nanoseconds(&it.unit)),
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => return Err(unread("floats of 16 bits")),
            (_, ConvertedType::INTERVAL) => return Err(unread("intervals")),
            (_, ConvertedType::TIMESTAMP_MILLIS) => timestamp(1_000_000, true),
            (_, ConvertedType::TIMESTAMP_MICROS) => timestamp(1_000, true),
            (_, ConvertedType::TIME_MILLIS) => Self::Time(1_000_000),
            (_, ConvertedType::TIME_MICROS) => Self::Time(1_000),
            (_, ConvertedType::DATE) => Self::Date(calendar),
            (_, ConvertedType::DECIMAL) => Self::Decimal(u8::try_from(column.get_scale())?),
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            (_, ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON) => Self::Text,
            _ if is_int96 => timestamp(1, true),
            _ if is_binary && wanted == Some(&DataType::Text) => Self::Text,
            _ if is_binary && matches!(wanted, Some(DataType::Array(_))) => Self::Numbers,
            _ => Self::Itself,
        })
    }

    /// The type that holds every value of a column with this meaning.
    pub fn data_type(self, column: &Type) -> DataType {
        match (self, column.get_physical_type()) {
            (Self::Itself, Physical::BOOLEAN) => DataType::Boolean,
            (Self::Itself, Physical::INT32) => DataType::Integer(32),
            (Self::Itself, Physical::INT64) | (Self::Unsigned, Physical::INT32) => DataType::Integer(64),
            (Self::Itself, Physical::FLOAT) => DataType::Float(32),
            (Self::Itself, Physical::DOUBLE) => DataType::Float(64),
            (Self::Itself | Self::Numbers, _) => DataType::Bytes,
            (Self::Unsigned, _) => DataType::Decimal(20, 0),
            (Self::Decimal(scale), _) => DataType::Decimal(column.get_precision().try_into().unwrap_or(u8::MAX), scale),
            (Self::Text | Self::Uuid, _) => DataType::Text,
            (Self::Date(_), _) => DataType::Date,
            (Self::Time(_), _) => DataType::Time,
            (Self::Timestamp(..), _) => DataType::Timestamp,
            (Self::Instant(..), _) => DataType::Instant,
        }
    }
}

pub trait Value {
    fn write(&self, meaning: Meaning, into: &mut Vec<u8>) -> Result<()>;
}

fn write_whole(number: i128, meaning: Meaning, into: &mut Vec<u8>) -> Result<()> {
    let after = |unit: i128, calendar: Calendar| -> Result<DateTime> {
        let nanoseconds = number * unit - calendar.lead(|| (number * unit).div_euclid(DAY)) * DAY;
        let span = SignedDuration::new(i64::try_from(nanoseconds / SECOND)?, (nanoseconds % SECOND) as i32);
        Ok(EPOCH.checked_add(span)?)
    };
    Ok(match meaning {
        Meaning::Decimal(scale) => decimal::write(number, scale.into(), into),
        Meaning::Date(calendar) => write!(into, "\"{}\"", after(DAY, calendar)?.date()),
        Meaning::Time(unit) => write!(into, "\"{}\"", after(unit.into(), Calendar::Gregorian)?.time()),
        Meaning::Timestamp(unit, calendar) => write!(into, "\"{}\"", after(unit.into(), calendar)?),
        Meaning::Instant(unit, calendar) => write!(into, "\"{}Z\"", after(unit.into(), calendar)?),
        _ => write!(into, "{number}"),
    }?)
}

impl Value for bool {
    fn write(&self, _: Meaning, into: &mut Vec<u8>) -> Result<()> {
        Ok(serde_json::to_writer(into, self)?)
    }
}

macro_rules! numbers {
    ($($whole:ty, $fraction:ty;)+) => {$(
        impl Value for $whole {
            fn write(&self, meaning: Meaning, into: &mut Vec<u8>) -> Result<()> {
                match meaning {
                    Meaning::Itself => Ok(serde_json::to_writer(into, self)?),
                    Meaning::Unsigned => Ok(serde_json::to_writer(into, &self.cast_unsigned())?),
                    _ => write_whole((*self).into(), meaning, into),
                }
            }
        }

        impl Value for $fraction {
            fn write(&self, _: Meaning, into: &mut Vec<u8>) -> Result<()> {
                Ok(match *self {
                    finite if finite.is_finite() => serde_json::to_writer(into, &finite),
                    <$fraction>::INFINITY => serde_json::to_writer(into, "Infinity"),
                    <$fraction>::NEG_INFINITY => serde_json::to_writer(into, "-Infinity"),
                    _ => serde_json::to_writer(into, "NaN"),
                }?)
            }
        }
    )+};
}

numbers! {
    i32, f32;
    i64, f64;
}

impl Value for Int96 {
    fn write(&self, meaning: Meaning, into: &mut Vec<u8>) -> Result<()> {
        let [low, high, day] = <[u32; 3]>::try_from(self.data())?;
        let of_day = i128::from(high.cast_signed()) << 32 | i128::from(low);
        write_whole((i128::from(day.cast_signed()) - EPOCH_JULIAN_DAY) * DAY + of_day, meaning, into)
    }
}

impl Value for ByteArray {
    fn write(&self, meaning: Meaning, into: &mut Vec<u8>) -> Result<()> {
        let bytes = self.data();
        match meaning {
            Meaning::Text => serde_json::to_writer(into, str::from_utf8(bytes)?)?,
            Meaning::Numbers => serde_json::to_writer(into, bytes)?,
            Meaning::Uuid => {
                let hex = format!("{:032x}", u128::from_be_bytes(bytes.try_into()?));
                write!(into, "\"{}-{}-{}-{}-{}\"", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])?;
            }
            Meaning::Decimal(_) => {
                let sign = -i128::from(bytes.first().is_some_and(|first| *first >= 0x80));
                let add = |sum: i128, byte: &u8| Some(sum.checked_mul(256)? | i128::from(*byte));
                let too_long = || Error::permanent("a decimal has more than 38 digits");
                write_whole(bytes.iter().try_fold(sign, add).ok_or_else(too_long)?, meaning, into)?;
            }
            _ => write!(into, "\"{}\"", BASE64_STANDARD.encode(bytes))?,
        }
        Ok(())
    }
}

impl Value for FixedLenByteArray {
    fn write(&self, meaning: Meaning, into: &mut Vec<u8>) -> Result<()> {
        ByteArray::write(self, meaning, into)
    }
}
