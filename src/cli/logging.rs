//! Sets up the log, which goes to stderr.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// A terminal gets warnings only; the AM and containers on YARN also log what they do. `GRETE_LOG` overrides both.
pub fn start() {
    let is_on_yarn = std::env::var_os("SAMZA_LOG_DIR").is_some() && std::env::var_os("CONTAINER_ID").is_some();
    let usual = Targets::new().with_default(if is_on_yarn { Level::INFO } else { Level::WARN });
    // It warns of each file that an aborted transaction leaves open.
    let usual = usual.with_target("hdfs_native::file", Level::ERROR);
    let filter = std::env::var("GRETE_LOG").ok().and_then(|filter| filter.parse().ok()).unwrap_or(usual);
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
    // A job's own `main` may have set up a log already.
    let _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
}
