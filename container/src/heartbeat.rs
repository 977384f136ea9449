//! Keeps a container in touch with its AM, from a thread that no task can hold up.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use grete_connector::system::Patience;
use grete_connector::{Compacted, Systems};
use grete_control::coordinator::{Placement, Run};
use grete_control::messages::{Mode, WorkerReport};
use grete_control::{Heartbeat, Hosting, Identity, Reply};
use grete_core::{Config, Error, Result, setting};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use crate::usage::UsageMeter;
use crate::worker::Setup;
use crate::workers::Workers;

setting! {
    ABSENCE_TIMEOUT: Duration = ["job.coordinator.absence.timeout.ms"], default "1800000";
}

const RETRY_INTERVAL: Duration = Duration::from_millis(200);
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(3);
/// A local AM is never restarted, so a few failed heartbeats in a row mean that the run is over.
const LOCAL_FAILURES: u32 = 3;

pub async fn run(setup: Setup, mut identity: Identity) -> Result<()> {
    let hosting = identity.hosting;
    if hosting == Hosting::Yarn {
        tokio::spawn(crate::abandoned_state::keep_clearing(setup.state_dir.clone()));
    }
    let mut terminated = (hosting != Hosting::Thread).then(|| signal(SignalKind::terminate())).transpose()?;
    // Ctrl-C reaches every process of a local run, and it is for the AM to act on it.
    let _interrupted = (hosting == Hosting::Process).then(|| signal(SignalKind::interrupt())).transpose()?;
    let mut absence = Absence::new(&setup)?;
    let mut workers = Workers::new(setup);
    let mut meter = (hosting != Hosting::Thread).then(UsageMeter::new);
    let mut unanswered = FuturesUnordered::new();
    let (mut sequence, mut told) = (0, Vec::new());
    loop {
        let exit = workers.exit();
        let reports = workers.reports();
        let gist: Vec<_> = reports.iter().map(WorkerReport::gist).collect();
        // A second heartbeat makes the AM answer the first, so news never waits and no connection is dropped.
        if exit.is_some() || unanswered.is_empty() || (gist != told && absence.failures == 0) {
            (sequence, told) = (sequence + 1, gist);
            let (allocation, master) = (identity.allocation.clone(), identity.master.clone());
            let usage = meter.as_mut().and_then(UsageMeter::read);
            let heartbeat = Heartbeat {
                allocation,
                sequence,
                received: workers.received(),
                workers: reports,
                stall: workers.stall(),
                usage,
                exit,
            };
            if let Some(exit) = heartbeat.exit.clone() {
                let delivered = master.call(&heartbeat).await.is_ok();
                if let Some(error) = exit.as_ref().err().filter(|_| delivered && hosting == Hosting::Yarn) {
                    tracing::error!("{error}");
                }
                // The AM tells of the failure. If the process failed too, YARN would publish the end of its log.
                return if delivered { Ok(()) } else { exit };
            }
            unanswered.push(async move { master.call(&heartbeat).await });
        }
        tokio::select! {
            Some(answer) = unanswered.next() => match answer {
                Ok(reply) => {
                    absence.end();
                    match reply {
                        Reply::Unchanged => {}
                        Reply::Orders(orders) => workers.obey(orders),
                        Reply::Look(lookups) => {
                            for answer in lookups.iter().flat_map(|lookup| workers.ask(lookup)) {
                                let master = identity.master.clone();
                                // If the answer is lost, the query times out.
                                tokio::task::spawn_local(async move { master.call(&answer.await?).await });
                            }
                        }
                        Reply::Dismissed => workers.end(Mode::Abandon, Err(dismissed())),
                    }
                }
                Err(error) => {
                    if let Err((mode, reason)) = absence.endure(error, &mut identity).await {
                        workers.end(mode, Err(reason));
                    }
                }
            },
            () = workers.changed() => {}
            Some(()) = async { terminated.as_mut()?.recv().await } => workers.end(Mode::Stop, Ok(())),
        }
    }
}

fn dismissed() -> Error {
    Error::transient("this container is no longer part of the job")
}

/// What a container does while its AM does not answer. Its workers go on meanwhile.
struct Absence {
    failures: u32,
    since: Instant,
    limit: Duration,
    config: Config,
    system: String,
    stream: String,
    coordinator: Option<Compacted>,
}

impl Absence {
    fn new(Setup { config, plan, .. }: &Setup) -> Result<Self> {
        Ok(Self {
            failures: 0,
            since: Instant::now(),
            limit: config.get(&ABSENCE_TIMEOUT)?,
            config: config.clone(),
            system: plan.log_system.clone(),
            stream: plan.coordinator_stream(),
            coordinator: None,
        })
    }

    fn end(&mut self) {
        if self.coordinator.take().is_some() {
            tracing::info!("the AM answers again");
        }
        self.failures = 0;
    }

    /// Looks for a new AM after a failed heartbeat, or says how and why the container must end.
    async fn endure(&mut self, error: Error, identity: &mut Identity) -> Result<(), (Mode, Error)> {
        self.failures += 1;
        if self.failures == 1 {
            self.since = Instant::now();
        }
        sleep(RETRY_INTERVAL).await;
        if identity.hosting != Hosting::Yarn {
            return if self.failures < LOCAL_FAILURES { Ok(()) } else { Err((Mode::Abandon, error)) };
        }
        if self.failures == 1 {
            tracing::warn!("{error}; the job goes on");
        }
        match timeout(LOOK_UP_TIMEOUT, self.look_up(identity)).await {
            Ok(Ok(Some(url))) => identity.master.url = url,
            Ok(Ok(None)) => return Err((Mode::Abandon, dismissed())),
            Ok(Err(_)) | Err(_) => {}
        }
        if self.since.elapsed() > self.limit {
            return Err((Mode::Stop, error.context(format!("{} has passed", ABSENCE_TIMEOUT.key()))));
        }
        Ok(())
    }

    /// Where the run's latest AM serves, unless the run is over or has given this container up.
    async fn look_up(&mut self, identity: &Identity) -> Result<Option<String>> {
        let coordinator = match self.coordinator.take() {
            Some(coordinator) => coordinator,
            None => Compacted::new(Systems::new(&self.config, Patience::Brief).log(&self.system)?, &self.stream),
        };
        let coordinator = self.coordinator.insert(coordinator);
        coordinator.look().await?;
        let placement: Option<Placement> = coordinator.get(&Placement::key(&identity.allocation))?;
        let run = coordinator.get::<Run>(Run::KEY)?.filter(|run| run.id == identity.run && run.ended.is_none());
        Ok(run.filter(|_| placement.is_some_and(|placement| !placement.retired)).map(|run| run.url))
    }
}
