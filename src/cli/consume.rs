//! `consume`: any stream's committed records as lines.

use std::io::{self, IsTerminal};
use std::time::Duration;

use grete_connector::Systems;
use grete_connector::system::{At, Chunk, Extent, Framing, Patience};
use grete_core::Result;
use grete_core::batch::RawRecord;
use indicatif::ProgressBar;
use tokio::time::timeout;

use super::config::ConfigArguments;
use super::lines;
use super::place::{self, Place};

/// A running job commits far more often.
const SUSPICIOUS_WAIT: Duration = Duration::from_secs(5);

/// Prints a stream's committed records, a line each, up to its current end
#[derive(clap::Args)]
#[command(
    after_help = "A record with a key is printed as the key, a tab and the value. Each partition keeps its order,
and files come in the order of their names.

Examples:
  grete consume kafka://broker:9092/counts
  grete consume embedded:alerts --from newest --follow"
)]
pub struct Consume {
    /// kafka://HOST:PORT/TOPIC, embedded:TOPIC, or a file, folder or glob
    url: String,
    /// Goes on waiting for new records
    #[arg(long, short)]
    follow: bool,
    /// Where to start: oldest, newest, an offset, or a time like 2025-03-01T12:00:00Z
    #[arg(long, value_name = "PLACE", default_value = "oldest")]
    from: Place,
    /// Reads only this partition
    #[arg(long, value_name = "N")]
    partition: Option<u32>,
    /// What stands between a key and its value
    #[arg(long, value_name = "TEXT", default_value = "\\t", value_parser = lines::separator)]
    key_separator: String,
    /// Leaves the keys out
    #[arg(long, conflicts_with = "key_separator")]
    values_only: bool,
    #[command(flatten)]
    config: ConfigArguments,
}

impl Consume {
    pub async fn run(self) -> Result<()> {
        let mut config = self.config.load()?;
        let stream = grete_connector::locate(&mut config, &self.url)?;
        let mut source = Systems::new(&config, Patience::Brief).source(&stream.system)?;
        let partitions = lines::existing(&*source, &stream.name, &self.url).await?.partitions;
        let splits = place::splits(&stream.name, partitions, self.partition)?;
        let starts = self.from.find(&*source, &splits).await?;
        let mut ends = vec![i64::MAX; splits.len()];
        if self.follow {
            source = Systems::new(&config, Patience::Endless).source(&stream.system)?;
        } else if source.extent(&stream.name) == Extent::Endless {
            ends = source.locate(&splits, At::Newest).await?.iter().map(|end| end.offset).collect();
        }

        let mut reader = source.reader();
        let mut unfinished = splits.len();
        // Files are printed one after the other, as by `cat`.
        let at_once = if source.extent(&stream.name) == Extent::Bounded { 1 } else { splits.len() };
        let mut unread = (0..).zip(splits).zip(starts);
        for ((subscription, split), start) in unread.by_ref().take(at_once) {
            reader.subscribe(subscription, split, start, Framing::Lines);
        }
        // A progress line would be torn by records on the same terminal.
        let progress = if io::stdout().is_terminal() { ProgressBar::hidden() } else { lines::progress()? };
        let mut text = Vec::new();
        let mut explained = self.follow || ends[0] == i64::MAX;
        while unfinished > 0 {
            let Ok(chunk) = timeout(SUSPICIOUS_WAIT, reader.next()).await else {
                if !std::mem::replace(&mut explained, true) {
                    tracing::info!("still waiting: the last records may be in a transaction that is open");
                }
                continue;
            };
            let chunk = chunk?;
            let end = ends[chunk.subscription as usize];
            progress.inc(self.render(&chunk, end, &mut text)?);
            grete_files::print(&text)?;
            if chunk.last || chunk.next >= end {
                reader.unsubscribe(chunk.subscription);
                unfinished -= 1;
                if let Some(((subscription, split), start)) = unread.next() {
                    reader.subscribe(subscription, split, start, Framing::Lines);
                }
            }
        }
        Ok(())
    }

    /// Replaces `text` with the records before `end`, and counts them.
    fn render(&self, chunk: &Chunk, end: i64, text: &mut Vec<u8>) -> Result<u64> {
        text.clear();
        let mut count = 0;
        for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
            let record = record?;
            if record.offset < end {
                let key = record.key.filter(|_| !self.values_only);
                RawRecord { key, ..record }.write_line(self.key_separator.as_bytes(), text)?;
                count += 1;
            }
        }
        Ok(count)
    }
}
