//! The streaming job's config, under Hadoop's keys where it has them.

use std::num::NonZeroU32;

use grete_core::{Config, Error, Result, setting};
use grete_plan::Plan;

use super::lines::Fields;

setting! {
    pub MAPPER: String = ["streaming.mapper"], default "cat";
    pub COMBINER: String = ["streaming.combiner"];
    pub REDUCER: String = ["streaming.reducer"], default "cat";
    pub INPUTS: NonZeroU32 = ["streaming.inputs"], default "1";
    pub REDUCERS: u32 = ["mapreduce.job.reduces", "mapred.reduce.tasks"], default "1";
    MAP_SEPARATOR: String = ["stream.map.output.field.separator"], default "\t";
    KEY_FIELDS: NonZeroU32 = ["stream.num.map.output.key.fields"], default "1";
    KEY_SEPARATOR: String =
        ["mapreduce.map.output.key.field.separator", "map.output.key.field.separator"], default "\t";
    PARTITION_FIELDS: String = ["mapreduce.partition.keypartitioner.options", "mapred.text.key.partitioner.options"];
}

/// Each key under this is a variable for the programs.
pub const VARIABLES: &str = "streaming.env.";
/// Each key under this is a file's name, and its value the contents in hexadecimal.
pub const FILES: &str = "streaming.file.";

/// Hadoop's keys that change results and are not honoured, by their beginnings.
const UNSUPPORTED: [&str; 10] = [
    "mapreduce.job.output.key.comparator",
    "mapred.output.key.comparator",
    "mapreduce.output.textoutputformat.separator",
    "mapred.textoutputformat.separator",
    "num.key.fields.for.partition",
    "textinputformat.record.delimiter",
    "stream.reduce.",
    "stream.num.reduce.",
    "stream.map.input",
    "stream.non.zero.exit",
];

#[derive(Clone)]
pub struct Settings {
    pub inputs: u32,
    pub mapper: String,
    pub combiner: Option<String>,
    pub reducer: String,
    pub reducers: u32,
    pub map_fields: Fields,
    /// The beginning of a key that picks its reducer, if not all of it.
    partition_fields: Option<Fields>,
    pub variables: Vec<(String, String)>,
    pub files: Vec<(String, Vec<u8>)>,
}

pub fn input_id(index: u32) -> String {
    if index == 0 { "input".into() } else { format!("input-{}", index + 1) }
}

impl Settings {
    pub fn new(config: &Config) -> Result<Self> {
        if let Some((key, _)) = config.iter().find(|(key, _)| UNSUPPORTED.iter().any(|start| key.starts_with(start))) {
            return Err(Error::config(format!("the streaming job does not support {key}"))
                .remedy("do that in the mapper or the reducer; keys are sorted by their bytes"));
        }
        let fields =
            |separator: &grete_core::config::Setting<String>, in_key: NonZeroU32| match config.get(separator)? {
                text if text.is_empty() => {
                    Err(Error::config(format!("{} is empty", separator.key())).remedy("leave it out"))
                }
                text => Ok(Fields { separator: text.into(), in_key: in_key.get() as usize }),
            };
        let partition_fields = config.optional(&PARTITION_FIELDS)?.map(|options| {
            let last = options.trim().strip_prefix("-k1,").and_then(|last| last.parse().ok());
            let unknown = || Error::config(format!("{} is {options}", PARTITION_FIELDS.key())).remedy("write -k1,N");
            fields(&KEY_SEPARATOR, last.ok_or_else(unknown)?)
        });
        let under =
            |prefix: &'static str| config.iter().filter_map(move |(key, text)| Some((key.strip_prefix(prefix)?, text)));
        let file = |(name, hex): (&str, &str)| match hex::decode(hex) {
            Ok(contents) if !name.contains('/') && Plan::check_name(&name.replace(['.', ' ', '+'], "-")).is_ok() => {
                Ok((name.to_owned(), contents))
            }
            _ => Err(Error::config(format!("{FILES}{name} is not a plain file name with hexadecimal contents"))
                .remedy("pass the file with -files, as PATH#NAME if its own name is unusual")),
        };
        let reducer = config.get(&REDUCER)?;
        Ok(Self {
            inputs: config.get(&INPUTS)?.get(),
            mapper: config.get(&MAPPER)?,
            combiner: config.optional(&COMBINER)?,
            reducers: if reducer == "NONE" { 0 } else { config.get(&REDUCERS)? },
            reducer,
            map_fields: fields(&MAP_SEPARATOR, config.get(&KEY_FIELDS)?)?,
            partition_fields: partition_fields.transpose()?,
            variables: under(VARIABLES).map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            files: under(FILES).map(file).collect::<Result<_>>()?,
        })
    }

    pub fn partition_key<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        self.partition_fields.as_ref().map_or(key, |fields| fields.split(key).0)
    }
}
