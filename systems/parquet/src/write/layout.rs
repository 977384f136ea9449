//! A file's columns, and how a row is taken apart into them. Every column may be null, but for the keys of maps.

use std::ops::Range;
use std::sync::Arc;

use grete_connector::delivery::json::{self, Fields};
use grete_core::schema::{DataType, Schema};
use grete_core::{Error, Result};
use parquet::basic::{LogicalType, Repetition};
use parquet::schema::types::{Type, TypePtr};

use super::scalar::Scalar;

/// Each level takes up to two of the 255 that a tape can tell apart.
const DEEPEST: u8 = 100;

#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub scalar: Scalar,
    /// The definition level of a value that is not null.
    pub defined: u8,
}

/// How rows of one schema are stored.
pub struct Layout {
    pub(super) schema: TypePtr,
    pub(super) leaves: Vec<Leaf>,
    fields: Fields,
    /// Each stored column, with the place of its field.
    columns: Vec<(usize, Node)>,
    /// The same for those that are left out of the file.
    apart: Vec<(usize, Scalar)>,
}

struct Node {
    leaves: Range<u16>,
    /// Its definition level when it is not null.
    defined: u8,
    shape: Shape,
}

enum Shape {
    Scalar(Scalar),
    Row(Fields, Vec<Node>),
    /// With the repetition level of each element but the first.
    List(u8, Box<Node>),
    Map(u8, Scalar, Box<Node>),
}

struct Builder {
    leaves: Vec<Leaf>,
    ignores_others: bool,
}

fn group(name: &str, repetition: Repetition, logical: Option<LogicalType>, fields: Vec<TypePtr>) -> Result<TypePtr> {
    let builder = Type::group_type_builder(name).with_repetition(repetition).with_logical_type(logical);
    Ok(Arc::new(builder.with_fields(fields).build()?))
}

impl Builder {
    fn next_leaf(&self) -> Result<u16> {
        u16::try_from(self.leaves.len()).map_err(|_| Error::config("a file can have 65535 columns at most"))
    }

    fn fields(&self, schema: &Schema) -> Fields {
        Fields::new(schema.columns.iter().map(|column| column.name.clone()).collect(), self.ignores_others)
    }

    fn node(&mut self, name: &str, data_type: &DataType, above: u8, repeated: u8) -> Result<(Node, TypePtr)> {
        let unfit = |why: &str| Error::config(format!("Parquet cannot hold the column {name}: {why}"));
        let defined = Some(above + 1).filter(|defined| *defined < DEEPEST).ok_or_else(|| unfit("it lies too deep"))?;
        let first = self.next_leaf()?;
        let (shape, stored) = match data_type {
            DataType::Row(schema) if schema.columns.is_empty() => return Err(unfit("it has no fields")),
            DataType::Row(schema) => {
                let inner = schema.columns.iter().map(|it| self.node(&it.name, &it.data_type, defined, repeated));
                let (nodes, types) = inner.collect::<Result<_>>()?;
                (Shape::Row(self.fields(schema), nodes), group(name, Repetition::OPTIONAL, None, types)?)
            }
            DataType::Array(element) => {
                let (node, element) = self.node("element", element, defined + 1, repeated + 1)?;
                let list = vec![group("list", Repetition::REPEATED, None, vec![element])?];
                (
                    Shape::List(repeated + 1, node.into()),
                    group(name, Repetition::OPTIONAL, Some(LogicalType::List), list)?,
                )
            }
            DataType::Map(key, value) => {
                let scalar = Scalar::of(key).ok_or_else(|| unfit("its keys are not plain values"))?;
                self.leaves.push(Leaf { scalar, defined: defined + 1 });
                let (node, value) = self.node("value", value, defined + 1, repeated + 1)?;
                let pair = vec![scalar.column("key", Repetition::REQUIRED)?, value];
                let pairs = vec![group("key_value", Repetition::REPEATED, None, pair)?];
                let stored = group(name, Repetition::OPTIONAL, Some(LogicalType::Map), pairs)?;
                (Shape::Map(repeated + 1, scalar, node.into()), stored)
            }
            plain => {
                let scalar = Scalar::of(plain).ok_or_else(|| unfit("it has too many digits"))?;
                self.leaves.push(Leaf { scalar, defined });
                (Shape::Scalar(scalar), scalar.column(name, Repetition::OPTIONAL)?)
            }
        };
        Ok((Node { leaves: first..self.next_leaf()?, defined, shape }, stored))
    }
}

impl Layout {
    /// Stores all of a schema's columns but those that are kept apart. Unless other fields are ignored, they are errors.
    pub fn new(schema: &Schema, apart: &[String], ignores_others: bool) -> Result<Self> {
        let mut builder = Builder { leaves: Vec::new(), ignores_others };
        let mut columns = Vec::new();
        let mut types = Vec::new();
        for (place, column) in schema.columns.iter().enumerate().filter(|(_, column)| !apart.contains(&column.name)) {
            let (node, stored) = builder.node(&column.name, &column.data_type, 0, 0)?;
            columns.push((place, node));
            types.push(stored);
        }
        if columns.is_empty() {
            return Err(Error::config("no column is left for the files").remedy("partition by fewer columns"));
        }
        let find = |name: &String| {
            let place = schema.columns.iter().position(|column| column.name == *name);
            let found = place.and_then(|place| Some((place, Scalar::of(&schema.columns[place].data_type)?)));
            found.ok_or_else(|| Error::config(format!("there is no column {name} with plain values to partition by")))
        };
        Ok(Self {
            schema: Arc::new(Type::group_type_builder("schema").with_fields(types).build()?),
            fields: builder.fields(schema),
            leaves: builder.leaves,
            columns,
            apart: apart.iter().map(find).collect::<Result<_>>()?,
        })
    }

    /// Checks a row, and appends it to a tape, which an error spoils. `spans` is scratch space.
    ///
    /// `apart` gets the name and text of each column that is kept apart.
    pub fn record(
        &self,
        row: &str,
        spans: &mut Vec<Range<usize>>,
        tape: &mut Vec<u8>,
        mut apart: impl FnMut(&str, Option<&str>) -> Result<()>,
    ) -> Result<()> {
        spans.clear();
        self.fields.find(row, spans)?;
        let named = |place: usize| move |error: Error| error.context(self.fields.name(place));
        for (place, scalar) in &self.apart {
            let value = Some(&row[spans[*place].clone()]).filter(|value| !json::is_null(value));
            let end = tape.len();
            value.map_or(Ok(()), |value| scalar.record(value, tape)).map_err(named(*place))?;
            tape.truncate(end);
            apart(self.fields.name(*place), value.map(json::text).transpose()?.as_deref())?;
        }
        for (place, node) in &self.columns {
            node.record(&row[spans[*place].clone()], 0, spans, tape).map_err(named(*place))?;
        }
        Ok(())
    }
}

#[inline]
fn begin_entry(leaf: u16, definition: u8, repetition: u8, tape: &mut Vec<u8>) {
    let [low, high] = leaf.to_le_bytes();
    tape.extend_from_slice(&[low, high, definition, repetition]);
}

impl Node {
    #[inline(always)]
    fn record(&self, value: &str, repetition: u8, spans: &mut Vec<Range<usize>>, tape: &mut Vec<u8>) -> Result<()> {
        match self.shape {
            Shape::Scalar(scalar) if !json::is_null(value) => {
                begin_entry(self.leaves.start, self.defined, repetition, tape);
                scalar.record(value, tape)
            }
            _ => self.record_null_or_nested(value, repetition, spans, tape),
        }
    }

    fn record_null_or_nested(
        &self,
        value: &str,
        repetition: u8,
        spans: &mut Vec<Range<usize>>,
        tape: &mut Vec<u8>,
    ) -> Result<()> {
        let end_here = |definition, tape: &mut Vec<u8>| {
            self.leaves.clone().for_each(|leaf| begin_entry(leaf, definition, repetition, tape));
        };
        if json::is_null(value) {
            end_here(self.defined - 1, tape);
            return Ok(());
        }
        let start = tape.len();
        let mut next = repetition;
        match &self.shape {
            Shape::Scalar(_) => return self.record(value, repetition, spans, tape),
            Shape::Row(fields, nodes) => {
                let first = spans.len();
                fields.find(value, spans)?;
                for (place, node) in nodes.iter().enumerate() {
                    let recorded = node.record(&value[spans[first + place].clone()], repetition, spans, tape);
                    recorded.map_err(|error| error.context(fields.name(place)))?;
                }
                spans.truncate(first);
            }
            Shape::List(again, node) => {
                json::elements(value, |element| {
                    node.record(element, std::mem::replace(&mut next, *again), spans, tape)
                })?;
            }
            Shape::Map(again, key, node) => json::entries(value, |name, value| {
                begin_entry(self.leaves.start, self.defined + 1, next, tape);
                key.record_text(name, tape)?;
                node.record(value, std::mem::replace(&mut next, *again), spans, tape)
            })?,
        }
        if tape.len() == start {
            end_here(self.defined, tape);
        }
        Ok(())
    }
}
