//! Columns as a config gives them.

use grete_core::config::Value;
use grete_core::schema::{Column, DataType, Schema};

const DEEPEST: usize = 32;
const EXPECTED: &str = "names and types, like `id BIGINT, price DECIMAL(9, 2), at TIMESTAMP_LTZ, tags ARRAY<STRING>`";

/// Names with SQL's types, between commas. A name that is no plain word goes into backticks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnList(pub Schema);

impl Value for ColumnList {
    fn parse(text: &str) -> Result<Self, String> {
        let mut parser = Parser { rest: text };
        let schema = parser.columns(0).filter(|_| parser.rest.trim().is_empty());
        schema.map(Self).ok_or_else(|| EXPECTED.into())
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn mark(&mut self, mark: char) -> Option<()> {
        self.rest = self.rest.trim_start().strip_prefix(mark)?;
        Some(())
    }

    fn word(&mut self) -> Option<&'a str> {
        let is_quoted = self.mark('`').is_some();
        let text = if is_quoted { self.rest } else { self.rest.trim_start() };
        let end = text
            .find(|letter: char| if is_quoted { letter == '`' } else { !letter.is_alphanumeric() && letter != '_' });
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = if is_quoted { rest.strip_prefix('`')? } else { rest };
        Some(word).filter(|word| !word.is_empty())
    }

    fn between<T>(&mut self, open: char, close: char, inner: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.mark(open)?;
        inner(self).filter(|_| self.mark(close).is_some())
    }

    fn columns(&mut self, depth: usize) -> Option<Schema> {
        let mut columns = Vec::<Column>::new();
        while columns.is_empty() || self.mark(',').is_some() {
            let name = self.word().filter(|name| columns.iter().all(|earlier| earlier.name != *name))?.to_owned();
            columns.push(Column { name, data_type: self.data_type(depth)?, nullable: true });
        }
        Some(Schema { columns })
    }

    fn data_type(&mut self, depth: usize) -> Option<DataType> {
        let depth = Some(depth + 1).filter(|depth| *depth < DEEPEST)?;
        Some(match self.word()?.to_ascii_uppercase().as_str() {
            "BOOLEAN" => DataType::Boolean,
            "TINYINT" => DataType::Integer(8),
            "SMALLINT" => DataType::Integer(16),
            "INT" | "INTEGER" => DataType::Integer(32),
            "BIGINT" => DataType::Integer(64),
            "FLOAT" => DataType::Float(32),
            "DOUBLE" => DataType::Float(64),
            "STRING" | "TEXT" | "VARCHAR" => DataType::Text,
            "BYTES" => DataType::Bytes,
            "DATE" => DataType::Date,
            "TIME" => DataType::Time,
            "TIMESTAMP" => DataType::Timestamp,
            "TIMESTAMP_LTZ" => DataType::Instant,
            "DECIMAL" => self.between('(', ')', |inner| {
                let digits = inner.word()?.parse().ok().filter(|digits| (1..=38).contains(digits))?;
                inner.mark(',')?;
                Some(DataType::Decimal(digits, inner.word()?.parse().ok().filter(|scale| *scale <= digits)?))
            })?,
            "ARRAY" => DataType::Array(self.between('<', '>', |inner| inner.data_type(depth))?.into()),
            "MAP" => self.between('<', '>', |inner| {
                let key = inner.data_type(depth)?;
                inner.mark(',')?;
                Some(DataType::Map(key.into(), inner.data_type(depth)?.into()))
            })?,
            "ROW" => DataType::Row(self.between('<', '>', |inner| inner.columns(depth))?),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_types_are_read_and_mistakes_refused() {
        let ColumnList(schema) = ColumnList::parse(" `a b` map<string, ARRAY<decimal(9, 2)>>, n int ").unwrap();
        let prices = DataType::Array(DataType::Decimal(9, 2).into());
        assert_eq!(schema.columns[0].name, "a b");
        assert_eq!(schema.columns[0].data_type, DataType::Map(DataType::Text.into(), prices.into()));
        assert_eq!(schema.columns[1].data_type, DataType::Integer(32));
        for wrong in ["", "a", "a int,", "a int b", "a int, a int", "a decimal(2, 3)", "a array<int", "`a int"] {
            assert!(ColumnList::parse(wrong).is_err(), "{wrong}");
        }
    }
}
