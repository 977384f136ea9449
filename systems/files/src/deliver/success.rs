//! When the folders that columns or keys name get their success markers.

use std::time::Duration;

use grete_core::config::Value;
use grete_core::{Error, Result, choices, now_ms, setting};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use crate::write::SUCCESS;
use crate::{StreamSettings, hive};

const USUAL_FORMATS: [&str; 2] = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d"];

setting! {
    /// What gives each innermost folder of an output its marker.
    TRIGGER: Trigger = ["streams.*.success.by"];
    /// How long after a folder's time that is.
    DELAY: Duration = ["streams.*.success.delay.ms"];
    /// The marker's name, if not `_SUCCESS`.
    FILE: FileName = ["streams.*.success.file"];
    /// A folder's time, with `$COLUMN` for each of its values. By default it is the first value.
    TIME: String = ["streams.*.success.time"];
    /// How that time is written, as for `strptime`.
    FORMAT: String = ["streams.*.success.time.format"];
    /// Its zone, if not UTC.
    ZONE: Zone = ["streams.*.success.time.zone"];
}

choices! {
    /// What gives a folder its marker. The end of the input always does.
    pub enum Trigger {
        /// Nothing else.
        End = "end",
        /// Event time, when it passes the time in the folder's name.
        EventTime = "event-time",
        /// The clock, counted from the folder's first record.
        Clock = "clock",
    }
}

struct FileName(String);

impl Value for FileName {
    fn parse(text: &str) -> Result<Self, String> {
        let name = text.trim();
        let is_plain = !matches!(name, "" | "." | "..") && !name.contains(['/', ':']);
        is_plain.then(|| Self(name.into())).ok_or_else(|| "a file's name, without a folder".into())
    }
}

struct Zone(TimeZone);

impl Value for Zone {
    fn parse(text: &str) -> Result<Self, String> {
        let zone = DateTimeParser::new().parse_time_zone(text.trim());
        zone.map(Self).map_err(|_| "a time zone, like Europe/Berlin or +08:00".into())
    }
}

pub struct Success {
    pub trigger: Trigger,
    pub file: String,
    delay_ms: i64,
    time: Option<String>,
    format: Option<String>,
    zone: TimeZone,
}

impl Success {
    pub fn of(settings: &StreamSettings, stream: &str) -> Result<Option<Self>> {
        let Some(trigger) = settings.of(stream, &TRIGGER)? else { return Ok(None) };
        Ok(Some(Self {
            trigger,
            file: settings.of(stream, &FILE)?.map_or(SUCCESS.into(), |name| name.0),
            delay_ms: settings.of(stream, &DELAY)?.unwrap_or_default().as_millis().try_into().unwrap_or(i64::MAX),
            time: settings.of(stream, &TIME)?,
            format: settings.of(stream, &FORMAT)?,
            zone: settings.of(stream, &ZONE)?.map_or(TimeZone::UTC, |zone| zone.0),
        }))
    }

    /// The time after which a folder that gets its first record now is to be marked, if that is before the end.
    pub fn due(&self, folder: &str) -> Option<i64> {
        let unmarked = |error: &Error| tracing::warn!("{folder} gets no {} for now: {}", self.file, error.message());
        let time = match self.trigger {
            Trigger::End => return None,
            Trigger::EventTime => self.time_of(folder).inspect_err(unmarked).ok()?,
            Trigger::Clock => now_ms(),
        };
        Some(time.saturating_add(self.delay_ms))
    }

    fn time_of(&self, folder: &str) -> Result<i64> {
        let mut values = Vec::from_iter(folder.split('/').filter_map(hive::column_and_value));
        let text = match &self.time {
            None => values.first().map_or(folder, |(_, value)| value).to_owned(),
            Some(pattern) => {
                // `$h` must not take the start of `$hm`.
                values.sort_by_key(|(column, _)| std::cmp::Reverse(column.len()));
                values.iter().fold(pattern.clone(), |text, (column, value)| text.replace(&format!("${column}"), value))
            }
        };
        let formats = self.format.as_deref().map_or(USUAL_FORMATS.to_vec(), |format| vec![format]);
        let time = formats.iter().find_map(|format| BrokenDownTime::parse(format, &text).ok()?.to_datetime().ok());
        let time =
            time.ok_or_else(|| Error::permanent(format!("{text:?} is no time like {}", formats.join(" or "))))?;
        Ok(self.zone.to_timestamp(time)?.as_millisecond())
    }
}

#[cfg(test)]
mod tests {
    use grete_core::Config;

    use super::*;

    #[test]
    fn a_folders_time_is_put_together_from_its_values() {
        let due = |folder: &str, settings: &[(&str, &str)]| {
            let settings = settings.iter().chain(&[("by", "event-time")]);
            let config = Config::from_iter(settings.map(|(key, value)| (format!("streams.out.success.{key}"), *value)));
            let due = Success::of(&StreamSettings::new(&config), "out").unwrap().unwrap().due(folder);
            due.map(|due| jiff::Timestamp::from_millisecond(due).unwrap().to_string()).unwrap_or_default()
        };
        assert_eq!(due("dt=2024-1-2/shop=7", &[]), "2024-01-02T00:00:00Z");
        let by_minute = [("time", "$dt $hm:00"), ("delay.ms", "60000")];
        assert_eq!(due("h=x/dt=2024-01-02/hm=12%3A30", &by_minute), "2024-01-02T12:31:00Z");
        let by_hour = [("time", "$dt$h"), ("time.format", "%Y%m%d%H"), ("time.zone", "+08:00")];
        assert_eq!(due("dt=20240102/h=09", &by_hour), "2024-01-02T01:00:00Z");
        assert_eq!(due("dt=__DEFAULT_PARTITION__", &[]), "");
    }
}
