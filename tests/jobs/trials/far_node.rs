//! Puts a container out of its AM's reach, as a node that is cut off does. Only so can it live on as a zombie.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// A folder. It gets a file for each container that lives, named after its process, and their log.
const VARIABLE: &str = "TRIALS_FAR_NODE";

/// In a container, if the variable is set: runs the real container as a child, which survives this process.
pub fn stand_in() -> Option<ExitCode> {
    let folder = PathBuf::from(std::env::var_os(VARIABLE)?);
    let run = || {
        let log = File::options().create(true).append(true).open(folder.join("log"))?;
        let mut container =
            Command::new(std::env::current_exe()?).arg("container").env_remove(VARIABLE).stderr(log).spawn()?;
        fs::write(folder.join(container.id().to_string()), "")?;
        container.wait()
    };
    (std::env::args().nth(1)? == "container")
        .then(|| if run().is_ok_and(|status| status.success()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
