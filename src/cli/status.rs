//! `status`: how a job is doing.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use grete_client::JobStatus;
use grete_control::messages::WorkerReport;
use grete_control::{ContainerStatus, Counters, Load, Role, StageStatus, Totals, Trouble};
use grete_core::metrics::Latencies;
use grete_core::{Error, Result};
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use super::stdout::Stdout;
use super::table::{age, print_json, write_table};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Says whether a job is healthy, and if not, why; shows its containers, rates, lag and latencies
#[derive(clap::Args, Default)]
#[command(after_help = "Examples:\n  grete status clicks --watch\n  grete status clicks --json")]
pub struct Status {
    /// A job's name, its NAME_ID, or an application id
    pub job: String,
    /// Prints JSON; with --watch, one line each time
    #[arg(long)]
    pub json: bool,
    /// Shows it again every second, until the job ends
    #[arg(long, short)]
    pub watch: bool,
    /// Exits with status 1 unless the job is healthy
    #[arg(long, conflicts_with = "watch")]
    pub check: bool,
}

/// What `--json` prints. Programs rely on it, so fields are only ever added.
#[derive(Serialize)]
struct Report {
    job: String,
    run: String,
    state: String,
    healthy: bool,
    diagnosis: Option<String>,
    trouble: Option<String>,
    remedy: Option<String>,
    other_troubles: Vec<OtherTrouble>,
    started_ms: i64,
    url: String,
    total: Option<Figures>,
    /// Unlike `total`, it is there after the end too.
    records: Option<Totals>,
    stages: Vec<StageStatus>,
    containers: Vec<Container>,
    failures: Vec<String>,
    counters: Counters,
}

#[derive(Serialize)]
struct OtherTrouble {
    diagnosis: String,
    trouble: String,
    remedy: Option<String>,
}

#[derive(Serialize)]
struct Container {
    number: u32,
    role: Role,
    host: String,
    allocation: String,
    memory_bytes: Option<u64>,
    cores: Option<f64>,
    /// Whether it keeps tasks warm, and could take all of them over without a wait.
    standby_ready: bool,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
struct Figures {
    tasks: Vec<String>,
    standby_tasks: Vec<String>,
    #[serde(flatten)]
    totals: Totals,
    commits: u64,
    rate_in: f64,
    rate_out: f64,
    lag: Option<u64>,
    busy: f64,
    process_seconds: Option<Percentiles>,
    commit_seconds: Option<Percentiles>,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p99: f64,
    max: f64,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let job = grete_client::find_job(&self.job).await?;
        loop {
            let status = job.status().await?;
            let has_ended = status.result().is_some();
            let report = Report::from(status);
            let mut out = Stdout;
            match (self.json, self.watch) {
                (true, false) => print_json(&report)?,
                (true, true) => writeln!(out, "{}", serde_json::to_string(&report)?)?,
                (false, false) => report.write(&mut out)?,
                (false, true) => {
                    write!(out, "{}", if io::stdout().is_terminal() { "\x1b[H\x1b[J" } else { "\n" })?;
                    report.write(&mut out)?;
                }
            }
            if self.check && !report.healthy {
                return Err(Error::permanent(format!("job {} is not healthy", report.job)));
            } else if !self.watch || has_ended {
                return Ok(());
            }
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }
}

impl From<JobStatus> for Report {
    fn from(status: JobStatus) -> Self {
        let container = |container: &ContainerStatus| Container {
            number: container.seat,
            role: container.role,
            host: container.host.clone(),
            allocation: container.allocation.to_string(),
            memory_bytes: container.usage.map(|usage| usage.memory_bytes),
            standby_ready: container.role == Role::Standby
                && container.workers.iter().flat_map(|worker| &worker.tasks).map(|task| task.phase.is_warm()).min()
                    == Some(true),
            cores: container.usage.map(|usage| usage.cores),
            figures: Figures::new(&Load::of(&container.workers), container.workers.iter()),
        };
        let other = |Trouble { diagnosis, error }: &Trouble| OtherTrouble {
            diagnosis: diagnosis.to_string(),
            trouble: error.message().into(),
            remedy: error.help().map(String::from),
        };
        let master = status.master.as_ref().map(|master| (master, master.load()));
        let trouble = status.trouble();
        let views = master.iter().map(|(master, _)| *master);
        Self {
            state: status.state(),
            healthy: status.is_healthy(),
            diagnosis: trouble.as_ref().map(|trouble| trouble.diagnosis.to_string()),
            trouble: trouble.as_ref().map(|trouble| trouble.error.message().into()),
            remedy: trouble.as_ref().and_then(|trouble| trouble.error.help()).map(String::from),
            total: master.as_ref().map(|(master, load)| Figures::new(load, master.workers())),
            records: master.as_ref().map(|(_, load)| load.totals()).or(status.totals),
            other_troubles: views.clone().flat_map(|master| &master.other_troubles).map(other).collect(),
            stages: views.clone().flat_map(|master| master.stages()).collect(),
            containers: views.clone().flat_map(|master| &master.containers).map(container).collect(),
            failures: views.flat_map(|master| master.failed()).map(ToString::to_string).collect(),
            counters: master.map_or(status.counters, |(_, load)| load.counters()),
            job: status.job,
            run: status.run,
            started_ms: status.started_ms,
            url: status.url,
        }
    }
}

impl Report {
    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let verdict = self.trouble.as_deref().or(self.healthy.then_some("healthy"));
        writeln!(
            out,
            "{} {}{}",
            self.job,
            self.state,
            verdict.map(|verdict| format!(": {verdict}")).unwrap_or_default()
        )?;
        self.remedy.iter().try_for_each(|remedy| writeln!(out, "  help: {remedy}"))?;
        for other in &self.other_troubles {
            writeln!(out, "also: {}", other.trouble)?;
            other.remedy.iter().try_for_each(|remedy| writeln!(out, "  help: {remedy}"))?;
        }
        writeln!(out, "{}, started {}, {}", self.run, age(self.started_ms), self.url)?;
        write_totals(out, self.records)?;
        if let Some(total) = self.total.as_ref().filter(|_| !self.containers.is_empty()) {
            let row = |it: &Container| {
                let memory = it.memory_bytes.map_or("-".into(), |bytes| HumanBytes(bytes).to_string());
                it.figures.row([it.number.to_string(), it.role.to_string(), it.host.clone(), memory])
            };
            let rows = self.containers.iter().map(row).chain([total.row(["all", "", "", ""].map(String::from))]);
            let titles = [
                "CONTAINER",
                "ROLE",
                "HOST",
                "MEMORY",
                "TASKS",
                "RECORDS",
                "IN/S",
                "OUT/S",
                "LAG",
                "BUSY",
                "PROCESS P50/P99",
                "COMMIT P50/P99",
            ];
            writeln!(out)?;
            write_table(out, titles, rows)?;
            writeln!(out)?;
            write_table(out, ["STAGE", "TASKS", "IN/S", "LAG", "BUSY", "STATE"], self.stages.iter().map(stage_row))?;
        }
        if !self.counters.is_empty() {
            writeln!(out)?;
        }
        write_counters(out, &self.counters)?;
        if !self.failures.is_empty() {
            writeln!(out, "\nLatest failures:")?;
        }
        self.failures.iter().rev().take(5).try_for_each(|failure| writeln!(out, "  {failure}"))
    }
}

/// Writes nothing if there are none.
pub fn write_totals(out: &mut impl Write, totals: Option<Totals>) -> io::Result<()> {
    let Some(totals) = totals else { return Ok(()) };
    let counts = Vec::from_iter(totals.named().map(|(name, number)| format!("{} {name}", count(number))));
    writeln!(out, "Records, over all stages: {}", counts.join(", "))
}

/// Writes nothing if there are none.
pub fn write_counters(out: &mut impl Write, counters: &Counters) -> io::Result<()> {
    let rows = counters.iter().map(|(name, count)| [name.escape_debug().to_string(), count.to_string()]);
    if counters.is_empty() { Ok(()) } else { write_table(out, ["COUNTER", "VALUE"], rows) }
}

fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

fn stage_row(stage: &StageStatus) -> [String; 6] {
    [
        stage.name.to_string(),
        stage.tasks.to_string(),
        count(stage.rate as u64),
        stage.lag.map_or("-".into(), count),
        format!("{:.0}%{}", 100.0 * stage.busy, if stage.is_bottleneck { ", the bottleneck" } else { "" }),
        HumanBytes(stage.store_bytes.values().sum()).to_string(),
    ]
}

impl Figures {
    fn new<'a>(load: &Load, workers: impl Iterator<Item = &'a WorkerReport>) -> Self {
        let (standby, active): (Vec<_>, Vec<_>) =
            workers.flat_map(|worker| &worker.tasks).partition(|task| task.is_standby());
        let [standby_tasks, tasks] =
            [standby, active].map(|tasks| tasks.iter().map(|task| task.id.to_string()).collect());
        let percentiles = |latencies: &Latencies| {
            let at = |quantile| Some(latencies.quantile(quantile)?.as_secs_f64());
            Some(Percentiles { p50: at(0.5)?, p99: at(0.99)?, max: at(1.0)? })
        };
        Self {
            tasks,
            standby_tasks,
            totals: load.totals(),
            commits: load.commits,
            rate_in: load.rate_in,
            rate_out: load.rate_out,
            lag: load.lag,
            busy: load.busy,
            process_seconds: percentiles(&load.process_latency),
            commit_seconds: percentiles(&load.commit_latency),
        }
    }

    fn row(&self, [number, role, host, memory]: [String; 4]) -> [String; 12] {
        let latency = |percentiles: &Option<Percentiles>| match percentiles {
            Some(it) => format!("{:.1?} / {:.1?}", Duration::from_secs_f64(it.p50), Duration::from_secs_f64(it.p99)),
            None => "-".to_owned(),
        };
        [
            number,
            role,
            host,
            memory,
            self.tasks.len().to_string(),
            count(self.totals.records_in),
            count(self.rate_in as u64),
            count(self.rate_out as u64),
            self.lag.map_or("-".into(), count),
            format!("{:.0}%", 100.0 * self.busy),
            latency(&self.process_seconds),
            latency(&self.commit_seconds),
        ]
    }
}
