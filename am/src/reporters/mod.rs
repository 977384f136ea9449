//! Calls the job's metrics reporters, and holds Grete's own.

mod snapshot;

use std::convert::Infallible;

use futures_util::future::join_all;
use grete_connector::Systems;
use grete_connector::system::{Patience, async_trait};
use grete_control::reporter::{Report, Reporter, ReporterProvider, reporters};
use grete_core::{Config, Result, inventory};
use grete_plan::Plan;

use crate::handle::Handle;

pub async fn keep_reporting(plan: &Plan, config: &Config, run: &str, master: &Handle) -> Result<Infallible> {
    // Systems of their own, so that an outage of the metrics' cluster is not taken for the job's.
    let systems = &Systems::new(config, Patience::Brief);
    let keep_calling = async |(interval, mut reporter): (_, Box<dyn Reporter>)| {
        loop {
            tokio::time::sleep(interval).await;
            let Some(status) = &master.status().await else { return };
            if let Err(error) = reporter.report(Report { plan, run, status, systems }).await {
                tracing::warn!("cannot report metrics: {error}");
            }
        }
    };
    join_all(reporters(config)?.into_iter().map(keep_calling)).await;
    std::future::pending().await
}

inventory::submit!(ReporterProvider {
    classes: &["log", "metrics.reporter.LoggingMetricsReporterFactory"],
    open: |_, _| Ok(Box::new(Logger)),
});

struct Logger;

#[async_trait(?Send)]
impl Reporter for Logger {
    async fn report(&mut self, Report { status, .. }: Report<'_>) -> Result<()> {
        let load = status.load();
        let p99 = |latencies: &grete_core::metrics::Latencies| latencies.quantile(0.99).map(|time| time.as_secs_f64());
        tracing::info!(
            target: "metrics",
            state = %status.state,
            trouble = status.trouble.as_ref().map(|trouble| trouble.diagnosis.to_string()),
            containers = status.containers.len(),
            records_in = load.records_in,
            records_out = load.records_out,
            rate_in = load.rate_in.round(),
            lag = load.lag,
            process_p99_seconds = p99(&load.process_latency),
            commit_p99_seconds = p99(&load.commit_latency),
            counters = ?load.counters(),
        );
        Ok(())
    }
}

// Samza's configs often name it, and there is no JMX without a JVM. `plan` says so.
inventory::submit!(ReporterProvider {
    classes: &["none", "metrics.reporter.JmxReporterFactory"],
    open: |_, _| Ok(Box::new(Mute))
});

struct Mute;

#[async_trait(?Send)]
impl Reporter for Mute {
    async fn report(&mut self, _: Report<'_>) -> Result<()> {
        Ok(())
    }
}
