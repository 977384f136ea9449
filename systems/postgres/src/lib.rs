//! PostgreSQL tables as outputs, as inputs that end, and for lookups.
//!
//! It registers the system `postgres`, whose URLs are `postgresql://USER@HOST:PORT/DATABASE/TABLE`.

mod connection;
mod lookup;
mod read;
mod settings;
mod table;
mod write;

use std::rc::Rc;

use grete_connector::delivery::{DeliveredOutput, Delivery, DeliveryTask, Destination, Receipt};
use grete_connector::lookup::FinderProvider;
use grete_connector::system::{
    At, Extent, Holdup, Position, Reader, Sink, Source, StreamInfo, StreamSpec, System, SystemProvider, Target, Writer,
    async_trait,
};
use grete_core::{Config, Error, Result, Split, inventory};

use crate::connection::{Connection, Database};
pub use crate::lookup::Rows;
use crate::lookup::Search;
use crate::read::TableReader;
use crate::table::Table;
use crate::write::TableDelivery;

inventory::submit!(SystemProvider {
    factories: &["postgres"],
    locate: settings::locate,
    open: |name, config, patience| {
        Ok(Rc::new(Postgres { database: Database::new(name, config, patience)?, config: config.clone() }))
    },
});

inventory::submit!(FinderProvider {
    factories: &["postgres"],
    open: |table, by, config| Ok(Rc::new(Search::new(table, Some(by), config)?)),
});

struct Postgres {
    database: Rc<Database>,
    config: Config,
}

impl System for Postgres {
    fn source(self: Rc<Self>) -> Option<Rc<dyn Source>> {
        Some(self)
    }

    fn sink(self: Rc<Self>) -> Option<Rc<dyn Sink>> {
        Some(self)
    }

    fn destination(self: Rc<Self>) -> Option<Rc<dyn Destination>> {
        Some(self)
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn settings_for_other_hosts(&self) -> Result<Vec<(String, String)>> {
        self.database.settings.for_other_hosts()
    }

    fn trouble(&self) -> Option<Holdup> {
        self.database.trouble()
    }
}

#[async_trait(?Send)]
impl Source for Postgres {
    fn extent(&self, _stream: &str) -> Extent {
        Extent::Bounded
    }

    async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        let find = async |client: &_| Table::find(client, stream).await;
        let Some(table) = Connection::new(&self.database).persist(find).await? else { return Ok(None) };
        table.check_readable()?;
        // Without a key no run can go on where another left off, so each must start afresh.
        let identity = if table.primary_key.is_empty() { rand::random() } else { u64::from(table.oid) };
        Ok(Some(StreamInfo { partitions: 1, identity: Some(identity.to_string()) }))
    }

    async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>> {
        match at {
            At::Oldest => Ok(vec![Position::default(); splits.len()]),
            _ => Err(Error::config("a table can be read only from its start")),
        }
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(TableReader::new(self.database.clone()))
    }
}

#[async_trait(?Send)]
impl Sink for Postgres {
    fn makes_promises(&self) -> bool {
        true
    }

    async fn target(&self, _stream: &str) -> Result<Option<Target>> {
        Ok(Some(Target { partitions: None, max_batch_bytes: i32::MAX as usize }))
    }

    /// A table is its owner's to create.
    async fn create(&self, _streams: &[StreamSpec]) -> Result<()> {
        Ok(())
    }

    async fn writer(&self) -> Result<Box<dyn Writer>> {
        Err(Error::config("a PostgreSQL table can be written only as a job's output")
            .remedy("use `grete run copy --input FILE --output URL`"))
    }
}

#[async_trait(?Send)]
impl Destination for Postgres {
    fn needs_delivery(&self, _stream: &str) -> Result<bool> {
        Ok(true)
    }

    async fn check(&self, output: &DeliveredOutput) -> Result<()> {
        Connection::new(&self.database).persist(async |client| write::check(client, output, &self.config).await).await
    }

    async fn open(&self, output: &DeliveredOutput, task: &DeliveryTask) -> Result<(Box<dyn Delivery>, Receipt)> {
        let (delivery, receipt) = TableDelivery::open(&self.database, output, task, &self.config).await?;
        Ok((Box::new(delivery), receipt))
    }
}
