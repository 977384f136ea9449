//! A SELECT's result, for a program that shows it.

use std::collections::btree_map::{BTreeMap, Entry};

use bumpalo::Bump;
use grete_core::Result;

use crate::build::put_order;
use crate::data::spelling::{Spelt, Style};
use crate::data::{Type, Value, row};
use crate::expr::Env;
use crate::json::Writing;
use crate::script::Shape;

/// The table that a result's changes add up to.
pub struct ResultTable {
    shape: Shape,
    zone: jiff::tz::TimeZone,
    /// By the bytes of its order and then its own, where each row's own begin, and its count.
    rows: BTreeMap<Vec<u8>, (usize, i64)>,
}

/// A row of a result, as it is stored.
#[derive(Clone, Copy)]
pub struct ResultRow<'a>(&'a [u8]);

impl ResultTable {
    pub(crate) fn new(shape: Shape, zone: jiff::tz::TimeZone) -> Self {
        Self { shape, zone, rows: BTreeMap::new() }
    }

    /// Its columns' names and types.
    pub fn columns(&self) -> &[(String, Type)] {
        &self.shape.columns
    }

    /// Whether each row is final and in its place when it arrives.
    pub fn only_grows(&self) -> bool {
        !self.shape.is_updating && self.shape.order.is_empty()
    }

    /// The row in a record of the result, and whether it is added or taken back.
    pub fn change(mut record: &[u8]) -> Result<(ResultRow<'_>, bool)> {
        let arena = Bump::new();
        let mut rest = record;
        let is_added = row::take(&mut rest, &arena)?.int() > 0;
        record = &record[record.len() - rest.len()..];
        Ok((ResultRow(record), is_added))
    }

    /// Takes in a record of the result.
    pub fn apply(&mut self, record: &[u8]) -> Result<()> {
        let (ResultRow(bytes), is_added) = Self::change(record)?;
        let mut key = Vec::with_capacity(bytes.len());
        if !self.shape.order.is_empty() {
            let arena = &Bump::new();
            put_order(&self.shape.order, row::take_all(bytes, arena)?, Env { arena, now: 0 }, &mut key)?;
        }
        let (start, weight) = (key.len(), if is_added { 1 } else { -1 });
        key.extend_from_slice(bytes);
        match self.rows.entry(key) {
            Entry::Occupied(entry) if entry.get().1 == -weight => drop(entry.remove()),
            entry => entry.or_insert((start, 0)).1 += weight,
        }
        Ok(())
    }

    /// Its rows, in the query's order and else in that of their values.
    pub fn rows(&self) -> impl Iterator<Item = ResultRow<'_>> {
        self.rows
            .iter()
            .flat_map(|(key, (start, count))| std::iter::repeat_n(ResultRow(&key[*start..]), (*count).max(0) as usize))
    }

    /// A row's values as text, with `None` for null.
    pub fn cells(&self, row: ResultRow<'_>) -> Result<Vec<Option<String>>> {
        let cell = |(value, (_, of)): (&Value, &(String, Type))| {
            let style =
                if matches!(of, Type::Boolean | Type::Bytes) { Style::Data(' ') } else { Style::Cast(&self.zone) };
            (!value.is_null()).then(|| Spelt(*value, of, style).to_string())
        };
        Ok(row::take_all(row.0, &Bump::new())?.iter().zip(self.columns()).map(cell).collect())
    }

    /// Appends a row as a JSON object.
    pub fn json(&self, row: ResultRow<'_>, into: &mut Vec<u8>) -> Result<()> {
        let writing = Writing { plain_decimals: true, null_key: Some("null".into()), ..Writing::default() };
        writing.write(&Value::List(row::take_all(row.0, &Bump::new())?), &Type::Row(self.columns().into()), into)
    }
}
