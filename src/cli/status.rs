//! `status`: how a job is doing.

use std::io::{self, Write};
use std::time::Duration;

use grete_client::JobStatus;
use grete_model::Result;
use grete_model::control::{ContainerStatus, Role};
use grete_model::messages::{Phase, WorkerReport};
use grete_model::metrics::Latencies;
use indicatif::HumanCount;
use serde::Serialize;

use super::table::{age, print_json, write_table};

/// Shows a job's state, containers, rates, lag and latencies
#[derive(clap::Args)]
#[command(after_help = "Example:\n  grete status clicks --json")]
pub struct Status {
    /// A job's name, its NAME_ID, or an application id
    job: String,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    job: String,
    run: String,
    state: String,
    trouble: Option<String>,
    started_ms: i64,
    url: String,
    total: Option<Figures>,
    containers: Vec<Container>,
    failures: Vec<String>,
}

#[derive(Serialize)]
struct Container {
    number: u32,
    role: Role,
    host: String,
    allocation: String,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
struct Figures {
    tasks: Vec<String>,
    standby_tasks: Vec<String>,
    records_in: u64,
    records_out: u64,
    records_skipped: u64,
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
    pub fn of(job: String) -> Self {
        Self { job, json: false }
    }

    pub async fn run(self) -> Result<()> {
        let report = Report::from(grete_client::find_job(&self.job).await?.status().await?);
        if self.json { print_json(&report) } else { Ok(report.write(&mut io::stdout().lock())?) }
    }
}

impl From<JobStatus> for Report {
    fn from(status: JobStatus) -> Self {
        let container = |container: &ContainerStatus| Container {
            number: container.seat,
            role: container.role,
            host: container.host.clone(),
            allocation: container.allocation.to_string(),
            figures: WorkerReport::total(&container.workers).into(),
        };
        let master = status.master.as_ref();
        Self {
            state: status.state(),
            trouble: status.trouble(),
            total: master.map(|master| WorkerReport::total(master.workers()).into()),
            containers: master.iter().flat_map(|master| &master.containers).map(container).collect(),
            failures: master.iter().flat_map(|master| &master.failures).map(ToString::to_string).collect(),
            job: status.job,
            run: status.run,
            started_ms: status.started_ms,
            url: status.url,
        }
    }
}

impl From<WorkerReport> for Figures {
    fn from(report: WorkerReport) -> Self {
        let tasks = |standby| {
            let tasks = report.tasks.iter().filter(|task| matches!(task.phase, Phase::Standby { .. }) == standby);
            tasks.map(|task| task.id.to_string()).collect()
        };
        let percentiles = |latencies: &Latencies| {
            let at = |quantile| Some(latencies.quantile(quantile)?.as_secs_f64());
            Some(Percentiles { p50: at(0.5)?, p99: at(0.99)?, max: at(1.0)? })
        };
        Self {
            tasks: tasks(false),
            standby_tasks: tasks(true),
            records_in: report.records_in,
            records_out: report.records_out,
            records_skipped: report.records_skipped,
            commits: report.commits,
            rate_in: report.rate_in,
            rate_out: report.rate_out,
            lag: report.lag(),
            busy: report.busy,
            process_seconds: percentiles(&report.process_latency),
            commit_seconds: percentiles(&report.commit_latency),
        }
    }
}

impl Report {
    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let trouble = self.trouble.as_ref().map(|trouble| format!(": {trouble}")).unwrap_or_default();
        writeln!(out, "{} is {}{trouble}", self.job, self.state)?;
        writeln!(out, "{}, started {}, {}", self.run, age(self.started_ms), self.url)?;
        if let Some(total) = self.total.as_ref().filter(|_| !self.containers.is_empty()) {
            let rows = self
                .containers
                .iter()
                .map(|it| it.figures.row([it.number.to_string(), it.role.to_string(), it.host.clone()]));
            let total = total.row(["all", "", ""].map(String::from));
            let titles = [
                "CONTAINER",
                "ROLE",
                "HOST",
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
            write_table(out, titles, rows.chain([total]))?;
        }
        if !self.failures.is_empty() {
            writeln!(out, "\nLatest failures:")?;
        }
        self.failures.iter().rev().take(5).try_for_each(|failure| writeln!(out, "  {failure}"))
    }
}

impl Figures {
    fn row(&self, [number, role, host]: [String; 3]) -> [String; 11] {
        let count = |count: u64| HumanCount(count).to_string();
        let latency = |percentiles: &Option<Percentiles>| match percentiles {
            Some(it) => format!("{:.1?} / {:.1?}", Duration::from_secs_f64(it.p50), Duration::from_secs_f64(it.p99)),
            None => "-".to_owned(),
        };
        [
            number,
            role,
            host,
            self.tasks.len().to_string(),
            count(self.records_in),
            count(self.rate_in as u64),
            count(self.rate_out as u64),
            self.lag.map_or("-".into(), count),
            format!("{:.0}%", 100.0 * self.busy),
            latency(&self.process_seconds),
            latency(&self.commit_seconds),
        ]
    }
}
