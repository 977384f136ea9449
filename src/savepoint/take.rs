//! Writes a savepoint.
//!
//! Workers commit separately, so only a job that commits nothing has one state. A running job is paused, and the copy
//! counts only if the checkpoints are the same after it as before.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use grete_client::StreamJob;
use grete_connector::Systems;
use grete_connector::system::{Extent, Patience, WholeFile};
use grete_control::stored::{self, Batches};
use grete_control::{Command, LONGEST_PAUSE};
use grete_core::batch::{BATCH_BYTES, BatchBuilder, OutBatch};
use grete_core::stored::Stored;
use grete_core::stream::Capabilities;
use grete_core::{Config, Error, ErrorKind, Result, ResultExt, Split, now_ms};
use grete_plan::Plan;
use grete_plan::checkpoint::InputMark;
use grete_plan::migrate::{Cargo, Recorded};
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};

use super::{Folder, Listing, MANIFEST, Manifest, SEAL, file_name, progress_bar, to_value};

const PAUSE_PATIENCE: Duration = Duration::from_secs(60);
const PAUSE_POLL: Duration = Duration::from_millis(20);

/// Gives the savepoint's size in bytes.
pub async fn take(plan: &Plan, config: &Config, url: &str) -> Result<u64> {
    let systems = Systems::new(config, Patience::Brief);
    let folder = Folder::at(url, config)?;
    read_recorded(plan, &systems).await?;
    folder.files.create_folder(&folder.path)?;
    let Some(run) = grete_am::live_run(plan, &systems).await? else { return write(&folder, plan, &systems).await };

    let job = grete_client::find_job(&run.id).await?;
    let pause = async {
        until_paused(&*job).await?;
        write(&folder, plan, &systems).await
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

async fn write(folder: &Folder, plan: &Plan, systems: &Systems) -> Result<u64> {
    let recorded = read_recorded(plan, systems).await?;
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
            file.fill(batches, matches!(cargo, Cargo::Unread(_)), &progress).await?;
            files.extend(file.close()?);
        }
    }
    let input_times = input_times(systems, &recorded).await?;
    progress.finish_and_clear();
    if read_recorded(plan, systems).await? != recorded {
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
    async fn fill(&mut self, mut batches: Batches<'_>, is_repartition: bool, progress: &ProgressBar) -> Result<()> {
        let mut open = BatchBuilder::default();
        while let Some(batch) = batches.try_next().await? {
            for record in batch.records() {
                let record = record?;
                if !is_repartition || stored::is_data(&record) {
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
