//! Delivers committed records as files that are written in one go: all Parquet, and text on S3 or from several tasks
//! that never end.
//!
//! Records wait in a spool until the roll settings say. Then each folder's become one hidden file, a manifest names
//! them all together with the receipt, and they are renamed into sight. A folder that gets most of the records has its
//! hidden file begun early, so that they need not be set aside first.

mod draft;
mod encoding;
mod manifests;
mod markers;
mod spool;
mod success;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use grete_connector::delivery::{DeliveredOutput, Delivery, DeliveryTask, Destination, Receipt};
use grete_connector::system::async_trait;
use grete_core::batch::RawRecord;
use grete_core::{Error, Result, ResultExt, setting};

use self::draft::Draft;
use self::encoding::{Encoding, Scratch};
use self::manifests::{Manifest, Manifests};
pub use self::markers::mark_all;
use self::markers::{Marked, Markers};
use self::spool::Spool;
pub use self::success::Success;
use self::success::Trigger;
use crate::file_system::{FileSystem, aside};
use crate::write::format::is_parquet;
use crate::write::key_folders::KEY_FOLDERS;
use crate::write::{Rolling, TIME_FOLDERS, TimeFolders};
use crate::{COMPRESSION, Files};

const MINUTE_MS: i64 = 60_000;
/// A manifest names them all, so with this many folders, or this much on the local disk, all files are finished.
const MOST_FOLDERS: usize = 10_000;
const MOST_SPOOLED: u64 = 4 << 30;

setting! {
    /// The columns that name a Parquet output's folders, as in Hive.
    PARTITION_BY: Vec<String> = ["streams.*.partition.by"];
    /// Whether each task writes text parts of its own even in a job that never ends.
    PARTS_PER_TASK: bool = ["streams.*.parts.per.task"];
}

impl Files {
    fn encoding(&self, output: &DeliveredOutput) -> Result<Encoding> {
        let compression = self.settings.of(&output.stream, &COMPRESSION)?;
        let partition_by = self.settings.of(&output.stream, &PARTITION_BY)?.unwrap_or_default();
        if is_parquet(&self.settings, &output.stream)? {
            return Encoding::parquet(output, &partition_by, compression);
        } else if !partition_by.is_empty() {
            return Err(Error::config("text files cannot be partitioned by columns")
                .remedy("write Parquet, or sort them into folders by time with time.folders"));
        }
        let has_key_folders = self.settings.of(&output.stream, &KEY_FOLDERS)?.unwrap_or(false);
        Ok(Encoding::Text { framing: output.format.value.framing, compression, has_key_folders })
    }

    fn trigger(&self, stream: &str) -> Result<Option<Trigger>> {
        Ok(Success::of(&self.settings, stream)?.map(|success| success.trigger))
    }
}

#[async_trait(?Send)]
impl Destination for Files {
    fn needs_delivery(&self, stream: &str) -> Result<bool> {
        Ok(!self.disk.can_sync()
            || is_parquet(&self.settings, stream)?
            || self.settings.of(stream, &PARTITION_BY)?.is_some()
            || self.trigger(stream)?.is_some_and(|trigger| trigger != Trigger::End))
    }

    fn gains_by_delivery(&self, stream: &str) -> Result<bool> {
        Ok(!self.settings.of(stream, &PARTS_PER_TASK)?.unwrap_or(false))
    }

    fn takes_lines(&self, stream: &str) -> Result<bool> {
        Ok(!is_parquet(&self.settings, stream)?)
    }

    fn needs_time(&self, stream: &str) -> Result<bool> {
        Ok(match self.trigger(stream)? {
            Some(trigger) => trigger == Trigger::EventTime,
            None => self.settings.of(stream, &TIME_FOLDERS)?.is_some(),
        })
    }

    async fn check(&self, output: &DeliveredOutput) -> Result<()> {
        self.encoding(output)?;
        if !is_parquet(&self.settings, &output.stream)? || self.settings.of(&output.stream, &TIME_FOLDERS)?.is_some() {
            return Ok(());
        }
        let wanted = self.settings.of(&output.stream, &PARTITION_BY)?.unwrap_or_default();
        let folder = PathBuf::from(&output.stream);
        // What is wrong with the folder itself is reported when it is written to.
        let found = aside(&self.disk, move |disk| Ok(crate::hive::layout(disk, folder))).await?;
        match found.filter(|found| !found.join("/").eq_ignore_ascii_case(&wanted.join("/"))) {
            None => Ok(()),
            Some(found) => Err(Error::config(format!(
                "the files there are partitioned by ({}), not by ({}), and readers cannot mix the two",
                found.join(", "),
                wanted.join(", ")
            ))
            .remedy("keep those columns, or write to another folder")),
        }
    }

    async fn open(&self, output: &DeliveredOutput, task: &DeliveryTask) -> Result<(Box<dyn Delivery>, Receipt)> {
        let encoding = Arc::new(self.encoding(output)?);
        let folder = PathBuf::from(&output.stream);
        let task = task.clone();
        let (manifests, manifest) = aside(&self.disk, move |disk| Manifests::take_over(disk, folder, task)).await?;
        let time_folders = self.settings.of(&output.stream, &TIME_FOLDERS)?.map(Arc::new);
        let marked = match Success::of(&self.settings, &output.stream)? {
            Some(success) => Marked::AsSet(success.into()),
            None => time_folders.clone().map_or(Marked::Nothing, Marked::ByTime),
        };
        let delivery = FileDelivery {
            disk: self.disk.clone(),
            manifests,
            rolling: self.rolling,
            shrinking: encoding.usual_shrinking(),
            encoding,
            markers: Markers::new(marked, manifest.watermark, manifest.unmarked),
            time_folders,
            spool: Spool::default(),
            early: None,
            scratch: Scratch::default(),
            minute: None,
        };
        Ok((Box::new(delivery), manifest.receipt))
    }
}

struct FileDelivery {
    disk: Arc<dyn FileSystem>,
    manifests: Manifests,
    encoding: Arc<Encoding>,
    rolling: Rolling,
    /// The size of a file over what it took in the spool.
    shrinking: f64,
    time_folders: Option<Arc<TimeFolders>>,
    markers: Markers,
    spool: Spool,
    /// The file of the spool's busiest folder.
    early: Option<Draft>,
    scratch: Scratch,
    /// The minute of the last record, and its folder.
    minute: Option<(i64, String)>,
}

#[async_trait(?Send)]
impl Delivery for FileDelivery {
    fn add(&mut self, record: &RawRecord<'_>) -> Result<()> {
        self.scratch.folder.clear();
        if let Some(time_folders) = &self.time_folders {
            let minute = record.timestamp.div_euclid(MINUTE_MS);
            if self.minute.as_ref().is_none_or(|(last, _)| *last != minute) {
                let folder = time_folders.folder(minute).context(|| format!("its time is {}", record.timestamp))?;
                self.minute = Some((minute, folder));
            }
            self.scratch.folder.extend(self.minute.iter().map(|(_, folder)| folder.as_str()));
        }
        let time_folder = self.scratch.folder.len();
        self.encoding.record(record, &mut self.scratch)?;
        let Scratch { folder, bytes, .. } = &self.scratch;
        if !self.spool.turn_to(folder) {
            self.encoding.check_folder(folder)?;
            self.markers.note_folder(folder);
            self.spool.begin(folder);
        }
        self.markers.note_time(&folder[..time_folder], record.timestamp);
        self.spool.push(bytes);
        Ok(())
    }

    async fn make_room(&mut self) -> Result<()> {
        if let Some((place, mut records)) = self.spool.take_busiest() {
            let early = self.early.take();
            let encoding = self.encoding.clone();
            let manifests = self.manifests.clone();
            let path = manifests.hidden(&manifests.new_part(place, "", ""));
            let append = move |disk: &dyn FileSystem| {
                let draft = early.map_or_else(|| Draft::begin(disk, path, &encoding), Ok);
                let draft = draft.and_then(|mut draft| draft.append(&records).map(|()| draft));
                records.clear();
                Ok((draft.map_err(|error| manifests.unless_superseded(disk, error))?, records))
            };
            let (draft, room) = aside(&self.disk, append).await?;
            self.early = Some(draft);
            self.spool.give_back(room);
        }
        self.spool.make_room().context(|| "cannot set records aside in a temporary file")
    }

    fn advance(&mut self, watermark: i64) {
        self.markers.advance(watermark);
    }

    fn has_news(&self) -> bool {
        self.markers.has_news(self.manifests.task.partitions)
    }

    fn is_full(&self) -> bool {
        self.spool.largest() as f64 * self.shrinking >= self.rolling.bytes as f64
            || self.spool.folders().len() >= MOST_FOLDERS
            || self.spool.spilled() >= MOST_SPOOLED
    }

    fn longest_wait(&self) -> Duration {
        self.rolling.age
    }

    async fn publish(&mut self, receipt: Receipt) -> Result<Receipt> {
        let was_full = self.is_full();
        let spool = std::mem::take(&mut self.spool);
        let early = self.early.take();
        let encoding = self.encoding.clone();
        let mut manifests = self.manifests.clone();
        let mut markers = self.markers.clone();
        let manifest = markers.record_in(Manifest { receipt: receipt.clone(), ..Manifest::default() });
        let publish = move |disk: &dyn FileSystem| {
            let written = write_parts(disk, &spool, early, &encoding, &manifests, manifest);
            let (manifest, shrinking) = written.map_err(|error| manifests.unless_superseded(disk, error))?;
            manifests.append(disk, manifest)?;
            markers.mark(disk, &manifests)?;
            Ok((manifests, markers, shrinking))
        };
        let (manifests, markers, shrinking) = aside(&self.disk, publish).await?;
        self.manifests = manifests;
        self.markers = markers;
        self.shrinking = shrinking.filter(|_| was_full).unwrap_or(self.shrinking);
        Ok(receipt)
    }
}

/// Writes a hidden file for each folder, and adds them to a manifest. Says how much the largest has shrunk.
fn write_parts(
    disk: &dyn FileSystem,
    spool: &Spool,
    mut early: Option<Draft>,
    encoding: &Encoding,
    manifests: &Manifests,
    mut manifest: Manifest,
) -> Result<(Manifest, Option<f64>)> {
    let mut shrinking = None;
    for (place, folder) in spool.folders().iter().enumerate() {
        let part = manifests.new_part(place, &folder.name, encoding.suffix());
        let begun = early.take_if(|_| spool.busiest() == Some(place));
        let mut draft = begun.map_or_else(|| Draft::begin(disk, manifests.hidden(&part), encoding), Ok)?;
        for piece in spool.read(folder) {
            draft.append(&piece?)?;
        }
        let bytes = draft.finish()?;
        if folder.bytes == spool.largest() {
            shrinking = Some(bytes as f64 / folder.bytes as f64);
        }
        manifest.parts.push(part);
    }
    Ok((manifest, shrinking))
}
