//! Turns Hadoop Streaming's options, with one dash or two, into Grete's.

use std::ffi::OsString;
use std::path::Path;

use grete_client::{RESOURCE_KIND, RESOURCE_PATH, ResourceKind};
use grete_core::settings::JOB_EDITION;
use grete_core::{Config, Error, ErrorKind, Result, ResultExt, now_ms};
use grete_files::{COMPRESSION, Compression};

use super::settings::{
    CODEC, COMBINER, COMPRESS, INPUT_FORMAT, INPUTS, MAPPER, OUTPUT_FORMAT, PARTITIONER, REDUCER, REDUCERS, VARIABLES,
    input_id, short_name,
};
use super::shipped::FILES;

pub const HELP: &str =
    "The streaming job also takes Hadoop Streaming's options, with one dash or two: mapper, combiner, reducer,
numReduceTasks, files, archives, cmdenv, partitioner, D and the others.
  grete run streaming -files map.py -mapper 'python3 map.py' -reducer 'uniq -c' -input logs -output counts";

/// Options that take all the words up to the next option.
const LISTS: [&str; 4] = ["input", "file", "cacheFile", "cacheArchive"];

/// Leaves any other job's command line as it is.
pub fn translate(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let [_, command, job, ..] = &arguments[..] else { return Ok(arguments) };
    if job != "streaming" || !["run", "submit", "plan"].iter().any(|known| command == known) {
        return Ok(arguments);
    }
    let is_for_yarn = |word: &str| word.starts_with("--package") || word.ends_with("mapreduce.framework.name=yarn");
    let on_cluster = command == "submit" && arguments.iter().filter_map(|word| word.to_str()).any(is_for_yarn);
    let mut rest = arguments.into_iter().peekable();
    let mut translation =
        Translation { arguments: rest.by_ref().take(3).collect(), on_cluster, ..Translation::default() };
    // The programs may have changed since an interrupted run, in ways that cannot be seen from here.
    translation.set(&JOB_EDITION.key(), &now_ms().to_string());
    while let Some(argument) = rest.next() {
        let option = argument.to_str().and_then(|text| text.strip_prefix("--").or(text.strip_prefix('-')));
        let (name, attached) = match option.unwrap_or_default() {
            define if define.len() > 1 && define.starts_with('D') => ("D", Some(&define[1..])),
            option => option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value))),
        };
        let value = || {
            let value = attached.map(str::to_owned).or_else(|| rest.next()?.into_string().ok());
            value.ok_or_else(|| Error::config(format!("-{name} needs a value in UTF-8")).remedy("put one after it"))
        };
        if !translation.take(name, value)? {
            translation.arguments.push(argument);
            continue;
        }
        let is_listed =
            |word: &OsString| LISTS.contains(&name) && word.to_str().is_some_and(|word| !word.starts_with('-'));
        while let Some(word) = rest.next_if(is_listed) {
            translation.take(name, || Ok(word.to_string_lossy().into_owned()))?;
        }
    }
    translation.finish()
}

#[derive(Default)]
struct Translation {
    arguments: Vec<OsString>,
    /// Whether a plain path is one on the default file system.
    on_cluster: bool,
    inputs: u32,
    files: u32,
    defined: Config,
}

impl Translation {
    fn set(&mut self, key: &str, value: &str) {
        self.arguments.push(format!("--config={key}={value}").into());
    }

    /// Says whether the option is one of Hadoop's.
    fn take(&mut self, name: &str, value: impl FnOnce() -> Result<String>) -> Result<bool> {
        match name {
            "mapper" => self.set(&MAPPER.key(), &value()?),
            "combiner" => self.set(&COMBINER.key(), &value()?),
            "reducer" => self.set(&REDUCER.key(), &value()?),
            "numReduceTasks" | "reducers" => self.set(&REDUCERS.key(), &value()?),
            "partitioner" => self.set(&PARTITIONER.key(), &value()?),
            "inputformat" => self.set(&INPUT_FORMAT.key(), &value()?),
            "outputformat" => self.set(&OUTPUT_FORMAT.key(), &value()?),
            "cmdenv" => self.arguments.push(format!("--config={VARIABLES}{}", value()?).into()),
            "files" | "file" | "cacheFile" => self.ship(&value()?, ResourceKind::File)?,
            "archives" | "cacheArchive" => self.ship(&value()?, ResourceKind::Archive)?,
            "output" => {
                let url = value()?;
                let (id, url) = url
                    .split_once('=')
                    .filter(|(id, _)| ["output", "dead-letters"].contains(id))
                    .unwrap_or(("output", &url));
                self.arguments.push(format!("--output={id}={}", self.url(url)).into());
            }
            "input" => {
                let list = value()?;
                for url in inputs_in(list.strip_prefix("input=").unwrap_or(&list)) {
                    self.arguments.push(format!("--input={}={}", input_id(self.inputs), self.url(url)).into());
                    self.inputs += 1;
                }
            }
            "D" | "jobconf" => {
                let setting = value()?;
                let (key, value) = setting.split_once('=').unwrap_or((&setting, ""));
                self.define(key, value)?;
            }
            // No empty part is ever written, no Java is run, and a failing program's stderr is shown anyway.
            "verbose" | "lazyOutput" | "background" => {}
            "libjars" | "mapdebug" | "reducedebug" => drop(value()?),
            "io" if value()? == "text" => {}
            "io" | "inputreader" | "conf" | "fs" | "jt" => {
                return Err(Error::config(format!("the streaming job does not support -{name}"))
                    .remedy("it reads and writes lines of text, and finds the cluster through HADOOP_CONF_DIR"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn define(&mut self, key: &str, value: &str) -> Result<()> {
        self.set(&(VARIABLES.to_owned() + &key.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")), value);
        self.defined.insert(key, value);
        match key {
            "mapreduce.job.cache.files" | "mapred.cache.files" => self.ship(value, ResourceKind::File)?,
            "mapreduce.job.cache.archives" | "mapred.cache.archives" => self.ship(value, ResourceKind::Archive)?,
            "mapreduce.job.queuename" | "mapred.job.queue.name" => self.set("yarn.queue", value),
            _ => self.set(key, value),
        }
        Ok(())
    }

    fn url(&self, path: &str) -> String {
        let has_scheme = path.split('/').next().is_some_and(|first| first.contains(':'));
        if self.on_cluster && !has_scheme { format!("hdfs:{path}") } else { path.to_owned() }
    }

    /// Each of the list is a path or a URL, with `#NAME` after it if the programs are to see it under another name.
    fn ship(&mut self, list: &str, kind: ResourceKind) -> Result<()> {
        for file in list.split(',').filter(|file| !file.is_empty()) {
            let (origin, name) = file.split_once('#').map_or((file, None), |(origin, name)| (origin, Some(name)));
            let name = name.unwrap_or_else(|| origin.trim_end_matches('/').rsplit('/').next().unwrap_or_default());
            let origin = match origin.starts_with("hdfs:") || origin.starts_with("viewfs:") {
                true => origin.to_owned(),
                false => {
                    let path = grete_client::local_path(origin);
                    let found = path
                        .metadata()
                        .and_then(|_| std::path::absolute(&path))
                        .context(|| format!("cannot read {origin}"));
                    let remedy = "ship local files and folders, or those on HDFS";
                    found.map_err(|error| error.with_kind(ErrorKind::Config).remedy(remedy))?.display().to_string()
                }
            };
            self.files += 1;
            let id = format!("shipped-{}", self.files);
            self.set(&format!("{FILES}{name}"), &id);
            self.set(&RESOURCE_PATH.of(&id).key(), &origin);
            self.set(&RESOURCE_KIND.of(&id).key(), &kind.to_string());
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<OsString>> {
        if self.inputs > 1 {
            self.set(&INPUTS.key(), &self.inputs.to_string());
        }
        if self.defined.get(&COMPRESS)? {
            let compression = match short_name(&self.defined.get(&CODEC)?) {
                "DefaultCodec" | "DeflateCodec" => Compression::Deflate,
                "GzipCodec" => Compression::Gzip,
                "BZip2Codec" => Compression::Bzip2,
                "SnappyCodec" => Compression::Snappy,
                "Lz4Codec" => Compression::Lz4,
                "ZStandardCodec" => Compression::Zstd,
                other => {
                    return Err(
                        Error::config(format!("there is no {other} here")).remedy("use one of Hadoop's own codecs")
                    );
                }
            };
            self.set(&COMPRESSION.of("output").key(), &compression.to_string());
        }
        Ok(self.arguments)
    }
}

/// Cuts a list at its commas, but not within a glob's braces, a list of brokers, or the name of a file.
fn inputs_in(list: &str) -> Vec<&str> {
    if list.starts_with("kafka:") || Path::new(list).exists() {
        return vec![list];
    }
    let mut depth = 0;
    let is_between = |letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth == 0
    };
    list.split(is_between).collect()
}
