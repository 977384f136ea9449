//! Writes a savepoint.
//!
//! Workers commit separately, so only a job that commits nothing has one state. A running job is paused, and the copy
//! counts only if the checkpoints are the same after it as before.

mod outputs;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use grete_client::StreamJob;
use grete_connector::Systems;
use grete_connector::system::{Extent, Patience, WholeFile};
use grete_control::stored::{self, Batches};
use grete_control::{Command, LONGEST_PAUSE};
use grete_core::batch::{BATCH_BYTES, BatchBuilder, OutBatch, RawRecord};
use grete_core::stored::Stored;
use grete_core::stream::Capabilities;
use grete_core::{Config, Error, ErrorKind, Result, ResultExt, Split, now_ms};
use grete_plan::Plan;
use grete_plan::checkpoint::InputMark;
use grete_plan::migrate::{Cargo, Recorded};
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};

use self::outputs::Delivered;
use super::{Folder, Listing, MANIFEST, Manifest, SEAL, file_name, progress_bar, to_value};

const PAUSE_PATIENCE: Duration = Duration::from_secs(60);
const PAUSE_POLL: Duration = Duration::from_millis(20);

/// Gives the savepoint's size in bytes.
pub async fn take(plan: &Plan, config: &Config, url: &str) -> Result<u64> {
    let systems = Systems::new(config, Patience::Brief);
    let folder = Folder::at(url, config)?;
    read_recorded(plan, &systems).await?;
    folder.files.create_folder(&folder.path)?;
    let Some(run) = grete_am::live_run(plan, &systems).await? else {
        let recorded = read_recorded(plan, &systems).await?;
        let delivered = outputs::settle(plan, &systems, &recorded).await?;
        return write(&folder, plan, &systems, recorded, &delivered).await;
    };

    let job = grete_client::find_job(&run.id).await?;
    let pause = async {
        until_paused(&*job).await?;
        let recorded = outputs::until_delivered(plan, &systems).await?;
        write(&folder, plan, &systems, recorded, &Delivered::default()).await
    };
    let written = tokio::select! {
        written = pause => written,
        Err(error) = keep_paused(&*job) => Err(error),
    };
    // A pause that is not renewed ends by itself.
    let _ = job.command(Command::Resume).await;
    written
}

/// The AM refuses a pause until all its workers have committed and stand still.
async fn until_paused(job: &dyn StreamJob) -> Result<()> {
    let began = Instant::now();
    loop {
        match job.command(Command::Pause).await {
            Err(error) if error.kind() == ErrorKind::Transient && began.elapsed() < PAUSE_PATIENCE => {
                tokio::time::sleep(PAUSE_POLL).await;
            }
            result => return result,
        }
    }
}

async fn keep_paused(job: &dyn StreamJob) -> Result<Infallible> {
    loop {
        tokio::time::sleep(LONGEST_PAUSE / 4).await;
        until_paused(job).await?;
    }
}

async fn read_recorded(plan: &Plan, systems: &Systems) -> Result<Recorded> {
    let model = grete_am::recorded_model(plan, systems).await?.filter(|_| !plan.bounded).ok_or_else(|| {
        Error::config(format!("job {} has nothing stored that a savepoint could hold", plan.job))
            .remedy("name a job whose input never ends, with the arguments that it is run with")
    })?;
    stored::recorded(plan, systems, model, true).await
}

/// A delivery that has no records left may still pass markers.
fn without_deliveries(recorded: &Recorded) -> Recorded {
    let mut rest = recorded.clone();
    rest.checkpoints.retain(|task, _| !outputs::is_delivery(recorded, &task.stage));
    rest
}

async fn write(
    folder: &Folder,
    plan: &Plan,
    systems: &Systems,
    recorded: Recorded,
    delivered: &Delivered,
) -> Result<u64> {
    let model = &recorded.model;
    let stores = model
        .stages
        .iter()
        .flat_map(|stage| stage.stores.iter().map(|it| (Cargo::State(it.name.clone()), stage.tasks)));
    let repartitions = model.streams.iter().filter(|(_, stream)| stream.format.is_some());
    let unread = repartitions.map(|(id, stream)| (Cargo::Unread(id.clone()), stream.partitions));

    let progress = progress_bar("saving", None);
    let mut files = BTreeMap::new();
    for (cargo, partitions) in unread.chain(stores) {
        for partition in 0..partitions {
            let mut file =
                BatchFile { folder, name: file_name(&cargo, partition), open: None, hash: Sha256::new(), bytes: 0 };
            let batches = stored::contents(plan, systems, &recorded, &cargo, partition);
            let is_kept = |record: &RawRecord<'_>| match &cargo {
                Cargo::State(_) => true,
                Cargo::Unread(id) => stored::is_data(record) && !delivered.has(id, partition, record.offset),
            };
            file.fill(batches, is_kept, &progress).await?;
            files.extend(file.close()?);
        }
    }
    let input_times = input_times(systems, &recorded).await?;
    progress.finish_and_clear();
    if without_deliveries(&read_recorded(plan, systems).await?) != without_deliveries(&recorded) {
        return Err(Error::transient(format!("job {} went on while its savepoint was being written", plan.job))
            .remedy(format!("delete {}, and try again", folder.url)));
    }

    let bytes = files.values().map(|file| file.bytes).sum();
    let manifest = Manifest {
        id: format!("{}-{:x}", plan.job, now_ms()),
        job: plan.job.to_string(),
        model: to_value(model)?,
        checkpoints: model.tasks().map(|task| to_value(&recorded.checkpoints[&task])).collect::<Result<_>>()?,
        unbound: to_value(&recorded.unbound)?,
        input_times,
        files,
    };
    let manifest = manifest.to_stored()?;
    for (name, contents) in [(MANIFEST, &manifest[..]), (SEAL, hex::encode(Sha256::digest(&manifest)).as_bytes())] {
        let mut file = folder.files.create_file(&folder.path.join(name))?;
        file.write_all(contents)
            .and_then(|()| file.close())
            .context(|| format!("cannot write {name} in {}", folder.url))?;
    }
    Ok(bytes)
}

/// A file of batches, which is created with the first.
struct BatchFile<'a> {
    folder: &'a Folder,
    name: String,
    open: Option<Box<dyn WholeFile>>,
    hash: Sha256,
    bytes: u64,
}

impl BatchFile<'_> {
    async fn fill(
        &mut self,
        mut batches: Batches<'_>,
        is_kept: impl Fn(&RawRecord<'_>) -> bool,
        progress: &ProgressBar,
    ) -> Result<()> {
        let mut open = BatchBuilder::default();
        while let Some(batch) = batches.try_next().await? {
            for record in batch.records() {
                let record = record?;
                if is_kept(&record) {
                    open.push(&record, BATCH_BYTES).map_or(Ok(()), |full| self.append(&full))?;
                }
            }
            progress.inc(batch.bytes() as u64);
        }
        open.finish().map_or(Ok(()), |last| self.append(&last))
    }

    fn append(&mut self, batch: &OutBatch) -> Result<()> {
        let file = match &mut self.open {
            Some(file) => file,
            None => self.open.insert(self.folder.files.create_file(&self.folder.path.join(&self.name))?),
        };
        file.write_all(batch.as_ref()).context(|| format!("cannot write {} in {}", self.name, self.folder.url))?;
        self.hash.update(batch);
        self.bytes += batch.as_ref().len() as u64;
        Ok(())
    }

    fn close(self) -> Result<Option<(String, Listing)>> {
        let Some(file) = self.open else { return Ok(None) };
        file.close().context(|| format!("cannot write {} in {}", self.name, self.folder.url))?;
        Ok(Some((self.name, Listing { bytes: self.bytes, sha256: hex::encode(self.hash.finalize()) })))
    }
}

async fn input_times(systems: &Systems, recorded: &Recorded) -> Result<BTreeMap<String, Vec<Option<i64>>>> {
    let mut times = BTreeMap::new();
    for (id, stream) in recorded.model.streams.iter().filter(|(_, it)| it.format.is_none() && it.matches.is_empty()) {
        // Files have neither another copy nor timestamps of their own.
        if systems.extent(&stream.name)? != Extent::Endless || stream.listing.is_some() {
            continue;
        }
        let mut of_stream = vec![None; stream.partitions as usize];
        let marks = recorded.checkpoints.values().flat_map(|checkpoint| &checkpoint.inputs);
        for mark in marks.filter(|mark| mark.stream == stream.name) {
            if let Some(time @ None) = of_stream.get_mut(mark.partition as usize) {
                // The savepoint is worth having without it.
                *time = first_unread_time(systems, mark).await.ok();
            }
        }
        times.insert(id.clone(), of_stream);
    }
    Ok(times)
}

/// The timestamp of the next record. Where none has come yet, it will be newer than those before it.
async fn first_unread_time(systems: &Systems, mark: &InputMark) -> Result<i64> {
    let split = Split::new(mark.stream.name.as_str(), mark.partition);
    let mut batches =
        stored::read(&*systems.source(&mark.stream.system)?, split, Some(mark.position.clone()), 0).await?;
    while let Some(batch) = batches.try_next().await? {
        if let Some(record) = batch.records().next() {
            return Ok(record?.timestamp);
        }
    }
    Ok(mark.timestamp.map_or_else(now_ms, |newest| newest.saturating_add(1)))
}
