//! What lasts as long as the worker, across recoveries.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use grete_connector::Systems;
use grete_connector::system::{HoldupKind, Log, Patience};
use grete_control::messages::WorkerReport;
use grete_core::{Config, Result, now_ms};
use grete_plan::Plan;
use grete_plan::time::is_a_date;
use grete_task::engine::Program;
use tokio::sync::{Notify, watch};

use super::meter::Meter;
use super::recovery::{Condemned, ServiceOutage, Stride};
use super::storage::Storage;
use super::tuning::Tuning;
use super::{Activity, Setup};

/// How long a worker stays careful. By then it has long passed the record that it died on.
const CAREFUL_FOR: Duration = Duration::from_secs(60);

pub(super) struct Shared {
    pub program: Program,
    pub plan: Arc<Plan>,
    pub config: Rc<Config>,
    pub tuning: Tuning,
    pub systems: Systems,
    pub log: Rc<dyn Log>,
    pub storage: Storage,
    /// A folder on the disk of the local copies.
    pub scratch: PathBuf,
    pub activity: Activity,
    pub meter: RefCell<Meter>,
    pub reports: watch::Sender<WorkerReport>,
    /// Woken when a task's call to a service, or a question to a system, is answered.
    pub call_finished: Rc<Notify>,
    /// Where, since the last commit, a callback took most of a transaction's time.
    pub slow_callback: Cell<Option<String>>,
    pub stride: Stride,
    pub service_outage: ServiceOutage,
    pub condemned: Condemned,
    /// Set by a test, in place of the wall clock.
    pub manual_time: Cell<Option<i64>>,
    pub careful: Cell<bool>,
    started: Instant,
}

impl Shared {
    pub fn new(setup: Setup, reports: watch::Sender<WorkerReport>) -> Result<Self> {
        let Setup { job, config, plan, memory_bytes, state_dir, activity } = setup;
        let tuning = Tuning::new(&config, &plan, memory_bytes)?;
        let systems = Systems::new(&config, Patience::Endless);
        Ok(Self {
            program: job.program(&config)?,
            log: systems.log(&plan.log_system)?,
            scratch: state_dir.clone(),
            storage: Storage::new(state_dir, &plan.graph, &config, tuning.block_bytes)?,
            config: Rc::new(config),
            meter: RefCell::default(),
            call_finished: Rc::default(),
            slow_callback: Cell::default(),
            stride: Stride::default(),
            service_outage: ServiceOutage::default(),
            condemned: Condemned::default(),
            manual_time: Cell::default(),
            careful: Cell::default(),
            started: Instant::now(),
            plan,
            tuning,
            systems,
            activity,
            reports,
        })
    }

    /// The time that tasks see, in epoch milliseconds.
    pub fn now(&self) -> i64 {
        self.manual_time.get().unwrap_or_else(now_ms)
    }

    /// The wall clock by which a time is wild. A test's clock that starts in 1970 would make every real time so.
    pub fn date(&self) -> i64 {
        self.manual_time.get().filter(|time| is_a_date(*time)).unwrap_or_else(now_ms)
    }

    /// Whether to help find a record that kills the process.
    pub fn is_careful(&self) -> bool {
        self.careful.get() && self.started.elapsed() < CAREFUL_FOR
    }

    /// Reports outages while the rest of the worker waits them out. It never returns.
    pub async fn report_trouble(&self) -> Result<()> {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let trouble =
                self.systems.trouble().into_iter().chain(self.service_outage.holdup()).min_by_key(|it| it.kind);
            self.reports.send_if_modified(|report| {
                if trouble.as_ref().is_some_and(|trouble| trouble.kind != HoldupKind::Throttled) {
                    (report.rate_in, report.rate_out) = (0.0, 0.0);
                }
                // A worker that waits does not fetch, and so knows neither where its inputs end nor that they are silent.
                for input in report.tasks.iter_mut().flat_map(|task| &mut task.inputs).filter(|_| trouble.is_some()) {
                    input.has_queue = true;
                    input.silence = None;
                }
                report.unreachable = self.systems.unreachable();
                std::mem::replace(&mut report.trouble, trouble.clone()) != trouble
            });
        }
    }
}
