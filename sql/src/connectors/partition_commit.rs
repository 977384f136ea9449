//! The options that give the folders of a `filesystem` table their success markers.

use jiff::fmt::temporal::DateTimePrinter;

use super::{Binding, Request};
use crate::data::calendar;
use crate::options::Options;
use crate::problem::{At, Checked};

const POLICY: &str = "sink.partition-commit.policy.kind";
const TRIGGER: &str = "sink.partition-commit.trigger";
const DELAY: &str = "sink.partition-commit.delay";
const FILE: &str = "sink.partition-commit.success-file.name";
const ZONE: &str = "sink.partition-commit.watermark-time-zone";
const EXTRACTOR: &str = "partition.time-extractor.kind";
const PATTERN: &str = "partition.time-extractor.timestamp-pattern";
const FORMATTER: &str = "partition.time-extractor.timestamp-formatter";

pub struct PartitionCommit {
    /// Where the script asks for event time, if it does not go by the clock.
    pub event_time_at: Option<usize>,
    delay_ms: i64,
}

impl PartitionCommit {
    /// Reads the options, and adds the settings that do not depend on the query.
    pub fn of(request: &Request, binding: &mut Binding) -> Checked<Option<Self>> {
        let options = request.options;
        options.choice(POLICY, &["success-file"])?;
        options.choice(EXTRACTOR, &["default"])?;
        let trigger = options.choice(TRIGGER, &["process-time", "partition-time"])?;
        let delay_ms = options.duration(DELAY)?.unwrap_or_default().as_millis().try_into().unwrap_or(i64::MAX);
        let settings = [
            ("success.file", options.text(FILE).map(String::from)),
            ("success.time", pattern(request)?),
            ("success.time.format", options.text(FORMATTER).map(|it| as_strptime(it, options)).transpose()?),
            ("success.time.zone", zone(options)?),
        ];
        if request.is_read {
            return Ok(None);
        } else if options.text(POLICY).is_none() || request.partitioned_by.is_empty() {
            options.tolerate(&[POLICY, TRIGGER, DELAY, FILE, ZONE, EXTRACTOR, PATTERN, FORMATTER]);
            return Ok(None);
        }
        binding.stream.extend(settings.into_iter().filter_map(|(key, value)| Some((key, value?))));
        Ok(Some(Self { event_time_at: (trigger == "partition-time").then(|| options.place(TRIGGER)), delay_ms }))
    }

    /// The settings for input that ends, which may come in any order.
    pub fn at_end(&self) -> Vec<(&'static str, String)> {
        vec![("success.by", "end".into())]
    }

    /// Those for input that goes on, and whose rows may be so many milliseconds out of order.
    pub fn while_running(&self, disorder_ms: i64) -> Vec<(&'static str, String)> {
        let trigger = if self.event_time_at.is_some() { "event-time" } else { "clock" };
        let delay_ms = self.delay_ms.saturating_add(self.event_time_at.map_or(0, |_| disorder_ms));
        vec![("success.by", trigger.into()), ("success.delay.ms", delay_ms.to_string())]
    }
}

fn pattern(request: &Request) -> Checked<Option<String>> {
    let Some(pattern) = request.options.text(PATTERN) else { return Ok(None) };
    let is_column = |text: &str| request.partitioned_by.iter().any(|at| text.starts_with(&request.columns[*at].0));
    if !request.partitioned_by.is_empty() && !pattern.split('$').skip(1).all(is_column) {
        let columns = request.names(request.partitioned_by);
        return Err(request.options.wrong(PATTERN, format!("text in which each $ stands before one of {columns}")));
    }
    Ok(Some(pattern.into()))
}

fn zone(options: &Options) -> Checked<Option<String>> {
    let Some(name) = options.text(ZONE) else { return Ok(None) };
    let zone = calendar::zone(name).at(options.place(ZONE))?;
    DateTimePrinter::new().time_zone_to_string(&zone).map(Some).map_err(|_| options.wrong(ZONE, "a time zone"))
}

/// Translates a pattern of Java's.
fn as_strptime(pattern: &str, options: &Options) -> Checked<String> {
    let mut format = String::new();
    let mut is_quoted = false;
    for run in Vec::from_iter(pattern.chars()).chunk_by(|a, b| a == b && a.is_ascii_alphabetic()) {
        match (run[0], run.len()) {
            ('\'', _) => is_quoted = !is_quoted,
            ('%', _) => format += "%%",
            (letter, _) if is_quoted || !letter.is_ascii_alphabetic() => format.extend(run),
            ('y' | 'u', 4) => format += "%Y",
            ('y' | 'u', 2) => format += "%y",
            ('M', 1 | 2) => format += "%m",
            ('d', 1 | 2) => format += "%d",
            ('H', 1 | 2) => format += "%H",
            ('m', 1 | 2) => format += "%M",
            ('s', 1 | 2) => format += "%S",
            ('S', _) => format += "%f",
            _ => return Err(options.wrong(FORMATTER, "a pattern of yyyy, MM, dd, HH, mm, ss and SSS")),
        }
    }
    Ok(format)
}
