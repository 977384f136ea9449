//! The settings that steer a worker, and the budgets that follow from its memory.

use std::num::NonZeroU32;
use std::time::Duration;

use grete_core::settings::{COMMIT_INTERVAL, Guarantee};
use grete_core::{Config, Error, Result, setting};
use grete_plan::Plan;

setting! {
    WINDOW_INTERVAL: i64 = ["task.window.ms"], default "-1";
    SHORTCUTS: bool = ["task.shortcuts"], default "true";
    CALL_CONCURRENCY: NonZeroU32 = ["task.max.concurrency"], default "64";
    CALL_TIMEOUT: i64 = ["task.callback.timeout.ms"], default "-1";
}

/// What the process, its connections and their buffers take, whatever the state.
const BASE_BYTES: usize = 48 << 20;
const LEAST_CACHE_BYTES: usize = 4 << 20;

pub(super) struct Tuning {
    pub commit_interval: Duration,
    pub window_interval: Option<i64>,
    /// Whether partitions are ever moved without records.
    pub needs_front: bool,
    /// Without transactions, a sender's checkpoint could be stored and its receiver's not.
    pub takes_shortcuts: bool,
    pub call_concurrency: usize,
    pub call_timeout: Duration,
    /// For all stores' caches together.
    pub cache_bytes: usize,
    /// For blocks of the disk copies.
    pub block_bytes: usize,
    /// For output batches that are not yet full, and as much again for those that wait at shortcuts.
    pub open_batch_bytes: usize,
}

impl Tuning {
    pub fn new(config: &Config, plan: &Plan, memory_bytes: usize) -> Result<Self> {
        let commit_interval = config.get(&COMMIT_INTERVAL)?.min(plan.transaction_timeout / 2);
        // A commit waits for calls, and must still come before the transaction times out.
        let longest_call = (plan.transaction_timeout - commit_interval) * 9 / 10;
        let call_timeout = u64::try_from(config.get(&CALL_TIMEOUT)?).map_or(longest_call, Duration::from_millis);
        if call_timeout > longest_call {
            let limit = longest_call.as_millis();
            return Err(Error::config(format!(
                "{} is over {limit}, so a call could outlast its transaction",
                CALL_TIMEOUT.key()
            ))
            .remedy("lower it, or raise task.transaction.timeout.ms"));
        }
        Ok(Self {
            commit_interval,
            window_interval: Some(config.get(&WINDOW_INTERVAL)?).filter(|interval| *interval > 0),
            needs_front: plan.needs_front(),
            takes_shortcuts: config.get(&SHORTCUTS)? && plan.guarantee == Guarantee::ExactlyOnce,
            call_concurrency: config.get(&CALL_CONCURRENCY)?.get() as usize,
            call_timeout,
            cache_bytes: (memory_bytes / 2).saturating_sub(BASE_BYTES).max(LEAST_CACHE_BYTES),
            block_bytes: memory_bytes / 10,
            open_batch_bytes: memory_bytes / 32,
        })
    }
}

/// Refuses settings that a worker would refuse.
pub fn check_config(config: &Config, plan: &Plan) -> Result<()> {
    let mut stores = plan.graph.stages.iter().flat_map(|stage| &stage.stores);
    stores.try_for_each(|store| grete_connector::store::StoreProvider::of(&store.name, config).map(drop))?;
    Tuning::new(config, plan, 0).map(drop)
}
