//! `new`: a job crate to start from.

use std::path::{Path, PathBuf};

use grete_core::{Error, Result, ResultExt, tell};
use grete_plan::Plan;

/// The name that the template has as a member of Grete's workspace.
const PLACEHOLDER: &str = "package-template";

/// What the template's manifest cannot hold, being a member of Grete's own workspace.
const OUTSIDE_A_WORKSPACE: &str = r#"
[profile.dev.package."*"]
debug = false
incremental = false

[profile.release]
strip = true
# A crate compiled in one piece is smaller and quicker.
codegen-units = 1

# These do nothing for each record, so they are compiled to be small, which takes half the time.
[profile.release.package]
grete.opt-level = "s"
axum.opt-level = "s"
clap_builder.opt-level = "s"
clap_complete.opt-level = "s"
cms.opt-level = "s"
der.opt-level = "s"
grete-am.opt-level = "s"
grete-client.opt-level = "s"
grete-control.opt-level = "s"
grete-hadoop.opt-level = "s"
grete-plan.opt-level = "s"
hadoop-native.opt-level = "s"
hdfs-native.opt-level = "s"
hyper.opt-level = "s"
hyper-util.opt-level = "s"
idna.opt-level = "s"
indicatif.opt-level = "s"
libsqlite3-sys.opt-level = "s"
p12-keystore.opt-level = "s"
rcgen.opt-level = "s"
regex-automata.opt-level = "s"
regex-lite.opt-level = "s"
regex-syntax.opt-level = "s"
reqwest.opt-level = "s"
roxmltree.opt-level = "s"
rustls.opt-level = "s"
rustls-webpki.opt-level = "s"
tracing-subscriber.opt-level = "s"
x509-cert.opt-level = "s"
x509-parser.opt-level = "s"

# This keeps the crate out of any workspace above it.
[workspace]
"#;

/// Cargo leaves other crates out of a published one, so the template's files are reached through links.
const FILES: [(&str, &str); 5] = [
    ("Cargo.toml", include_str!("template/manifest")),
    ("README.md", include_str!("template/readme")),
    ("src/main.rs", include_str!("template/main")),
    ("config/package-template.properties", include_str!("template/config")),
    (".gitignore", "/target\n/.grete\n"),
];

/// Makes a job crate that builds, tests, runs and packages as it is
#[derive(clap::Args)]
#[command(after_help = "Example:\n  grete new clicks && cd clicks && cargo test")]
pub struct New {
    /// The folder to make; its name becomes the job's
    folder: PathBuf,
    /// Where the crate gets Grete from: a git URL or a path [default: where this program came from]
    #[arg(long, value_name = "URL|PATH")]
    grete: Option<String>,
}

impl New {
    pub fn run(self) -> Result<()> {
        let name = Plan::check_name(&self.folder.file_name().unwrap_or_default().to_string_lossy())?;
        // Cargo refuses the last four as a program's name.
        let is_taken = ["grete", "serde", "test", "build", "deps", "examples", "incremental"].contains(&name.as_str());
        if is_taken || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(Error::config(format!("a crate cannot be named {name}"))
                .remedy("choose another name, starting with a letter"));
        }
        if self.folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::config(format!("{} is not empty", self.folder.display())).remedy("name a new folder"));
        }
        let source = match self.grete {
            Some(url) if url.contains("://") => format!("git = {}", quoted(&url)),
            Some(path) => from_path(Path::new(&path))?,
            None => own_source()?,
        };
        for (path, text) in FILES {
            let mut text = text.replace(PLACEHOLDER, &name);
            if path == "Cargo.toml" {
                text = text.replace("path = \"..\"", &source) + &OUTSIDE_A_WORKSPACE.replace(PLACEHOLDER, &name);
            }
            let path = self.folder.join(path.replace(PLACEHOLDER, &name));
            let written = std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(&path, text));
            written.context(|| format!("cannot write {}", path.display()))?;
        }
        tell!("Made {0}. Next: cd {0} && cargo test", self.folder.display());
        Ok(())
    }
}

/// Cargo notes beside the `bin` folder where it installed each program from.
fn own_source() -> Result<String> {
    let notes = std::env::current_exe()?.with_file_name("../.crates.toml");
    let installed = std::fs::read_to_string(notes).ok().and_then(|notes| git_source(&notes));
    installed.map_or_else(|| from_path(Path::new(env!("CARGO_MANIFEST_DIR"))), Ok)
}

fn git_source(notes: &str) -> Option<String> {
    let source = notes.lines().find_map(|line| line.strip_prefix("\"grete ")?.split_once(" (git+"))?.1;
    let (url, revision) = source.split_once(")\"")?.0.rsplit_once('#')?;
    Some(format!("git = {}, rev = {}", quoted(url.split('?').next()?), quoted(revision)))
}

fn from_path(path: &Path) -> Result<String> {
    let folder = path.canonicalize().ok().filter(|folder| folder.join("Cargo.toml").is_file()).ok_or_else(|| {
        Error::config(format!("Grete's source is not in {}", path.display()))
            .remedy("pass --grete with its git URL or path")
    })?;
    Ok(format!("path = {}", quoted(&folder.to_string_lossy())))
}

/// A JSON string is a TOML string too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installed_program_depends_on_its_own_commit() {
        let notes = "[v1]\n\"grete-x 1.0.0 (git+https://other#1)\" = [\"x\"]\n\
                     \"grete 0.1.0 (git+file:///src/grete?branch=main#abc)\" = [\"grete\"]\n";
        assert_eq!(git_source(notes).unwrap(), r#"git = "file:///src/grete", rev = "abc""#);
        assert_eq!(git_source("\"grete 0.1.0 (path+file:///src/grete)\" = [\"grete\"]"), None);
    }
}
