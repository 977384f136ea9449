//! Decides whether a recorded run still holds its job.

use std::time::Duration;

use grete_control::coordinator::{Home, Run};
use grete_core::now_ms;
use grete_hadoop::{ResourceManager, Site};
use nix::errno::Errno;
use nix::unistd::Pid;

/// How often an AM renews its record.
pub const RENEWAL: Duration = Duration::from_secs(10);
/// How long a run counts as live after a renewal, where nothing better is known.
const LEASE: Duration = RENEWAL.saturating_mul(3);
const YARN_PATIENCE: Duration = Duration::from_secs(5);

pub async fn is_live(run: &Run, site: Option<&Site>) -> bool {
    if run.ended.is_some() {
        return false;
    }
    let known = match &run.home {
        Home::Yarn => tokio::time::timeout(YARN_PATIENCE, is_unfinished(&run.id, site)).await.ok().flatten(),
        process => process_exists(process),
    };
    known.unwrap_or_else(|| now_ms().saturating_sub(run.renewed_ms) < LEASE.as_millis() as i64)
}

async fn is_unfinished(application: &str, site: Option<&Site>) -> Option<bool> {
    let site = site.cloned().or_else(|| Site::for_yarn().ok())?;
    let application = ResourceManager::new(&site).ok()?.application(application.parse().ok()?).await.ok()??;
    Some(!application.phase.is_final())
}

/// This process.
pub fn here() -> Home {
    let pid = std::process::id();
    Home::Process { host: host_name(), pid, namespace: namespace(), started: start_time(pid).unwrap_or_default() }
}

/// Whether a local run's process exists, if that can be told from here.
pub fn process_exists(home: &Home) -> Option<bool> {
    let Home::Process { host, pid, namespace: theirs, started } = home else { return None };
    if *host != host_name() || *theirs != namespace() {
        return None;
    }
    let exists = nix::sys::signal::kill(Pid::from_raw(pid.cast_signed()), None) != Err(Errno::ESRCH);
    Some(exists && start_time(*pid).is_none_or(|now| now == *started))
}

pub fn host_name() -> String {
    nix::unistd::gethostname().map_or_else(|_| "localhost".into(), |name| name.to_string_lossy().into_owned())
}

fn namespace() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{} {}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
}

/// In clock ticks since the boot. A process that has died, but has not been waited for, has none that matches.
fn start_time(pid: u32) -> Option<String> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    Some(if *fields.first()? == "Z" { "dead" } else { fields.get(19)? }.to_owned())
}
