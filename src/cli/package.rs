//! `package`: builds the archive that YARN runs.

use std::io::Write;
use std::path::{Path, PathBuf};

use grete_client::Platform;
use grete_client::package::Package;
use grete_core::{Error, Result, ResultExt, tell};

use super::cargo::JobCrate;
use super::stdout::Stdout;

macro_rules! scripts {
    ($($name:literal),+) => { [$((concat!("bin/", $name), include_str!(concat!("../../bin/", $name)))),+] };
}

const SCRIPTS: &[(&str, &str)] = &scripts![
    "checkpoint-tool.sh",
    "kill-yarn-job.sh",
    "kill-yarn-job-by-name.sh",
    "list-yarn-job.sh",
    "run-am.sh",
    "run-app.sh",
    "run-class.sh",
    "run-container.sh",
    "run-job.sh",
    "stat-yarn-job.sh",
    "validate-yarn-job.sh"
];

/// Builds the current crate into target/grete/NAME-VERSION-dist.tar.gz, with bin/, config/ and lib/
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  grete package\n  grete package --target x86_64-unknown-linux-gnu.2.17\n  grete package --self --output grete.tar.gz"
)]
pub struct MakePackage {
    /// Packages this grete program, with its built-in jobs
    #[arg(long = "self", conflicts_with_all = ["binary", "bin", "target", "profile"])]
    itself: bool,
    /// Packages a job's program that has been built already
    #[arg(long, value_name = "FILE", conflicts_with_all = ["bin", "target", "profile"])]
    binary: Option<PathBuf>,
    /// Which of the crate's programs
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// Builds for the nodes' platform. With a glibc version, as in x86_64-unknown-linux-gnu.2.17, it needs cargo-zigbuild
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// Cargo's profile
    #[arg(long, value_name = "NAME", default_value = "release")]
    profile: String,
    /// Writes the package here
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl MakePackage {
    pub fn run(self) -> Result<()> {
        let mut package = with_scripts()?;
        let (program, name, usual_path) = if self.itself {
            (
                std::env::current_exe()?,
                "grete".into(),
                concat!("grete-", env!("CARGO_PKG_VERSION"), "-dist.tar.gz").into(),
            )
        } else if let Some(program) = self.binary {
            let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
            (program, name.clone(), format!("{name}-dist.tar.gz").into())
        } else {
            let job = JobCrate::here()?.ok_or_else(|| {
                Error::config("this folder is not in a crate that depends on grete")
                    .remedy("make one with `grete new NAME`, or package the built-in jobs with --self")
            })?;
            let options = [("profile", Some(self.profile)), ("bin", self.bin), ("target", self.target)].into_iter();
            let program = job
                .build(&options.filter_map(|(flag, value)| Some(format!("--{flag}={}", value?))).collect::<Vec<_>>())?;
            for folder in ["config", "lib"] {
                package.add_folder(Path::new(folder), &job.manifest.with_file_name(folder))?;
            }
            let path = job.target_directory.join(format!("grete/{}-{}-dist.tar.gz", job.name, job.version));
            (program, job.name, path)
        };
        let platform = add_program(&mut package, &program, &name)?;
        let path = self.output.unwrap_or(usual_path);
        package.save(&path)?;
        tell!("The package runs on {platform}.");
        Ok(writeln!(Stdout, "{}", path.display())?)
    }
}

fn with_scripts() -> Result<Package> {
    let mut package = Package::default();
    SCRIPTS.iter().try_for_each(|(path, script)| package.add(path, script.as_bytes(), true))?;
    Ok(package)
}

fn add_program(package: &mut Package, program: &Path, name: &str) -> Result<Platform> {
    let binary = std::fs::read(program).context(|| format!("cannot read {}", program.display()))?;
    let platform = Platform::of(&binary)?;
    package.add("lib/platform.conf", platform.to_conf().as_bytes(), false)?;
    package.add(format!("lib/{name}"), &binary, true)?;
    Ok(platform)
}

/// Saves a package of the running program.
#[cfg(feature = "sql")]
pub fn package_self(path: &Path) -> Result<()> {
    let mut package = with_scripts()?;
    add_program(&mut package, &std::env::current_exe()?, "grete")?;
    package.save(path)
}
