//! Turns Hadoop Streaming's options, with one dash or two, into Grete's.

use std::ffi::OsString;
use std::io::Read;

use grete_core::settings::JOB_EDITION;
use grete_core::{Error, ErrorKind, Result, ResultExt, now_ms};

use super::settings::{COMBINER, FILES, INPUTS, MAPPER, REDUCER, REDUCERS, VARIABLES, input_id};

/// Files travel in the config, which the ResourceManager keeps.
const MOST_FILE_BYTES: usize = 256 << 10;

pub const HELP: &str =
    "The streaming job also takes Hadoop Streaming's options, with one dash or two: mapper, combiner, reducer,
numReduceTasks, files, file, cmdenv, partitioner and D.
  grete run streaming -files map.py -mapper 'python3 map.py' -reducer 'uniq -c' -input logs -output counts";

/// Leaves any other job's command line as it is.
pub fn translate(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let [_, command, job, ..] = &arguments[..] else { return Ok(arguments) };
    if job != "streaming" || !["run", "submit", "plan"].iter().any(|known| command == known) {
        return Ok(arguments);
    }
    let mut rest = arguments.into_iter();
    let mut translation = Translation { arguments: rest.by_ref().take(3).collect(), inputs: 0, file_bytes: 0 };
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
        }
    }
    if translation.inputs > 1 {
        translation.set(&INPUTS.key(), &translation.inputs.to_string());
    }
    Ok(translation.arguments)
}

struct Translation {
    arguments: Vec<OsString>,
    inputs: u32,
    file_bytes: usize,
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
            "cmdenv" => self.arguments.push(format!("--config={VARIABLES}{}", value()?).into()),
            "files" | "file" => value()?.split(',').try_for_each(|file| self.ship(file))?,
            "output" => self.arguments.push(format!("--output={}", value()?).into()),
            "input" => {
                let url = value()?;
                let url = url.strip_prefix("input=").unwrap_or(&url);
                self.arguments.push(format!("--input={}={url}", input_id(self.inputs)).into());
                self.inputs += 1;
            }
            "D" | "jobconf" => {
                let setting = value()?;
                let (key, value) = setting.split_once('=').unwrap_or((&setting, ""));
                self.set(key, value);
                self.set(
                    &(VARIABLES.to_owned() + &key.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")),
                    value,
                );
            }
            // Its options say all that there is to say.
            "partitioner" if value()?.ends_with(".KeyFieldBasedPartitioner") => {}
            "partitioner" | "inputformat" | "outputformat" | "inputreader" | "io" | "libjars" | "archives" => {
                return Err(Error::config(format!("the streaming job does not support -{name}"))
                    .remedy("it reads and writes lines of text, and runs no Java classes"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// `file` is a path, with `#NAME` after it if the programs are to see it under another name.
    fn ship(&mut self, file: &str) -> Result<()> {
        let file = file.strip_prefix("file://").unwrap_or(file);
        let (path, name) = file.split_once('#').unwrap_or((file, file.rsplit('/').next().unwrap_or(file)));
        let mut contents = Vec::new();
        (std::fs::File::open(path).and_then(|file| file.take(MOST_FILE_BYTES as u64 + 1).read_to_end(&mut contents)))
            .context(|| format!("cannot read {path}"))
            .map_err(|error| error.with_kind(ErrorKind::Config).remedy("give -files the paths of local files"))?;
        self.file_bytes += contents.len();
        if self.file_bytes > MOST_FILE_BYTES {
            return Err(Error::config(format!("with {path}, the files are over {MOST_FILE_BYTES} bytes"))
                .remedy("give the program a large file's own path; on YARN, have yarn.resources.NAME.path fetch it"));
        }
        self.set(&format!("{FILES}{name}"), &hex::encode(contents));
        Ok(())
    }
}
