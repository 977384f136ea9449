//! Carries a [`Migration`] out.
//!
//! Records are copied into streams that the recorded model does not use. One transaction then records the new model with
//! its checkpoints. A crash before it leaves the job as it was, and one after it only leaves old streams to delete.

use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use grete_connector::system::{At, Log, Purpose, StreamSpec, Writer};
use grete_connector::{Compacted, Systems};
use grete_core::batch::{BATCH_BYTES, BatchBuilder};
use grete_core::stored::Stored;
use grete_core::{Config, Error, Result, ResultExt, Split, TaskId, now_ms};
use grete_plan::checkpoint::{ChangelogMark, Checkpoint, Unbound};
use grete_plan::migrate::{Cargo, Circumstances, Migration, Recorded, Transfer, migrate};
use grete_plan::replay::Replay;
use grete_plan::{JobModel, Plan};

use crate::coordinator::MODEL_KEY;
use crate::stored::{self, Batches};
use crate::{discovery, streams};

/// What the open batches of a transfer may take together.
const OPEN_BYTES: usize = 16 << 20;

/// Gives one partition of what is to be transferred.
pub type Supply<'a> = &'a dyn Fn(&Cargo, u32) -> Batches<'a>;

/// How a job would get from what it has recorded, if anything, to a plan. It changes nothing.
pub async fn preview(
    plan: &Plan,
    config: &Config,
    systems: &Systems,
    recorded: Option<&Recorded>,
    is_running: bool,
) -> Result<Migration> {
    let model = discovery::discover(plan, config, systems, recorded.map(|recorded| &recorded.model)).await?;
    let migration = match recorded {
        None => Migration::first(model),
        Some(recorded) => {
            let mut circumstances = Circumstances { unread: None, is_import: false, now: now_ms() };
            let unchanged =
                migrate(recorded, plan, model.clone(), config, &circumstances).ok().filter(|it| !it.rewrites);
            if unchanged.is_none() && !is_running {
                circumstances.unread = Some(stored::unread(plan, systems, recorded).await?);
            }
            unchanged.map_or_else(|| migrate(recorded, plan, model, config, &circumstances), Ok)?
        }
    };
    if migration.rewrites && recorded.is_some() {
        refuse_orphaned_replays(&migration.after.model, plan, systems).await?;
    }
    let mut kept = migration.after.model.own_streams(plan);
    kept.retain(|stream| !migration.fresh_streams.contains(&stream.name));
    systems.log(&plan.log_system)?.check(&kept).await?;
    Ok(migration)
}

/// A dead letter that is handed back waits for the task that reads the stream it came from.
async fn refuse_orphaned_replays(model: &JobModel, plan: &Plan, systems: &Systems) -> Result<()> {
    let mut table = Compacted::new(systems.log(&plan.log_system)?, &plan.checkpoint_stream());
    table.look().await?;
    let is_read = |name: &str| model.streams.values().flat_map(|it| it.members()).any(|it| it.name.name == name);
    match table.keys(Replay::ALL).filter_map(Replay::origin).map(|origin| origin.stream).find(|name| !is_read(name)) {
        None => Ok(()),
        Some(name) => {
            Err(Error::config(format!("dead letters wait to be replayed into {name}, which this change ends"))
                .remedy("start the job once without that change"))
        }
    }
}

/// Creates the new model's streams, and makes sure that those which are to start empty are.
pub async fn create_streams(migration: &Migration, plan: &Plan, systems: &Systems) -> Result<()> {
    let log = systems.log(&plan.log_system)?;
    let mut used = Vec::new();
    for stream in migration.after.model.data_streams(plan) {
        if migration.fresh_streams.contains(&stream.name) && is_used(&*log, &stream).await? {
            used.push(stream.name);
        }
    }
    if !used.is_empty() {
        log.delete(&used).await?;
    }
    streams::create_streams(&migration.after.model, plan, systems).await
}

async fn is_used(log: &dyn Log, stream: &StreamSpec) -> Result<bool> {
    let Some(info) = log.describe(&stream.name).await? else { return Ok(false) };
    let ends = log.locate(&Split::all(&stream.name, info.partitions), At::Newest).await?;
    Ok(info.partitions != stream.partitions || ends.iter().any(|end| end.offset > 0))
}

/// Gives the new model once it is recorded. The caller must hold the job, with a writer that has nothing open.
pub async fn carry_out(
    mut migration: Migration,
    plan: &Plan,
    systems: &Systems,
    supply: Supply<'_>,
    writer: &mut dyn Writer,
) -> Result<JobModel> {
    let log = systems.log(&plan.log_system)?;
    create_streams(&migration, plan, systems).await?;
    migration.changes.iter().for_each(|change| tracing::info!("{change}"));
    for promise in &migration.promises {
        let mut sink = systems.sink(&promise.stream.system)?.writer().await?;
        sink.resume(&Split::new(promise.stream.name.as_str(), promise.task), Some(&promise.promise)).await?;
    }
    for transfer in &migration.transfers {
        let (Cargo::State(name) | Cargo::Unread(name)) = &transfer.cargo;
        copy(transfer, &mut migration.after, plan, &*log, supply, writer)
            .await
            .context(|| format!("cannot move {name}"))?;
    }

    let Recorded { model, checkpoints, unbound } = migration.after;
    if migration.rewrites {
        let mut table = Compacted::new(log.clone(), &plan.checkpoint_stream());
        table.catch_up().await?;
        let mut entries: std::collections::BTreeMap<String, Option<Vec<u8>>> =
            table.keys(Checkpoint::KEY_PREFIX).map(|key| (key.to_owned(), None)).collect();
        for (task, checkpoint) in &checkpoints {
            entries.insert(Checkpoint::key(task), Some(checkpoint.to_stored()?));
        }
        entries.insert(Unbound::KEY.into(), Some(unbound.to_stored()?));
        for (key, value) in entries {
            table.write(writer, &key, value.as_deref()).await?;
        }
    }
    Compacted::new(log.clone(), &plan.coordinator_stream()).put(writer, MODEL_KEY, &model).await?;
    writer.commit().await?;
    Ok(model)
}

/// Deletes the streams that a recorded model has retired. If that fails, they only take room until the job is reset.
pub async fn remove_retired(model: &JobModel, plan: &Plan, systems: &Systems) {
    let remove = async { systems.log(&plan.log_system)?.delete(&model.retired).await };
    if !model.retired.is_empty()
        && let Err(error) = remove.await
    {
        tracing::warn!("cannot delete {}, which the job no longer uses: {}", model.retired.join(", "), error.message());
    }
}

/// Fills a new stream. For a store, it also tells the new checkpoints where the changelog ends.
async fn copy(
    transfer: &Transfer,
    after: &mut Recorded,
    plan: &Plan,
    log: &dyn Log,
    supply: Supply<'_>,
    writer: &mut dyn Writer,
) -> Result<()> {
    let (name, purpose) = match &transfer.cargo {
        Cargo::State(store) => {
            (after.model.store(store).expect("it moves into the model").1.changelog(plan), Purpose::Changelog)
        }
        Cargo::Unread(id) => (after.model.streams[id].name.name.clone(), Purpose::Repartition),
    };
    let target = log.target(&name).await?.ok_or_else(|| Error::transient(format!("{name} does not exist")))?;
    let limit = (OPEN_BYTES / transfer.to as usize).min(BATCH_BYTES).min(target.max_batch_bytes);
    let splits = Split::all(&name, transfer.to);
    let mut open = Vec::from_iter(splits.iter().map(|_| BatchBuilder::default()));
    let between_commits = Duration::from_secs(1).min(plan.transaction_timeout / 4);
    let mut committed = Instant::now();
    for partition in 0..transfer.from {
        let mut batches = supply(&transfer.cargo, partition);
        while let Some(batch) = batches.try_next().await? {
            for record in batch.records() {
                let record = record?;
                if purpose == Purpose::Repartition && !stored::is_data(&record) {
                    continue;
                }
                for target in transfer.targets(partition, record.key)?.map(|target| target as usize) {
                    if let Some(full) = open[target].push(&record, limit) {
                        writer.write(&splits[target], full).await?;
                    }
                }
            }
            if writer.is_full() || committed.elapsed() > between_commits {
                writer.commit().await?;
                committed = Instant::now();
            }
        }
    }
    for (split, builder) in splits.iter().zip(&mut open) {
        if let Some(last) = builder.finish() {
            writer.write(split, last).await?;
        }
    }
    writer.commit().await?;

    let Cargo::State(store) = &transfer.cargo else { return Ok(()) };
    let stage = after.model.store(store).expect("it moves into the model").0.name.clone();
    for (end, partition) in log.locate(&splits, At::Newest).await?.into_iter().zip(0..) {
        let mark = ChangelogMark { end, lineage: format!("moved-{:x}", now_ms()) };
        let checkpoint = after.checkpoints.entry(TaskId { stage: stage.clone(), partition }).or_default();
        checkpoint.changelogs.insert(store.clone(), mark);
    }
    Ok(())
}
