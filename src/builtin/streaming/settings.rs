//! The streaming job's config, under Hadoop's keys where it has them.

use std::num::NonZeroU32;

use grete_core::config::Setting;
use grete_core::settings::{JOB_NAME, STREAM_NAME};
use grete_core::{Config, Error, Result, setting};

use super::key_fields::{KeyFields, hash_bytes};
use super::lines::Fields;
use super::shipped::Shipped;

setting! {
    pub MAPPER: String = ["streaming.mapper", "mapred.mapper.class"], default "cat";
    pub COMBINER: String = ["streaming.combiner", "mapred.combiner.class"];
    pub REDUCER: String = ["streaming.reducer", "mapred.reducer.class"], default "org.apache.hadoop.mapred.lib.IdentityReducer";
    pub INPUTS: NonZeroU32 = ["streaming.inputs"], default "1";
    pub REDUCERS: u32 = ["mapreduce.job.reduces", "mapred.reduce.tasks"], default "1";
    pub INPUT_FORMAT: String = ["mapred.input.format.class"], default "TextInputFormat";
    pub OUTPUT_FORMAT: String = ["mapred.output.format.class"], default "TextOutputFormat";
    pub PARTITIONER: String = ["mapred.partitioner.class"], default "HashPartitioner";
    COMPARATOR: String = ["mapreduce.job.output.key.comparator.class", "mapred.output.key.comparator.class"];
    ORDER: String = ["mapreduce.partition.keycomparator.options", "mapred.text.key.comparator.options"], default "";
    PARTITION_FIELDS: String = ["mapreduce.partition.keypartitioner.options", "mapred.text.key.partitioner.options"];
    PARTITION_FIELD_COUNT: NonZeroU32 = ["num.key.fields.for.partition"];
    KEY_SEPARATOR: String =
        ["mapreduce.map.output.key.field.separator", "map.output.key.field.separator"], default "\t";
    LINE_SEPARATOR: String =
        ["mapreduce.input.keyvaluelinerecordreader.key.value.separator", "key.value.separator.in.input.line"], default "\t";
    IGNORES_KEY: bool = ["stream.map.input.ignoreKey"];
    MAP_INPUT_SEPARATOR: String = ["stream.map.input.field.separator"], default "\t";
    MAP_SEPARATOR: String = ["stream.map.output.field.separator"], default "\t";
    MAP_KEY_FIELDS: NonZeroU32 = ["stream.num.map.output.key.fields"], default "1";
    REDUCE_INPUT_SEPARATOR: String = ["stream.reduce.input.field.separator"], default "\t";
    REDUCE_SEPARATOR: String = ["stream.reduce.output.field.separator"], default "\t";
    REDUCE_KEY_FIELDS: NonZeroU32 = ["stream.num.reduce.output.key.fields"], default "1";
    OUTPUT_SEPARATOR: String =
        ["mapreduce.output.textoutputformat.separator", "mapred.textoutputformat.separator"], default "\t";
    EXIT_MATTERS: bool = ["stream.non.zero.exit.is.failure"], default "true";
    REPORTER_PREFIX: String = ["stream.stderr.reporter.prefix"], default "reporter:";
    MAP_VARIABLES: Vec<String> = ["mapreduce.map.env", "mapred.map.child.env", "mapred.child.env"], default "";
    REDUCE_VARIABLES: Vec<String> = ["mapreduce.reduce.env", "mapred.reduce.child.env", "mapred.child.env"], default "";
    pub COMPRESS: bool = ["mapreduce.output.fileoutputformat.compress", "mapred.output.compress"], default "false";
    pub CODEC: String =
        ["mapreduce.output.fileoutputformat.compress.codec", "mapred.output.compression.codec"], default "DefaultCodec";
}

/// Each key under this is a variable for the programs.
pub const VARIABLES: &str = "streaming.env.";

/// Hadoop's keys that start so may change a job's output. Those that are not settings above are refused.
const WEIGHTY: [&str; 16] = [
    "stream.",
    "textinputformat.",
    "mapreduce.input.",
    "mapreduce.output.",
    "mapreduce.fieldsel.",
    "mapreduce.aggregate.",
    "mapreduce.partition.",
    "mapreduce.job.cache.",
    "mapreduce.job.output.",
    "mapreduce.job.combiner.",
    "mapreduce.map.env.",
    "mapreduce.reduce.env.",
    "mapred.input.",
    "mapred.output.",
    "mapred.cache.",
    "mapred.linerecordreader.",
];
/// Except for these, which tune Hadoop or ask for what Grete does anyway.
const HARMLESS: [&str; 9] = [
    "stream.joindelay.",
    "stream.jobconf.truncate.",
    "stream.tmpdir",
    "mapreduce.input.fileinputformat.split.",
    "mapreduce.input.fileinputformat.input.dir.recursive",
    "mapreduce.input.fileinputformat.list-status.",
    "mapreduce.output.fileoutputformat.compress.type",
    "mapred.input.dir.recursive",
    "mapred.output.compression.type",
];

/// A mapper, a combiner or a reducer.
#[derive(Clone)]
pub enum Program {
    Command(Command),
    Identity,
    Aggregate,
}

#[derive(Clone)]
pub struct Command {
    pub line: String,
    /// How messages name it.
    pub title: String,
    pub is_secret: bool,
    /// What stands between a key and its value in its input, if it gets keys.
    pub input_separator: Option<Vec<u8>>,
    pub output: Fields,
}

enum Partitioner {
    WholeKey,
    Fields(KeyFields),
    /// The keys are offsets, and so numbers to Hadoop.
    Offset,
}

pub struct Settings {
    pub inputs: u32,
    /// How a line of the input is cut into key and value. Otherwise its key is its offset.
    pub line_fields: Option<Fields>,
    pub mapper: Program,
    pub combiner: Option<Program>,
    pub reducer: Program,
    pub reducers: u32,
    /// How keys are sorted, if not by their bytes.
    pub order: Option<KeyFields>,
    partitioner: Partitioner,
    pub output_separator: Vec<u8>,
    pub exit_matters: bool,
    pub reporter_prefix: String,
    pub map_variables: Vec<(String, String)>,
    pub reduce_variables: Vec<(String, String)>,
    pub shipped: Shipped,
}

pub fn input_id(index: u32) -> String {
    if index == 0 { "input".into() } else { format!("input-{}", index + 1) }
}

/// A class's name without its package.
pub fn short_name(class: &str) -> &str {
    class.trim().rsplit(['.', '$']).next().unwrap_or_default()
}

/// Which of some classes of Hadoop's a setting names.
fn class_among(config: &Config, setting: &Setting<String>, known: &[&'static str]) -> Result<&'static str> {
    let class = config.get(setting)?;
    let is_hadoops = !class.contains('.') || class.trim().starts_with("org.apache.hadoop.");
    known.iter().copied().find(|name| is_hadoops && *name == short_name(&class)).ok_or_else(|| {
        Error::config(format!("the streaming job runs no Java, and so not {class} in {}", setting.key()))
            .remedy(format!("use {}, and do the rest in the mapper or the reducer", known.join(" or ")))
    })
}

fn refuse_unhonoured(config: &Config) -> Result<()> {
    let starts = |key: &str, starts: &[&str]| starts.iter().any(|start| key.starts_with(start));
    let is_weighty = |key: &str| starts(key, &WEIGHTY) || key.starts_with("mapred") && key.ends_with(".class");
    let is_text = |key: &str, value: &str| key.starts_with("stream.") && key.ends_with("put") && value == "text";
    let is_unhonoured = |(key, value): &(&str, &str)| {
        is_weighty(key) && !starts(key, &HARMLESS) && !is_text(key, value) && !grete_core::config::is_known(key)
    };
    if let Some((key, _)) = config.iter().find(is_unhonoured) {
        return Err(Error::config(format!("the streaming job does not support {key}, which would change its output"))
            .remedy("leave it out, and do that in the mapper or the reducer"));
    }
    let compression = grete_files::COMPRESSION.of("output");
    if config.get(&COMPRESS)? && config.optional(&compression)?.is_none() {
        return Err(Error::config(format!("{} is honoured only after -D", COMPRESS.key()))
            .remedy(format!("pass it so, or set {}", compression.key())));
    }
    class_among(config, &OUTPUT_FORMAT, &["TextOutputFormat"]).map(drop)
}

fn separator(config: &Config, setting: &Setting<String>) -> Result<Vec<u8>> {
    match config.get(setting)? {
        text if text.is_empty() => Err(Error::config(format!("{} is empty", setting.key())).remedy("leave it out")),
        text => Ok(text.into()),
    }
}

fn fields(config: &Config, between: &Setting<String>, in_key: &Setting<NonZeroU32>) -> Result<Fields> {
    Ok(Fields { separator: separator(config, between)?, in_key: config.get(in_key)?.get() as usize })
}

fn key_fields(config: &Config, options: &str) -> Result<KeyFields> {
    KeyFields::parse(options, separator(config, &KEY_SEPARATOR)?).ok_or_else(|| {
        Error::config(format!("{options:?} names no fields of a key")).remedy("write it like -k1,1 -k2.3,2.5nr")
    })
}

fn program(
    config: &Config,
    setting: &Setting<String>,
    input_separator: Option<Vec<u8>>,
    output: Fields,
) -> Result<Program> {
    let line = config.get(setting)?;
    let key = setting.key();
    let is_class = config.text(&key).is_none() && setting.keys().any(|key| config.text(&key).is_some())
        || line.starts_with("org.apache.hadoop.");
    if line.trim().is_empty() {
        return Err(Error::config(format!("{key} is empty")).remedy("give it a command, or leave it out"));
    } else if line.eq_ignore_ascii_case("aggregate") && key == REDUCER.key() {
        return Ok(Program::Aggregate);
    } else if is_class {
        return Ok(
            match class_among(config, setting, &["IdentityMapper", "IdentityReducer", "ValueAggregatorReducer"])? {
                "ValueAggregatorReducer" => Program::Aggregate,
                _ => Program::Identity,
            },
        );
    }
    let role = short_name(&key);
    let is_secret = config.is_secret(&key);
    let title = if is_secret { format!("the {role}") } else { format!("the {role} `{line}`") };
    Ok(Program::Command(Command { line, title, is_secret, input_separator, output }))
}

/// What describes the job to its programs, and then what the user has set.
fn variables(config: &Config, own: &Setting<Vec<String>>, reducers: u32) -> Result<Vec<(String, String)>> {
    let inputs =
        (0..config.get(&INPUTS)?.get()).filter_map(|index| config.text(&STREAM_NAME.of(&input_id(index)).key()));
    let facts = [
        (["mapreduce_job_name", "mapred_job_name"], config.optional(&JOB_NAME)?),
        (["mapreduce_job_reduces", "mapred_reduce_tasks"], Some(reducers.to_string())),
        (["mapreduce_job_user_name", "user_name"], std::env::var("USER").ok()),
        (["mapreduce_input_fileinputformat_inputdir", "mapred_input_dir"], Some(Vec::from_iter(inputs).join(","))),
        (
            ["mapreduce_output_fileoutputformat_outputdir", "mapred_output_dir"],
            config.optional(&STREAM_NAME.of("output"))?,
        ),
    ];
    let facts = facts
        .into_iter()
        .filter_map(|(names, value)| value.map(|value| names.map(|name| (name.into(), value.clone()))));
    let listed = config.get(own)?;
    let given = listed.iter().filter_map(|pair| pair.split_once('=')).chain(config.under(VARIABLES));
    Ok(facts.flatten().chain(given.map(|(name, value)| (name.to_owned(), value.to_owned()))).collect())
}

impl Settings {
    pub fn new(config: &Config) -> Result<Self> {
        refuse_unhonoured(config)?;
        let has_keys =
            class_among(config, &INPUT_FORMAT, &["TextInputFormat", "KeyValueTextInputFormat"])? != "TextInputFormat";
        let line_fields = Fields { separator: separator(config, &LINE_SEPARATOR)?[..1].into(), in_key: 1 };
        let gets_keys = !config.optional(&IGNORES_KEY)?.unwrap_or(!has_keys);
        let map_input = Some(config.get(&MAP_INPUT_SEPARATOR)?.into()).filter(|_| gets_keys);
        let map_output = fields(config, &MAP_SEPARATOR, &MAP_KEY_FIELDS)?;
        let reduce_input: Vec<u8> = config.get(&REDUCE_INPUT_SEPARATOR)?.into();
        let reduce_output = fields(config, &REDUCE_SEPARATOR, &REDUCE_KEY_FIELDS)?;
        // A combiner's keys may hold the separators that the mapper's do.
        let combine_output = if map_output.separator == reduce_output.separator { &map_output } else { &reduce_output };
        let combiner = (config.optional(&COMBINER)?)
            .map(|_| program(config, &COMBINER, Some(reduce_input.clone()), combine_output.clone()));
        let mapper = program(config, &MAPPER, map_input, map_output.clone())?;
        let has_offsets = matches!(mapper, Program::Identity) && !has_keys;
        let reducers = if config.get(&REDUCER)? == "NONE" { 0 } else { config.get(&REDUCERS)? };

        let order = match config.optional(&COMPARATOR)? {
            Some(_) => {
                class_among(config, &COMPARATOR, &["KeyFieldBasedComparator"]).and(config.get(&ORDER).map(Some))?
            }
            None => has_offsets.then(|| "-n".to_owned()),
        };
        let counted = config.optional(&PARTITION_FIELD_COUNT)?.map(|count| format!("-k1,{count}"));
        let partitioner = match class_among(config, &PARTITIONER, &["HashPartitioner", "KeyFieldBasedPartitioner"])? {
            "HashPartitioner" if has_offsets => Partitioner::Offset,
            "HashPartitioner" => Partitioner::WholeKey,
            _ => Partitioner::Fields(key_fields(
                config,
                &counted.or(config.optional(&PARTITION_FIELDS)?).unwrap_or_default(),
            )?),
        };
        Ok(Self {
            inputs: config.get(&INPUTS)?.get(),
            line_fields: has_keys.then_some(line_fields),
            mapper,
            combiner: combiner.transpose()?,
            reducer: program(config, &REDUCER, Some(reduce_input), reduce_output)?,
            reducers,
            order: order.map(|options| key_fields(config, &options)).transpose()?,
            partitioner,
            output_separator: config.get(&OUTPUT_SEPARATOR)?.into(),
            exit_matters: config.get(&EXIT_MATTERS)?,
            reporter_prefix: config.get(&REPORTER_PREFIX)?,
            map_variables: variables(config, &MAP_VARIABLES, reducers)?,
            reduce_variables: variables(config, &REDUCE_VARIABLES, reducers)?,
            shipped: Shipped::new(config)?,
        })
    }

    /// The reducer that Hadoop would choose.
    pub fn reducer_of(&self, key: &[u8]) -> u32 {
        let hash = match &self.partitioner {
            Partitioner::WholeKey => hash_bytes(1, key),
            Partitioner::Fields(fields) => fields.hash(key),
            Partitioner::Offset => String::from_utf8_lossy(key).parse::<u64>().unwrap_or(0) as i32,
        };
        (hash & i32::MAX).cast_unsigned() % self.reducers
    }
}
