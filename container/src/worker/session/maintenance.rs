//! What a worker does beside its tasks: it reports, keeps caches within budget, saves local copies, and tidies streams.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use grete_control::messages::WorkerReport;
use grete_core::metrics::CustomMetric;
use grete_core::{Result, Split};
use grete_task::engine::{OutputsControl, StateControl};
use tokio::task::JoinHandle;

use super::Session;
use crate::worker::readers::TaskKey;
use crate::worker::shared::Shared;
use crate::worker::task::Task;

const INTERVAL: Duration = Duration::from_secs(1);
/// After a local copy is saved the next waits this many times as long, so saves cost a twentieth of a core.
const SAVE_RESTS: u32 = 20;
/// Copying a slice of a cache for a save holds the worker up, so slices are no larger than this.
const MOST_SLICE_BYTES: usize = 64 << 20;
/// Trimming has a broker rewrite a file that lists all its partitions, so it waits for this long, or for so many offsets.
const TRIM_INTERVAL: Duration = Duration::from_secs(60);
const TRIM_OFFSETS: i64 = 100_000;
/// How long a stopping worker waits for lag tools to be told its last offsets.
const LAST_TIDYING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Maintenance {
    last: Option<Instant>,
    next_save: Option<Instant>,
    /// The task and the number of the store whose local copy is being saved.
    saving: Option<(TaskKey, usize)>,
    /// Committed offsets that lag tools have not been shown.
    to_mirror: BTreeMap<Split, i64>,
    /// Committed offsets in repartition streams, before which nothing is needed any more.
    to_trim: BTreeMap<Split, i64>,
    last_trim: Option<Instant>,
    trimmed: BTreeMap<Split, i64>,
    tidying: Option<JoinHandle<()>>,
    wants_stop: bool,
    /// How many of this session's output records the meter has counted.
    counted_out: u64,
}

impl Maintenance {
    pub fn due(&self) -> Instant {
        self.last.map_or_else(Instant::now, |last| last + INTERVAL)
    }

    pub fn report_soon(&mut self) {
        self.last = None;
    }

    pub fn committed(&mut self, shared: &Shared, task: &Task) {
        for input in &task.inputs {
            let offsets = match &input.declaration {
                declared if declared.stream.repartition => &mut self.to_trim,
                // A one-off, or a look at another system's data, must not move what operators watch.
                declared
                    if declared.broadcast || shared.plan.bounded || input.stream.system != shared.plan.log_system =>
                {
                    continue;
                }
                _ => &mut self.to_mirror,
            };
            offsets.insert(input.split.clone(), input.position.offset);
        }
        if task.scope.wants_stop {
            self.wants_stop = true;
            self.report_soon();
        }
    }

    /// Neither matters to the job's results, so both run beside it and may fail.
    fn tidy(&mut self, shared: &Shared) {
        let offsets = self.to_trim.iter().map(|(split, offset)| offset - self.trimmed.get(split).unwrap_or(&0));
        let has_rested = self.last_trim.is_none_or(|last| last.elapsed() > TRIM_INTERVAL);
        let is_trim_due = offsets.sum::<i64>() > if has_rested { 0 } else { TRIM_OFFSETS };
        if self.to_mirror.is_empty() && !is_trim_due || self.tidying.as_ref().is_some_and(|last| !last.is_finished()) {
            return;
        }
        let (log, group) = (shared.log.clone(), shared.plan.job.to_string());
        let to_mirror = std::mem::take(&mut self.to_mirror);
        let to_trim = if is_trim_due { std::mem::take(&mut self.to_trim) } else { BTreeMap::new() };
        self.trimmed.extend(to_trim.clone());
        self.last_trim = is_trim_due.then(Instant::now).or(self.last_trim);
        self.tidying = Some(tokio::task::spawn_local(async move {
            if !to_mirror.is_empty()
                && let Err(error) = log.mirror(&group, &to_mirror).await
            {
                tracing::debug!("cannot show offsets as group {group}: {}", error.message());
            }
            if !to_trim.is_empty()
                && let Err(error) = log.trim(&to_trim).await
            {
                tracing::warn!("cannot trim the repartition streams: {}", error.message());
            }
        }));
    }
}

impl Session<'_> {
    pub async fn keep_up(&mut self) -> Result<()> {
        if self.is_over_budget() {
            self.commit().await?;
        }
        if self.maintenance.last.is_some_and(|last| last.elapsed() < INTERVAL) {
            return Ok(());
        }
        self.maintenance.last = Some(Instant::now());
        self.maintenance.tidy(self.shared);
        self.report(|_| ());
        if self.pace.is_clean() { self.save_one() } else { Ok(()) }
    }

    pub async fn finish_maintenance(&mut self) {
        self.maintenance.to_trim.clear();
        let tidy = async {
            for _ in 0..2 {
                if let Some(tidying) = self.maintenance.tidying.take() {
                    let _ = tidying.await;
                }
                self.maintenance.tidy(self.shared);
            }
        };
        let _ = tokio::time::timeout(LAST_TIDYING, tidy).await;
    }

    pub fn count_cache_bytes(&mut self) {
        self.cache_bytes = self.tasks.values().map(Task::cache_bytes).sum();
    }

    pub fn is_over_budget(&self) -> bool {
        let budget = self.shared.tuning.cache_bytes;
        let growth =
            || self.tasks.values().flat_map(|task| task.state.caches()).map(|cache| cache.growth_bytes()).max();
        // A table that doubles needs at most twice its size on top.
        self.cache_bytes > budget / 3 && self.cache_bytes + growth().unwrap_or(0) > budget
    }

    /// Right after a commit: moves the largest caches to disk until the rest fit, and saves one that is due.
    pub fn make_room(&mut self) -> Result<()> {
        self.count_cache_bytes();
        if !self.is_over_budget() {
            return self.save_one();
        }
        let mut sizes = Vec::new();
        for (task_key, task) in &self.tasks {
            sizes.extend(
                task.replicas
                    .iter()
                    .enumerate()
                    .map(|(index, replica)| (replica.cache_bytes(&task.state), *task_key, index)),
            );
        }
        sizes.sort_unstable();
        while self.cache_bytes > self.shared.tuning.cache_bytes / 2 || self.is_over_budget() {
            let Some((task, index)) =
                sizes.pop().and_then(|(_, task_key, index)| Some((self.tasks.get_mut(&task_key)?, index)))
            else {
                break;
            };
            task.replicas[index].save(&self.shared.storage, &mut task.state, true)?;
            self.count_cache_bytes();
        }
        Ok(())
    }

    /// Goes on with the save under way, or begins that of the local copy that has waited longest. Nothing may be uncommitted.
    fn save_one(&mut self) -> Result<()> {
        if self.maintenance.saving.is_none() && self.maintenance.next_save.is_none_or(|next| next <= Instant::now()) {
            let overdue = self.tasks.iter_mut().flat_map(|(key, task)| {
                task.replicas
                    .iter_mut()
                    .enumerate()
                    .filter_map(move |(index, it)| Some((it.overdue()?, (*key, index), it)))
            });
            if let Some((_, store, replica)) = overdue.max_by_key(|(overdue, ..)| *overdue) {
                replica.begin_pass();
                self.maintenance.saving = Some(store);
            }
        }
        let Some((key, index)) = self.maintenance.saving.take() else { return Ok(()) };
        let Some(task) = self.tasks.get_mut(&key) else { return Ok(()) };
        let slice_bytes = self.shared.tuning.cache_bytes / 8;
        match task.replicas[index].go_on_saving(
            &self.shared.storage,
            &mut task.state,
            slice_bytes.min(MOST_SLICE_BYTES),
        )? {
            Some(took) => self.maintenance.next_save = Some(Instant::now() + took * SAVE_RESTS),
            None => self.maintenance.saving = Some((key, index)),
        }
        self.count_cache_bytes();
        Ok(())
    }

    /// Publishes the worker's state, with a change on top.
    pub fn report(&mut self, change: impl FnOnce(&mut WorkerReport)) {
        let (mut meter, sent) = (self.shared.meter.borrow_mut(), self.writers.out.sent());
        meter.totals.records_out += sent - std::mem::replace(&mut self.maintenance.counted_out, sent);
        self.shared.reports.send_modify(|report| {
            if let Some(span) = meter.fill(report) {
                self.tasks.values_mut().for_each(|task| task.measure(span));
            }
            report.tasks = self.tasks.values().map(Task::report).collect();
            report.wants_stop |= self.maintenance.wants_stop;
            if !self.tasks.is_empty() {
                report.custom.clear();
            }
            for task in self.tasks.values() {
                for ((name, start), share) in self.shared.program.metrics.iter().zip(&task.scope.metrics) {
                    CustomMetric::add(report.custom.entry(name.clone()).or_insert_with(|| start.clone()), share);
                }
                for (name, count) in &task.scope.counts {
                    let sum = report.custom.entry(name.clone()).or_insert(CustomMetric::Counter(0));
                    CustomMetric::add(sum, &CustomMetric::Counter(*count));
                }
            }
            change(report);
        });
    }
}
