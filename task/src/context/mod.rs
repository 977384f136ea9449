//! What a callback can reach.

pub(crate) mod calls;
pub(crate) mod stores;
mod undo;

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use grete_core::metrics::CustomMetric;
use grete_core::{Config, Error, Result};

use self::calls::Calls;
use crate::codec::Codec;
use crate::engine::{OutputsControl, StateControl};
use crate::state::GROWTH_STRIDE;
use crate::{Outputs, State, Store};

/// How many entries a scan that spans commits reads at a time.
const SCAN_STRIDE: usize = 512;

/// A task's stores, outputs and surroundings. `state` and `out` borrow separately, so stored bytes can be sent as they are.
pub struct Context<'a> {
    /// The task's stores and timers.
    pub state: &'a mut State,
    /// The stage's outputs.
    pub out: &'a mut Outputs,
    pub(crate) scope: &'a mut Scope,
    started: u32,
}

/// What a container and a task's callbacks tell each other.
#[derive(Default)]
pub struct Scope {
    /// The job's config.
    pub config: std::rc::Rc<Config>,
    /// The task's partition number.
    pub partition: u32,
    /// How many tasks its stage has.
    pub partitions: u32,
    /// The file that its first input is read from, if there is one.
    pub file: Option<String>,
    /// Its split of that file.
    pub file_bytes: Option<Range<u64>>,
    /// Whether the job's inputs end.
    pub bounded: bool,
    /// Whether they have ended for this task.
    pub ending: bool,
    /// The event time that all its inputs have reached.
    pub watermark: Option<i64>,
    /// Whether the callback at hand is that of a record.
    pub has_record: bool,
    /// Whether late records become dead letters.
    pub keeps_late: bool,
    /// Why the record at hand is to become one.
    pub late: Option<String>,
    /// How many records were late since the last commit.
    pub late_records: u64,
    /// By store, where a scan goes on, or `None` once it is over.
    pub scans: BTreeMap<String, Option<Vec<u8>>>,
    /// Whether the task wants a commit after the callback.
    pub wants_commit: bool,
    /// Whether the task wants the job to stop.
    pub wants_stop: bool,
    /// Its calls to services.
    pub calls: Calls,
    /// Its share of the job's metrics.
    pub metrics: Vec<CustomMetric>,
    /// Their names.
    pub metric_names: std::rc::Rc<[String]>,
    /// What it has counted under names that the job did not declare.
    pub counts: BTreeMap<String, u64>,
    /// What its counts go back to if the record at hand fails.
    pub counts_before: undo::CountsBefore,
}

impl Context<'_> {
    /// Whether the container needs control back: to write, to commit, or to let other tasks run. Long work in
    /// [`Task::end`](crate::Task::end) should then pause with [`Step::Again`].
    #[inline(always)]
    pub fn should_yield(&self) -> bool {
        self.out.has_full()
            | self.state.has_grown()
            | self.scope.wants_commit
            | self.scope.calls.need_attention()
            | (TICKS.load(Ordering::Relaxed) != self.started)
    }

    /// The job's config.
    pub fn config(&self) -> &Config {
        &self.scope.config
    }

    /// This task's partition number.
    pub fn partition(&self) -> u32 {
        self.scope.partition
    }

    /// The URL of the file that this task's first input is read from, if that is one file or a split of one.
    pub fn file(&self) -> Option<&str> {
        self.scope.file.as_deref()
    }

    /// Which bytes of [that file](Self::file) this task's lines start in.
    pub fn file_bytes(&self) -> Option<Range<u64>> {
        self.scope.file_bytes.clone()
    }

    /// How many tasks its stage has.
    pub fn partitions(&self) -> u32 {
        self.scope.partitions
    }

    /// Whether any of this task's [calls](Self::call) is unanswered.
    pub fn is_calling(&self) -> bool {
        self.scope.calls.count() > 0
    }

    /// Whether the job's inputs end, so that [`Task::end`](crate::Task::end) will run.
    #[inline]
    pub fn is_bounded(&self) -> bool {
        self.scope.bounded
    }

    /// Fails unless the job's inputs end. `what` names the part of the job that waits for that.
    pub fn require_bounded(&self, what: &str) -> Result<()> {
        let refusal = || Error::config(format!("{what} waits for the end of the input, which never comes"));
        self.is_bounded().then_some(()).ok_or_else(|| refusal().remedy("read files, or pass --bounded").plain())
    }

    /// Whether this task's inputs have ended. All timers then fire, so one that sets itself again must stop.
    pub fn is_ending(&self) -> bool {
        self.scope.ending
    }

    /// The wall clock in epoch milliseconds, as of some milliseconds ago.
    pub fn now(&self) -> i64 {
        self.state.now
    }

    /// The event time that all the task's inputs have reached, once they all have one.
    #[inline]
    pub fn watermark(&self) -> Option<i64> {
        self.scope.watermark
    }

    /// The event time by which to judge whether the record at hand is late.
    ///
    /// It is the newest time in the record's own input partition up to that record, also after a repartition, so
    /// it does not depend on how partitions interleave. For a record it is never behind the watermark. Input that
    /// ends has no late records, and leaves this at `i64::MIN`.
    /// In an event timer's callback it is the timer's time.
    #[inline]
    pub fn stream_time(&self) -> i64 {
        self.out.source_time
    }

    /// Asks for a commit as soon as this callback has returned.
    pub fn commit_soon(&mut self) {
        self.scope.wants_commit = true;
    }

    /// Asks the whole job to commit and stop.
    pub fn stop_job(&mut self) {
        self.scope.wants_stop = true;
    }

    /// From [`Task::end`](crate::Task::end): visits each entry of a store once, in key order, however large it is.
    ///
    /// It pauses with [`Step::Again`] so that the task can commit. Return that, and it goes on where it was, also
    /// after a crash.
    pub fn visit<K: Codec, V: Codec>(
        &mut self,
        store: Store<K, V>,
        mut visit: impl FnMut(K::View<'_>, V::View<'_>, &mut Context) -> Result<()>,
    ) -> Result<Step> {
        let name = self.state.name_of(store)?;
        let Some(from) = self.scope.scans.get(&name).cloned().unwrap_or(Some(Vec::new())) else {
            return Ok(Step::Done);
        };
        let mut bytes = 0;
        let entries = self.state.scan(store, (Bound::Included(from), Bound::Unbounded))?.take(SCAN_STRIDE);
        let entries = entries.map(|entry| entry.map(|entry| entry.into_owned())).take_while(|entry| {
            let wanted = bytes < GROWTH_STRIDE;
            bytes += entry.as_ref().map_or(0, |entry| entry.bytes());
            wanted
        });
        let mut next = None;
        for entry in entries.collect::<Result<Vec<_>>>()? {
            visit(entry.key()?, entry.value()?, self)?;
            next = Some([entry.raw_key(), &[0]].concat());
            if self.should_yield() {
                break;
            }
        }
        let step = if next.is_some() { Step::Again } else { Step::Done };
        self.scope.scans.insert(name, next);
        Ok(step)
    }
}

static TICKS: AtomicU32 = AtomicU32::new(0);

/// A number that changes every 20 ms, so that the task loop can share its time without reading a clock.
#[inline]
pub fn tick() -> u32 {
    static TICKER: Once = Once::new();
    TICKER.call_once(|| {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(Duration::from_millis(20));
                TICKS.fetch_add(1, Ordering::Relaxed);
            }
        });
    });
    TICKS.load(Ordering::Relaxed)
}

/// The container's side of a callback's context.
#[easy_ext::ext(ContextControl)]
pub impl<'a> Context<'a> {
    /// The context for one callback.
    #[inline]
    fn new(state: &'a mut State, out: &'a mut Outputs, scope: &'a mut Scope) -> Self {
        state.effects.soonest_set = i64::MAX;
        // What is sent at the end must not look late.
        (out.timestamp, out.source_time) = (state.now, scope.watermark.filter(|_| !scope.ending).unwrap_or(i64::MIN));
        Self { state, out, scope, started: tick() }
    }

    /// What belongs to the task besides its stores.
    fn scope(&mut self) -> &mut Scope {
        self.scope
    }
}

/// Whether work that is done in parts, with commits between them, is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Step {
    /// It is over.
    Done,
    /// Call again.
    Again,
    /// It is waiting for something outside the job. Call again in a few milliseconds.
    Later,
}
