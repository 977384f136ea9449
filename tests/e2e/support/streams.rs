//! Uses systems through their traits, with records that are easy to compare.

use std::rc::Rc;
use std::time::Duration;

use grete_connector::system::{
    At, Chunk, Framing, Log, Patience, Position, Purpose, Reader, Source, StreamSpec, Writer,
};
use grete_connector::{Systems, block_on};
use grete_core::batch::{BATCH_BYTES, BatchBuilder, HeaderList, OutBatch, RawRecord};
use grete_core::{Config, Result, Split, now_ms};

use super::kafka::unique;

/// Long enough for anything that works, on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A record that owns its bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owned {
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Owned {
    pub fn text(value: impl ToString) -> Self {
        Self { timestamp: now_ms(), value: Some(value.to_string().into()), ..Self::default() }
    }

    pub fn keyed(key: impl ToString, value: impl ToString) -> Self {
        Self { key: Some(key.to_string().into()), ..Self::text(value) }
    }
}

/// Runs a test on a runtime of its own, and fails it if it hangs.
pub fn run(test: impl Future<Output = Result<()>>) {
    block_on(async { tokio::time::timeout(PATIENCE, test).await.expect("the test hangs") }).unwrap();
}

/// `GRETE_SEED`, or a new one. A failing test shows it.
pub fn seed() -> u64 {
    let seed = std::env::var("GRETE_SEED").map_or_else(|_| rand::random(), |seed| seed.parse().unwrap());
    println!("GRETE_SEED={seed}");
    seed
}

pub fn kafka_config(bootstrap: &str, settings: &[(&str, &str)]) -> Config {
    let settings = [&[("producer.bootstrap.servers", bootstrap)], settings].concat();
    settings.into_iter().map(|(key, value)| (format!("systems.kafka.{key}"), value)).collect()
}

pub fn kafka_log(bootstrap: &str, settings: &[(&str, &str)]) -> Rc<dyn Log> {
    Systems::new(&kafka_config(bootstrap, settings), Patience::Endless).log("kafka").unwrap()
}

/// Creates a stream with a name of its own, and gives its partitions.
pub async fn create(log: &dyn Log, partitions: u32, purpose: Purpose) -> Result<Vec<Split>> {
    let name = unique("stream");
    log.create(&[StreamSpec { name: name.clone(), partitions, purpose }]).await?;
    Ok((0..partitions).map(|partition| Split::new(name.as_str(), partition)).collect())
}

pub fn batches(records: &[Owned]) -> Vec<OutBatch> {
    let (mut builder, mut batches) = (BatchBuilder::default(), Vec::new());
    for Owned { timestamp, key, value, headers } in records {
        let mut list = HeaderList::default();
        headers.iter().for_each(|(name, value)| list.push(name, value.as_deref()));
        let (key, value, headers) = (key.as_deref(), value.as_deref(), list.as_headers());
        batches.extend(builder.push(&RawRecord { offset: 0, timestamp: *timestamp, key, value, headers }, BATCH_BYTES));
    }
    batches.extend(builder.finish());
    batches
}

pub async fn write(writer: &mut dyn Writer, to: &Split, records: &[Owned]) -> Result<()> {
    for batch in batches(records) {
        writer.write(to, batch).await?;
    }
    Ok(())
}

pub async fn write_texts(writer: &mut dyn Writer, to: &Split, texts: impl IntoIterator<Item: ToString>) -> Result<()> {
    write(writer, to, &texts.into_iter().map(Owned::text).collect::<Vec<_>>()).await
}

pub async fn locate(source: &dyn Source, split: &Split, at: At) -> Result<Position> {
    Ok(source.locate(std::slice::from_ref(split), at).await?.remove(0))
}

/// A chunk's records, with their offsets.
pub fn records(chunk: &Chunk) -> Vec<(i64, Owned)> {
    let owned = |record: RawRecord<'_>| Owned {
        timestamp: record.timestamp,
        key: record.key.map(Vec::from),
        value: record.value.map(Vec::from),
        headers: record.headers.map(|(name, value)| (name.into(), value.map(Vec::from))).collect(),
    };
    let all = chunk.batches.iter().flat_map(|batch| batch.records()).map(Result::unwrap);
    all.map(|record| (record.offset, owned(record))).collect()
}

pub fn texts(records: impl IntoIterator<Item = (i64, Owned)>) -> Vec<String> {
    records.into_iter().map(|(_, record)| String::from_utf8(record.value.unwrap()).unwrap()).collect()
}

pub fn reader(source: &dyn Source, split: &Split, from: Position) -> Box<dyn Reader> {
    let mut reader = source.reader();
    reader.subscribe(0, split.clone(), from, Framing::Lines);
    reader
}

/// All that is committed in a partition of a log. No transaction may stay open.
pub async fn read_all(log: &dyn Source, split: &Split) -> Result<Vec<(i64, Owned)>> {
    let end = locate(log, split, At::Newest).await?.offset;
    let mut reader = reader(log, split, locate(log, split, At::Oldest).await?);
    let mut all = Vec::new();
    loop {
        let chunk = reader.next().await?;
        all.extend(records(&chunk));
        if chunk.next >= end {
            return Ok(all);
        }
    }
}

pub async fn read_texts(log: &dyn Source, split: &Split) -> Result<Vec<String>> {
    read_all(log, split).await.map(texts)
}
