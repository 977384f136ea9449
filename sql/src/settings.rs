//! What `SET` changes.

use std::time::Duration;

use grete_core::Config;
use grete_core::config::is_known;
use grete_core::settings::{JOB_NAME, READ_UNTIL, REPARTITION_PARTITIONS, ReadUntil};
use jiff::tz::TimeZone;

use crate::data::calendar;
use crate::options::duration;
use crate::problem::{At, Checked, problem, unsupported};
use crate::syntax::ast::Property;

/// Keys that start so tune Flink's runtime, and change no result.
const IDLE: [&str; 10] = [
    "execution.checkpointing.",
    "jobmanager.",
    "pipeline.object-reuse",
    "restart-strategy",
    "sql-client.",
    "state.",
    "table.dml-sync",
    "table.exec.mini-batch.",
    "table.optimizer.",
    "taskmanager.",
];

#[derive(Clone)]
pub struct Settings {
    pub zone: TimeZone,
    pub time_to_live: Option<Duration>,
    pub is_batch: bool,
    /// Whether a source of changes may repeat them.
    pub has_duplicate_changes: bool,
    /// What they mean for the job as a whole.
    pub config: Config,
    /// The keys that have no effect.
    pub idle: Vec<String>,
    given: Vec<Property>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            zone: TimeZone::UTC,
            time_to_live: None,
            is_batch: false,
            has_duplicate_changes: false,
            config: Config::default(),
            idle: Vec::new(),
            given: Vec::new(),
        }
    }
}

impl Settings {
    pub fn set(&mut self, property: Property) -> Checked<()> {
        let Property { key, value, at } = &property;
        let wrong = |wanted: &str| {
            problem(*at, format!("this value of '{key}' is not supported"), format!("set it to {wanted}"))
        };
        match &**key {
            "table.local-time-zone" => self.zone = calendar::zone(value).at(*at)?,
            "table.exec.state.ttl" => self.time_to_live = Some(duration(value).at(*at)?).filter(|life| !life.is_zero()),
            "table.exec.source.cdc-events-duplicate" => {
                self.has_duplicate_changes = value.to_lowercase().parse().map_err(|_| wrong("true or false"))?
            }
            "table.exec.source.idle-timeout" => match duration(value).at(*at)?.as_millis() {
                0 => _ = self.config.remove("task.watermark.idle.ms"),
                millis => self.config.insert("task.watermark.idle.ms", millis.to_string()),
            },
            "pipeline.name" => self.config.set(&JOB_NAME, crate::identifier(value)),
            "parallelism.default" => self.config.set(&REPARTITION_PARTITIONS, value),
            "execution.runtime-mode" if value.eq_ignore_ascii_case("batch") => {
                self.is_batch = true;
                self.config.set(&READ_UNTIL, ReadUntil::Bounded)
            }
            "execution.runtime-mode" if value.eq_ignore_ascii_case("streaming") => {
                self.is_batch = false;
                _ = self.config.remove(&READ_UNTIL.key())
            }
            "execution.runtime-mode" => return Err(wrong("streaming or batch")),
            _ if IDLE.iter().any(|start| key.starts_with(start)) => self.idle.push(key.clone()),
            _ if is_known(key) || key.starts_with("systems.") => self.config.insert(key, value),
            _ => {
                return Err(unsupported(
                    *at,
                    format!("the setting '{key}'"),
                    "remove it, or set one of Grete's own keys",
                ));
            }
        }
        self.config.check().at(*at)?;
        self.given.push(property);
        Ok(())
    }

    /// Takes back one key, or all.
    pub fn reset(&mut self, key: Option<&str>) -> Checked<()> {
        let given = std::mem::take(self).given;
        given
            .into_iter()
            .filter(|property| key.is_some_and(|key| property.key != key))
            .try_for_each(|property| self.set(property))
    }
}
