//! The AM's hold on the coordinator stream, which lets one AM of one run write at a time.

mod claim;
pub mod stopped_job;

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::try_join_all;
use grete_connector::system::{Log, Writer};
use grete_connector::{Compacted, Systems};
use grete_control::Outcome;
use grete_control::coordinator::{Affinity, DISCARDED_MODEL_KEY, Grant, Intent, MODEL_KEY, Placement, Run};
use grete_core::stored::Stored;
use grete_core::{Config, Error, ErrorKind, Owner, Result, now_ms};
use grete_hadoop::Site;
use grete_plan::{JobModel, Plan};

use crate::machine::Write;
pub use claim::{Claim, live_run, preview, recorded_model};

/// An outage is waited out below this level, so an error that comes back this often will stay.
const TRIES: u32 = 8;
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// A key, and its new value or its deletion.
type Entry = (String, Option<Vec<u8>>);

fn put(key: impl Into<String>, value: &impl Stored) -> Result<Entry> {
    Ok((key.into(), Some(value.to_stored()?)))
}

fn delete(key: impl Into<String>) -> Entry {
    (key.into(), None)
}

pub struct CoordinatorLog<'a> {
    plan: &'a Plan,
    config: &'a Config,
    systems: &'a Systems,
    site: Option<&'a Site>,
    log: Rc<dyn Log>,
    table: Compacted,
    /// Absent while in use, so that one whose call was dropped is never used again.
    writer: Option<Box<dyn Writer>>,
    run: Run,
    claimed: bool,
    /// Whether the run that this one replaces must empty its repartition streams first.
    drains_predecessor: bool,
}

impl<'a> CoordinatorLog<'a> {
    pub fn new(
        plan: &'a Plan,
        config: &'a Config,
        systems: &'a Systems,
        site: Option<&'a Site>,
        run: Run,
    ) -> Result<Self> {
        let log = systems.log(&plan.log_system)?;
        let table = Compacted::new(log.clone(), &plan.coordinator_stream());
        Ok(Self {
            plan,
            config,
            systems,
            site,
            log,
            table,
            writer: None,
            run,
            claimed: false,
            drains_predecessor: false,
        })
    }

    /// Commits the state machine's writes.
    pub async fn record(&mut self, writes: Vec<Write>) -> Result<()> {
        let mut entries = Vec::new();
        for write in writes {
            let entry = match write {
                Write::Model(model) => put(MODEL_KEY, &*model)?,
                Write::Intent(intent) => put(Intent::KEY, &intent)?,
                Write::Placement(placement) => put(Placement::key(&placement.allocation), &placement)?,
                Write::Affinity(affinity) => put(Affinity::key(affinity.seat), &affinity)?,
                Write::Grant(grant) => put(Grant::key(&grant.owner), &grant)?,
                Write::Forget(allocation, owners) => {
                    entries.extend(owners.iter().map(Grant::key).map(delete));
                    delete(Placement::key(&allocation))
                }
            };
            entries.push(entry);
        }
        self.commit(entries).await
    }

    /// Shows that the run is alive, and notices if it has lost the job.
    pub async fn renew(&mut self) -> Result<()> {
        if self.claimed { self.commit(vec![self.renewed()?]).await } else { Ok(()) }
    }

    /// Whether the job leaves nothing behind after ending like this.
    pub fn is_spent(&self, result: &Result<Outcome>) -> bool {
        self.claimed && self.plan.bounded && *result == Ok(Outcome::Finished)
    }

    /// Records the end of the run. For a spent job, it also deletes every stream but the coordinator stream.
    pub async fn end(&mut self, result: &Result<Outcome>) -> Result<()> {
        if !self.claimed {
            return Ok(());
        }
        let mut entries = Vec::new();
        if self.is_spent(result) {
            self.table.catch_up().await?;
            if let Some(model) = self.table.get::<JobModel>(MODEL_KEY)? {
                grete_control::streams::complete_outputs(self.plan, self.systems).await?;
                entries = vec![put(DISCARDED_MODEL_KEY, &model)?, delete(MODEL_KEY)];
            }
        }
        self.run.ended = Some(result.clone());
        entries.push(self.renewed()?);
        self.commit(entries).await?;
        if self.is_spent(result) { self.remove_discarded().await } else { Ok(()) }
    }

    /// The last step of a spent job. Until YARN knows of the end, another attempt needs this stream to learn of it.
    pub async fn remove_coordinator_stream(&self) -> Result<()> {
        self.log.delete(&[self.plan.coordinator_stream()]).await
    }

    async fn remove_discarded(&mut self) -> Result<()> {
        self.table.catch_up().await?;
        let Some(model) = self.table.get::<JobModel>(DISCARDED_MODEL_KEY)? else { return Ok(()) };
        grete_control::streams::remove_streams(&model, self.plan, self.systems).await?;
        self.commit(vec![delete(DISCARDED_MODEL_KEY)]).await
    }

    fn renewed(&self) -> Result<Entry> {
        put(Run::KEY, &Run { renewed_ms: now_ms(), ..self.run.clone() })
    }

    /// Entries are whole values, so a commit whose outcome is unknown is simply made again.
    async fn commit(&mut self, entries: Vec<Entry>) -> Result<()> {
        retry(async || {
            let mut writer = match self.writer.take() {
                Some(writer) => writer,
                None => self.take_id().await?,
            };
            for (key, value) in &entries {
                self.table.write(&mut *writer, key, value.as_deref()).await?;
            }
            writer.commit().await?;
            self.writer = Some(writer);
            Ok(())
        })
        .await
    }

    /// The first look spares a rightful AM from being fenced, and the second is the one that counts.
    async fn take_id(&mut self) -> Result<Box<dyn Writer>> {
        self.check_right().await?;
        let writer = grete_control::streams::take_id(self.plan, &self.recorded_model(), &*self.log, "am").await?;
        self.check_right().await?;
        Ok(writer)
    }

    /// For naming the streams that may have been written. It is empty if none can be read, which a reset must get past.
    fn recorded_model(&self) -> JobModel {
        self.table.get(MODEL_KEY).ok().flatten().unwrap_or_default()
    }

    async fn check_right(&mut self) -> Result<()> {
        self.table.catch_up().await?;
        let Some(holder) = self.table.get::<Run>(Run::KEY)? else { return Ok(()) };
        if holder.id == self.run.id && holder.attempt <= self.run.attempt {
            Ok(())
        } else if holder.id == self.run.id || self.claimed {
            Err(Error::permanent(format!("job {} has been taken over by an AM {holder}", self.plan.job)))
        } else if crate::liveness::is_live(&holder, self.site).await {
            Err(already_running(self.plan, &holder))
        } else {
            Ok(())
        }
    }
}

/// The error for a second run of one job.
pub fn already_running(Plan { job, .. }: &Plan, holder: &Run) -> Error {
    Error::permanent(format!("job {job} is already running {holder}"))
        .remedy(format!("end it with `grete stop {job}`, hand it over with `submit --replace`, or set another job.id"))
}

/// Ends the open transactions of these workers, and refuses their later writes.
pub async fn fence(plan: &Plan, model: &JobModel, log: &dyn Log, owners: &[Owner]) -> Result<()> {
    try_join_all(
        owners
            .iter()
            .map(|owner| retry(async move || grete_control::streams::take_id(plan, model, log, owner).await.map(drop))),
    )
    .await
    .map(drop)
}

async fn retry<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    for tries in 1..TRIES {
        match attempt().await {
            Err(error) if matches!(error.kind(), ErrorKind::Fenced | ErrorKind::Transient) => {
                tracing::debug!("trying the coordinator stream again: {error}");
                tokio::time::sleep(RETRY_INTERVAL * (tries - 1)).await;
            }
            result => return result,
        }
    }
    attempt().await
}
