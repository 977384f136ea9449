//! Metrics reporters, which the AM calls at intervals with the whole job's status.

use std::time::Duration;

use grete_connector::Systems;
use grete_connector::provider::Provider;
use grete_connector::system::async_trait;
use grete_core::{Config, Result, ResultExt, inventory, setting};
use grete_plan::Plan;

use crate::Status;

setting! {
    REPORTERS: Vec<String> = ["metrics.reporters"], default "";
    CLASS: String = ["metrics.reporter.*.class"];
    INTERVAL_SECONDS: std::num::NonZeroU64 = ["metrics.reporter.*.interval"], default "60";
}

/// A kind of reporter. Register one from any crate with `inventory::submit!`.
pub struct ReporterProvider {
    /// The values of `metrics.reporter.N.class` that choose it, without `org.apache.` or `samza.`; the short one first.
    pub classes: &'static [&'static str],
    /// Makes the named reporter from its `metrics.reporter.NAME.*` settings. It does no I/O.
    pub open: fn(name: &str, config: &Config) -> Result<Box<dyn Reporter>>,
}

inventory::collect!(ReporterProvider);

impl Provider for ReporterProvider {
    fn names(&self) -> &'static [&'static str] {
        self.classes
    }
}

/// Sends metrics somewhere. An error is logged, and never harms the job.
#[async_trait(?Send)]
pub trait Reporter {
    /// Sends one report. It shares the AM's thread, and must not block it.
    async fn report(&mut self, report: Report<'_>) -> Result<()>;
}

/// What a reporter is given.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    /// The job's plan.
    pub plan: &'a Plan,
    /// The run's name.
    pub run: &'a str,
    /// How the job is doing.
    pub status: &'a Status,
    /// The job's systems.
    pub systems: &'a Systems,
}

/// The reporters that a config names, each with its interval.
pub fn reporters(config: &Config) -> Result<Vec<(Duration, Box<dyn Reporter>)>> {
    let open = |name: String| {
        let class = config.optional(&CLASS.of(&name))?.unwrap_or(name.clone());
        let provider = ReporterProvider::named(&class).ok_or_else(|| {
            ReporterProvider::unknown(format!("there is no metrics reporter {class}"), &CLASS.of(&name).key())
        })?;
        let reporter = (provider.open)(&name, config).context(|| format!("metrics reporter {name}"))?;
        Ok((Duration::from_secs(config.get(&INTERVAL_SECONDS.of(&name))?.get()), reporter))
    };
    config.get(&REPORTERS)?.into_iter().map(open).collect()
}
