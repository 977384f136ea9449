//! Carries the state machine's requests to the scheduler and the NodeManagers, and their news back.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use grete_control::{AllocationId, Secret};
use grete_core::settings::{CONTAINER_CORES, CONTAINER_MEMORY_MB};
use grete_core::{Config, Error, Result, setting};
use grete_hadoop::{
    Allocation, Ask, Credentials, FinalStatus, Launch, Node, ResourceManager, Resources, Scheduler, Site, Update,
};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::tokens::FreshTokens;
use crate::handle::Handle;
use crate::launch_context::{LaunchContext, container_environment};
use crate::machine::{Event, Exit, News, Request};
use crate::master::{Cluster, Ending};

setting! {
    POLL_INTERVAL: Duration = ["yarn.am.poll.interval.ms"], default "1000";
    CONTAINER_LABEL: String = ["yarn.container.label"];
}

/// The scheduler never calls back, so it is polled this often for a while whenever news is expected.
const EAGER_INTERVAL: Duration = Duration::from_millis(20);
const EAGER_PERIOD: Duration = Duration::from_secs(3);
const WAITING_INTERVAL: Duration = Duration::from_millis(200);
const NODES_INTERVAL: Duration = Duration::from_secs(60);
/// A recovering ResourceManager may refuse a few calls; one that has forgotten the application refuses all.
const REFUSALS_TOLERATED: u32 = 10;
const DEFAULT_RACK: &str = "/default-rack";

/// What each container asks YARN for.
pub fn container_size(config: &Config) -> Result<Resources> {
    Ok(Resources {
        memory_mb: config.get(&CONTAINER_MEMORY_MB)?.get().into(),
        cores: config.get(&CONTAINER_CORES)?.get(),
    })
}

enum Errand {
    Request(Request),
    Hurry,
    Nodes(Vec<Node>),
    Finish(FinalStatus, String, oneshot::Sender<Result<()>>),
}

/// The way to a [`Session`], which runs beside the state machine.
pub struct YarnCluster {
    errands: mpsc::UnboundedSender<Errand>,
    secret: Secret,
}

impl YarnCluster {
    pub fn start(
        scheduler: Scheduler,
        site: &Site,
        launch_context: &LaunchContext,
        credentials: Credentials,
        url: String,
        master: Handle,
    ) -> Result<Self> {
        let (errands, queue) = mpsc::unbounded_channel();
        let session = Session {
            scheduler,
            ask: Ask {
                resources: container_size(&launch_context.config)?,
                place: None,
                label: launch_context.config.optional(&CONTAINER_LABEL)?,
            },
            tokens: (site.is_secure() && launch_context.keytab.is_some())
                .then(|| FreshTokens::new(site, launch_context.hdfs_roots(), &credentials).into()),
            launch: launch_context.container_launch(credentials)?,
            url,
            web_scheme: site.web_scheme(),
            master,
            idle_interval: launch_context.config.get(&POLL_INTERVAL)?.max(EAGER_INTERVAL),
            eager_until: Instant::now(),
            racks: launch_context.racks.clone().into_iter().collect(),
            unused: HashMap::new(),
        };
        tokio::task::spawn_local(session.run(queue));
        // Under Kerberos, only a keytab opens the client's protocol to an AM.
        if !site.is_secure() || launch_context.keytab.is_some() {
            tokio::task::spawn_local(list_nodes(ResourceManager::new(site)?, errands.clone()));
        }
        Ok(Self { errands, secret: launch_context.secret.clone() })
    }
}

impl Cluster for YarnCluster {
    fn request(&mut self, request: Request) {
        let _ = self.errands.send(Errand::Request(request));
    }

    fn hurry(&mut self) {
        let _ = self.errands.send(Errand::Hurry);
    }

    async fn finish(&mut self, ending: &Ending) -> Result<()> {
        let status = if ending.result.is_ok() { FinalStatus::Succeeded } else { FinalStatus::Failed };
        let (done, finished) = oneshot::channel();
        let _ = self.errands.send(Errand::Finish(status, super::diagnostics::describe(ending, &self.secret), done));
        finished.await?
    }
}

async fn list_nodes(mut resource_manager: ResourceManager, errands: mpsc::UnboundedSender<Errand>) {
    while !errands.is_closed() {
        match resource_manager.nodes().await {
            Ok(nodes) => drop(errands.send(Errand::Nodes(nodes))),
            Err(error) => tracing::debug!("cannot list the cluster's nodes: {error}"),
        }
        sleep(NODES_INTERVAL).await;
    }
}

struct Session {
    scheduler: Scheduler,
    ask: Ask,
    launch: Launch,
    tokens: Option<Rc<FreshTokens>>,
    url: String,
    web_scheme: &'static str,
    master: Handle,
    idle_interval: Duration,
    eager_until: Instant,
    racks: HashMap<String, String>,
    /// Allocations that have been neither started nor released.
    unused: HashMap<AllocationId, Allocation>,
}

impl Session {
    async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Errand>) {
        let (mut refusals, mut was_reachable) = (0, true);
        let mut errands = Vec::new();
        loop {
            let result = self.scheduler.heartbeat().await;
            let interval = match &result {
                Ok(_) if Instant::now() < self.eager_until => EAGER_INTERVAL,
                Ok(_) if self.scheduler.is_waiting() => WAITING_INTERVAL.min(self.idle_interval),
                _ => self.idle_interval,
            };
            let was_reachable = std::mem::replace(&mut was_reachable, result.is_ok());
            match result {
                Ok(update) => {
                    refusals = 0;
                    self.pass_on(update);
                }
                Err(error @ grete_hadoop::Error::Unreachable { .. }) if was_reachable => {
                    tracing::warn!("{error}; the job goes on")
                }
                Err(grete_hadoop::Error::Unreachable { .. }) => {}
                Err(error)
                    if error.is("InvalidResourceRequestException")
                        || error.is("InvalidLabelResourceRequestException") =>
                {
                    let remedy = "check the containers' memory, cores and label against the queue's limits";
                    self.master.report(Event::Failed(Error::config(error).remedy(remedy)));
                }
                Err(error) if error.is("ApplicationAttemptNotFoundException") || refusals >= REFUSALS_TOLERATED => {
                    return self.master.abort(Error::from(error).context("YARN has given up this attempt"));
                }
                Err(_) => refusals += 1,
            }
            if timeout(interval, queue.recv_many(&mut errands, usize::MAX)).await == Ok(0) {
                return;
            }
            for errand in errands.drain(..) {
                match errand {
                    Errand::Request(request) => self.carry_out(request),
                    Errand::Hurry => self.eager_until = Instant::now() + EAGER_PERIOD,
                    Errand::Nodes(nodes) => {
                        self.racks = nodes.into_iter().map(|node| (node.host, node.rack)).collect();
                        self.master.tell(News::Hosts(self.racks.keys().cloned().collect()));
                    }
                    Errand::Finish(status, diagnostics, done) => {
                        return drop(done.send(self.finish(status, &diagnostics).await));
                    }
                }
            }
        }
    }

    async fn finish(&mut self, status: FinalStatus, diagnostics: &str) -> Result<()> {
        loop {
            match self.scheduler.finish(status, diagnostics).await {
                Err(grete_hadoop::Error::Unreachable { .. }) => sleep(self.idle_interval).await,
                result => return Ok(result?),
            }
        }
    }

    fn pass_on(&mut self, update: Update) {
        for allocation in update.inherited {
            self.master.tell(News::Inherited(AllocationId::new(allocation.id)));
        }
        for allocation in update.allocated {
            let id = AllocationId::new(allocation.id);
            self.master.tell(News::Allocated {
                ask: allocation.ask,
                allocation: id.clone(),
                host: allocation.host.clone(),
                logs: std::env::var("USER").ok().map(|user| {
                    format!("{}://{}/node/containerlogs/{id}/{user}", self.web_scheme, allocation.node_http_address)
                }),
            });
            self.unused.insert(id, allocation);
        }
        for completion in update.completed {
            let exit = crate::exits::explain(completion.exit_status, &grete_hadoop::gist_of(&completion.diagnostics));
            self.master.tell(News::Exited(AllocationId::new(completion.id), exit));
        }
        update.preempted.into_iter().for_each(|id| self.master.tell(News::Preempted(AllocationId::new(id))));
        update.unusable_hosts.into_iter().for_each(|host| self.master.tell(News::HostUnusable(host)));
    }

    fn carry_out(&mut self, request: Request) {
        self.eager_until = Instant::now() + EAGER_PERIOD;
        match request {
            Request::Ask { ask, host } => {
                let rack = |host: &String| self.racks.get(host).map_or(DEFAULT_RACK, String::as_str).to_owned();
                self.scheduler
                    .ask(ask, Ask { place: host.map(|host| (host.clone(), rack(&host))), ..self.ask.clone() });
            }
            Request::Cancel(ask) => self.scheduler.cancel(ask),
            Request::Launch { allocation, seat } => self.start_container(allocation, seat),
            Request::Release(allocation) => {
                self.unused.remove(&allocation);
                allocation.0.parse().into_iter().for_each(|id| self.scheduler.release(id));
            }
            Request::Avoid { host, avoid } => self.scheduler.avoid(host, avoid),
        }
    }

    fn start_container(&mut self, id: AllocationId, seat: u32) {
        let Some(allocation) = self.unused.remove(&id) else { return };
        if let Err(error) = list_container(&allocation, seat) {
            tracing::warn!("`grete logs` will not find {id} once it has ended: {error}");
        }
        let (mut launch, master, tokens) = (self.launch.clone(), self.master.clone(), self.tokens.clone());
        launch.environment.extend(container_environment(&self.url, &id, seat));
        tokio::task::spawn_local(async move {
            if let Some(tokens) = tokens {
                match tokens.get().await {
                    Ok(fresh) => launch.credentials.merge(fresh),
                    Err(error) => tracing::warn!("{id} can start only if its node has the package already: {error}"),
                }
            }
            match allocation.start(&launch).await {
                Ok(()) => {}
                Err(error) if error.is("InvalidContainerException") => {
                    master.tell(News::Exited(id, Exit::Taken(error.into())))
                }
                Err(error) => {
                    master.tell(News::Exited(id, Exit::Failed(Error::from(error).context("cannot start it"))))
                }
            }
        });
    }
}

/// YARN forgets where an ended container ran, although its logs stay there.
fn list_container(allocation: &Allocation, seat: u32) -> Result<()> {
    let path = Path::new(&crate::launch_context::variable("SAMZA_LOG_DIR")?).join(super::CONTAINER_LIST);
    let mut list = std::fs::File::options().create(true).append(true).open(path)?;
    Ok(list.write_all(format!("{}\t{seat}\t{}\n", allocation.id, allocation.node_http_address).as_bytes())?)
}
