//! Flink's types, and how they mix.

use std::fmt;
use std::rc::Rc;

use grete_core::schema::{Column, DataType, Schema};

/// The most digits that a decimal has.
pub const MOST_DIGITS: u8 = 38;
/// The most digits that a second's fraction has.
pub const FINEST: u8 = 6;

/// The type of a column or an expression. Any of them may be null.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// That of a bare `NULL`.
    Null,
    /// `BOOLEAN`.
    Boolean,
    /// `TINYINT`, `SMALLINT`, `INT` or `BIGINT`, by its bits.
    Int(u8),
    /// `FLOAT` or `DOUBLE`, by its bits.
    Float(u8),
    /// `DECIMAL`, with its precision and scale.
    Decimal(u8, u8),
    /// `STRING`, `CHAR` or `VARCHAR`.
    Text,
    /// `BYTES`, `BINARY` or `VARBINARY`.
    Bytes,
    /// `DATE`. Its values count days from 1970.
    Date,
    /// `TIME`, with its precision. Its values count microseconds from midnight.
    Time(u8),
    /// `TIMESTAMP`, with its precision.
    Timestamp(u8),
    /// `TIMESTAMP_LTZ`, with its precision.
    Instant(u8),
    /// An interval of days to seconds. Its values count microseconds.
    Interval,
    /// An interval of years and months. Its values count months.
    Months,
    /// `ARRAY`.
    Array(Rc<Type>),
    /// `MAP`. In its values, each key is followed by its value.
    Map(Rc<Type>, Rc<Type>),
    /// `MULTISET`. In its values, each element is followed by its count.
    Multiset(Rc<Type>),
    /// `ROW`.
    Row(Rc<[(String, Type)]>),
}

impl Type {
    /// `INT`.
    pub const INT: Self = Self::Int(32);
    /// `BIGINT`.
    pub const BIGINT: Self = Self::Int(64);
    /// `DOUBLE`.
    pub const DOUBLE: Self = Self::Float(64);

    /// An `ARRAY` of a type.
    pub fn array(of: Self) -> Self {
        Self::Array(Rc::new(of))
    }

    pub(crate) fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Float(_) | Self::Decimal(..))
    }

    pub(crate) fn is_timestamp(&self) -> bool {
        matches!(self, Self::Timestamp(_) | Self::Instant(_))
    }

    pub(crate) fn is_temporal(&self) -> bool {
        self.is_timestamp() || matches!(self, Self::Date | Self::Time(_))
    }

    pub(crate) fn is_composite(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Multiset(_) | Self::Row(_))
    }

    /// The types of a map's or a multiset's keys and values.
    pub(crate) fn entries(&self) -> Option<[&Self; 2]> {
        match self {
            Self::Map(key, value) => Some([key, value]),
            Self::Multiset(element) => Some([element, &Self::INT]),
            _ => None,
        }
    }

    /// The precision and scale that hold all of an exact number's values.
    pub(crate) fn digits(&self) -> Option<(u8, u8)> {
        match *self {
            Self::Int(bits) => Some((((bits - 1) as f32 * std::f32::consts::LOG10_2) as u8 + 1, 0)),
            Self::Decimal(precision, scale) => Some((precision, scale)),
            _ => None,
        }
    }

    /// The decimal that an operation gives. Where that would be too long, fractions give way, down to six digits.
    pub(crate) fn decimal(precision: u8, scale: u8) -> Self {
        if precision <= MOST_DIGITS {
            return Self::Decimal(precision, scale);
        }
        Self::Decimal(MOST_DIGITS, MOST_DIGITS.saturating_sub(precision - scale).max(scale.min(6)))
    }

    /// The narrowest type that takes the values of both.
    pub(crate) fn common(&self, other: &Self) -> Option<Self> {
        use Type::*;
        Some(match (self, other) {
            (a, b) if a == b => a.clone(),
            (Null, known) | (known, Null) => known.clone(),
            (Int(a), Int(b)) => Int(*a.max(b)),
            (Float(bits), Int(_)) | (Int(_), Float(bits)) => Float(*bits),
            (Float(_), number) | (number, Float(_)) if number.is_number() => Self::DOUBLE,
            (a, b) if a.is_number() && b.is_number() => {
                let ((a, a_scale), (b, b_scale)) = (a.digits()?, b.digits()?);
                let whole = (a - a_scale).max(b - b_scale);
                let scale = a_scale.max(b_scale).min(MOST_DIGITS - whole);
                Decimal(whole + scale, scale)
            }
            (Time(a), Time(b)) => Time(*a.max(b)),
            (Timestamp(a), Timestamp(b)) => Timestamp(*a.max(b)),
            (Timestamp(a) | Instant(a), Timestamp(b) | Instant(b)) => Instant(*a.max(b)),
            (Date, time) | (time, Date) if time.is_timestamp() => time.clone(),
            (Array(a), Array(b)) => Self::array(a.common(b)?),
            (Map(a, x), Map(b, y)) => Map(a.common(b)?.into(), x.common(y)?.into()),
            (Row(a), Row(b)) if a.len() == b.len() => Row(a
                .iter()
                .zip(&**b)
                .map(|((name, a), (_, b))| Some((name.clone(), a.common(b)?)))
                .collect::<Option<_>>()?),
            _ => return None,
        })
    }

    /// Whether a column of another type takes its values without a `CAST`.
    pub(crate) fn fits(&self, column: &Self) -> bool {
        use Type::*;
        match (self, column) {
            (Array(a), Array(b)) => a.fits(b),
            (Map(a, x), Map(b, y)) => a.fits(b) && x.fits(y),
            (Row(a), Row(b)) => a.len() == b.len() && a.iter().zip(&**b).all(|((_, a), (_, b))| a.fits(b)),
            (Int(a), Int(b)) => a <= b,
            (Float(_) | Decimal(..), Int(_)) => false,
            (a, Date) if a.is_timestamp() => false,
            (a, b) => a.common(b).is_some(),
        }
    }

    /// What sinks are told of columns.
    pub(crate) fn schema(columns: &[(String, Self)]) -> Schema {
        let column =
            |(name, of): &(String, Self)| Column { name: name.clone(), data_type: of.data_type(), nullable: true };
        Schema { columns: columns.iter().map(column).collect() }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int(bits) => DataType::Integer(*bits),
            Self::Interval | Self::Months => DataType::Integer(64),
            Self::Float(bits) => DataType::Float(*bits),
            Self::Decimal(precision, scale) => DataType::Decimal(*precision, *scale),
            Self::Null | Self::Text => DataType::Text,
            Self::Bytes => DataType::Bytes,
            Self::Date => DataType::Date,
            Self::Time(_) => DataType::Time,
            Self::Timestamp(_) => DataType::Timestamp,
            Self::Instant(_) => DataType::Instant,
            Self::Array(element) => DataType::Array(element.data_type().into()),
            Self::Map(key, value) => DataType::Map(key.data_type().into(), value.data_type().into()),
            Self::Multiset(element) => DataType::Map(element.data_type().into(), DataType::Integer(32).into()),
            Self::Row(fields) => DataType::Row(Self::schema(fields)),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Int(8) => f.write_str("TINYINT"),
            Self::Int(16) => f.write_str("SMALLINT"),
            Self::Int(32) => f.write_str("INT"),
            Self::Int(_) => f.write_str("BIGINT"),
            Self::Float(32) => f.write_str("FLOAT"),
            Self::Float(_) => f.write_str("DOUBLE"),
            Self::Decimal(precision, scale) => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Text => f.write_str("STRING"),
            Self::Bytes => f.write_str("BYTES"),
            Self::Date => f.write_str("DATE"),
            Self::Time(digits) => write!(f, "TIME({digits})"),
            Self::Timestamp(digits) => write!(f, "TIMESTAMP({digits})"),
            Self::Instant(digits) => write!(f, "TIMESTAMP_LTZ({digits})"),
            Self::Interval => f.write_str("INTERVAL DAY TO SECOND"),
            Self::Months => f.write_str("INTERVAL YEAR TO MONTH"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Multiset(element) => write!(f, "MULTISET<{element}>"),
            Self::Row(fields) => {
                let fields = fields.iter().map(|(name, of)| format!("`{}` {of}", name.replace('`', "``")));
                write!(f, "ROW<{}>", Vec::from_iter(fields).join(", "))
            }
        }
    }
}
