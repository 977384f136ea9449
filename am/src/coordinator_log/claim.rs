//! How a run gets hold of its job, and what it inherits.

use std::sync::Arc;
use std::time::Duration;

use grete_connector::system::{Purpose, StreamSpec};
use grete_connector::{Compacted, Systems};
use grete_control::coordinator::{Affinity, DISCARDED_MODEL_KEY, Grant, Home, Intent, MODEL_KEY, Placement, Run};
use grete_control::migration::{self, Supply};
use grete_control::{Command, Endpoint, Outcome, Secret, stored};
use grete_core::stored::Stored;
use grete_core::{Config, Result, ResultExt, now_ms};
use grete_plan::migrate::{Migration, Recorded};
use grete_plan::{JobModel, Plan};
use tokio::time::{Instant, sleep};

use super::{CoordinatorLog, delete, fence, put};
use crate::liveness::is_live;
use crate::machine::Records;

/// How long a spent job's AM on YARN gets to delete the coordinator stream.
const CLEAN_UP_MS: i64 = 5000;
const HAND_OVER_PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub enum Claim {
    /// The job is ours.
    Held(Records),
    /// The run that is to be replaced still has it.
    Waiting(Records),
    /// An earlier attempt has ended the run.
    Over(Result<Outcome>),
}

/// How a new run would take the job over from what it has stored. It changes nothing.
pub async fn preview(plan: &Plan, config: &Config, systems: &Systems) -> Result<Migration> {
    let table = look(plan, systems).await?;
    let model = table.as_ref().map(|table| table.get(MODEL_KEY)).transpose()?.flatten();
    let is_running = match table.map(|table| table.get::<Run>(Run::KEY)).transpose()?.flatten() {
        Some(run) => is_live(&run, None).await,
        None => false,
    };
    let recorded = match resumable(model, plan, systems).await? {
        Some(model) => Some(stored::recorded(plan, systems, model, false).await?),
        None => None,
    };
    find_migration(plan, config, systems, recorded.as_ref(), is_running).await
}

/// The model that the job last recorded. It changes nothing.
pub async fn recorded_model(plan: &Plan, systems: &Systems) -> Result<Option<JobModel>> {
    Ok(look(plan, systems).await?.map(|table| table.get(MODEL_KEY)).transpose()?.flatten())
}

/// The run that holds the job now. It changes nothing.
pub async fn live_run(plan: &Plan, systems: &Systems) -> Result<Option<Run>> {
    Ok(match recorded_run(plan, systems).await? {
        Some(run) if is_live(&run, None).await => Some(run),
        _ => None,
    })
}

async fn recorded_run(plan: &Plan, systems: &Systems) -> Result<Option<Run>> {
    Ok(look(plan, systems).await?.map(|table| table.get(Run::KEY)).transpose()?.flatten())
}

pub(super) async fn look(plan: &Plan, systems: &Systems) -> Result<Option<Compacted>> {
    let (log, stream) = (systems.log(&plan.log_system)?, plan.coordinator_stream());
    if log.describe(&stream).await?.is_none() {
        return Ok(None);
    }
    let mut table = Compacted::new(log, &stream);
    table.look().await?;
    Ok(Some(table))
}

async fn resumable(recorded: Option<JobModel>, plan: &Plan, systems: &Systems) -> Result<Option<JobModel>> {
    Ok(match recorded {
        Some(model) if plan.bounded && !grete_control::discovery::has_same_inputs(&model, plan, systems).await? => None,
        recorded => recorded,
    })
}

async fn find_migration(
    plan: &Plan,
    config: &Config,
    systems: &Systems,
    recorded: Option<&Recorded>,
    is_running: bool,
) -> Result<Migration> {
    if recorded.is_none() {
        grete_control::streams::check_outputs_unused(plan, systems).await?;
    }
    migration::preview(plan, config, systems, recorded, is_running).await
}

impl CoordinatorLog<'_> {
    /// Claims the job, unless this run is to replace one that still runs.
    pub async fn open(&mut self, replaces: bool) -> Result<Claim> {
        if replaces && self.predecessor().await?.is_some() {
            let migration = preview(self.plan, self.config, self.systems).await?;
            migration::create_streams(&migration, self.plan, self.systems).await?;
            self.drains_predecessor = migration.needs_drain;
            return Ok(Claim::Waiting(Records { model: Arc::new(migration.after.model), ..Records::default() }));
        }
        self.claim().await
    }

    /// Stops the run that is to be replaced, and claims the job.
    pub async fn take_over(&mut self, secret: &Secret) -> Result<Claim> {
        if let Some(run) = self.predecessor().await? {
            let command = if self.drains_predecessor { Command::Drain } else { Command::Stop };
            let stopped = Endpoint::new(&run.url, secret.clone())?.command(command).await;
            stopped.context(|| format!("cannot replace the run {run}"))?;
        }
        let deadline = Instant::now() + HAND_OVER_PATIENCE;
        // A drain takes as long as its backlog does.
        while (self.drains_predecessor || Instant::now() < deadline) && self.predecessor().await?.is_some() {
            sleep(POLL_INTERVAL).await;
        }
        self.claim().await
    }

    async fn predecessor(&mut self) -> Result<Option<Run>> {
        if self.log.describe(&self.plan.coordinator_stream()).await?.is_none() {
            return Ok(None);
        }
        self.table.look().await?;
        Ok(match self.table.get::<Run>(Run::KEY)? {
            Some(run) if run.id != self.run.id && is_live(&run, self.site).await => Some(run),
            _ => None,
        })
    }

    async fn claim(&mut self) -> Result<Claim> {
        self.await_clean_up().await?;
        self.create_stream().await?;
        let earlier_attempt = super::retry(async || self.enter().await).await?;
        if let Some(result) = earlier_attempt.as_ref().and_then(|run| run.ended.clone()) {
            return Ok(Claim::Over(result));
        }
        let intent: Option<Intent> = self.table.get(Intent::KEY)?.filter(|_| earlier_attempt.is_some());
        let mut records = Records { intent, ..Records::default() };
        records
            .affinities
            .extend(self.all(Affinity::KEY_PREFIX)?.into_iter().map(|Affinity { seat, host }| (seat, host)));
        // An attempt records its intent after all that a new run must do, and before it starts any worker.
        if let (Some(model), Some(_)) = (self.table.get(MODEL_KEY)?, &records.intent) {
            records.model = Arc::new(model);
            let placements = self.all::<Placement>(Placement::KEY_PREFIX)?.into_iter();
            records.placements.extend(placements.map(|placement| (placement.allocation.clone(), placement)));
            records
                .grants
                .extend(self.all::<Grant>(Grant::KEY_PREFIX)?.into_iter().map(|grant| (grant.owner.clone(), grant)));
        } else {
            self.fence_earlier_runs().await?;
            records.model = Arc::new(self.settle_model().await?);
        }
        Ok(Claim::Held(records))
    }

    pub(super) async fn create_stream(&mut self) -> Result<()> {
        let stream = StreamSpec { name: self.plan.coordinator_stream(), partitions: 1, purpose: Purpose::Table };
        self.log.create(&[stream]).await?;
        self.table = Compacted::new(self.log.clone(), &self.plan.coordinator_stream());
        Ok(())
    }

    /// Makes this AM the recorded one, and returns the record of its run's previous attempt.
    pub(super) async fn enter(&mut self) -> Result<Option<Run>> {
        let mut writer = self.take_id().await?;
        let earlier = self.table.get::<Run>(Run::KEY)?.filter(|run| run.id == self.run.id);
        self.run.ended = earlier.as_ref().and_then(|run| run.ended.clone());
        let entries = [Some(self.renewed()?), earlier.is_none().then(|| delete(Intent::KEY))];
        for (key, value) in entries.into_iter().flatten() {
            self.table.write(&mut *writer, &key, value.as_deref()).await?;
        }
        writer.commit().await?;
        (self.writer, self.claimed) = (Some(writer), true);
        Ok(earlier)
    }

    /// A spent job's AM deletes the coordinator stream just after YARN has reported its end.
    async fn await_clean_up(&self) -> Result<()> {
        let is_cleaning =
            |run: &Run| run.id != self.run.id && run.home == Home::Yarn && run.ended == Some(Ok(Outcome::Finished));
        if !self.plan.bounded {
            return Ok(());
        }
        if let Some(run) = recorded_run(self.plan, self.systems).await?.filter(is_cleaning) {
            sleep(Duration::from_millis((run.renewed_ms + CLEAN_UP_MS - now_ms()).clamp(0, CLEAN_UP_MS) as u64)).await;
        }
        Ok(())
    }

    /// Revokes every recorded grant, fences its owner, and only then forgets it.
    pub(super) async fn fence_earlier_runs(&mut self) -> Result<()> {
        let mut grants: Vec<Grant> = self.all(Grant::KEY_PREFIX)?;
        let stale = self.table.keys(Grant::KEY_PREFIX).chain(self.table.keys(Placement::KEY_PREFIX));
        let deletions: Vec<_> = stale.map(delete).collect();
        if deletions.is_empty() {
            return Ok(());
        }
        grants.iter_mut().for_each(|grant| grant.revoked.append(&mut grant.tasks));
        self.commit(grants.iter().map(|grant| put(Grant::key(&grant.owner), grant)).collect::<Result<_>>()?).await?;
        let owners = Vec::from_iter(grants.into_iter().map(|grant| grant.owner));
        fence(self.plan, &self.recorded_model(), &*self.log, &owners).await?;
        self.commit(deletions).await
    }

    async fn settle_model(&mut self) -> Result<JobModel> {
        let recorded: Option<JobModel> = self.table.get(MODEL_KEY)?;
        let resumed = resumable(recorded.clone(), self.plan, self.systems).await?;
        let (plan, systems) = (self.plan, self.systems);
        let resumed = match resumed {
            Some(model) => {
                migration::remove_retired(&model, plan, systems).await;
                Some(stored::recorded(plan, systems, model, true).await?)
            }
            None => None,
        };
        let migration = find_migration(plan, self.config, systems, resumed.as_ref(), false).await?;
        let outdated = recorded.filter(|_| resumed.is_none());
        if let Some(outdated) = &outdated {
            tracing::info!("the inputs have changed since the job was interrupted, so it starts afresh");
            self.commit(vec![put(DISCARDED_MODEL_KEY, outdated)?, delete(MODEL_KEY)]).await?;
        }
        if outdated.is_some() || self.table.keys(DISCARDED_MODEL_KEY).next().is_some() {
            self.remove_discarded().await?;
        }
        let resumed = resumed.unwrap_or_default();
        self.migrate(migration, &|cargo, partition| stored::contents(plan, systems, &resumed, cargo, partition)).await
    }

    /// Carries a migration out, and gives the model that is then recorded.
    pub(super) async fn migrate(&mut self, migration: Migration, supply: Supply<'_>) -> Result<JobModel> {
        let (plan, systems) = (self.plan, self.systems);
        if !migration.rewrites {
            migration::create_streams(&migration, plan, systems).await?;
            self.commit(vec![put(MODEL_KEY, &migration.after.model)?]).await?;
            return Ok(migration.after.model);
        }
        // Once a commit is in doubt, only the next claim can tell which model is recorded.
        let mut writer = self.take_id().await?;
        self.writer = None;
        let model = migration::carry_out(migration, plan, systems, supply, &mut *writer).await?;
        self.writer = Some(writer);
        migration::remove_retired(&model, plan, systems).await;
        Ok(model)
    }

    fn all<T: Stored>(&self, prefix: &str) -> Result<Vec<T>> {
        self.table.keys(prefix).filter_map(|key| self.table.get(key).transpose()).collect()
    }
}
