//! Outputs that follow a job's committed records at their own pace.
//!
//! Such an output's records go into a repartition stream. A [`Delivery`] reads them once they are committed, publishes
//! many together, and stores its position atomically with them. So a slow database or a large file never stretches the
//! job's transaction.

mod column_list;
pub mod json;

use std::num::NonZeroU32;
use std::time::Duration;

use async_trait::async_trait;
use grete_core::batch::RawRecord;
use grete_core::format::RecordFormat;
use grete_core::schema::Schema;
use grete_core::settings::STREAM_ON_ERROR;
use grete_core::{Config, Error, Result, setting};
use serde::{Deserialize, Serialize};

pub use self::column_list::ColumnList;

/// A reason may quote the whole record, and is stored with the position.
const LONGEST_REASON: usize = 500;
const ENDING: &str = "-delivery";

setting! {
    /// How many tasks deliver an output. The command line sets it to 1 for each output that needs a delivery.
    pub DELIVERY_TASKS: NonZeroU32 = ["streams.*.delivery.tasks"];
    /// Whether an output's delivery is told of event time. The command line sets it where a destination asks for that.
    pub DELIVERY_TIMED: bool = ["streams.*.delivery.timed"], default "false";
    /// Columns of an output, which replace those of the same name that its type gives.
    pub SCHEMA: ColumnList = ["streams.*.schema"];
}

/// The id of the repartition stream through which an output is delivered, and the name of the stage that reads it.
pub fn stream_of(output: &str) -> String {
    format!("{output}{ENDING}")
}

/// The output that such a stream is for.
pub fn output_of(stream: &str) -> Option<&str> {
    stream.strip_suffix(ENDING)
}

/// A system's side that publishes committed records.
#[async_trait(?Send)]
pub trait Destination {
    /// Whether a stream can be written only by a delivery. It does no I/O.
    fn needs_delivery(&self, stream: &str) -> Result<bool>;

    /// Whether a stream that needs no delivery is better off with one if several tasks write it for ever. It does no I/O.
    fn gains_by_delivery(&self, _stream: &str) -> Result<bool> {
        Ok(false)
    }

    /// Whether each of a stream's records becomes a line of text. It does no I/O.
    fn takes_lines(&self, _stream: &str) -> Result<bool> {
        Ok(false)
    }

    /// Whether a stream's deliveries must be told of event time. It does no I/O.
    fn needs_time(&self, _stream: &str) -> Result<bool> {
        Ok(false)
    }

    /// Refuses an output that could not be delivered. It changes nothing.
    async fn check(&self, output: &DeliveredOutput) -> Result<()>;

    /// Takes over from the task's earlier deliveries, which can publish nothing more. Gives their last receipt.
    async fn open(&self, output: &DeliveredOutput, task: &DeliveryTask) -> Result<(Box<dyn Delivery>, Receipt)>;
}

/// Gathers one partition's records and publishes them. After an error, other than from `add`, it is discarded.
#[async_trait(?Send)]
pub trait Delivery {
    /// Takes a record. An error is the record's fault, and leaves all else as it was.
    fn add(&mut self, record: &RawRecord<'_>) -> Result<()>;

    /// Keeps its memory bounded. It is called after about each mebibyte of records.
    async fn make_room(&mut self) -> Result<()> {
        Ok(())
    }

    /// Notes that event time has reached this, with the records that it has been given.
    fn advance(&mut self, _watermark: i64) {}

    /// Whether it has something to publish even without records.
    fn has_news(&self) -> bool {
        false
    }

    /// Whether it holds enough to publish.
    fn is_full(&self) -> bool;

    /// How long a record may wait for others.
    fn longest_wait(&self) -> Duration;

    /// Publishes what it holds together with a receipt, to which it adds the records that its system refuses.
    ///
    /// It fails as [`Fenced`](grete_core::ErrorKind::Fenced) once a successor has taken over.
    async fn publish(&mut self, receipt: Receipt) -> Result<Receipt>;
}

/// An output as a destination sees it.
#[derive(Clone, Debug)]
pub struct DeliveredOutput {
    /// Its id in the job.
    pub id: String,
    /// Its name in its system.
    pub stream: String,
    /// How its records are encoded, as for people. The values' schema includes what the config gives.
    pub format: RecordFormat,
    /// Whether only the config gives its columns, and so chooses among the fields of its records.
    pub picks_fields: bool,
}

impl DeliveredOutput {
    /// Describes an output.
    pub fn new(id: &str, stream: &str, format: &RecordFormat, config: &Config) -> Result<Self> {
        let given = config.optional(&SCHEMA.of(id))?;
        let picks_fields = given.is_some() && format.value.schema.is_none();
        let mut format = format.clone();
        for column in given.into_iter().flat_map(|list| list.0.columns) {
            let columns = &mut format.value.schema.get_or_insert_default().columns;
            match columns.iter().position(|known| known.name == column.name) {
                Some(place) => columns[place] = column,
                None if picks_fields => columns.push(column),
                None => {
                    let key = SCHEMA.of(id).key();
                    return Err(Error::config(format!("{key} names {}, which output {id} does not have", column.name)));
                }
            }
        }
        Ok(Self { id: id.to_owned(), stream: stream.to_owned(), format, picks_fields })
    }

    /// The columns of its values, where they are known. It refuses values that are not JSON objects.
    pub fn columns(&self) -> Result<Option<&Schema>> {
        match self.format.value.name.as_str() {
            "json" | "bytes" | "utf8" => Ok(self.format.value.schema.as_ref()),
            other => Err(Error::config(format!("it takes rows, but its values are {other}"))
                .remedy("declare them as Json<T>, where T is a struct with a field for each column")),
        }
    }
}

/// One task's share of an output.
#[derive(Clone, Debug)]
pub struct DeliveryTask {
    /// Names the sequence of offsets that it delivers, in hex digits. A receipt of another lineage says nothing of them.
    pub lineage: String,
    /// Its partition number.
    pub partition: u32,
    /// How many tasks deliver the output.
    pub partitions: u32,
    /// Whether a bad record stops the job, so that nothing after it may be published.
    pub stops_at_bad_records: bool,
}

/// How far a partition has been delivered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// Every record before this offset is published or rejected.
    pub next: i64,
    /// The bad records since the receipt before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<Rejection>,
}

/// A record that a destination does not take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// Its offset in the output's repartition stream.
    pub offset: i64,
    /// Why not.
    pub reason: String,
}

impl Rejection {
    /// Rejects the record at an offset.
    pub fn new(offset: i64, reason: &str) -> Self {
        Self { offset, reason: reason[..reason.floor_char_boundary(LONGEST_REASON)].to_owned() }
    }

    /// The error with which it stops the job.
    pub fn stop(&self, output: &str) -> Error {
        let key = STREAM_ON_ERROR.of(output).key();
        Error::permanent(&self.reason)
            .private()
            .context(format!("the record at offset {} of {} is refused", self.offset, stream_of(output)))
            .remedy(format!("change the output so that it takes the record, or set {key} to dead-letter or skip"))
    }
}
