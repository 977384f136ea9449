//! Where a job keeps local copies of its state.

use std::path::PathBuf;

use grete_control::{Hosting, StateDir};
use grete_core::{Config, Result, setting};
use grete_plan::Plan;

setting! {
    BASE_DIR: PathBuf = ["job.logged.store.base.dir"];
}

/// On YARN the default is the application's own folder, which outlives its containers and is removed when it ends.
pub fn state_dir(config: &Config, plan: &Plan, hosting: Hosting) -> Result<StateDir> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let of_application = || Some(PathBuf::from(variable("LOCAL_DIRS")?.split(',').min()?).join("state"));
    let chosen = variable("LOGGED_STORE_BASE_DIR").map(PathBuf::from).or(config.optional(&BASE_DIR)?);
    let (base, outlives_run) = match (chosen, of_application().filter(|_| hosting == Hosting::Yarn)) {
        (None, Some(base)) => (base, false),
        (chosen, _) => (chosen.unwrap_or_else(|| ".grete/state".into()), true),
    };
    Ok(StateDir { path: base.join(plan.prefix()), outlives_run })
}
