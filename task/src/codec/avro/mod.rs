//! Avro in Confluent's wire format: a zero byte, the schema's id in the registry, and the datum.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::marker::PhantomData;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{AvroSchema, Schema};
use foldhash::fast::RandomState;
use grete_core::settings::STREAM_NAME;
use grete_core::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Codec, Field, Registry, Usage};

/// A serde type with an Avro schema, in Confluent's wire format. People are shown JSON. Needs the `avro` feature.
///
/// `schema.registry.url` names the registry. Records are read with the schema that wrote them, and resolved to the
/// type's. Before the first write, the type's schema is looked up, and registered if it is new, as `TOPIC-value` or
/// `TOPIC-key` for each output that has it, or else under its full name.
pub struct Avro<T>(PhantomData<T>);

/// What one thread knows of its job's registry and types.
#[derive(Default)]
struct Known {
    registry: Registry,
    types: HashMap<TypeId, Binding, RandomState>,
}

/// Schemas are leaked because readers and writers borrow them. A job meets only a few.
struct Binding {
    schema: &'static Schema,
    writer: GenericDatumWriter<'static>,
    subjects: BTreeSet<String>,
    /// Set once the schema is registered under all its subjects.
    id: Option<u32>,
    readers: HashMap<u32, Reader, RandomState>,
}

enum Reader {
    Direct(GenericDatumReader<'static>),
    Resolving(GenericDatumReader<'static>),
}

thread_local!(static KNOWN: RefCell<Known> = RefCell::default());

fn with_binding<T: AvroSchema + 'static, R>(work: impl FnOnce(&mut Binding, &Registry) -> Result<R>) -> Result<R> {
    KNOWN.with_borrow_mut(|Known { registry, types }| {
        let binding = match types.entry(TypeId::of::<T>()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let schema = Box::leak(Box::new(T::get_schema()));
                let writer = GenericDatumWriter::builder(schema).build()?;
                new.insert(Binding { schema, writer, subjects: BTreeSet::new(), id: None, readers: HashMap::default() })
            }
        };
        work(binding, registry)
    })
}

impl Binding {
    fn id(&mut self, registry: &Registry) -> Result<u32> {
        if let Some(id) = self.id {
            return Ok(id);
        }
        if self.subjects.is_empty() {
            self.subjects.insert(self.schema.name().map_or_else(|| "unnamed".into(), ToString::to_string));
        }
        let schema = serde_json::to_string(self.schema)?;
        let id = self.subjects.iter().try_fold(0, |_, subject| registry.register(subject, &schema))?;
        Ok(*self.id.insert(id))
    }

    fn reader(&mut self, id: u32, registry: &Registry) -> Result<&Reader> {
        let new = match self.readers.entry(id) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(new) => new,
        };
        let written = registry.schema(id)?.map(|text| Schema::parse_str(&text)).transpose();
        let written =
            written.map_err(|error| Error::permanent(format!("schema {id} is not a whole Avro schema: {error}")))?;
        let written = written.filter(|written| written.canonical_form() != self.schema.canonical_form());
        Ok(new.insert(match written {
            None => Reader::Direct(GenericDatumReader::builder(self.schema).build()?),
            Some(written) => Reader::Resolving(
                GenericDatumReader::builder(Box::leak(Box::new(written))).reader_schema(self.schema).build()?,
            ),
        }))
    }
}

impl<T: AvroSchema + Serialize + DeserializeOwned + 'static> Codec for Avro<T> {
    type View<'a> = T;

    fn name() -> String {
        "avro".into()
    }

    fn prepare(&Usage { config, output, is_key }: &Usage<'_>) -> Result<()> {
        let registry = Registry::new(config)?;
        KNOWN.with_borrow_mut(|known| {
            if known.registry != registry {
                *known = Known { registry, ..Known::default() };
            }
        });
        let Some(id) = output else { return Ok(()) };
        let topic = config.optional(&STREAM_NAME.of(id))?.unwrap_or_else(|| id.into());
        with_binding::<T, _>(|binding, _| {
            binding.subjects.insert(format!("{topic}-{}", if is_key { "key" } else { "value" }));
            binding.id = None;
            Ok(())
        })
    }

    fn decode(field: Field<'_>) -> Result<T> {
        let Some((&[0, a, b, c, d], mut datum)) = field.required()?.split_first_chunk() else {
            return Err(Error::permanent("it does not start with a zero byte and a schema id"));
        };
        with_binding::<T, _>(|binding, registry| {
            Ok(match binding.reader(u32::from_be_bytes([a, b, c, d]), registry)? {
                Reader::Direct(reader) => reader.read_deser(&mut datum)?,
                Reader::Resolving(reader) => apache_avro::from_value(&reader.read_value(&mut datum)?)?,
            })
        })
    }

    fn encode(view: &T, into: &mut Vec<u8>) -> Result<()> {
        with_binding::<T, _>(|binding, registry| {
            into.push(0);
            into.extend_from_slice(&binding.id(registry)?.to_be_bytes());
            Ok(binding.writer.write_ser(into, view).map(drop)?)
        })
    }

    fn encode_text(view: &T, into: &mut Vec<u8>) -> Result<()> {
        Ok(serde_json::to_writer(into, view)?)
    }
}

#[cfg(test)]
mod tests;
