//! The names of types.

use super::Parser;
use super::ast::Length;
use crate::data::{FINEST, MOST_DIGITS, Type};
use crate::problem::{Checked, problem, unsupported};

impl Parser {
    /// A type, whose length counts only in a cast.
    pub(super) fn data_type(&mut self) -> Checked<(Type, Option<Length>)> {
        let (mut data_type, mut length) = self.simple_type()?;
        let depth = self.depth;
        while let Some(collection) = self.eat_any(&["ARRAY", "MULTISET"]) {
            self.deepen()?;
            data_type = if collection == "ARRAY" { Type::array(data_type) } else { Type::Multiset(data_type.into()) };
            length = None;
        }
        self.depth = depth;
        Ok((data_type, length))
    }

    fn inner_type(&mut self) -> Checked<Type> {
        let (data_type, _) = self.nested(Self::data_type)?;
        self.eat_any(&["NOT NULL", "NULL"]);
        Ok(data_type)
    }

    fn size(&mut self) -> Checked<Option<usize>> {
        self.sees("(").then(|| self.bracketed(Self::count)).transpose()
    }

    fn precision(&mut self, default: u8) -> Checked<u8> {
        let at = self.at();
        match self.size()?.unwrap_or(default.into()) {
            digits if digits <= FINEST.into() => Ok(digits as u8),
            _ => Err(unsupported(at, "a time finer than microseconds", "use a precision from 0 to 6")),
        }
    }

    fn simple_type(&mut self) -> Checked<(Type, Option<Length>)> {
        let name = self.any_name().map_err(|_| self.expected("a type"))?;
        let word = name.text.to_uppercase();
        let data_type = match &*word {
            "BOOLEAN" => Type::Boolean,
            "TINYINT" => Type::Int(8),
            "SMALLINT" => Type::Int(16),
            "INT" | "INTEGER" => Type::INT,
            "BIGINT" => Type::BIGINT,
            "FLOAT" | "REAL" => Type::Float(32),
            "DOUBLE" => {
                self.eat("PRECISION");
                Type::DOUBLE
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            "STRING" => Type::Text,
            "BYTES" => Type::Bytes,
            "CHAR" | "CHARACTER" | "VARCHAR" | "BINARY" | "VARBINARY" => {
                let is_fixed = !word.starts_with("VAR") && !self.eat("VARYING");
                let length = self.size()?.or(is_fixed.then_some(1)).map(|most| Length { most, is_fixed });
                return Ok((if word.ends_with("BINARY") { Type::Bytes } else { Type::Text }, length));
            }
            "DATE" => Type::Date,
            "TIME" | "TIMESTAMP" => {
                let digits = self.precision(if word == "TIME" { 0 } else { FINEST })?;
                let is_instant = word == "TIMESTAMP" && self.eat("WITH LOCAL TIME ZONE");
                self.eat("WITHOUT TIME ZONE");
                self.refuse(&["WITH TIME ZONE"], "use TIMESTAMP_LTZ")?;
                match &*word {
                    "TIME" => Type::Time(digits),
                    _ if is_instant => Type::Instant(digits),
                    _ => Type::Timestamp(digits),
                }
            }
            "TIMESTAMP_LTZ" => Type::Instant(self.precision(FINEST)?),
            "ARRAY" | "MULTISET" | "MAP" | "ROW" => self.composite(&word)?,
            _ => {
                let remedy = "use one such as STRING, INT, BIGINT, DOUBLE, DECIMAL(10, 2), BOOLEAN or TIMESTAMP(3)";
                return Err(unsupported(name.at, format!("the type {}", name.text), remedy));
            }
        };
        Ok((data_type, None))
    }

    fn decimal(&mut self) -> Checked<Type> {
        let at = self.at();
        let sizes = if self.sees("(") { self.bracketed(|parser| parser.list(Self::count))? } else { vec![10] };
        match (sizes[0], sizes.get(1).copied().unwrap_or(0)) {
            (digits @ 1.., scale) if digits <= MOST_DIGITS.into() && scale <= digits && sizes.len() <= 2 => {
                Ok(Type::Decimal(digits as u8, scale as u8))
            }
            _ => Err(problem(at, "this is no size of a DECIMAL", "give 1 to 38 digits, and a scale of at most that")),
        }
    }

    fn composite(&mut self, word: &str) -> Checked<Type> {
        let close = if word == "ROW" && self.eat("(") { ")" } else { self.expect("<").map(|()| ">")? };
        let data_type = match word {
            "ARRAY" => Type::array(self.inner_type()?),
            "MULTISET" => Type::Multiset(self.inner_type()?.into()),
            "MAP" => {
                let key = self.inner_type()?;
                self.expect(",")?;
                Type::Map(key.into(), self.inner_type()?.into())
            }
            _ => Type::Row(
                self.list(|parser| {
                    let field = (parser.any_name()?.text, parser.inner_type()?);
                    let _description = parser.text();
                    Ok(field)
                })?
                .into(),
            ),
        };
        self.expect(close).map(|()| data_type)
    }
}
