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
    Json,
    Bytes,
    Array(Box<Cell>),
}

impl Cell {
    pub fn of(column: &Column) -> Self {
        let of_family = |family: &str| match family {
            "json_out" | "jsonb_out" => Self::Json,
            "byteaout" => Self::Bytes,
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
        } else if matches!(self, Self::Plain)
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
            Self::Array(_) | Self::Plain => take(&json::text(value)?),
        }
        Ok(())
    }

    fn array(&self, element: &Self, value: &str, depth: usize) -> Result<String> {
        let mut parts = Vec::new();
        json::elements(value, |value| {
            if json::is_null(value) {
                parts.push("NULL".into());
                return Ok(());
            } else if *element == Self::Plain && value.starts_with('[') {
                return self.with_text(value, depth + 1, &mut |inner| parts.push(inner.to_owned()));
            }
            let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
            element.with_text(value, depth, &mut |text| parts.push(quoted(text)))
        })?;
        Ok(format!("{{{}}}", parts.join(",")))
    }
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
