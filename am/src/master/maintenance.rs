//! The AM's I/O on the job's streams, done beside the state machine so that an outage never holds it up.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use grete_connector::Systems;
use grete_connector::system::At;
use grete_control::{AllocationId, HEARTBEAT_INTERVAL, Secret};
use grete_core::settings::ReadUntil;
use grete_core::{Config, Error, ErrorKind, Owner, Result, Split, setting};
use grete_plan::{JobModel, Plan};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout_at};

use crate::coordinator_log::{Claim, CoordinatorLog, fence};
use crate::handle::Handle;
use crate::liveness::RENEWAL;
use crate::machine::{Ends, Event, Write};

setting! {
    MONITOR_INTERVAL_MS: i64 = ["job.coordinator.monitor-partition-change.frequency.ms"], default "5000";
}

pub enum LogRequest {
    Commit(Vec<Write>),
    TakeOver,
}

pub async fn keep_coordinator_log(
    coordinator_log: &mut CoordinatorLog<'_>,
    mut maintenance: UnboundedReceiver<LogRequest>,
    predecessor: Option<&Secret>,
    master: &Handle,
) -> Result<Infallible> {
    let mut renew_at = Instant::now() + RENEWAL;
    loop {
        if Instant::now() >= renew_at {
            coordinator_log.renew().await?;
            renew_at = Instant::now() + RENEWAL;
        }
        match (timeout_at(renew_at, maintenance.recv()).await, predecessor) {
            (Ok(Some(LogRequest::Commit(writes))), _) => {
                coordinator_log.record(writes).await?;
                master.report(Event::Committed);
            }
            (Ok(Some(LogRequest::TakeOver)), Some(secret)) => match coordinator_log.take_over(secret).await? {
                Claim::Held(records) => master.report(Event::TookOver(records)),
                Claim::Waiting(_) | Claim::Over(_) => return Err(Error::permanent("the job could not be taken over")),
            },
            (Ok(_), _) => return std::future::pending().await,
            (Err(_), _) => {}
        }
    }
}

pub async fn keep_fencing(
    plan: &Plan,
    model: Arc<JobModel>,
    systems: &Systems,
    mut requests: UnboundedReceiver<(AllocationId, Vec<Owner>)>,
    master: &Handle,
) -> Result<Infallible> {
    let log = &*systems.log(&plan.log_system)?;
    let model = &*model;
    let mut fences = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some((allocation, owners)) = requests.recv() => {
                fences.push(async move { fence(plan, model, log, &owners).await.map(|()| allocation) });
            }
            Some(fenced) = fences.next() => master.report(Event::Fenced(fenced?)),
            else => return std::future::pending().await,
        }
    }
}

/// Looks for new input partitions.
pub async fn watch_inputs(
    plan: &Plan,
    config: &Config,
    systems: &Systems,
    mut model: Arc<JobModel>,
    master: &Handle,
) -> Result<Infallible> {
    let interval = u64::try_from(config.get(&MONITOR_INTERVAL_MS)?).unwrap_or(0);
    if interval == 0 || plan.bounded || plan.read_until != ReadUntil::Stopped {
        return std::future::pending().await;
    }
    loop {
        sleep(Duration::from_millis(interval)).await;
        match grown_model(plan, config, systems, &model).await {
            Ok(None) => {}
            Ok(Some(grown)) => {
                model = Arc::new(grown);
                master.report(Event::Remodelled(model.clone()));
            }
            Err(error) if error.kind() == ErrorKind::Config => master.report(Event::Failed(error)),
            Err(error) => tracing::warn!("cannot look for new partitions: {error}"),
        }
    }
}

async fn grown_model(plan: &Plan, config: &Config, systems: &Systems, model: &JobModel) -> Result<Option<JobModel>> {
    if !grete_control::discovery::has_grown(model, plan, systems).await? {
        return Ok(None);
    }
    let grown = grete_control::discovery::discover(plan, config, systems, Some(model)).await?;
    let grown = grete_plan::migrate::grow(model, plan, grown, config)?;
    grete_control::streams::create_streams(&grown, plan, systems).await?;
    Ok(Some(grown))
}

/// Looks up where the partitions end that workers are behind in.
pub async fn watch_ends(plan: &Plan, systems: &Systems, master: &Handle) -> Result<Infallible> {
    if plan.bounded {
        return std::future::pending().await;
    }
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        let mut ends = Ends::new();
        for (stream, partitions) in master.behind().await.unwrap_or_default() {
            let splits =
                Vec::from_iter(partitions.iter().map(|partition| Split::new(stream.name.as_str(), *partition)));
            match systems.source(&stream.system)?.locate(&splits, At::Newest).await {
                Ok(newest) => {
                    let offsets = newest.into_iter().map(|position| position.offset);
                    ends.insert(stream, partitions.into_iter().zip(offsets).collect());
                }
                // Not every system can tell. If it is an outage, the workers report it.
                Err(error) => tracing::debug!("cannot look up the end of {stream}: {error}"),
            }
        }
        master.report(Event::Ends(ends));
    }
}
