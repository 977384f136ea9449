//! Puts nested values together from their leaf columns.

use std::ops::Range;

use grete_core::schema::{Column as Wanted, DataType, Schema};
use grete_core::{Error, Result};
use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;

use super::calendar::Calendars;
use super::column::{Column, Leaf};
use super::values::Meaning;

const DEEPEST: usize = 128;

pub struct Node {
    /// Among the leaves that are read.
    leaves: Range<usize>,
    /// Its definition level when it is not null.
    defined: i16,
    shape: Shape,
}

enum Shape {
    Plain,
    Row(Vec<(String, Node)>),
    /// With the repetition level of each element but the first.
    List(i16, Box<Node>),
    Map(i16, Box<[Node; 2]>),
}

#[derive(Clone, Copy, Default)]
pub struct Levels {
    defined: i16,
    repeated: i16,
    depth: usize,
}

impl Levels {
    fn inside_list(self) -> Self {
        Self { defined: self.defined + 1, repeated: self.repeated + 1, ..self }
    }
}

pub struct Tree {
    calendars: Calendars,
    pub leaves: Vec<Leaf>,
    /// How many of the file's leaves have been passed.
    passed: usize,
}

/// Hive writes all names in lower case.
pub fn find<'a>(wanted: &'a Schema, name: &str) -> Option<&'a Wanted> {
    let exact = wanted.columns.iter().find(|column| column.name == name);
    exact.or_else(|| wanted.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
}

fn count_leaves(field: &Type) -> usize {
    if field.is_primitive() { 1 } else { field.get_fields().iter().map(|inner| count_leaves(inner)).sum() }
}

fn is_repeated(field: &Type) -> bool {
    field.get_basic_info().has_repetition() && field.get_basic_info().repetition() == Repetition::REPEATED
}

impl Tree {
    pub fn new(calendars: Calendars) -> Self {
        Self { calendars, leaves: Vec::new(), passed: 0 }
    }

    /// The wanted fields of a group, each with its name as JSON and a colon.
    pub fn fields(&mut self, group: &Type, wanted: Option<&Schema>, levels: Levels) -> Result<Vec<(String, Node)>> {
        let mut fields = Vec::new();
        let has = |name: &str| group.get_fields().iter().any(|field| field.name() == name);
        for field in group.get_fields() {
            let found = wanted.and_then(|wanted| find(wanted, field.name()));
            let found = found.filter(|found| found.name == field.name() || !has(&found.name));
            if wanted.is_some() && found.is_none() || count_leaves(field) == 0 {
                self.passed += count_leaves(field);
                continue;
            }
            let name = serde_json::to_string(found.map_or(field.name(), |found| &found.name))? + ":";
            fields.push((name, self.field(field, found.map(|found| &found.data_type), levels)?));
        }
        Ok(fields)
    }

    fn field(&mut self, field: &Type, wanted: Option<&DataType>, levels: Levels) -> Result<Node> {
        let first = self.leaves.len();
        if is_repeated(field) {
            let element = self.value(field, element_of(wanted), levels.inside_list())?;
            let shape = Shape::List(levels.repeated + 1, element.into());
            return Ok(Node { leaves: first..self.leaves.len(), defined: levels.defined, shape });
        }
        self.value(field, wanted, Levels { defined: levels.defined + i16::from(field.is_optional()), ..levels })
    }

    /// One value of a field, whose own repetition the levels include.
    fn value(&mut self, field: &Type, wanted: Option<&DataType>, levels: Levels) -> Result<Node> {
        let levels = Levels { depth: levels.depth + 1, ..levels };
        if levels.depth > DEEPEST {
            return Err(Error::permanent(format!("its columns are nested more than {DEEPEST} deep")));
        }
        let first = self.leaves.len();
        let shape = if field.is_primitive() {
            self.leaves.push(Leaf { number: self.passed, meaning: Meaning::of(field, wanted, self.calendars)? });
            self.passed += 1;
            Shape::Plain
        } else {
            self.group(field, wanted, levels)?
        };
        Ok(Node { leaves: first..self.leaves.len(), defined: levels.defined, shape })
    }

    fn group(&mut self, group: &Type, wanted: Option<&DataType>, levels: Levels) -> Result<Shape> {
        let inside = levels.inside_list();
        let repeated = match group.get_fields() {
            [only] if is_repeated(only) => Some(only),
            _ => None,
        };
        let parts = repeated.filter(|repeated| repeated.is_group()).map_or(&[][..], |repeated| repeated.get_fields());
        Ok(match (group.get_basic_info().converted_type(), repeated, parts) {
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, _, [key, value]) if count_leaves(key) > 0 => {
                let values = if let Some(DataType::Map(_, values)) = wanted { Some(&**values) } else { None };
                let pair = [self.field(key, Some(&DataType::Text), inside)?, self.field(value, values, inside)?];
                Shape::Map(inside.repeated, pair.into())
            }
            // Older writers let the repeated field be the element, which they show by its name or its shape.
            (ConvertedType::LIST, Some(repeated), [element])
                if repeated.name() != "array" && repeated.name() != format!("{}_tuple", group.name()) =>
            {
                Shape::List(inside.repeated, self.field(element, element_of(wanted), inside)?.into())
            }
            (ConvertedType::LIST, Some(repeated), _) => {
                Shape::List(inside.repeated, self.value(repeated, element_of(wanted), inside)?.into())
            }
            _ => {
                // Only a leaf tells whether the group is null, so one must be read.
                let is_shared = |wanted: &&Schema| {
                    group.get_fields().iter().any(|it| count_leaves(it) > 0 && find(wanted, it.name()).is_some())
                };
                let wanted = if let Some(DataType::Row(wanted)) = wanted { Some(wanted) } else { None };
                Shape::Row(self.fields(group, wanted.filter(is_shared), levels)?)
            }
        })
    }
}

fn element_of(wanted: Option<&DataType>) -> Option<&DataType> {
    if let Some(DataType::Array(element)) = wanted { Some(element) } else { None }
}

/// The columns of some fields, given the types of the leaves that are read.
pub fn schema(fields: &[(String, Node)], leaves: &[DataType]) -> Result<Schema> {
    let column = |(label, node): &(String, Node)| {
        let name = serde_json::from_str(label.trim_end_matches(':'))?;
        Ok(Wanted { name, data_type: node.data_type(leaves)?, nullable: true })
    };
    Ok(Schema { columns: fields.iter().map(column).collect::<Result<_>>()? })
}

/// Writes the rest of an object that has been begun.
pub fn write_fields(fields: &[(String, Node)], columns: &mut [Column], into: &mut Vec<u8>) -> Result<()> {
    for (name, node) in fields {
        into.extend_from_slice(name.as_bytes());
        node.write(columns, into)?;
        into.push(b',');
    }
    close(b'}', into);
    Ok(())
}

fn close(bracket: u8, into: &mut Vec<u8>) {
    into.pop_if(|last| *last == b',');
    into.push(bracket);
}

impl Node {
    fn data_type(&self, leaves: &[DataType]) -> Result<DataType> {
        Ok(match &self.shape {
            Shape::Plain => leaves[self.leaves.start].clone(),
            Shape::Row(fields) => DataType::Row(schema(fields, leaves)?),
            Shape::List(_, element) => DataType::Array(element.data_type(leaves)?.into()),
            Shape::Map(_, pair) => DataType::Map(pair[0].data_type(leaves)?.into(), pair[1].data_type(leaves)?.into()),
        })
    }

    fn write(&self, columns: &mut [Column], into: &mut Vec<u8>) -> Result<()> {
        let definition = columns[self.leaves.start].definition();
        let mut end_here = |text: &[u8]| {
            columns[self.leaves.clone()].iter_mut().for_each(Column::skip);
            into.extend_from_slice(text);
        };
        match &self.shape {
            _ if definition < self.defined => end_here(b"null"),
            Shape::List(..) if definition == self.defined => end_here(b"[]"),
            Shape::Map(..) if definition == self.defined => end_here(b"{}"),
            Shape::Plain => columns[self.leaves.start].write_next(into)?,
            Shape::Row(fields) => {
                into.push(b'{');
                write_fields(fields, columns, into)?;
            }
            Shape::List(again, element) => {
                self.write_each(*b"[]", *again, columns, into, |columns, into| element.write(columns, into))?
            }
            Shape::Map(again, pair) => self.write_each(*b"{}", *again, columns, into, |columns, into| {
                let start = into.len();
                pair[0].write(columns, into)?;
                if into[start] != b'"' {
                    let key = String::from_utf8(into.split_off(start))?;
                    serde_json::to_writer(&mut *into, &key)?;
                }
                into.push(b':');
                pair[1].write(columns, into)
            })?,
        }
        Ok(())
    }

    fn write_each(
        &self,
        [open, end]: [u8; 2],
        again: i16,
        columns: &mut [Column],
        into: &mut Vec<u8>,
        write_one: impl Fn(&mut [Column], &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        into.push(open);
        loop {
            write_one(columns, into)?;
            into.push(b',');
            if columns[self.leaves.start].repetition() != again {
                close(end, into);
                return Ok(());
            }
        }
    }
}
