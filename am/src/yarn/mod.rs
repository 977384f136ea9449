//! The driver for YARN.

mod cluster;

use std::sync::Arc;

use grete_hadoop::{Registration, Scheduler, Site};
use grete_model::control::{Hosting, Outcome};
use grete_model::coordinator::{Home, Run};
use grete_model::{Config, Error, ErrorKind, Plan, Result, ResultExt, setting};
use tokio::net::TcpListener;

use cluster::YarnCluster;
pub use cluster::container_size;

use crate::master::{Cluster, Handle, Master};
use crate::parcel::{Parcel, own_allocation, variable};

setting! {
    PORT: u16 = ["cluster-manager.jobcoordinator.url.port"], default "0";
}

/// The file among an AM's logs that lists the containers it started: allocation, seat and node, with tabs between.
pub const CONTAINER_LIST: &str = "containers";

const FINISHED: &str = "The job finished.";
const STOPPED: &str = "The job was stopped.";
const FAILED: &str = "The job failed: ";
const REFUSED: &str = "The job's config is wrong: ";

/// Runs the AM that YARN has started in this process. `plan` makes the job's plan from its config.
pub async fn run(plan: impl FnOnce(&Config) -> Result<Plan>) -> Result<Outcome> {
    let parcel = Parcel::inherited()?;
    let mut credentials = grete_hadoop::inherited_credentials()?;
    let site = Site::for_yarn().unwrap_or_else(|_| parcel.site.clone().into_iter().collect());
    let host = variable("NM_HOST")?;
    let listener = TcpListener::bind((host.as_str(), parcel.config.get(&PORT)?))
        .await
        .context(|| format!("cannot listen on {host}"))?;
    let port = listener.local_addr()?.port();
    let url = format!("http://{host}:{port}/");
    let scheduler = Scheduler::new(&site, &mut credentials, Registration { host, port, tracking_url: url.clone() })?;
    let (handle, inbox) = Handle::new();
    let mut cluster = YarnCluster::start(scheduler, &site, &parcel, credentials, url.clone(), handle.clone())?;
    let plan = match plan(&parcel.config) {
        Ok(plan) => Arc::new(plan),
        Err(error) => {
            cluster.finish(&Err(error.clone())).await?;
            return Err(error);
        }
    };
    let Parcel { run: id, config, secret, predecessor, .. } = parcel;
    let attempt = own_allocation()?.attempt.cast_unsigned();
    tracing::info!("attempt {attempt} of {} as {id}, serving at {url}", plan.job);
    let run = Run { id, attempt, home: Home::Yarn, url, renewed_ms: 0, ended: None };
    let master = Master { config, plan, hosting: Hosting::Yarn, run, secret, predecessor, site: Some(site), handle };
    master.run(listener, inbox, &mut cluster).await
}

/// The end of a run, as YARN's tools will show it.
fn diagnostics(result: &Result<Outcome>) -> String {
    match result {
        Ok(Outcome::Finished) => FINISHED.into(),
        Ok(Outcome::Stopped) => STOPPED.into(),
        Err(error) if error.kind() == ErrorKind::Config => format!("{REFUSED}{error}"),
        Err(error) => format!("{FAILED}{error}"),
    }
}

/// How a run ended, if its application's diagnostics are its AM's.
pub fn result_from(diagnostics: &str) -> Option<Result<Outcome>> {
    let error = |mark, kind| Some(Err(Error::new(kind, diagnostics.split_once(mark)?.1.trim_end())));
    (error(FAILED, ErrorKind::Permanent))
        .or_else(|| error(REFUSED, ErrorKind::Config))
        .or_else(|| diagnostics.contains(STOPPED).then_some(Ok(Outcome::Stopped)))
        .or_else(|| diagnostics.contains(FINISHED).then_some(Ok(Outcome::Finished)))
}
