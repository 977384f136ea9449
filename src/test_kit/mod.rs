//! Tests a job without servers or threads, on the task loop that production runs.

mod deployment;
mod records;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

use deployment::{Deployment, Started};
use grete_container::worker::Stepper;
use grete_control::Load;
use grete_control::messages::WorkerReport;
use grete_core::batch::{BATCH_BYTES, Batch, BatchBuilder, OutBatch, RawRecord, partition_for};
use grete_core::settings::{DEFAULT_SYSTEM, EMBEDDED_SYSTEM, JOB_NAME, READ_UNTIL, ReadUntil};
use grete_core::{Config, Error, Result, Split};
use grete_plan::Plan;
use grete_plan::time::Over;
use grete_task::codec::{self, Codec};
use grete_task::{Definition, Job, Topic};
pub use records::Records;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::task::LocalSet;

/// A job under test, with a manual clock that starts at 0.
///
/// Its methods panic with the job's error if the job fails; [`try_commit`](Self::try_commit) returns that instead.
///
/// ```
/// use grete::prelude::*;
///
/// const WORDS: Topic<Utf8, Unit> = Topic::new("words");
/// const COUNTS: Topic<Utf8, U64> = Topic::new("counts");
///
/// fn count(job: &Job) {
///     let stage = job.stage();
///     let (totals, counts) = (stage.store::<Utf8, U64>("totals"), stage.output(COUNTS));
///     stage.on_record(WORDS, move |word, cx| {
///         let total = cx.state.update(totals, word.key, |total| *total += 1)?;
///         cx.out.send(counts, word.key, total)
///     });
/// }
///
/// let mut job = TestJob::new(count).partitions(4);
/// job.send(WORDS, "tick", ());
/// job.commit();
/// job.send(WORDS, "tick", ());
/// job.crash_and_restart();
/// job.expect(COUNTS, [("tick", 1), ("tick", 2)]);
/// assert_eq!(job.store::<Utf8, U64>("totals").pairs(), [("tick", 2)]);
/// ```
pub struct TestJob {
    definition: Definition,
    config: Config,
    partitions: u32,
    workers: u32,
    now: i64,
    /// Records that were sent, and that the job has not been given yet.
    unsent: BTreeMap<Split, (BatchBuilder, Vec<OutBatch>)>,
    keyless_sent: u32,
    paused: BTreeSet<Split>,
    /// How far each output has been looked at.
    seen: BTreeMap<Split, i64>,
    reports: Vec<WorkerReport>,
    runs: u32,
    started: Option<Started>,
    // Tasks on the set go before the runtime, and both before the folder.
    local: LocalSet,
    runtime: Runtime,
    folder: TempDir,
}

#[track_caller]
fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

impl TestJob {
    /// A job whose streams have one partition each.
    pub fn new(declare: impl Fn(&Job) + Send + Sync + 'static) -> Self {
        let folder = or_panic(TempDir::with_prefix("grete-test-").map_err(Error::from));
        let mut config = Config::default();
        config.set(&JOB_NAME, "test");
        config.set(&DEFAULT_SYSTEM, EMBEDDED_SYSTEM);
        #[cfg(feature = "avro")]
        config.insert("schema.registry.url", "mock://");
        config.set(&grete_embedded::PATH.of(EMBEDDED_SYSTEM), folder.path().display());
        config.set(&grete_embedded::DURABLE.of(EMBEDDED_SYSTEM), false);
        Self {
            definition: Definition::new("test", declare),
            config,
            partitions: 1,
            workers: 1,
            now: 0,
            unsent: BTreeMap::new(),
            keyless_sent: 0,
            paused: BTreeSet::new(),
            seen: BTreeMap::new(),
            reports: Vec::new(),
            runs: 0,
            started: None,
            local: LocalSet::new(),
            runtime: or_panic(tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::from)),
            folder,
        }
    }

    /// Gives every stream so many partitions.
    #[must_use]
    pub fn partitions(mut self, partitions: u32) -> Self {
        self.partitions = partitions;
        self
    }

    /// Shares the tasks out among so many workers, which commit separately.
    #[must_use]
    pub fn workers(mut self, workers: u32) -> Self {
        self.workers = workers.max(1);
        self
    }

    /// Starts the clock at a time in epoch milliseconds. Unless that is a real date, times are wild by the real clock.
    #[must_use]
    pub fn starting_at(mut self, now: i64) -> Self {
        self.now = now;
        self
    }

    /// Adds a setting.
    #[must_use]
    pub fn config(mut self, key: &str, value: impl ToString) -> Self {
        self.config.insert(key, value.to_string());
        self
    }

    /// Makes the job a bounded one, as it is over files. Its inputs end with [`end`](Self::end).
    #[must_use]
    pub fn bounded(self) -> Self {
        self.config(&READ_UNTIL.key(), ReadUntil::Bounded)
    }

    /// Sends a record with the clock's time. Its key picks the partition; records without keys take turns.
    pub fn send<K: Codec, V: Codec>(&mut self, topic: Topic<K, V>, key: K::View<'_>, value: V::View<'_>) {
        self.send_at(self.now, topic, key, value);
    }

    /// Sends a record with a timestamp in epoch milliseconds.
    pub fn send_at<K: Codec, V: Codec>(
        &mut self,
        timestamp: i64,
        topic: Topic<K, V>,
        key: K::View<'_>,
        value: V::View<'_>,
    ) {
        let (key, value) = (or_panic(encode::<K>(&key)), or_panic(encode::<V>(&value)));
        self.keyless_sent += u32::from(key.is_none());
        let partition =
            key.as_ref().map_or(self.keyless_sent % self.partitions, |key| partition_for(key, self.partitions));
        let (open, full) = self.unsent.entry(Split::new(topic.id(), partition)).or_default();
        let record = RawRecord { timestamp, key: key.as_deref(), value: value.as_deref(), ..RawRecord::default() };
        full.extend(open.push(&record, BATCH_BYTES));
    }

    /// Holds back what is sent to one partition of an input, as if its producer had paused.
    pub fn pause<K: Codec, V: Codec>(&mut self, topic: Topic<K, V>, partition: u32) {
        self.paused.insert(Split::new(topic.id(), partition));
    }

    /// Lets a [paused](Self::pause) partition have its records. [`end`](Self::end) does so for all.
    pub fn resume<K: Codec, V: Codec>(&mut self, topic: Topic<K, V>, partition: u32) {
        self.paused.remove(&Split::new(topic.id(), partition));
    }

    /// Lets only one of the [workers](Self::workers) process its input and commit, so that the others fall behind.
    #[track_caller]
    pub fn commit_worker(&mut self, number: u32) {
        or_panic(self.drive(async |worker, now| worker.run_one(now, number as usize).await.map(|()| Vec::new())));
    }

    /// Processes all that was sent, through every stage, and commits.
    #[track_caller]
    pub fn commit(&mut self) {
        or_panic(self.try_commit());
    }

    /// Like [`commit`](Self::commit), but returns the job's error. After one, the job restarts from its last commit.
    pub fn try_commit(&mut self) -> Result<()> {
        self.drive(async |worker, now| worker.run(now, true).await)
    }

    /// Commits, moves the clock on, and lets processing-time timers, windows and idleness take effect.
    #[track_caller]
    pub fn advance_clock(&mut self, by: Duration) {
        self.commit();
        self.now += by.as_millis() as i64;
        self.commit();
    }

    /// Ends all inputs, and commits: all timers fire, all windows close, and [`Task::end`](crate::Task::end) runs.
    #[track_caller]
    pub fn end(&mut self) {
        self.paused.clear();
        or_panic(self.drive(async |worker, now| worker.end(now, Over::Ended).await));
    }

    /// Processes what was sent without committing, loses all that is not committed, and starts again.
    #[track_caller]
    pub fn crash_and_restart(&mut self) {
        or_panic(self.drive(async |worker, now| worker.run(now, false).await));
        or_panic(self.deploy(self.definition.clone(), self.config.clone()));
    }

    /// Gives the job what was sent, and ends its run as `grete stop --drain` does. The next call starts another.
    #[track_caller]
    pub fn drain(&mut self) {
        or_panic(self.drive(async |worker, now| worker.end(now, Over::Drained).await));
        or_panic(self.deploy(self.definition.clone(), self.config.clone()));
    }

    /// Replaces the job's code and adds settings, as after a crash, and lists what became of its state and offsets.
    ///
    /// If the change is refused, the job goes on as it was.
    pub fn change(
        &mut self,
        declare: impl Fn(&Job) + Send + Sync + 'static,
        settings: &[(&str, &str)],
    ) -> Result<Vec<String>> {
        let mut config = self.config.clone();
        config.extend(settings.iter().copied());
        self.deploy(Definition::new("test", declare), config)
    }

    /// Commits, and takes the records that an output has got since it was last looked at, partition by partition.
    #[track_caller]
    pub fn output<K: Codec, V: Codec>(&mut self, topic: Topic<K, V>) -> Records<K, V> {
        self.commit();
        let mut seen = std::mem::take(&mut self.seen);
        let batches =
            or_panic(self.read(|started| Some(started.setup.plan.streams.get(topic.id())?.name.clone()), &mut seen));
        self.seen = seen;
        Records { batches, topic: Default::default() }
    }

    /// Commits, and takes the bad and late records that were kept since they were last looked at.
    #[track_caller]
    pub fn dead_letters<K: Codec, V: Codec>(&mut self) -> Records<K, V> {
        self.output(Topic::new(Plan::DEAD_LETTERS))
    }

    /// Asserts that an output has got exactly these keys and values since it was last looked at. The order counts
    /// among records with the same key.
    #[track_caller]
    pub fn expect<'a, K: Codec, V: Codec>(
        &mut self,
        topic: Topic<K, V>,
        expected: impl IntoIterator<Item = (K::View<'a>, V::View<'a>)>,
    ) where
        for<'b> K::View<'b>: Debug,
        for<'b> V::View<'b>: Debug,
    {
        fn by_key(pairs: impl Iterator<Item = (impl Debug, impl Debug)>) -> Vec<String> {
            let mut pairs: Vec<_> = pairs.map(|(key, value)| (format!("{key:?}"), value)).collect();
            pairs.sort_by(|(a, _), (b, _)| a.cmp(b));
            pairs.into_iter().map(|(key, value)| format!("{key} => {value:?}")).collect()
        }
        let id = topic.id().to_owned();
        let (found, expected) = (by_key(self.output(topic).pairs().into_iter()), by_key(expected.into_iter()));
        assert!(
            found == expected,
            "output {id} has:\n  {}\nexpected:\n  {}",
            found.join("\n  "),
            expected.join("\n  ")
        );
    }

    /// Commits, and gives a store's entries over all tasks, in the order of their keys' bytes.
    #[track_caller]
    pub fn store<K: Codec, V: Codec>(&mut self, name: &str) -> Records<K, V> {
        self.commit();
        let changes =
            or_panic(self.read(
                |started| Some(started.model.store(name)?.1.changelog(&started.setup.plan)),
                &mut BTreeMap::new(),
            ));
        let mut stores =
            self.started.iter().flat_map(|started| &started.setup.plan.graph.stages).flat_map(|stage| &stage.stores);
        let prefix = stores.find(|store| store.name == name).map_or(0, grete_task::engine::stored_prefix_bytes);
        let mut entries = BTreeMap::new();
        for record in changes.iter().flat_map(Batch::records).map(or_panic) {
            entries.insert(record.key, record.value.and_then(|value| value.get(prefix..)));
        }
        let live = entries.into_iter().filter(|(_, value)| value.is_some());
        let batches =
            live.map(|(key, value)| OutBatch::of(&RawRecord { key, value, ..RawRecord::default() }).into_batch(0));
        Records { batches: batches.collect(), topic: Default::default() }
    }

    /// Commits, and gives a counter's value.
    #[track_caller]
    pub fn counter(&mut self, name: &str) -> u64 {
        self.commit();
        match Load::of(&self.reports).counters().get(name) {
            Some(count) => *count,
            None => panic!("the job has no counter named {name}"),
        }
    }

    /// Starts the job if need be, gives it what was sent, and has its workers act.
    fn drive(&mut self, act: impl AsyncFnOnce(&Stepper, i64) -> Result<Vec<WorkerReport>>) -> Result<()> {
        if self.started.is_none() {
            self.deploy(self.definition.clone(), self.config.clone())?;
        }
        let started = self.started.as_ref().expect("the job was started");
        let unsent = self.unsent.extract_if(.., |split, _| !self.paused.contains(split));
        let batches = unsent.map(|(split, (mut open, full))| (split, full.into_iter().chain(open.finish()).collect()));
        self.reports = self.local.block_on(&self.runtime, async {
            started.send(batches.collect()).await?;
            act(&started.workers, self.now).await
        })?;
        Ok(())
    }

    /// Starts a run from what is stored. If it is refused, an earlier run goes on.
    fn deploy(&mut self, definition: Definition, config: Config) -> Result<Vec<String>> {
        self.local.block_on(&self.runtime, async {
            let deployment = Deployment::prepare(&definition, &config, self.partitions).await?;
            if let Some(earlier) = self.started.take() {
                earlier.workers.crash().await;
            }
            let changes = deployment.changes();
            self.runs += 1;
            self.started = Some(deployment.start(self.folder.path(), self.runs, self.workers).await?);
            self.definition = definition;
            self.config = config;
            Ok(changes)
        })
    }

    /// Reads a stream from the offsets `seen` to its end, and moves them there.
    fn read(
        &self,
        name: impl FnOnce(&Started) -> Option<String>,
        seen: &mut BTreeMap<Split, i64>,
    ) -> Result<Vec<Batch>> {
        let missing = || Error::config("the job has no such output or store");
        let started = self.started.as_ref().ok_or_else(missing)?;
        self.local.block_on(&self.runtime, started.read(&name(started).ok_or_else(missing)?, seen))
    }
}

fn encode<C: Codec>(view: &C::View<'_>) -> Result<Option<Vec<u8>>> {
    Ok(codec::encode::<C>(view, &mut Vec::new())?.map(<[u8]>::to_vec))
}
