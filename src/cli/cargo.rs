//! Asks Cargo about the job crate in the current folder.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use grete_core::{Error, Result, ResultExt, tell};
use serde::Deserialize;

/// A crate that depends on Grete.
pub struct JobCrate {
    pub name: String,
    pub version: String,
    pub manifest: PathBuf,
    pub target_directory: PathBuf,
}

/// How a crate's program is built for a command.
#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    Release,
    /// Without optimisation, unless there is a release build to go on from.
    Quickest,
}

fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

impl JobCrate {
    /// The job crate that the current folder is in, if it is in one.
    pub fn here() -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Metadata {
            packages: Vec<Package>,
            target_directory: PathBuf,
        }
        #[derive(Deserialize)]
        struct Package {
            name: String,
            version: String,
            manifest_path: PathBuf,
            dependencies: Vec<Dependency>,
        }
        #[derive(Deserialize)]
        struct Dependency {
            name: String,
        }
        let here = std::env::current_dir()?;
        let Some(manifest) = here.ancestors().map(|folder| folder.join("Cargo.toml")).find(|path| path.is_file())
        else {
            return Ok(None);
        };
        let output = cargo().args(["metadata", "--no-deps", "--format-version=1"]).stderr(Stdio::inherit()).output();
        let output = output.context(|| "cannot run cargo")?;
        let Metadata { packages, target_directory } = serde_json::from_slice(&output.stdout)
            .map_err(|_| Error::config(format!("cargo cannot read {}", manifest.display())))?;
        let is_job = |package: &Package| {
            package.manifest_path == manifest && package.dependencies.iter().any(|it| it.name == "grete")
        };
        Ok(packages.into_iter().find(is_job).map(|Package { name, version, .. }| Self {
            name,
            version,
            manifest: manifest.clone(),
            target_directory,
        }))
    }

    /// Builds its program in a profile, with a word of warning if that is the first time.
    pub fn build_in(&self, profile: Profile) -> Result<PathBuf> {
        let is_built = |folder: &str| self.target_directory.join(folder).join(&self.name).exists();
        let is_release = profile == Profile::Release || is_built("release");
        let (folder, arguments) =
            if is_release { ("release", vec!["--release".into()]) } else { ("debug", Vec::new()) };
        if !is_built(folder) {
            tell!("Building {} ({folder}), which takes some minutes the first time.", self.name);
        }
        self.build(&arguments)
    }

    /// Builds its program, and gives the path.
    pub fn build(&self, arguments: &[String]) -> Result<PathBuf> {
        #[derive(Deserialize)]
        struct Artifact {
            executable: PathBuf,
        }
        let mut build = cargo();
        // Only cargo-zigbuild knows targets that end in a glibc version.
        let names_glibc = arguments.iter().any(|it| it.starts_with("--target=") && it.contains("-linux-gnu."));
        build
            .args([
                if names_glibc { "zigbuild" } else { "build" },
                "--message-format=json-render-diagnostics",
                "--manifest-path",
            ])
            .arg(&self.manifest);
        let output = build.args(arguments).stderr(Stdio::inherit()).output().context(|| "cannot run cargo")?;
        if !output.status.success() {
            let error = Error::permanent(format!("cargo could not build {}", self.name));
            return Err(if names_glibc {
                error.remedy("this target needs `pip install cargo-zigbuild`")
            } else {
                error
            });
        }
        let lines = output.stdout.split(|byte| *byte == b'\n');
        let mut programs: Vec<_> =
            lines.filter_map(|line| serde_json::from_slice::<Artifact>(line).ok()).map(|it| it.executable).collect();
        if programs.len() > 1 {
            programs.retain(|program| program.ends_with(&self.name));
        }
        programs.pop().ok_or_else(|| {
            Error::config(format!("{} has no single program", self.name))
                .remedy("give it a src/main.rs, or pass --bin to `grete package`")
        })
    }
}
