//! Turns JSON values into the text that COPY takes. The server parses that, so every type works.

use grete_connector::delivery::json;
use grete_core::{Error, Result};

use crate::table::Column;

/// PostgreSQL's limit.
const MOST_DIMENSIONS: usize = 6;

/// How a column's values are written.
#[derive(Clone, PartialEq)]
pub enum Cell {
    Plain,
    /// A time in no zone. The server would drop an offset without applying it.
    Local,
    Json,
    Bytes,
    Array(Box<Cell>),
}

impl Cell {
    pub fn of(column: &Column) -> Self {
        let of_family = |family: &str| match family {
            "json_out" | "jsonb_out" => Self::Json,
            "byteaout" => Self::Bytes,
            "timestamp_out" | "time_out" => Self::Local,
            _ => Self::Plain,
        };
        match column.family.as_str() {
            "array_out" => Self::Array(column.element_family.as_deref().map_or(Self::Plain, of_family).into()),
            family => of_family(family),
        }
    }

    #[inline]
    pub fn write(&self, value: &str, line: &mut Vec<u8>) -> Result<()> {
        if json::is_null(value) {
            line.extend_from_slice(b"\\N");
            return Ok(());
        } else if (matches!(self, Self::Plain) || matches!(self, Self::Local) && !names_a_zone(value.trim_matches('"')))
            && !value.starts_with(['{', '['])
            && memchr::memchr(b'\\', value.as_bytes()).is_none()
        {
            // Without an escape in JSON, it holds nothing that COPY would need one for.
            line.extend_from_slice(value.trim_matches('"').as_bytes());
            return Ok(());
        }
        self.with_text(value, 0, &mut |text| escape(text, line))
    }

    fn with_text(&self, value: &str, depth: usize, take: &mut dyn FnMut(&str)) -> Result<()> {
        match self {
            Self::Json => take(value),
            Self::Bytes => take(&format!("\\x{}", hex::encode(json::bytes(value)?))),
            Self::Array(_) if depth == MOST_DIMENSIONS => return Err(Error::permanent("it is nested too deeply")),
            Self::Array(element) if value.starts_with('[') => take(&self.array(element, value, depth)?),
            Self::Local if names_a_zone(&json::text(value)?) => {
                return Err(Error::permanent("it is a time in a zone other than UTC, and its column keeps no zone")
                    .remedy("make the column a timestamptz, or send the time in UTC or without a zone")
                    .plain());
            }
            Self::Array(_) | Self::Plain | Self::Local => take(&json::text(value)?),
        }
        Ok(())
    }

    fn array(&self, element: &Self, value: &str, depth: usize) -> Result<String> {
        let mut parts = Vec::new();
        json::elements(value, |value| {
            if json::is_null(value) {
                parts.push("NULL".into());
                return Ok(());
            } else if matches!(element, Self::Plain | Self::Local) && value.starts_with('[') {
                return self.with_text(value, depth + 1, &mut |inner| parts.push(inner.to_owned()));
            }
            let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
            element.with_text(value, depth, &mut |text| parts.push(quoted(text)))
        })?;
        Ok(format!("{{{}}}", parts.join(",")))
    }
}

/// Whether the time of day in a text is followed by an offset or a zone other than UTC.
fn names_a_zone(time: &str) -> bool {
    const HARMLESS: [&str; 7] = ["Z", "UTC", "GMT", "AM", "PM", "AD", "BC"];
    let Some((_, rest)) = time.split_once(':') else { return false };
    let rest = rest.trim_start_matches(|letter: char| letter.is_ascii_digit() || ":.".contains(letter));
    rest.split_ascii_whitespace().any(|word| {
        let is_year = word.bytes().all(|byte| byte.is_ascii_digit());
        let is_zero = word.bytes().all(|byte| b"+-0:".contains(&byte));
        !is_year && !is_zero && !HARMLESS.iter().any(|harmless| harmless.eq_ignore_ascii_case(word))
    })
}

#[inline]
pub fn escape(text: &str, line: &mut Vec<u8>) {
    let mut rest = text.as_bytes();
    while let Some(place) = rest.iter().position(|byte| matches!(byte, b'\\' | b'\n' | b'\r' | b'\t')) {
        line.extend_from_slice(&rest[..place]);
        line.extend_from_slice(match rest[place] {
            b'\n' => b"\\n",
            b'\r' => b"\\r",
            b'\t' => b"\\t",
            _ => b"\\\\",
        });
        rest = &rest[place + 1..];
    }
    line.extend_from_slice(rest);
}
