//! `produce`: lines into any stream.

use std::num::NonZeroU32;
use std::time::Duration;

use grete_connector::Systems;
use grete_connector::system::{At, Chunk, Framing, Patience, Purpose, Sink, StreamSpec, Writer};
use grete_core::batch::{BATCH_BYTES, BatchBuilder, OutBatch, RawRecord, partition_for};
use grete_core::{Error, Result, Split};
use grete_files::Compression;
use tokio::time::{Instant, timeout_at};

use super::config::ConfigArguments;
use super::{lines, place};

/// How long a record may wait for company while its input trickles.
const LINGER: Duration = Duration::from_millis(200);
/// The memory for batches that are not full yet, over all partitions.
const OPEN_BYTES: usize = 32 << 20;

/// Writes each line of a file, or of stdin, as a record
#[derive(clap::Args)]
#[command(
    after_help = "Records with a key go to the partition that Java's producer would choose. Others go to each in turn.

Examples:
  grete produce kafka://broker:9092/flights flights.csv.gz --partitions 4
  echo 'alice:42' | grete produce embedded:scores --key-separator :"
)]
pub struct Produce {
    /// kafka://HOST:PORT/TOPIC, embedded:TOPIC, or a folder
    url: String,
    /// A file, folder or glob, plain or compressed
    #[arg(default_value = "-")]
    file: String,
    /// Takes each line, up to the first of these, for the record's key
    #[arg(long, value_name = "TEXT", value_parser = lines::separator)]
    key_separator: Option<String>,
    /// The partitions that the topic gets if it does not exist [default: 1]
    #[arg(long, value_name = "N")]
    partitions: Option<NonZeroU32>,
    /// What a record is [default: csv for a file named *.csv, else lines]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    config: ConfigArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Every line
    Lines,
    /// Every row. A header row travels with each in the record header csv.columns
    Csv,
}

impl Produce {
    pub async fn run(self) -> Result<()> {
        let framing = self.framing()?;
        let mut config = self.config.load()?;
        let (input, output) =
            (grete_connector::locate(&mut config, &self.file)?, grete_connector::locate(&mut config, &self.url)?);
        let systems = Systems::new(&config, Patience::Brief);
        if systems.log(&input.system).is_ok() {
            return Err(Error::config(format!("{} is not a file", self.file))
                .remedy("name the stream first and the file second; `grete run copy` copies one stream to another"));
        }
        let (source, sink) = (systems.source(&input.system)?, systems.sink(&output.system)?);
        let files =
            place::splits(&input.name, lines::existing(&*source, &input.name, &self.file).await?.partitions, None)?;
        let starts = source.locate(&files, At::Oldest).await?;
        let mut out = self.open(&*sink, &output.name).await?;
        if self.key_separator.is_none() && out.open.len() > 1 {
            // So that calls with a line or two fill all partitions too. Event time waits for one that stays empty.
            let splits = Vec::from_iter(out.open.iter().map(|(split, _)| split.clone()));
            let ends = systems.source(&output.system)?.locate(&splits, At::Newest).await?;
            out.turn = (0..ends.len()).min_by_key(|partition| ends[*partition].offset).unwrap_or(0);
        }

        let (mut reader, progress) = (source.reader(), lines::progress()?);
        let mut due = None;
        for (file, start) in files.into_iter().zip(starts) {
            reader.subscribe(0, file, start, framing);
            let mut last = false;
            while !last {
                if due.take_if(|due| *due <= Instant::now()).is_some() {
                    out.commit().await?;
                }
                let chunk = match due {
                    Some(due) => timeout_at(due, reader.next()).await.ok(),
                    None => Some(reader.next().await),
                };
                let Some(chunk) = chunk else { continue };
                last = chunk.as_ref().is_ok_and(|chunk| chunk.last);
                let added = chunk.and_then(|chunk| out.add(&chunk));
                out.write_full().await?;
                if let Err(error) = added {
                    out.commit().await?;
                    return Err(error.context(format!("stopped after writing {} records", out.records)));
                }
                due.get_or_insert_with(|| Instant::now() + LINGER);
                progress.set_position(out.records);
            }
        }
        out.commit().await?;
        out.writer.close(&out.open[0].0);
        out.commit().await?;
        sink.complete(&output.name).await
    }

    fn framing(&self) -> Result<Framing> {
        let name = self.file.to_ascii_lowercase();
        let suffix = Compression::of_name(&name).map_or("", Compression::suffix);
        let named_csv = name.strip_suffix(suffix).is_some_and(|name| name.ends_with(".csv"));
        match self.format.unwrap_or(if named_csv { Format::Csv } else { Format::Lines }) {
            Format::Lines => Ok(Framing::Lines),
            Format::Csv if self.key_separator.is_none() => Ok(Framing::CsvRows),
            Format::Csv => Err(Error::config("--key-separator would cut CSV rows apart from their header")
                .remedy("leave it out, or add --format lines")),
        }
    }

    async fn open(&self, sink: &dyn Sink, stream: &str) -> Result<Out> {
        sink.check_unused(stream).await?;
        let wanted = self.partitions.map(u32::from);
        sink.create(&[StreamSpec { name: stream.into(), partitions: wanted.unwrap_or(1), purpose: Purpose::Data }])
            .await?;
        let target =
            sink.target(stream).await?.ok_or_else(|| Error::transient(format!("{stream} has been deleted")))?;
        let partitions = target.partitions.unwrap_or(1);
        if wanted.is_some_and(|wanted| wanted != partitions) {
            return Err(Error::config(format!("{} has {partitions} partitions already", self.url))
                .remedy("leave --partitions out, or choose another name"));
        }
        Ok(Out {
            writer: sink.writer().await?,
            separator: self.key_separator.clone(),
            max_batch_bytes: target.max_batch_bytes,
            open: place::splits(stream, partitions, None)?
                .into_iter()
                .map(|split| (split, BatchBuilder::default()))
                .collect(),
            full: Vec::new(),
            turn: 0,
            records: 0,
        })
    }
}

/// Sorts records into their partitions' batches.
struct Out {
    writer: Box<dyn Writer>,
    separator: Option<String>,
    max_batch_bytes: usize,
    open: Vec<(Split, BatchBuilder)>,
    full: Vec<(usize, OutBatch)>,
    /// The partition that gets the next record without a key.
    turn: usize,
    records: u64,
}

impl Out {
    fn add(&mut self, chunk: &Chunk) -> Result<()> {
        /// What a batch and a record add to a value at most, apart from headers.
        const OVERHEAD: usize = 100;
        let limit = self.max_batch_bytes.min(BATCH_BYTES).min(OPEN_BYTES / self.open.len());
        let finder = self.separator.as_ref().map(memchr::memmem::Finder::new);
        for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
            let mut record = record?;
            let (line, number) = (record.value.unwrap_or_default(), record.offset + 1);
            if line.len() + OVERHEAD > self.max_batch_bytes {
                return Err(Error::permanent(format!(
                    "record {number} has {} bytes, more than the topic takes",
                    line.len()
                ))
                .remedy("raise the topic's max.message.bytes"));
            }
            let mut partition = self.turn;
            if let Some(finder) = &finder {
                if line.is_empty() {
                    continue;
                }
                let at = finder.find(line).ok_or_else(|| {
                    Error::permanent(format!("line {number} has no key separator")).remedy("give every line a key")
                })?;
                record =
                    RawRecord { key: Some(&line[..at]), value: Some(&line[at + finder.needle().len()..]), ..record };
                partition = partition_for(&line[..at], self.open.len() as u32) as usize;
            }
            if let Some(full) = self.open[partition].1.push(&record, limit) {
                self.full.push((partition, full));
            }
            self.records += 1;
            self.turn = (self.turn + 1) % self.open.len();
        }
        Ok(())
    }

    async fn write_full(&mut self) -> Result<()> {
        for (partition, batch) in self.full.drain(..) {
            self.writer.write(&self.open[partition].0, batch).await?;
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        let open = self.open.iter_mut().enumerate();
        self.full.extend(open.filter_map(|(partition, (_, builder))| Some((partition, builder.finish()?))));
        self.write_full().await?;
        self.writer.commit().await
    }
}
