//! Lets `grete` pass a command to the program that holds the job's code.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode};

use grete_client::PACKAGE_PATH;
use grete_core::settings::JOB_CLASS;
use grete_core::{Error, Result, ResultExt};

use super::cargo::{JobCrate, Profile};
use super::job::JobArguments;
use crate::App;

const LAUNCHER: &str = "bin/run-class.sh";
/// Set for the program that was handed a command, so that a packaged `grete` does not hand it on for ever.
const HANDED_OVER: &str = "GRETE_HANDED_OVER";

/// Runs the command in the package's program or the current crate's, unless the job is built in or there is neither.
pub fn hand_over(
    app: &App,
    job: &JobArguments,
    package: Option<&Path>,
    profile: Profile,
    arguments: &[OsString],
) -> Result<Option<ExitCode>> {
    if !app.is_builtin() || std::env::var_os(HANDED_OVER).is_some() {
        return Ok(None);
    }
    let config = job.load()?;
    if config.optional(&JOB_CLASS)?.is_some_and(|name| app.find(Some(name.trim())).is_ok()) {
        return Ok(None);
    }
    #[cfg(feature = "sql")]
    if package.is_none() && config.optional(&JOB_CLASS)?.is_some_and(|name| super::script::is_script(&name)) {
        return Ok(None);
    }
    let command = |program: &Path| {
        let mut command = Command::new(program);
        command.args(arguments.iter().skip(1)).env(HANDED_OVER, "1");
        command
    };
    let from_package = |package: &Path| {
        let folder = tempfile::TempDir::with_prefix("grete-")?;
        grete_client::package::unpack(package, folder.path())?;
        let status =
            command(&folder.path().join(LAUNCHER)).status().context(|| format!("cannot run {}", package.display()))?;
        Ok(Some(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)))
    };
    let program = if let Some(package) = package {
        return from_package(package);
    } else if Path::new(LAUNCHER).is_file() && Path::new("lib").is_dir() {
        LAUNCHER.into()
    } else if let Some(job) = JobCrate::here()? {
        job.build_in(profile)?
    } else {
        let package = config.optional(&PACKAGE_PATH)?.map(|path| grete_client::local_path(path.trim()));
        return package.filter(|package| package.is_file()).map_or(Ok(None), |package| from_package(&package));
    };
    Err(Error::from(command(&program).exec()).context(format!("cannot run {}", program.display())))
}
