//! Metrics reporters, which the AM calls at intervals with the whole job's status.

use std::time::Duration;

use crate::control::Status;
use crate::system::async_trait;
use crate::{Config, Error, Plan, Result, ResultExt, Systems, setting};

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
    let mut providers: Vec<_> = inventory::iter::<ReporterProvider>.into_iter().collect();
    providers.sort_by_key(|provider| provider.classes);
    let open = |name: String| {
        let class = config.optional(&CLASS.of(&name))?.unwrap_or(name.clone());
        let provider = providers.iter().find(|provider| provider.classes.contains(&crate::config::short_class(&class)));
        let provider = provider.ok_or_else(|| {
            let known: Vec<_> = providers.iter().filter_map(|provider| provider.classes.first().copied()).collect();
            Error::config(format!("there is no metrics reporter {class}")).remedy(format!(
                "set {} to one of {}",
                CLASS.of(&name).key(),
                known.join(", ")
            ))
        })?;
        let reporter = (provider.open)(&name, config).context(|| format!("metrics reporter {name}"))?;
        Ok((Duration::from_secs(config.get(&INTERVAL_SECONDS.of(&name))?.get()), reporter))
    };
    config.get(&REPORTERS)?.into_iter().map(open).collect()
}
