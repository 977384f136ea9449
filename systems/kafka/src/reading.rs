//! Reads a Kafka system's settings.

use std::num::NonZeroU32;

use grete_core::config::{Setting, Value};
use grete_core::{Config, Result};

/// Reads one system's settings, and keeps track of those that nobody asked for.
pub struct Reading<'a> {
    system: &'a str,
    pub config: &'a Config,
    pub unread: Vec<String>,
}

impl<'a> Reading<'a> {
    pub fn new(system: &'a str, config: &'a Config) -> Self {
        let prefixes = ["producer", "consumer"].map(|client| format!("systems.{system}.{client}."));
        let keys =
            config.iter().map(|(key, _)| key).filter(|key| prefixes.iter().any(|prefix| key.starts_with(prefix)));
        Self { system, config, unread: keys.map(str::to_owned).collect() }
    }

    pub fn get<T: Value>(&mut self, setting: &Setting<T>) -> Result<T> {
        self.config.get(&self.mark(setting))
    }

    pub fn optional<T: Value>(&mut self, setting: &Setting<T>) -> Result<Option<T>> {
        self.config.optional(&self.mark(setting))
    }

    pub fn key<T>(&self, setting: &Setting<T>) -> String {
        setting.of(self.system).key()
    }

    pub fn bytes(&mut self, setting: &Setting<NonZeroU32>) -> Result<i32> {
        Ok(self.get(setting)?.get().min(128 << 20) as i32)
    }

    /// Producer and consumer share their connections, so of two values for one setting the second is ignored.
    fn mark<T>(&mut self, setting: &Setting<T>) -> Setting<T> {
        let setting = setting.of(self.system);
        let used = setting.keys().find_map(|key| self.config.text(&key));
        self.unread.retain(|key| self.config.text(key) != used || setting.keys().all(|own| own != *key));
        setting
    }
}
