//! The driver for YARN.

mod cluster;
mod diagnostics;
mod tokens;

use std::sync::Arc;

use grete_control::Hosting;
use grete_control::coordinator::{Home, Run};
use grete_core::{Config, Result, ResultExt, setting};
use grete_hadoop::{Registration, Scheduler, Site};
use grete_plan::Plan;
use tokio::net::TcpListener;

use crate::handle::Handle;
use crate::launch_context::{LaunchContext, own_allocation, variable};
use crate::master::{Cluster, Master};
use cluster::YarnCluster;
pub use cluster::container_size;
pub use diagnostics::ending_from;

setting! {
    PORT: u16 = ["cluster-manager.jobcoordinator.url.port"], default "0";
}

/// The file among an AM's logs that lists the containers it started: allocation, seat and node, with tabs between.
pub const CONTAINER_LIST: &str = "containers";

/// Runs the AM that YARN has started in this process. `plan` makes the job's plan from its config.
pub async fn run(launch_context: LaunchContext, plan: impl FnOnce(&Config) -> Result<Plan>) -> Result<()> {
    let mut credentials = grete_hadoop::inherited_credentials()?;
    let site = Site::for_yarn().unwrap_or_else(|_| launch_context.site.clone().into_iter().collect());
    let host = variable("NM_HOST")?;
    let listener = TcpListener::bind((host.as_str(), launch_context.config.get(&PORT)?))
        .await
        .context(|| format!("cannot listen on {host}"))?;
    let port = listener.local_addr()?.port();
    let url = format!("http://{host}:{port}/");
    let scheduler = Scheduler::new(&site, &mut credentials, Registration { host, port, tracking_url: url.clone() })?;
    let (handle, inbox) = Handle::new();
    let mut cluster = YarnCluster::start(scheduler, &site, &launch_context, credentials, url.clone(), handle.clone())?;
    let plan = match plan(&launch_context.config) {
        Ok(plan) => Arc::new(plan),
        Err(error) => {
            cluster.finish(&Err(error.clone()).into()).await?;
            return Err(error);
        }
    };
    let LaunchContext { run: id, config, secret, predecessor, .. } = launch_context;
    let attempt = own_allocation()?.attempt.cast_unsigned();
    tracing::info!("attempt {attempt} of {} as {id}, serving at {url}", plan.job);
    let run = Run { id, attempt, home: Home::Yarn, url, renewed_ms: 0, ended: None };
    let master = Master { config, plan, hosting: Hosting::Yarn, run, secret, predecessor, site: Some(site), handle };
    // YARN has been told of a failure. If the process failed too, YARN would publish the end of its log.
    if let Err(error) = master.run(listener, inbox, &mut cluster).await?.result {
        tracing::error!("the job failed: {error}");
    }
    Ok(())
}
