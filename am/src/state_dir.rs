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
    let of_application = || Some(PathBuf::from(variable("LOCAL_DIRS")?.split(',').min()?).join("state"));
    let chosen = variable("LOGGED_STORE_BASE_DIR").map(PathBuf::from).or(config.optional(&BASE_DIR)?);
    let base =
        chosen.or(of_application().filter(|_| hosting == Hosting::Yarn)).unwrap_or_else(|| ".grete/state".into());
    Ok(base.join(plan.prefix()))
}
