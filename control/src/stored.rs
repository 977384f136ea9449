//! Reads what a job has stored in its log: checkpoints, the contents of its stores, and its unread records.

use std::collections::BTreeSet;

use futures_util::stream::{self, LocalBoxStream};
use futures_util::{StreamExt, TryStreamExt};
use grete_connector::system::{At, Framing, Position, Source};
use grete_connector::{Compacted, Systems};
use grete_core::batch::{Batch, RawRecord};
use grete_core::{Error, Result, Split, TaskId};
use grete_plan::checkpoint::{Checkpoint, Unbound};
use grete_plan::envelope::{self, Contents};
use grete_plan::migrate::{Cargo, Recorded};
use grete_plan::{JobModel, Plan};

/// The records of one partition, in order.
pub type Batches<'a> = LocalBoxStream<'a, Result<Batch>>;

/// The checkpoints of a model's tasks, which are empty where there are none.
///
/// Only who holds the job, and has fenced its workers, may ask to be `sure` that they are the last. That writes a barrier.
pub async fn recorded(plan: &Plan, systems: &Systems, model: JobModel, sure: bool) -> Result<Recorded> {
    let (log, stream) = (systems.log(&plan.log_system)?, plan.checkpoint_stream());
    let mut table = Compacted::new(log.clone(), &stream);
    match log.describe(&stream).await? {
        Some(_) if sure => table.catch_up().await?,
        Some(_) => table.look().await?,
        None => {}
    }
    let read = |task: TaskId| Ok((task.clone(), table.get(&Checkpoint::key(&task))?.unwrap_or_default()));
    let checkpoints = model.tasks().map(read).collect::<Result<_>>()?;
    Ok(Recorded { model, checkpoints, unbound: table.get(Unbound::KEY)?.unwrap_or_default() })
}

/// The ids of the repartition streams with records that no checkpoint covers.
pub async fn unread(plan: &Plan, systems: &Systems, recorded: &Recorded) -> Result<BTreeSet<String>> {
    let mut ids = BTreeSet::new();
    for (id, stream) in recorded.model.streams.iter().filter(|(_, stream)| stream.is_repartition()) {
        // An interrupted `checkpoint --reset-state` may have left it deleted.
        if systems.log(&plan.log_system)?.describe(&stream.name.name).await?.is_none() {
            continue;
        }
        let cargo = Cargo::Unread(id.clone());
        let mut batches =
            stream::iter(0..stream.partitions).flat_map(|it| contents(plan, systems, recorded, &cargo, it));
        while let Some(batch) = batches.try_next().await? {
            if batch.records().any(|record| record.as_ref().is_ok_and(is_data)) {
                ids.insert(id.clone());
                break;
            }
        }
    }
    Ok(ids)
}

/// Whether a record of a repartition stream is more than a marker or an announcement.
pub fn is_data(record: &RawRecord<'_>) -> bool {
    !matches!(envelope::open(record), Ok(Contents::Control(_)))
}

/// One partition of a store's changelog, or of what is unread in a repartition stream.
pub fn contents<'a>(
    plan: &'a Plan,
    systems: &'a Systems,
    recorded: &'a Recorded,
    cargo: &Cargo,
    partition: u32,
) -> Batches<'a> {
    let cargo = cargo.clone();
    let open = async move {
        let log = systems.log(&plan.log_system)?;
        let missing = || Error::config("the job has no such store or stream");
        let (name, start, least_end) = match &cargo {
            Cargo::State(name) => {
                let (stage, store) = recorded.model.store(name).ok_or_else(missing)?;
                let checkpoint = recorded.checkpoints.get(&TaskId { stage: stage.name.clone(), partition });
                let end =
                    checkpoint.and_then(|checkpoint| checkpoint.changelogs.get(name)).map(|mark| mark.end.clone());
                // Starting at 0 in the checkpoint's own changelog has the reader refuse one that was cut or made anew.
                let start = end.as_ref().map(|end| Position { identity: end.identity.clone(), ..Position::default() });
                (store.changelog(plan), start, end.map_or(0, |end| end.offset))
            }
            Cargo::Unread(id) => {
                let stream = &recorded.model.streams.get(id).ok_or_else(missing)?.name;
                let reader =
                    recorded.model.stages.iter().find(|stage| stage.inputs.contains(id)).ok_or_else(missing)?;
                let checkpoint = recorded.checkpoints.get(&TaskId { stage: reader.name.clone(), partition });
                let mark = checkpoint.into_iter().flat_map(|it| &it.inputs).find(|mark| mark.stream == *stream);
                (stream.name.clone(), mark.map(|mark| mark.position.clone()), 0)
            }
        };
        read(&*log, Split::new(name, partition), start, least_end).await
    };
    stream::once(open).try_flatten().boxed_local()
}

/// A partition from a position, or from its oldest record, up to its present end, which must not be before `least_end`.
pub async fn read(
    source: &dyn Source,
    split: Split,
    start: Option<Position>,
    least_end: i64,
) -> Result<Batches<'static>> {
    let locate =
        async |at| Result::<_>::Ok(source.locate(std::slice::from_ref(&split), at).await?.pop().unwrap_or_default());
    let end = locate(At::Newest).await?.offset;
    if end < least_end {
        return Err(grete_connector::refusals::truncated(&split, least_end, end));
    }
    let start = match start {
        Some(start) => start,
        None => locate(At::Oldest).await?,
    };
    let (next, mut reader) = (start.offset, source.reader());
    reader.subscribe(0, split, start, Framing::Lines);
    let chunks = stream::try_unfold((reader, next), move |(mut reader, next)| async move {
        if next >= end {
            return Result::<_>::Ok(None);
        }
        let chunk = reader.next().await?;
        Ok(Some((stream::iter(chunk.batches).map(Ok), (reader, chunk.next))))
    });
    Ok(chunks.try_flatten().boxed_local())
}
