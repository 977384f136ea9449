//! The driver for YARN.

mod cluster;
mod tokens;

use std::sync::Arc;

use grete_control::coordinator::{Home, Run};
use grete_control::{Hosting, Outcome};
use grete_core::{Config, Error, ErrorKind, Result, ResultExt, setting};
use grete_hadoop::{Registration, Scheduler, Site};
use grete_plan::Plan;
use tokio::net::TcpListener;

use crate::launch_context::{LaunchContext, own_allocation, variable};
use crate::master::{Cluster, Ending, Handle, Master};
use cluster::YarnCluster;
pub use cluster::container_size;

setting! {
    PORT: u16 = ["cluster-manager.jobcoordinator.url.port"], default "0";
}

/// The file among an AM's logs that lists the containers it started: allocation, seat and node, with tabs between.
pub const CONTAINER_LIST: &str = "containers";

const FINISHED: &str = "The job finished.";
const COUNTERS: &str = " Counters: ";
const STOPPED: &str = "The job was stopped.";
const FAILED: &str = "The job failed: ";
const REFUSED: &str = "The job's config is wrong: ";

/// Runs the AM that YARN has started in this process. `plan` makes the job's plan from its config.
pub async fn run(launch_context: LaunchContext, plan: impl FnOnce(&Config) -> Result<Plan>) -> Result<Outcome> {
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
    master.run(listener, inbox, &mut cluster).await?.result
}

/// The end of a run, as YARN's tools will show it.
fn diagnostics(Ending { result, counters }: &Ending) -> String {
    match result {
        Ok(Outcome::Finished) if !counters.is_empty() => format!("{FINISHED}{COUNTERS}{}", serde_json::json!(counters)),
        Ok(Outcome::Finished) => FINISHED.into(),
        Ok(Outcome::Stopped) => STOPPED.into(),
        Err(error) if error.kind() == ErrorKind::Config => format!("{REFUSED}{error}"),
        Err(error) => format!("{FAILED}{error}"),
    }
}

/// How a run ended, if its application's diagnostics are its AM's.
pub fn ending_from(diagnostics: &str) -> Option<Ending> {
    let after = |mark| Some(diagnostics.split_once(mark)?.1.trim_end());
    let error = |mark, kind| {
        let text = after(mark)?;
        Some(Err(match text.rsplit_once("\n  help: ") {
            Some((message, remedy)) => Error::new(kind, message).remedy(remedy),
            None => Error::new(kind, text),
        }))
    };
    let result = (error(FAILED, ErrorKind::Permanent))
        .or_else(|| error(REFUSED, ErrorKind::Config))
        .or_else(|| diagnostics.contains(STOPPED).then_some(Ok(Outcome::Stopped)))
        .or_else(|| diagnostics.contains(FINISHED).then_some(Ok(Outcome::Finished)))?;
    Some(Ending {
        result,
        counters: after(COUNTERS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ending_reads_back_from_its_diagnostics() {
        let counted = Ending { result: Ok(Outcome::Finished), counters: [("a/\"b\"".into(), 7)].into() };
        let others =
            [Ok(Outcome::Stopped), Err(Error::config("bad").remedy("mend it")), Err(Error::permanent("worse"))];
        for ending in others.map(Ending::from).into_iter().chain([counted]) {
            assert_eq!(ending_from(&diagnostics(&ending)), Some(ending));
        }
    }
}
