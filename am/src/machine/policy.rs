//! The settings and constants that steer the state machine.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::time::Duration;

use grete_control::{HEARTBEAT_INTERVAL, Hosting};
use grete_core::settings::{CONTAINER_CORES, CONTAINER_COUNT, TRANSACTION_TIMEOUT};
use grete_core::{Config, Error, Result, setting};
use grete_plan::wants_one_container;

setting! {
    RETRY_COUNT: i32 = ["cluster-manager.container.retry.count", "yarn.container.retry.count"], default "8";
    RETRY_WINDOW: Duration =
        ["cluster-manager.container.retry.window.ms", "yarn.container.retry.window.ms"], default "300000";
    FAIL_AFTER_RETRIES: bool = ["cluster-manager.container.fail.job.after.retries"], default "true";
    HOST_TIMEOUT: Duration =
        ["cluster-manager.container.request.timeout.ms", "yarn.container.request.timeout.ms"], default "5000";
    HEARTBEAT_TIMEOUT: Duration = ["cluster-manager.container.heartbeat.timeout.ms"], default "10000";
    LAUNCH_TIMEOUT: Duration = ["cluster-manager.container.launch.timeout.ms"], default "300000";
    HOST_AFFINITY: bool = ["job.host-affinity.enabled", "yarn.samza.host-affinity.enabled"], default "true";
    REPLICAS: NonZeroU32 = ["job.standbytasks.replication.factor"], default "1";
    SHUTDOWN_TIMEOUT: Duration = ["task.shutdown.ms"], default "30000";
    CALLBACK_TIMEOUT_MS: i64 = ["task.callback.timeout.ms"];
    AUTOSCALE_MIN: NonZeroU32 = ["job.autoscale.min.containers"], default "1";
    AUTOSCALE_MAX: NonZeroU32 = ["job.autoscale.max.containers"];
    RECENT: Duration = ["job.health.recent.ms"], default "30000";
}

/// How often timeouts are looked at.
pub const TICK: Duration = Duration::from_millis(500);
/// After so long without any allocation, the tasks of empty seats go to the containers that there are.
pub const STARVATION: Duration = Duration::from_secs(15);
/// A task moves after this long even if its state is not warm.
pub const WARMING_LIMIT: Duration = Duration::from_secs(600);
/// How long a host is avoided.
pub const AVOIDANCE: Duration = Duration::from_secs(300);
/// So many launches in a row must fail on a host before it is avoided.
pub const STRIKES: u32 = 2;
/// How long workers name each record after a crash.
pub const CAREFUL_PERIOD: Duration = Duration::from_secs(60);
/// The longest wait before a retry.
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// After its containers' time to stop has run out, how long the AM goes on trying to fence them.
pub const FENCING_GRACE: Duration = Duration::from_secs(5);

/// The AM's settings.
#[derive(Clone, Debug)]
pub struct Policy {
    pub containers: u32,
    pub workers: u32,
    /// Containers per seat, the active one included.
    pub replicas: u32,
    /// How many failures of one seat are retried within the window; `None` for any number.
    pub retries: Option<usize>,
    /// False if an input can be read only once, so that its task can neither restart nor move.
    pub can_restart: bool,
    /// False if the run ends by itself.
    pub is_endless: bool,
    pub retry_window: Duration,
    /// The wait before the second retry. It doubles from there.
    pub backoff: Duration,
    pub host_affinity: bool,
    pub host_timeout: Duration,
    pub heartbeat_timeout: Duration,
    pub launch_timeout: Duration,
    pub shutdown_timeout: Duration,
    pub callback_timeout: Option<Duration>,
    /// Work that is not committed after so long is trouble.
    pub commit_timeout: Duration,
    /// For how long a lost record or container is trouble.
    pub recent: Duration,
    pub autoscale: Option<RangeInclusive<u32>>,
}

impl Policy {
    pub fn new(config: &Config, hosting: Hosting) -> Result<Self> {
        let heartbeat_timeout = config.get(&HEARTBEAT_TIMEOUT)?;
        if heartbeat_timeout < 2 * HEARTBEAT_INTERVAL {
            return Err(Error::config(format!("{} is too short for healthy containers", HEARTBEAT_TIMEOUT.key()))
                .remedy(format!("set it to {} or more", 2 * HEARTBEAT_INTERVAL.as_millis())));
        }
        let least = config.get(&AUTOSCALE_MIN)?.get();
        let autoscale = config.optional(&AUTOSCALE_MAX)?.map(|most| least..=most.get());
        if autoscale.as_ref().is_some_and(RangeInclusive::is_empty) {
            return Err(Error::config(format!("{} is above {}", AUTOSCALE_MIN.key(), AUTOSCALE_MAX.key()))
                .remedy("lower the one or raise the other"));
        }
        // By then a transaction has timed out, and the AM has heard of it.
        let commit_timeout = config.get(&TRANSACTION_TIMEOUT)? + 2 * HEARTBEAT_INTERVAL;
        let callback_timeout = match config.optional(&CALLBACK_TIMEOUT_MS)? {
            Some(millis) => u64::try_from(millis).ok().filter(|millis| *millis > 0).map(Duration::from_millis),
            None => Some(commit_timeout),
        };
        let containers = if wants_one_container(config)? { 1 } else { config.get(&CONTAINER_COUNT)?.get() };
        let gives_up = config.get(&FAIL_AFTER_RETRIES)?;
        Ok(Self {
            containers: autoscale.as_ref().map_or(containers, |range| containers.clamp(*range.start(), *range.end())),
            workers: config.get(&CONTAINER_CORES)?.get(),
            replicas: config.get(&REPLICAS)?.get(),
            retries: usize::try_from(config.get(&RETRY_COUNT)?).ok().filter(|_| gives_up),
            can_restart: true,
            is_endless: true,
            retry_window: config.get(&RETRY_WINDOW)?,
            // A person is waiting for a local job.
            backoff: Duration::from_millis(if hosting == Hosting::Yarn { 100 } else { 5 }),
            host_affinity: config.get(&HOST_AFFINITY)? && hosting == Hosting::Yarn,
            host_timeout: config.get(&HOST_TIMEOUT)?,
            heartbeat_timeout,
            launch_timeout: config.get(&LAUNCH_TIMEOUT)?,
            shutdown_timeout: config.get(&SHUTDOWN_TIMEOUT)?,
            callback_timeout,
            commit_timeout,
            recent: config.get(&RECENT)?,
            autoscale,
        })
    }
}
