//! Tables whose rows a job asks for one key at a time. The config binds such a table as it does a stream.

use std::pin::Pin;
use std::rc::Rc;

use async_trait::async_trait;
use grete_core::settings::{STREAM_NAME, STREAM_SYSTEM, SYSTEM_FACTORY};
use grete_core::{Config, Error, Result, StreamName, inventory, setting};

use crate::provider::Provider;

setting! {
    /// The columns by which a table's rows are looked up.
    pub LOOKUP_BY: Vec<String> = ["streams.*.lookup.by"];
    /// The columns that those rows must have.
    pub LOOKUP_COLUMNS: Vec<String> = ["streams.*.lookup.columns"];
}

/// Rows, each a JSON object, once their system has answered.
pub type Found = Pin<Box<dyn Future<Output = Result<Vec<String>>>>>;

/// Finds a table's rows by some of its columns.
#[async_trait(?Send)]
pub trait Finder {
    /// Refuses a table that cannot be searched, or that lacks one of these columns.
    async fn check(&self, columns: &[String]) -> Result<()>;

    /// The rows with these values, given as text. A permanent error is the key's own fault.
    fn find(&self, key: Vec<String>) -> Found;
}

type Open = fn(table: &StreamName, by: Vec<String>, config: &Config) -> Result<Rc<dyn Finder>>;

/// A kind of system that has finders. Register one with `inventory::submit!`.
pub struct FinderProvider {
    /// Those of its [`SystemProvider`](crate::system::SystemProvider).
    pub factories: &'static [&'static str],
    /// Makes a finder. It does no I/O.
    pub open: Open,
}

inventory::collect!(FinderProvider);

impl Provider for FinderProvider {
    fn names(&self) -> &'static [&'static str] {
        self.factories
    }
}

/// The ids of the tables that a config has looked up.
pub fn ids(config: &Config) -> Vec<String> {
    let ids = config.under("streams.").filter_map(|(key, _)| key.strip_suffix(".lookup.by"));
    ids.map(String::from).collect()
}

/// Where the table with an id is.
pub fn table(id: &str, config: &Config) -> Result<StreamName> {
    Ok(StreamName { system: config.get(&STREAM_SYSTEM.of(id))?, name: config.get(&STREAM_NAME.of(id))? })
}

/// A finder for the table with an id. It does no I/O.
pub fn open(id: &str, config: &Config) -> Result<Rc<dyn Finder>> {
    let table = table(id, config)?;
    let factory = config.optional(&SYSTEM_FACTORY.of(&table.system))?;
    let provider = FinderProvider::named(factory.as_deref().unwrap_or(&table.system));
    let provider = provider.ok_or_else(|| Error::config(format!("rows cannot be looked up in {table}")))?;
    (provider.open)(&table, config.get(&LOOKUP_BY.of(id))?, config)
}
