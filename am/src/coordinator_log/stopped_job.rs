//! Changes to a stopped job. Each holds the job as a run does, so that nothing else writes for it meanwhile.

use std::collections::BTreeSet;

use grete_connector::{Compacted, Systems};
use grete_control::coordinator::{DISCARDED_MODEL_KEY, MODEL_KEY, Run};
use grete_control::migration::Supply;
use grete_control::{Hosting, Outcome, stored};
use grete_core::{Config, Error, Result};
use grete_plan::checkpoint::Checkpoint;
pub use grete_plan::checkpoint::Checkpoints;
use grete_plan::migrate::Migration;
use grete_plan::{JobModel, Plan};

use super::claim::look;
use super::{Claim, CoordinatorLog, already_running};
use crate::liveness::{here, is_live};
use crate::state_dir::state_dir;

/// The checkpoint of each of a model's tasks, which is empty if it has none. It changes nothing.
pub async fn read_checkpoints(plan: &Plan, systems: &Systems, model: &JobModel) -> Result<Checkpoints> {
    Ok(stored::recorded(plan, systems, model.clone(), false).await?.checkpoints)
}

/// Gives a job that has stored nothing what a migration from elsewhere makes.
pub async fn import(
    plan: &Plan,
    config: &Config,
    systems: &Systems,
    migration: Migration,
    supply: Supply<'_>,
) -> Result<()> {
    let mut coordinator_log = CoordinatorLog::new(plan, config, systems, None, visit())?;
    let imported = async {
        coordinator_log.create_stream().await?;
        coordinator_log.enter().await?;
        if coordinator_log.table.get::<JobModel>(MODEL_KEY)?.is_some() {
            return Err(Error::permanent(format!("job {} has begun meanwhile", plan.job)));
        }
        coordinator_log.migrate(migration, supply).await.map(drop)
    }
    .await;
    imported.and(coordinator_log.end(&Ok(Outcome::Stopped)).await)
}

/// Other keys of the checkpoint stream, to write or delete along with the checkpoints.
pub type Entries = Vec<(String, Option<Vec<u8>>)>;

/// Lets `change` rewrite the checkpoints of a job that is not running, and commits them together.
pub async fn rewrite_checkpoints(
    plan: &Plan,
    config: &Config,
    systems: &Systems,
    change: impl AsyncFnOnce(&JobModel, &mut Checkpoints) -> Result<Entries>,
) -> Result<()> {
    let mut coordinator_log = CoordinatorLog::new(plan, config, systems, None, visit())?;
    let rewritten = async {
        let Claim::Held(records) = coordinator_log.open(false).await? else {
            return Err(Error::transient("the job is not free"));
        };
        let table = Compacted::new(coordinator_log.log.clone(), &plan.checkpoint_stream());
        let mut checkpoints = stored::recorded(plan, systems, JobModel::clone(&records.model), true).await?.checkpoints;
        let others = change(&records.model, &mut checkpoints).await?;
        let mut writer = coordinator_log.take_id().await?;
        for (task, checkpoint) in &checkpoints {
            table.put(&mut *writer, &Checkpoint::key(task), checkpoint).await?;
        }
        for (key, value) in others {
            table.write(&mut *writer, &key, value.as_deref()).await?;
        }
        let model = JobModel { generation: records.model.generation + 1, ..JobModel::clone(&records.model) };
        coordinator_log.table.put(&mut *writer, MODEL_KEY, &model).await?;
        writer.commit().await?;
        coordinator_log.writer = Some(writer);
        Ok(())
    }
    .await;
    rewritten.and(coordinator_log.end(&Ok(Outcome::Stopped)).await)
}

/// The job's own streams that exist, the coordinator stream last: those that its code names and those that it recorded.
///
/// What is recorded may be unreadable, which is one reason to reset a job.
pub async fn existing_streams(plan: &Plan, systems: &Systems) -> Result<Vec<String>> {
    let stores = plan.graph.stages.iter().flat_map(|stage| &stage.stores);
    let mut names: BTreeSet<String> = stores.map(|store| plan.changelog_stream(&store.name)).collect();
    names.extend(plan.graph.repartitions().iter().map(|stream| plan.repartition_stream(&stream.id)));
    names.extend([plan.checkpoint_stream(), plan.progress_stream()]);
    // An interrupted migration leaves streams that no model names. Not every system, or principal, can list them.
    let prefixes = [plan.changelog_stream(""), plan.repartition_stream("")];
    let listed = systems.log(&plan.log_system)?.list().await.unwrap_or_default();
    names.extend(listed.into_iter().filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix))));
    if let Some(table) = look(plan, systems).await? {
        if let Ok(Some(run)) = table.get::<Run>(Run::KEY)
            && is_live(&run, None).await
        {
            return Err(already_running(plan, &run));
        }
        let models = [MODEL_KEY, DISCARDED_MODEL_KEY].into_iter().filter_map(|key| table.get::<JobModel>(key).ok()?);
        names.extend(models.flat_map(|model| model.leftovers(plan)));
    }
    names.remove(&plan.coordinator_stream());
    let (log, mut existing) = (systems.log(&plan.log_system)?, Vec::new());
    for name in names.into_iter().chain([plan.coordinator_stream()]) {
        existing.extend(log.describe(&name).await?.map(|_| name));
    }
    Ok(existing)
}

/// Deletes the own streams of a job that is not running, and its state on this host.
pub async fn reset(plan: &Plan, config: &Config, systems: &Systems) -> Result<()> {
    let mut streams = existing_streams(plan, systems).await?;
    let mut coordinator_log = CoordinatorLog::new(plan, config, systems, None, visit())?;
    let coordinator = Vec::from_iter(streams.pop_if(|last| *last == plan.coordinator_stream()));
    let is_readable = |table: Compacted| table.get::<Run>(Run::KEY).is_ok();
    if look(plan, systems).await?.is_some_and(is_readable) {
        coordinator_log.enter().await?;
        coordinator_log.fence_earlier_runs().await?;
    }
    // It goes last, so that an interrupted reset still finds the others.
    for streams in [streams, coordinator] {
        coordinator_log.log.delete(&streams).await?;
    }
    // A copy that stays is harmless: it belongs to a changelog that is gone, and is rebuilt.
    let _ = std::fs::remove_dir_all(state_dir(config, plan, Hosting::Process)?);
    Ok(())
}

/// A run that starts no container.
fn visit() -> Run {
    let id = format!("maintenance-{:012x}", rand::random::<u64>() >> 16);
    Run { id, attempt: 1, home: here(), url: String::new(), renewed_ms: 0, ended: None }
}
