//! Keeps a person informed while they wait for a job.

use std::collections::HashSet;
use std::time::Duration;

use grete_client::{JobStatus, StreamJob};
use grete_control::{Diagnosis, Outcome, State};
use grete_core::settings::ReadUntil;
use grete_core::{Error, ErrorKind, Result, stderr, tell};
use grete_plan::Plan;
use indicatif::{HumanCount, ProgressBar};
use tokio::time::{Instant, sleep};

use super::interrupts::Interrupts;
use super::status::{write_counters, write_totals};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A job that fails on its first record does so within this time of starting.
const SETTLING_TIME: Duration = Duration::from_millis(600);

/// When a job's end is followed by its totals.
#[derive(Clone, Copy, PartialEq)]
pub enum Summary {
    Always,
    /// For a query, whose result speaks for itself unless records are missing from it.
    #[cfg(feature = "sql")]
    OfLosses,
}

/// Waits for a job's end. For one that runs in this process, a first Ctrl-C or SIGTERM stops it and a second kills it.
pub async fn follow(job: &dyn StreamJob, show_progress: bool, summary: Summary) -> Result<Outcome> {
    let mut narrator = Narrator::new(show_progress);
    let bar = narrator.bar.clone();
    let narrate = async {
        loop {
            sleep(POLL_INTERVAL).await;
            if let Ok(status) = job.status().await {
                narrator.tell(&status);
            }
        }
    };
    let obey_signals = async {
        let mut interrupts = Interrupts::new()?;
        interrupts.next().await;
        bar.set_prefix("stopping (Ctrl-C again to give up the last commit): ");
        job.stop(false).await?;
        interrupts.next().await;
        job.kill().await
    };
    let outcome = tokio::select! {
        outcome = job.wait_for_finish() => outcome,
        Err(error) = obey_signals, if !job.is_detached() => Err(error),
        never = narrate => never,
    };
    drop(narrator);
    if let Ok(JobStatus { totals, counters, .. }) = job.status().await
        && (summary == Summary::Always || totals.is_some_and(|it| it.records_skipped + it.records_late > 0))
    {
        let mut lines = Vec::new();
        write_totals(&mut lines, totals)?;
        write_counters(&mut lines, &counters)?;
        stderr::write(String::from_utf8_lossy(&lines));
    }
    outcome
}

/// Fails if a run that would have ended by itself was stopped, whoever did that.
pub fn require_whole(outcome: Outcome, plan: &Plan) -> Result<()> {
    if outcome == Outcome::Stopped && !is_endless(plan) {
        return Err(Error::permanent(format!("job {} was stopped before the end of its input", plan.job))
            .remedy("its output is not whole; run it again"));
    }
    Ok(())
}

/// Whether a run goes on until it is stopped.
pub fn is_endless(plan: &Plan) -> bool {
    !plan.bounded && plan.read_until == ReadUntil::Stopped
}

/// Waits until all of a job's tasks run where they belong. Gives its outcome if it ends first.
pub async fn until_running(job: &dyn StreamJob) -> Result<Option<Outcome>> {
    let mut narrator = Narrator::new(true);
    let mut running_since = None;
    loop {
        let status = job.status().await?;
        if let Some(result) = status.result() {
            return result.map(Some);
        }
        narrator.tell(&status);
        let runs = match &status.master {
            Some(master) => master.state == State::Running,
            // Where the AM's port is closed to clients, the ResourceManager's word must do.
            None => status.standing == grete_client::Standing::Running && narrator.is_cut_off(),
        };
        running_since = runs.then(|| running_since.unwrap_or_else(Instant::now));
        if running_since.is_some_and(|since| since.elapsed() >= SETTLING_TIME) {
            return Ok(None);
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Shows a line of progress on a terminal, and says each failure and each cause of waiting once, anywhere.
struct Narrator {
    bar: ProgressBar,
    said: HashSet<String>,
    last_answer: Instant,
}

impl Narrator {
    fn new(show_progress: bool) -> Self {
        let bar = if show_progress { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
        let style = indicatif::ProgressStyle::with_template("{spinner} {elapsed} {prefix}{wide_msg}");
        let bar = bar.with_style(style.unwrap_or_else(|_| indicatif::ProgressStyle::default_spinner()));
        Self { bar, said: HashSet::new(), last_answer: Instant::now() }
    }

    /// Whether a running AM has not answered for so long that it is not merely starting or ending.
    fn is_cut_off(&self) -> bool {
        self.last_answer.elapsed() > Duration::from_secs(10)
    }

    fn tell(&mut self, status: &JobStatus) {
        if status.master.is_some() || status.standing != grete_client::Standing::Running {
            self.last_answer = Instant::now();
        }
        for failure in status.master.iter().flat_map(|master| master.failed()) {
            // The others end the job, and are printed as its error.
            let causes =
                failure.cause.iter().filter(|cause| !matches!(cause.kind(), ErrorKind::Config | ErrorKind::Permanent));
            causes.for_each(|cause| self.say_once(cause.message(), format_args!("warning: restarting {failure}")));
        }
        let is_notable =
            status.master.is_some() || status.standing == grete_client::Standing::Pending || self.is_cut_off();
        let trouble = status.trouble().filter(|_| is_notable);
        // These are either said already, or mere progress.
        let old = [Diagnosis::Restoring, Diagnosis::CrashLoop, Diagnosis::ContainerFailed, Diagnosis::Failed];
        if let Some(trouble) = trouble.as_ref().filter(|trouble| !old.contains(&trouble.diagnosis)) {
            self.say_once(trouble.error.message(), format_args!("{}: {}", status.job, trouble.error));
        }
        let total = status.master.as_ref().map(|master| master.load()).unwrap_or_default();
        let lag = total.lag.map(|lag| format!(", lag {}", HumanCount(lag))).unwrap_or_default();
        self.bar.set_message(trouble.map(|trouble| trouble.error.message().to_owned()).unwrap_or_else(|| {
            format!(
                "{}: {} records, {}/s{lag}",
                status.state(),
                HumanCount(total.records_in),
                HumanCount(total.rate_in as u64)
            )
        }));
        self.bar.tick();
    }

    /// Numbers in a message, such as the length of an outage, do not make it a new one.
    fn say_once(&mut self, topic: &str, line: std::fmt::Arguments<'_>) {
        if self.said.insert(topic.replace(|character: char| character.is_ascii_digit(), "")) {
            self.bar.suspend(|| tell!("{line}"));
        }
    }
}

impl Drop for Narrator {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
