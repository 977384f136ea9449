//! Grete's embedded log: transactional streams in one SQLite file, for the threads and processes of one host.
//!
//! It registers itself as the system `embedded`, with URLs like `embedded:TOPIC`.

mod compaction;
mod database;
mod partition;
mod reader;
mod writer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use grete_connector::refusals;
use grete_connector::system::{
    At, Holdup, Location, Log, Patience, Position, Reader, Sink, Source, StreamInfo, StreamSpec, System,
    SystemProvider, Target, Writer, async_trait,
};
use grete_core::{Config, Error, Result, Split, inventory, setting};
use rusqlite::{Connection, OptionalExtension, params};

use crate::database::{Attempt, Database};
use crate::partition::{Partition, purpose_name};
use crate::reader::EmbeddedReader;
use crate::writer::EmbeddedWriter;

const MAX_BATCH_BYTES: usize = 128 << 20;
const MAX_PARTITIONS: u32 = 100_000;

setting! {
    /// The folder that holds an embedded log.
    pub PATH: PathBuf = ["systems.*.path"], default ".grete";
    /// Whether its commits must survive a power cut. A log that is thrown away after the run is quicker without.
    pub DURABLE: bool = ["systems.*.durable"], default "true";
}

inventory::submit!(SystemProvider { factories: &["embedded", "system.inmemory.InMemorySystemFactory"], locate, open });

fn locate(url: &str) -> Result<Option<Location>> {
    let Some(stream) = url.strip_prefix("embedded:") else { return Ok(None) };
    refusals::check_topic_or_pattern(stream)?;
    Ok(Some(Location { settings: Vec::new(), stream: stream.to_owned() }))
}

fn open(name: &str, config: &Config, patience: Patience) -> Result<Rc<dyn System>> {
    Ok(Rc::new(Embedded::new(&config.get(&PATH.of(name))?, config.get(&DURABLE.of(name))?, patience)))
}

struct Embedded {
    database: Rc<Database>,
}

impl Embedded {
    fn new(directory: &Path, durable: bool, patience: Patience) -> Self {
        Self { database: Rc::new(Database::new(directory, durable, patience)) }
    }
}

/// A stream's description and purpose.
fn find_stream(sql: &Connection, name: &str) -> Attempt<Option<(StreamInfo, String)>> {
    let mut select = sql.prepare_cached("SELECT partitions, identity, purpose FROM streams WHERE name = ?")?;
    let found = select
        .query_one([name], |row| Ok((StreamInfo { partitions: row.get(0)?, identity: row.get(1)? }, row.get(2)?)));
    Ok(found.optional()?)
}

fn create_stream(sql: &Connection, spec: &StreamSpec) -> Attempt<()> {
    refusals::check_topic_name(&spec.name)?;
    if !(1..=MAX_PARTITIONS).contains(&spec.partitions) {
        let message = format!("{} cannot have {} partitions", spec.name, spec.partitions);
        return Err(Error::config(message).remedy(format!("use 1 to {MAX_PARTITIONS}")).into());
    }
    let insert = "INSERT OR IGNORE INTO streams VALUES (?, lower(hex(randomblob(8))), ?, ?)";
    if sql.execute(insert, params![spec.name, purpose_name(spec.purpose), spec.partitions])? > 0 {
        let mut insert = sql.prepare_cached("INSERT INTO partitions (stream, number) VALUES (?, ?)")?;
        for number in 0..spec.partitions {
            insert.execute(params![spec.name, number])?;
        }
    }
    Ok(())
}

impl System for Embedded {
    fn source(self: Rc<Self>) -> Option<Rc<dyn Source>> {
        Some(self)
    }

    fn sink(self: Rc<Self>) -> Option<Rc<dyn Sink>> {
        Some(self)
    }

    fn log(self: Rc<Self>) -> Option<Rc<dyn Log>> {
        Some(self)
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn trouble(&self) -> Option<Holdup> {
        self.database.trouble()
    }
}

#[async_trait(?Send)]
impl Source for Embedded {
    async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        Ok(self.database.read(|sql| find_stream(sql, stream)).await?.map(|(info, _)| info))
    }

    async fn list(&self) -> Result<Vec<String>> {
        self.database
            .read(|sql| {
                Ok(sql
                    .prepare("SELECT name FROM streams")?
                    .query_map([], |row| row.get(0))?
                    .collect::<Result<_, _>>()?)
            })
            .await
    }

    async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>> {
        let locate = |sql: &Connection, split| {
            let partition = Partition::find(sql, split)?;
            let offset = match at {
                At::Oldest => partition.offsets.start,
                At::Newest => partition.offsets.end,
                At::Time(time) => partition.offset_at(sql, time)?,
            };
            Ok(Position { offset, epoch: None, identity: Some(partition.identity) })
        };
        self.database.read(|sql| splits.iter().map(|split| locate(sql, split)).collect()).await
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(EmbeddedReader::new(self.database.clone()))
    }
}

#[async_trait(?Send)]
impl Sink for Embedded {
    async fn target(&self, stream: &str) -> Result<Option<Target>> {
        let info = self.describe(stream).await?;
        Ok(info.map(|info| Target { partitions: Some(info.partitions), max_batch_bytes: MAX_BATCH_BYTES }))
    }

    async fn create(&self, streams: &[StreamSpec]) -> Result<()> {
        self.database.write(|sql| streams.iter().try_for_each(|spec| create_stream(sql, spec))).await
    }

    async fn writer(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(EmbeddedWriter::new(self.database.clone())))
    }
}

#[async_trait(?Send)]
impl Log for Embedded {
    fn needs_barriers(&self) -> bool {
        false
    }

    /// An open transaction holds up nobody here, so it needs no timeout.
    async fn take(&self, id: &str, _timeout: Duration) -> Result<Box<dyn Writer>> {
        Ok(Box::new(EmbeddedWriter::take(self.database.clone(), id).await?))
    }

    async fn check(&self, streams: &[StreamSpec]) -> Result<()> {
        for spec in streams {
            let Some((info, purpose)) = self.database.read(|sql| find_stream(sql, &spec.name)).await? else { continue };
            refusals::check_partitions(spec, info.partitions)?;
            if purpose != purpose_name(spec.purpose) {
                return Err(refusals::other_purpose(spec));
            }
        }
        Ok(())
    }

    async fn delete(&self, streams: &[String]) -> Result<()> {
        let delete = |sql: &Connection| {
            for name in streams {
                sql.execute(
                    "DELETE FROM batches WHERE partition IN (SELECT id FROM partitions WHERE stream = ?)",
                    [name],
                )?;
                sql.execute("DELETE FROM partitions WHERE stream = ?", [name])?;
                sql.execute("DELETE FROM streams WHERE name = ?", [name])?;
            }
            // Gives the space back to the file system, a page per row.
            Ok(sql.pragma_query(None, "incremental_vacuum", |_| Ok(()))?)
        };
        if self.database.exists() { self.database.write(delete).await } else { Ok(()) }
    }

    async fn trim(&self, before: &BTreeMap<Split, i64>) -> Result<()> {
        let trim = |sql: &Connection| {
            before.iter().try_for_each(|(split, offset)| Partition::find(sql, split)?.trim(sql, *offset))
        };
        self.database.write(trim).await
    }
}
