//! Sets up the log, which goes to stderr. On YARN, it also keeps stderr private, and the files within bounds.

use std::fs::{self, File};
use std::io::IsTerminal;
use std::num::NonZeroU32;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use grete_container::last_words;
use grete_core::config::Value;
use grete_core::{Config, Error, Result, ResultExt, choices, setting};
use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

setting! {
    LEVEL: Filter = ["task.log.level"];
    FORMAT: Format = ["task.log.format"], default "text";
    FILE_MB: NonZeroU32 = ["task.log.file.mb"], default "16";
}

choices! {
    enum Format {
        Text = "text",
        Json = "json",
    }
}

/// The file that stderr goes to on YARN, named as in MapReduce.
pub const LOG_FILE: &str = "syslog";
const ROTATION_INTERVAL: Duration = Duration::from_millis(500);

struct Filter(Targets);

impl Value for Filter {
    fn parse(text: &str) -> Result<Self, String> {
        // A bare word that is no level would be taken for a module, and silence all others.
        let is_clear = |part: &str| part.contains('=') || part.parse::<tracing::metadata::LevelFilter>().is_ok();
        let targets = Some(text.trim()).filter(|text| text.split(',').all(is_clear)).and_then(|text| text.parse().ok());
        targets.map(Self).ok_or_else(|| "a level, and perhaps more for modules, such as warn,grete_kafka=debug".into())
    }
}

/// A terminal gets warnings only; the AM and containers on YARN also log what they do. `GRETE_LOG`, which
/// `run-class.sh` takes from the package, overrides both, and the config overrides that.
pub fn start(config: &Config) -> Result<()> {
    let of_variable = std::env::var("GRETE_LOG").ok().filter(|text| !text.is_empty()).map(|text| {
        Filter::parse(&text).map_err(|expected| {
            Error::config(format!("GRETE_LOG or lib/log.conf is {text:?}")).remedy(format!("set it to {expected}"))
        })
    });
    let usual = Targets::new().with_default(if folder_on_yarn().is_some() { Level::INFO } else { Level::WARN });
    // It warns of each file that an aborted transaction leaves open.
    let usual = usual.with_target("hdfs_native::file", Level::ERROR).with_target("lsm_tree", Level::WARN);
    let targets = config.optional(&LEVEL)?.or(of_variable.transpose()?).map_or(usual, |filter| filter.0);
    // These spans name the container and the task on every line, whichever module writes it.
    let filter = filter_fn(move |it| {
        it.is_span() && it.target().starts_with("grete") || targets.would_enable(it.target(), it.level())
    });
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match config.get(&FORMAT)? {
        Format::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
    };
    // A job's own `main` may have set up a log already.
    let _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
    Ok(())
}

/// Starts the log of an AM or a container.
pub fn start_launched(config: &Config) -> Result<()> {
    let Some(folder) = folder_on_yarn() else { return start(config) };
    // A NodeManager shows all users the end of a failed process's file `stderr`, and the log may quote records.
    let path = folder.join(LOG_FILE);
    let log = append_to(&path).context(|| format!("cannot open {}", path.display()))?;
    last_words::keep_in(std::io::stderr().as_fd().try_clone_to_owned()?.into());
    last_words::leave(&format!("its log is in the file {LOG_FILE}, which `grete logs` shows"));
    nix::unistd::dup2_stderr(log)?;
    start(config)?;
    let limit = u64::from(config.get(&FILE_MB)?.get()) << 20;
    std::thread::Builder::new().name("log-rotation".into()).stack_size(128 << 10).spawn(move || {
        loop {
            std::thread::sleep(ROTATION_INTERVAL);
            // On a full disk there is nowhere to say so.
            let _ = rotate(&folder.join("stdout"), limit, nix::unistd::dup2_stdout);
            let _ = rotate(&path, limit, nix::unistd::dup2_stderr);
        }
    })?;
    Ok(())
}

fn folder_on_yarn() -> Option<PathBuf> {
    std::env::var_os("CONTAINER_ID").and(std::env::var_os("SAMZA_LOG_DIR")).map(PathBuf::from)
}

fn append_to(path: &Path) -> std::io::Result<File> {
    File::options().create(true).append(true).open(path)
}

/// Swapping the file under the descriptor also bounds what the job's code prints by itself.
fn rotate(path: &Path, limit: u64, redirect: fn(File) -> nix::Result<()>) -> Result<()> {
    if fs::metadata(path)?.len() > limit {
        fs::rename(path, path.with_extension("1"))?;
        redirect(append_to(path)?)?;
    }
    Ok(())
}
