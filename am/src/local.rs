//! The drivers for one machine, on which a container is a thread or a child process.

use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Arc;

use grete_connector::block_on;
use grete_control::coordinator::Run;
use grete_control::{AllocationId, Endpoint, Hosting, Identity, Outcome, Secret};
use grete_core::{Config, Error, Result, ResultExt};
use grete_plan::Plan;
use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use crate::handle::Handle;
use crate::launch_context::{CONTEXT_FILE, LaunchContext, container_environment};
use crate::machine::{Exit, News, Request};
use crate::master::{Cluster, Ending, Master};
use crate::state_dir::state_dir;

/// How much of a dead process's stderr explains its death.
const STDERR_TAIL_BYTES: usize = 1024;

/// Runs a container on the calling thread.
pub type RunContainer = Arc<dyn Fn(Identity) -> Result<()> + Send + Sync>;

/// What the containers of a local run are.
#[derive(Clone)]
pub enum Containers {
    /// Threads that call this function.
    Threads(RunContainer),
    /// Children that run this binary's `container` command.
    Processes,
}

/// An AM that runs on a thread of this process.
pub struct LocalRun {
    /// Who and where it is.
    pub run: Run,
    /// What other processes need to control it.
    pub secret: Secret,
    /// The way to control it from this one.
    pub handle: Handle,
    /// How it ended, once it has.
    pub ended: watch::Receiver<Option<Ending>>,
}

/// Starts a run. With the secret of the job's running one, it replaces that.
pub fn start(config: Config, plan: Arc<Plan>, containers: Containers, predecessor: Option<Secret>) -> Result<LocalRun> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").context(|| "cannot listen on the loopback address")?;
    listener.set_nonblocking(true)?;
    let run = Run {
        id: format!("local-{:012x}", rand::random::<u64>() >> 16),
        attempt: 1,
        home: crate::liveness::here(),
        url: format!("http://{}/", listener.local_addr()?),
        renewed_ms: 0,
        ended: None,
    };
    let secret = Secret::generate();
    let (handle, inbox) = Handle::new();
    let hosting = if matches!(containers, Containers::Processes) { Hosting::Process } else { Hosting::Thread };
    let launcher = match containers {
        Containers::Threads(function) => Launcher::Thread(function),
        Containers::Processes => {
            let mut file = NamedTempFile::with_prefix("grete-")?;
            file.write_all(&serde_json::to_vec(&LaunchContext::new(run.id.clone(), config.clone(), secret.clone()))?)?;
            Launcher::Process(file)
        }
    };
    let mut cluster = LocalCluster {
        launcher,
        run: run.clone(),
        secret: secret.clone(),
        state_dir: state_dir(&config, &plan, hosting)?,
        bounded: plan.bounded,
        master: handle.clone(),
        allocated: 0,
        leashes: HashMap::new(),
        children: JoinSet::new(),
    };
    let master = Master {
        config,
        plan,
        hosting,
        run: run.clone(),
        secret: secret.clone(),
        predecessor,
        site: None,
        handle: handle.clone(),
    };
    let (end, ended) = watch::channel(None);
    std::thread::Builder::new().name("am".into()).spawn(move || {
        let result = block_on(async move { master.run(listener.try_into()?, inbox, &mut cluster).await });
        end.send_replace(Some(result.unwrap_or_else(|error| Err(error).into())));
    })?;
    Ok(LocalRun { run, secret, handle, ended })
}

enum Launcher {
    Thread(RunContainer),
    /// With the owner-only file that holds the launch context.
    Process(NamedTempFile),
}

struct LocalCluster {
    launcher: Launcher,
    run: Run,
    secret: Secret,
    state_dir: std::path::PathBuf,
    bounded: bool,
    master: Handle,
    allocated: u32,
    /// Dropping one kills its process.
    leashes: HashMap<AllocationId, oneshot::Sender<()>>,
    children: JoinSet<()>,
}

impl Cluster for LocalCluster {
    fn request(&mut self, request: Request) {
        match request {
            Request::Ask { ask, .. } => {
                self.allocated += 1;
                let kind = if matches!(self.launcher, Launcher::Thread(_)) { "thread" } else { "process" };
                let allocation = AllocationId::new(format_args!("{kind}-{}", self.allocated));
                self.master.tell(News::Allocated { ask: Some(ask), allocation, host: "localhost".into(), logs: None });
            }
            Request::Launch { allocation, seat } => {
                if let Err(error) = self.launch(allocation.clone(), seat) {
                    self.master.tell(News::Exited(allocation, Exit::Failed(error.context("cannot start it"))));
                }
            }
            Request::Release(allocation) => drop(self.leashes.remove(&allocation)),
            Request::Cancel(_) | Request::Avoid { .. } => {}
        }
    }

    async fn finish(&mut self, Ending { result, .. }: &Ending) -> Result<()> {
        self.leashes.clear();
        while self.children.join_next().await.is_some() {}
        if self.bounded && *result == Ok(Outcome::Finished) {
            // There may be no state at all, and the folder above may hold that of other jobs.
            let _ = std::fs::remove_dir_all(&self.state_dir);
            let _ = self.state_dir.parent().filter(|parent| parent.ends_with(".grete/state")).map(std::fs::remove_dir);
        }
        Ok(())
    }
}

impl LocalCluster {
    fn launch(&mut self, allocation: AllocationId, seat: u32) -> Result<()> {
        let master = self.master.clone();
        match &self.launcher {
            Launcher::Thread(function) => {
                let function = function.clone();
                let identity = Identity {
                    run: self.run.id.clone(),
                    allocation: allocation.clone(),
                    master: Endpoint::new(&self.run.url, self.secret.clone())?,
                    hosting: Hosting::Thread,
                    state_dir: self.state_dir.clone(),
                };
                std::thread::Builder::new().name(format!("container-{seat}")).spawn(move || {
                    master
                        .tell(News::Exited(allocation, function(identity).map_or_else(Exit::Failed, |()| Exit::Clean)));
                })?;
            }
            Launcher::Process(launch_context) => {
                let child = tokio::process::Command::new(std::env::current_exe()?)
                    .arg("container")
                    .envs(container_environment(&self.run.url, &allocation, seat))
                    .env(CONTEXT_FILE, launch_context.path())
                    .stderr(Stdio::piped())
                    .kill_on_drop(true)
                    .spawn()?;
                let (leash, released) = oneshot::channel();
                self.leashes.insert(allocation.clone(), leash);
                while self.children.try_join_next().is_some() {}
                self.children.spawn(async move {
                    master
                        .tell(News::Exited(allocation, supervise(child, released).await.unwrap_or_else(Exit::Failed)));
                });
            }
        }
        Ok(())
    }
}

/// Passes a child's stderr on until it ends or is released.
async fn supervise(mut child: tokio::process::Child, mut released: oneshot::Receiver<()>) -> Result<Exit> {
    let mut stderr = child.stderr.take().ok_or_else(|| Error::transient("it has no stderr"))?;
    let (mut tail, mut buffer, mut open) = (VecDeque::new(), [0; 4096], true);
    let status = loop {
        tokio::select! {
            biased;
            _ = &mut released => {
                child.kill().await?;
                return Ok(Exit::Clean);
            }
            read = stderr.read(&mut buffer), if open => {
                let bytes = &buffer[..read?];
                open = !bytes.is_empty();
                let _ = std::io::stderr().write_all(bytes);
                tail.extend(bytes);
                tail.drain(..tail.len().saturating_sub(STDERR_TAIL_BYTES));
            }
            status = child.wait() => break status?,
        }
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    Ok(crate::exits::explain(code, String::from_utf8_lossy(tail.make_contiguous()).trim()))
}
