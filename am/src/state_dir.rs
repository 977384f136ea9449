//! Where a job keeps local copies of its state.

use std::path::PathBuf;

use grete_control::Hosting;
use grete_core::{Config, Result, setting};
use grete_plan::Plan;

setting! {
    BASE_DIR: PathBuf = ["job.logged.store.base.dir"];
}

/// On YARN the default is the application's own folder, which outlives its containers and is removed when it ends.
pub fn state_dir(config: &Config, plan: &Plan, hosting: Hosting) -> Result<PathBuf> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let of_application = || {
        let seat = variable("SAMZA_CONTAINER_ID").and_then(|seat| seat.parse().ok()).unwrap_or(0);
        Some(PathBuf::from(disk_of(&variable("LOCAL_DIRS")?, &plan.prefix(), seat)).join("state"))
    };
    let chosen = variable("LOGGED_STORE_BASE_DIR").map(PathBuf::from).or(config.optional(&BASE_DIR)?);
    let base =
        chosen.or(of_application().filter(|_| hosting == Hosting::Yarn)).unwrap_or_else(|| ".grete/state".into());
    Ok(base.join(plan.prefix()))
}

/// Spreads jobs and their seats over a node's disks. A seat gets the same one each time, however they are listed.
fn disk_of<'a>(disks: &'a str, job: &str, seat: usize) -> &'a str {
    let mut disks = Vec::from_iter(disks.split(','));
    disks.sort_unstable();
    let first = grete_core::batch::partition_for(job.as_bytes(), disks.len() as u32) as usize;
    disks[(first + seat) % disks.len()]
}
